"""The functions of safetensors.torch, for any model that Penstock reads, and two more: load_into and iter_tensors.

A model's name is a file, an index, a folder, a checkpoint, or an http://, https://, s3:// or hf:// address.
"""

from collections import deque
from collections.abc import Generator
from contextlib import closing

import torch

from penstock import _reader, _tensors
from penstock._library import Address
from penstock._safe_open import safe_open
from penstock._source import Source

__all__ = ["iter_tensors", "load_file", "safe_open"]


def load_file(
    filename: Address, device: _tensors.Device = "cpu", *, backend: str = "mmap", variant: str | None = None
) -> dict[str, torch.Tensor]:
    """Returns all of a model's tensors, on a device. The arguments are those of `safe_open`."""
    with safe_open(filename, "pt", device, backend=backend, variant=variant) as file:
        return file.get_tensors()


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
