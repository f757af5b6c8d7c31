//go:build linux && cgo && !nouring

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "uring.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#if PK_URING_BUILT

/* These are newer than the headers of Linux 5.4, with which a container for a newer kernel may be built. */
enum {
	OP_READ = 22,               /* Linux 5.6 */
	OP_WRITE = 23,              /* Linux 5.6 */
	FEAT_RW_CUR_POS = 1 << 3,   /* Linux 5.6, so it shows that the kernel has the two above */
	SETUP_COOP_TASKRUN = 1 << 8 /* Linux 5.19 */
};

enum { MAX_STALLS = 1000, STALL_MICROS = 100 };

/* One of the two circular queues that are shared with the kernel. The producer owns the tail. */
typedef struct {
	unsigned *head, *tail, mask;
} queue;

struct pk_uring {
	int fd;
	char *rings;
	size_t rings_bytes, sqes_bytes;
	queue sq, cq;
	struct io_uring_sqe *sqes;
	struct io_uring_cqe *cqes;
	int broken; /* the errno for which nothing more is submitted, or 0 */
	int refused_count;
	pk_uring_done refused[];
};

/* Returns the number of entries that the kernel took, or a negated errno. */
static int enter(pk_uring *q, unsigned submit_count, unsigned wait_for)
{
	long flags = wait_for ? IORING_ENTER_GETEVENTS : 0;
	long result = syscall(__NR_io_uring_enter, (long)q->fd, (long)submit_count, (long)wait_for, flags, NULL, 0L);
	return result < 0 ? -errno : (int)result;
}

/* There is always room, because the ring has an entry for each tag. */
static void push(pk_uring *q, struct io_uring_sqe sqe)
{
	unsigned tail = *q->sq.tail;
	q->sqes[tail & q->sq.mask] = sqe;
	__atomic_store_n(q->sq.tail, tail + 1, __ATOMIC_RELEASE);
}

/* Moves the completions that have arrived to out, and counts them. */
static int reap(pk_uring *q, pk_uring_done *out)
{
	int n = 0;
	unsigned head = *q->cq.head, tail = __atomic_load_n(q->cq.tail, __ATOMIC_ACQUIRE);
	for (; head != tail; head++) {
		const struct io_uring_cqe *cqe = &q->cqes[head & q->cq.mask];
		out[n++] = (pk_uring_done){cqe->user_data, cqe->res};
	}
	__atomic_store_n(q->cq.head, head, __ATOMIC_RELEASE);
	return n;
}

static void *map(pk_uring *q, size_t bytes, off_t region)
{
	void *address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, q->fd, region);
	return address == MAP_FAILED ? NULL : address;
}

/* Returns 0 or a negated errno. */
static int set_up(pk_uring *q, int depth)
{
	/* The owner enters the kernel soon enough, so completions need not interrupt it. */
	struct io_uring_params p = {.flags = SETUP_COOP_TASKRUN};
	if ((q->fd = syscall(__NR_io_uring_setup, (long)depth, &p)) < 0 && errno == EINVAL) {
		p = (struct io_uring_params){.flags = 0};
		q->fd = syscall(__NR_io_uring_setup, (long)depth, &p);
	}
	if (q->fd < 0)
		return -errno;
	if (!(p.features & FEAT_RW_CUR_POS) || !(p.features & IORING_FEAT_SINGLE_MMAP))
		return -ENOSYS;

	size_t sq_bytes = p.sq_off.array + p.sq_entries * sizeof(unsigned);
	size_t cq_bytes = p.cq_off.cqes + p.cq_entries * sizeof *q->cqes;
	q->rings_bytes = sq_bytes > cq_bytes ? sq_bytes : cq_bytes;
	q->sqes_bytes = p.sq_entries * sizeof *q->sqes;
	if (!(q->rings = map(q, q->rings_bytes, IORING_OFF_SQ_RING)) || !(q->sqes = map(q, q->sqes_bytes, IORING_OFF_SQES)))
		return -errno;
	q->sq = (queue){(unsigned *)(q->rings + p.sq_off.head), (unsigned *)(q->rings + p.sq_off.tail), p.sq_entries - 1};
	q->cq = (queue){(unsigned *)(q->rings + p.cq_off.head), (unsigned *)(q->rings + p.cq_off.tail), p.cq_entries - 1};
	q->cqes = (struct io_uring_cqe *)(q->rings + p.cq_off.cqes);
	/* The submission queue holds indexes into sqes. Entries are used in order, so the indexes never change. */
	unsigned *indexes = (unsigned *)(q->rings + p.sq_off.array);
	for (unsigned i = 0; i < p.sq_entries; i++)
		indexes[i] = i;
	return 0;
}

/* A ring can be set up where it cannot be used, since seccomp may block only io_uring_enter.
 * Returns 0 or a negated errno. */
static int try_ring(pk_uring *q)
{
	push(q, (struct io_uring_sqe){.opcode = IORING_OP_NOP});
	int result = enter(q, 1, 0);
	if (result <= 0)
		return result ? result : -EAGAIN;
	pk_uring_done done;
	while (reap(q, &done) == 0)
		if ((result = enter(q, 0, 1)) < 0 && result != -EINTR)
			return result;
	return 0;
}

pk_uring *pk_uring_open(int depth)
{
	pk_uring *q = calloc(1, sizeof *q + depth * sizeof q->refused[0]);
	if (!q)
		return NULL;
	int result = set_up(q, depth);
	if (result == 0 && (result = try_ring(q)) == 0)
		return q;
	pk_uring_close(q);
	errno = -result;
	return NULL;
}

static void submit(pk_uring *q, const pk_uring_op *ops, int count, int wait_for)
{
	int left = count;
	for (int i = 0; i < count && !q->broken; i++)
		push(q, (struct io_uring_sqe){
			.opcode = ops[i].write ? OP_WRITE : OP_READ,
			.fd = ops[i].fd,
			.off = ops[i].offset,
			.addr = ops[i].addr,
			.len = ops[i].len,
			.user_data = ops[i].tag,
		});
	for (int stalls = 0; left > 0 && !q->broken;) {
		int result = enter(q, left, wait_for);
		left = *q->sq.tail - __atomic_load_n(q->sq.head, __ATOMIC_ACQUIRE);
		if (result > 0 || left == 0)
			continue;
		int passing = result == 0 || result == -EINTR || result == -EAGAIN || result == -EBUSY;
		if (passing && ++stalls < MAX_STALLS)
			usleep(STALL_MICROS);
		else
			q->broken = result ? -result : EAGAIN;
	}
	/* Entries cannot be taken back, so after a refusal the ring must never submit again. */
	for (int i = count - left; i < count; i++)
		q->refused[q->refused_count++] = (pk_uring_done){ops[i].tag, -q->broken};
}

void pk_uring_submit(pk_uring *q, const pk_uring_op *ops, int count)
{
	submit(q, ops, count, 0);
}

int pk_uring_enter(pk_uring *q, const pk_uring_op *ops, int count, int at_least, pk_uring_done *out)
{
	submit(q, ops, count, q->refused_count ? 0 : at_least);
	int n = 0;
	while (q->refused_count > 0)
		out[n++] = q->refused[--q->refused_count];
	while ((n += reap(q, out + n)) < at_least) {
		/* The kernel has the buffers until it says otherwise, so a failed wait can only be repeated. */
		int result = enter(q, 0, at_least - n);
		if (result < 0 && result != -EINTR)
			usleep(STALL_MICROS);
	}
	return n;
}

void pk_uring_close(pk_uring *q)
{
	if (q->sqes)
		munmap(q->sqes, q->sqes_bytes);
	if (q->rings)
		munmap(q->rings, q->rings_bytes);
	if (q->fd >= 0)
		close(q->fd);
	free(q);
}

#endif
