"""penstock.dcp in one process. test_ranks.py has several."""

import json
import shutil

import pytest
import torch
import torch.distributed.checkpoint as dcp
from support import assert_same, flip_last_bit, noise, penstock_command
from torch.distributed.checkpoint.default_planner import _EmptyStateDictLoadPlanner
from torch.distributed.checkpoint.state_dict_loader import _load_state_dict

import penstock.dcp
from penstock.dcp import Reader, Writer, _snapshot
from penstock.torch import load_file

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


@pytest.fixture(autouse=True)
def close_runs():
    yield
    penstock.dcp.close()


def state_of(seed, device="cpu"):
    tied = noise(5, 3, seed=seed).to(device)
    model = {"embed": tied, "head": tied, "turned": noise(4, 6, dtype=torch.bfloat16, seed=seed).to(device).t()}
    optimizer = {"moments": [noise(2, seed=seed), noise(0)], "step": torch.tensor(seed), "groups": [{"betas": (0.9, seed)}]}
    return {"model": model, "optimizer": optimizer, "seen": {seed}}


def check(state, seed, device="cpu"):
    want = state_of(seed, device)
    assert_same(state["model"], want["model"])
    assert_same(dict(enumerate(state["optimizer"]["moments"])), dict(enumerate(want["optimizer"]["moments"])))
    assert (state["optimizer"]["step"], state["optimizer"]["groups"], state["seen"]) == (seed, [{"betas": (0.9, seed)}], {seed})


def load(run, device="cpu", **options):
    dcp.load(state := state_of(0, device), storage_reader=Reader(run, **options))
    return state


def test_steps_are_saved_kept_and_found(tmp_path, device):
    with pytest.raises(FileNotFoundError):
        Reader(tmp_path)
    for step in range(1, 6):
        dcp.save(state_of(step, device), storage_writer=Writer(tmp_path, step, keep=2, keep_every=2))
    assert [s["step"] for s in json.loads(penstock_command("verify", tmp_path, "--json"))["steps"]] == [5, 4, 2]
    assert Reader(tmp_path).step == 5
    check(load(tmp_path, device), 5, device)
    check(load(tmp_path, device, step=2), 2, device)
    with pytest.raises(ValueError, match="no step 3"):
        Reader(tmp_path, step=3)
    assert_same({"w": load_file(tmp_path / "step-00000004")["model.head"]}, {"w": noise(5, 3, seed=4)})


def test_the_nesting_comes_back_without_a_template(tmp_path):
    dcp.save(state_of(7), storage_writer=Writer(tmp_path, 0))
    _load_state_dict(state := {}, Reader(tmp_path), planner=_EmptyStateDictLoadPlanner(), no_dist=True)
    check(state, 7)


def test_a_background_save_has_its_own_copy_and_reuses_it(tmp_path, device):
    addresses = set()
    for step in (1, 2, 3):
        state = state_of(step, device)
        saving = dcp.async_save(state, storage_writer=Writer(tmp_path, step))
        state["model"]["embed"].zero_()
        state["seen"].clear()
        saving.result()
        addresses.add(_snapshot._spare.data_ptr())
        check(load(tmp_path), step)
    assert len(addresses) == 1 and _snapshot._spare.is_pinned() == (device.type == "cuda")


def test_a_snapshot_in_use_is_not_overwritten(tmp_path):
    first, second = Writer(tmp_path, 1), Writer(tmp_path, 2)
    staged = first.stage(state_of(1))
    second.stage(state_of(2))
    check(staged, 1)


def test_another_type_is_converted(tmp_path, device):
    dcp.save({"w": torch.arange(6.0)}, storage_writer=Writer(tmp_path, 1))
    dcp.load(state := {"w": torch.zeros(6, dtype=torch.float16, device=device)}, storage_reader=Reader(tmp_path))
    assert state["w"].tolist() == [0, 1, 2, 3, 4, 5]


def test_saves_go_on_after_a_failure_and_a_deleted_folder(tmp_path):
    run = tmp_path / "run"
    dcp.save(state_of(1), storage_writer=Writer(run, 1))
    with pytest.raises(dcp.CheckpointException, match="complex128"):
        dcp.save({"c": torch.zeros(1, dtype=torch.complex128)}, storage_writer=Writer(run, 2))
    dcp.save(state_of(2), storage_writer=Writer(run, 2))
    shutil.rmtree(run)
    dcp.save(state_of(3), storage_writer=Writer(run, 1))
    check(load(run), 3)


def test_damage_is_not_taken_for_no_checkpoint(tmp_path):
    dcp.save({"w": noise(9)}, storage_writer=Writer(tmp_path, 1))
    (shard,) = tmp_path.glob("step-*/*.safetensors")
    flip_last_bit(shard)
    with pytest.raises(dcp.CheckpointException, match="is damaged"):
        dcp.load({"w": noise(9)}, storage_reader=Reader(tmp_path))
    shard.unlink()
    with pytest.raises(penstock.FormatError, match="missing"):
        Reader(tmp_path)


def test_saves_that_overlap_end_in_order(tmp_path):
    slow = {f"t{i}": noise(2, seed=i) for i in range(500)}
    savings = [dcp.async_save(state, storage_writer=Writer(tmp_path, n, keep=1)) for n, state in enumerate([slow, state_of(1)])]
    dcp.save(state_of(2), storage_writer=Writer(tmp_path, 2, keep=1))
    assert all(saving.result() for saving in savings)
    assert [path.name for path in tmp_path.glob("step-*")] == ["step-00000002"]
    check(load(tmp_path), 2)


def test_a_save_that_was_overtaken_deletes_nothing(tmp_path):
    early, late = Writer(tmp_path, 1, keep=1), Writer(tmp_path, 2, keep=1)
    dcp.save(state_of(2), storage_writer=late)
    with pytest.raises(dcp.CheckpointException, match="overtaken"):
        dcp.save(state_of(1), storage_writer=early)
    check(load(tmp_path), 2)


@pytest.mark.parametrize("folder", [".", "checkpoint-100", "step-00000100"])
def test_checkpoints_of_pytorch_are_not_taken_for_none(tmp_path, folder):
    dcp.save(state_of(1), checkpoint_id=tmp_path / folder)
    with pytest.raises(ValueError, match="FileSystemReader"):
        Reader(tmp_path)
