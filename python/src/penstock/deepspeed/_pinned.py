"""Locked host tensors, which all handles know of, as in DeepSpeed."""

import weakref

import torch

from penstock import _locked

# By address. Memory that nobody refers to any more leaves by itself, so that its address is not taken for locked later.
_storages: "weakref.WeakValueDictionary[int, torch.UntypedStorage]" = weakref.WeakValueDictionary()


def is_locked(tensor: torch.Tensor) -> bool:
    """Whether it lies in memory from new_cpu_locked_tensor."""
    return tensor.is_cpu and tensor.untyped_storage().data_ptr() in _storages


def is_pinned(tensor: torch.Tensor) -> bool:
    return is_locked(tensor) or tensor.is_cpu and tensor.is_pinned()


class pin_handle:
    _pins_for_gpus = False  # DeepSpeed registers this op's tensors with CUDA itself

    def new_cpu_locked_tensor(self, num_elem: int, example_tenosr: torch.Tensor) -> torch.Tensor:  # DeepSpeed's spelling
        """Returns a flat, zeroed tensor of the example's type."""
        if not num_elem:
            return torch.empty(0, dtype=example_tenosr.dtype)
        gpu = (
            torch.cuda.current_device()
            if self._pins_for_gpus and torch.cuda.is_initialized() and torch.version.hip is None
            else None
        )
        tensor = _locked.allocate(num_elem * example_tenosr.itemsize, gpu).view(example_tenosr.dtype)
        _storages[tensor.data_ptr()] = tensor.untyped_storage()
        return tensor

    def free_cpu_locked_tensor(self, tensor: torch.Tensor) -> bool:
        """Returns whether it was one. Its memory goes with the last tensor that uses it, so a late access is harmless."""
        return self.free_cpu_locked_tensor_by_ptr(tensor.data_ptr())

    def free_cpu_locked_tensor_by_ptr(self, address: int) -> bool:
        return _storages.pop(address, None) is not None

    def is_pinned(self, buffer: torch.Tensor) -> bool:
        return is_pinned(buffer)
