"""Times a Python library as it loads or saves a model. Usage: LIBRARY DEVICE

team.go describes the requests and answers, and model.go what the files hold.
"""

import gc
import importlib
import importlib.metadata
import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch

LIBRARY, DEVICE = sys.argv[1], torch.device(sys.argv[2])
os.environ["KVIKIO_COMPAT_MODE"] = "ON"
library = importlib.import_module(LIBRARY)
Tensors = dict[str, torch.Tensor]


@dataclass
class Job:
    name: str
    shrink: int
    dir: str
    rank: int
    world: int
    settings: dict[str, int] = field(default_factory=dict)
    save_to: str = ""

    def shards(self) -> list[str]:
        return sorted(map(str, Path(self.dir).glob("*.safetensors")))

    def cut(self, name: str, shape: list[int]) -> tuple[slice, ...]:
        index = [slice(0, n) for n in shape]
        if len(shape) == 2:
            dim = int("o_proj" in name or "down_proj" in name)
            index[dim] = slice(shape[dim] * self.rank // self.world, shape[dim] * (self.rank + 1) // self.world)
        return tuple(index)


def read_header(shard: str) -> tuple[dict[str, dict], int]:
    """Returns the tensors' entries, and the offset of their data."""
    with open(shard, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        del header["__metadata__"]
        return header, file.tell()


def load_safetensors(job: Job, later: ExitStack) -> Tensors:
    from safetensors.torch import load_file

    if job.settings:
        files = [later.enter_context(library.safe_open(shard, framework="pt", device=str(DEVICE))) for shard in job.shards()]
        loaders = [file.prefetch(**job.settings) for file in files]
        return {name: tensor for loader in loaders for name, tensor in loader}
    tensors: Tensors = {}
    for shard in job.shards():
        if job.world == 1:
            tensors |= load_file(shard, device=str(DEVICE))
            continue
        with library.safe_open(shard, framework="pt", device=str(DEVICE)) as file:
            for name in file.keys():
                part = file.get_slice(name)
                tensors[name] = part[job.cut(name, part.get_shape())]
    return tensors


def load_penstock_torch(job: Job, _: ExitStack) -> Tensors:
    return library.load_file(job.dir, DEVICE)


def load_transformers(job: Job, _: ExitStack) -> Tensors:
    """Returns the weights under their stored names. Those of fused experts are views."""
    import penstock.transformers

    load = partial(penstock.transformers.from_pretrained, library.AutoModelForCausalLM)
    model = (load if job.settings else library.AutoModelForCausalLM.from_pretrained)(job.dir, device_map=DEVICE)
    return Unfused(model.state_dict())


class Unfused(dict[str, torch.Tensor]):
    def __missing__(self, name: str) -> torch.Tensor:
        experts, number, kind, _ = name.rsplit(".", 3)
        if kind == "down_proj":
            return self[f"{experts}.down_proj"][int(number)]
        return self[f"{experts}.gate_up_proj"][int(number)].chunk(2)[kind == "up_proj"]


def load_fastsafetensors(job: Job, later: ExitStack) -> Tensors:
    os.environ["FASTSAFETENSORS_ODIRECT"] = "0"  # or it would read past the page cache
    settings = dict(job.settings)
    block = settings.pop("max_copy_block_size")
    loader = library.SafeTensorsFileLoader(None, str(DEVICE), nogds=True, **settings)
    later.callback(loader.close)
    loader.add_filenames({0: job.shards()})
    buffers = loader.copy_files_to_device(max_copy_block_size=block)
    later.callback(buffers.close)
    return {name: buffers.get_tensor(name) for name in loader.get_keys()}


def load_instanttensor(job: Job, later: ExitStack) -> Tensors:
    backend = library.Backend.MMAP if "concurrency" in job.settings else library.Backend.URING_BUFFERED  # its default is O_DIRECT
    file = later.enter_context(library.safe_open(job.shards(), framework="pt", device=DEVICE, backend=backend, **job.settings))
    return dict(file.tensors())


def load_runai_model_streamer(job: Job, later: ExitStack) -> Tensors:
    os.environ["RUNAI_STREAMER_CONCURRENCY"] = str(job.settings["concurrency"])
    streamer = later.enter_context(library.SafetensorsStreamer())
    streamer.stream_files(job.shards(), device=str(DEVICE))
    return {name: tensor.to(DEVICE) for name, tensor in streamer.get_tensors()}


def load_kvikio(job: Job, later: ExitStack) -> Tensors:
    """KvikIO knows no formats, so it reads each shard's data whole, and the tensors are views of that."""
    import kvikio.defaults  # noqa: F401

    if any(library.defaults.get(key) != value for key, value in job.settings.items()):
        library.defaults.set(job.settings)
    tensors: Tensors = {}
    reads = []
    for shard in job.shards():
        header, start = read_header(shard)
        data = torch.empty(os.path.getsize(shard) - start, dtype=torch.uint8, device=DEVICE)
        reads.append(later.enter_context(library.CuFile(shard)).pread(data, file_offset=start))
        for name, entry in header.items():
            tensors[name] = data[slice(*entry["data_offsets"])].view(torch.bfloat16).view(entry["shape"])
    for read in reads:
        read.get()
    return tensors


def save(tensors: Tensors, path: str) -> None:
    library.torch.save_file(tensors, path)
    with open(path, "rb") as file:
        os.fsync(file.fileno())


def pattern(seed: int, index: torch.Tensor) -> torch.Tensor:
    """SplitMix64, in the signed arithmetic that PyTorch has."""
    z = (index + 1) * (0x9E3779B97F4A7C15 - 2**64) + seed
    z = (z ^ (z >> 30) & 2**34 - 1) * (0xBF58476D1CE4E5B9 - 2**64)
    z = (z ^ (z >> 27) & 2**37 - 1) * (0x94D049BB133111EB - 2**64)
    return z ^ (z >> 31) & 2**33 - 1


def verify(job: Job, tensors: Tensors) -> None:
    wrong = torch.zeros((), dtype=torch.bool, device=DEVICE)
    for seed, shard in enumerate(job.shards()):
        header, start = read_header(shard)
        for name, entry in header.items():
            shape = entry["shape"]
            *rows, columns = job.cut(name, shape)
            index = torch.arange(columns.start // 4, columns.stop // 4, device=DEVICE)  # four elements to a word
            for row in rows:
                index = index + torch.arange(row.start, row.stop, device=DEVICE)[:, None] * (shape[1] // 4)
            want = pattern(seed, index + (start + entry["data_offsets"][0]) // 8)
            wrong |= (tensors[name].view(torch.int16) != want.view(torch.int16)).any()
            tensors[name].zero_()  # or it could pass for the next load
    if wrong.item():
        sys.exit("wrong data")


def counters() -> tuple[float, float, int]:
    torch.get_device_module(DEVICE).synchronize()
    io = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return time.perf_counter(), time.process_time(), int(io["read_bytes"])


def serve(job: Job, load: Callable[[Job, ExitStack], Tensors]) -> None:
    with ExitStack() as later:  # closing is not timed, as Penstock's is not
        if job.world > 1:
            torch.set_num_threads(1)  # as torchrun does, or the ranks' threads would fight over the CPUs
        tensors = load(job, later) if job.save_to else {}
        torch.cuda.reset_peak_memory_stats()
        before = counters()
        if job.save_to:
            save(tensors, job.save_to)
        else:
            tensors = load(job, later)
        usage = {key: b - a for key, a, b in zip(("seconds", "cpu_seconds", "disk_bytes"), before, counters())}
        note = ", ".join(f"{key}={value}" for key, value in job.settings.items())
        print("answer", json.dumps(usage | {"note": note, "peak_mib": torch.cuda.max_memory_reserved() / 2**20}), flush=True)
        if json.loads(sys.stdin.readline()):
            verify(job, library.torch.load_file(job.save_to, device=str(DEVICE)) if job.save_to else tensors)


def main() -> None:
    if LIBRARY == "transformers":
        library.logging.disable_progress_bar()
    load = globals()["load_" + LIBRARY.replace(".", "_")]
    torch.get_device_module(DEVICE).set_device(DEVICE)
    torch.zeros(1, device=DEVICE).item()  # makes the context
    print(f"answer {getattr(library, '__version__', None) or importlib.metadata.version(LIBRARY.partition('.')[0])} with PyTorch {torch.__version__}", flush=True)
    while line := sys.stdin.readline():
        serve(Job(**json.loads(line)), load)
        gc.collect()  # a file that is still mapped cannot be evicted
        torch.cuda.empty_cache()
        print("answer true", flush=True)


if __name__ == "__main__":
    main()
