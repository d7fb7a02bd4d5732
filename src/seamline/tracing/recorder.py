"""Collects the commands of a function while it is recorded."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from seamline.backends.base import Memory
from seamline.kernels.signature import Access
from seamline.location import cannot_record, here
from seamline.plan.commands import Command, CommandKind
from seamline.plan.views import DType, HostRoot, HostView, Slot, SlotKind, View
from seamline.replay.recording import Recording
from seamline.runtime.allocator import Storage
from seamline.runtime.buffer import Buffer
from seamline.symbolic.arrays import Placeholder, host_view
from seamline.symbolic.numbers import Traced
from seamline.tracing.host_arrays import HostArrays

if TYPE_CHECKING:
    from seamline.runtime.device import Device

MAX_COMMANDS = 250_000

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


class Recorder:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.host_arrays = HostArrays()
        self.held_slots: dict[Memory, Slot] = {}
        self._examples: list[Any] = []  # kept so that no two fresh arrays share an address

    def add(
        self,
        device: Device,
        kind: CommandKind,
        label: str,
        payload: Any,
        operands: list[Any],
        accesses: tuple[Access | None, ...],
        shown_as: CommandKind | None = None,
    ) -> None:
        commands = self.recording.commands
        if len(commands) >= MAX_COMMANDS:
            raise cannot_record(
                label,
                f"a graph holds at most {MAX_COMMANDS:,} commands. Call a smaller graph in a "
                "loop, or use sl.while_loop",
            )
        self.use_device(device, label)
        planned = tuple(map(self._operand, operands, accesses))
        origins = (len(commands),)
        commands.append(
            Command(kind, label, here(), planned, accesses, payload, origins, shown_as=shown_as)
        )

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
        return View(slot, offset - base, nbytes, shape, dtype, start - base, stop - base, shift)

    def _held_slot(self, storage: Storage) -> Slot:
        slot = self.held_slots.get(storage.memory)
        if slot is None:
            slot = self.held_slots[storage.memory] = Slot(SlotKind.HELD, storage.nbytes)
            self.recording.held[slot] = storage
        return slot

    def host_view(self, array: Any, *, written: bool = False, returned: bool = False) -> HostView:
        if type(array) is not Placeholder:
            return self.host_arrays.view(array, written=written, returned=returned)
        if array._owner is not self:
            raise cannot_record("an array", _STRAY)
        return host_view(array._root, array._steps, array._example)

    def temporary(self, nbytes: int) -> Storage:
        return SymbolicStorage(self, Slot(SlotKind.TEMPORARY, nbytes))

    def fresh_array(self, shape: tuple[int, ...], dtype: DType) -> Placeholder:
        make = partial(np.empty, shape, dtype)
        self._examples.append(make())
        return Placeholder(self, HostRoot(make=make), self._examples[-1])

    def depend_on_alignment(self, buffer: Buffer, alignment: int) -> None:
        if isinstance(storage := buffer._storage, SymbolicStorage):
            storage.alignment = max(storage.alignment, alignment)
