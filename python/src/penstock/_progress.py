"""One line of progress on a terminal."""

import os
import sys
import time

_QUIET_SECONDS = 1.0  # a load that ends by then shows nothing
_REDRAW_SECONDS = 0.2


class Progress:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._next = self._began + _QUIET_SECONDS
        self._drawn = False

    def show(self, done: int, total: int) -> None:
        now = time.monotonic()
        if now >= self._next and _wanted():
            self._next, self._drawn = now + _REDRAW_SECONDS, True
            rate = done / 1e9 / (now - self._began)
            _draw(f"Loading: {done * 100 // max(total, 1)}% of {total / 1e9:.2f} GB, {rate:.2f} GB/s")

    def clear(self) -> None:
        if self._drawn:
            self._drawn = False
            _draw("")


def _wanted() -> bool:
    """The ranks of a job share a terminal, so only the first of a node draws."""
    env = os.environ
    if env.get("PENSTOCK_PROGRESS") == "0" or env.get("TERM") == "dumb" or env.get("LOCAL_RANK", "0") != "0":
        return False
    return bool(getattr(sys.stderr, "isatty", bool)())


def _draw(line: str) -> None:
    print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
