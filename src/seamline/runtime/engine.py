"""The queues of one device, and the order between them.

Nearly everything runs on the *main* queue, where program order needs no bookkeeping. Work on
another queue is *detached*: it starts after the main queue's present end, and stays listed with
the byte ranges that it touches until it is done. Later work waits for it only if they conflict.
"""

from __future__ import annotations

import atexit
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias

from seamline.backends.base import Backend, Mark, Memory, Queue
from seamline.errors import Error, OutOfMemory
from seamline.kernels.signature import Access
from seamline.location import cannot_record, here
from seamline.runtime.allocator import Allocator, StagingPool, Storage
from seamline.runtime.context import InSeam, context
from seamline.runtime.work import deliver_finished, timed_out, wait_until

# The host may run this many windows, of this many commands, ahead of the device.
_WINDOW = 2048
_WINDOWS = 8
_MAX_DETACHED = 64
_PATIENCE_AT_EXIT = 10  # seconds

Footprint: TypeAlias = dict[Memory, list[tuple[int, int, bool]]]  # start, stop, writes


def conflict(a: Footprint, b: Footprint) -> bool:
    return any(
        (writes or other_writes) and start < other_stop and other_start < stop
        for memory in a.keys() & b.keys()
        for start, stop, writes in a[memory]
        for other_start, other_stop, other_writes in b[memory]
    )


class Detached(Protocol):
    """Work that is not on the main queue."""

    @property
    def mark(self) -> Mark | None:
        """Its end on the device, if it runs there."""

    @property
    def footprint(self) -> Footprint | None:
        """None if all later work must wait for it."""

    @property
    def is_news(self) -> bool:
        """False once its failure has been raised; then only its own footprint raises again."""

    def is_over(self) -> bool: ...

    def await_host(self, timeout: float | None) -> bool:
        """Waits for the part of it that no queue can wait for."""

    def precede(self, queue: Queue) -> None: ...


class _Submission(NamedTuple):
    queue: Queue
    mark: Mark
    footprint: Footprint
    holds: object  # keeps its memory from being reused
    is_news: bool = True

    def is_over(self) -> bool:
        return self.mark.done()

    def await_host(self, timeout: float | None) -> bool:
        return True

    def precede(self, queue: Queue) -> None:
        if queue is not self.queue:
            queue.wait_for(self.mark)


engines: weakref.WeakSet[Engine] = weakref.WeakSet()


@atexit.register
def _finish_at_exit() -> None:
    """A driver that is still compiling or running when it is unloaded may crash."""
    for engine in list(engines):
        if engine.process == os.getpid():
            with suppress(Error):
                for mark in engine.ends():
                    mark.wait(_PATIENCE_AT_EXIT)


class Engine:
    def __init__(self, backend: Backend, adopted: Any = None) -> None:
        self.backend = backend
        self.is_adopted = adopted is not None
        self.process = os.getpid()
        self.lock = threading.RLock()
        self.main = backend.queue(adopted)
        self.allocator = Allocator(backend, self.retire)
        self.staging = StagingPool(backend, self.retire)
        self.detached: list[Detached] = []
        self._lanes: list[Queue] = []
        self._budget = _WINDOW
        self._windows: deque[Mark] = deque()
        self._dropped: deque[Callable[[], None]] = deque()
        self._retiring: deque[tuple[list[Mark], list[Callable[[], None]]]] = deque()
        engines.add(self)

    def pace(self, commands: int) -> None:
        """Keeps a loop that never waits from queueing without bound. Called without the lock."""
        self._budget -= commands
        if self._budget > 0:
            return
        with self.lock:
            self._budget = _WINDOW
            self._windows.append(self.main.mark())
            self.collect()
            oldest = self._windows.popleft() if len(self._windows) > _WINDOWS else None
        if oldest is not None:
            oldest.wait()

    def join(self) -> None:
        """Puts all detached work before whatever comes next."""
        with self.lock:
            self.order(self.main, None)

    @cached_property
    def idle_queue(self) -> Queue:
        """For reading the device's clock without waiting for work."""
        return self.backend.queue()

    def lane(self, index: int) -> Queue:
        while len(self._lanes) <= index:
            self._lanes.append(self.backend.queue())
        return self._lanes[index]

    def order(self, queue: Queue, footprint: Footprint | None) -> None:
        """Makes `queue` wait for what conflicts with the footprint, or with None, for all."""
        self.detached = [work for work in self.detached if not work.is_over()]
        for work in self.detached:
            theirs = work.footprint
            if theirs is None or (
                work.is_news if footprint is None else conflict(footprint, theirs)
            ):
                work.precede(queue)
        if queue is not self.main:
            queue.wait_for(self.main.mark())

    def confirm(self) -> None:
        """Raises if work that a finished wait depended on has failed meanwhile."""
        if self.detached:
            with self.lock:
                self.order(self.main, {})

    def detach(self, queue: Queue, mark: Mark, footprint: Footprint, holds: object) -> None:
        """Called without the lock."""
        with self.lock:
            self.detached.append(_Submission(queue, mark, footprint, holds))
            oldest = self.detached[0].mark if len(self.detached) > _MAX_DETACHED else None
        if oldest is not None:
            oldest.wait()

    def synchronize(self, timeout: float | None = None) -> None:
        for work in self.detached:
            if work.is_news and not work.await_host(timeout):
                raise timed_out("synchronize", timeout)
        with self.lock:
            if self._dropped or self._retiring or self.detached:
                self.collect()
                self.order(self.main, None)
            mark = self.main.mark()
        wait_until(mark, timeout, "synchronize")
        deliver_finished()
        if self._retiring or self.detached:
            with self.lock:
                self.order(self.main, {})
                self.collect()

    def allocate(self, nbytes: int) -> Storage:
        try:
            with self.lock:
                self.collect()
                return self.allocator.allocate(nbytes)
        except OutOfMemory:
            self._make_room()
        with self.lock:
            try:
                return self.allocator.allocate(nbytes)
            except OutOfMemory as error:
                stats = self.allocator.stats()
                raise OutOfMemory(
                    f"allocation at {here()}: no room for {nbytes:,} bytes with {stats.in_use:,} "
                    f"in use ({error}). Drop buffers or graphs that are no longer needed"
                ) from None

    def _make_room(self) -> None:
        self.synchronize()
        with self.lock:
            self.allocator.trim()
            self.staging.trim()
        self.synchronize()

    def take_staging(self, nbytes: int) -> Memory:
        while True:
            with self.lock:
                found = self.staging.take(nbytes)
            if isinstance(found, Memory):
                return found
            found.wait()

    def retire(self, release: Callable[[], None]) -> None:
        """Calls `release` some time after all queued work is done. Safe in a finaliser."""
        self._dropped.append(release)

    def retire_with(self, owner: object, release: Callable[[], None]) -> None:
        weakref.finalize(owner, self.retire, release).atexit = False

    def ends(self) -> list[Mark]:
        """Where the work so far ends, on every queue."""
        return [self.main.mark(), *(work.mark for work in self.detached if work.mark)]

    def collect(self) -> None:
        if self._dropped:
            releases = [self._dropped.popleft() for _ in range(len(self._dropped))]
            self._retiring.append((self.ends(), releases))
        while self._retiring and all(mark.done() for mark in self._retiring[0][0]):
            for release in self._retiring.popleft()[1]:
                release()


def footprint_of(operands: Iterable[Any], accesses: Iterable[Access | None]) -> Footprint:
    footprint: Footprint = {}
    for buffer, access in zip(operands, accesses, strict=True):
        if access is not None and access is not Access.UNUSED:
            span = (buffer._offset, buffer._offset + buffer._nbytes, access.writes)
            footprint.setdefault(buffer._storage.memory, []).append(span)
    return footprint


def require_eager(what: str, way_out: str) -> None:
    if isinstance(context.recorder, InSeam):
        raise cannot_record(what, "this cannot be done inside a seam")
    if context.recorder is not None:
        raise cannot_record(what, f"this cannot be recorded. {way_out}")
