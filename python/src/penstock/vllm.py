"""vLLM's `--load-format penstock`. vLLM finds this module by itself, in each of its processes.

vLLM still downloads the model, chooses its files and cuts its tensors. Penstock reads, and for each rank only what that rank
copies into its parameters.
"""

import copy
import logging
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import torch
from vllm.model_executor import model_loader
from vllm.model_executor.model_loader import default_loader, weight_utils

from penstock import _source, _unread

__all__ = ["Loader", "register"]

_log = logging.getLogger("penstock")


def register() -> None:
    """Starts no Go runtime, since vLLM forks its workers afterwards."""
    model_loader.register_model_loader("penstock")(Loader)


class Loader(default_loader.DefaultModelLoader):  # type: ignore[misc]
    def __init__(self, load_config: Any) -> None:
        load_config = copy.copy(load_config)
        load_config.load_format = "auto"  # which files it takes
        super().__init__(load_config)

    def load_weights(self, model: torch.nn.Module, model_config: Any) -> Any:
        with _unread.copies_in_background(sum(parameter.nbytes for parameter in model.parameters())):
            return super().load_weights(model, model_config)

    def _get_weights_iterator(self, source: Any) -> Any:
        # vLLM has no hook between choosing the files and reading them.
        with patch.object(default_loader, "safetensors_weights_iterator", side_effect=_tensors_of) as ours:
            weights = super()._get_weights_iterator(source)
        if not ours.called:
            _log.warning("Penstock leaves this load to vLLM: the files are not safetensors, or an option chooses another reader")
        return weights


def _tensors_of(
    files: list[str], use_tqdm: bool, strategy: str | None = None, local_expert_ids: set[int] | None = None, **options: Any
) -> Iterator[tuple[str, torch.Tensor]]:
    if strategy == "torchao":
        _log.warning("Penstock leaves this load to vLLM: torchao makes its tensors out of several stored ones")
        yield from weight_utils.safetensors_weights_iterator(files, use_tqdm, strategy, local_expert_ids, **options)
        return
    # The stack is never closed, as a model may keep a tensor. The files close with the last one.
    for source in _source.open_files(sorted(files), None, ExitStack()):
        for name, entry in source.entries.items():
            if not weight_utils.should_skip_weight(name, local_expert_ids):
                yield name, _unread.Unread.of(source, entry)
