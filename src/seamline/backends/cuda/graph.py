"""A region on CUDA: one graph, built node by node and patched in its executable."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from cuda.bindings import driver as cu

from seamline.backends.base import Executable, Mark, Op
from seamline.backends.cuda.api import call, failure
from seamline.backends.cuda.nodes import is_idle, spec
from seamline.plan.hazards import Edges
from seamline.plan.nodes import CudaGraphNodeKind, Node

if TYPE_CHECKING:
    from seamline.backends.cuda.queue import CudaQueue


class CudaGraph(Executable):
    """The context must be current when one is made."""

    def __init__(self, queue: CudaQueue, ops: Sequence[Op], edges: Edges, signals: Edges) -> None:
        self._queue = queue
        self._context = queue.context
        self._nodes: list[Any] = []
        self._nodes_of: defaultdict[Op, list[Any]] = defaultdict(list)
        self._idle: set[Op] = set()
        self._executable: Any = None
        self._graph = call(cu.cuGraphCreate, 0)  # kept, because patching names its nodes
        try:
            self._add(ops, edges)
            sinks = set(range(len(ops))).difference(*edges)
            self._signals = [
                None if sinks <= set(after) else self._signal(after) for after in signals
            ]
            self._executable = call(cu.cuGraphInstantiate, self._graph, 0)
            for op in self._nodes_of:
                self._switch(op)
        except BaseException:
            self.release()
            raise

    def _add(self, ops: Sequence[Op], edges: Edges) -> None:
        specs = {op: spec(op, self._context) for op in dict.fromkeys(ops)}
        for op, waits in zip(ops, edges, strict=True):
            after = [self._nodes[wait] for wait in waits]
            node = call(specs[op].add, self._graph, after, len(after), *specs[op].arguments)
            self._nodes.append(node)
            self._nodes_of[op].append(node)

    def _signal(self, waits: tuple[int, ...]) -> Mark:
        """An event inside the graph, so that the host need not wait for the rest of it."""
        mark = self._queue.events.take()
        after = [self._nodes[wait] for wait in waits]
        self._nodes.append(
            call(cu.cuGraphAddEventRecordNode, self._graph, after, len(after), mark.event)
        )
        return mark

    def _switch(self, op: Op) -> None:
        if (idle := is_idle(op)) != (op in self._idle):
            for node in self._nodes_of[op]:
                call(cu.cuGraphNodeSetEnabled, self._executable, node, int(not idle))
            self._idle ^= {op}

    def launch(self) -> Sequence[Mark]:
        if self._context.is_current():
            (status,) = cu.cuGraphLaunch(self._executable, self._queue.stream)
        else:
            with self._context:
                (status,) = cu.cuGraphLaunch(self._executable, self._queue.stream)
        if status:
            raise failure("cuGraphLaunch", status)
        if not self._signals:
            return ()
        end = self._queue.mark() if None in self._signals else None
        return [mark for inside in self._signals if (mark := inside or end)]

    def refresh(self, ops: Iterable[Op]) -> None:
        with self._context:
            for op in ops:
                _, patch, arguments, _keeps = spec(op, self._context)
                for node in self._nodes_of[op]:
                    call(patch, self._executable, node, *arguments)
                self._switch(op)

    def nodes(self, first_index: int) -> list[Node]:
        with self._context:
            count = call(cu.cuGraphGetNodes, self._graph, 0)[-1]
            reported = call(cu.cuGraphGetNodes, self._graph, count)[0]
            # The driver promises no order, so list them as they were added.
            added = {int(node): place for place, node in enumerate(self._nodes)}
            reported.sort(key=lambda node: added[int(node)])
            index = {int(node): place for place, node in enumerate(reported, first_index)}
            return [
                Node(
                    CudaGraphNodeKind(int(call(cu.cuGraphNodeGetType, node))),
                    index[int(node)],
                    tuple(sorted(index[int(wait)] for wait in _dependencies(node))),
                )
                for node in reported
            ]

    def release(self) -> None:
        with self._context:
            if self._executable is not None:
                cu.cuGraphExecDestroy(self._executable)
            cu.cuGraphDestroy(self._graph)


def _dependencies(node: Any) -> list[Any]:
    count = call(cu.cuGraphNodeGetDependencies, node, 0)[-1]
    return call(cu.cuGraphNodeGetDependencies, node, count)[0] if count else []
