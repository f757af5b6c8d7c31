"""Calls into the Go library, whose side is in python/libpenstock."""

import base64
import ctypes
import itertools
import json
import os
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from penstock._errors import exception

Address = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_PATH = Path(__file__).parent / "native" / "libpenstock.so"
# Python handles Ctrl-C only between calls.
_WAIT_MILLISECONDS = 20

_numbers = itertools.count(1)
_lock = threading.Lock()
_loaded: ctypes.CDLL | None = None
_owner = 0  # the process that loaded it
_environment: dict[Any, Any] | None = None  # as Go last got it


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()  # the thread that held it does not exist in the child


os.register_at_fork(after_in_child=_renew_lock)


def _load() -> ctypes.CDLL:
    library = ctypes.CDLL(str(_PATH))  # whose calls release the GIL
    number, text = ctypes.c_int64, ctypes.c_char_p
    signatures: dict[str, tuple[Any, list[Any]]] = {
        "start": (None, [number, text, text, number, ctypes.c_bool]),
        "wait": (number, [number, number]),
        "progress": (number, [number]),
        "end": (None, [number, text, number]),
        "drop": (None, [number]),
        "set_environment": (None, [text, number]),
    }
    for name, (result, arguments) in signatures.items():
        function = getattr(library, "penstock_" + name)
        function.restype, function.argtypes = result, arguments
    return library


def _library() -> ctypes.CDLL:
    """Returns the library, which it loads at first use."""
    global _loaded, _owner
    if _owner not in (0, os.getpid()):
        raise RuntimeError(
            "Penstock cannot run in a process that was forked after its parent had used Penstock, because a fork copies none of "
            "its threads. Start the process with 'spawn', as in DataLoader(..., multiprocessing_context='spawn')."
        )
    if _loaded is None:
        with _lock:
            if _loaded is None:
                _owner = os.getpid()
                _loaded = _load()
    return _loaded


def _send_environment(library: ctypes.CDLL) -> None:
    """Gives Go what os.environ holds now, if that has changed."""
    global _environment
    now = getattr(os.environ, "_data", os.environ)  # comparing the plain dict behind it takes a fiftieth of the time
    if now != _environment:
        with _lock:
            now = dict(now)
            pairs = b"".join(os.fsencode(name) + b"=" + os.fsencode(value) + b"\0" for name, value in now.items())
            library.penstock_set_environment(pairs, len(pairs))
            _environment = now


def _end(job: int, _held: object) -> None:
    if _loaded and _owner == os.getpid():
        _loaded.penstock_end(job, None, 0)


def _drop(number: int) -> None:
    if _loaded and _owner == os.getpid():
        _loaded.penstock_drop(number)


def encode_address(address: Address) -> str:
    """Returns a path or URL as Go decodes a []byte, because a path need not be UTF-8."""
    encoded = os.fsencode(address)
    if b"\0" in encoded:
        raise ValueError("embedded null byte")
    return base64.b64encode(encoded).decode()


class Job:
    """One call that runs in the background.

    It keeps `held`, the tensors whose addresses the request has, alive until Go has finished with them. A job that is
    garbage collected, or is running when Python exits, is cancelled and awaited.
    """

    def __init__(self, held: object = None) -> None:
        self._number = next(_numbers)
        self._finalizer = weakref.finalize(self, _end, self._number, held)

    def start(self, name: str, request: object, brief: bool = False) -> None:
        """A brief call has ended when this returns, so Ctrl-C waits for it."""
        encoded = json.dumps(request, ensure_ascii=False, check_circular=False).encode()
        library = _library()
        _send_environment(library)
        library.penstock_start(self._number, name.encode(), encoded, len(encoded), brief)

    def done(self) -> bool:
        return bool(_library().penstock_wait(self._number, 0) >= 0)

    def moved(self) -> int:
        """Returns the bytes that the call has moved so far."""
        return int(_library().penstock_progress(self._number))

    def result(self, meanwhile: Callable[[], None] | None = None) -> Any:
        """Waits for the call, and returns its result or raises its error. However it ends, so has the job."""
        try:
            library = _library()
            while (length := library.penstock_wait(self._number, _WAIT_MILLISECONDS)) < 0:
                if meanwhile:
                    meanwhile()
            buffer = ctypes.create_string_buffer(length)
            library.penstock_end(self._number, buffer, length)
        finally:
            self.cancel()
        answer = json.loads(buffer.raw)
        if "error" in answer:
            raise exception(answer["error"])
        return answer["result"]

    def cancel(self) -> None:
        """Ends the call, and returns when it touches no memory."""
        _end(self._number, None)
        self._finalizer.detach()  # only now, so that a second Ctrl-C cannot release the tensors early


def call(name: str, request: object, held: object = None) -> Any:
    """Makes one call, and returns its result. Ctrl-C cancels it."""
    job = Job(held)
    try:
        job.start(name, request)
        return job.result()
    finally:
        job.cancel()


class Object:
    """The number under which Go keeps something between calls. It is closed at the latest when this is collected."""

    def __init__(self) -> None:
        self.number = next(_numbers)
        self._finalizer = weakref.finalize(self, _drop, self.number)

    @property
    def closed(self) -> bool:
        return not self._finalizer.alive

    def close(self) -> None:
        """Waits for the calls that use it, and closes it. In a forked child it leaves the parent's object alone."""
        if _owner == os.getpid() and not self.closed:
            call("close", {"Object": self.number})
        self._finalizer.detach()
