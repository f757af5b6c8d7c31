"""Makes each kind of call beside PyTorch's graphs and forks, in a process of its own, and prints a line for each."""

import argparse
import ctypes
import faulthandler
import os
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import torch
from torch.utils.data import DataLoader, Dataset

AT_ONCE = 8
PATIENCE_SECONDS = 20
FORKED_KINDS = ("plain", "stream", "copies")


class Guest:
    """The Go library, prepared for one kind of call."""

    def __init__(self, library: str, kind: str, folder: str) -> None:
        self.lib, self.folder = ctypes.CDLL(library), folder
        self.run("prepare", kind.encode(), folder.encode())

    def run(self, name: str, *arguments: bytes | ctypes.c_size_t) -> None:
        function = getattr(self.lib, f"guest_{name}")
        function.restype = ctypes.c_char_p
        if failure := function(*arguments):
            raise RuntimeError(f"{name}: {failure.decode()}")

    def call(self) -> None:
        self.run("call")

    def call_on_another_thread(self) -> None:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(self.call).result()

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Repeats the call on another thread, at least once."""
        stop = threading.Event()

        def repeat() -> None:
            self.call()
            while not stop.is_set():
                self.call()

        with ThreadPoolExecutor(1) as pool:
            repeating = pool.submit(repeat)
            try:
                yield
            finally:
                stop.set()
            repeating.result()


class Graph:
    """Captures y = 2x + 1, with during called between its two kernels."""

    def __init__(self, during: Callable[[], None]) -> None:
        self.x = torch.arange(1 << 16, device="cuda")
        (self.x * 2 + 1).cpu()  # loads the kernels
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            doubled = self.x * 2
            during()
            self.y = doubled + 1

    def replay(self) -> None:
        self.x += 1
        self.graph.replay()
        if not torch.equal(self.y.cpu(), self.x.cpu() * 2 + 1):
            raise AssertionError("the graph computes wrongly")


def graphs(guest: Guest) -> None:
    """The first call, which sets up what is lazy, is inside a capture too."""
    for during in (guest.call_on_another_thread, guest.call):
        graph = Graph(during)
        graph.replay()
    with guest.calling():
        for _ in range(20):
            graph.replay()
            Graph(partial(time.sleep, 0.005)).replay()


def refusal(guest: Guest) -> None:
    Graph(lambda: guest.run("refusal", ctypes.c_size_t(torch.cuda.current_stream().cuda_stream))).replay()


class Squares(Dataset):
    def __len__(self) -> int:
        return 16

    def __getitem__(self, index: int) -> int:
        return index * index


def forks(guest: Guest) -> None:
    guest.call()  # pins the memory before the first fork
    # Plain lists, as tensors would come back through /dev/shm, which containers keep small.
    loader = DataLoader(Squares(), batch_size=4, num_workers=2, collate_fn=list, multiprocessing_context="fork")
    with guest.calling():
        for _ in range(5):
            if [n for batch in loader for n in batch] != [n * n for n in range(16)]:
                raise AssertionError("the DataLoader gave the wrong items")
        held = subprocess.run(["ls", "-l", "/proc/self/fd"], close_fds=False, check=True, capture_output=True, text=True)
    if guest.folder in held.stdout:
        raise AssertionError(f"a program inherited our descriptors:\n{held.stdout}")
    guest.call()


Check = tuple[Callable[[Guest], None], str]


def run_in_child(library: str, check: Check, log: str) -> int:
    """A ruined capture leaves PyTorch unusable. The parent has touched neither CUDA nor Go, so it can fork."""
    if pid := os.fork():
        return pid
    status = 1
    try:
        for output in (1, 2):
            os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), output)
        faulthandler.dump_traceback_later(PATIENCE_SECONDS, exit=True)
        body, kind = check
        torch.zeros(1, device="cuda")
        with tempfile.TemporaryDirectory() as folder:
            guest = Guest(library, kind, folder)
            body(guest)
            guest.run("finish")
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(status)


def list_kinds(library: str) -> list[str]:
    script = "import ctypes, sys; f = ctypes.CDLL(sys.argv[1]).guest_kinds; f.restype = ctypes.c_char_p; print(f().decode())"
    return subprocess.run([sys.executable, "-c", script, library], check=True, capture_output=True, text=True).stdout.split()


def report(name: str, log: str, status: int, seconds: float) -> None:
    print(f"{'--- FAIL:' if status else 'PASS'} {name} ({seconds:.1f} s)", flush=True)
    if status:
        with open(log) as lines:
            causes = [line for line in lines if "Error: " in line or "Timeout" in line]
        print(f"    status {status}, see {log}\n", *(f"   {cause[:300]}" for cause in causes[:3]), end="", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=os.path.abspath)
    parser.add_argument("logs", help="a folder for each check's output")
    parser.add_argument("--only", default="", help="run the checks whose names contain this")
    args = parser.parse_args()
    torch.set_num_threads(1)

    checks: list[Check] = [(graphs, kind) for kind in list_kinds(args.library)]
    checks += [(refusal, "alloc-free"), *((forks, kind) for kind in FORKED_KINDS)]
    waiting = [(name, check) for check in checks if args.only in (name := f"{check[0].__name__}-{check[1]}")]
    running: dict[int, tuple[str, str, float]] = {}
    failed = not waiting
    while waiting or running:
        if waiting and len(running) < AT_ONCE:
            name, check = waiting.pop(0)
            log = os.path.join(args.logs, f"guest-{name}.log")
            running[run_in_child(args.library, check, log)] = (name, log, time.monotonic())
            continue
        pid, status = os.wait()
        name, log, started = running.pop(pid)
        report(name, log, os.waitstatus_to_exitcode(status), time.monotonic() - started)
        failed |= status != 0
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
