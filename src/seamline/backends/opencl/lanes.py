"""A region whose branches go to several in-order queues, joined by events."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from seamline.backends.base import Body, Executable, Mark, Op
from seamline.backends.opencl.api import translating
from seamline.backends.opencl.marks import OpenClMark
from seamline.backends.opencl.region import Region, nodes_of
from seamline.plan.hazards import Edges
from seamline.plan.nodes import Node

if TYPE_CHECKING:
    from seamline.backends.opencl.queue import OpenClQueue


class LanedRegion(Executable):
    def __init__(
        self, queue: OpenClQueue, body: Body, signals: Edges, lanes: Sequence[int]
    ) -> None:
        self._body = body
        self._signals = signals
        self._lanes = lanes
        self._queues = [queue, *(queue.branch(number) for number in range(max(lanes)))]
        self._parts = [
            Region(self._queues[lane], Body([op], []), [])
            for op, lane in zip(body.ops, lanes, strict=True)
        ]

    def launch(self) -> Sequence[Mark]:
        trunk, *branches = self._queues
        start = trunk.mark()
        try:
            for branch in branches:
                branch.wait_for(start)
            with translating():
                signalled = self._launch_parts()
        finally:  # even a part of the region must come before later work
            for branch in branches:
                trunk.wait_for(branch.mark())
            trunk.handle.flush()
        return signalled

    def _launch_parts(self) -> list[Mark]:
        events: list[Any] = []
        for part, lane, waits in zip(self._parts, self._lanes, self._body.edges, strict=True):
            queue = self._queues[lane]
            if across := [events[wait] for wait in waits if self._lanes[wait] != lane]:
                cl.enqueue_barrier(queue.handle, wait_for=across)
            part.launch()
            events.append(queue.mark().event)
        trunk = self._queues[0]
        trunk.last = None
        return [
            OpenClMark(cl.enqueue_marker(trunk.handle, wait_for=[events[i] for i in after]))
            for after in self._signals
        ]

    def refresh(self, ops: Iterable[Op]) -> None:
        changed = set(ops)
        for part in self._parts:
            part.refresh(changed)

    def nodes(self, first_index: int) -> list[Node]:
        return nodes_of(self._body, first_index)

    def release(self) -> None:
        for part in self._parts:
            part.release()
