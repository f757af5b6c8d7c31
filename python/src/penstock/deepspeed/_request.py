"""One read or write of a handle."""

import os
import weakref

import torch

from penstock import _library, _tensors

_BRIEF_BYTES = 1 << 20  # which a disk moves in about a millisecond


class Request:
    """Takes over `file`, a descriptor, and keeps the tensor alive for as long as the library uses it."""

    def __init__(self, tensor: torch.Tensor, file: int, name: str, offset: int, write: bool, validate: bool) -> None:
        self._close = weakref.finalize(self, os.close, file)
        self._file, self._name, self._validate = file, name, validate
        self.tensor, self.write, self.start, self.end = tensor, write, offset, offset + tensor.nbytes
        self.status = os.fstat(file)
        self._first, self._last = tensor.data_ptr(), tensor.data_ptr() + _tensors.span(tensor)
        self.memory = tensor  # what the library moves: the tensor, or a plain copy of it
        self._job: _library.Job | None = None
        self._error: Exception | None = None

    def conflicts_with(self, earlier: "Request") -> bool:
        """Whether one of the two changes bytes that the other uses, in a file or in memory."""
        if (self.write or earlier.write) and os.path.samestat(self.status, earlier.status):
            if earlier.start < self.end and self.start < earlier.end:
                return True
        return not (self.write and earlier.write) and earlier._first < self._last and self._first < earlier._last

    def begin(self, handle: int, within: int, later: bool) -> None:
        brief = not later and self.memory.is_cpu and 0 < self.memory.nbytes <= _BRIEF_BYTES
        self._job = _library.Job((self.memory, self))
        request = {
            "Handle": handle,
            "Within": within,
            "File": self._file,
            "Name": self._name,
            "Offset": self.start,
            "Write": self.write,
            "Brief": brief,
        }
        self._job.start("transfer", request | _tensors.memory(self.memory), brief)

    def finish(self) -> Exception | None:
        """Waits for the request, and returns why it failed. After Ctrl-C it has been cancelled, and has failed too."""
        job, self._job = self._job, None
        if job is not None:
            self._error = InterruptedError(f"the transfer of {self._name} was interrupted")
            try:
                job.result()
                self._deliver()
                self._error = None
            except Exception as error:
                self._error = error
            finally:
                self._close()
        return self._error

    def _deliver(self) -> None:
        if self._validate:
            moved = self.memory.cpu()
            with open(f"/proc/self/fd/{self._file}", "rb") as file:
                file.seek(self.start)
                if file.read(moved.nbytes) != _tensors.as_bytes(moved):
                    raise OSError(f"{self._name} differs from the tensor after the transfer")
        if not self.write and self.memory is not self.tensor:
            with torch.inference_mode():  # the one mode in which every kind of tensor may be written
                self.tensor.copy_(self.memory)
