"""Submitted work, and what it still owes to host arrays."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from numpy.lib.array_utils import byte_bounds

from seamline.backends.base import Mark
from seamline.errors import Timeout
from seamline.location import bad_argument, here
from seamline.plan.views import Array
from seamline.timeline import spans

_BACKLOG = 64


def wait_until(mark: Mark, timeout: float | None, what: str) -> None:
    if timeout is not None and not timeout >= 0:
        raise bad_argument(what, f"the timeout is {timeout!r}; give seconds, or None")
    if spans.current is None:
        is_reached = mark.wait(timeout)
    else:
        with spans.on_host(what, "wait"):
            is_reached = mark.wait(timeout)
    if not is_reached:
        raise timed_out(what, timeout)


def timed_out(what: str, timeout: float | None) -> Timeout:
    return Timeout(
        f"{what} at {here()}: not done after {timeout:g} s. The work goes on; wait again"
    )


class Work:
    """A submission to the device."""

    def __init__(
        self,
        mark: Mark | None,
        finish: Callable[[], Any],
        targets: Sequence[Array] = (),
    ) -> None:
        self._mark = mark
        self._finish: Callable[[], Any] | None = finish
        self._result: Any = None
        self._bounds = [byte_bounds(array) for array in targets]
        if targets:
            with _lock:
                _undelivered.append(self)
            while (oldest := _oldest()) and (len(_undelivered) > _BACKLOG or oldest.done()):
                oldest.wait()

    def done(self) -> bool:
        """Whether the work has finished. If so, its effects on the host are visible."""
        for work in (*self._predecessors(), self):
            if work._mark is not None and not work._mark.done():
                return False
        self.wait()
        return True

    def wait(self, timeout: float | None = None) -> Any:
        """Waits for the work and returns its result. Raises `Timeout` after `timeout` seconds."""
        for earlier in self._predecessors():
            earlier.wait(timeout)
        if (mark := self._mark) is not None:
            wait_until(mark, timeout, "wait")
        with _lock:
            if self._finish is not None:
                self._result = self._finish()
                self._finish = self._mark = None
                if self._bounds:
                    _undelivered.remove(self)
        return self._result

    def _predecessors(self) -> list[Work]:
        """Earlier submissions that write the same host memory, and so must deliver first."""
        with _lock:
            if self._finish is None or not self._bounds:
                return []
            earlier = list(_undelivered)[: _undelivered.index(self)]
        return [work for work in earlier if any(work._writes(*span) for span in self._bounds)]

    def _writes(self, start: int, stop: int) -> bool:
        return any(start < high and low < stop for low, high in self._bounds)


# One list for all devices, because they share the host's memory.
_undelivered: deque[Work] = deque()
_lock = threading.RLock()


def _oldest() -> Work | None:
    with _lock:
        return _undelivered[0] if _undelivered else None


def deliver(array: Array | None = None) -> None:
    """Completes the submissions that still have to write into `array`, or into any array."""
    if _undelivered:
        with _lock:
            pending = list(_undelivered)
        for work in pending:
            if array is None or work._writes(*byte_bounds(array)):
                work.wait()


def deliver_finished() -> None:
    if _undelivered:
        with _lock:
            pending = list(_undelivered)
        for work in pending:
            work.done()
