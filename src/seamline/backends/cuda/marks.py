"""Marks on CUDA: pooled events, which the host polls."""

from __future__ import annotations

from time import perf_counter, sleep
from typing import Any

from cuda.bindings import driver as cu

from seamline.backends.base import Mark
from seamline.backends.cuda.api import Context, Status, call, failure

# The driver's own wait spins too, but has no time limit and holds off Ctrl-C. Past this long, naps
# of a hundredth of the time so far free the processor and add little to the wait.
_SPINNING = 5e-3
_LONGEST_NAP = 1e-3


class EventPool:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.spare: list[Any] = []

    def take(self) -> CudaMark:
        """A mark whose event is yet to be recorded. The context must be current."""
        if self.spare:
            return CudaMark(self, self.spare.pop())
        return CudaMark(self, call(cu.cuEventCreate, cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))


class CudaMark(Mark):
    __slots__ = ("_pool", "event")

    def __init__(self, pool: EventPool, event: Any) -> None:
        self._pool = pool
        self.event = event

    def __del__(self) -> None:
        self._pool.spare.append(self.event)

    def done(self) -> bool:
        with self._pool.context:
            return self._query()

    def _query(self) -> bool:
        (status,) = cu.cuEventQuery(self.event)
        if status and status != Status.CUDA_ERROR_NOT_READY:
            raise failure("waiting for queued work", status)
        return not status

    def wait(self, timeout: float | None = None) -> bool:
        started = perf_counter()
        with self._pool.context:
            while not self._query():
                waited = perf_counter() - started
                if timeout is not None and waited >= timeout:
                    return False
                if waited > _SPINNING:
                    sleep(min(waited / 100, _LONGEST_NAP))
        return True
