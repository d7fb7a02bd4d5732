"""The page-locked blocks that transfers pass through.

The host writes them, outside any queue's order, so a block is lent again only after its mark.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial

from seamline.backends.base import Backend, Mark, Memory
from seamline.plan.views import Array
from seamline.runtime.retirement import Release

_MOST_BYTES = 128 << 20  # of each size
_MOST_BLOCKS = 64


class Loan:
    """A block in use. If an error cuts that use short, it goes back after all queued work."""

    __slots__ = ("_pool", "host", "memory")

    def __init__(self, pool: StagingPool, memory: Memory) -> None:
        self._pool: StagingPool | None = pool
        self.memory = memory
        assert memory.host is not None
        self.host: Array = memory.host

    def end(self, busy_until: Mark | None) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.put(self.memory, busy_until)

    def __del__(self) -> None:
        if pool := getattr(self, "_pool", None):
            pool.retire(partial(pool.put, self.memory, None))


class StagingPool:
    def __init__(self, backend: Backend, retire: Callable[[Release], None]) -> None:
        self._backend = backend
        self.retire = retire
        self._blocks: defaultdict[int, deque[tuple[Memory, Mark | None]]] = defaultdict(deque)

    def take(self, nbytes: int) -> Loan | Mark:
        """A block, or, if the host is too far ahead of the device, a mark to wait for first."""
        size = max(4096, 1 << (nbytes - 1).bit_length())
        blocks = self._blocks[size]
        if blocks:
            busy_until = blocks[0][1]
            if busy_until is None or busy_until.done():
                return Loan(self, blocks.popleft()[0])
            if len(blocks) >= min(_MOST_BLOCKS, max(2, _MOST_BYTES // size)):
                return busy_until
        return Loan(self, self._backend.allocate_pinned(size))

    def put(self, memory: Memory, busy_until: Mark | None) -> None:
        """Needs no lock."""
        blocks = self._blocks[memory.nbytes]
        (blocks.append if busy_until else blocks.appendleft)((memory, busy_until))

    def trim(self) -> None:
        for blocks in self._blocks.values():
            while blocks:
                self.retire(partial(self._backend.free, blocks.pop()[0]))
