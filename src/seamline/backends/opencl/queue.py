"""An in-order queue, and how each op is put on it."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from seamline.backends.base import Address, Body, Executable, Imported, Mark, Op, Queue
from seamline.backends.opencl.api import translated, translating
from seamline.backends.opencl.kernels import BoundKernel
from seamline.backends.opencl.lanes import LanedRegion
from seamline.backends.opencl.marks import OpenClMark
from seamline.backends.opencl.region import Region
from seamline.backends.opencl.sub_buffers import sub_buffer
from seamline.plan.commands import CommandKind
from seamline.plan.hazards import Edges
from seamline.plan.views import DType

if TYPE_CHECKING:
    from seamline.backends.opencl.backend import OpenClBackend

_KEPT_TRANSFERS = 16
_KERNEL = CommandKind.KERNEL  # an enum member is slow to look up

Enqueue = Callable[[], Any]  # returns the event


class _Keeping(list[Any]):
    """An array's list of events, which its views share, and so a place to keep their owner."""

    def __init__(self, owner: object) -> None:
        self.owner = owner


class OpenClQueue(Queue):
    def __init__(self, backend: OpenClBackend, handle: Any, lists_only: bool = False) -> None:
        self.lists_only = lists_only
        self.backend = backend
        self.handle = handle
        self._branches: list[OpenClQueue] = []
        self.shared = False  # whether other libraries may add to it at any time
        self.last: Any = None  # the event of the latest command, if that has one
        # Dropping the event of a transfer would block until the transfer is done.
        self._transfers: deque[Any] = deque()

    def branch(self, number: int) -> OpenClQueue:
        """A further queue, for the branches of this one's regions."""
        while len(self._branches) <= number:
            self._branches.append(
                OpenClQueue(
                    self.backend, cl.CommandQueue(self.backend.context, self.backend.device)
                )
            )
        return self._branches[number]

    def run(self, op: Op) -> None:
        self.last = None  # in case Ctrl-C comes between queueing and noting the event
        try:
            if op.kind is _KERNEL:
                function, operands = op.payload, op.operands
                global_size, local_size, _ = operands[0]
                kernel = function.eager.bind(function, operands)
                self.last = cl.enqueue_nd_range_kernel(self.handle, kernel, global_size, local_size)
            else:
                self.last = self.enqueuer(op)()
        except cl.Error as error:
            raise translated(error) from None

    def mark(self) -> OpenClMark:
        last = self.last  # `foreign` may clear it from another thread
        try:
            if last is None or self.shared:
                self.last = last = cl.enqueue_marker(self.handle)
            self.handle.flush()
        except cl.Error as error:
            raise translated(error) from None
        return OpenClMark(last)

    def wait_for(self, mark: Mark) -> None:
        assert isinstance(mark, OpenClMark)
        if not mark.done():
            with translating():
                self.last = cl.enqueue_barrier(self.handle, wait_for=[mark.event])

    def prepare(self, body: Body, signals: Edges, lanes: Sequence[int] = ()) -> Executable:
        with translating():
            return LanedRegion(self, body, signals, lanes) if lanes else Region(self, body, signals)

    @contextmanager
    def foreign(self) -> Iterator[Any]:
        try:
            yield self.handle
        finally:
            self.last = None

    def imported(self, foreign: Any) -> Imported:
        from seamline.backends.opencl.importing import imported  # it loads pyopencl.array

        return imported(foreign, self)

    def native(self, address: Address, shape: tuple[int, ...], dtype: DType, owner: object) -> Any:
        from pyopencl.array import Array

        memory, offset = address
        data, nbytes = memory.handle, math.prod(shape) * dtype.itemsize
        if offset and nbytes and offset % (self.backend.device.mem_base_addr_align // 8) == 0:
            # Much of PyOpenCL refuses an array that does not start where its buffer does.
            data, offset = sub_buffer(data, offset, nbytes), 0
        array = Array(self.handle, shape, dtype, data=data, offset=offset)
        if owner is not None:
            self.shared = True
            array.events = _Keeping(owner)
        return array

    def enqueuer(self, op: Op, bound: BoundKernel | None = None) -> Enqueue:
        """Does ahead all that can be. A launch is set on `bound`."""
        if op.kind is _KERNEL:
            global_size, local_size, _ = op.operands[0]
            if 0 in global_size:
                return partial(cl.enqueue_marker, self.handle)
            kernel = (bound or BoundKernel()).bind(op.payload, op.operands)
            return partial(cl.enqueue_nd_range_kernel, self.handle, kernel, global_size, local_size)
        if op.kind in (CommandKind.BARRIER, CommandKind.GRAPH):
            return partial(cl.enqueue_marker, self.handle)
        if op.kind in (CommandKind.EVENT_RECORD, CommandKind.EVENT_WAIT):
            records = op.kind is CommandKind.EVENT_RECORD
            return partial(op.payload.record if records else op.payload.hold_back, self.handle)
        if op.kind in (CommandKind.SEMAPHORE_SIGNAL, CommandKind.SEMAPHORE_WAIT):
            return partial(op.payload.handle, self.handle, op.kind is CommandKind.SEMAPHORE_WAIT)
        (target, at), source = op.operands
        nbytes, native = op.payload, cl._cl
        if op.kind is CommandKind.FILL:
            return partial(
                native._enqueue_fill_buffer, self.handle, target.handle, source, at, nbytes
            )
        source, start = source
        if op.kind is CommandKind.WRITE:
            data = source.host[start : start + nbytes]
            return partial(self._transfer, native._enqueue_write_buffer, target.handle, data, at)
        if op.kind is CommandKind.READ:
            data = target.host[at : at + nbytes]
            return partial(self._transfer, native._enqueue_read_buffer, source.handle, data, start)
        handles = (self.handle, source.handle, target.handle)
        return partial(native._enqueue_copy_buffer, *handles, nbytes, start, at)

    def _transfer(self, enqueue: Any, buffer: Any, data: Any, offset: int) -> Any:
        pending = self._transfers
        if (
            len(pending) >= _KEPT_TRANSFERS
            and pending[_KEPT_TRANSFERS - 1].command_execution_status <= 0
        ):
            for _ in range(_KEPT_TRANSFERS):
                pending.popleft()
        pending.append(enqueue(self.handle, buffer, data, offset, None, False))
        return pending[-1]
