"""Other libraries' work: the stream and the arrays that they get, and capturing what they queue."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from cuda.bindings import driver as cu

from seamline.backends.base import CaptureFailed, Op
from seamline.backends.cuda.api import call, failure
from seamline.collector import collector_paused
from seamline.plan.views import DType


@dataclass(frozen=True)
class Stream:
    ptr: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.ptr


class DeviceArray:
    def __init__(
        self, ptr: int, shape: tuple[int, ...], dtype: DType, stream: int | None, owner: object
    ) -> None:
        self.ptr, self.shape, self.dtype = ptr, shape, dtype
        self._owner = owner
        self.__cuda_array_interface__ = {
            "version": 3,
            "data": (0 if 0 in shape else ptr, False),
            "shape": shape,
            "typestr": dtype.str,
            "descr": dtype.descr,
            "strides": None,
            "stream": stream,
        }


def capture(op: Op) -> Any:
    """A new graph of what an external op queues.

    It gets a stream of its own, and a mode in which only this thread's calls can end the capture.
    """
    with ExitStack() as cleanup, collector_paused():
        stream = call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING)
        cleanup.callback(cu.cuStreamDestroy, stream)
        mode = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        call(cu.cuStreamBeginCapture, stream, mode)
        try:
            op.payload(Stream(int(stream)), op.operands)
        except BaseException as error:
            status, graph = cu.cuStreamEndCapture(stream)
            if not status:
                cu.cuGraphDestroy(graph)
            if isinstance(error, Exception):
                raise CaptureFailed(op.payload, error) from error
            raise
        status, graph = cu.cuStreamEndCapture(stream)
    if status:
        raise CaptureFailed(op.payload, failure("cuStreamEndCapture", status))
    return graph
