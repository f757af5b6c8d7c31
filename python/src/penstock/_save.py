"""Describes tensors for the library to save."""

import os
from collections.abc import Mapping

import torch

from penstock import _library, _sharing, _tensors
from penstock._source import Shape


def packed(name: str, tensor: torch.Tensor) -> torch.Tensor:
    """Returns the tensor, or a copy of it, as plain bytes in row-major order that the library can reach."""
    if defect := _tensors.defect(tensor):
        raise ValueError(f"tensor {name!r} {defect}")
    if tensor.dtype not in _tensors.STORED_DTYPES:
        raise ValueError(f"tensor {name!r} has the type {tensor.dtype}, which safetensors lacks")
    if not tensor.is_contiguous() or tensor.is_conj() or tensor.is_neg():
        _tensors.wait_for_kernels([tensor])  # the copy below waits only for its own stream
    if not _tensors.reachable(tensor.device):
        tensor = tensor.cpu()
    return tensor.resolve_conj().resolve_neg().contiguous()


def stored_shape(dtype: torch.dtype, shape: Shape) -> Shape:
    """PyTorch counts F4 in pairs. This serves a position as well as a shape."""
    return (*shape[:-1], 2 * shape[-1]) if _tensors.STORED_DTYPES[dtype] == "F4" and shape else tuple(shape)


def describe(name: str, tensor: torch.Tensor) -> dict[str, object]:
    """Takes a result of `packed`."""
    shape = stored_shape(tensor.dtype, tensor.shape)
    return {"Name": name, "DType": _tensors.STORED_DTYPES[tensor.dtype], "Shape": shape, **_tensors.memory(tensor)}


def save(tensors: Mapping[str, torch.Tensor], address: _library.Address, metadata: Mapping[str, str] | None) -> None:
    _check(tensors, metadata or {})
    plain = {name: packed(name, tensor) for name, tensor in tensors.items()}
    _tensors.wait_for_kernels(plain.values())
    request = {
        "Address": _library.encode_address(address),
        "SingleFile": not (os.fsencode(address).endswith(b"/") or os.path.isdir(address)),
        # Programs pass on what safetensors has read from another file, whose checksums do not fit this one.
        "Metadata": {key: value for key, value in (metadata or {}).items() if not key.startswith("penstock.crc32c")},
        "Tensors": [describe(name, tensor) for name, tensor in plain.items()],
    }
    _library.call("save", request, plain)


def _check(tensors: object, metadata: Mapping[str, str]) -> None:
    """Refuses what safetensors refuses, with the same exceptions."""
    if not isinstance(tensors, Mapping):
        raise ValueError(f"expected a dict of names and tensors, and got a {type(tensors).__name__}")
    for name, tensor in tensors.items():
        if not isinstance(name, str) or not isinstance(tensor, torch.Tensor):
            raise ValueError(f"key {name!r} is invalid: expected a str with a torch.Tensor, and got a {type(tensor).__name__}")
        if tensor.layout != torch.strided:
            raise ValueError(f"tensor {name!r} is sparse, and safetensors has no sparse tensors. Save its to_dense()")
    if shared := _sharing.overlapping(tensors):
        raise RuntimeError(f"some tensors share memory, and would not once they are loaded again: {shared}. Use save_model")
    for name, tensor in tensors.items():
        if not tensor.is_contiguous():
            raise ValueError(
                f"tensor {name!r} is non contiguous. Save its contiguous(), or the whole tensor that it is a view of"
            )
    if not all(isinstance(text, str) for pair in metadata.items() for text in pair):
        raise TypeError("the keys and values of metadata have to be str")
