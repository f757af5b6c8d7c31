"""The trials of the Python package, each beside its peer. Usage: DEVICE FOLDER MODEL FILE_BYTES

python.go describes the requests and answers. A trial verifies its bytes outside its time, and prepares at its first call.
"""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import penstock.dcp
import penstock.torch
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from penstock.deepspeed import ops
from torch.distributed.checkpoint.staging import BlockingAsyncStager

DEVICE, FOLDER, MODEL, FILE_BYTES = torch.device(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], int(sys.argv[4])
Tensors = dict[str, torch.Tensor]
Result = tuple[list[float], str]  # a figure for each row, and a note


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    synchronize = torch.get_device_module(DEVICE).synchronize
    synchronize()
    start = time.perf_counter()
    result = work()
    synchronize()
    return time.perf_counter() - start, result


def verify(got: Tensors, want: Tensors) -> None:
    """Wipes what it has compared, or that could pass for the next load."""
    if len(got) != len(want) or not all(torch.equal(got[name].view(torch.int64), t.view(torch.int64)) for name, t in want.items()):
        raise ValueError("wrong data")
    for tensor in got.values():
        tensor.zero_()


def gigabytes(tensors: Tensors) -> float:
    return sum(tensor.nbytes for tensor in tensors.values()) / 1e9


def noise(size: int) -> torch.Tensor:
    return torch.empty(size // 8, dtype=torch.int64).random_().view(torch.uint8)


def each_file(folder: Path, act: Callable[[int], object]) -> None:
    for path in folder.rglob("*") if folder.is_dir() else [folder]:
        if path.is_file():
            with path.open("rb") as file:
                act(file.fileno())


def evict(file: int) -> None:
    os.fsync(file)
    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)


def warm(file: int) -> None:
    while os.read(file, 16 << 20):
        pass


@cache
def model() -> Tensors:
    return penstock.torch.load_file(MODEL, DEVICE)


def small(call: str) -> Result:
    want, path = {f"t{i}": noise(62_496).to(DEVICE) for i in range(16)}, FOLDER / "small.safetensors"
    safetensors.torch.save_file(want, path)
    medians = []
    for library in (penstock.torch, safetensors.torch):
        with library.safe_open(path, "pt", str(DEVICE)) as file:
            work = partial(library.load_file, path, str(DEVICE)) if call == "load_file" else lambda: {"t3": file.get_tensor("t3")}
            runs = [timed(work) for _ in range(101)]
        verify(got := runs[-1][1], {name: want[name] for name in got})
        medians.append(1000 * statistics.median(seconds for seconds, _ in runs))
    return [*medians, medians[0] - medians[1]], "the median of 101"


def pt(way: str) -> Result:
    if not (path := FOLDER / "model.pt").exists():
        torch.save(model(), path)
        each_file(path, evict)  # so that it is cached as a load leaves it, like the safetensors
        penstock.torch.load_file(path, DEVICE)
    torch.cuda.empty_cache()
    if way in ("read", "mmap"):
        seconds, got = timed(lambda: torch.load(path, DEVICE, weights_only=True, mmap=way == "mmap"))
    else:
        seconds, got = timed(lambda: penstock.torch.load_file(path if way == "penstock" else MODEL, DEVICE))
    verify(got, model())
    return [gigabytes(got) / seconds], ""


@cache
def best_threads() -> int:
    tenth = dict(list(model().items())[9::10])

    def seconds(threads: int) -> float:
        shutil.rmtree(FOLDER / "tenth", ignore_errors=True)
        return timed(lambda: dcp.save(tenth, storage_writer=dcp.FileSystemWriter(FOLDER / "tenth", thread_count=threads)))[0]

    return min((1, 4, 16), key=seconds)


STAGERS: dict[str, BlockingAsyncStager | None] = {}


def checkpoint(way: str) -> Result:
    """The first call only pins the staging memory.

    The state is nested, as a trainer's is. PyTorch logs for each key at the top, which for a flat one takes a tenth of a second.
    """
    state, folder, is_ours = {"model": model()}, FOLDER / way, way == "penstock"
    shutil.rmtree(folder, ignore_errors=True)
    os.sync()
    writer = penstock.dcp.Writer(folder, 1) if is_ours else dcp.FileSystemWriter(folder, thread_count=best_threads())
    if way not in STAGERS:
        STAGERS[way] = None if is_ours else BlockingAsyncStager(cache_staged_state_dict=DEVICE.type == "cuda")
        (STAGERS[way] or writer).stage(state)
        if is_ours:
            writer._snapshot.release()
            writer._turn.give_up()
        return [0, 0, 0], ""
    pause, saving = timed(lambda: dcp.async_save(state, storage_writer=writer, async_stager=STAGERS[way]))
    rest, _ = timed(saving.result)
    got = {name: torch.zeros_like(tensor) for name, tensor in model().items()}
    reader = penstock.dcp.Reader if is_ours else dcp.FileSystemReader
    if is_ours:  # its save has bypassed the page cache
        dcp.load({"model": got}, storage_reader=reader(folder))
        verify(got, model())
    load, _ = timed(lambda: dcp.load({"model": got}, storage_reader=reader(folder)))
    verify(got, model())
    size = gigabytes(got)
    return [size / (pause + rest), 1000 * pause, size / load], "" if is_ours else f"thread_count={best_threads()}"


# DeepSpeed's block_size, queue_depth, single_submit, overlap_events and intra_op_parallelism.
SETTINGS = [(1 << 20, 32, False, True, 1), (1 << 20, 8, False, True, 8), (4 << 20, 4, False, True, 2), (256 << 10, 16, False, True, 4)]

THEIR_HANDLES: list[object] = []  # kept, since destroying one just after its last call can hang


def their_op(builder: str) -> ModuleType:
    import deepspeed.ops.op_builder

    return getattr(deepspeed.ops.op_builder, builder)().load(verbose=False)


def aio_rates(handle: ops.aio_handle, size: int, repeats: int) -> list[float]:
    """Returns the rates of reading and of writing. Neither op syncs, and both bypass the page cache."""
    want, got = (handle.new_cpu_locked_tensor(size, torch.empty(0, dtype=torch.uint8)) for _ in range(2))
    want.copy_(payload()[:size])
    got.zero_()
    paths = [FOLDER / f"swap-{i}" for i in range(repeats)]
    for path in paths:
        path.unlink(missing_ok=True)
    os.sync()
    writes = [timed(partial(handle.sync_pwrite, want, str(path), 0))[0] for path in paths]
    for path in paths:
        each_file(path, evict)
    reads = [timed(partial(handle.sync_pread, got, str(path), 0))[0] for path in paths]
    verify({"": got}, {"": want})
    for tensor in (want, got):
        handle.free_cpu_locked_tensor(tensor)
    return [size / 1e9 / statistics.median(seconds) for seconds in (reads, writes)]


@cache
def payload() -> torch.Tensor:
    return noise(FILE_BYTES)


@cache
def aio_handle(way: str, size: int, repeats: int) -> tuple[ops.aio_handle, str]:
    """Penstock's has the defaults. DeepSpeed's has the settings that are fastest on a quarter of the work."""
    if way == "penstock":
        return ops.aio_handle(), ""
    handles = {settings: their_op("AsyncIOBuilder").aio_handle(*settings) for settings in SETTINGS}
    THEIR_HANDLES.extend(handles.values())
    quarter = (size // 4, 1) if repeats == 1 else (size, repeats // 4)
    best = max(handles, key=lambda settings: statistics.harmonic_mean(aio_rates(handles[settings], *quarter)))
    return handles[best], f"settings {best}"


def aio(size: int, repeats: int, way: str) -> Result:
    handle, note = aio_handle(way, size, repeats)
    return aio_rates(handle, size, repeats), note


@cache
def gds_buffer() -> torch.Tensor:
    return torch.zeros(FILE_BYTES, dtype=torch.uint8, device=DEVICE)


@cache
def gds_reads(way: str) -> dict[str, Callable[[torch.Tensor, str], object]]:
    if way == "kvikio":
        os.environ["KVIKIO_COMPAT_MODE"] = "ON"
        import kvikio
        import kvikio.defaults

        def read(task_size: int, into: torch.Tensor, path: str) -> None:
            with kvikio.CuFile(path) as file:
                file.pread(into, task_size=task_size).get()

        kvikio.defaults.set({"num_threads": min(os.cpu_count() or 1, 16)})
        return {f"task_size={size}": partial(read, size) for size in (1 << 20, 4 << 20)}
    if way == "penstock":
        return {"": ops.gds_handle().sync_pread}
    with contextlib.chdir(FOLDER):  # it writes its settings into the working directory
        handles = {f"settings {settings}": their_op("GDSBuilder").gds_handle(*settings) for settings in SETTINGS}
    THEIR_HANDLES.extend(handles.values())
    next(iter(handles.values())).pin_device_tensor(gds_buffer())  # for all of them: any other tensor ends the process
    return {note: handle.sync_pread for note, handle in handles.items()}


def gds(way: str) -> Result:
    if not (path := FOLDER / "cached").exists():
        path.write_bytes(payload().numpy().data)
    want, got, rates = payload().to(DEVICE), gds_buffer(), {}
    for note, read in gds_reads(way).items():
        each_file(path, warm)
        rates[note] = FILE_BYTES / 1e9 / timed(partial(read, got, str(path)))[0]
        verify({"": got}, {"": want})
    return [max(rates.values())], max(rates, key=rates.__getitem__)


@cache
def weights_to_export() -> Tensors:
    first = torch.randn(4096, 4096)
    tensors = {f"model.layers.{i}.weight": first + i for i in range(max(2 * FILE_BYTES >> 26, 1))}
    dcp.save(tensors, checkpoint_id=FOLDER / "distcp")
    return tensors


def export(way: str) -> Result:
    want, source, out = weights_to_export(), FOLDER / "distcp", FOLDER / "exported"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    os.sync()
    each_file(source, evict)
    if way == "disk":
        handle, (data,) = ops.aio_handle(intra_op_parallelism=4, queue_depth=16, overlap_events=True), source.glob("*.distcp")
        buffer = handle.new_cpu_locked_tensor(size := int(gigabytes(want) * 1e9), torch.empty(0, dtype=torch.uint8))
        seconds, _ = timed(lambda: (handle.sync_pread(buffer, data), handle.sync_pwrite(buffer[: size // 2], out / "half"), os.sync()))
        return [gigabytes(want) / seconds], ""
    if way == "penstock":
        command = [Path(penstock.__file__).parent / "native/penstock", "convert", source, out, "--dtype=BF16"]
    else:
        command = [sys.executable, "-m", "torch.distributed.checkpoint.format_utils", "dcp_to_torch", source, out / "model.pt"]
    # A child's own count of its peak would include this process's memory, which it has until it starts the command.
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        while child.poll() is None:
            fields = Path(f"/proc/{child.pid}/status").read_text().split()
            peak = int(fields[fields.index("VmHWM:") + 1]) if "VmHWM:" in fields else peak
            time.sleep(0.01)
    os.sync()
    seconds = time.perf_counter() - start
    got = penstock.torch.load_file(out)
    verify(got, {name: tensor.to(got[name].dtype) for name, tensor in want.items()})
    return [gigabytes(want) / seconds, peak / 1024], ""


TRIALS: dict[str, Callable[[str], Result]] = {"small": small, "pt": pt, "checkpoint": checkpoint, "gds": gds, "export": export}
TRIALS |= {"aio_large": partial(aio, FILE_BYTES, 1), "aio_small": partial(aio, 1 << 20, 100)}


def main() -> None:
    warnings.simplefilter("ignore")
    torch.zeros(1, device=DEVICE).item()  # makes the context
    print(f"answer {torch.__version__}", flush=True)
    while line := sys.stdin.readline():
        request = json.loads(line)
        try:
            answer = dict(zip(("figures", "note"), TRIALS[request["name"]](request["way"])))
        except (Exception, dcp.CheckpointException) as error:  # a peer that is absent or broken stops nothing else
            answer = {"error": "".join(traceback.format_exception(error, limit=-1))[-300:]}
        print("\nanswer", json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
