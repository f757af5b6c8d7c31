// Batches. An entry runs only when its status is asked for, which is as late as it can.
#include "double.h"

#include <fcntl.h>
#include <time.h>

#ifndef WITHOUT_ASYNC
struct entry {
	int mode;
	uintptr_t base;
	off_t at, skip;
	size_t size;
	struct file *file;
	int op;
	uintptr_t tag;
};
struct event {
	uintptr_t tag;
	int state;
	ssize_t result;
};
enum { COMPLETE = 0x10, FAILED = 0x40 };

static struct batch {
	struct batch *next;
	unsigned capacity, pending, polls;
	struct waiting {
		struct job job;
		uintptr_t tag;
	} waiting[];
} *batches;
static _Atomic int in_flight;

static bool known(const char *function, struct batch *b, bool remove) {
	pthread_mutex_lock(&lock);
	struct batch **link = &batches;
	while (*link && *link != b) link = &(*link)->next;
	bool found = *link;
	if (found && remove) *link = b->next;
	pthread_mutex_unlock(&lock);
	if (!found) violate("%s: unknown batch", function);
	return found;
}

static bool runs_inline(const struct job *j) { return (fcntl(j->file->fd, F_GETFL) & O_DIRECT) && (j->size | j->at) % PAGE == 0; }

static void drop_to(struct batch *b, unsigned keep) {
	for (; b->pending > keep; in_flight--) finish(&b->waiting[--b->pending].job);
}

API status cuFileBatchIOSetUp(struct batch **out, unsigned capacity) {
	ENTER();
	NEED_OPEN();
	if (capacity == 0 || capacity > (unsigned)batch_limit()) return STATUS(INTERNAL);
	struct batch *b = calloc(1, sizeof *b + capacity * sizeof *b->waiting);
	b->capacity = capacity;
	pthread_mutex_lock(&lock);
	b->next = batches;
	*out = batches = b;
	pthread_mutex_unlock(&lock);
	live->batches++;
	return STATUS(0);
}

API status cuFileBatchIOSubmit(struct batch *b, unsigned n, const struct entry *entries, unsigned flags) {
	ENTER();
	if (!known(__func__, b, false) || n == 0 || flags) return STATUS(INVALID);
	if (n > b->capacity - b->pending) return STATUS(BATCH_FULL);
	unsigned before = b->pending;
	for (const struct entry *e = entries; e < entries + n; e++) {
		struct job j = {__func__, e->op == 1, e->file, e->base, e->size, e->at, e->skip, -1};
		status s = e->mode == 1 && (e->op == 0 || e->op == 1) ? admit(&j) : STATUS(INVALID);
		if (s.code) {
			drop_to(b, before);
			return s;
		}
		if (j.gpu < 0) j.skip = 0; // as cuFile 1.15 does
		b->waiting[b->pending++] = (struct waiting){j, e->tag};
		if (++in_flight == BOUNCE_BUFFERS + 1) violate("%s: more than %d entries are in flight", __func__, BOUNCE_BUFFERS);
	}
	return STATUS(0);
}

API status cuFileBatchIOGetStatus(struct batch *b, unsigned least, unsigned *n, struct event *events, struct timespec *timeout) {
	ENTER();
	if (!known(__func__, b, false) || least > *n) return STATUS(INVALID);
	if (least > b->pending && !timeout) violate("%s: would wait for ever", __func__);
	unsigned room = *n, want = least ? least : 1;
	// Every third call that is allowed to come back with nothing does.
	if ((timeout || !least) && b->polls++ % 3 == 0) want = 0;
	for (*n = 0; *n < want && *n < room && b->pending; ++*n) {
		struct waiting *chosen = &b->waiting[b->pending / 2], w = *chosen;
		*chosen = b->waiting[--b->pending];
		ssize_t result = runs_inline(&w.job) || on_own_thread(&w.job) ? run(&w.job) : -EIO;
		events[*n] = (struct event){w.tag, result < 0 ? FAILED : COMPLETE, result};
		finish(&w.job);
		in_flight--;
	}
	return STATUS(0);
}

API status cuFileBatchIOCancel(struct batch *b) {
	int code = injected(__func__);
	if (!known(__func__, b, false)) return STATUS(INVALID);
	drop_to(b, 0);
	return code ? failure(code) : STATUS(0);
}

API void cuFileBatchIODestroy(struct batch *b) {
	count_call(__func__);
	if (!known(__func__, b, true)) return;
	if (b->pending) violate("%s: %u entries are in flight", __func__, b->pending);
	drop_to(b, 0);
	free(b);
	live->batches--;
}
#endif
