"""The storage reader."""

import dataclasses
import io
import json
import operator
import os
from typing import Any

import torch
from torch.distributed.checkpoint.metadata import (
    BytesStorageMetadata,
    ChunkStorageMetadata,
    Metadata,
    TensorProperties,
    TensorStorageMetadata,
)
from torch.distributed.checkpoint.planner import LoadItemType, LoadPlan, LoadPlanner
from torch.distributed.checkpoint.storage import StorageReader
from torch.futures import Future

from penstock import _fill, _library, _reader, _sharing, _tensors
from penstock._source import Box, SavedStep
from penstock.dcp import _names


class Reader(StorageReader):
    """Loads one step of a run's folder, or of its s3:// address: the latest complete one, unless `step` names another.

    It finds the checkpoint at once, and raises FileNotFoundError only if the run has none at all.
    """

    def __init__(self, run: _library.Address, step: int | None = None) -> None:
        self._wanted = None if step is None else operator.index(step)
        self._saved = SavedStep(run, self._wanted)

    @property
    def step(self) -> int:
        return self._saved.step

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        if checkpoint_id:
            self._saved = SavedStep(checkpoint_id, self._wanted)

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return bool(os.fspath(checkpoint_id))

    def read_metadata(self) -> Metadata:
        """Lists each tensor as one chunk. The library knows its pieces, so a plan does not grow with the ranks that saved."""
        values: dict[str, TensorStorageMetadata | BytesStorageMetadata] = {}
        for name, entry in self._saved.entries.items():
            if name.startswith(_names.PICKLE_PREFIX):
                values[name.removeprefix(_names.PICKLE_PREFIX)] = BytesStorageMetadata()
            elif name != _names.PATHS:
                size = torch.Size(entry.shape)
                whole = ChunkStorageMetadata(torch.Size([0] * len(size)), size)
                values[name] = TensorStorageMetadata(TensorProperties(entry.dtype), size, [whole])
        nested = json.loads(self._read_bytes([_names.PATHS])[0]) if _names.PATHS in self._saved.entries else {}
        return Metadata(values, planner_data={name: tuple(nested.get(name, [name])) for name in values})

    def set_up_storage_reader(self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        pass

    def prepare_local_plan(self, plan: LoadPlan) -> LoadPlan:
        return dataclasses.replace(plan, storage_data=(self.step, self._saved.save_id))

    def prepare_global_plan(self, plans: list[LoadPlan]) -> list[LoadPlan]:
        if len(found := {plan.storage_data for plan in plans}) > 1:
            steps = sorted(step for step, _ in found)
            raise RuntimeError(f"the ranks have found different checkpoints, of the steps {steps}. Make a new Reader on each")
        return plans

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        values = [item for item in plan.items if item.type == LoadItemType.BYTE_IO]
        items = [item for item in plan.items if item.type != LoadItemType.BYTE_IO]
        targets = []
        for item in items:
            entry, tensor = self._saved.entries[item.storage_index.fqn], planner.resolve_tensor(item).detach()
            if tensor.shape != item.lengths:
                raise ValueError(f"tensor {entry.name!r}: {list(item.lengths)} is to be read into the shape {list(tensor.shape)}")
            whole = item.lengths == entry.shape
            targets.append(_fill.Target(entry, tensor, None if whole else Box(tuple(item.storage_offsets), tuple(item.lengths))))
            if problem := _fill.obstacle(targets[-1]):
                raise ValueError(problem)
        contents = self._read_bytes([_names.PICKLE_PREFIX + item.storage_index.fqn for item in values])

        # Tied weights are one memory under several names, and reads into overlapping memory cannot run together.
        groups = _sharing.overlapping({str(i): target.tensor for i, target in enumerate(targets)})
        turn = {int(i): n for group in groups for n, i in enumerate(group)}
        for n in range(max(turn.values(), default=0) + 1):
            _fill.fill([target for i, target in enumerate(targets) if turn.get(i, 0) == n], at_once=True)

        for item, target in zip(items, targets, strict=True):
            planner.commit_tensor(item, target.tensor)
        for item, content in zip(values, contents, strict=True):
            planner.load_bytes(item, io.BytesIO(content))
        done: Future[None] = Future()
        done.set_result(None)
        return done

    def _read_bytes(self, names: list[str]) -> list[bytes]:
        tensors = _reader.read_all([self._saved.entries[name] for name in names], torch.device("cpu"), at_once=True)
        return [_tensors.as_bytes(tensors[name]) for name in names]
