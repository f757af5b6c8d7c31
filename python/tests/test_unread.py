import gc
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
import torch
from support import flip_last_bit
from torch.utils._python_dispatch import TorchDispatchMode

import penstock
from penstock import _reader
from penstock._source import Source
from penstock._unread import Unread, copies_in_background
from penstock.torch import save_file

STORED = {
    "matrix": torch.arange(48.0).view(6, 8),
    "cube": torch.arange(120.0).view(4, 1, 5, 6) + 100,
    "row": torch.arange(7.0) + 300,
    "scalar": torch.tensor(5.0),
    "empty": torch.empty(0, 3),
}


@pytest.fixture
def unread(path):
    save_file(STORED, path)
    source = Source(path)
    return lambda name: Unread.of(source, source.entries[name])


@pytest.fixture
def reads(monkeypatch):
    """The shape of each read, and whether it went into the caller's memory."""
    seen, enqueue = [], _reader.Reader._enqueue

    def note(self, ticket, *rest):
        seen.append((ticket.shape, ticket.tensor is not None))
        return enqueue(self, ticket, *rest)

    monkeypatch.setattr(_reader.Reader, "_enqueue", note)
    return seen


def some_view(tensor, draw):
    if not tensor.dim() or not tensor.numel():
        return lambda t: t[None]
    dim, other = draw.randrange(tensor.dim()), draw.randrange(tensor.dim())
    start = draw.randrange(tensor.size(dim))
    length = draw.randint(0 if draw.random() < 0.1 else 1, tensor.size(dim) - start)
    return draw.choice([
        lambda t: t.narrow(dim, start, length),
        lambda t: t.narrow(dim - t.dim(), start, length),
        lambda t: t.select(dim, start),
        lambda t: t.transpose(dim, other),
        lambda t: t.chunk(2, dim)[-1],
        lambda t: t[::2],
        lambda t: t.reshape(-1),
        lambda t: t.reshape(-1, t.size(0)),
        lambda t: t.contiguous().view(torch.int16),
        lambda t: t.unsqueeze(dim).expand(*t.shape[:dim], 2, *t.shape[dim:]),
        lambda t: t.unfold(dim, length or 1, 1),
        lambda t: t.squeeze().data,
    ])  # fmt: skip


@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize("background", [False, True])
def test_any_view_has_the_values_of_an_ordinary_one(unread, device, inference, background):
    draw, copies = random.Random(1), []
    with torch.inference_mode(inference), copies_in_background(1000) if background else nullcontext():
        for _ in range(300):
            name = draw.choice(list(STORED))
            want, got = STORED[name], unread(name)
            for _ in range(draw.randint(0, 4)):
                view = some_view(want, draw)
                try:
                    want = view(want)
                except RuntimeError:
                    continue
                got = view(got)
            dtype = draw.choice([want.dtype, torch.float64])
            into = torch.full((*want.shape, 2), -1, dtype=dtype, device=device)[..., 0]
            into = into.contiguous() if draw.random() < 0.7 else into
            copies.append((into.copy_(got), want.to(device, dtype)))
            assert torch.equal(got.clone(), want)
    assert all(torch.equal(got, want) for got, want in copies)


def test_a_rank_reads_only_its_parts_and_into_its_parameters(unread, device, reads):
    fused, columns = torch.zeros(2, 3, 8, device=device), torch.nn.Parameter(torch.zeros(4, 6, device=device))
    with copies_in_background(1000):
        for half in range(2):
            fused[half].copy_(unread("matrix").narrow(0, 3 - 3 * half, 3))
        columns.data.copy_(unread("matrix").t().chunk(2)[1])
        assert unread("cube").shape == (4, 1, 5, 6) and unread("row")[2:4].sum().item() == 605
    assert reads == [((3, 8), True), ((3, 8), True), ((6, 4), True), ((2,), False)]
    assert torch.equal(fused.cpu().view(6, 8), STORED["matrix"].roll(3, 0))
    assert torch.equal(columns.cpu(), STORED["matrix"].t()[4:])


def test_a_copy_is_waited_for_only_by_what_uses_its_memory(unread, device, monkeypatch):
    taken, take = [], _reader.Reader.take
    monkeypatch.setattr(_reader.Reader, "take", lambda self, ticket: taken.append(ticket) or take(self, ticket))
    into = torch.zeros(5, 7, device=device)
    uses = [
        lambda row: row.mul_(2),
        lambda row: torch.cat(tensors=[row, row]),
        lambda row: row.data_ptr(),
        lambda row: row[[0, 1]],
        lambda row: row[6:].copy_(unread("row")[:1]),
    ]
    with copies_in_background(1000):
        for i, use in enumerate(uses):
            into[i].copy_(unread("row"))
            into[i + 1 :].zero_()
            assert len(taken) == i and into.narrow(0, i, 1).shape == (1, 7)
            use(into[i])
            assert len(taken) == i + 1
    row = STORED["row"]
    assert torch.equal(into.cpu(), torch.stack([2 * row, row, row, row, torch.cat([row[:6], row[:1]])]))


def test_a_change_is_seen_through_every_view(unread):
    got, want = unread("matrix"), STORED["matrix"].clone()
    earlier = got[1:3]
    for tensor in (got, want):
        tensor[1].mul_(3)
        tensor[:, 0] = -1
        torch.neg(tensor[2], out=tensor[2])
        tensor.numpy()[2, 5] = 77
    with copies_in_background(1000):
        into = torch.zeros(2, 8).copy_(earlier)
    assert torch.equal(into, want[1:3]) and got.tolist() == want.tolist()


def test_a_tensor_may_be_kept_or_given_to_another_thread(unread):
    parameter, into = torch.nn.Parameter(torch.empty(0)), torch.zeros(7)
    with copies_in_background(1000), ThreadPoolExecutor() as pool:
        kept = unread("matrix")[2]
        parameter.data = unread("row")
        pool.submit(into.copy_, unread("row")).result()
    assert torch.equal(kept, STORED["matrix"][2]) and torch.equal(parameter, STORED["row"]) and torch.equal(into, STORED["row"])
    with pytest.raises(NotImplementedError, match="has not read yet"):
        kept.unsqueeze_(0)


def test_a_copy_keeps_its_files_open(path):
    save_file(STORED, path)
    source, into = Source(path), torch.zeros(7)
    with copies_in_background(1000):
        into.copy_(Unread.of(source, source.entries["row"]))
        del source
        gc.collect()
    assert torch.equal(into, STORED["row"])


def test_a_dispatch_mode_sees_each_copy(unread, reads):
    class Counter(TorchDispatchMode):
        elements = 0

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            self.elements += args[0].numel() if func is torch.ops.aten.copy_.default else 0
            return func(*args, **kwargs or {})

    into = torch.zeros(7)
    with copies_in_background(1000), Counter() as counter:
        torch.empty(6, 8, device="meta").copy_(unread("matrix"))
        into.copy_(unread("row"))
    assert counter.elements == 48 + 7 and reads == [((7,), True)] and torch.equal(into, STORED["row"])


def test_memory_that_pytorch_did_not_allocate_is_filled_by_pytorch(unread, reads):
    into = torch.frombuffer(bytearray(28), dtype=torch.float32)
    with copies_in_background(1000):
        into.copy_(unread("row"))
    assert reads == [((7,), False)] and torch.equal(into, STORED["row"])


def test_damage_fails_the_load_even_if_the_loader_swallows_the_error(path, device):
    save_file({"row": STORED["row"]}, path)
    flip_last_bit(path)
    source, into = Source(path), torch.zeros(7, device=device)
    with pytest.raises(ValueError, match="has ended"), copies_in_background(1000):
        into.copy_(Unread.of(source, source.entries["row"]))
        with pytest.raises(penstock.ChecksumError):
            into.sum()
