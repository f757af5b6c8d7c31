"""safe_open, for reading some tensors of a model, or parts of them."""

import numbers
import operator
from typing import Any

import torch

from penstock import _reader, _tensors
from penstock._errors import SafetensorError
from penstock._library import Address
from penstock._source import Box, Entry, Source


class Slice:
    """A stored tensor. Indexing it, as a tensor is indexed, reads only the part that is needed."""

    def __init__(self, source: Source, entry: Entry, device: torch.device) -> None:
        self.source, self.entry, self.device = source, entry, device  # the source is kept so that it stays open

    def get_shape(self) -> list[int]:
        return list(self.entry.stored_shape)

    def get_dtype(self) -> str:
        """Returns the stored type's name, such as "BF16" or "Q4_K"."""
        return self.entry.stored_dtype

    def __getitem__(self, index: Any) -> torch.Tensor:
        box, rest = _narrow(self.entry, index if isinstance(index, tuple) else (index,))
        part = _reader.read_one(self.entry, self.device, box)
        chosen = part[rest]
        return chosen if chosen.numel() == part.numel() else chosen.clone()  # a view would keep the rest alive


def _narrow(entry: Entry, index: tuple[Any, ...]) -> tuple[Box, tuple[Any, ...]]:
    """Returns the smallest box that holds what an index chooses, and the index that chooses it from that box."""
    shape = entry.shape
    start, lengths = [0] * len(shape), list(shape)
    if not all(item is None or item is ... or isinstance(item, slice) or _is_integer(item) for item in index):
        return Box(tuple(start), shape), index  # lists, masks and tensors can choose anything
    indexed = sum(item is not None and item is not ... for item in index)
    if indexed > len(shape) or sum(item is ... for item in index) > 1:
        raise IndexError(f"too many indices for tensor {entry.name!r}, whose shape is {list(shape)}")
    rest, dim = list(index), 0
    for i, item in enumerate(index):
        if item is None or item is ...:
            dim += len(shape) - indexed if item is ... else 0
            continue
        if entry.packed and dim == len(shape) - 1:
            pass  # rows of blocks are read whole
        elif isinstance(item, slice):
            chosen = range(*item.indices(shape[dim]))
            if chosen.step < 0:
                raise ValueError("step must be greater than zero")
            start[dim], lengths[dim] = (chosen[0], chosen[-1] + 1 - chosen[0]) if chosen else (0, 0)
            rest[i] = slice(None, None, chosen.step)
        elif -shape[dim] <= (at := operator.index(item)) < shape[dim]:
            start[dim], lengths[dim], rest[i] = at % shape[dim], 1, 0
        else:
            raise IndexError(f"index {at} is out of bounds for dimension {dim} of tensor {entry.name!r}, of size {shape[dim]}")
        dim += 1
    return Box(tuple(start), tuple(lengths)), tuple(rest)


def _is_integer(item: object) -> bool:
    return isinstance(item, numbers.Integral) and not isinstance(item, bool)


class safe_open:
    """Opens a model, as safetensors.safe_open opens a file. Any thread may read from it.

    `filename` is a file, an index, a folder or a URL. `variant` chooses among a folder's weights, as "fp16" or "Q4_K_M" does.
    `backend` is accepted for compatibility, and changes nothing.
    """

    def __init__(
        self,
        filename: Address,
        framework: str = "pt",
        device: _tensors.Device | None = "cpu",
        *,
        backend: str = "mmap",
        variant: str | None = None,
    ) -> None:
        if framework not in ("pt", "torch", "pytorch"):
            raise SafetensorError(f"framework {framework!r} is not supported: Penstock makes PyTorch's tensors, with 'pt'")
        if backend not in ("mmap", "pread"):
            raise SafetensorError(f"backend {backend!r} is invalid: it is 'mmap' or 'pread'")
        self._device = _tensors.resolve(device)
        self._source: Source | None = Source(filename, variant)
        self._sliced = False

    def __enter__(self) -> "safe_open":
        return self

    def __exit__(self, *_: object) -> None:
        # A slice stays usable after the block, as in safetensors. The files close with the last one.
        if self._source and not self._sliced:
            self._source.close()
        self._source = None

    def keys(self) -> list[str]:
        return sorted(self._open().entries)

    def offset_keys(self) -> list[str]:
        """Returns the names in the order of their bytes, which is the fastest to read."""
        return list(self._open().entries)

    def metadata(self) -> dict[str, str] | None:
        return dict(self._open().metadata) or None

    def get_tensor(self, name: str) -> torch.Tensor:
        return _reader.read_one(self._entry(name), self._device)

    def get_tensors(self) -> dict[str, torch.Tensor]:
        source = self._open()
        return _reader.read_all(list(source.entries.values()), self._device, source.remote)

    def get_slice(self, name: str) -> Slice:
        self._sliced = True
        return Slice(self._open(), self._entry(name), self._device)

    def _open(self) -> Source:
        if self._source is None:
            raise SafetensorError("File is closed")
        return self._source

    def _entry(self, name: str) -> Entry:
        if (entry := self._open().entries.get(name)) is None:
            raise SafetensorError(f"File does not contain tensor {name}")
        return entry
