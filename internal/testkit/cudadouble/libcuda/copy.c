// Copies and fills.
#include <stdlib.h>
#include <string.h>

#include "double.h"

enum { STAGING_SIZE = 64 << 10 };
enum { TO_HOST = 0, TO_DEVICE = 1, BLOCKING = 2 };

// A copy of registered memory touches it only when it runs. Pageable memory is finished with when
// the call returns: a small source is staged, and anything else waits for the stream.
static int copy(const call *c, int how, devptr ptr, void *host, size_t size, object *stream) {
	char *backing;
	TRY(find_stream(c, stream, &stream));
	if (size == 0)
		return OK;
	TRY(find_backing(c, ptr, size, &backing));
	region *pinned = find_region((uintptr_t)host);
	if (!host || (pinned && pinned->kind != HOST))
		return misuse(c, INVALID_VALUE, "%p is not host memory", host);
	if (pinned && size > pinned->base + pinned->size - (uintptr_t)host)
		return misuse(c, INVALID_VALUE, "%zu bytes at %p run past the end of registered memory", size, host);
	*(pinned ? &state.pinned_traffic : &state.pageable_traffic) += (int64_t)size;

	op work = {.kind = COPY, .to = how & TO_DEVICE ? backing : host, .from = how & TO_DEVICE ? host : backing, .size = size};
	if (!pinned && how == TO_DEVICE && size <= STAGING_SIZE && (work.staged = malloc(size)))
		work.from = memcpy(work.staged, host, size);
	TRY(submit(stream, work));
	if (!(how & BLOCKING) && (pinned || work.staged))
		return OK;
	await(stream->last);
	return c->device->broken;
}

API cuMemcpyHtoDAsync_v2(devptr to, void *from, size_t size, object *stream) {
	BEGIN(NEEDS_CONTEXT);
	return copy(&c, TO_DEVICE, to, from, size, stream);
}

API cuMemcpyDtoHAsync_v2(void *to, devptr from, size_t size, object *stream) {
	BEGIN(NEEDS_CONTEXT);
	return copy(&c, TO_HOST, from, to, size, stream);
}

API cuMemcpyHtoD_v2(devptr to, void *from, size_t size) {
	BEGIN(NEEDS_CONTEXT | UNSAFE);
	return copy(&c, TO_DEVICE | BLOCKING, to, from, size, NULL);
}

API cuMemcpyDtoH_v2(void *to, devptr from, size_t size) {
	BEGIN(NEEDS_CONTEXT | UNSAFE);
	return copy(&c, TO_HOST | BLOCKING, from, to, size, NULL);
}

typedef struct {
	size_t x, y;
	enum { ON_HOST = 1, ON_DEVICE } memory;
	char *host;
	devptr device;
	void *array;
	size_t pitch;
} side;

typedef struct {
	side from, to;
	size_t width, height;
} rectangle;

API cuMemcpy2DAsync_v2(const rectangle *r, object *stream) {
	BEGIN(NEEDS_CONTEXT);
	int how = r->to.memory == ON_DEVICE ? TO_DEVICE : TO_HOST;
	side host = how == TO_DEVICE ? r->from : r->to, device = how == TO_DEVICE ? r->to : r->from;
	if (host.memory != ON_HOST || device.memory != ON_DEVICE || host.x || host.y || device.x || device.y)
		return misuse(&c, INVALID_VALUE, "the double copies rows only between the host and the device, from their origins");
	if (host.pitch < r->width || device.pitch < r->width || device.pitch > INT32_MAX)
		return misuse(&c, INVALID_VALUE, "the pitches %zu and %zu do not suit rows of %zu", host.pitch, device.pitch, r->width);
	for (size_t row = 0; row < r->height; row++)
		TRY(copy(&c, how, device.device + row * device.pitch, host.host + row * host.pitch, r->width, stream));
	return OK;
}

API cuMemsetD8Async(devptr ptr, unsigned char value, size_t size, object *stream) {
	BEGIN(NEEDS_CONTEXT);
	char *backing;
	TRY(resolve_stream(&c, stream, &stream));
	if (size == 0)
		return OK;
	TRY(find_backing(&c, ptr, size, &backing));
	op fill = {.kind = FILL, .to = backing, .fill = value, .size = size};
	if (stream->capture)
		return capture(stream, fill);
	TRY(check_not_capturing(&c, stream));
	return submit(stream, fill);
}

// Not CUDA: the host address behind device memory, or NULL. It lets another double move data from a
// host function, as DMA would, where no CUDA call is allowed. The memory may be on any device.
__attribute__((visibility("default"))) void *double_backing(devptr ptr, size_t size) {
	pthread_mutex_lock(&state.lock);
	region *r = find_region(ptr);
	call c = {.name = __func__, .device = r ? r->device : NULL};
	char *backing = NULL;
	find_backing(&c, ptr, size, &backing);
	pthread_mutex_unlock(&state.lock);
	return backing;
}

// The copies of a batch have no order, so these run backwards.
API cuMemcpyBatchAsync_v2(devptr *to, devptr *from, size_t *sizes, size_t count, int *attributes, size_t *firsts, size_t kinds,
                          object *stream) {
	BEGIN(NEEDS_CONTEXT);
	if (kinds != 1 || firsts[0] != 0 || attributes[0] != 1)
		return misuse(&c, INVALID_VALUE, "the sources are not in stream order");
	if (state.translates_host_addresses)
		return misuse(&c, INVALID_VALUE, "the device cannot use host addresses, and a real one would fault");
	while (count-- > 0) {
		region *source = find_region(from[count]);
		if (!source || source->kind == HOST)
			TRY(copy(&c, TO_DEVICE, to[count], (void *)from[count], sizes[count], stream));
		else
			TRY(copy(&c, TO_HOST, from[count], (void *)to[count], sizes[count], stream));
	}
	return OK;
}
