"""Events, semaphores and values in memory: what a stream can wait for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from cuda.bindings import driver as cu

from seamline.backends.base import Mark, Op, Semaphore, Timer
from seamline.backends.cuda.api import Context, call
from seamline.backends.cuda.marks import CudaMark
from seamline.plan.commands import VALUE_KINDS, CommandKind


def _destroy(context: Context, destroy: Callable[[Any], Any], handle: Any) -> None:
    with context:
        call(destroy, handle)


class CudaTimer(Timer):
    def __init__(self, context: Context) -> None:
        self._context = context
        with context:
            self.event = call(cu.cuEventCreate, 0)
        self.release = partial(_destroy, context, cu.cuEventDestroy, self.event)
        self.is_recorded = False

    def mark(self) -> Mark | None:
        return CudaMark(self._context, self.event) if self.is_recorded else None

    def seconds_until(self, later: Timer) -> float:
        assert isinstance(later, CudaTimer)
        with self._context:
            return float(call(cu.cuEventElapsedTime, self.event, later.event)) / 1000


def import_semaphore(context: Context, descriptor: int, timeline: bool) -> Semaphore:
    description = cu.CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC()
    kind = "TIMELINE_SEMAPHORE_FD" if timeline else "OPAQUE_FD"
    description.type = getattr(
        cu.CUexternalSemaphoreHandleType, f"CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_{kind}"
    )
    description.handle.fd = descriptor
    with context:
        handle = call(cu.cuImportExternalSemaphore, description)
    return Semaphore(handle, partial(_destroy, context, cu.cuDestroyExternalSemaphore, handle))


def semaphore_parameters(op: Op) -> Any:
    if op.kind is CommandKind.SEMAPHORE_SIGNAL:
        parameters = cu.CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS()
    else:
        parameters = cu.CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS()
    parameters.params.fence.value = int.from_bytes(op.operands[0], "little")
    return parameters


def batch(op: Op) -> list[Any]:
    """The default comparison of a wait is the one that Seamline promises: at least, cyclically."""
    entries = []
    pairs = zip(op.payload, op.operands[::2], op.operands[1::2], strict=True)
    for kind, (memory, offset), value in pairs:
        entry, waits = cu.CUstreamBatchMemOpParams(), kind is CommandKind.WAIT_VALUE
        fields = entry.waitValue if waits else entry.writeValue
        name = f"CU_STREAM_MEM_OP_{'WAIT' if waits else 'WRITE'}_VALUE_{8 * len(value)}"
        entry.operation = getattr(cu.CUstreamBatchMemOpType, name)
        fields.address = memory.handle + offset
        fields.value64 = int.from_bytes(value, "little")
        entries.append(entry)
    return entries


def enqueue(op: Op, stream: Any) -> None:
    if op.kind in VALUE_KINDS:
        call(cu.cuStreamBatchMemOp, stream, len(op.payload), batch(op), 0)
    elif op.kind is CommandKind.EVENT_RECORD:
        call(cu.cuEventRecord, op.payload.event, stream)
        op.payload.is_recorded = True
    elif op.kind is CommandKind.EVENT_WAIT:
        call(cu.cuStreamWaitEvent, stream, op.payload.event, 0)
    else:
        waits = op.kind is CommandKind.SEMAPHORE_WAIT
        function = cu.cuWaitExternalSemaphoresAsync if waits else cu.cuSignalExternalSemaphoresAsync
        call(function, [op.payload.handle], [semaphore_parameters(op)], 1, stream)
