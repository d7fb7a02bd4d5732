"""Drops commands that write only temporaries which nothing reads."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from seamline.optimize.pieces import piece_of
from seamline.plan.commands import Command, CommandKind, flattened
from seamline.plan.schedule import Schedule
from seamline.plan.views import Slot, SlotKind

_TRANSFERS = (CommandKind.FILL, CommandKind.COPY, CommandKind.WRITE)


def _read_by(command: Command) -> Counter[Slot]:
    pairs = zip(command.operands, command.accesses, strict=True)
    return Counter(view.slot for view, access in pairs if access and access.reads)


def without_dead_stores(commands: Sequence[Command], notes: Counter[str]) -> list[Command]:
    if not any(v.slot.kind is SlotKind.TEMPORARY for c in flattened(commands) for v in c.views()):
        return list(commands)
    readers: Counter[Slot] = Counter()
    for command in flattened(commands):
        readers.update(_read_by(command))

    def is_dead(command: Command) -> bool:
        written = [view.slot for view, access in command.uses() if access.writes]
        own = _read_by(command)
        if not written or any(
            s.kind is not SlotKind.TEMPORARY or readers[s] > own[s] for s in written
        ):
            return False
        if command.kind is CommandKind.KERNEL:  # only its source shows that it does nothing else
            return not isinstance(piece_of(command), str)
        return command.kind in _TRANSFERS and not command.is_fence

    def swept(block: Iterable[Command]) -> list[Command]:
        kept = []
        for command in reversed(list(block)):
            if command.bodies:
                bodies = tuple(Schedule.of(swept(body.commands())) for body in command.bodies)
                kept.append(replace(command, bodies=bodies))
            elif is_dead(command):
                readers.subtract(_read_by(command))
                notes[f"dropped {command.label}: nothing reads what it writes"] += 1
            else:
                kept.append(command)
        return kept[::-1]

    return swept(commands)
