"""Stored tensors that stand in for tensors on the host, and are read only as far as they are used.

They are for code that was written for whole tensors, such as vLLM's, which takes a view of each and copies that into a
parameter. Here a view reads nothing, and the copy is a read of that part, straight into the parameter.
"""

import bisect
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import is_in_torch_dispatch_mode
from torch.utils._pytree import tree_leaves, tree_map_only

from penstock import _fill, _reader, _tensors
from penstock._source import Box, Entry, Source

_CPU = torch.device("cpu")


class _Stored:
    """What the views of one stored tensor share. Once it has been read whole, they are views of that, and see its changes."""

    def __init__(self, source: Source, entry: Entry) -> None:
        self.source, self.entry = source, entry  # the source is kept so that it stays open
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
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def of(source: Source, entry: Entry) -> "Unread":
        return Unread._like(torch.empty(entry.shape, dtype=entry.dtype, device="meta"), _Stored(source, entry))

    @staticmethod
    def _like(view: torch.Tensor, stored: _Stored) -> "Unread":
        new = torch.Tensor._make_wrapper_subclass(
            Unread, view.shape, view.stride(), view.storage_offset(), dtype=view.dtype, device=_CPU
        )
        new._stored = stored
        return new

    def _view_of(self, whole: torch.Tensor) -> torch.Tensor:
        if whole.dtype != self.dtype:
            whole = whole.new_empty(0, dtype=self.dtype).set_(whole.untyped_storage())
        return whole.as_strided(self.shape, self.stride(), self.storage_offset())

    def loaded(self) -> torch.Tensor:
        """Returns the ordinary tensor that this stands for, which may be written to."""
        return self._view_of(self._stored.read())

    def _box(self) -> tuple[Box, list[int]] | None:
        """Returns the box that this is, if it is one and has to be read, and this tensor's dimensions in the stored order."""
        entry = self._stored.entry
        if self._stored.whole is not None or entry.packed or self.dtype != entry.dtype or not self.numel():
            return None
        order = sorted(range(self.dim()), key=self.stride, reverse=True)
        if self.is_contiguous() and self.numel() == math.prod(entry.shape):  # in whatever shape
            return Box((0,) * len(entry.shape), entry.shape), order
        lengths = {self.stride(dim): self.size(dim) for dim in order if self.size(dim) > 1}
        start, shape, rest, stride = [], [], int(self.storage_offset()), math.prod(entry.shape)
        for size in entry.shape:
            first, rest = divmod(rest, stride := stride // size)
            start.append(first)
            shape.append(lengths.pop(stride, 1) if size > 1 else 1)
            if first + shape[-1] > size:
                return None
        return (Box(tuple(start), tuple(shape)), order) if math.prod(shape) == self.numel() else None

    def _values(self) -> torch.Tensor:
        """Returns an ordinary tensor that is only to be read."""
        if (found := self._box()) is None:
            return self.loaded()
        box, order = found
        part = _reader.read_one(self._stored.entry, _CPU, box).view([self.size(dim) for dim in order])
        return part.permute([order.index(dim) for dim in range(self.dim())])

    def target(self, into: torch.Tensor) -> _fill.Target | None:
        """Returns the read that does `into.copy_(self)`, if one can."""
        if _tensors.defect(into) or into.shape != self.shape or into.requires_grad or (found := self._box()) is None:
            return None
        if not into.untyped_storage().resizable():  # it is not PyTorch's own, and may be host memory that passes for a GPU's
            return None
        box, order = found
        try:
            target = _fill.Target(self._stored.entry, into.permute(order).view(box.shape), box)
        except RuntimeError:  # its strides allow no such view
            return None
        return None if _fill.obstacle(target) else target

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if (result := func.decompose(*args, **kwargs)) is not NotImplemented:  # such as reshape, which is a view only sometimes
            return result
        if func.is_view and isinstance(base := args[0], Unread):
            entry = base._stored.entry
            views = func(base._view_of(torch.empty(entry.shape, dtype=entry.dtype, device="meta")), *args[1:], **kwargs)
            if not any(view.is_conj() or view.is_neg() for view in tree_leaves(views)):
                return tree_map_only(torch.Tensor, lambda view: Unread._like(view, base._stored), views)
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
        self._busy: list[tuple[int, int]] = []  # the first address of each ticket and the one after its last, in order

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        name = func.__self__.__name__ if (name := getattr(func, "__name__", "")) == "__get__" else name  # type: ignore[attr-defined]
        if name == "__set__":  # `parameter.data = tensor` takes over its memory
            args = (args[0], *tree_map_only(Unread, Unread.loaded, args[1:]))
        elif name not in _HARMLESS and not (name == "__getitem__" and _is_plain_index(args[1])):
            if any(isinstance(leaf, torch.Tensor) and self._is_busy(leaf) for leaf in tree_leaves((args, kwargs))):
                self.finish()
            # Another mode has to see the copy: vLLM counts the elements that a layer has been given.
            if func is torch.Tensor.copy_ and len(args) > 1 and isinstance(args[1], Unread) and not is_in_torch_dispatch_mode():
                if target := args[1].target(args[0]):
                    self._start(target, args[1])
                    return args[0]
        return func(*args, **kwargs or {})

    def _start(self, target: _fill.Target, unread: Unread) -> None:
        self._tickets.append((self._reader.add_into(*target), unread))
        bisect.insort(self._busy, (first := target.tensor.data_ptr(), first + _tensors.span(target.tensor)))

    def _is_busy(self, tensor: torch.Tensor) -> bool:
        if not self._busy or isinstance(tensor, Unread) or tensor.is_meta or not tensor.numel():
            return False
        if _tensors.defect(tensor):  # its memory could be anywhere
            return True
        before = bisect.bisect_left(self._busy, (tensor.data_ptr() + _tensors.span(tensor),))
        return before > 0 and self._busy[before - 1][1] > tensor.data_ptr()

    def finish(self) -> None:
        for ticket, _ in self._tickets:
            self._reader.take(ticket)
        self._tickets, self._busy = [], []


def _is_plain_index(index: object) -> bool:
    items = index if type(index) is tuple else (index,)
    return all(item is None or item is ... or type(item) in (int, slice) for item in items)
