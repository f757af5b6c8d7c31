// Blocking reads and writes, on which batches and streams build.
#include "double.h"

#include <fcntl.h>
#include <stdio.h>

enum { CHUNK = 1 << 20, SHARED_OUT = 8 << 20 };

// A chunk goes through aligned memory, so an O_DIRECT read stays out of the page cache at any alignment.
static ssize_t read_chunk(int fd, char *bounce, char *to, size_t n, off_t at) {
	size_t head = at % PAGE;
	ssize_t got = pread(fd, bounce, (head + n + PAGE - 1) / PAGE * PAGE, at - head);
	if (got < 0) return -errno;
	if ((size_t)got <= head) return 0;
	if (got - head < n) n = got - head;
	memcpy(to, bounce + head, n);
	return n;
}

static ssize_t write_chunk(int fd, char *bounce, const char *from, size_t n, off_t at) {
	int flags = fcntl(fd, F_GETFL), target = fd;
	if ((flags & O_DIRECT) && (n | at) % PAGE) {
		char path[32];
		snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
		if ((target = open(path, (flags & O_ACCMODE) | O_CLOEXEC)) < 0) return -errno;
	}
	ssize_t put = pwrite(target, memcpy(bounce, from, n), n, at);
	if (put < 0) put = -errno;
	if (target != fd) close(target);
	return put;
}

static ssize_t file_io(const struct job *j, char *host) {
	size_t size = j->size, limit = control->set.short_count, done = 0;
	// The real library rewrites the whole block, which can undo a neighbour's write.
	if (j->write && (size | j->at) % PAGE) violate("%s: unaligned write of %zu bytes at %jd", j->function, size, (intmax_t)j->at);
	if (limit && limit < size) size = limit;
	char *bounce = aligned_alloc(PAGE, CHUNK + PAGE);
	ssize_t n = 0;
	for (; done < size; done += n) {
		size_t want = size - done < CHUNK ? size - done : CHUNK;
		n = j->write ? write_chunk(j->file->fd, bounce, host + done, want, j->at + done)
			     : read_chunk(j->file->fd, bounce, host + done, want, j->at + done);
		if (n <= 0) break;
	}
	free(bounce);
	return n < 0 && !done ? n : (ssize_t)done;
}

ssize_t run(const struct job *j) {
	// Like DMA, this reaches device memory in no order with the work on any stream.
	char *memory = j->gpu < 0 || !j->size ? (char *)j->base + j->skip : cuda()->backing(j->base + j->skip, j->size);
	if (!memory) violate("%s: the memory was freed while the transfer was in flight", j->function);
	ssize_t n = memory ? file_io(j, memory) : -POINTER_RANGE;
	count_transfer(j, n);
	return n;
}

static ssize_t transfer(struct job j) {
	ssize_t n = -injected(j.function);
	if (!n && !(n = -admit(&j).code)) {
		n = j.size < SHARED_OUT || on_own_thread(&j) ? run(&j) : -EPERM;
		finish(&j);
	}
	if (n < 0 && n > -5000) {
		errno = -n;
		return -1;
	}
	errno = ENOTTY; // meaningless, as it may be in the real library
	return n;
}

API ssize_t cuFileRead(struct file *f, uintptr_t base, size_t size, off_t at, off_t skip) {
	return transfer((struct job){__func__, false, f, base, size, at, skip, -1});
}

API ssize_t cuFileWrite(struct file *f, uintptr_t base, size_t size, off_t at, off_t skip) {
	return transfer((struct job){__func__, true, f, base, size, at, skip, -1});
}
