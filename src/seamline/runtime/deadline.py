"""One time limit for all the waits that a call makes."""

from __future__ import annotations

from numbers import Real
from time import perf_counter

from seamline.backends.base import Mark
from seamline.errors import Timeout
from seamline.location import bad_argument, here
from seamline.timeline import spans


def _seconds(what: str, timeout: object) -> float:
    if not isinstance(timeout, Real) or not float(timeout) >= 0:
        raise bad_argument(what, f"the timeout is {timeout!r}; give seconds, or None")
    return float(timeout)


class Deadline:
    __slots__ = ("_end", "_what", "timeout")

    def __init__(self, what: str, timeout: float | None = None) -> None:
        self._what = what
        self.timeout = timeout
        if timeout is not None:
            self._end = perf_counter() + _seconds(what, timeout)

    def left(self) -> float | None:
        return None if self.timeout is None else max(self._end - perf_counter(), 0)

    def wait_for(self, mark: Mark) -> None:
        left = None if self.timeout is None else self.left()
        if spans.current is None:
            is_reached = mark.wait(left)
        else:
            with spans.on_host(self._what, "wait"):
                is_reached = mark.wait(left)
        if not is_reached:
            raise self.missed()

    def missed(self) -> Timeout:
        return Timeout(
            f"{self._what} at {here()}: not done after {self.timeout} s. "
            "The work goes on; wait again"
        )
