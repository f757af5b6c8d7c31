// Stream capture, and what it forbids. A graph holds one fill, which shows whether it was replayed.
#include <stdlib.h>

#include "double.h"

enum { GLOBAL, THREAD_LOCAL, RELAXED };
enum { NOT_CAPTURING, ACTIVE, INVALIDATED };

typedef struct graph {
	object *stream;
	pthread_t thread;
	bool ruined;
	size_t nodes;
	op fill;
	struct graph *next;
} graph;

static graph *captures;
static __thread int thread_mode = GLOBAL;

static int ruin(const call *c, graph *g, int code, const char *why) {
	g->ruined = true;
	return misuse(c, code, "it ruined a capture: %s", why);
}

int check_unsafe(const call *c) {
	int result = OK;
	for (graph *g = captures; g && thread_mode != RELAXED; g = g->next)
		if (thread_mode == GLOBAL || pthread_equal(g->thread, pthread_self()))
			result = ruin(c, g, CAPTURE_UNSUPPORTED, "the thread is not relaxed");
	return result;
}

// The capture that work on the legacy stream would have to wait for.
static graph *implied(const object *stream) {
	graph *g = stream == &stream->device->legacy ? captures : NULL;
	while (g && !(g->stream->blocking && g->stream->device == stream->device))
		g = g->next;
	return g;
}

int check_not_capturing(const call *c, object *stream) {
	if (stream->capture)
		return ruin(c, stream->capture, CAPTURE_UNSUPPORTED, "the stream is capturing");
	graph *g = implied(stream);
	return g ? ruin(c, g, CAPTURE_IMPLICIT, "the legacy stream waits for the capturing one") : OK;
}

int capture(object *stream, op work) {
	stream->capture->fill = work;
	stream->capture->nodes++;
	return stream->capture->ruined ? CAPTURE_INVALIDATED : OK;
}

// Not CUDA: a wait on a thread of another library, which is in global mode.
API double_wait_unrelaxed(void) {
	int mine = thread_mode;
	thread_mode = GLOBAL;
	call c = enter(__func__, THREAD_ONLY | UNSAFE);
	leave(&c);
	thread_mode = mine;
	return c.refused;
}

API cuThreadExchangeStreamCaptureMode(int *mode) {
	if (*mode < GLOBAL || *mode > RELAXED)
		return INVALID_VALUE;
	int before = thread_mode;
	thread_mode = *mode;
	*mode = before;
	return OK;
}

API cuStreamIsCapturing(object *stream, int *status) {
	BEGIN(THREAD_ONLY);
	if (!c.device)
		return misuse(&c, INVALID_CONTEXT, "the thread has no current context");
	*status = NOT_CAPTURING;
	// Without a capture there is nothing to say, and the call that follows judges the handle.
	if (!captures)
		return OK;
	TRY(resolve_stream(&c, stream, &stream));
	if (stream->capture)
		*status = stream->capture->ruined ? INVALIDATED : ACTIVE;
	return implied(stream) ? CAPTURE_IMPLICIT : OK;
}

API cuStreamBeginCapture_v2(object *stream, int mode) {
	BEGIN(NEEDS_CONTEXT);
	TRY(find_stream(&c, stream, &stream));
	if (mode != GLOBAL || stream == &c.device->legacy)
		return misuse(&c, INVALID_VALUE, "only global captures on a stream of one's own are modelled");
	graph *g = malloc(sizeof *g);
	if (!g)
		return OUT_OF_MEMORY;
	*g = (graph){.stream = stream, .thread = pthread_self(), .next = captures};
	stream->capture = captures = g;
	return OK;
}

API cuStreamEndCapture(object *stream, graph **made) {
	BEGIN(NEEDS_CONTEXT);
	TRY(resolve_stream(&c, stream, &stream));
	graph *g = stream->capture, **link = &captures;
	if (!g || !pthread_equal(g->thread, pthread_self()))
		return misuse(&c, CAPTURE_WRONG_THREAD, "this thread began no capture on the stream");
	while (*link != g)
		link = &(*link)->next;
	*link = g->next;
	stream->capture = NULL;
	if (g->ruined) {
		free(g);
		return CAPTURE_INVALIDATED;
	}
	*made = g;
	return OK;
}

API cuGraphGetNodes(graph *g, void *nodes, size_t *count) {
	*count = g->nodes;
	return nodes ? INVALID_VALUE : OK;
}

// A graph is its own runnable form.
API cuGraphInstantiateWithFlags(graph **runnable, graph *g, unsigned long long flags) {
	*runnable = g;
	return flags ? INVALID_VALUE : OK;
}

API cuGraphLaunch(graph *g, object *stream) {
	BEGIN(NEEDS_CONTEXT);
	TRY(find_stream(&c, stream, &stream));
	return submit(stream, g->fill);
}

API cuGraphExecDestroy(graph *g) { return g ? OK : INVALID_VALUE; }

API cuGraphDestroy(graph *g) {
	free(g);
	return OK;
}
