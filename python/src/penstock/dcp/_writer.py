"""The storage writer, which is also the stager of async_save."""

import dataclasses
import io
import json
import operator
import os
import secrets
import time
from typing import Any, NamedTuple

import torch
from torch.distributed.checkpoint.metadata import Metadata
from torch.distributed.checkpoint.planner import SavePlan, SavePlanner, WriteItem
from torch.distributed.checkpoint.staging import AsyncStager
from torch.distributed.checkpoint.storage import StorageWriter, WriteResult
from torch.futures import Future

from penstock import _library, _save, _tensors
from penstock.dcp import _names, _snapshot, _turns


class _Place(NamedTuple):
    """What the coordinator tells a rank."""

    job: str  # a new one has all the ranks open the run again
    rank: int
    world: int
    paths: bytes | None  # for one rank to store


@dataclasses.dataclass
class _Run:
    """A run stays open between saves, so that a second job in its folder is refused."""

    handle: _library.Object
    settings: tuple[int, int]
    place: tuple[str, int, int]
    sound: bool = True  # no save has failed on this rank


_runs: dict[bytes, _Run] = {}
_newest: dict[bytes, tuple[float, int]] = {}  # when the Writer of a run's last save was made, and its step


def close() -> None:
    """Lets other jobs use the folders that this process has saved to, and frees the snapshot. Exiting does the same."""
    while _runs:
        _runs.popitem()[1].handle.close()
    _snapshot.free_spare()


class Writer(StorageWriter, AsyncStager):
    """Saves one step into a run's folder, or its s3:// address. Every rank passes the same arguments.

    `keep` deletes all but that many checkpoints after the save, except the steps that are a multiple of `keep_every`. `timeout`
    is how many seconds the first save waits for the other ranks, and for an earlier job to end.
    """

    def __init__(self, run: _library.Address, step: int, *, keep: int = 0, keep_every: int = 0, timeout: float = 600) -> None:
        self._step, self._settings, self._timeout = (
            operator.index(step),
            (operator.index(keep), operator.index(keep_every)),
            timeout,
        )
        if min(self._step, *self._settings) < 0 or not 0 < timeout < 1e9:
            raise ValueError(
                f"step, keep and keep_every cannot be negative, nor timeout: {step}, {keep}, {keep_every}, {timeout}"
            )
        self._address = _absolute(run)
        self._snapshot: _snapshot.Snapshot | None = None
        self._turn: _turns.Turn | None = None
        self._made = time.monotonic()

    def __getstate__(self) -> dict[str, Any]:
        """Is for a save in another process."""
        if self._turn:
            self._turn.give_up()
        return vars(self) | {"_snapshot": None, "_turn": None}

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        if checkpoint_id:
            self._address = _absolute(checkpoint_id)

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return bool(os.fspath(checkpoint_id))

    @property
    def should_synchronize_after_execute(self) -> bool:
        return False

    def stage(self, state_dict: dict[str, Any]) -> dict[str, Any]:
        """Returns a copy in pinned memory, once the trainer may change the original."""
        self._snapshot = _snapshot.Snapshot(state_dict)
        self._turn = _turns.Turn(in_background=True)
        return self._snapshot.state

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        turn, self._turn = self._turn or _turns.Turn(in_background=False), None
        turn.wait()
        if not kwargs.get("use_collectives", True):
            raise ValueError("penstock.dcp.Writer needs use_collectives=True, by which the ranks agree on who stores a replica")

    def prepare_local_plan(self, plan: SavePlan) -> SavePlan:
        # Behind another stager, saves can overtake each other. The late one would pass for a job that has gone back.
        made, step = _newest.get(self._address, (0, 0))
        if made > self._made and step > self._step:
            raise RuntimeError(f"the save of step {step} has overtaken that of step {self._step}. Wait for each before the next")
        _newest[self._address] = (self._made, self._step)
        run, place = _runs.get(self._address), None
        if run and run.sound and run.settings == self._settings and _library.call("check_run", {"Object": run.handle.number}):
            place = run.place
        return dataclasses.replace(plan, storage_data=((self._step, *self._settings), place))

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        arguments, places = zip(*(plan.storage_data for plan in plans), strict=True)
        if len(set(arguments)) > 1:
            raise ValueError(f"the ranks differ in step, keep or keep_every: {sorted(set(arguments))}")
        job = places[0][0] if places[0] else ""
        if any(place != (job, rank, len(plans)) for rank, place in enumerate(places)):
            job = secrets.token_hex(8)
        paths = {name: path for plan in plans if isinstance(plan.planner_data, dict) for name, path in plan.planner_data.items()}
        nested = {name: path for name, path in paths.items() if tuple(path) != (name,)}
        encoded = json.dumps(nested).encode() if nested else None
        return [
            dataclasses.replace(plan, storage_data=_Place(job, rank, len(plans), None if rank else encoded))
            for rank, plan in enumerate(plans)
        ]

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        """Returns when this rank's part is durable."""
        snapshot, self._snapshot = self._snapshot, None
        try:
            run = self._open(plan.storage_data)  # first, since the other ranks wait for it
            run.sound = False
            pieces = [_piece(item, planner.resolve_data(item)) for item in plan.items]
            results = [WriteResult(item.index, tensor.nbytes, None) for item, (tensor, _) in zip(plan.items, pieces, strict=True)]
            if plan.storage_data.paths:
                pieces.append(_bytes_piece(_names.PATHS, plan.storage_data.paths))
            if snapshot is None:  # the trainer's later kernels do not touch a snapshot
                _tensors.wait_for_kernels(tensor for tensor, _ in pieces)
            else:
                _tensors.wait_for_kernels(tensor for tensor, _ in pieces if tensor.is_cuda)
            request = {"Object": run.handle.number, "Step": self._step, "Pieces": [piece for _, piece in pieces]}
            _library.call("save_step", request, pieces)
            run.sound = True
        finally:
            if snapshot:
                snapshot.release()
        done: Future[list[WriteResult]] = Future()
        done.set_result(results)
        return done

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        """Returns when the checkpoint is committed. PyTorch raises an error from here on every rank."""
        _library.call("await_step", {"Object": _runs[self._address].handle.number})

    def _open(self, place: _Place) -> _Run:
        run = _runs.get(self._address)
        if run is None or run.place != place[:3]:
            if run:
                _runs.pop(self._address).handle.close()
            run = _Run(_library.Object(), self._settings, place[:3])
            keep, keep_every = self._settings
            config = {"Job": place.job, "Rank": place.rank, "World": place.world, "Keep": keep, "KeepEvery": keep_every}
            address = _library.encode_address(self._address)
            _library.call(
                "open_run", {"Object": run.handle.number, "Address": address, "Config": config, "Seconds": self._timeout}
            )
            _runs[self._address] = run
        return run


def _absolute(address: _library.Address) -> bytes:
    """Is the same for the spellings of a folder, and stays right if the working directory changes during a save."""
    encoded = os.fsencode(address)
    if not encoded:
        raise ValueError("name a run's folder")
    return encoded.rstrip(b"/") if b"://" in encoded else os.path.realpath(encoded)


def _piece(item: WriteItem, data: torch.Tensor | io.BytesIO) -> tuple[torch.Tensor, dict[str, object]]:
    """Returns the memory to keep alive, and its description."""
    name = item.index.fqn
    if isinstance(data, io.BytesIO) or item.tensor_data is None:
        assert isinstance(data, io.BytesIO), "the planner gives bytes for an item of bytes"
        return _bytes_piece(_names.PICKLE_PREFIX + name, data.getvalue())
    tensor = _save.packed(name, data)
    if not tensor.numel():  # PyTorch shapes a rank's empty part as it likes
        tensor = tensor.reshape(item.tensor_data.chunk.sizes)
    full, start = (_save.stored_shape(tensor.dtype, shape) for shape in (item.tensor_data.size, item.tensor_data.chunk.offsets))
    return tensor, _save.describe(name, tensor) | {"FullShape": full, "Start": start}


def _bytes_piece(name: str, content: bytes) -> tuple[torch.Tensor, dict[str, object]]:
    tensor = torch.frombuffer(bytearray(content), dtype=torch.uint8) if content else torch.empty(0, dtype=torch.uint8)
    return tensor, _save.describe(name, tensor)
