import gc
import json
import os
import struct
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import safetensors.torch
import torch
from support import assert_same, noise, serve

import penstock
from penstock import _reader, _tensors
from penstock.torch import iter_tensors, load_file, safe_open


def test_every_dtype_and_odd_shapes(path, device):
    want = {name: noise(3, 6, dtype=dtype) for name, dtype in _tensors.DTYPES.items()}
    want |= {"scalar": noise(), "empty": noise(4, 0), "größe/重み": noise(7), "": noise(1)}
    safetensors.torch.save_file(want, path)
    got = load_file(path, device)
    assert_same(got, want, device)
    assert list(got) == list(safetensors.torch.load_file(path))


def test_many_batches(path, device, monkeypatch):
    monkeypatch.setattr(_reader, "_FIRST_BATCH_BYTES", 1000)
    monkeypatch.setattr(_reader, "_MAX_BATCH_BYTES", 50_000)
    want = {f"t{i}": noise(i * 7 % 3000, seed=i) for i in range(500)}
    safetensors.torch.save_file(want, path)
    assert_same(load_file(path, device), want, device)


def test_tensors_are_ordinary(path, device):
    safetensors.torch.save_file({"a": noise(100), "b": noise(100)}, path)
    got = load_file(path, device)
    assert got["a"].untyped_storage().nbytes() == 400 and not got["a"].is_inference()
    got["a"].resize_(1000)
    gone = weakref.ref(got.pop("b"))
    assert gone() is None


def test_a_folder_of_shards_a_variant_and_any_file_name(tmp_path):
    want = {"a": noise(5, seed=1), "b": noise(6, seed=2)}
    for name, tensor in want.items():
        safetensors.torch.save_file({name: tensor}, tmp_path / f"{name}.safetensors")
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {name: f"{name}.safetensors" for name in want}}))
    assert_same(load_file(tmp_path), want)
    assert_same(load_file(str(index)), want)
    safetensors.torch.save_file({"half": noise(2)}, tmp_path / "model.fp16.safetensors")
    assert list(load_file(tmp_path, variant="fp16")) == ["half"]
    latin = os.fsencode(tmp_path) + b"/caf\xe9"
    os.link(tmp_path / "a.safetensors", latin)
    assert list(load_file(latin)) == list(load_file(os.fsdecode(latin))) == ["a"]


def test_gguf_gives_quantized_tensors_as_bytes(tmp_path, device):
    def text(s):
        return struct.pack("<Q", len(s)) + s.encode()

    plain, blocks = noise(2, 4), noise(3, 68, dtype=torch.uint8)
    header = b"GGUF" + struct.pack("<IQQ", 3, 2, 1) + text("general.architecture") + struct.pack("<I", 8) + text("test")
    header += text("plain") + struct.pack("<IQQIQ", 2, 4, 2, 0, 0) + text("q8") + struct.pack("<IQQIQ", 2, 64, 3, 8, 32)
    file = tmp_path / "model.gguf"
    file.write_bytes(header + bytes(-len(header) % 32) + plain.numpy().tobytes() + blocks.numpy().tobytes() + bytes(20))
    assert_same(load_file(file, device), {"plain": plain, "q8": blocks}, device)
    with safe_open(file, "pt", device) as model:
        part = model.get_slice("q8")
        assert (part.get_dtype(), part.get_shape(), model.metadata()) == ("Q8_0", [3, 64], {"general.architecture": "test"})
        assert torch.equal(part[1:, 2:40].cpu(), blocks[1:, 2:40])


def test_a_url(device):
    want = {"a": noise(300, 1000), "b": noise(9)}
    with serve(safetensors.torch.save(want)) as url:
        assert_same(load_file(url + "/model.safetensors", device), want, device)


def test_a_device_that_the_library_cannot_reach(path):
    safetensors.torch.save_file({"a": noise(3, 2)}, path)
    got = load_file(path, "meta")["a"]
    assert got.is_meta and got.shape == (3, 2)


def test_errors_are_ordinary_exceptions(path, monkeypatch):
    with pytest.raises(FileNotFoundError, match=path.name):
        load_file(path)
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n")
    with pytest.raises(safetensors.SafetensorError, match="LFS") as raised:
        load_file(path)
    assert isinstance(raised.value, penstock.FormatError)
    with pytest.raises(NotImplementedError, match="not gs://"):
        load_file("gs://bucket/model")
    for wrong in (None, 3, "a\0b"):
        with pytest.raises((TypeError, ValueError)):
            load_file(wrong)


def test_a_model_larger_than_the_memory_is_refused(path, device):
    size = 4 << 40
    header = json.dumps({"huge": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header)
    os.truncate(path, 8 + len(header) + size)
    with pytest.raises(MemoryError, match="GiB"):
        load_file(path, device)
    with pytest.raises(MemoryError, match="GiB"):
        next(iter_tensors(path, device))


def test_safe_open_agrees_with_safetensors(path, device):
    want = {"b": noise(4), "a": noise(3, dtype=torch.uint8)}
    for metadata in (None, {"k": "v"}):
        safetensors.torch.save_file(want, path, metadata)
        with penstock.safe_open(path, "pt", str(device)) as ours, safetensors.safe_open(path, "pt") as theirs:
            for method in ("keys", "offset_keys", "metadata"):
                assert getattr(ours, method)() == getattr(theirs, method)()
            assert_same({name: ours.get_tensor(name) for name in want}, want, device)
            with pytest.raises(penstock.SafetensorError, match="does not contain tensor c"):
                ours.get_tensor("c")
            later = ours.get_slice("b")
        assert_same({"b": later[:]}, {"b": want["b"]}, device)
        with pytest.raises(penstock.SafetensorError, match="closed"):
            ours.keys()


def test_slices_index_as_tensors_do(path, device):
    whole = torch.arange(6 * 7 * 8).reshape(6, 7, 8)
    safetensors.torch.save_file({"w": whole, "scalar": torch.tensor(5)}, path)
    s = slice
    indices = [
        (),
        ...,
        2,
        -1,
        s(1, 4),
        s(4, 1),
        s(-3, 100),
        s(None, None, 4),
        (s(None), 3),
        (..., s(2, 5)),
        (1, ..., -2),
        (1, 2, 3),
    ]
    indices += [
        (None, 1, None, s(1, 6, 2)),
        (s(1, 3), s(2, 4), s(3, 5)),
        [],
        [4, 0],
        (1, [2, 2]),
        whole > 300,
        torch.tensor(2),
        True,
    ]
    with safe_open(path, "pt", device) as file:
        part = file.get_slice("w")
        for index in indices:
            assert_same({"part": part[index]}, {"part": whole[index]}, device)
        for index in (6, (0, -8), (0, 0, 0, 0)):
            with pytest.raises(IndexError):
                part[index]
        assert file.get_slice("scalar")[...].item() == 5


def test_a_slice_fetches_only_its_part():
    whole, fetched = noise(64, 1 << 16), []
    with serve(safetensors.torch.save({"w": whole}), lambda _, start, end: fetched.append(end - start)) as url:
        part = safe_open(url + "/model.safetensors").get_slice("w")
        fetched.clear()
        assert_same({"w": part[40:44]}, {"w": whole[40:44]})
    assert sum(fetched) == whole[40:44].nbytes


def test_threads_share_a_file(path, device):
    want = {f"t{i}": noise(10_000, seed=i) for i in range(64)}
    safetensors.torch.save_file(want, path)
    with safe_open(path, "pt", device) as file, ThreadPoolExecutor(8) as pool:
        assert_same(dict(zip(want, pool.map(file.get_tensor, want), strict=True)), want, device)


def test_iter_tensors_bounds_its_read_ahead(path, device, monkeypatch):
    want = {f"t{i:02}": noise(5000 if i == 20 else 250, seed=i) for i in range(50)}
    safetensors.torch.save_file(want, path)
    allocate, allocated, got, ahead = _tensors.allocate, [], {}, []
    monkeypatch.setattr(_tensors, "allocate", lambda name, *rest: allocated.append(name) or allocate(name, *rest))
    for name, got[name] in iter_tensors(path, device, read_ahead_bytes=6000):  # noqa: B007, B020
        untaken = [want[name].nbytes for name in allocated[len(got) :]]
        assert sum(untaken) <= 6000 or len(untaken) == 1
        ahead.append(len(untaken))
    assert max(ahead) > 1
    assert_same(got, want, device)


def test_no_descriptor_is_left(path):
    safetensors.torch.save_file({f"t{i}": noise(1000) for i in range(20)}, path)
    load_file(path)
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(20):
        load_file(path)
        safe_open(path).get_slice("t1")[:5]
        next(iter_tensors(path, read_ahead_bytes=10_000))
        iter_tensors(path)
    assert len(os.listdir("/proc/self/fd")) <= before
