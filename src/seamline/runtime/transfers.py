"""Eager copies between host arrays and buffers, and page-locked arrays.

The driver never touches an ordinary array: data passes through staging memory, in chunks. So an
array is free again when `write` returns, and an interrupted `read` cannot write into it later.
"""

from __future__ import annotations

import math
import time
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from seamline.backends.base import Address, Mark, Memory, Op, Queue
from seamline.plan.commands import CommandKind
from seamline.plan.views import Array, DType
from seamline.runtime.engine import Engine
from seamline.runtime.work import deliver, wait_until
from seamline.timeline import spans

if TYPE_CHECKING:
    from seamline.runtime.buffer import Buffer

_CHUNK = 16 << 20
_POLL_INTERVAL = 1e-4


class _Pinned:
    """The base of a page-locked array."""

    def __init__(self, engine: Engine, nbytes: int) -> None:
        self.engine = engine
        with engine.lock:
            engine.collect()
            self.memory = engine.backend.allocate_pinned(max(nbytes, 1))
        self.__array_interface__ = host_bytes(self.memory).__array_interface__
        release = partial(engine.backend.free, self.memory)
        engine.retire_with(self, release)


def pinned_array(engine: Engine, shape: tuple[int, ...], dtype: DType) -> Array:
    owner = _Pinned(engine, math.prod(shape) * dtype.itemsize)
    return np.ndarray(shape, dtype, np.asarray(owner))


def _pinned_address(engine: Engine, array: Array) -> Address | None:
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, _Pinned) and owner.engine is engine and array.flags.c_contiguous:
        return owner.memory, array.ctypes.data - host_bytes(owner.memory).ctypes.data
    return None


def host_bytes(memory: Memory) -> Array:
    assert memory.host is not None
    return memory.host


def _flat_bytes(array: Array) -> Array:
    return np.asarray(array).reshape(-1).view(np.uint8)


def _queue(engine: Engine, kind: CommandKind, device: Address, host: Address, nbytes: int) -> Mark:
    writes = kind is CommandKind.WRITE
    with engine.lock:
        if engine.detached:
            engine.order(engine.main, {device[0]: [(device[1], device[1] + nbytes, writes)]})
        with spans.on_device(engine, engine.main, kind.value, "command"):
            engine.main.run(Op(kind, nbytes, [device, host] if writes else [host, device]))
        return engine.main.mark()


def peek(engine: Engine, queue: Queue, address: Address, nbytes: int = 4) -> int:
    """The signed integer at an address, once the work on the queue is done."""
    staging, mark = engine.take_staging(nbytes), None
    try:
        with engine.lock:
            queue.run(Op(CommandKind.READ, nbytes, [(staging, 0), address]))
            mark = queue.mark()
        mark.wait()
        mark = None
        return int.from_bytes(host_bytes(staging)[:nbytes].data, "little", signed=True)
    finally:
        engine.staging.give_back(staging, mark)


def await_value(engine: Engine, queue: Queue, address: Address, value: bytes) -> None:
    """Polls until the integer at an address has reached `value`, counting around the wrap."""
    wanted, span = int.from_bytes(value, "little"), 1 << 8 * len(value)
    while (peek(engine, queue, address, len(value)) - wanted) % span >= span // 2:
        time.sleep(_POLL_INTERVAL)


def write(buffer: Buffer, array: Array, copy: bool) -> None:
    engine = buffer._device._engine
    memory, offset = buffer._address("write")
    deliver(array)
    if not copy and (borrowed := _pinned_address(engine, array)):
        _queue(engine, CommandKind.WRITE, (memory, offset), borrowed, array.nbytes)
        engine.pace(1)
        return
    data = _flat_bytes(np.ascontiguousarray(array))
    for start in range(0, data.size, _CHUNK):
        chunk = data[start : start + _CHUNK]
        staging, mark = engine.take_staging(chunk.size), None
        try:
            host_bytes(staging)[: chunk.size] = chunk
            target = (memory, offset + start)
            mark = _queue(engine, CommandKind.WRITE, target, (staging, 0), chunk.size)
        finally:
            engine.staging.give_back(staging, mark)


def read(buffer: Buffer, out: Array) -> None:
    engine = buffer._device._engine
    memory, offset = buffer._address("read")
    deliver(out)
    if direct := _pinned_address(engine, out):
        _queue(engine, CommandKind.READ, (memory, offset), direct, out.nbytes).wait()
        return
    landing = out if out.flags.c_contiguous else np.empty(out.shape, out.dtype)
    data = _flat_bytes(landing)
    for start in range(0, data.size, _CHUNK):
        chunk = data[start : start + _CHUNK]
        staging, mark = engine.take_staging(chunk.size), None
        try:
            source = (memory, offset + start)
            mark = _queue(engine, CommandKind.READ, source, (staging, 0), chunk.size)
            wait_until(mark, None, "read")
            chunk[:] = host_bytes(staging)[: chunk.size]
            mark = None
        finally:
            engine.staging.give_back(staging, mark)
    if landing is not out:
        out[...] = landing
