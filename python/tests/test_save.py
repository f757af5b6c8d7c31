import os

import pytest
import safetensors.torch
import torch
from support import assert_same, flip_last_bit, noise

import penstock
from penstock import _tensors
from penstock.torch import load_file, load_model, safe_open, save_file, save_model


class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.embed = torch.nn.Linear(4, 9, bias=False), torch.nn.Embedding(9, 4)
        self.head.weight = self.embed.weight
        self.register_buffer("first_row", self.embed.weight.detach()[0])
        self.register_buffer("transposed", torch.randn(3, 5).t())


def test_safetensors_reads_every_dtype(tmp_path, device):
    want = {name: noise(3, 6, dtype=dtype) for name, dtype in _tensors.DTYPES.items()} | {"scalar": noise(), "empty": noise(0, 2)}
    path = tmp_path / "any name.bin"
    save_file({name: t.to(device) for name, t in want.items()} | {"on host": noise(5)}, path, {"k": "v"})
    assert_same(safetensors.torch.load_file(path), want | {"on host": noise(5)})
    assert safe_open(path).metadata() == {"k": "v"}
    flip_last_bit(path)
    with pytest.raises(penstock.ChecksumError):
        load_file(path, device)


def test_a_folder_and_a_bucket(tmp_path, bucket):
    want = {"a": noise(7)}
    for address in (tmp_path, f"{tmp_path}/new/", f"{bucket}/model/", f"{bucket}/one.safetensors"):
        save_file(want, address)
        assert_same(load_file(address), want)
    assert os.listdir(tmp_path / "new") == ["model.safetensors"]


def test_pending_conjugation_is_saved_as_its_value(path):
    value = torch.tensor([1 + 2j]).conj()
    save_file({"c": value}, path)
    assert load_file(path)["c"].item() == 1 - 2j


def test_what_cannot_be_saved_leaves_the_old_file(path):
    whole = noise(4, 4)
    save_file({"top": whole[:2], "bottom": whole[2:]}, path)
    freed = noise(9)
    freed.untyped_storage().resize_(0)
    for error, tensors in [
        (RuntimeError, {"a": whole, "b": whole[3]}),
        (ValueError, {"a": whole.t()}),
        (ValueError, {"a": whole.to_sparse()}),
        (ValueError, {"a": whole.to("meta")}),
        (ValueError, {"a": whole.to(torch.complex128)}),
        (ValueError, {"a": freed}),
        (ValueError, {"a": 1}),
        (ValueError, {"__metadata__": whole}),
        (ValueError, {"\ud800": whole}),
        (ValueError, [whole]),
    ]:
        with pytest.raises(error):
            save_file(tensors, path)
    with pytest.raises(TypeError):
        save_file({}, path, {"step": 1})
    assert_same(load_file(path), {"top": whole[:2], "bottom": whole[2:]})


def test_models_with_shared_tensors_pass_both_ways(path):
    for save, load in ((save_model, safetensors.torch.load_model), (safetensors.torch.save_model, load_model)):
        saved, loaded = Tied(), Tied()
        save(saved, str(path))
        assert safe_open(path).metadata() == {"first_row": "embed.weight", "head.weight": "embed.weight"}
        assert load(loaded, path) == (set(), [])
        assert_same(loaded.state_dict(), saved.state_dict())
    with pytest.raises(RuntimeError, match='Missing key.*"weight"\n.*Unexpected key.*"embed.weight"'):
        load_model(torch.nn.Linear(1, 1), path)


def test_a_save_waits_for_kernels_on_any_stream(path, gpu):
    tensor = torch.zeros(1 << 20, device=gpu)
    save_file({"a": tensor}, path)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(400_000_000)
        tensor.fill_(7)
    save_file({"a": tensor}, path)
    assert bool((load_file(path)["a"] == 7).all())


def test_a_file_without_metadata_names_the_format_that_transformers_asks_for(path):
    save_file({"a": torch.ones(2)}, path)
    assert safetensors.safe_open(path, "pt").metadata()["format"] == "pt"


def test_metadata_that_safetensors_has_read_can_be_passed_on(path):
    save_file({"a": torch.ones(1)}, path, {"k": "v"})
    save_file({"b": torch.ones(2)}, path, safetensors.safe_open(path, "pt").metadata())
    assert safe_open(path).metadata() == {"k": "v"}
