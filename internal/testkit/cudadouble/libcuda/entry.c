// What every call goes through: the lock, the checks and the injected faults. Also the controls that
// the Go side calls, each of which takes 64-bit words or text.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "double.h"

struct state state = {.lock = PTHREAD_MUTEX_INITIALIZER, .progress = PTHREAD_COND_INITIALIZER, .delay_ns = 200000};
__thread bool in_callback;

static struct fault {
	int64_t countdown, code;
	char function[64];
} fault;
static bool fired;
static char violations[16384];

int misuse(const call *c, int code, const char *format, ...) {
	char what[256];
	va_list args;
	va_start(args, format);
	vsnprintf(what, sizeof what, format, args);
	va_end(args);
	size_t used = strlen(violations);
	snprintf(violations + used, sizeof violations - used, "%s: %s\n", c->name, what);
	return code;
}

static bool targeted(const char *name, int flags) {
	size_t n = strlen(fault.function);
	if (n == 0)
		return !(flags & THREAD_ONLY);
	return strncmp(name, fault.function, n) == 0 && (name[n] == 0 || name[n] == '_');
}

static int admit(call *c, int flags) {
	if (in_callback)
		return misuse(c, NOT_PERMITTED, "called from a stream callback");
	while (state.draining && !(flags & THREAD_ONLY))
		pthread_cond_wait(&state.progress, &state.lock);
	if (!state.initialized && !(flags & BEFORE_INIT))
		return misuse(c, NOT_INITIALIZED, "called before cuInit");
	state.calls += !(flags & THREAD_ONLY);
	if (flags & NEEDS_CONTEXT) {
		if (!c->device)
			return misuse(c, INVALID_CONTEXT, "the thread has no current context");
		if (!c->device->retains)
			return misuse(c, CONTEXT_IS_DESTROYED, "the current context was released");
		c->fault = c->device->broken;
	}
	if (flags & UNSAFE)
		TRY(check_unsafe(c));
	if (fault.countdown > 0 && targeted(c->name, flags) && --fault.countdown == 0) {
		fired = true;
		c->fault = (int)fault.code;
	}
	return flags & ACTS_ANYWAY ? OK : c->fault;
}

call enter(const char *name, int flags) {
	pthread_mutex_lock(&state.lock);
	call c = {.name = name, .device = current_device()};
	c.refused = admit(&c, flags);
	return c;
}

void leave(call *c) {
	(void)c;
	pthread_mutex_unlock(&state.lock);
}

#define CONTROL(name)                                                                  \
	static int64_t name(int64_t *words, size_t size);                                  \
	__attribute__((visibility("default"))) int64_t double_##name(void *m, size_t n) {  \
		pthread_mutex_lock(&state.lock);                                               \
		int64_t result = name(m, n);                                                   \
		pthread_mutex_unlock(&state.lock);                                             \
		return result;                                                                 \
	}                                                                                  \
	static int64_t name(__attribute__((unused)) int64_t *words, __attribute__((unused)) size_t size)

CONTROL(arm) {
	memcpy(&fault, words, sizeof fault);
	fired = false;
	return 0;
}

CONTROL(disarm) {
	fault.countdown = 0;
	return fired;
}

CONTROL(set_broken) {
	if (words[0] < 0 || words[0] >= MAX_DEVICES)
		return -1;
	state.devices[words[0]].broken = (int)words[1];
	wake_engine();
	return 0;
}

CONTROL(set_delay) {
	int64_t before = state.delay_ns;
	state.delay_ns = words[0];
	wake_engine();
	return before;
}

CONTROL(set_translates) {
	state.translates_host_addresses = words[0];
	return 0;
}

CONTROL(usage) {
	for (device *d = state.devices; d < state.devices + MAX_DEVICES; d++) {
		int64_t row[] = {d->allocations, d->bytes, d->pinned, d->streams, d->events, d->retains, d->touched};
		memcpy(words, row, sizeof row);
		words += sizeof row / sizeof *row;
	}
	return 0;
}

CONTROL(traffic) {
	int64_t row[] = {state.calls, state.pinned_traffic, state.pageable_traffic};
	memcpy(words, row, sizeof row);
	return 0;
}

CONTROL(take_violations) {
	size_t n = strnlen(violations, size);
	memcpy(words, violations, n);
	violations[0] = 0;
	return (int64_t)n;
}
