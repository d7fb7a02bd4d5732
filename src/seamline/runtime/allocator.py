"""Caching allocators for device memory and for staging memory.

Device memory is reused in queue order: a dropped block goes to the next allocation at once, whose
commands run after all that was queued before. Work on any other queue holds its storage until it
is done. Staging memory is written by the host, so a block waits for its mark instead.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from seamline.backends.base import Backend, Mark, Memory
from seamline.plan.views import round_up

_CACHE_FLOOR = 256 << 20  # the cache may hold this much, or as much as was ever in use
_STAGING_BYTES = 128 << 20
_STAGING_BLOCKS = 64

Retire = Callable[[Callable[[], None]], None]


@dataclass(frozen=True, slots=True)
class MemoryStats:
    """Bytes of device memory."""

    in_use: int  # by buffers and plans
    reserved: int  # taken from the driver: in use, rounded up or cached
    peak: int  # the most that was ever in use

    def __getitem__(self, name: str) -> int:
        return int(getattr(self, name))


class Storage:
    """What buffers are views of. Its memory returns to the allocator when the last one goes."""

    __slots__ = ("__weakref__", "_returns", "memory", "nbytes")

    def __init__(
        self, memory: Memory, nbytes: int, returns: deque[tuple[Memory, int]] | None = None
    ) -> None:
        self.memory = memory
        self.nbytes = nbytes
        self._returns = returns

    def __del__(self) -> None:
        # Any thread may get here at any time, so this takes no lock and calls no driver.
        if self._returns is not None:
            self._returns.append((self.memory, self.nbytes))


def _size_class(nbytes: int) -> int:
    """Eight sizes between one power of two and the next."""
    return round_up(max(nbytes, 1), max(256, 1 << max(nbytes.bit_length() - 4, 0)))


class Allocator:
    def __init__(self, backend: Backend, retire: Retire) -> None:
        self._backend = backend
        self._retire = retire
        self._returns: deque[tuple[Memory, int]] = deque()
        self._cache: defaultdict[int, list[Memory]] = defaultdict(list)
        self._in_use = self._reserved = self._cached = self._peak = 0

    def _take_returns(self) -> None:
        while self._returns:
            memory, nbytes = self._returns.popleft()
            self._in_use -= nbytes
            self._cached += memory.nbytes
            self._cache[memory.nbytes].append(memory)

    def allocate(self, nbytes: int) -> Storage:
        self._take_returns()
        size = _size_class(nbytes)
        if self._cache.get(size):
            memory = self._cache[size].pop()
            self._cached -= size
        else:
            if self._cached > max(_CACHE_FLOOR, self._peak):
                self.trim()
            memory = self._backend.allocate(size)
            self._reserved += size
        self._in_use += nbytes
        self._peak = max(self._peak, self._in_use)
        return Storage(memory, nbytes, self._returns)

    def trim(self) -> None:
        self._take_returns()
        for blocks in self._cache.values():
            for memory in blocks:
                self._retire(partial(self._backend.free, memory))
        self._cache.clear()
        self._reserved -= self._cached
        self._cached = 0

    def stats(self) -> MemoryStats:
        self._take_returns()
        return MemoryStats(self._in_use, self._reserved, self._peak)


class StagingPool:
    def __init__(self, backend: Backend, retire: Retire) -> None:
        self._backend = backend
        self._retire = retire
        self._blocks: defaultdict[int, deque[tuple[Memory, Mark | None]]] = defaultdict(deque)

    def take(self, nbytes: int) -> Memory | Mark:
        """A block, or, if the host is too far ahead of the device, a mark to wait for first."""
        size = max(4096, 1 << (nbytes - 1).bit_length())
        blocks = self._blocks[size]
        if blocks:
            busy_until = blocks[0][1]
            if busy_until is None or busy_until.done():
                return blocks.popleft()[0]
            if len(blocks) >= min(_STAGING_BLOCKS, max(2, _STAGING_BYTES // size)):
                return busy_until
        return self._backend.allocate_pinned(size)

    def give_back(self, memory: Memory, busy_until: Mark | None) -> None:
        blocks = self._blocks[memory.nbytes]
        (blocks.append if busy_until else blocks.appendleft)((memory, busy_until))

    def trim(self) -> None:
        for blocks in self._blocks.values():
            while blocks:
                self._retire(partial(self._backend.free, blocks.pop()[0]))
