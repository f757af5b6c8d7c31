import mmap

import pytest
import torch
from support import assert_same, noise
from test_save import Tied

from penstock import _reader, _tensors
from penstock.torch import load_into, save_file, save_model


def test_a_module_is_filled_in_place(path, device):
    saved, model = Tied(), Tied().to(device)
    save_model(saved, path)
    model.first_row = model.embed.weight.detach()[0]  # which to() has copied
    address, pending = model.embed.weight.data_ptr(), (model.embed.weight**2).sum()
    assert load_into(model, path) == ([], [])
    assert_same(model.state_dict(), saved.state_dict(), device)
    assert model.head.weight.data_ptr() == address
    with pytest.raises(RuntimeError, match="inplace operation"):
        pending.backward()


def test_conversions_take_little_memory(path, device, monkeypatch):
    stored = {"wide": torch.randn(300, 1000), "nested.turned": torch.randn(500, 200), "one row": torch.randn(1, 100_000)}
    save_file(stored, path)
    fused = torch.zeros(500, 300, device=device)
    into = {"wide": torch.empty(300, 1000, dtype=torch.bfloat16, device=device), "nested": {"turned": fused[:, 100:], "lr": 0.1}}
    into["one row"] = torch.empty(1, 100_000, dtype=torch.float64, device=device)
    allocate, sizes = _tensors.allocate, []
    monkeypatch.setattr(_reader, "_MIN_SCRATCH_BYTES", 90_000)
    monkeypatch.setattr(_tensors, "allocate", lambda *args: sizes.append((made := allocate(*args)).nbytes) or made)
    load_into(into, path)
    assert 0 < max(sizes) <= 30_000
    want = {"wide": stored["wide"].bfloat16(), "turned": stored["nested.turned"], "row": stored["one row"].double()}
    assert_same({"wide": into["wide"], "turned": fused[:, 100:], "row": into["one row"]}, want, device)
    assert not fused[:, :100].any()


def test_interleaved_views_are_each_filled(path, device):
    save_file({"q": noise(4, 2, seed=1), "k": noise(4, 2, seed=2)}, path)
    fused = torch.empty(4, 4, device=device)
    load_into({"q": fused[:, :2], "k": fused[:, 2:]}, path)
    assert_same({"qk": fused}, {"qk": torch.cat([noise(4, 2, seed=1), noise(4, 2, seed=2)], 1)}, device)


@pytest.mark.filterwarnings("ignore:The given buffer is not writable")
def test_mismatches_are_reported_before_anything_is_written(path):
    save_file({"a": torch.ones(4), "b": torch.ones(4)}, path)
    first = torch.zeros(4)
    for why, second in {
        "shape": {"b": torch.zeros(5)},
        "missing keys: .'c'": {"b": torch.zeros(4), "c": torch.zeros(1)},
        "unexpected keys: .'b'": {},
        "meta": {"b": torch.zeros(4, device="meta")},
        "expanded": {"b": torch.zeros(1).expand(4)},
        "not initialized": {"b": torch.nn.UninitializedParameter()},
        "read-only": {"b": torch.frombuffer(mmap.mmap(-1, 16, prot=mmap.PROT_READ), dtype=torch.float32)},
    }.items():
        with pytest.raises(ValueError, match=why):
            load_into({"a": first} | second, path)
    assert not first.any()
    assert load_into({"a": first, "c": first.clone()}, path, strict=False) == (["c"], ["b"])
    assert first.all()


def test_pytorchs_own_files(tmp_path, device):
    saved, model = Tied(), Tied().to(device)
    torch.save({"model": saved.state_dict(), "epoch": 3}, tmp_path / "last.pt")
    load_into({"model": model.state_dict()}, tmp_path / "last.pt")
    assert_same(model.state_dict(), saved.state_dict(), device)


def test_a_module_that_gives_copies_is_refused(path):
    module = torch.nn.Linear(2, 1, bias=False)
    module.register_state_dict_post_hook(lambda _, state, *rest: state.update(weight=state["weight"].half()))
    save_file({"weight": torch.ones(1, 2)}, path)
    with pytest.raises(ValueError, match="only a copy"):
        load_into(module, path)


def test_the_last_of_tied_weights_wins(path):
    save_file({"a": torch.zeros(1), "b": torch.ones(1)}, path)
    tied = torch.empty(1)
    load_into({"a": tied, "b": tied}, path)
    assert tied == 1
