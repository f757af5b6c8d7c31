// The driver's functions, for the C files of this package.
#ifndef PENSTOCK_CUDA_TABLE_H
#define PENSTOCK_CUDA_TABLE_H

#include "calls.h"

#define PCU_MEMBER(symbol, parameters) pcu_result(*symbol) parameters;
typedef struct {
	PCU_FUNCTIONS(PCU_MEMBER)
	PCU_MEMBER(cuMemcpyBatchAsync_v2, PCU_COPY_BATCH_PARAMETERS) // may be null
} pcu_table;

extern pcu_table pcu_driver __attribute__((visibility("hidden")));

#define CALL(symbol, ...) ((pcu_outcome){pcu_driver.symbol(__VA_ARGS__), #symbol, 0})

// WITHIN evaluates work, a pcu_outcome, with the context current.
#define WITHIN(context, work)                         \
	({                                                \
		pcu_outcome pushed = pcu_push(context);       \
		pushed.code ? pushed : pcu_pop(pushed, work); \
	})

// pcu_refuse_capturing fails for a stream whose work would go into a graph.
pcu_outcome pcu_refuse_capturing(pcu_stream stream) __attribute__((visibility("hidden")));

// ON_STREAM is WITHIN for work on a stream. In any mode, such work would join or ruin the stream's capture.
#define ON_STREAM(context, stream, work)                                \
	WITHIN(context, ({                                                  \
		pcu_outcome refused = pcu_refuse_capturing((pcu_stream)stream); \
		refused.code ? refused : (work);                                \
	}))

// RETURN_WITH returns an outcome with a value, which is read only after the work has run.
#define RETURN_WITH(work, result)             \
	do {                                      \
		pcu_outcome finished = (work);        \
		finished.value = (uint64_t)(result);  \
		return finished;                      \
	} while (0)

#endif
