"""Exchanges checkpoints with PyTorch, both ways. Usage: torchrun --nproc-per-node 3 exchange.py cpu|cuda FOLDER

FOLDER has the programs recut and penstock, and takes the checkpoints.
"""

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Replicate, Shard

DEVICE, FOLDER = torch.device(sys.argv[1]), Path(sys.argv[2])
ON_GPU = DEVICE.type == "cuda"
Tensors = dict[str, torch.Tensor]


def whole_tensors() -> Tensors:
    torch.manual_seed(14)
    return {
        "embed.weight": torch.randn(1001, 770).to(torch.bfloat16),
        "layers.0.experts": torch.randn(7, 33, 50),
        "layers.0.thin": torch.randn(1, 2),  # some ranks' pieces are empty
        "layers.0.norm": torch.randn(770).to(torch.float16),
        "tokens": torch.randint(2**62, (11, 5)),
        "mask": torch.rand(9, 4) > 0.5,
        "step": torch.tensor(1234),
    }


def distribute(tensors: Tensors, dim: int, mesh: DeviceMesh) -> dict[str, DTensor]:
    """Cuts as DTensor does, without a collective: NCCL takes only one rank on a GPU."""
    state = {}
    for name, whole in tensors.items():
        local, placement = whole, Replicate()
        if dim < whole.ndim:
            each = -(-whole.shape[dim] // mesh.size())
            start = min(each * dist.get_rank(), whole.shape[dim])
            local, placement = whole.narrow(dim, start, min(each, whole.shape[dim] - start)), Shard(dim)
        local = local.contiguous().clone().to(DEVICE)
        state[name] = DTensor.from_local(local, mesh, [placement], run_check=False, shape=whole.shape, stride=whole.stride())
    return state


def check_loads(path: Path, tensors: Tensors, dim: int, mesh: DeviceMesh) -> None:
    want = distribute(tensors, dim, mesh)
    got = distribute({name: torch.zeros_like(t) for name, t in tensors.items()}, dim, mesh)
    dcp.load(got, storage_reader=dcp.HuggingFaceStorageReader(str(path)))
    for name in tensors:
        if not torch.equal(got[name].to_local(), want[name].to_local()):
            sys.exit(f"{path}: rank {dist.get_rank()} has loaded other values for {name}")
    if dist.get_rank() == 0:
        print(f"{mesh.size()} ranks of PyTorch load {path.relative_to(FOLDER)} along dimension {dim}", flush=True)


def run_ranks(world: int, command: Callable[[int], list[str | Path]]) -> None:
    started = [subprocess.Popen(command(rank), env=os.environ | {"RANK": str(rank), "WORLD_SIZE": str(world)}) for rank in range(world)]
    if any([process.wait() for process in started]):
        sys.exit(f"{command(0)} failed")


def recut(source: Path, run: str, world: int, dim: int) -> None:
    run_ranks(world, lambda rank: [FOLDER / "recut", f"-rank={rank}", f"-world={world}", f"-dim={dim}", f"-gpu={ON_GPU}", source, FOLDER / run])


def penstock_part(tensors: Tensors) -> None:
    device = "--device=0" if ON_GPU else "--device=host"
    for name in ("rows", "columns"):
        report = json.loads(subprocess.check_output([FOLDER / "penstock", "load", FOLDER / name, device, "--sha256", "--json"]))
        got = {t["name"]: (t["shape"], t["sha256"]) for t in report["tensors"]}
        want = {n: (list(t.shape), hashlib.sha256(t.reshape(-1).view(torch.uint8).numpy()).hexdigest()) for n, t in tensors.items()}
        if got != want:
            sys.exit(f"penstock loads {name} as {got}, and PyTorch saved {want}")
    recut(FOLDER / "rows", "two", 2, 1)
    recut(FOLDER / "columns", "four", 4, 0)
    # No tensor has dimension 9, so some of these ranks have nothing to write.
    run_ranks(8, lambda _: [FOLDER / "penstock", "convert", FOLDER / "rows", FOLDER / "eight", "--shard-dim=9", "--device=host", "--timeout=1m"])


def main() -> None:
    torch.zeros(1, device=DEVICE)  # makes the context, so that the mesh picks no GPU by rank
    dist.init_process_group("gloo")
    mesh, tensors = DeviceMesh.from_group(dist.group.WORLD, DEVICE.type), whole_tensors()
    for dim, name in enumerate(("rows", "columns")):
        dcp.save(distribute(tensors, dim, mesh), storage_writer=dcp.HuggingFaceStorageWriter(str(FOLDER / name), save_distributed=True))
    if dist.get_rank() == 0:
        penstock_part(tensors)
    dist.barrier()
    for path, dim in (("two/step-00000001", 0), ("two/step-00000001", 1), ("four/step-00000001", 1), ("eight", 0)):
        check_loads(FOLDER / path, tensors, dim, mesh)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
