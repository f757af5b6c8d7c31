"""Has background saves run one after another, in the order in which the trainer started them."""

import threading

# How long an earlier save may take to reach its writer. It never does if its planner has failed.
_ARRIVAL_SECONDS = 30

_last: "Turn | None" = None


class Turn:
    """The place of one save. `in_background` says that async_save will give it a thread, which ends when the save does."""

    def __init__(self, in_background: bool) -> None:
        global _last
        self._before, _last = _last, self if in_background else None
        self._arrived = threading.Event()
        self._thread: threading.Thread | None = None

    def wait(self) -> None:
        """Is called by the thread that saves, before the first collective."""
        self._thread = threading.current_thread()
        self._arrived.set()
        before, self._before = self._before, None
        if (
            before
            and before._arrived.wait(_ARRIVAL_SECONDS)
            and before._thread not in (None, self._thread, threading.main_thread())
        ):
            assert before._thread
            before._thread.join()

    def give_up(self) -> None:
        """Is for a save that runs in another process, where PyTorch keeps the order."""
        self._arrived.set()
