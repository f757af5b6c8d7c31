"""PyTorch's tensors as memory that the library may read or fill."""

import ctypes
import math
from collections.abc import Iterable
from typing import TypedDict

import torch

from penstock import _library

Device = str | int | torch.device

HOST = -1  # the library's number for host memory

_NAMES = {
    "BOOL": "bool",
    "U8": "uint8",
    "U16": "uint16",
    "U32": "uint32",
    "U64": "uint64",
    "I8": "int8",
    "I16": "int16",
    "I32": "int32",
    "I64": "int64",
    "F16": "float16",
    "BF16": "bfloat16",
    "F32": "float32",
    "F64": "float64",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "F4": "float4_e2m1fn_x2",
}
DTYPES: dict[str, torch.dtype] = {stored: getattr(torch, name) for stored, name in _NAMES.items() if hasattr(torch, name)}
STORED_DTYPES = {dtype: stored for stored, dtype in DTYPES.items()}

# Asking costs a few reads of /proc, which a small load would notice.
_UNCHECKED_HOST_BYTES = 64 << 20


class Memory(TypedDict):
    Device: int
    Address: int
    Bytes: int


class GPUMemoryError(MemoryError, torch.cuda.OutOfMemoryError):
    """The tensors do not fit on the GPU. Handlers for either of its bases catch it."""


def resolve(device: Device | None) -> torch.device:
    """Returns the device with its index. As in safetensors, an int is a GPU."""
    resolved = torch.device("cuda", device) if isinstance(device, int) else torch.device(device or "cpu")
    if resolved.type == "cuda" and resolved.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu") if resolved.type == "cpu" else resolved


def reachable(device: torch.device) -> bool:
    """Whether the library can move bytes to and from the device. ROCm calls its GPUs cuda too."""
    return device.type == "cpu" or device.type == "cuda" and torch.version.hip is None


def memory(tensor: torch.Tensor) -> Memory:
    """Describes a contiguous tensor for which `defect` finds nothing, on a reachable device."""
    return {"Device": tensor.get_device(), "Address": tensor.data_ptr(), "Bytes": tensor.nbytes}


def as_bytes(tensor: torch.Tensor) -> bytes:
    """Takes a contiguous tensor on the host. ctypes.string_at would stop at 2 GiB."""
    return bytes((ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr()))


def span(tensor: torch.Tensor) -> int:
    """Returns the bytes from a tensor's first element to the end of its last."""
    if tensor.is_contiguous():
        return tensor.nbytes
    return (1 + sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True))) * tensor.itemsize


def defect(tensor: torch.Tensor) -> str | None:
    """Says why a tensor's elements are not simply at its address, or returns None if they are."""
    if torch.nn.parameter.is_lazy(tensor):
        return "is not initialized yet"
    if tensor.is_meta:
        return "is on the meta device, and has no memory"
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        return "is sparse, nested or quantized"
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"is a {type(tensor).__name__}, which has no memory of its own"
    if tensor.numel():
        end = tensor.storage_offset() * tensor.itemsize + span(tensor)
        if end > tensor.untyped_storage().nbytes() or not tensor.data_ptr():
            return "has had its storage freed"
    return None


def writable(tensor: torch.Tensor) -> bool:
    """PyTorch's own memory always is. A tensor over a NumPy array or a buffer may lie in a read-only mapping."""
    if not tensor.is_cpu or not tensor.numel() or tensor.untyped_storage().resizable():
        return True
    return bool(_library.call("writable", {**memory(tensor), "Bytes": span(tensor)}, tensor))


def host_room(need: int) -> int:
    """Returns how many more bytes the host, or the container, can give to a caller who needs that many."""
    return need if need < _UNCHECKED_HOST_BYTES else int(_library.call("host_room", {"Need": need}))


def check_host_room(need: int) -> None:
    """Linux grants memory that it does not have, and then kills the process that fills it."""
    if (room := host_room(need)) < need:
        raise MemoryError(f"the tensors need {need / 2**30:.1f} GiB, and the host has {room / 2**30:.1f} GiB free")


def allocate(name: str, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    if device.type == "cpu":
        check_host_room(math.prod(shape) * dtype.itemsize)
    try:
        return torch.empty(shape, dtype=dtype, device=device)
    except torch.cuda.OutOfMemoryError as error:
        raise GPUMemoryError(f"tensor {name!r} does not fit on {device}: {error}") from None
    except RuntimeError as error:
        if device.type == "cpu":  # whose allocator has no exception of its own, and no other reason to fail
            raise MemoryError(f"tensor {name!r} does not fit in host memory: {error}") from None
        raise


def wait_for_streams(devices: Iterable[torch.device]) -> None:
    """Waits for the current stream of each GPU.

    PyTorch hands out a freed block while kernels on that stream still use it, and the library's copies do not queue behind
    them. So this comes between allocating a tensor and filling it.
    """
    for device in set(devices):
        if device.type == "cuda":
            torch.cuda.current_stream(device).synchronize()


def wait_for_kernels(tensors: Iterable[torch.Tensor]) -> None:
    """Waits for whatever may use tensors that the caller made, on any stream."""
    if not torch.cuda.is_initialized():
        return
    gpus = set()
    for tensor in tensors:
        if tensor.is_cuda:
            gpus.add(tensor.get_device())
        elif tensor.is_cpu and tensor.is_pinned():  # a non-blocking copy to any GPU in use may be under way
            in_use = vars(torch._C)["_cuda_hasPrimaryContext"]  # which the types of a build for the CPU lack
            gpus.update(filter(in_use, range(torch.cuda.device_count())))
    for gpu in gpus:
        torch.cuda.synchronize(gpu)
