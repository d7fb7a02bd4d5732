"""`plan.explain()`: a plan at a glance, however many commands it has."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from seamline.kernels.signature import Access
from seamline.location import Location
from seamline.plan.views import HostView, SlotKind, View
from seamline.report.repeats import fold

if TYPE_CHECKING:
    from seamline.report.plan import Plan, PlannedCommand

_LINES_OF_A_SEGMENT = 24
_SEGMENTS = 16
_NOTES = 16


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("ch") else "s")


def short(location: Location) -> str:
    return f"{os.path.basename(location.file)}:{location.line}"


def headline(plan: Plan) -> str:
    sizes = {"command": len(plan.commands), "segment": len(plan.segments), "launch": plan.launches}
    return ", ".join(counted(count, noun) for noun, count in sizes.items())


def _name(view: View | HostView) -> str:
    slot = view.slot
    name = slot.name or {SlotKind.HELD: "buffer"}.get(slot.kind, slot.kind.name.lower())
    if isinstance(view, HostView) or view.nbytes == slot.nbytes:
        return name
    if view.shift:
        return f"{name}[i]"
    size = view.dtype.itemsize
    return f"{name}[{view.start // size}:{view.stop // size}]"


def _accesses(command: PlannedCommand) -> str:
    pairs = list(zip(command._command.operands, command._command.accesses, strict=True))
    uses = [(view, access) for view, access in pairs[: 1 if command.bodies else None] if access]
    read = dict.fromkeys(_name(view) for view, access in uses if access.reads)
    written = dict.fromkeys(_name(view) for view, access in uses if access.writes)
    named = {
        "reads": [name for name in read if name not in written],
        "updates": [name for name in read if name in written],
        "writes": [name for name in written if name not in read],
    }
    unused = (_name(view) for view, access in pairs if access is Access.UNUSED)
    named["ignores"] = [name for name in unused if name not in read and name not in written]
    return "; ".join(f"{verb} {', '.join(names)}" for verb, names in named.items() if names)


def _lines(commands: Sequence[PlannedCommand], nested: bool = False) -> Iterator[str]:
    for start, period, times in fold([(command.label, command.location) for command in commands]):
        for place, command in enumerate(commands[start : start + period]):
            count = f"{times:,} x" if times > 1 and place == 0 else ""
            brace = "|" if period > 1 else " "
            where = short(command.location)
            yield f"{count:>10} {brace} {command.label:<18} {where:<18} {_accesses(command)}"
            for number, body in enumerate(command.bodies):
                yield f"{'':>13}body {number}:" if len(command.bodies) > 1 else f"{'':>13}body:"
                yield from (f"    {line}" for line in _lines(body, nested=True))
            if nested and command.reason:
                yield f"{'':>15}a {command.path.label}: {command.reason}"


def _abridged(lines: list[str], most: int, noun: str) -> list[str]:
    if len(lines) <= most:
        return lines
    return [*lines[: most - 1], f"  ... and {counted(len(lines) - most + 1, noun)} more"]


def explain(plan: Plan) -> str:
    device = plan._recording.device
    where = f" on {device.name} ({device.framework.value})" if device else ""
    blocks = []
    for segment in plan.segments:
        title = segment.reason or counted(len(segment.commands), "command")
        body = _abridged(list(_lines(segment.commands)), _LINES_OF_A_SEGMENT, "line")
        blocks.append("\n".join([f"  {segment.path.label}: {title}", *body]))
    by_kind = sorted(plan._finished.notes.items(), key=lambda note: note[0].startswith("not"))
    notes = [f"  {text}" + f" ({count:,} times)" * (count > 1) for text, count in by_kind]
    return "\n".join(
        [
            f"{plan._recording.name}{where}: {headline(plan)}",
            *_abridged(blocks, _SEGMENTS, "segment"),
            *_abridged(notes, _NOTES, "note"),
            f"  temporaries: {counted(plan.temporary_bytes, 'byte')}",
            f"  recorded because {plan._cause}",
        ]
    )
