"""Penstock as a guest in the interpreter: imports, forks, signals, the environment and PyTorch's streams."""

import os
import pty
import signal
import subprocess
import sys
import threading
import time

import pytest
import safetensors.torch
import torch
from support import assert_same, noise, run_python, serve

import penstock
from penstock import _progress
from penstock.torch import iter_tensors, load_file, safe_open


def test_imports_forks_and_exit(path):
    """One interpreter does them all, as importing torch takes seconds."""
    safetensors.torch.save_file({f"t{i}": torch.ones(100_000) for i in range(50)}, path)
    program = """
        import os, sys
        import penstock
        assert "torch" not in sys.modules
        import penstock.torch, torch
        assert "transformers" not in sys.modules and "libpenstock" not in open("/proc/self/maps").read()

        class Loading(torch.utils.data.Dataset):
            def __len__(self):
                return 1

            def __getitem__(self, i):
                try:
                    return str(len(penstock.torch.load_file(sys.argv[1])))
                except RuntimeError as error:
                    return str(error)

        def in_worker(data):
            return list(torch.utils.data.DataLoader(data, batch_size=None, num_workers=1, multiprocessing_context="fork"))

        assert in_worker(Loading()) == ["50"]
        tensors = penstock.torch.iter_tensors(sys.argv[1], read_ahead_bytes=2_000_000)
        _, first = next(tensors)
        assert "spawn" in in_worker(Loading())[0]
        assert in_worker([first])[0].sum() == 100_000
        if not (child := os.fork()):
            sys.exit(0)  # runs the finalizers of the parent's objects
        assert os.waitpid(child, 0)[1] == 0
        assert next(tensors)[1].sum() == 100_000  # and the exit finds reads in flight
    """
    run_python(program, path)


def test_the_command_and_the_report(tmp_path):
    version = subprocess.run([sys.executable, "-m", "penstock", "version"], capture_output=True, text=True, check=True)
    assert version.stdout.startswith("penstock ")
    assert {"async_io", "cuda", "gds"} <= {op["name"] for op in penstock.check()["ops"] if op["built"]}


def test_keys_and_endpoints_are_read_at_each_call(monkeypatch):
    want = {"a": noise(4)}
    for key in ("first", "second"):

        def refuse_others(request, *_, key=key):
            return None if f"Credential={key}/" in request.headers.get("Authorization", "") else 403

        with serve(safetensors.torch.save(want), refuse_others) as url:
            monkeypatch.setenv("AWS_ENDPOINT_URL", url)
            with pytest.raises(OSError, match="403"):
                load_file("s3://bucket/model.safetensors")
            monkeypatch.setenv("AWS_ACCESS_KEY_ID", key)
            assert_same(load_file("s3://bucket/model.safetensors"), want)


def test_ctrl_c_cancels_a_stalled_load(device):
    """The server is a thread of this process, so it also shows that a load releases the GIL."""
    opened, hung_up = threading.Event(), threading.Event()
    once = threading.Lock()

    def stall(request, *_):
        if opened.is_set():
            if once.acquire(blocking=False):
                os.kill(os.getpid(), signal.SIGINT)
            request.connection.recv(1)
            hung_up.set()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        with serve(safetensors.torch.save({"a": noise(4 << 20)}), stall) as url:
            with safe_open(url + "/model.safetensors", "pt", device) as file, pytest.raises(KeyboardInterrupt):
                opened.set()
                file.get_tensors()
            assert hung_up.wait(30)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_a_file_that_shrinks_raises(path, device):
    safetensors.torch.save_file({f"t{i}": noise(1000) for i in range(9)}, path)
    tensors = iter_tensors(path, device, read_ahead_bytes=4000)
    next(tensors)
    os.truncate(path, 10_000)
    with pytest.raises(OSError, match=path.name):
        list(tensors)


def test_progress_shows_on_a_terminal_only(monkeypatch, capfd):
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    with serve(safetensors.torch.save({"a": noise(1 << 20)}), lambda *_: time.sleep(0.05)) as url:
        load_file(url + "/model.safetensors")
        assert capfd.readouterr().err == ""
        with open(terminal, "w") as stderr, monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stderr)
            load_file(url + "/model.safetensors")
            assert b"Loading: " in os.read(screen, 4096)
    os.close(screen)


def test_a_load_waits_for_kernels_that_use_a_freed_block(path, gpu):
    safetensors.torch.save_file({"a": torch.ones(1 << 22)}, path)
    load_file(path, gpu)  # makes the handle, which itself waits for the device
    with torch.cuda.stream(torch.cuda.Stream()):
        old = torch.empty(1 << 22, device=gpu)
        address = old.data_ptr()
        torch.cuda._sleep(400_000_000)
        old.fill_(7)
        del old
        new = load_file(path, gpu)["a"]
    torch.cuda.synchronize()
    assert new.data_ptr() == address and bool((new == 1).all())
