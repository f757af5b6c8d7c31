"""One rank of PyTorch's distributed checkpoint, which saves its share of a model. Usage: LIBRARY DEVICE

team.go describes the requests and answers, and share.go how the tensors are cut.
"""

import json
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Replicate, Shard

DEVICE = torch.device(sys.argv[2])
State = dict[str, DTensor]


def make_state(shapes: dict[str, list[int]], folder: Path, rank: int, world: int) -> State:
    # NCCL takes only one rank on a GPU, and a save sends no tensors.
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", init_method=f"file://{folder}/rendezvous", rank=rank, world_size=world)
    mesh = DeviceMesh.from_group(dist.group.WORLD, DEVICE.type)
    state: State = {}
    for name, shape in sorted(shapes.items()):
        local, placement = list(shape), Replicate()
        if len(shape) == 2:
            placement = Shard(int("o_proj" in name or "down_proj" in name))
            local[placement.dim] //= world
        state[name] = DTensor.from_local(torch.randn(local, dtype=torch.bfloat16, device=DEVICE), mesh, [placement], run_check=False)
    return state


def writer_for(folder: Path, state: State, settings: dict[str, int]) -> dcp.StorageWriter:
    threads = settings["thread_count"]
    if settings.get("s3"):
        from s3torchconnector import S3ClientConfig
        from s3torchconnector._s3client import S3Client
        from s3torchconnector.dcp import S3FileSystem, S3StorageWriter

        region, config = os.environ["AWS_REGION"], S3ClientConfig(force_path_style=True)
        writer = S3StorageWriter(region, "s3://models/dcp", thread_count=threads)
        writer.fs = S3FileSystem(region, S3Client(region, endpoint=os.environ["AWS_ENDPOINT_URL"], s3client_config=config))
        return writer
    if not settings.get("safetensors"):
        return dcp.FileSystemWriter(folder, thread_count=threads)
    files = {name: 1 + i % threads for i, name in enumerate(state)}  # a thread writes one file at a time
    return dcp.HuggingFaceStorageWriter(str(folder), fqn_to_index_mapping=files, thread_count=threads, save_distributed=True)


def save(state: State, folder: Path, settings: dict[str, int]) -> dict[str, float | str]:
    writer = writer_for(folder, state, settings)
    torch.get_device_module(DEVICE).synchronize()
    dist.barrier()
    start, cpu = time.perf_counter(), time.process_time()
    dcp.save(state, storage_writer=writer)
    note = ", ".join(f"{key}={value}" for key, value in settings.items())
    return {"seconds": time.perf_counter() - start, "cpu_seconds": time.process_time() - cpu, "note": note}


def main() -> None:
    torch.get_device_module(DEVICE).set_device(DEVICE)
    torch.zeros(1, device=DEVICE).item()  # makes the context
    torch.set_num_threads(1)  # as torchrun does
    print(f"answer {torch.__version__}", flush=True)
    state: State = {}
    while line := sys.stdin.readline():
        job = json.loads(line)
        order, folder = job["checkpoint"], Path(job["dir"])
        state = state or make_state(order["shapes"], folder, job["rank"], job["world"])
        chosen = dict(list(state.items())[9::10]) if order["tenth"] else state
        print("answer", json.dumps(save(chosen, folder / "dcp", job["settings"])), flush=True)
        sys.stdin.readline()
        print("answer true", flush=True)


if __name__ == "__main__":
    main()
