// Penstock's declarations of the part of the CUDA driver API that it calls. Every name has our own
// prefix, so this file can be included beside cuda.h, as abi_check.h does to verify it.
#ifndef PENSTOCK_CUDA_ABI_H
#define PENSTOCK_CUDA_ABI_H

#include <stddef.h>

typedef int pcu_result;
typedef int pcu_device;
typedef int pcu_device_attribute;
typedef int pcu_pointer_attribute;
typedef int pcu_capture_mode;
typedef int pcu_capture_status;
typedef unsigned long long pcu_deviceptr;
typedef struct pcu_opaque_context *pcu_context;
typedef struct pcu_opaque_stream *pcu_stream;
typedef struct pcu_opaque_event *pcu_event;
typedef struct {
	char bytes[16];
} pcu_uuid;

// One side of a copy of rows.
typedef struct {
	size_t x, y;
	int memory_type;
	const void *host;
	pcu_deviceptr device;
	void *array;
	size_t pitch;
} pcu_rows_side;
typedef struct {
	pcu_rows_side from, to;
	size_t row_bytes, rows;
} pcu_rows_copy;

#define PCU_CALLBACK_PARAMETERS (pcu_stream, pcu_result, void *)
typedef void(*pcu_callback) PCU_CALLBACK_PARAMETERS;

// X(name, value). Ours is the name with a P in front.
#define PCU_CONSTANTS(X)                         \
	X(CUDA_SUCCESS, 0)                           \
	X(CUDA_ERROR_INVALID_CONTEXT, 201)           \
	X(CUDA_ERROR_NOT_READY, 600)                 \
	X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)   \
	X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)         \
	X(CU_STREAM_CAPTURE_STATUS_NONE, 0)          \
	X(CU_STREAM_NON_BLOCKING, 1)                 \
	X(CU_EVENT_DISABLE_TIMING, 2)                \
	X(CU_MEMHOSTREGISTER_PORTABLE, 1)            \
	X(CU_MEMORYTYPE_HOST, 1)                     \
	X(CU_MEMORYTYPE_DEVICE, 2)                   \
	X(CU_POINTER_ATTRIBUTE_CONTEXT, 1)           \
	X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)       \
	X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)        \
	X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)    \
	X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11) \
	X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)       \
	X(CU_POINTER_ATTRIBUTE_MAPPED, 13)           \
	X(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, 17)

#define PCU_DECLARE_CONSTANT(name, value) P##name = value,
enum { PCU_CONSTANTS(PCU_DECLARE_CONSTANT) };
#undef PCU_DECLARE_CONSTANT

// X(symbol, parameters). Each returns pcu_result. The version suffix matters: the library also
// exports the names without it, with older signatures.
#define PCU_FUNCTIONS(X)                                                                   \
	X(cuInit, (unsigned int))                                                              \
	X(cuGetErrorName, (pcu_result, const char **))                                         \
	X(cuDriverGetVersion, (int *))                                                         \
	X(cuDeviceGetCount, (int *))                                                           \
	X(cuDeviceGet, (pcu_device *, int))                                                    \
	X(cuDeviceGetName, (char *, int, pcu_device))                                          \
	X(cuDeviceGetUuid_v2, (pcu_uuid *, pcu_device))                                        \
	X(cuDeviceGetPCIBusId, (char *, int, pcu_device))                                      \
	X(cuDeviceGetAttribute, (int *, pcu_device_attribute, pcu_device))                     \
	X(cuDeviceTotalMem_v2, (size_t *, pcu_device))                                         \
	X(cuDevicePrimaryCtxRetain, (pcu_context *, pcu_device))                               \
	X(cuDevicePrimaryCtxRelease_v2, (pcu_device))                                          \
	X(cuCtxPushCurrent_v2, (pcu_context))                                                  \
	X(cuCtxPopCurrent_v2, (pcu_context *))                                                 \
	X(cuThreadExchangeStreamCaptureMode, (pcu_capture_mode *))                             \
	X(cuMemGetInfo_v2, (size_t *, size_t *))                                               \
	X(cuMemAlloc_v2, (pcu_deviceptr *, size_t))                                            \
	X(cuMemFree_v2, (pcu_deviceptr))                                                       \
	X(cuMemHostRegister_v2, (void *, size_t, unsigned int))                                \
	X(cuMemHostUnregister, (void *))                                                       \
	X(cuMemGetAddressRange_v2, (pcu_deviceptr *, size_t *, pcu_deviceptr))                 \
	X(cuPointerGetAttributes, (unsigned int, pcu_pointer_attribute *, void **, pcu_deviceptr)) \
	X(cuMemcpyHtoDAsync_v2, (pcu_deviceptr, const void *, size_t, pcu_stream))             \
	X(cuMemcpyDtoHAsync_v2, (void *, pcu_deviceptr, size_t, pcu_stream))                   \
	X(cuMemcpy2DAsync_v2, (const pcu_rows_copy *, pcu_stream))                             \
	X(cuStreamCreate, (pcu_stream *, unsigned int))                                        \
	X(cuStreamDestroy_v2, (pcu_stream))                                                    \
	X(cuStreamSynchronize, (pcu_stream))                                                   \
	X(cuStreamQuery, (pcu_stream))                                                         \
	X(cuStreamGetCtx, (pcu_stream, pcu_context *))                                         \
	X(cuStreamIsCapturing, (pcu_stream, pcu_capture_status *))                             \
	X(cuStreamWaitEvent, (pcu_stream, pcu_event, unsigned int))                            \
	X(cuStreamAddCallback, (pcu_stream, pcu_callback, void *, unsigned int))               \
	X(cuEventCreate, (pcu_event *, unsigned int))                                          \
	X(cuEventDestroy_v2, (pcu_event))                                                      \
	X(cuEventRecord, (pcu_event, pcu_stream))                                              \
	X(cuEventQuery, (pcu_event))                                                           \
	X(cuEventSynchronize, (pcu_event))

// Many copies in one call. Only drivers for CUDA 13 and later have it.
typedef struct {
	int source_order;
	int hints[4];
	unsigned int flags;
} pcu_copy_attributes;
enum { PCU_SOURCE_IN_STREAM_ORDER = 1 };
#define PCU_COPY_BATCH_PARAMETERS \
	(pcu_deviceptr *, pcu_deviceptr *, size_t *, size_t, pcu_copy_attributes *, size_t *, size_t, pcu_stream)

#endif
// Compiles only if abi.h agrees with the installed cuda.h. It is not part of the package's build.
#ifndef PENSTOCK_CUDA_ABI_CHECK_H
#define PENSTOCK_CUDA_ABI_CHECK_H

#include <cuda.h>

#include "abi.h"

#define PCU_CHECK_CONSTANT(name, value) _Static_assert((long long)(name) == (value), #name " has another value");
PCU_CONSTANTS(PCU_CHECK_CONSTANT)

#define PCU_CHECK_TYPE(ours, theirs) \
	_Static_assert(sizeof(ours) == sizeof(theirs) && _Alignof(ours) == _Alignof(theirs), #theirs " has another layout");
PCU_CHECK_TYPE(pcu_result, CUresult)
PCU_CHECK_TYPE(pcu_device, CUdevice)
PCU_CHECK_TYPE(pcu_device_attribute, CUdevice_attribute)
PCU_CHECK_TYPE(pcu_pointer_attribute, CUpointer_attribute)
PCU_CHECK_TYPE(pcu_capture_mode, CUstreamCaptureMode)
PCU_CHECK_TYPE(pcu_capture_status, CUstreamCaptureStatus)
PCU_CHECK_TYPE(pcu_deviceptr, CUdeviceptr)
PCU_CHECK_TYPE(pcu_context, CUcontext)
PCU_CHECK_TYPE(pcu_stream, CUstream)
PCU_CHECK_TYPE(pcu_event, CUevent)
PCU_CHECK_TYPE(pcu_uuid, CUuuid)
PCU_CHECK_TYPE(pcu_callback, CUstreamCallback)
PCU_CHECK_TYPE(pcu_rows_copy, CUDA_MEMCPY2D)

#define PCU_CHECK_ROWS(ours, theirs) \
	_Static_assert(offsetof(pcu_rows_copy, ours) == offsetof(CUDA_MEMCPY2D, theirs), #theirs " has another offset");
PCU_CHECK_ROWS(from.memory_type, srcMemoryType)
PCU_CHECK_ROWS(from.host, srcHost)
PCU_CHECK_ROWS(from.device, srcDevice)
PCU_CHECK_ROWS(from.pitch, srcPitch)
PCU_CHECK_ROWS(to.memory_type, dstMemoryType)
PCU_CHECK_ROWS(to.host, dstHost)
PCU_CHECK_ROWS(to.device, dstDevice)
PCU_CHECK_ROWS(to.pitch, dstPitch)
PCU_CHECK_ROWS(row_bytes, WidthInBytes)
PCU_CHECK_ROWS(rows, Height)

// The layouts agree, so the signatures can be compared with NVIDIA's types in the place of ours.
#define pcu_result CUresult
#define pcu_device CUdevice
#define pcu_device_attribute CUdevice_attribute
#define pcu_pointer_attribute CUpointer_attribute
#define pcu_capture_mode CUstreamCaptureMode
#define pcu_capture_status CUstreamCaptureStatus
#define pcu_deviceptr CUdeviceptr
#define pcu_context CUcontext
#define pcu_stream CUstream
#define pcu_event CUevent
#define pcu_uuid CUuuid
#define pcu_callback CUstreamCallback
#define pcu_rows_copy CUDA_MEMCPY2D

_Static_assert(__builtin_types_compatible_p(CUstreamCallback, void(*) PCU_CALLBACK_PARAMETERS),
               "CUstreamCallback has another signature");

// A name that cuda.h redirects to a later version grows when it is expanded.
#define PCU_EXPANDED(symbol) #symbol
#define PCU_CHECK_FUNCTION(symbol, parameters)                                               \
	_Static_assert(__builtin_types_compatible_p(__typeof__(symbol), CUresult parameters),    \
	               #symbol " has another signature");                                        \
	_Static_assert(sizeof(#symbol) == sizeof(PCU_EXPANDED(symbol)), #symbol " has a later version");
PCU_FUNCTIONS(PCU_CHECK_FUNCTION)

#if CUDA_VERSION >= 13000
PCU_CHECK_TYPE(pcu_copy_attributes, CUmemcpyAttributes)
_Static_assert(offsetof(CUmemcpyAttributes, srcAccessOrder) == offsetof(pcu_copy_attributes, source_order) &&
                   (int)CU_MEMCPY_SRC_ACCESS_ORDER_STREAM == (int)PCU_SOURCE_IN_STREAM_ORDER,
               "CUmemcpyAttributes has another srcAccessOrder");
#define pcu_copy_attributes CUmemcpyAttributes
PCU_CHECK_FUNCTION(cuMemcpyBatchAsync_v2, PCU_COPY_BATCH_PARAMETERS)
#undef pcu_copy_attributes
#endif

#undef pcu_result
#undef pcu_device
#undef pcu_device_attribute
#undef pcu_pointer_attribute
#undef pcu_capture_mode
#undef pcu_capture_status
#undef pcu_deviceptr
#undef pcu_context
#undef pcu_stream
#undef pcu_event
#undef pcu_uuid
#undef pcu_callback
#undef pcu_rows_copy

#endif
