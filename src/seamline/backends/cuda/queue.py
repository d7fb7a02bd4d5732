"""A non-blocking stream, and how each op is put on it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cuda.bindings import driver as cu

from seamline.backends.base import Address, Body, Executable, Function, Imported, Mark, Op, Queue
from seamline.backends.cuda import signals
from seamline.backends.cuda.api import call
from seamline.backends.cuda.foreign import DeviceArray, Stream
from seamline.backends.cuda.graph import CudaGraph
from seamline.backends.cuda.importing import imported
from seamline.backends.cuda.marks import CudaMark, EventPool
from seamline.backends.cuda.trail import Trail
from seamline.location import here
from seamline.plan.commands import FENCES, CommandKind
from seamline.plan.hazards import Edges
from seamline.plan.views import DType

_MEMSETS = {1: cu.cuMemsetD8Async, 2: cu.cuMemsetD16Async, 4: cu.cuMemsetD32Async}
_COPIES = {
    CommandKind.WRITE: cu.cuMemcpyHtoDAsync,
    CommandKind.READ: cu.cuMemcpyDtoHAsync,
    CommandKind.COPY: cu.cuMemcpyDtoDAsync,
}


class CudaQueue(Queue):
    def __init__(self, events: EventPool, conditions: Callable[[], Function], adopted: Any) -> None:
        self.conditions = conditions
        self.context = events.context
        self.events = events
        self.is_adopted = adopted is not None
        self.trail = Trail()
        with self.context:
            flags = cu.CUstream_flags.CU_STREAM_NON_BLOCKING
            self.stream = cu.CUstream(adopted.ptr) if adopted else call(cu.cuStreamCreate, flags)

    def run(self, op: Op) -> None:
        with self.context:
            if op.kind is CommandKind.KERNEL:
                (grid, block, _), shared_bytes, parameters = op.payload.launch(op.operands)
                launch = (*grid, *block, shared_bytes, self.stream, parameters.address, 0)
                call(cu.cuLaunchKernel, op.payload.handle, *launch)
                self.trail.queued[op.payload.signature.name, here()] = self.trail.marks
                return
            if op.kind in FENCES:
                signals.enqueue(op, self.stream)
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
        mark.place = self.trail, self.trail.next_mark()
        return mark

    def wait_for(self, mark: Mark) -> None:
        assert isinstance(mark, CudaMark)
        with self.context:
            call(cu.cuStreamWaitEvent, self.stream, mark.event, 0)

    def prepare(self, body: Body, signals: Edges, lanes: Sequence[int] = ()) -> Executable:
        with self.context:
            return CudaGraph(self, body, signals)

    @contextmanager
    def foreign(self) -> Iterator[Any]:
        self.trail.queued["another library's work", here()] = self.trail.marks
        with self.context:
            yield Stream(int(self.stream))

    def imported(self, foreign: Any) -> Imported:
        with self.context:
            return imported(foreign, self)

    def native(self, address: Address, shape: tuple[int, ...], dtype: DType, owner: object) -> Any:
        # Within a seam the work is on this stream anyway, and a wait for it would end a capture.
        stream = None if owner is None else int(self.stream)
        return DeviceArray(
            address[0].handle + address[1], shape, dtype, stream, owner, self.context
        )
