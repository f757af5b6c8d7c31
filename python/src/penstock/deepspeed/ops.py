"""The module that DeepSpeed's builders return, with the names of its ops async_io, gds, pin_memory and utils."""

import torch

from penstock.deepspeed._handles import Filename, aio_handle, gds_handle
from penstock.deepspeed._pinned import pin_handle

__all__ = ["aio_handle", "aio_read", "aio_write", "cast_to_byte_tensor", "deepspeed_memcpy", "gds_handle", "pin_handle"]


def aio_read(
    buffer: torch.Tensor,
    filename: Filename,
    block_size: int,
    queue_depth: int,
    single_submit: bool,
    overlap_events: bool,
    validate: bool,
) -> int:
    return aio_handle(block_size, queue_depth, single_submit, overlap_events).read(buffer, filename, validate)


def aio_write(
    buffer: torch.Tensor,
    filename: Filename,
    block_size: int,
    queue_depth: int,
    single_submit: bool,
    overlap_events: bool,
    validate: bool,
) -> int:
    return aio_handle(block_size, queue_depth, single_submit, overlap_events).write(buffer, filename, validate)


def deepspeed_memcpy(dest: torch.Tensor, src: torch.Tensor) -> int:
    with torch.no_grad():
        dest.copy_(src.view(dest.dtype).view(dest.shape))
    return 0


def cast_to_byte_tensor(tensors: torch.Tensor | list[torch.Tensor]) -> torch.Tensor | list[torch.Tensor]:
    def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.reshape(-1).view(torch.uint8) if tensor.numel() else tensor.new_empty(0, dtype=torch.uint8)

    return as_bytes(tensors) if isinstance(tensors, torch.Tensor) else [as_bytes(tensor) for tensor in tensors]
