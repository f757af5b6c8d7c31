// Initialisation, and what the devices say of themselves.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "double.h"

static int64_t setting(const char *name, int64_t otherwise) {
	const char *text = getenv(name);
	return text && *text ? strtoll(text, NULL, 10) : otherwise;
}

API cuInit(unsigned flags) {
	BEGIN(BEFORE_INIT);
	if (flags)
		return misuse(&c, INVALID_VALUE, "flags %#x", flags);
	if (state.initialized)
		return OK;
	int64_t count = setting("PENSTOCK_DOUBLE_DEVICES", 2);
	if (count <= 0)
		return NO_DEVICE;
	state.device_count = count < MAX_DEVICES ? (int)count : MAX_DEVICES;
	state.capacity = setting("PENSTOCK_DOUBLE_MEMORY", 16LL << 30);
	state.one_connection = setting("CUDA_DEVICE_MAX_CONNECTIONS", 8) == 1;
	for (device *d = state.devices; d < state.devices + MAX_DEVICES; d++)
		d->legacy = (object){.kind = STREAM, .device = d};
	TRY(start_engine());
	state.initialized = true;
	return OK;
}

// Knows one code that csrc/cuda's own table lacks, which is enough to show that it asks.
API cuGetErrorName(int code, const char **name) {
	*name = code == 710 ? "CUDA_ERROR_ASSERT" : NULL;
	return *name ? OK : INVALID_VALUE;
}

API cuDriverGetVersion(int *version) {
	BEGIN(BEFORE_INIT);
	*version = 13000;
	return OK;
}

API cuDeviceGetCount(int *count) {
	BEGIN(0);
	*count = state.device_count;
	return OK;
}

static int exists(int ordinal) { return ordinal >= 0 && ordinal < state.device_count ? OK : INVALID_DEVICE; }

// A device handle is its ordinal, so this is a range check. A fault here would stop a release from
// happening at all, which the real driver never does.
API cuDeviceGet(int *handle, int ordinal) {
	BEGIN(THREAD_ONLY);
	TRY(exists(ordinal));
	*handle = ordinal;
	return OK;
}

API cuDeviceGetName(char *text, int size, int ordinal) {
	BEGIN(0);
	TRY(exists(ordinal));
	snprintf(text, (size_t)size, "Test Double %d", ordinal);
	return OK;
}

API cuDeviceGetPCIBusId(char *text, int size, int ordinal) {
	BEGIN(0);
	TRY(exists(ordinal));
	snprintf(text, (size_t)size, "0000:%02X:00.0", 0xE0 + ordinal);
	return OK;
}

API cuDeviceGetUuid_v2(char *uuid, int ordinal) {
	BEGIN(0);
	TRY(exists(ordinal));
	for (int i = 0; i < 16; i++)
		uuid[i] = (char)(ordinal << 4 | i);
	return OK;
}

API cuDeviceGetAttribute(int *value, int attribute, int ordinal) {
	BEGIN(0);
	TRY(exists(ordinal));
	switch (attribute) {
	case 75: // compute capability 9.0
		*value = 9;
		return OK;
	case 76:
		*value = 0;
		return OK;
	case 91: // the device can use the host's address of registered memory
		*value = !state.translates_host_addresses;
		return OK;
	}
	return INVALID_VALUE;
}

API cuDeviceTotalMem_v2(size_t *size, int ordinal) {
	BEGIN(0);
	TRY(exists(ordinal));
	*size = (size_t)state.capacity;
	return OK;
}

API cuDevicePrimaryCtxRetain(device **context, int ordinal) {
	BEGIN(0);
	TRY(exists(ordinal));
	device *d = *context = &state.devices[ordinal];
	d->retains++;
	d->touched = 1;
	return OK;
}

API cuDevicePrimaryCtxRelease_v2(int ordinal) {
	BEGIN(ACTS_ANYWAY);
	TRY(exists(ordinal));
	device *d = &state.devices[ordinal];
	if (!d->retains)
		return misuse(&c, INVALID_CONTEXT, "device %d is not retained", ordinal);
	if (--d->retains)
		return c.fault;
	if (d->pending)
		drain();
	// The real driver takes all this with the context. Here it stays, so that a leak shows.
	if (d->allocations || d->pinned || d->streams || d->events)
		misuse(&c, OK, "device %d lost its context with %ld allocations, %ld pinned bytes, %ld streams and %ld events",
		       ordinal, d->allocations, d->pinned, d->streams, d->events);
	return c.fault;
}
