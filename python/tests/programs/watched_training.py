"""Runs examples/fsdp. On four ranks it dies in the save of step 6. After a resume, it compares the state with the saved one."""

import os
import runpy
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.tensor import DTensor
from torch.utils._pytree import tree_map_only

from penstock import _library

run, copies = sys.argv[1], Path(sys.argv[2])
async_save, load, call = dcp.async_save, dcp.load, _library.call


def whole(state):
    return tree_map_only(DTensor, DTensor.full_tensor, state)


def save_and_copy(state, storage_writer, **options):
    gathered = whole(state)
    if dist.get_rank() == 0:
        torch.save(gathered, copies / f"{storage_writer._step}.pt")
    return async_save(state, storage_writer=storage_writer, **options)


def load_and_compare(state, storage_reader):
    load(state, storage_reader=storage_reader)
    got, want = whole(state), torch.load(copies / f"{storage_reader.step}.pt")
    assert got["optimizer"].pop("param_groups") == want["optimizer"].pop("param_groups")
    assert len(want["optimizer"]["state"]) == len(want["model"])
    torch.testing.assert_close(got, want, rtol=0, atol=0)
    print(f"equals step {storage_reader.step}", flush=True)


def call_or_die(name, request, held=None):
    if name != "save_step" or request["Step"] != 6 or dist.get_world_size() != 4:
        return call(name, request, held)
    if dist.get_rank() != 2:
        call(name, request, held)
        return (copies / f"wrote-{dist.get_rank()}").touch()
    while len(list(copies.glob("wrote-*"))) < 3:
        time.sleep(0.01)
    print("dies in step 6", flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


dcp.async_save, dcp.load, _library.call = save_and_copy, load_and_compare, call_or_die
runpy.run_path(str(Path(__file__).parents[3] / "examples/fsdp/train.py"))["main"](run, 8)
