"""Host memory that is locked in RAM, so that a GPU or a disk can reach it directly."""

import ctypes

import torch

from penstock import _library, _tensors


def allocate(size: int, gpu: int | None) -> torch.Tensor:
    """Returns zeroed bytes, which are freed with the last tensor that uses them. With a GPU, CUDA knows them as pinned.

    PyTorch's own pinned memory is rounded up to a power of two, and is never given back to the system.
    """
    if not size:
        return torch.empty(0, dtype=torch.uint8)
    owner = _library.Object()
    address = _library.call("lock", {"Object": owner.number, "Device": _tensors.HOST if gpu is None else gpu, "Bytes": size})
    memory = (ctypes.c_char * size).from_address(address)
    vars(memory)["owner"] = owner  # the tensor's storage keeps the array alive
    return torch.frombuffer(memory, dtype=torch.uint8)
