"""Code that is not Seamline's, in the middle of a sequence of commands."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from seamline.kernels.signature import Access
from seamline.location import bad_argument
from seamline.plan.commands import CommandKind
from seamline.plan.views import Array
from seamline.runtime import debugging
from seamline.runtime.arguments import Narrowed
from seamline.runtime.buffer import Buffer
from seamline.runtime.context import context, run_seam
from seamline.runtime.engine import engines
from seamline.runtime.overlaps import buffer_overlaps
from seamline.runtime.packing import describe
from seamline.runtime.selection import device
from seamline.runtime.work import deliver
from seamline.symbolic.numbers import concrete
from seamline.symbolic.trees import entries, leaves, rebuilt

_HOST_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def as_narrowed(value: Any) -> Narrowed | None:
    if type(value) is Buffer:
        return Narrowed(value, Access.READ_WRITE)
    return value if type(value) is Narrowed else None


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def holds_buffers(value: Any) -> bool:
    try:
        return Buffer in map(type, leaves(value))
    except RecursionError:
        raise bad_argument("a container", "it contains itself, or is nested too deeply") from None


def _replaced(value: Any, change: Callable[[Narrowed], Any]) -> Any:
    """`value` with each buffer changed. A container that has none stays the very same object."""
    if narrowed := as_narrowed(value):
        return change(narrowed)
    if (found := entries(value)) is None or not holds_buffers(value):
        return value
    return rebuilt(value, found[0], [_replaced(child, change) for child in found[1]])


def buffers_in(value: Any) -> list[Narrowed]:
    found: list[Narrowed] = []
    _replaced(value, found.append)
    return found


def with_arrays(value: Any, arrays: Iterable[Any]) -> Any:
    """`value` with the arrays in the places of `buffers_in(value)`."""
    supply = iter(arrays)
    return _replaced(value, lambda _: next(supply))


def _is_recorded(kind: CommandKind, function: Any, args: tuple[Any, ...], capture: bool) -> bool:
    if not callable(function):
        raise bad_argument(kind.value, f"expected a function, not {describe(function)}")
    if context.recorder is not None:
        context.recorder.seam(kind, function, args, capture)
    return context.recorder is not None


def _host_copies(given: list[Narrowed]) -> Iterator[Array]:
    """Arrays that overlap as the buffers do."""
    groups = buffer_overlaps([each.buffer for each in given])
    sizes = dict.fromkeys((leader for leader, _ in groups), 0)
    for each, (leader, offset) in zip(given, groups, strict=True):
        sizes[leader] = max(sizes[leader], offset + each.buffer.nbytes)
    memory = {leader: np.empty(size, np.uint8) for leader, size in sizes.items()}
    for each, (leader, offset) in zip(given, groups, strict=True):
        array: Array = np.ndarray(each.buffer.shape, each.buffer.dtype, memory[leader], offset)
        if each.access.reads:
            each.buffer.read(out=array)
        array.flags.writeable = each.access.writes
        yield array


def host(function: Callable[..., Any], /, *args: Any) -> None:
    """Calls `function(*args)` in program order, with a NumPy array in place of each buffer.

    Changes to the arrays go back to the buffers. The arrays are valid only during the call.
    """
    if _is_recorded(CommandKind.HOST, function, args, False):
        return
    if checker := debugging.checker:
        checker.host(function, args)
        return
    given = buffers_in(args)
    arrays = list(_host_copies(given))
    deliver()
    run_seam(name_of(function), function, *with_arrays(args, arrays))
    for each, array in zip(given, arrays, strict=True):
        if each.access.writes:
            each.buffer.write(array)


def external(function: Callable[..., Any], /, *args: Any, capture: bool = False) -> None:
    """Calls `function(queue, *args)` in program order, with `native()` arrays for buffers.

    The function puts another library's work on `queue`: a PyOpenCL queue, or a CUDA stream. With
    `capture`, a CUDA graph takes that work in, and calls the function again only for new arguments.
    """
    if _is_recorded(CommandKind.EXTERNAL, function, args, bool(capture)):
        return
    devices = {leaf.device for leaf in leaves(args) if type(leaf) is Buffer} or {device()}
    if len(devices) > 1:
        raise bad_argument("external", "its buffers are on different devices")
    if checker := debugging.checker:
        checker.external(devices.pop(), function, args)
        return
    engine = devices.pop()._engine
    engine.join()
    deliver()

    def native(each: Narrowed) -> Any:
        buffer = each.buffer
        return engine.main.native(buffer._address("external"), buffer.shape, buffer.dtype, None)

    with engine.main.foreign() as queue:
        run_seam(name_of(function), function, queue, *_replaced(args, native))
    engine.pace(1)


class NativeCall:
    """A `void (*)(void *)` and its argument. It keeps the objects that they came as."""

    def __init__(self, function: Any, pointer: Any) -> None:
        self._given = (function, pointer)
        self.address = self._address_of(function, "a ctypes function, or a function's address")
        self.pointer = 0 if pointer is None else self._address_of(pointer, "an address or None")
        if not self.address:
            raise bad_argument("callback", "the function is a null pointer")

    @staticmethod
    def _address_of(value: Any, wanted: str) -> int:
        if isinstance(value, int | np.integer):
            return int(value)
        try:
            if not isinstance(value, str | bytes):
                return ctypes.cast(value, ctypes.c_void_p).value or 0
        except ctypes.ArgumentError:
            pass
        problem = f"expected {wanted}, not {describe(value)}; for Python, use sl.host"
        raise bad_argument("callback", problem)

    def __call__(self) -> None:
        _HOST_FUNCTION(self.address)(self.pointer)


def callback(c_function: Any, pointer: Any = None) -> None:
    """Calls the native `c_function(pointer)` after all earlier work, and before all later work.

    In a CUDA graph it runs on a thread of the driver's, and must call neither CUDA nor Python.
    """
    call = NativeCall(concrete(c_function), concrete(pointer))
    if context.recorder is not None:
        context.recorder.add(None, CommandKind.CALLBACK, "callback", call, [], ())
        return
    for engine in list(engines):
        engine.synchronize()
    call()


def barrier() -> None:
    """Makes all later work wait for all earlier work, even where they share no memory."""
    if context.recorder is not None:
        context.recorder.add(None, CommandKind.BARRIER, "barrier", None, [], ())
        return
    for engine in list(engines):
        engine.join()
