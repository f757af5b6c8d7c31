"""The functions of safetensors.torch, for any model that Penstock reads, and two more: load_into and iter_tensors.

A model's name is a file, an index, a folder, a checkpoint, or an http://, https://, s3:// or hf:// address.
"""

from collections import deque
from collections.abc import Generator, Mapping
from contextlib import closing

import torch

from penstock import _fill, _reader, _save, _sharing, _tensors
from penstock._fill import Mismatches
from penstock._library import Address
from penstock._safe_open import safe_open
from penstock._source import Source

__all__ = ["Mismatches", "iter_tensors", "load_file", "load_into", "load_model", "safe_open", "save_file", "save_model"]


def load_file(
    filename: Address, device: _tensors.Device = "cpu", *, backend: str = "mmap", variant: str | None = None
) -> dict[str, torch.Tensor]:
    """Returns all of a model's tensors, on a device. The arguments are those of `safe_open`."""
    with safe_open(filename, "pt", device, backend=backend, variant=variant) as file:
        return file.get_tensors()


def save_file(tensors: Mapping[str, torch.Tensor], filename: Address, metadata: Mapping[str, str] | None = None) -> None:
    """Saves contiguous tensors that share no memory, from any device, with checksums.

    It returns when the file is durable, and a failure leaves the old one. A name that is a folder, or ends in a slash, gets
    model.safetensors. It may be an s3:// address.
    """
    _save.save(tensors, filename, metadata)


def save_model(
    model: torch.nn.Module, filename: Address, metadata: Mapping[str, str] | None = None, force_contiguous: bool = True
) -> None:
    """Saves a module. Of tensors that share memory it stores one, and records the others' names in the metadata."""
    state = model.state_dict()
    dropped = _sharing.duplicates(state, {})
    _tensors.wait_for_kernels(state.values())  # before any is copied
    kept = {name: tensor.contiguous() if force_contiguous else tensor for name, tensor in state.items() if name not in dropped}
    save_file(kept, filename, dropped | dict(metadata or {}))


def load_model(
    model: torch.nn.Module, filename: Address, strict: bool = True, device: _tensors.Device = "cpu", *, backend: str = "mmap"
) -> tuple[set[str], list[str]]:
    """Loads a model to a device, and passes it to the module's load_state_dict. Returns the missing and unexpected names.

    `load_into` is faster, and needs no second copy of the model.
    """
    stored = load_file(filename, device, backend=backend)
    dropped = _sharing.duplicates(model.state_dict(), stored)
    result = model.load_state_dict(stored, strict=False)
    missing = set(result.missing_keys) - set(dropped)
    unexpected = [*result.unexpected_keys, *(name for name in dropped if name in stored)]
    if strict and (missing or unexpected):
        lines = [f"Error(s) in loading state_dict for {type(model).__name__}:"]
        for kind, names in (("Missing", missing), ("Unexpected", unexpected)):
            lines += [f"{kind} key(s) in state_dict: " + ", ".join(f'"{name}"' for name in sorted(names))] if names else []
        raise RuntimeError("\n    ".join(lines))
    return missing, unexpected


def load_into(
    model: torch.nn.Module | Mapping[str, object], address: Address, *, strict: bool = True, variant: str | None = None
) -> Mismatches:
    """Fills the tensors of a module or a state dict in place, on whichever devices they are.

    Of a DTensor each rank reads only its own part. Another dtype, or a tensor that is not contiguous, is converted through a
    little scratch memory. Of tied weights one has to be stored. A wrong shape, or with `strict` a name that only one side has,
    raises ValueError before anything is written. A module's hooks for load_state_dict do not run.
    """
    tensors = dict(_flatten(model.state_dict() if isinstance(model, torch.nn.Module) else model, ""))
    if isinstance(model, torch.nn.Module):
        _fill.refuse_copies(tensors, dict(_flatten(model.state_dict(), "")))
    with closing(Source(address, variant)) as source:
        return _fill.load_into(tensors, source, strict)


def _flatten(state: Mapping[str, object], prefix: str) -> Generator[tuple[str, torch.Tensor], None, None]:
    for name, value in state.items():
        if isinstance(value, torch.Tensor):
            yield f"{prefix}{name}", value
        elif isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}.")


def iter_tensors(
    address: Address, device: _tensors.Device = "cpu", *, read_ahead_bytes: int = 1 << 30, variant: str | None = None
) -> Generator[tuple[str, torch.Tensor], None, None]:
    """Yields each name and tensor in the order of the files, and reads ahead while the caller works.

    The tensors that have not been yielded take at most `read_ahead_bytes`, or else are one larger tensor. Each stays valid for
    as long as the caller holds it.
    """
    if read_ahead_bytes <= 0:
        raise ValueError(f"read_ahead_bytes is {read_ahead_bytes}, and must be positive")
    return _iterate(_tensors.resolve(device), Source(address, variant), read_ahead_bytes)  # a wrong address fails here


def _iterate(device: torch.device, source: Source, ahead_bytes: int) -> Generator[tuple[str, torch.Tensor], None, None]:
    with closing(source), _reader.Reader(ahead_bytes, ahead_bytes=ahead_bytes) as reader:
        tickets = deque(reader.add(entry, device) for entry in source.entries.values())
        while tickets:
            yield tickets[0].entry.name, reader.take(tickets.popleft())
