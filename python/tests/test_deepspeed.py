import gc
import importlib.util
import os
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch
from support import assert_same, lacks, noise, raw, run_python

from penstock.deepspeed import ops


@pytest.fixture(params=[ops.aio_handle, ops.gds_handle])
def handle(request):
    return request.param(4096, 4, False, True, 3)


def content(tensor):
    return raw(tensor).numpy().tobytes()


def test_any_size_offset_and_layout(path, handle, device):
    first, second = noise(100_003, dtype=torch.uint8).to(device), noise(70, 30, seed=1).to(device).t()
    assert handle.async_pwrite(second, str(path), first.nbytes) == 0
    assert handle.sync_pwrite(first, path) == 2
    assert path.read_bytes() == content(first) + content(second)
    got = {"first": torch.empty_like(first), "second": torch.empty_like(second)}
    assert handle.pread(got["second"], path, True, **{"async": True}, file_offset=first.nbytes) == 0
    assert handle.read(got["first"], path, True) == 0
    assert (handle.wait(), handle.wait()) == (1, 0)
    assert_same(got, {"first": first, "second": second})
    assert ops.aio_write(first[:5], path, 4096, 2, False, False, True) == 0 and path.stat().st_size > first.nbytes


def test_calls_on_the_same_bytes_keep_their_order(path, handle):
    large, small, got = (
        handle.new_cpu_locked_tensor(8 << 20, noise(1, dtype=torch.uint8)),
        torch.ones(9, dtype=torch.uint8),
        noise(9),
    )
    path.write_bytes(bytes(large.nbytes))
    handle.async_pwrite(large.fill_(7), path)
    handle.async_pwrite(small, path, large.nbytes - 9)
    handle.async_pread(got := got.view(torch.uint8)[:10], path, large.nbytes - 10)
    assert handle.wait() == 3 and got.tolist() == [7] + [1] * 9


def test_a_source_that_is_not_pinned_may_change_at_once(path, device):
    handle, source = ops.aio_handle(), torch.ones(4 << 20, device=device)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
    handle.async_pwrite(source, fd=descriptor, file_offset=0)
    os.close(descriptor)
    source.zero_()
    assert handle.wait() == 1 and path.read_bytes() == content(source + 1)


def test_a_request_keeps_its_tensor_and_outlives_its_handle(path):
    handle = ops.aio_handle()
    tensor = handle.new_cpu_locked_tensor(4 << 20, noise(1)).fill_(2)
    alive, want = weakref.ref(tensor), content(tensor)
    handle.async_pwrite(tensor, path)
    assert handle.free_cpu_locked_tensor(tensor) and not handle.free_cpu_locked_tensor(tensor)
    del tensor
    assert alive() is not None
    del handle
    gc.collect()
    assert alive() is None and path.read_bytes() == want


def test_exiting_finishes_pending_writes(path):
    program = """
        import sys, torch
        from penstock.deepspeed import ops
        handle = ops.aio_handle(4096, 1)
        handle.async_pwrite(torch.ones(32 << 20, dtype=torch.uint8), sys.argv[1])
    """
    run_python(program, path)
    assert path.read_bytes() == b"\1" * (32 << 20)


def test_failures(path, handle, caplog):
    assert handle.sync_pread(noise(4), path) == handle.async_pwrite(noise(4), path / "no/folder") == -1
    path.write_bytes(bytes(15))
    assert handle.async_pread(noise(4), path) == -1 and "which has 15" in caplog.text
    with open(path, "rb") as read_only:
        assert handle.async_pwrite(noise(4), read_only.fileno()) == handle.async_pwrite(noise(5), path, 100) == 0
    with pytest.raises(OSError):
        handle.wait()
    assert handle.wait() == 0 and path.stat().st_size == 120
    with pytest.raises(ValueError, match="meta"):
        handle.sync_pread(torch.empty(1, device="meta"), path)


def test_locked_tensors_are_known_to_every_handle(handle):
    locked = ops.pin_handle().new_cpu_locked_tensor(1000, torch.empty(0, dtype=torch.float16))
    assert (locked.dtype, locked.shape, locked.data_ptr() % 4096) == (torch.float16, (1000,), 0)
    gc.collect()
    assert handle.is_pinned(locked[10:]) and not handle.is_pinned(locked.clone())


def test_pinned_device_tensors(path, gpu):
    handle, want = ops.gds_handle(), noise(1 << 20)
    pinned = handle.new_pinned_device_tensor(2 << 20, want)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        pinned[: 1 << 20].copy_(want.pin_memory(), non_blocking=True)
        assert handle.sync_pwrite(pinned[: 1 << 20], path) == 1
    assert handle.async_pread(pinned[1 << 20 :], path) == 0
    assert handle.free_pinned_device_tensor(pinned) and handle.wait() == 1
    assert_same({"second half": pinned[1 << 20 :]}, {"second half": want}, gpu)
    assert handle.new_cpu_locked_tensor(9, want).is_pinned()


def test_an_unchanged_script_trains_with_nvme_offload(tmp_path):
    if not importlib.util.find_spec("deepspeed"):
        lacks("deepspeed")
    command = [
        sys.executable,
        "-m",
        "penstock.deepspeed",
        "--local_rank=0",
        Path(__file__).parent / "programs/zero3.py",
        tmp_path,
    ]
    settings = {"TORCH_EXTENSIONS_DIR": str(tmp_path / "compiled"), "TRITON_CACHE_DIR": str(tmp_path / "triton")}
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, env=os.environ | settings)
    assert done.returncode == 0 and "passed" in done.stdout, done.stdout + done.stderr
    assert not [op for op in ("async_io", "gds", "pin_memory", "utils") if list(tmp_path.glob(f"compiled/**/{op}"))]


def test_calls_that_share_a_buffer_run_in_order_on_few_descriptors(tmp_path):
    handle, content = ops.aio_handle(), os.urandom(1 << 20)
    (tmp_path / "in").write_bytes(content)
    buffer, before = (
        handle.new_cpu_locked_tensor(len(content), torch.empty(0, dtype=torch.uint8)),
        len(os.listdir("/proc/self/fd")),
    )
    handle.async_pread(buffer.zero_(), tmp_path / "in")
    for i in range(400):
        handle.async_pwrite(buffer[-4096:], tmp_path / str(i))
    assert len(os.listdir("/proc/self/fd")) < before + 300
    assert handle.wait() == 401
    assert {(tmp_path / str(i)).read_bytes() for i in range(400)} == {content[-4096:]}
