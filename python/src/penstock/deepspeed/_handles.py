"""aio_handle and gds_handle, with DeepSpeed's methods and return values."""

import atexit
import logging
import os
import stat
import threading
import weakref
from typing import Any

import torch

from penstock import _library, _tensors
from penstock.deepspeed import _pinned
from penstock.deepspeed._request import Request

Filename = str | os.PathLike[str]

_FAILED = -1
_SECTOR_BYTES = 512
_MAX_IN_FLIGHT = 4096  # of aio.Config, over all workers
_MAX_RUNNING = 64  # calls, each of which holds three descriptors

_log = logging.getLogger("penstock")

# The GPU tensors that are registered with cuFile, by address. As in DeepSpeed, all handles share them.
_registered: dict[int, tuple[torch.Tensor, _library.Object]] = {}


class aio_handle(_pinned.pin_handle):
    """Moves tensors to and from files. Any size, offset and address works.

    A call returns -1 if its file cannot be opened or is too short, and a transfer that fails raises.
    """

    _pins_for_gpus = True

    def __init__(
        self,
        block_size: int = 1 << 20,
        queue_depth: int = 128,
        single_submit: bool = False,
        overlap_events: bool = False,
        intra_op_parallelism: int = 1,
    ) -> None:
        if min(block_size, queue_depth, intra_op_parallelism) < 1:
            raise ValueError("block_size, queue_depth and intra_op_parallelism have to be at least 1")
        self._block_size, self._queue_depth, self._parallelism = block_size, queue_depth, intra_op_parallelism
        self._single_submit, self._overlap_events = bool(single_submit), bool(overlap_events)
        self._lock = threading.RLock()
        self._pending: list[Request] = []
        self._handle, self._owner = _library.Object(), os.getpid()
        config = {
            "BlockSize": max(block_size, _SECTOR_BYTES),
            "QueueDepth": min(queue_depth, max(_MAX_IN_FLIGHT // intra_op_parallelism, 1)),
            "Parallelism": intra_op_parallelism,
            "SingleSubmit": self._single_submit,
            "SequentialRequests": not overlap_events,
        }
        _library.call("new_handle", {"Object": self._handle.number, "Config": config})
        # Neither dropping the handle nor exiting may cancel a write. This runs at exit before the library's own finalizers.
        weakref.finalize(self, _finish_abandoned, self._owner, self._pending, self._handle).atexit = False
        atexit.unregister(_finish_all)
        atexit.register(_finish_all)
        _handles.add(self)

    def get_block_size(self) -> int:
        return self._block_size

    def get_queue_depth(self) -> int:
        return self._queue_depth

    def get_single_submit(self) -> bool:
        return self._single_submit

    def get_overlap_events(self) -> bool:
        return self._overlap_events

    def get_intra_op_parallelism(self) -> int:
        return self._parallelism

    def get_alignment(self) -> int:
        """Returns DeepSpeed's figure, by which its callers size their buffers."""
        return _SECTOR_BYTES * self._parallelism

    def read(self, buffer: torch.Tensor, filename: Filename, validate: bool, file_offset: int = 0) -> int:
        return self._alone(self._start(buffer, filename, file_offset, write=False, validate=validate))

    def write(self, buffer: torch.Tensor, filename: Filename, validate: bool, file_offset: int = 0) -> int:
        return self._alone(self._start(buffer, filename, file_offset, write=True, validate=validate))

    # One parameter is named async, which Python cannot declare.
    def pread(self, buffer: torch.Tensor, filename: Filename, validate: bool, *args: Any, **kwargs: Any) -> int:
        return self._parallel(buffer, filename, False, validate, *_async_and_offset(args, kwargs))

    def pwrite(self, buffer: torch.Tensor, filename: Filename, validate: bool, *args: Any, **kwargs: Any) -> int:
        return self._parallel(buffer, filename, True, validate, *_async_and_offset(args, kwargs))

    def sync_pread(self, buffer: torch.Tensor, filename: Filename, file_offset: int = 0) -> int:
        return self._parallel(buffer, filename, False, False, False, file_offset)

    def sync_pwrite(self, buffer: torch.Tensor, filename: Filename, file_offset: int = 0) -> int:
        return self._parallel(buffer, filename, True, False, False, file_offset)

    def async_pread(self, buffer: torch.Tensor, filename: Filename, file_offset: int = 0) -> int:
        return self._parallel(buffer, filename, False, False, True, file_offset)

    def async_pwrite(
        self, buffer: torch.Tensor, filename: Filename | int | None = None, file_offset: int = 0, *, fd: int | None = None
    ) -> int:
        if (file := fd if filename is None else filename) is None:
            raise TypeError("async_pwrite needs a filename or an fd")
        return self._parallel(buffer, file, True, False, True, file_offset)

    def wait(self) -> int:
        """Waits for every pending call, and returns how many there were. Once all have ended, it raises the first failure."""
        with self._lock:
            errors = [error for request in self._pending if (error := request.finish())]
            count = len(self._pending)
            self._pending.clear()
        if errors:
            raise errors[0]
        return count

    def _parallel(self, tensor: torch.Tensor, file: Filename | int, write: bool, validate: bool, later: bool, offset: int) -> int:
        with self._lock:
            if self._start(tensor, file, offset, write, validate, later) is None:
                return _FAILED
            return 0 if later else self.wait()

    def _alone(self, request: Request | None) -> int:
        """Ends a call that `wait` does not count."""
        if request is None:
            return _FAILED
        with self._lock:
            self._pending.remove(request)
            error = request.finish()
        if error:
            raise error
        return 0

    def _start(
        self, tensor: torch.Tensor, file: Filename | int, offset: int, write: bool, validate: bool, later: bool = False
    ) -> Request | None:
        if defect := _tensors.defect(tensor) or (
            None if write or _pinned.is_locked(tensor) or _tensors.writable(tensor) else "is read-only"
        ):
            raise ValueError(f"the tensor {defect}")
        if offset < 0:
            raise ValueError(f"file_offset is {offset}")
        name = f"descriptor {file}" if isinstance(file, int) else os.fsencode(file).decode(errors="replace")
        try:
            flags = os.O_WRONLY | os.O_CREAT if write else os.O_RDONLY
            own = os.dup(file) if isinstance(file, int) else os.open(file, flags | os.O_NONBLOCK, 0o600)
        except OSError as error:
            _log.error("cannot open %s: %s", name, error.strerror)
            return None
        request = Request(tensor, own, name, offset, write, validate)
        status = request.status
        if not write and stat.S_ISREG(status.st_mode) and status.st_size < request.end:
            _log.error("cannot read %d bytes at %d of %s, which has %d", tensor.nbytes, offset, name, status.st_size)
            return None
        with self._lock:
            # DeepSpeed's workers take calls in order, so a later one sees what an earlier one did.
            for age, other in enumerate(reversed(self._pending[-_MAX_RUNNING:]), 1):
                if age == _MAX_RUNNING or request.conflicts_with(other):
                    other.finish()  # `wait` reports its failure
            request.memory = self._memory_for(tensor, write, later)
            _tensors.wait_for_streams([request.memory.device])
            self._pending.append(request)
            request.begin(self._handle.number, _registration_of(request.memory), later)
        return request

    def _memory_for(self, tensor: torch.Tensor, write: bool, later: bool) -> torch.Tensor:
        """Returns the tensor, or else a plain one to move in its place."""
        plain = tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg() and _tensors.reachable(tensor.device)
        # DeepSpeed copies a source that is not pinned, so its callers may change one as soon as the call has returned.
        if plain and not (write and later and not self._writes_in_place(tensor)):
            return tensor
        copy = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=tensor.is_cuda)
        return copy.copy_(tensor.detach()) if write else copy

    def _writes_in_place(self, tensor: torch.Tensor) -> bool:
        return _pinned.is_pinned(tensor)


class gds_handle(aio_handle):
    """An aio_handle that writes GPU tensors from where they are: by DMA where there is GPUDirect Storage, and else staged."""

    def get_alignment(self) -> int:
        return _SECTOR_BYTES

    def new_pinned_device_tensor(self, num_elem: int, example_tenosr: torch.Tensor) -> torch.Tensor:
        tensor = torch.empty(num_elem, dtype=example_tenosr.dtype, device="cuda")
        self.pin_device_tensor(tensor)
        return tensor

    def pin_device_tensor(self, tensor: torch.Tensor) -> bool:
        """Registers it with cuFile, if that is in use, and keeps it alive until it is unpinned."""
        if not tensor.is_cuda or not tensor.is_contiguous() or _tensors.defect(tensor):
            raise ValueError("only a contiguous tensor on a GPU can be pinned")
        if tensor.numel() and not _registration_of(tensor):
            registration = _library.Object()
            _library.call("register", {"Object": registration.number, **_tensors.memory(tensor)}, tensor)
            _registered[tensor.data_ptr()] = (tensor.detach(), registration)
        return True

    def unpin_device_tensor(self, tensor: torch.Tensor) -> bool:
        if found := _registered.pop(tensor.data_ptr(), None):
            with self._lock:
                for request in self._pending:
                    request.finish()  # `wait` reports its failure
            found[1].close()
        return True

    def free_pinned_device_tensor(self, tensor: torch.Tensor) -> bool:
        return self.unpin_device_tensor(tensor)

    def _writes_in_place(self, tensor: torch.Tensor) -> bool:
        return tensor.is_cuda or super()._writes_in_place(tensor)


_handles: "weakref.WeakSet[aio_handle]" = weakref.WeakSet()


def _finish_abandoned(owner: int, pending: list[Request], _handle: _library.Object) -> None:
    for request in pending if owner == os.getpid() else []:
        if error := request.finish():
            _log.error("a transfer that nobody waited for has failed: %s", error)


def _finish_all() -> None:
    for handle in list(_handles):
        _finish_abandoned(handle._owner, handle._pending, handle._handle)


def _registration_of(tensor: torch.Tensor) -> int:
    if tensor.is_cuda:
        for start, (whole, registration) in list(_registered.items()):
            if start <= tensor.data_ptr() <= start + whole.nbytes - tensor.nbytes:
                return registration.number
    return 0


def _async_and_offset(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[bool, int]:
    def bind(later: bool, file_offset: int = 0) -> tuple[bool, int]:
        return later, file_offset

    return bind(*args, **{"later" if name == "async" else name: value for name, value in kwargs.items()})
