// Streams, events and callbacks.
#include "double.h"

// Handles are never reused, so that one used after its destruction is always noticed.
enum { MAX_OBJECTS = 1 << 21 };
static object objects[MAX_OBJECTS];
static size_t object_count;

static int create(const call *c, int kind, object **handle) {
	if (object_count == MAX_OBJECTS)
		return OUT_OF_MEMORY;
	*handle = &objects[object_count++];
	**handle = (object){.kind = kind, .device = c->device};
	return OK;
}

static int check_alive(const call *c, const object *handle, unsigned kind) {
	uintptr_t offset = (uintptr_t)handle - (uintptr_t)objects;
	if (offset >= object_count * sizeof *handle || offset % sizeof *handle || handle->kind != kind)
		return misuse(c, INVALID_HANDLE, "%p is not a live %s", (const void *)handle, kind == STREAM ? "stream" : "event");
	return OK;
}

static int check_own(const call *c, const object *handle, unsigned kind) {
	TRY(check_alive(c, handle, kind));
	if (handle->device != c->device)
		return misuse(c, INVALID_HANDLE, "%p belongs to another context", (const void *)handle);
	return OK;
}

int resolve_stream(const call *c, object *handle, object **stream) {
	static __thread object *per_thread[MAX_DEVICES];
	object **mine = &per_thread[c->device - state.devices];
	switch ((uintptr_t)handle) {
	case 0:
	case 1:
		*stream = &c->device->legacy;
		return OK;
	case 2:
		if (!*mine)
			TRY(create(c, STREAM, mine));
		*stream = *mine;
		return OK;
	}
	*stream = handle;
	return check_own(c, handle, STREAM);
}

int find_stream(const call *c, object *handle, object **stream) {
	TRY(resolve_stream(c, handle, stream));
	return check_not_capturing(c, *stream);
}

static int submit_to(const call *c, object *handle, op work) {
	object *stream;
	TRY(find_stream(c, handle, &stream));
	return submit(stream, work);
}

static int synchronize(const call *c, mark m) {
	await(m);
	return c->fault ? c->fault : c->device->broken;
}

API cuStreamCreate(object **handle, unsigned flags) {
	BEGIN(NEEDS_CONTEXT);
	if (flags > 1)
		return misuse(&c, INVALID_VALUE, "flags %#x", flags);
	TRY(create(&c, STREAM, handle));
	(*handle)->blocking = !flags;
	c.device->streams++;
	return OK;
}

API cuStreamDestroy_v2(object *stream) {
	BEGIN(NEEDS_CONTEXT | ACTS_ANYWAY);
	TRY(check_own(&c, stream, STREAM));
	TRY(check_not_capturing(&c, stream));
	stream->kind = DESTROYED;
	c.device->streams--;
	return c.fault;
}

API cuStreamSynchronize(object *stream) {
	BEGIN(NEEDS_CONTEXT | ACTS_ANYWAY | UNSAFE);
	TRY(find_stream(&c, stream, &stream));
	return synchronize(&c, stream->last);
}

API cuStreamQuery(object *stream) {
	BEGIN(NEEDS_CONTEXT | UNSAFE);
	TRY(find_stream(&c, stream, &stream));
	return passed(stream->last) ? OK : NOT_READY;
}

API cuStreamGetCtx(object *stream, device **context) {
	BEGIN(0);
	if ((uintptr_t)stream <= 2)
		return (*context = c.device) ? OK : INVALID_CONTEXT;
	TRY(check_alive(&c, stream, STREAM));
	*context = stream->device;
	return OK;
}

API cuStreamWaitEvent(object *stream, object *event, unsigned flags) {
	BEGIN(NEEDS_CONTEXT);
	TRY(check_alive(&c, event, EVENT));
	if (flags)
		return misuse(&c, INVALID_VALUE, "flags %#x", flags);
	return submit_to(&c, stream, (op){.kind = MARKER, .after = event->last});
}

API cuStreamAddCallback(object *stream, void (*callback)(object *, int, void *), void *data, unsigned flags) {
	BEGIN(NEEDS_CONTEXT);
	if (flags)
		return misuse(&c, INVALID_VALUE, "flags %#x", flags);
	return submit_to(&c, stream, (op){.kind = CALLBACK, .callback = callback, .data = data, .handle = stream});
}

API cuLaunchHostFunc(object *stream, void (*function)(void *), void *data) {
	BEGIN(NEEDS_CONTEXT);
	return submit_to(&c, stream, (op){.kind = HOST_FUNCTION, .host_function = function, .data = data});
}

API cuEventCreate(object **handle, unsigned flags) {
	BEGIN(NEEDS_CONTEXT);
	if (flags & ~3u)
		return misuse(&c, INVALID_VALUE, "flags %#x", flags);
	TRY(create(&c, EVENT, handle));
	c.device->events++;
	return OK;
}

API cuEventDestroy_v2(object *event) {
	BEGIN(NEEDS_CONTEXT | ACTS_ANYWAY);
	TRY(check_own(&c, event, EVENT));
	event->kind = DESTROYED;
	c.device->events--;
	return c.fault;
}

API cuEventRecord(object *event, object *stream) {
	BEGIN(NEEDS_CONTEXT);
	TRY(check_own(&c, event, EVENT));
	TRY(find_stream(&c, stream, &stream));
	TRY(submit(stream, (op){.kind = MARKER}));
	event->last = stream->last;
	return OK;
}

API cuEventQuery(object *event) {
	BEGIN(NEEDS_CONTEXT | UNSAFE);
	TRY(check_own(&c, event, EVENT));
	return passed(event->last) ? OK : NOT_READY;
}

API cuEventSynchronize(object *event) {
	BEGIN(NEEDS_CONTEXT | ACTS_ANYWAY | UNSAFE);
	TRY(check_own(&c, event, EVENT));
	return synchronize(&c, event->last);
}
