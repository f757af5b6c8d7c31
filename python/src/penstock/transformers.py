"""from_pretrained, with the weights read by Penstock.

transformers does all else itself: the download, the configuration, renaming, fusing and tying. It has no public way to
take weights that load late and straight onto their devices, so two of its private functions are wrapped. The wrappers change
nothing outside a call of this module's from_pretrained.
"""

import functools
import inspect
import logging
import os
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from penstock import _reader, _tensors
from penstock._errors import ChecksumError, FormatError
from penstock._safe_open import Slice
from penstock._source import Source, open_files

__all__ = ["from_pretrained"]

_log = logging.getLogger("penstock")


@dataclass
class _Call:
    variant: str | None
    reader: _reader.Reader | None = None  # while the weights load


_current: ContextVar[_Call | None] = ContextVar("penstock.transformers", default=None)


def from_pretrained(cls: Any, name: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:
    """Returns what `cls.from_pretrained(name, *args, **kwargs)` returns.

    What Penstock cannot read is left to transformers, and the logger "penstock" warns of it with the reason.
    """
    if not _wrap_transformers():
        _leave(f"transformers {transformers.__version__} loads in a way that Penstock does not know")
    elif kwargs.get("gguf_file"):
        _leave("transformers dequantizes a GGUF file as it reads it")
    token = _current.set(_Call(kwargs.get("variant")))
    try:
        return cls.from_pretrained(name, *args, **kwargs)
    finally:
        _current.reset(token)


def _leave(why: str) -> None:
    _log.warning("Penstock leaves this load to transformers: %s", why)


@functools.cache
def _wrap_transformers() -> bool:
    def takes(function: object, *names: str) -> bool:
        return callable(function) and tuple(inspect.signature(function).parameters)[: len(names)] == names

    try:
        from transformers import core_model_loading
    except ImportError:
        return False
    load = getattr(transformers.PreTrainedModel, "_load_pretrained_model", None)
    spawn = getattr(core_model_loading, "spawn_materialize", None)
    if not takes(load, "model", "state_dict", "checkpoint_files") or not takes(spawn, "thread_pool", "tensor", "device", "dtype"):
        return False
    transformers.PreTrainedModel._load_pretrained_model = staticmethod(functools.partial(_load_weights, load))
    core_model_loading.spawn_materialize = functools.partial(_materialize, spawn)
    return True


def _load_weights(stock: Any, model: Any, state_dict: Any, checkpoint_files: list[str] | None, *args: Any, **kwargs: Any) -> Any:
    """Gives transformers a state dict of tensors that have not been read yet."""
    call = _current.get()
    with ExitStack() as stack:
        if call and state_dict is None and checkpoint_files and (sources := _open(checkpoint_files, call.variant, stack)):
            cpu = torch.device("cpu")
            state_dict = {name: Slice(source, entry, cpu) for source in sources for name, entry in source.entries.items()}
            total = sum(_reader.bytes_of(value.entry) for value in state_dict.values())
            call.reader = stack.enter_context(_reader.Reader(total, quiet=True))  # transformers draws its own bar
        return stock(model, state_dict, checkpoint_files, *args, **kwargs)


def _open(files: list[str], variant: str | None, stack: ExitStack) -> list[Source]:
    """Returns nothing if transformers has to read the files."""
    if transformers.integrations.is_deepspeed_zero3_enabled():
        _leave("DeepSpeed's ZeRO-3 partitions the weights as they load")
        return []
    try:
        return open_files(files, variant, stack)
    except FormatError as error:
        if isinstance(error, ChecksumError) or files[0].endswith(".safetensors"):
            raise
        _leave(str(error))  # such as PyTorch's old format
        return []


def _materialize(
    stock: Any, thread_pool: object, tensor: object, device: Any = None, dtype: torch.dtype | None = None, **kwargs: Any
) -> Callable[[], torch.Tensor] | Any:
    """Starts the read of one tensor, now that transformers has chosen its device and type."""
    call = _current.get()
    if not isinstance(tensor, Slice) or call is None or (reader := call.reader) is None:
        return stock(thread_pool, tensor, device, dtype, **kwargs)
    tensor = Slice(tensor.source, tensor.entry, _tensors.resolve(device))
    # Without threads, transformers is short of memory and asks for one tensor at a time. With an operation, it slices them.
    if thread_pool is None or kwargs.get("sharding_op") is not None:
        return stock(thread_pool, tensor, device, dtype, **kwargs)
    return functools.partial(reader.take, reader.add(tensor.entry, tensor.device, dtype))
