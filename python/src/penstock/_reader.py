"""Has PyTorch allocate tensors while the library fills the earlier ones.

The library never calls back into Python, so tensors go to it in batches. Every way to load goes through here.
"""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import torch

from penstock import _library, _tensors
from penstock._progress import Progress
from penstock._source import Box, Entry

# The first batch is small, so that the link starts early. Each is twice the last.
_FIRST_BATCH_BYTES = 256 << 20
_MAX_BATCH_BYTES = 1 << 30
_MAX_BATCH_PIECES = 4096
_MAX_RUNNING = 3

# Conversions go through scratch tensors, which together stay below a fortieth of the result, within these limits.
_SCRATCH_SHARE = 40
_MIN_SCRATCH_BYTES = 3 << 20
_MAX_SCRATCH_BYTES = 768 << 20

# PyTorch asks the driver for only 20 MiB at a time for tensors of these sizes, which a model's experts have.
_POOLED_BYTES = range(1 << 20, 10 << 20)
_RESERVED_BYTES = 256 << 20

_CPU = torch.device("cpu")


@dataclass(slots=True, eq=False)
class Ticket:
    """A tensor that has been asked for."""

    entry: Entry
    shape: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device
    tensor: torch.Tensor | None  # the caller's own, or else allocated with the first piece
    unfinished: int = 0  # pieces
    allocated_bytes: int = 0


@dataclass(slots=True)
class _Piece:
    """One read: all of a ticket, or as much of it as fits a scratch tensor."""

    ticket: Ticket
    origin: tuple[int, ...] | None  # of the ticket within the stored tensor; None for the whole
    size: int  # in the file
    within: Box | None = None  # the part of the ticket, if it goes through scratch
    scratch: torch.Tensor | None = None


class Reader:
    """Fills tensors in the order in which they are added. Leaving its `with` block stops every read.

    `total_bytes` is about how much will be added. `ahead_bytes` bounds the tensors that are allocated and not yet taken.
    `at_once` holds the reads back until the first `take`, because only a load of a whole remote file can check its hash.
    """

    def __init__(self, total_bytes: int, *, ahead_bytes: float = math.inf, at_once: bool = False, quiet: bool = False) -> None:
        self._quiet = quiet or ahead_bytes != math.inf  # with a bound, the caller's loop sets the pace, and may print
        self._scratch_bytes = min(max(total_bytes // _SCRATCH_SHARE, _MIN_SCRATCH_BYTES), _MAX_SCRATCH_BYTES) // _MAX_RUNNING
        self._ahead_bytes = ahead_bytes
        self._max_batch_bytes = math.inf if at_once else min(_MAX_BATCH_BYTES, ahead_bytes / _MAX_RUNNING)
        self._batch_bytes = math.inf if at_once else min(_FIRST_BATCH_BYTES, self._max_batch_bytes)
        self._max_batch_pieces = math.inf if at_once else _MAX_BATCH_PIECES
        self._waiting: deque[_Piece] = deque()
        self._running: deque[tuple[_library.Job, list[_Piece]]] = deque()
        self._added = self._started = self._finished = self._untaken = 0  # bytes
        self._progress = Progress()

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *_: object) -> None:
        while self._running:
            self._running[-1][0].cancel()
            self._running.pop()
        self._waiting.clear()
        self._progress.clear()

    def add(self, entry: Entry, device: torch.device, dtype: torch.dtype | None = None, box: Box | None = None) -> Ticket:
        """Asks for a stored tensor, or a box of it, as a new tensor."""
        ticket = Ticket(entry, box.shape if box else entry.shape, dtype or entry.dtype, device, None)
        return self._enqueue(ticket, box, ticket.dtype == entry.dtype)

    def add_into(self, entry: Entry, tensor: torch.Tensor, box: Box | None = None) -> Ticket:
        """Asks for it in a tensor of the right shape, which no kernel is using."""
        plain = tensor.dtype == entry.dtype and tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()
        return self._enqueue(Ticket(entry, tuple(tensor.shape), tensor.dtype, tensor.device, tensor), box, plain)

    def take(self, ticket: Ticket) -> torch.Tensor:
        """Waits for a tensor, and keeps no reference to it."""
        while ticket.unfinished:
            self._start_batches()
            self._finish_oldest()
        tensor, ticket.tensor = ticket.tensor, None
        assert tensor is not None, "a ticket is taken once"
        self._untaken -= ticket.allocated_bytes
        if self._waiting and self._untaken + self._batch_bytes <= self._ahead_bytes:
            self._advance()
        return tensor

    def _enqueue(self, ticket: Ticket, box: Box | None, plain: bool) -> Ticket:
        origin, itemsize = box.start if box else None, ticket.entry.dtype.itemsize
        size = math.prod(ticket.shape) * itemsize
        if plain and _tensors.reachable(ticket.device):
            self._waiting.append(_Piece(ticket, origin, size))
            ticket.unfinished = 1
        else:
            zeros = (0,) * len(ticket.shape)
            divisible = len(ticket.shape) - ticket.entry.packed
            for part in _divide(Box(zeros, ticket.shape), self._scratch_bytes // itemsize, 0, divisible):
                self._waiting.append(_Piece(ticket, origin or zeros, math.prod(part.shape) * itemsize, part))
                ticket.unfinished += 1
        self._added += size
        if self._added - self._started >= self._batch_bytes and self._ahead_bytes == math.inf:
            self._advance(limit=1)
        return ticket

    def _advance(self, limit: int = _MAX_RUNNING) -> None:
        """Keeps the library busy, without waiting for it."""
        while self._running and self._running[0][0].done():
            self._finish_oldest()
        self._start_batches(limit)

    def _start_batches(self, limit: int = _MAX_RUNNING) -> None:
        for _ in range(min(limit, _MAX_RUNNING - len(self._running))):
            if not (pieces := self._next_batch()):
                return
            reads = [self._place(piece) for piece in pieces]
            _tensors.wait_for_streams(piece.ticket.device for piece in pieces)
            job = _library.Job([(piece.ticket.tensor, piece.scratch) for piece in pieces])
            self._running.append((job, pieces))  # first, so that __exit__ finds it wherever Ctrl-C strikes
            job.start("load", reads)
            self._batch_bytes = min(2 * self._batch_bytes, self._max_batch_bytes)

    def _next_batch(self) -> list[_Piece]:
        pieces: list[_Piece] = []
        size = scratch = 0
        while self._waiting and size < self._batch_bytes and len(pieces) < self._max_batch_pieces:
            piece, ticket = self._waiting[0], self._waiting[0].ticket
            scratch += piece.size if piece.within else 0
            if pieces and scratch > self._scratch_bytes:
                break
            if ticket.tensor is None:
                need = math.prod(ticket.shape) * ticket.dtype.itemsize
                if self._untaken and self._untaken + need > self._ahead_bytes:
                    break
                ticket.tensor = _tensors.allocate(ticket.entry.name, ticket.shape, ticket.dtype, ticket.device)
                ticket.allocated_bytes = need
                self._untaken += need
            pieces.append(self._waiting.popleft())
            size += piece.size
        self._started += size
        return pieces

    def _place(self, piece: _Piece) -> dict[str, object]:
        """Returns the request for a piece, after allocating its scratch tensor if it needs one."""
        ticket, entry = piece.ticket, piece.ticket.entry
        into, start, shape = ticket.tensor, piece.origin, ticket.shape
        if piece.within and start is not None:
            start, shape = tuple(map(sum, zip(start, piece.within.start, strict=True))), piece.within.shape
            device = ticket.device if _tensors.reachable(ticket.device) else _CPU
            into = piece.scratch = _tensors.allocate(entry.name, shape, entry.dtype, device)
        assert into is not None
        read: dict[str, object] = {"Object": entry.source, "Name": entry.name, **_tensors.memory(into)}
        if start is not None:
            read["Start"], read["Shape"] = entry.stored_box(Box(start, shape))
        return read

    def _finish_oldest(self) -> None:
        job, pieces = self._running[0]
        job.result(self._show_progress)
        self._running.popleft()
        for piece in pieces:
            if piece.within:
                _convert(piece)
            piece.ticket.unfinished -= 1
            self._finished += piece.size
        _tensors.wait_for_streams(piece.ticket.device for piece in pieces if piece.within)
        self._show_progress()

    def _show_progress(self) -> None:
        if not self._quiet:
            self._progress.show(self._finished + sum(job.moved() for job, _ in self._running), self._added)


def _convert(piece: _Piece) -> None:
    scratch, piece.scratch = piece.scratch, None
    assert piece.within and piece.ticket.tensor is not None and scratch is not None
    index = tuple(slice(start, start + n) for start, n in zip(*piece.within, strict=True))
    with torch.inference_mode():  # the one mode in which every kind of tensor may be written
        piece.ticket.tensor[index].copy_(scratch)


def _divide(box: Box, max_elements: int, dim: int, divisible: int) -> Iterator[Box]:
    """Cuts a box into parts of at most max_elements, along dimensions from dim up to divisible."""
    elements = math.prod(box.shape)
    if elements <= max_elements or dim >= divisible:
        yield box
        return
    length = box.shape[dim]
    step = max(max_elements // (elements // length), 1)
    for at in range(0, length, step):
        start = (*box.start[:dim], at, *box.start[dim + 1 :])
        shape = (*box.shape[:dim], min(step, length - at), *box.shape[dim + 1 :])
        yield from _divide(Box(start, shape), max_elements, dim + 1, divisible)


def bytes_of(entry: Entry) -> int:
    elements, size = entry.block
    return math.prod(entry.stored_shape) // elements * size


def read_all(entries: list[Entry], device: torch.device, at_once: bool) -> dict[str, torch.Tensor]:
    total = sum(sizes := [bytes_of(entry) for entry in entries])
    if device.type == "cpu":
        _tensors.check_host_room(total)
    elif device.type == "cuda":
        _reserve(sum(size for size in sizes if size in _POOLED_BYTES), device)
    with Reader(total, at_once=at_once) as reader:
        tickets = [reader.add(entry, device) for entry in entries]
        return {ticket.entry.name: reader.take(ticket) for ticket in tickets}


def _reserve(size: int, device: torch.device) -> None:
    """Puts large blocks into PyTorch's cache, as transformers does, because each call of the driver would hold up the copies."""
    with suppress(torch.cuda.OutOfMemoryError):  # the tensors may yet fit in smaller blocks
        _ = [torch.empty(_RESERVED_BYTES, dtype=torch.uint8, device=device) for _ in range(size // _RESERVED_BYTES)]


def read_one(entry: Entry, device: torch.device, box: Box | None = None) -> torch.Tensor:
    with Reader(bytes_of(entry)) as reader:
        return reader.take(reader.add(entry, device, box=box))
