"""Times a loop of matrix products. Usage: FILE DEVICE

Each line of input says whether this process is to load the file meanwhile, again and again. That takes
examples/pytorch: its module on PYTHONPATH, and its library in PENSTOCK_PERF_LIBRARY.
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Event
from typing import TYPE_CHECKING

import torch

if TYPE_CHECKING:
    from penstock_torch import Handle

PATH, DEVICE = sys.argv[1], int(sys.argv[2])
SIDE, PRODUCTS = 8192, 400


@cache
def handle() -> "Handle":
    from penstock_torch import Handle

    return Handle(DEVICE, library=os.environ["PENSTOCK_PERF_LIBRARY"])


def multiply(a: torch.Tensor, b: torch.Tensor, product: torch.Tensor) -> float:
    start = time.perf_counter()
    for _ in range(PRODUCTS):
        torch.mm(a, b, out=product)
    torch.cuda.current_stream().synchronize()
    return 2 * SIDE**3 * PRODUCTS / (time.perf_counter() - start) / 1e12


def keep_loading(destination: torch.Tensor, stream: torch.cuda.Stream, stop: Event) -> float:
    loads, start = 0, time.perf_counter()
    with torch.cuda.stream(stream):
        while loads == 0 or not stop.is_set():
            handle().load(destination, PATH).wait()
            loads += 1
    stream.synchronize()
    return loads * destination.numel() / (time.perf_counter() - start) / 1e9


def main() -> None:
    torch.cuda.set_device(DEVICE)
    a, b, product = torch.randn(3, SIDE, SIDE, dtype=torch.bfloat16, device="cuda")
    expected = torch.from_file(PATH, size=os.path.getsize(PATH), dtype=torch.uint8).cuda()
    destination, stream = torch.empty_like(expected), torch.cuda.Stream()
    print("answer", torch.__version__, flush=True)
    while line := sys.stdin.readline():
        loading, stop = json.loads(line), Event()
        destination.zero_()
        torch.cuda.synchronize()
        with ThreadPoolExecutor(1) as pool:
            loads = pool.submit(keep_loading, destination, stream, stop) if loading else None
            try:
                teraflops = multiply(a, b, product)
            finally:
                stop.set()
        answer = {"teraflops": teraflops, "load_gbps": loads.result() if loads else 0}
        if loading and not torch.equal(destination, expected):
            sys.exit("wrong data")
        print("answer", json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
