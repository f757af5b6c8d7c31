"""Copies a state dict into pinned memory that is reused from save to save."""

import copy
import dataclasses
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.distributed.checkpoint.metadata import MetadataIndex
from torch.distributed.checkpoint.planner import WriteItem
from torch.distributed.checkpoint.planner_helpers import _create_write_items
from torch.distributed.checkpoint.utils import find_tensor_shard
from torch.distributed.tensor import DTensor

from penstock import _locked, _tensors

_ALIGNMENT = 16  # of the widest element

_lock = threading.Lock()
_spare: torch.Tensor | None = None  # the memory of the last snapshot that has been saved


class Snapshot:
    """`state` is a copy that the trainer cannot change. Call `release` once nothing reads it any more."""

    def __init__(self, state: Mapping[str, Any]) -> None:
        with torch.no_grad():
            tensors = {id(tensor): _take_apart(tensor) for tensor in _tensors_in(state)}
            parts = [part for own, _ in tensors.values() for part in own]
            gpus = sorted({part.get_device() for part in parts if part.is_cuda})
            self._memory: torch.Tensor | None = _memory_for(sum(map(_padded, parts)), gpus[0] if gpus else None)
            # A kernel on any stream may still be writing them, as FSDP's are.
            _tensors.wait_for_kernels(parts)
            copies = _copy_all(parts, self._memory)
            copied = {key: rebuild([next(copies) for _ in own]) for key, (own, rebuild) in tensors.items()}
        self.state: dict[str, Any] = copy.deepcopy(dict(state), copied)  # which takes the tensors for copied already
        _tensors.wait_for_streams(torch.device("cuda", gpu) for gpu in gpus)

    def release(self) -> None:
        global _spare
        with _lock:
            if self._memory is not None:
                _spare, self._memory, self.state = self._memory, None, {}


def free_spare() -> None:
    global _spare
    _spare = None


def _memory_for(size: int, gpu: int | None) -> torch.Tensor:
    """A snapshot that is still being saved is not spare, so the next one gets memory of its own."""
    global _spare
    with _lock:
        spare, _spare = _spare, None
    if spare is not None and spare.numel() >= size and (gpu is None or spare.is_pinned()):
        return spare
    del spare
    return _locked.allocate(size, gpu)


def _padded(tensor: torch.Tensor) -> int:
    return -(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT


def _copy_all(parts: list[torch.Tensor], memory: torch.Tensor) -> Iterator[torch.Tensor]:
    typed: dict[torch.dtype, torch.Tensor] = {}
    offset = 0
    for part in parts:
        if part.dtype not in typed:
            typed[part.dtype] = memory.view(part.dtype) if memory.numel() else torch.empty(0, dtype=part.dtype)
        place = typed[part.dtype].narrow(0, offset // part.itemsize, part.numel()).view(part.shape)
        offset += _padded(part)
        yield place.copy_(part, non_blocking=part.is_cuda)


def _tensors_in(value: object) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors_in(item)


def _take_apart(tensor: torch.Tensor) -> tuple[list[torch.Tensor], Callable[[list[torch.Tensor]], torch.Tensor]]:
    """Returns the plain tensors that this rank holds of one, and a function that makes its like from their copies."""
    if isinstance(tensor, DTensor):
        return [tensor._local_tensor], lambda copies: DTensor(copies[0], tensor._spec, requires_grad=False)
    if type(tensor) in (torch.Tensor, torch.nn.Parameter):
        return [tensor], lambda copies: copies[0]
    items = _create_write_items("", tensor)
    return [find_tensor_shard(tensor, item.index) for item in items], lambda copies: _Chunks.of(items, copies)


class _Chunks(torch.Tensor):
    """Stands for any other kind of tensor, such as a ShardedTensor, with the methods that PyTorch's planner asks for."""

    _items: list[WriteItem]
    _by_offset: dict[torch.Size | None, torch.Tensor]

    @classmethod
    def of(cls, items: list[WriteItem], copies: list[torch.Tensor]) -> "_Chunks":
        chunks = torch.empty(0).as_subclass(cls)
        chunks._items, chunks._by_offset = items, {item.index.offset: part for item, part in zip(items, copies, strict=True)}
        return chunks

    def __create_write_items__(self, fqn: str, _: object) -> list[WriteItem]:
        return [dataclasses.replace(item, index=MetadataIndex(fqn, item.index.offset)) for item in self._items]

    def __get_tensor_shard__(self, index: MetadataIndex) -> torch.Tensor:
        return self._by_offset[index.offset]
