"""A plan's regions, prepared by a back end for particular addresses and numbers.

An instance notes which operands depend on which slot or value, so binding it anew costs only as
much as changed. It refers to memory, never to storage, and so keeps no buffer alive.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from seamline.backends.base import Address, Body, Executable, Memory, Op, Queue
from seamline.plan.commands import Command, CommandKind
from seamline.plan.schedule import Region, Schedule
from seamline.plan.views import Slot, SlotKind, Value, View
from seamline.replay.scope import Scope
from seamline.replay.tables import DeviceTable
from seamline.runtime.context import run_seam
from seamline.runtime.engine import Engine

_FIXED = (SlotKind.HELD, SlotKind.ARENA, SlotKind.DRIVER, SlotKind.TABLE)


class _Use(NamedTuple):
    region: Region | None  # None for a table
    op: Op | DeviceTable
    position: int
    operand: View | Value


class Captured:
    """The payload of an external op: calls the user's function for the back end to capture."""

    def __init__(self, instance: Instance, command: Command) -> None:
        self.invocation = command.payload
        self._instance = instance
        self._operands = command.operands

    def __call__(self, stream: Any, operands: list[Any]) -> None:
        queue, scope = self._instance.queue, self._instance.scope
        natives = [
            queue.native(bound, planned.shape, planned.dtype, None)
            if type(planned) is View
            else bound
            for planned, bound in zip(self._operands, operands, strict=True)
        ]
        function, *arguments = self.invocation.bind(scope, natives)
        run_seam("capture", function, stream, *arguments)


def regions_of(schedule: Schedule) -> Iterator[Region]:
    """Those that the host launches: not the bodies of nodes."""
    for step in schedule.steps:
        if isinstance(step, Region):
            yield step
        else:
            for body in step.command.bodies:
                yield from regions_of(body)


class Instance:
    def __init__(
        self,
        engine: Engine,
        queue: Queue,
        schedule: Schedule,
        bases: dict[Slot, Address],
        scope: Scope,
    ) -> None:
        self.binding: object = None  # what its lane last pointed it at
        self._engine = engine
        self._tables: dict[Slot, DeviceTable] = {}
        self.queue = queue
        self.bases = bases
        self.scope: Scope | None = scope  # only while regions are prepared or refreshed
        self._values = scope.values
        self._sites = scope.recording.sites
        self._slot_uses: defaultdict[Slot, list[_Use]] = defaultdict(list)
        self._value_uses: defaultdict[int, list[_Use]] = defaultdict(list)
        self._stale: defaultdict[Region | None, dict[Any, None]] = defaultdict(dict)
        self.executables: dict[Region, Executable] = {}
        try:
            for region in regions_of(schedule):
                signals = [signal.after for signal in region.signals]
                self.executables[region] = queue.prepare(
                    self._body(region, region, {}), signals, region.lanes
                )
            for table in self._tables.values():
                table.send(queue)
        except BaseException:
            engine.retire(self.release)
            raise
        finally:
            self.scope = None

    def _body(self, top: Region, region: Region, known: dict[Hashable, Op]) -> Body:
        """Equal commands share an op, which is then bound and patched once."""
        ops = []
        for command in region.commands:
            key = (command.kind, command.payload, command.operands, command.bodies)
            if (op := known.get(key)) is None:
                op = known[key] = self._op(top, command)
                inner = (step for body in command.bodies for step in regions_of(body))
                op.bodies = tuple(self._body(top, each, known) for each in inner)
            ops.append(op)
        return Body(ops, region.edges)

    def _op(self, region: Region, command: Command) -> Op:
        op = Op(command.kind, command.payload, list(command.operands))
        op.sites = [self._sites[index] for index in command.origins if index in self._sites]
        if command.kind is CommandKind.EXTERNAL:
            op.payload = Captured(self, command)
        elif command.kind is CommandKind.COLLECTIVE:  # to a back end, one more piece to capture
            op.kind = CommandKind.EXTERNAL
        elif command.kind is CommandKind.ALLOCATE:
            slot = command.operands[0].slot
            self.bases[slot] = (Memory(None, slot.nbytes), 0)  # the back end fills the address in
        for table in command.tables:
            if table.slot not in self._tables:
                copy = self._tables[table.slot] = DeviceTable(self._engine, table)
                self.bases[table.slot] = (copy.storage.memory, 0)
                self._bind(None, copy)
        self._bind(region, op)
        return op

    def _bind(self, region: Region | None, op: Op | DeviceTable) -> None:
        """Resolves the operands, and notes what each of them depends on."""
        for position, operand in enumerate(op.operands):
            if type(operand) is not View and type(operand) is not Value:
                continue
            use = _Use(region, op, position, operand)
            op.operands[position] = self.resolve(operand)
            if type(operand) is View and operand.slot.kind not in _FIXED:
                self._slot_uses[operand.slot].append(use)
            if value := operand.shift if isinstance(operand, View) else operand:
                self._value_uses[value.index].append(use)

    def resolve(self, operand: Any) -> Any:
        if type(operand) is not View:
            return self._values[operand.index] if type(operand) is Value else operand
        memory, offset = self.bases[operand.slot]
        shift = self._values[operand.shift.index] if operand.shift else 0
        return memory, offset + operand.offset + shift

    def move(self, bases: Iterable[tuple[Slot, Address]]) -> None:
        """Points slots at other addresses."""
        moved = [(slot, base) for slot, base in bases if self.bases[slot] != base]
        self.bases.update(moved)
        for slot, _ in moved:
            self._rebind(self._slot_uses.get(slot, ()))

    def update(self, values: list[Any], scope: Scope | None) -> bool:
        """Takes a call's values and patches the regions. Returns whether an op's value is new."""
        changed = False
        if values is not self._values:
            old, self._values = self._values, values
            for index, uses in self._value_uses.items():
                if values[index] != old[index]:
                    self._rebind(uses)
                    changed = True
        if self._stale:
            self._refresh(scope)
        return changed

    def _rebind(self, uses: Iterable[_Use]) -> None:
        for region, op, position, operand in uses:
            op.operands[position] = self.resolve(operand)
            self._stale[region][op] = None

    def _refresh(self, scope: Scope | None) -> None:
        self.scope = scope
        try:
            for region, ops in list(self._stale.items()):
                if region is not None:
                    self.executables[region].refresh(ops)
                for table in ops if region is None else ():
                    table.send(self.queue)
                del self._stale[region]
        finally:
            self.scope = None

    def release(self) -> None:
        self._tables.clear()
        self._slot_uses.clear()
        self._value_uses.clear()
        for region, executable in list(self.executables.items()):
            executable.release()
            del self.executables[region]  # only now, so that a failure can be tried again
