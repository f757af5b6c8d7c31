"""An open model, and its tensors as PyTorch sees them."""

import os
import warnings
from contextlib import ExitStack, closing, suppress
from typing import Any, NamedTuple

import torch

from penstock import _library
from penstock._errors import FormatError, SafetensorError
from penstock._tensors import DTYPES

Shape = tuple[int, ...]


class Box(NamedTuple):
    """A part of a tensor: its first index in each dimension, and its shape."""

    start: Shape
    shape: Shape


class Entry(NamedTuple):
    """A stored tensor.

    PyTorch has no type for the elements of most quantized ones. It sees their bytes, as uint8, so that the last dimension
    counts bytes. It sees F4 in pairs.
    """

    source: int  # the number of its Source's object
    name: str
    stored_dtype: str
    stored_shape: Shape
    block: tuple[int, int]  # the fewest elements that take whole bytes, and those bytes

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES.get(self.stored_dtype, torch.uint8)

    @property
    def packed(self) -> bool:
        """Whether several elements share their bytes."""
        return self.block[0] > 1

    @property
    def shape(self) -> Shape:
        return self._rescale(self.stored_shape, *self.block) if self.block[0] > 1 else self.stored_shape

    def stored_box(self, box: Box) -> Box:
        """Turns a part of the tensor that PyTorch sees into the same part of the stored one."""
        if not self.packed:
            return box
        elements, size = self.block
        return Box(self._rescale(box.start, size, elements), self._rescale(box.shape, size, elements))

    def _rescale(self, shape: Shape, old: int, new: int) -> Shape:
        if shape[-1] % old:
            raise SafetensorError(
                f"tensor {self.name!r}: {self.stored_dtype} stores {self.block[0]} elements in {self.block[1]} bytes, and a row "
                "would begin or end within such a block"
            )
        return (*shape[:-1], shape[-1] // old * new)


class Source:
    """A model whose headers have been read. Its files stay open, so every read gives that version of them or fails."""

    def __init__(self, address: _library.Address, variant: str | None = None) -> None:
        self._find("open", address, Variant=variant)

    def _find(self, call: str, address: _library.Address, **options: object) -> Any:
        self._object = _library.Object()
        number = self._object.number
        found = _library.call(call, {"Object": number, "Address": _library.encode_address(address), **options})
        blocks = {dtype: tuple(block) for dtype, block in found["blocks"].items()}
        self.entries = {  # in the order of their bytes
            name: Entry(number, name, dtype, tuple(shape), blocks[dtype])
            for name, dtype, shape in zip(found["names"], found["dtypes"], found["shapes"], strict=True)
        }
        self.metadata: dict[str, str] = found["metadata"] or {}
        self.remote: bool = found["remote"]
        self.files: list[str] = found["files"]
        self.passed_over: int = found["passed_over"]
        for warning in found["warnings"]:
            warnings.warn(warning, stacklevel=4)
        return found

    def close(self) -> None:
        self._object.close()


class SavedStep(Source):
    """One checkpoint of a run: the latest, if `step` is None. A read opens only the shards that it needs."""

    def __init__(self, run: _library.Address, step: int | None) -> None:
        found = self._find("find_step", run, Step=step)
        self.step: int = found["step"]
        self.save_id: str = found["save_id"]


def open_files(files: list[str], variant: str | None, stack: ExitStack) -> list[Source]:
    """Opens the files that another library has chosen for a model, and has the stack close them."""
    if len(files) > 1:
        # As one model, the shards are checked against each other, and are cached only if they fit together.
        with suppress(FormatError, OSError, ValueError):  # the folder may stand for other weights than those chosen
            whole = stack.enter_context(closing(Source(os.path.dirname(files[0]) or ".", variant)))
            if sorted(whole.files) == sorted(map(os.path.basename, files)) and not whole.passed_over:
                return [whole]
    return [stack.enter_context(closing(Source(file))) for file in files]
