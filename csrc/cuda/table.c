//go:build linux && cgo && !nocuda

#include <string.h>

#include "table.h"

pcu_table pcu_driver;

#define SYMBOL(symbol, parameters) {#symbol, &pcu_driver.symbol},
static const struct {
	const char *name;
	void *slot;
} symbols[] = {PCU_FUNCTIONS(SYMBOL){NULL, NULL}};

const char *pcu_symbol_name(int index) { return symbols[index].name; }

void pcu_bind(int index, void *address) { memcpy(symbols[index].slot, &address, sizeof address); }

void pcu_bind_copy_batch(void *address) { memcpy(&pcu_driver.cuMemcpyBatchAsync_v2, &address, sizeof address); }

const char *pcu_error_name(pcu_result code) {
	const char *name = NULL;
	return pcu_driver.cuGetErrorName(code, &name) == PCUDA_SUCCESS ? name : NULL;
}

pcu_outcome pcu_init(void) { return CALL(cuInit, 0); }

pcu_outcome pcu_version(void) {
	int version = 0;
	RETURN_WITH(CALL(cuDriverGetVersion, &version), version);
}

pcu_outcome pcu_device_count(void) {
	int count = 0;
	RETURN_WITH(CALL(cuDeviceGetCount, &count), count);
}

// ON_DEVICE evaluates work with the handle of an ordinal in the variable device.
#define ON_DEVICE(ordinal, work)                                 \
	({                                                           \
		pcu_device device;                                       \
		pcu_outcome found = CALL(cuDeviceGet, &device, ordinal); \
		found.code ? found : (work);                             \
	})

pcu_outcome pcu_device_name(int ordinal, char *text, int size) {
	return ON_DEVICE(ordinal, CALL(cuDeviceGetName, text, size, device));
}

pcu_outcome pcu_device_bus_id(int ordinal, char *text, int size) {
	return ON_DEVICE(ordinal, CALL(cuDeviceGetPCIBusId, text, size, device));
}

pcu_outcome pcu_device_uuid(int ordinal, pcu_uuid *uuid) {
	return ON_DEVICE(ordinal, CALL(cuDeviceGetUuid_v2, uuid, device));
}

pcu_outcome pcu_device_get(int ordinal, pcu_device_attribute attribute) {
	int value = 0;
	RETURN_WITH(ON_DEVICE(ordinal, CALL(cuDeviceGetAttribute, &value, attribute, device)), value);
}

pcu_outcome pcu_device_memory(int ordinal) {
	size_t size = 0;
	RETURN_WITH(ON_DEVICE(ordinal, CALL(cuDeviceTotalMem_v2, &size, device)), size);
}

// The exchange fails only in a driver that has shut down, which the work beside it reports.
static pcu_capture_mode exchange(pcu_capture_mode mode) {
	pcu_driver.cuThreadExchangeStreamCaptureMode(&mode);
	return mode;
}

pcu_capture_mode pcu_relax(void) { return exchange(PCU_STREAM_CAPTURE_MODE_RELAXED); }

void pcu_restore(pcu_capture_mode mode) { exchange(mode); }

pcu_outcome pcu_retain(int ordinal) {
	pcu_context context = NULL;
	pcu_capture_mode mode = pcu_relax();
	pcu_outcome retained = ON_DEVICE(ordinal, CALL(cuDevicePrimaryCtxRetain, &context, device));
	pcu_restore(mode);
	RETURN_WITH(retained, (uintptr_t)context);
}

pcu_outcome pcu_release(int ordinal) {
	pcu_capture_mode mode = pcu_relax();
	pcu_outcome released = ON_DEVICE(ordinal, CALL(cuDevicePrimaryCtxRelease_v2, device));
	pcu_restore(mode);
	return released;
}

pcu_outcome pcu_push(uintptr_t context) {
	if (!context)
		return (pcu_outcome){PCUDA_ERROR_INVALID_CONTEXT, "use after Release", 0};
	pcu_outcome pushed = CALL(cuCtxPushCurrent_v2, (pcu_context)context);
	if (!pushed.code)
		pushed.value = (uint64_t)pcu_relax();
	return pushed;
}

pcu_outcome pcu_pop(pcu_outcome pushed, pcu_outcome work) {
	pcu_restore((pcu_capture_mode)pushed.value);
	pcu_context context;
	pcu_outcome popped = CALL(cuCtxPopCurrent_v2, &context);
	return work.code || !popped.code ? work : popped;
}
