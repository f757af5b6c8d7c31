#ifndef PENSTOCK_URING_H
#define PENSTOCK_URING_H

#include <stdint.h>

/* With kernel headers from before Linux 5.4, or with none, the package still compiles and leaves the op out. */
#if __has_include(<linux/io_uring.h>)
#include <linux/io_uring.h>
#endif
#ifdef IORING_FEAT_SINGLE_MMAP
#define PK_URING_BUILT 1
#define PK_URING_FUNCTION
#else
#define PK_URING_BUILT 0
/* Go names the functions either way, and then never calls them. */
#define PK_URING_FUNCTION __attribute__((weak))
#endif

typedef struct pk_uring pk_uring;

/* One read or write. The tag is below the depth, and unique among those in flight. */
typedef struct {
	int64_t tag, fd, write, offset;
	uint64_t addr, len;
} pk_uring_op;

/* The outcome of an op: its count, or a negated errno. */
typedef struct {
	int64_t tag, result;
} pk_uring_done;

/* Returns NULL with errno set on failure. */
PK_URING_FUNCTION pk_uring *pk_uring_open(int depth);

/* Submits count ops. One that the kernel refuses is reported by the next wait. */
PK_URING_FUNCTION void pk_uring_submit(pk_uring *q, const pk_uring_op *ops, int count);

/* Submits, then stores at least at_least outcomes in out, which has room for depth, and counts them. */
PK_URING_FUNCTION int pk_uring_enter(pk_uring *q, const pk_uring_op *ops, int count, int at_least, pk_uring_done *out);

PK_URING_FUNCTION void pk_uring_close(pk_uring *q);

#endif
