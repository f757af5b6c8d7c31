"""PyTorch writes files of every kind, and penstock has to give the tensors that PyTorch gives.

Usage: python check.py PENSTOCK host|GPU
"""

import argparse
import collections
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

PENSTOCK, DEVICE = sys.argv[1:]
Tensors = dict[str, torch.Tensor]
DTYPES = {
    torch.float64: "F64", torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16", torch.bool: "BOOL",
    torch.int64: "I64", torch.int32: "I32", torch.int16: "I16", torch.int8: "I8",
    torch.uint64: "U64", torch.uint32: "U32", torch.uint16: "U16", torch.uint8: "U8",
    torch.complex32: "C32", torch.complex64: "C64", torch.complex128: "C128",
    torch.float8_e4m3fn: "F8_E4M3", torch.float8_e4m3fnuz: "F8_E4M3FNUZ", torch.float8_e8m0fnu: "F8_E8M0",
    torch.float8_e5m2: "F8_E5M2", torch.float8_e5m2fnuz: "F8_E5M2FNUZ", torch.float4_e2m1fn_x2: "F4",
}  # fmt: skip


def penstock(*args: str | Path, rank: int = 0) -> subprocess.CompletedProcess[str]:
    return subprocess.run([PENSTOCK, *args], capture_output=True, text=True, env=os.environ | {"RANK": str(rank), "WORLD_SIZE": "3"})


def output(*args: str | Path, rank: int = 0) -> str:
    done = penstock(*args, rank=rank)
    if done.returncode:
        sys.exit(f"penstock {args} failed: {done.stderr}")
    return done.stdout


def check_fails(cause: str, *args: str | Path) -> None:
    done = penstock(*args)
    if done.returncode == 0 or cause not in done.stderr:
        sys.exit(f"penstock {args} should fail with {cause!r}, and says: {done.stderr}")


def describe(t: torch.Tensor) -> tuple[str, list[int], str]:
    dtype, shape = DTYPES[t.dtype], list(t.shape)
    if dtype == "F4":
        t, shape[-1] = t.view(torch.uint8), 2 * shape[-1]
    packed = t.detach().clone(memory_format=torch.contiguous_format)
    return dtype, shape, hashlib.sha256(bytes(packed.untyped_storage()) if packed.numel() < 2 else packed.view(-1).view(torch.uint8).numpy()).hexdigest()


def check_loads(path: Path, want: Tensors, *flags: str, rank: int = 0) -> None:
    report = json.loads(output("load", "--model", path, f"--device={DEVICE}", "--sha256", "--json", *flags, rank=rank))
    got = {t["name"]: (t["dtype"], t["shape"], t["sha256"]) for t in report["tensors"]}
    wrong = [name for name in got | want if name not in want or got.get(name) != describe(want[name])]
    if wrong:
        sys.exit(f"{path} {flags}: penstock and PyTorch differ on {wrong}")
    print(f"{path.name} {' '.join(flags)}: {len(got)} tensors are PyTorch's", flush=True)


def check_slices(path: Path, tensors: Tensors) -> None:
    for dim in (0, 1):
        parts = {name: t.tensor_split(3, dim)[1] if dim < t.ndim else t for name, t in tensors.items()}
        check_loads(path, parts, f"--shard-dim={dim}", rank=1)


def flatten(value: object, name: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield name[1:], value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten(item, f"{name}.{key}")


def every_dtype() -> Tensors:
    tensors = {}
    for dtype, name in DTYPES.items():
        t = torch.randint(2 if dtype == torch.bool else 256, (37, 45 * dtype.itemsize), dtype=torch.uint8).view(dtype)
        tensors |= {name: t, f"{name}.transposed": t.t(), f"{name}.window": t[3:30:2, 5:]}
    return tensors


def views() -> Tensors:
    matrix, fused = torch.randn(1500, 3100), torch.randn(30, 8)
    with_attribute = torch.randn(3)
    with_attribute.note = "kept beside the tensor"
    return {
        "embed": matrix, "tied": matrix, "transposed": matrix.t(), "offset": matrix[700:], "column": matrix[:, 9], "gapped": matrix[::3, ::7],
        "channels_last": torch.randn(8, 5, 7, 9).to(memory_format=torch.channels_last), "permuted": torch.randn(6, 7, 8).permute(2, 0, 1),
        "broadcast": torch.arange(50).expand(4, -1), "filled": torch.tensor(2.0).expand(5, 6), "overlapping": torch.arange(40.0).unfold(0, 9, 2),
        "diagonal": matrix.diagonal(), "scalar": matrix[3, 4], "empty": torch.empty(0, 4), "one_row": matrix.t()[5:6],
        "parameter": torch.nn.Parameter(torch.randn(4, 4)), "with_attribute": with_attribute, "größe": torch.ones(2),
    } | dict(zip("qkv", fused.chunk(3)))  # fmt: skip


def check_saved(work: Path) -> None:
    for name, tensors in (("dtypes.pt", every_dtype()), ("views.pth", views())):
        torch.save(tensors, work / name)
        check_loads(work / name, torch.load(work / name, weights_only=True))
    check_slices(work / "views.pth", torch.load(work / "views.pth", weights_only=True))

    model = torch.nn.Sequential(torch.nn.Linear(9, 5), torch.nn.BatchNorm1d(5))
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.randn(4, 9)).sum().backward()
    optimizer.step()
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "rng": [torch.get_rng_state(), (torch.ones(1),)]}
    state["by_rank"] = collections.defaultdict(list, {0: [torch.ones(2)]})
    others = {"args": argparse.Namespace(out=Path("x")), "best": numpy.float64(1), "seen": {1, 2}, "seed": 1 << 80, "raw": b"\xff", "array": numpy.ones(3)}
    for protocol in (2, 3, 4, 5):
        torch.save(state | others, work / f"protocol{protocol}.ckpt", pickle_protocol=protocol)
        check_loads(work / f"protocol{protocol}.ckpt", dict(flatten(state)))
    listed = json.loads(output("inspect", work / "protocol2.ckpt", "--json"))["non_tensors"]
    if listed.keys() != others.keys() | {"optimizer.param_groups"} or listed["args"] != "argparse.Namespace":
        sys.exit(f"inspect lists {listed}")

    (sharded := work / "sharded").mkdir()
    weight_map = {name: f"pytorch_model-0000{i % 2 + 1}-of-00002.bin" for i, name in enumerate(state["model"])}
    for shard in set(weight_map.values()):
        torch.save({name: t for name, t in state["model"].items() if weight_map[name] == shard}, sharded / shard)
    (sharded / "pytorch_model.bin.index.json").write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    torch.save(others["args"], sharded / "training_args.bin")
    check_loads(sharded, state["model"])


def check_checksums(work: Path) -> None:
    big = torch.randn(3000, 3000)  # verify reads it in several parts
    tensors = {"plain": big, "tied": big, "transposed": big.clone().t()} | dict(zip("qkv", big.clone().chunk(3)))
    torch.save(tensors, path := work / "summed.pt")
    if json.loads(output("verify", path, f"--device={DEVICE}", "--json"))["unverified_bytes"]:
        sys.exit("verify leaves bytes of whole storages unverified")
    offsets = {t["name"]: t["offset"] for t in json.loads(output("inspect", path, "--json"))["tensors"]}
    with path.open("r+b") as file:
        for name in ("plain", "transposed", "k"):
            file.seek(offsets[name] + 999)
            file.write(b"damage")
    damaged = {d["tensor"] for d in json.loads(penstock("verify", path, f"--device={DEVICE}", "--json").stdout)["damaged"]}
    if damaged != tensors.keys():
        sys.exit(f"verify finds damage in {damaged}")
    check_fails("is damaged", "load", "--model", path, f"--device={DEVICE}")
    torch.serialization.set_crc32_options(False)
    torch.save(tensors, path)
    torch.serialization.set_crc32_options(True)
    check_loads(path, tensors)


def check_refusals(work: Path) -> None:
    path, tensors = work / "refused.pt", {"w": torch.ones(3)}
    torch.save(tensors, path, _use_new_zipfile_serialization=False)
    check_fails("old format", "inspect", path)
    torch.jit.script(torch.nn.Linear(2, 2)).save(str(path))
    check_fails("TorchScript", "inspect", path)
    for cause, value in {
        "state_dict()": torch.nn.Linear(2, 2),
        "quantized": {"w": torch.quantize_per_tensor(torch.ones(3), 0.1, 0, torch.qint8)},
        "sparse": {"w": torch.eye(3).to_sparse()},
        "meta device": {"w": torch.empty(3, device="meta")},
        "resolve_conj": {"w": torch.ones(3, dtype=torch.complex64).conj()},
    }.items():
        torch.save(value, path)
        check_fails(cause, "inspect", path)
    torch.save(tensors, path)
    with zipfile.ZipFile(path) as saved, zipfile.ZipFile(work / "deflated.pt", "w", zipfile.ZIP_DEFLATED) as again:
        for name in saved.namelist():
            again.writestr(name, saved.read(name))
    check_fails("compressed", "inspect", work / "deflated.pt")


def whole_tensors() -> Tensors:
    torch.manual_seed(28)
    return {"embed": torch.randn(1001, 770), "experts": torch.randn(7, 33, 50).bfloat16(), "thin": torch.randn(1, 2), "mask": torch.rand(9, 4) > 0.5}


def save_distributed(rank: int, work: Path) -> None:
    dist.init_process_group("gloo", init_method=f"file://{work}/meeting", rank=rank, world_size=4)
    line, grid = init_device_mesh("cpu", (4,)), init_device_mesh("cpu", (2, 2))
    for name, mesh, placements in (("rows", line, [Shard(0)]), ("grid", grid, [Shard(1), Shard(0)]), ("hybrid", grid, [Replicate(), Shard(1)])):
        model = {key: distribute_tensor(t, mesh, placements) for key, t in whole_tensors().items()}
        state = {"model": model, "transposed": whole_tensors()["embed"].t(), "step": torch.tensor(7), "lr": 0.1}
        writer = dcp.FileSystemWriter(work / name, thread_count=2 if name == "grid" else 1)
        dcp.save(state, storage_writer=writer, use_collectives=name != "hybrid")
    dist.destroy_process_group()


def check_distributed(work: Path) -> None:
    want = dict(flatten({"model": whole_tensors(), "transposed": whole_tensors()["embed"].t(), "step": torch.tensor(7)}))
    for name in ("rows", "grid", "hybrid"):
        check_loads(work / name, want, "--verify=all")
    check_slices(work / "grid", want)
    check_fails("Name its folder", "inspect", work / "rows/__0_0.distcp")
    tensors = {name: t for name, t in every_dtype().items() if not name.startswith("F4.")}  # PyTorch cannot copy a view of that type
    dcp.save(tensors, checkpoint_id=work / "alone", no_dist=True)
    check_loads(work / "alone", tensors)


def check_export(work: Path) -> None:
    """Converts every value of the narrow types, and a sample of F32 that is larger than a batch of the conversion."""
    halves = torch.arange(-(1 << 15), 1 << 15).to(torch.int16)
    samples = torch.randint(-(1 << 31), 1 << 31, (20_000_001,), dtype=torch.int32).view(torch.float32)
    for target in (torch.float32, torch.float16, torch.bfloat16):
        tensors = {"F16": halves.view(torch.float16), "BF16": halves.view(torch.bfloat16), "F32": samples}
        tensors = {name: t[~t.isnan() & (t.to(target).isinf() == t.isinf())] for name, t in tensors.items()}
        torch.save(tensors | {"ids": halves}, work / "every.pt")
        output("convert", work / "every.pt", out := work / f"as-{DTYPES[target]}", f"--dtype={DTYPES[target]}", f"--device={DEVICE}")
        check_loads(out, {name: t.to(target) for name, t in tensors.items()} | {"ids": halves})


def main() -> None:
    warnings.simplefilter("ignore")
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        torch.multiprocessing.start_processes(save_distributed, (work,), nprocs=4, start_method="fork")
        for check in (check_distributed, check_saved, check_checksums, check_refusals, check_export):
            check(work)


if __name__ == "__main__":
    main()
