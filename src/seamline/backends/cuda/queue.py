"""A non-blocking stream, and how each op is put on it."""

from __future__ import annotations

from collections.abc import Sequence

from cuda.bindings import driver as cu

from seamline.backends.base import Executable, Mark, Op, Queue
from seamline.backends.cuda.api import call
from seamline.backends.cuda.graph import CudaGraph
from seamline.backends.cuda.marks import CudaMark, EventPool
from seamline.plan.commands import CommandKind
from seamline.plan.hazards import Edges

_MEMSETS = {1: cu.cuMemsetD8Async, 2: cu.cuMemsetD16Async, 4: cu.cuMemsetD32Async}
_COPIES = {
    CommandKind.WRITE: cu.cuMemcpyHtoDAsync,
    CommandKind.READ: cu.cuMemcpyDtoHAsync,
    CommandKind.COPY: cu.cuMemcpyDtoDAsync,
}


class CudaQueue(Queue):
    def __init__(self, events: EventPool) -> None:
        self.context = events.context
        self.events = events
        with self.context:
            self.stream = call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING)

    def run(self, op: Op) -> None:
        with self.context:
            if op.kind is CommandKind.KERNEL:
                (grid, block, _), shared_bytes, parameters = op.payload.launch(op.operands)
                launch = (*grid, *block, shared_bytes, self.stream, parameters.address, 0)
                call(cu.cuLaunchKernel, op.payload.handle, *launch)
                return
            (memory, offset), source = op.operands
            target = memory.handle + offset
            if op.kind is CommandKind.FILL:
                value, count = int.from_bytes(source, "little"), op.payload // len(source)
                call(_MEMSETS[len(source)], target, value, count, self.stream)
            else:
                call(
                    _COPIES[op.kind], target, source[0].handle + source[1], op.payload, self.stream
                )

    def mark(self) -> Mark:
        with self.context:
            mark = self.events.take()
            call(cu.cuEventRecord, mark.event, self.stream)
        return mark

    def wait_for(self, mark: Mark) -> None:
        assert isinstance(mark, CudaMark)
        with self.context:
            call(cu.cuStreamWaitEvent, self.stream, mark.event, 0)

    def prepare(self, ops: Sequence[Op], edges: Edges, signals: Edges) -> Executable:
        with self.context:
            return CudaGraph(self, ops, edges, signals)
