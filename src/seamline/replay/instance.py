"""A plan's regions, prepared by a back end for particular addresses and numbers.

An instance notes which operands depend on which slot or value, so binding it anew costs only as
much as changed. It refers to memory, never to storage, and so keeps no buffer alive.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from seamline.backends.base import Address, Executable, Op, Queue
from seamline.plan.commands import Command
from seamline.plan.hazards import Edges
from seamline.plan.schedule import Region
from seamline.plan.views import Slot, SlotKind, Value, View

_FIXED = (SlotKind.HELD, SlotKind.ARENA)


class _Use(NamedTuple):
    region: Region
    op: Op
    position: int
    operand: View | Value


class Instance:
    def __init__(
        self,
        queue: Queue,
        regions: Iterable[tuple[Region, Edges]],
        bases: dict[Slot, Address],
        values: list[Any],
    ) -> None:
        self._bases = bases
        self._values = values
        self._slot_uses: defaultdict[Slot, list[_Use]] = defaultdict(list)
        self._value_uses: defaultdict[int, list[_Use]] = defaultdict(list)
        self._stale: defaultdict[Region, dict[Op, None]] = defaultdict(dict)
        self.executables: dict[Region, Executable] = {}
        try:
            for region, edges in regions:
                signals = [signal.after for signal in region.signals]
                self.executables[region] = queue.prepare(self._lower(region), edges, signals)
        except BaseException:
            self.release()
            raise

    def _lower(self, region: Region) -> list[Op]:
        """Equal commands share an op, which is then bound and patched once."""
        known: dict[Hashable, Op] = {}
        ops = []
        for command in region.commands:
            key = (command.kind, command.payload, command.operands)
            if (op := known.get(key)) is None:
                op = known[key] = self._op(region, command)
            ops.append(op)
        return ops

    def _op(self, region: Region, command: Command) -> Op:
        op = Op(command.kind, command.payload, list(command.operands))
        for position, operand in enumerate(command.operands):
            if type(operand) is not View and type(operand) is not Value:
                continue
            use = _Use(region, op, position, operand)
            op.operands[position] = self._resolve(operand)
            if type(operand) is View and operand.slot.kind not in _FIXED:
                self._slot_uses[operand.slot].append(use)
            if value := operand.shift if isinstance(operand, View) else operand:
                self._value_uses[value.index].append(use)
        return op

    def _resolve(self, operand: View | Value) -> Any:
        if isinstance(operand, Value):
            return self._values[operand.index]
        memory, offset = self._bases[operand.slot]
        shift = self._values[operand.shift.index] if operand.shift else 0
        return memory, offset + operand.offset + shift

    def move(self, bases: Iterable[tuple[Slot, Address]]) -> bool:
        """Points slots at other addresses. Returns whether any had to move."""
        moved = [(slot, base) for slot, base in bases if self._bases[slot] != base]
        self._bases.update(moved)
        for slot, _ in moved:
            self._rebind(self._slot_uses.get(slot, ()))
        return bool(moved)

    def take(self, values: list[Any]) -> bool:
        """Takes a call's values. Returns whether any that an op uses is new."""
        if values is self._values:
            return False
        old, self._values = self._values, values
        changed = False
        for index, uses in self._value_uses.items():
            if values[index] != old[index]:
                self._rebind(uses)
                changed = True
        return changed

    def _rebind(self, uses: Iterable[_Use]) -> None:
        for region, op, position, operand in uses:
            op.operands[position] = self._resolve(operand)
            self._stale[region][op] = None

    def executable(self, region: Region) -> Executable:
        """The region's executable, brought up to date."""
        executable = self.executables[region]
        if region in self._stale:
            executable.refresh(self._stale[region])
            del self._stale[region]
        return executable

    def release(self) -> None:
        while self.executables:
            self.executables.popitem()[1].release()
