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
