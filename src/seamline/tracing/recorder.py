"""Collects the commands of a function while it is recorded."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from seamline.backends.base import Memory
from seamline.kernels.signature import Access
from seamline.location import cannot_record, here
from seamline.plan.commands import FENCES, Command, CommandKind, SeamReason
from seamline.plan.schedule import Schedule
from seamline.plan.views import (
    ANY_HOST_MEMORY,
    SEAM_ORDER,
    DType,
    HostRoot,
    HostView,
    Slot,
    SlotKind,
    Value,
    View,
)
from seamline.replay.recording import Recording
from seamline.runtime.allocator import Storage
from seamline.runtime.buffer import Buffer
from seamline.runtime.seams import name_of
from seamline.symbolic.arrays import Placeholder, host_view
from seamline.symbolic.numbers import Traced
from seamline.tracing import limits
from seamline.tracing.host_arrays import HostArrays
from seamline.tracing.invocations import Invocations
from seamline.tracing.rebinding import rebinding_advice, undo_rebinding
from seamline.tracing.watch import Watch

if TYPE_CHECKING:
    from seamline.runtime.device import Device

# Seams keep their order, and Python or native code may touch any host array.
_ON_THE_HOST = ((SEAM_ORDER, Access.READ_WRITE), (ANY_HOST_MEMORY, Access.READ_WRITE))

_STRAY = (
    "it was made while another graph was recorded, and exists only inside that graph. "
    "Return it from that graph's function instead of storing it"
)


class SymbolicStorage(Storage):
    """Stands for an argument's memory, or a temporary's, within one recording."""

    __slots__ = ("alignment", "owner", "slot", "start")

    def __init__(self, owner: object, slot: Slot, start: int = 0) -> None:
        super().__init__(Memory(None, slot.nbytes), slot.nbytes)
        self.owner = owner
        self.slot = slot
        self.start = start  # buffers keep their real offsets, so alignment is judged as usual
        self.alignment = 1  # the strictest that anything has asked about


def _fits_a_child_graph(command: Command) -> bool:
    if command.kind is CommandKind.KERNEL:  # a node in a child cannot be switched off
        return type(command.operands[0]) is not Value
    return command.kind in (
        CommandKind.FILL,
        CommandKind.COPY,
        CommandKind.WRITE,
        CommandKind.GRAPH,
    )


class Recorder:
    def __init__(self, recording: Recording, objects: Sequence[Any]) -> None:
        self.recording = recording
        self.host_arrays = HostArrays()
        self.held_slots: dict[Memory, Slot] = {}
        self.containers: dict[int, int] = {}  # the place in the call of each stand-in container
        self.invocations = Invocations(self, objects)
        self.watch: Watch  # set before the function runs
        self._commands = recording.commands
        self._count = 0
        self._temporaries = 0
        self._depth = 0
        self._unweighed_bytes = 0
        self._made_in_bodies: list[object] = []
        self._examples: list[Any] = []  # kept so that no two fresh arrays share an address

    def add(
        self,
        device: Device | None,
        kind: CommandKind,
        label: str,
        payload: Any,
        operands: list[Any],
        accesses: tuple[Access | None, ...],
        shown_as: CommandKind | None = None,
    ) -> Command:
        if self._count >= limits.MAX_COMMANDS:
            problem = f"a graph holds at most {limits.MAX_COMMANDS:,} commands. {limits.SHORTEN}"
            raise cannot_record(label, problem)
        if device is not None and device is not self.recording.device:
            self.use_device(device, label)
        planned = tuple(map(self._operand, operands, accesses))
        command = Command(kind, label, here(), planned, accesses, payload, (self._count,))
        command.shown_as, command.is_fence = shown_as, (shown_as or kind) in FENCES
        if kind is CommandKind.CALLBACK:
            command.implied = _ON_THE_HOST
        self._count += 1
        self._commands.append(command)
        return command

    def seam(self, kind: CommandKind, function: Any, args: tuple[Any, ...], capture: bool) -> None:
        label = name_of(function)
        invocation, operands, accesses = self.invocations.plan(function, args, capture)
        for operand in operands:
            if type(operand) is Buffer:
                self.use_device(operand._device, label)
        command = self.add(None, kind, label, invocation, operands, accesses)
        if kind is CommandKind.HOST or not capture:
            is_host = kind is CommandKind.HOST
            command.reason = SeamReason.HOST_FUNCTION if is_host else SeamReason.EXTERNAL_CALL
        elif not invocation.can_be_frozen:
            command.reason = SeamReason.CAPTURE_UNSUPPORTED
        else:
            self.watch.assume_run(function)
        command.implied = _ON_THE_HOST if command.reason else _ON_THE_HOST[:1]

    def control(
        self, kind: CommandKind, operands: list[Any], bodies: Sequence[Callable[[], Any]]
    ) -> None:
        accesses = (Access.READ, None, Access.OVERWRITE)[: len(operands)]
        if self._depth >= limits.MAX_DEPTH:
            problem = f"bodies may nest at most {limits.MAX_DEPTH} deep. Does one call itself?"
            raise cannot_record(kind.value, problem)
        command = self.add(operands[0]._device, kind, kind.value, None, operands, accesses)
        made = len(self._made_in_bodies)
        objects, views = len(self.invocations.handed.all), len(self.host_arrays.views)
        try:
            with self.watch.usage.looping() if kind is CommandKind.WHILE_LOOP else nullcontext():
                command.bodies = tuple(Schedule.of(self._body(kind.value, body)) for body in bodies)
        except BaseException:
            self._commands.remove(command)
            raise
        own = [*self.invocations.handed.release_own(objects), *self.host_arrays.made_since(views)]
        self._made_in_bodies += own
        self.recording.made_in_body[command.origins[0]] = self._made_in_bodies[made:]
        command.is_fence = any(c.is_fence for body in command.bodies for c in body.commands())

    def _body(self, label: str, body: Callable[[], Any]) -> list[Command]:
        watch = Watch([body], ["the body"])
        self._depth += 1
        try:
            with self._collecting() as commands, watch.watching():
                body()
        finally:
            self._depth -= 1
            rebound = undo_rebinding(watch)
        if rebound:
            raise cannot_record(f"the body of {label}", rebinding_advice(rebound))
        return commands

    @contextmanager
    def _collecting(self) -> Iterator[list[Command]]:
        outer, self._commands = self._commands, []
        try:
            yield self._commands
        finally:
            self._commands = outer

    def nest(self, label: str, function: Callable[[], Any]) -> Any:
        command = self.add(None, CommandKind.GRAPH, label, None, [], ())
        try:
            with self._collecting() as commands:
                return function()
        finally:
            if commands and all(map(_fits_a_child_graph, commands)):
                command.bodies = (Schedule.of(commands),)
            else:
                self._commands[-1:] = commands

    def use_device(self, device: Device, label: str) -> None:
        if self.recording.device is None:
            self.recording.device = device
        elif self.recording.device is not device:
            raise cannot_record(
                label,
                f"a graph runs on one device, and this one has begun on {self.recording.device}, "
                f"not {device}. Make a graph for each device",
            )

    def _operand(self, operand: Any, access: Access | None) -> Any:
        if access is None:
            return self.recording.trace.value(operand) if type(operand) is Traced else operand
        if type(operand) is Buffer:
            return self.view(operand)
        return self.host_view(operand, written=access.writes)

    def view(self, buffer: Buffer) -> View:
        storage, offset, nbytes = buffer._storage, buffer._offset, buffer._nbytes
        if not isinstance(storage, SymbolicStorage):
            slot, base = self._held_slot(storage), 0
        elif storage.owner is self:
            slot, base = storage.slot, storage.start
        else:
            raise cannot_record("a buffer", _STRAY)
        start, stop, shift = offset, offset + nbytes, None
        if buffer._shift is not None:
            start, stop = buffer._shift.start, buffer._shift.stop
            shift = self.recording.trace.value(buffer._shift.nbytes)
        shape, dtype = buffer._shape, buffer._dtype
        span = (start - base, stop - base, shift)
        return View(
            slot, offset - base, nbytes, shape, dtype, *span, buffer._is_aligned(dtype.alignment)
        )

    def _held_slot(self, storage: Storage) -> Slot:
        self.recording.storages.add(storage)
        slot = self.held_slots.get(storage.memory)
        if slot is None:
            slot = self.held_slots[storage.memory] = Slot(SlotKind.HELD, storage.nbytes)
            self.recording.held[slot] = storage
        return slot

    def host_view(self, array: Any, *, written: bool = False, returned: bool = False) -> HostView:
        if type(array) is not Placeholder:
            self._weigh_arrays(array.nbytes)
            return self.host_arrays.view(array, written=written, returned=returned)
        if array._owner is not self:
            raise cannot_record("an array", _STRAY)
        return host_view(array._root, array._steps, array._example)

    def _weigh_arrays(self, nbytes: int) -> None:
        self._unweighed_bytes += nbytes
        if self._unweighed_bytes < limits.MAX_OWN_ARRAY_BYTES // 8:  # it takes a pass over them all
            return
        self._unweighed_bytes = 0
        own = (root.held for root in self.host_arrays.made_since(0))
        if sum(array.nbytes for array in own if array is not None) > limits.MAX_OWN_ARRAY_BYTES:
            raise cannot_record(
                "a host array",
                f"a graph keeps at most {limits.MAX_OWN_ARRAY_BYTES >> 20:,} MiB of arrays that "
                "its function makes and drops. Make them outside it, or in a seam with sl.host",
            )

    def temporary(self, nbytes: int) -> Storage:
        if self._temporaries >= limits.MAX_TEMPORARIES:
            problem = f"a graph makes at most {limits.MAX_TEMPORARIES:,} buffers. {limits.SHORTEN}"
            raise cannot_record("a buffer", problem)
        self._temporaries += 1
        return SymbolicStorage(self, Slot(SlotKind.TEMPORARY, nbytes, depth=self._depth))

    def fresh_array(self, shape: tuple[int, ...], dtype: DType) -> Placeholder:
        make = partial(np.empty, shape, dtype)
        self._examples.append(make())
        return Placeholder(self, HostRoot(make=make), self._examples[-1])

    def placeholder(self, array: Any) -> Placeholder:
        if type(array) is Placeholder:
            return array
        view = self.host_arrays.view(array)
        self.host_arrays.read_into.add(view.root)
        return Placeholder(self, view.root, array, view.steps)

    def depend_on_alignment(self, buffer: Buffer, alignment: int) -> None:
        if type(storage := buffer._storage) is SymbolicStorage and alignment > storage.alignment:
            storage.alignment = alignment
