// The functions that Go calls. Handles cross as integers, because Go's collector must not take them
// for pointers, and results come back by value, so that a call allocates nothing.
#ifndef PENSTOCK_CUDA_CALLS_H
#define PENSTOCK_CUDA_CALLS_H

#include <stdbool.h>
#include <stdint.h>

#include "abi.h"

typedef struct {
	pcu_result code;
	const char *function; // the one that gave the code
	uint64_t value;
} pcu_outcome;

// Codes that the driver never gives.
enum { PCU_GATE_ABANDONED = -1, PCU_CAPTURING = -2 };

// table.c: the driver's functions, and the calls that need no context.
const char *pcu_symbol_name(int index); // NULL past the last
void pcu_bind(int index, void *address);
void pcu_bind_copy_batch(void *address); // NULL if the driver has none
const char *pcu_error_name(pcu_result code);
pcu_outcome pcu_init(void);
pcu_outcome pcu_version(void);
pcu_outcome pcu_device_count(void);
pcu_outcome pcu_device_name(int ordinal, char *text, int size);
pcu_outcome pcu_device_bus_id(int ordinal, char *text, int size);
pcu_outcome pcu_device_uuid(int ordinal, pcu_uuid *uuid);
pcu_outcome pcu_device_get(int ordinal, pcu_device_attribute attribute);
pcu_outcome pcu_device_memory(int ordinal);
pcu_outcome pcu_retain(int ordinal);
pcu_outcome pcu_release(int ordinal);
pcu_capture_mode pcu_relax(void); // gives the thread's mode, for pcu_restore
void pcu_restore(pcu_capture_mode mode);
pcu_outcome pcu_push(uintptr_t context);                   // relaxes the thread too
pcu_outcome pcu_pop(pcu_outcome pushed, pcu_outcome work); // keeps the work's failure ahead of its own

// memory.c
typedef struct {
	pcu_outcome outcome;
	size_t available, total;
} pcu_memory;

// Each attribute has a zeroed 64-bit slot, of which the driver fills the low end.
typedef struct {
	pcu_outcome outcome;
	uint64_t context, memory_type, managed, ordinal, mapped, pool;
	pcu_deviceptr base;
	size_t size;
} pcu_pointer;

pcu_memory pcu_mem_info(uintptr_t context);
pcu_outcome pcu_alloc(uintptr_t context, size_t size);
pcu_outcome pcu_free(uintptr_t context, pcu_deviceptr ptr);
pcu_outcome pcu_host_register(uintptr_t context, unsigned char *host, size_t size);
pcu_outcome pcu_host_unregister(uintptr_t context, unsigned char *host);
pcu_pointer pcu_describe(uintptr_t context, pcu_deviceptr ptr);

// stream.c
typedef struct {
	pcu_deviceptr device;
	uintptr_t host;
	int64_t length, rows, pitch;
} pcu_copy;

pcu_outcome pcu_stream_live(uintptr_t context, uintptr_t stream);
pcu_outcome pcu_stream_create(uintptr_t context);
pcu_outcome pcu_stream_destroy(uintptr_t context, uintptr_t stream);
pcu_outcome pcu_stream_sync(uintptr_t context, uintptr_t stream);
pcu_outcome pcu_stream_query(uintptr_t context, uintptr_t stream);
pcu_outcome pcu_stream_context(uintptr_t context, uintptr_t stream);
pcu_outcome pcu_stream_wait(uintptr_t context, uintptr_t stream, uintptr_t event);
pcu_outcome pcu_event_create(uintptr_t context);
pcu_outcome pcu_event_destroy(uintptr_t context, uintptr_t event);
pcu_outcome pcu_event_sync(uintptr_t context, uintptr_t event);
pcu_outcome pcu_event_poll(uintptr_t context, uintptr_t event);
pcu_outcome pcu_enqueue(uintptr_t context, bool to_device, bool may_batch, const pcu_copy *copies, size_t count,
                        uintptr_t stream, uintptr_t event);
pcu_outcome pcu_copy_now(uintptr_t context, bool to_device, pcu_deviceptr ptr, unsigned char *host, int64_t length,
                         uintptr_t stream);

// gate.c
typedef struct pcu_gate pcu_gate;

pcu_gate *pcu_gate_new(bool hold);
void pcu_gate_ref(pcu_gate *gate);
void pcu_gate_unref(pcu_gate *gate);
void pcu_gate_open(pcu_gate *gate);
void pcu_gate_abandon(pcu_gate *gate);
pcu_outcome pcu_gate_wait(pcu_gate *gate);
pcu_outcome pcu_gate_queue(uintptr_t context, uintptr_t stream, pcu_gate *gate);

#endif
