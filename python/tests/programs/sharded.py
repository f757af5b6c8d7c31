"""Four ranks save and load tensors of several kinds of sharding. They are forked before anything uses Penstock or CUDA."""

import sys
import warnings
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed._shard import sharded_tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor

from penstock import _library
from penstock.dcp import Reader, Writer
from penstock.torch import load_file, load_into

folder, device = Path(sys.argv[1]), sys.argv[2]
WHOLE = torch.arange(7 * 10.0).reshape(7, 10)


def spread(whole, shape, *placements):
    """The ranks may share one GPU, so the cutting is done on the host."""
    ranks = torch.arange(torch.Size(shape).numel()).reshape(shape)
    cut = distribute_tensor(whole, DeviceMesh("cpu", ranks), placements, src_data_rank=None)
    if device == "cpu":
        return cut
    mesh = DeviceMesh(device, ranks)
    return DTensor.from_local(cut.to_local().to(device), mesh, placements, shape=cut.shape, stride=cut.stride())


def layouts(whole):
    return {
        "rows": spread(whole, (4,), Shard(0)),
        "grid": spread(whole, (2, 2), Shard(0), Shard(1)),
        "hybrid": spread(whole, (2, 2), Replicate(), Shard(1)),
        "thin": spread(whole[:2], (4,), Shard(0)),
        "stage": spread(whole, (2,), Shard(1)),
    }


def in_chunks(rank, whole):
    """Ranks 0 to 2 have two rows each that are not neighbours, and rank 3 has one."""
    place = lambda row: sharded_tensor.ShardMetadata([row, 0], [1, 10], f"rank:{rank}/cpu")  # noqa: E731
    shards = [sharded_tensor.Shard(whole[row : row + 1].clone(), place(row)) for row in range(rank, 7, 4)]
    return sharded_tensor.init_from_local_shards(shards, 7, 10)


def assert_local_equal(got, want):
    for name in want:
        assert torch.equal(got[name].to_local(), want[name].to_local()), name


def main(rank):
    warnings.simplefilter("ignore")
    if device == "cuda":
        torch.cuda.set_device(0)
    dist.init_process_group("gloo", init_method=f"file://{folder}/meeting", rank=rank, world_size=4)
    run, state = (
        folder / "run",
        layouts(WHOLE) | {"chunks": in_chunks(rank, WHOLE), "same": WHOLE.to(device), f"seed{rank}": rank},
    )
    dcp.save(state, storage_writer=Writer(run, 1))
    dcp.async_save(state, storage_writer=Writer(run, 2)).result()
    for step in (1, 2):
        stored = load_file(run / f"step-0000000{step}")
        for name in ("rows", "grid", "hybrid", "stage", "chunks", "same"):
            assert torch.equal(stored[name], WHOLE), name

    # Each layout loads what another has saved.
    for save_as, load_as in (("rows", "grid"), ("chunks", "hybrid"), ("grid", "stage"), ("thin", "thin")):
        want = {save_as: layouts(WHOLE)[load_as]}
        dcp.load(got := {save_as: layouts(WHOLE * 0)[load_as]}, storage_reader=Reader(run))
        assert_local_equal(got, want)
        load_into(got := {save_as: layouts(WHOLE * 0)[load_as]}, run / "step-00000002", strict=False)
        assert_local_equal(got, want)
    dcp.load(got := {"rows": in_chunks(rank, WHOLE * 0), f"seed{3 - rank}": None}, storage_reader=Reader(run))
    assert all(torch.equal(shard.tensor[0], WHOLE[shard.metadata.shard_offsets[0]]) for shard in got["rows"].local_shards())
    assert got[f"seed{3 - rank}"] == 3 - rank

    # One rank's failure is every rank's, and the next save works.
    call = _library.call
    _library.call = lambda name, *rest: 1 / 0 if name == "save_step" and rank == 2 else call(name, *rest)
    with pytest.raises(dcp.CheckpointException, match="division by zero"):
        dcp.async_save(state, storage_writer=Writer(run, 3)).result()
    _library.call = call
    with pytest.raises(dcp.CheckpointException, match="the ranks differ in step"):
        dcp.save(state, storage_writer=Writer(run, 3 + rank))
    assert Reader(run).step == 2
    dist.barrier()
    dcp.save(state, storage_writer=Writer(run, 3))
    assert Reader(run).step == 3
    with pytest.raises(dcp.CheckpointException, match="different checkpoints"):
        dcp.load(layouts(WHOLE), storage_reader=Reader(run, step=1 + rank % 2))
    print("passed", flush=True)
    dist.destroy_process_group()


torch.multiprocessing.start_processes(main, nprocs=4, start_method="fork")
