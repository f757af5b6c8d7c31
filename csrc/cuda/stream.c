//go:build linux && cgo && !nocuda

#include <time.h>

#include "table.h"

pcu_outcome pcu_refuse_capturing(pcu_stream stream) {
	pcu_capture_status status = PCU_STREAM_CAPTURE_STATUS_NONE;
	pcu_outcome asked = CALL(cuStreamIsCapturing, stream, &status);
	// The legacy stream is part of the capture of any stream that synchronises with it.
	bool implicit = asked.code == PCUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
	bool capturing = implicit || (!asked.code && status != PCU_STREAM_CAPTURE_STATUS_NONE);
	// Any other failure is for the work to report, in its own name.
	return (pcu_outcome){capturing ? PCU_CAPTURING : PCUDA_SUCCESS, NULL, 0};
}

pcu_outcome pcu_stream_live(uintptr_t context, uintptr_t stream) {
	return WITHIN(context, pcu_refuse_capturing((pcu_stream)stream));
}

pcu_outcome pcu_stream_create(uintptr_t context) {
	pcu_stream stream = NULL;
	RETURN_WITH(WITHIN(context, CALL(cuStreamCreate, &stream, PCU_STREAM_NON_BLOCKING)), (uintptr_t)stream);
}

pcu_outcome pcu_stream_destroy(uintptr_t context, uintptr_t stream) {
	return ON_STREAM(context, stream, CALL(cuStreamDestroy_v2, (pcu_stream)stream));
}

pcu_outcome pcu_stream_sync(uintptr_t context, uintptr_t stream) {
	return ON_STREAM(context, stream, CALL(cuStreamSynchronize, (pcu_stream)stream));
}

pcu_outcome pcu_stream_query(uintptr_t context, uintptr_t stream) {
	return ON_STREAM(context, stream, CALL(cuStreamQuery, (pcu_stream)stream));
}

pcu_outcome pcu_stream_context(uintptr_t context, uintptr_t stream) {
	pcu_context owner = NULL;
	RETURN_WITH(WITHIN(context, CALL(cuStreamGetCtx, (pcu_stream)stream, &owner)), (uintptr_t)owner);
}

pcu_outcome pcu_stream_wait(uintptr_t context, uintptr_t stream, uintptr_t event) {
	return ON_STREAM(context, stream, CALL(cuStreamWaitEvent, (pcu_stream)stream, (pcu_event)event, 0));
}

pcu_outcome pcu_event_create(uintptr_t context) {
	pcu_event event = NULL;
	RETURN_WITH(WITHIN(context, CALL(cuEventCreate, &event, PCU_EVENT_DISABLE_TIMING)), (uintptr_t)event);
}

pcu_outcome pcu_event_destroy(uintptr_t context, uintptr_t event) {
	return WITHIN(context, CALL(cuEventDestroy_v2, (pcu_event)event));
}

pcu_outcome pcu_event_sync(uintptr_t context, uintptr_t event) {
	return WITHIN(context, CALL(cuEventSynchronize, (pcu_event)event));
}

// A blocking event would save the CPU too, but its interrupt after each copy costs a seventh of the link's speed.
static pcu_outcome poll_event(pcu_event event) {
	const struct timespec nap = {.tv_nsec = 50000};
	pcu_outcome asked;
	while ((asked = CALL(cuEventQuery, event)).code == PCUDA_ERROR_NOT_READY)
		nanosleep(&nap, NULL);
	return asked;
}

pcu_outcome pcu_event_poll(uintptr_t context, uintptr_t event) { return WITHIN(context, poll_event((pcu_event)event)); }

static pcu_outcome queue_rows(bool to_device, pcu_copy copy, pcu_stream stream) {
	size_t length = (size_t)copy.length;
	pcu_rows_side host = {.memory_type = PCU_MEMORYTYPE_HOST, .host = (const void *)copy.host, .pitch = length};
	pcu_rows_side device = {.memory_type = PCU_MEMORYTYPE_DEVICE, .device = copy.device, .pitch = (size_t)copy.pitch};
	pcu_rows_copy rows = {to_device ? host : device, to_device ? device : host, length, (size_t)copy.rows};
	return CALL(cuMemcpy2DAsync_v2, &rows, stream);
}

static pcu_outcome queue_copy(bool to_device, pcu_copy copy, pcu_stream stream) {
	if (copy.length == 0)
		return (pcu_outcome){0};
	if (copy.rows > 1)
		return queue_rows(to_device, copy, stream);
	if (to_device)
		return CALL(cuMemcpyHtoDAsync_v2, copy.device, (const void *)copy.host, (size_t)copy.length, stream);
	return CALL(cuMemcpyDtoHAsync_v2, (void *)copy.host, copy.device, (size_t)copy.length, stream);
}

enum { MIN_BATCH = 4, MAX_BATCH = 256 };

// A copy of its own costs some 4 microseconds, as long as 200 KiB take to cross. A batch shares that cost.
// Returns how many it queued. Single copies do the rest, and so report what is wrong with any. Rows have no batch.
static size_t queue_batches(bool to_device, const pcu_copy *copies, size_t count, pcu_stream stream) {
	size_t done = 0;
	while (pcu_driver.cuMemcpyBatchAsync_v2 && count - done >= MIN_BATCH) {
		pcu_deviceptr device[MAX_BATCH], host[MAX_BATCH];
		size_t sizes[MAX_BATCH], first = 0, n = count - done < MAX_BATCH ? count - done : MAX_BATCH;
		for (size_t i = 0; i < n; i++) {
			if (copies[done + i].rows > 1)
				return done;
			device[i] = copies[done + i].device;
			host[i] = copies[done + i].host;
			sizes[i] = (size_t)copies[done + i].length;
		}
		pcu_copy_attributes all = {.source_order = PCU_SOURCE_IN_STREAM_ORDER};
		if (pcu_driver.cuMemcpyBatchAsync_v2(to_device ? device : host, to_device ? host : device, sizes, n, &all, &first, 1, stream))
			break;
		done += n;
	}
	return done;
}

static pcu_outcome enqueue(bool to_device, bool may_batch, const pcu_copy *copies, size_t count, pcu_stream stream,
                           pcu_event event) {
	pcu_outcome copied = {0};
	for (size_t i = may_batch ? queue_batches(to_device, copies, count, stream) : 0; i < count && !copied.code; i++)
		copied = queue_copy(to_device, copies[i], stream);
	if (!event)
		return copied;
	// The copies before a failed one are in flight, and the event is how the caller waits for them.
	// So a failure to record it is the more important news.
	pcu_outcome recorded = CALL(cuEventRecord, event, stream);
	return recorded.code ? recorded : copied;
}

pcu_outcome pcu_enqueue(uintptr_t context, bool to_device, bool may_batch, const pcu_copy *copies, size_t count,
                        uintptr_t stream, uintptr_t event) {
	return ON_STREAM(context, stream, enqueue(to_device, may_batch, copies, count, (pcu_stream)stream, (pcu_event)event));
}

static pcu_outcome copy_now(bool to_device, pcu_copy copy, pcu_stream stream) {
	pcu_outcome copied = queue_copy(to_device, copy, stream);
	return copied.code ? copied : CALL(cuStreamSynchronize, stream);
}

pcu_outcome pcu_copy_now(uintptr_t context, bool to_device, pcu_deviceptr ptr, unsigned char *host, int64_t length,
                         uintptr_t stream) {
	pcu_copy copy = {.device = ptr, .host = (uintptr_t)host, .length = length};
	return ON_STREAM(context, stream, copy_now(to_device, copy, (pcu_stream)stream));
}
