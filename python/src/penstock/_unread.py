"""Stored tensors that stand in for tensors on the host, and are read only as far as they are used.

They are for code that was written for whole tensors, such as vLLM's, which takes a view of each and copies that into a
parameter. Here a view reads nothing, and the copy is a read of that part, straight into the parameter.
"""

import bisect
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import is_in_torch_dispatch_mode
from torch.utils._pytree import tree_leaves, tree_map_only

from penstock import _fill, _reader, _tensors
from penstock._source import Box, Entry, Shape, Source

_CPU = torch.device("cpu")


class _Stored:
    """What the views of one stored tensor share. Once it has been read whole, they are views of that, and see its changes."""

    def __init__(self, source: Source, entry: Entry) -> None:
        self.source, self.entry = source, entry  # the source is kept so that it stays open
        self.shape = shape = entry.shape
        self.strides = tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))
        self.whole: torch.Tensor | None = None
        self._lock = threading.Lock()

    def read(self) -> torch.Tensor:
        with self._lock, torch.inference_mode(False):
            if self.whole is None:
                self.whole = _reader.read_one(self.entry, _CPU)
        return self.whole


class Unread(torch.Tensor):
    """A stored tensor, or a view of one. It has no memory, so a use that does not pass through here fails."""

    _stored: _Stored
    _layout: tuple[torch.dtype, Shape, Shape, int]  # its type, shape, strides and offset, which are slow to ask for
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def of(source: Source, entry: Entry) -> "Unread":
        stored = _Stored(source, entry)
        return Unread._make(stored, entry.dtype, stored.shape, stored.strides, 0)

    @staticmethod
    def _make(stored: _Stored, dtype: torch.dtype, shape: Shape, strides: Shape, offset: int) -> "Unread":
        with torch._C.DisableTorchFunction():
            new = torch.Tensor._make_wrapper_subclass(Unread, shape, strides, offset, dtype=dtype, device=_CPU)
        new._stored, new._layout = stored, (dtype, shape, strides, offset)
        return new

    def narrow(self, dim: int, start: Any, length: Any) -> torch.Tensor:
        """Does what the dispatcher would, in a tenth of the time, for the view that is taken of each expert."""
        dtype, shape, strides, offset = self._layout
        if not (
            type(dim) is type(start) is type(length) is int
            and 0 <= dim < len(shape)
            and 0 <= start < start + length <= shape[dim]
        ):
            return super().narrow(dim, start, length)
        return Unread._make(
            self._stored, dtype, (*shape[:dim], length, *shape[dim + 1 :]), strides, offset + start * strides[dim]
        )

    def _view_of(self, whole: torch.Tensor) -> torch.Tensor:
        if whole.dtype != self.dtype:
            whole = whole.new_empty(0, dtype=self.dtype).set_(whole.untyped_storage())
        return whole.as_strided(self.shape, self.stride(), self.storage_offset())

    def loaded(self) -> torch.Tensor:
        """Returns the ordinary tensor that this stands for, which may be written to."""
        return self._view_of(self._stored.read())

    def _box(self) -> tuple[Box, list[int]] | None:
        """Returns the box that this is, if it is one and has to be read, and this tensor's dimensions in the stored order."""
        stored, (dtype, shape, strides, offset) = self._stored, self._layout
        if stored.whole is not None or stored.entry.packed or dtype != stored.entry.dtype or not (count := math.prod(shape)):
            return None
        order = sorted(range(len(shape)), key=strides.__getitem__, reverse=True)
        if count == math.prod(stored.shape) and self.is_contiguous():  # in whatever shape
            return Box((0,) * len(stored.shape), stored.shape), order
        lengths = {stride: length for stride, length in zip(strides, shape, strict=True) if length > 1}
        starts, sizes = [], []
        for size, stride in zip(stored.shape, stored.strides, strict=True):
            start, offset = divmod(offset, stride)
            starts.append(start)
            sizes.append(lengths.pop(stride, 1) if size > 1 else 1)
            if start + sizes[-1] > size:
                return None
        return (Box(tuple(starts), tuple(sizes)), order) if math.prod(sizes) == count else None

    def _values(self) -> torch.Tensor:
        """Returns an ordinary tensor that is only to be read."""
        if (found := self._box()) is None:
            return self.loaded()
        box, order = found
        part = _reader.read_one(self._stored.entry, _CPU, box).view([self.size(dim) for dim in order])
        return part.permute([order.index(dim) for dim in range(self.dim())])

    def target(self, into: torch.Tensor) -> _fill.Target | None:
        """Returns the read that does `into.copy_(self)`, if one can."""
        if into.shape != self._layout[1] or into.requires_grad or (found := self._box()) is None:
            return None
        box, order = found
        # Memory that is not PyTorch's own may be the host's, and pass for a GPU's.
        if _fill.obstacle(_fill.Target(self._stored.entry, into, box)) or not into.untyped_storage().resizable():
            return None
        if order != sorted(order) or box.shape != self._layout[1]:
            try:
                into = into.permute(order).view(box.shape)
            except RuntimeError:  # its strides allow no such view
                return None
        return _fill.Target(self._stored.entry, into, box)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if (result := func.decompose(*args, **kwargs)) is not NotImplemented:  # such as reshape, which is a view only sometimes
            return result
        if func.is_view and isinstance(base := args[0], Unread):
            stored = base._stored
            result = func(base._view_of(torch.empty(stored.shape, dtype=stored.entry.dtype, device="meta")), *args[1:], **kwargs)
            views: list[Any] = [result] if isinstance(result, torch.Tensor) else result
            if not any(view.is_conj() or view.is_neg() for view in views):
                made = [
                    Unread._make(stored, view.dtype, tuple(view.shape), view.stride(), view.storage_offset()) for view in views
                ]
                return made if views is result else made[0]
        if torch.Tag.inplace_view in func.tags:
            raise NotImplementedError(f"{func} would change the shape of a tensor that Penstock has not read yet")
        if func is torch.ops.aten.copy_.default and not isinstance(into := args[0], Unread):
            if target := args[1].target(into):
                _fill.fill([target], at_once=False)
            if target or into.is_meta:
                return into
            return func(into, args[1]._values())
        ordinary = Unread.loaded if func.is_view or func._schema.is_mutable else Unread._values
        args, kwargs = tree_map_only(Unread, ordinary, (args, kwargs))
        return func(*args, **kwargs)

    # These go past PyTorch's dispatcher.

    def data_ptr(self) -> int:
        return self.loaded().data_ptr()

    def untyped_storage(self) -> Any:
        return self.loaded().untyped_storage()

    def numpy(self, *, force: bool = False) -> Any:
        return self.loaded().numpy(force=force)

    def tolist(self) -> Any:
        return self._values().tolist()


@contextmanager
def copies_in_background(total_bytes: int) -> Iterator[None]:
    """Lets this thread go on while its `copy_` of an Unread is read. A use of that memory waits, as does the block's end."""
    with _reader.Reader(total_bytes, quiet=True) as reader:
        with _Copies(reader) as copies:
            yield
        copies.finish()


# These touch no element of a tensor. The name of a property's function is that of its descriptor.
_HARMLESS = {"shape", "size", "dim", "ndim", "numel", "dtype", "device", "stride", "is_contiguous", "element_size", "is_meta"}
_HARMLESS |= {"data", "narrow", "select", "view", "t", "transpose", "detach"}


class _Copies(TorchFunctionMode):
    """Sees every call of PyTorch in its thread, also the `data_ptr` before a kernel that PyTorch does not launch."""

    def __init__(self, reader: _reader.Reader) -> None:
        self._reader = reader
        self._tickets: list[tuple[_reader.Ticket, Unread]] = []  # which keeps its files open
        self._busy: list[tuple[int, int]] = []  # the addresses of the tickets, in order

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        name = func.__self__.__name__ if (name := getattr(func, "__name__", "")) == "__get__" else name  # type: ignore[attr-defined]
        if name == "__set__":  # `parameter.data = tensor` takes over its memory
            args = (args[0], *tree_map_only(Unread, Unread.loaded, args[1:]))
        elif func is torch.Tensor.copy_ and len(args) > 1 and isinstance(args[1], Unread):
            # A dispatch mode has to see the copy: vLLM counts the elements that a layer has been given.
            if not is_in_torch_dispatch_mode() and (target := args[1].target(args[0])):
                self._start(target, args[1])
                return args[0]
            self._await(args[:1])
        elif name not in _HARMLESS and not (name == "__getitem__" and _is_plain_index(args[1])):
            self._await(tree_leaves((args, kwargs)) if self._busy else ())
        return func(*args, **kwargs or {})

    def _start(self, target: _fill.Target, unread: Unread) -> None:
        if self._is_busy(addresses := _addresses(target.tensor)):
            self.finish()
        self._tickets.append((self._reader.add_into(*target), unread))
        bisect.insort(self._busy, addresses)

    def _await(self, values: Iterable[object]) -> None:
        for value in values:
            if isinstance(value, torch.Tensor) and not isinstance(value, Unread) and not value.is_meta and value.numel():
                if _tensors.defect(value) or self._is_busy(_addresses(value)):  # with a defect, its memory could be anywhere
                    self.finish()

    def _is_busy(self, addresses: tuple[int, int]) -> bool:
        before = bisect.bisect_left(self._busy, addresses[1:])
        return before > 0 and self._busy[before - 1][1] > addresses[0]

    def finish(self) -> None:
        for ticket, _ in self._tickets:
            self._reader.take(ticket)
        self._tickets, self._busy = [], []


def _addresses(tensor: torch.Tensor) -> tuple[int, int]:
    """Returns that of its first byte, and the one after its last."""
    return (first := tensor.data_ptr()), first + _tensors.span(tensor)


def _is_plain_index(index: object) -> bool:
    items = index if type(index) is tuple else (index,)
    return all(item is None or item is ... or type(item) in (int, slice) for item in items)
