"""Lets the host queue passes of a loop ahead, on devices that cannot loop by themselves.

Each pass starts by copying the flag to a *latch*, and each of its kernels returns at once if the
latch is zero. So a pass that the eager loop would not have run does nothing, and one that clears
the flag halfway still runs to its end. The host reads the flag only now and then.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

from seamline.kernels import datatypes as dt
from seamline.kernels import shorthand as sh
from seamline.kernels import syntax as s
from seamline.kernels.signature import Access
from seamline.optimize.pieces import Code, piece_of
from seamline.optimize.target import Target
from seamline.plan.commands import TRANSFER, Command, CommandKind, Geometry
from seamline.plan.schedule import Region, Schedule
from seamline.plan.views import View, overlap

_LONGEST_BODY = 24  # past this, one idle pass costs more than several round trips
_STRIDE_COMMANDS = 32


@dataclass(frozen=True)
class Predicated:
    """The payload of such a loop. Its bodies are one pass, and `stride` passes."""

    stride: int
    commands: int  # in one pass


def _with_latch(code: Code) -> s.Unit:
    kernel, latch = code.kernel, s.Variable("latch", sh.BYTES)
    check = s.If(s.Unary(dt.INT, "!", sh.load(dt.INT, latch)), sh.block([s.Return()]))
    body = replace(kernel.body, statements=(check, *kernel.body.statements))
    return code.with_kernel(replace(kernel, parameters=(*kernel.parameters, latch), body=body))


def _is_own_latch(flag: View, commands: list[Command]) -> bool:
    """Whether only the pass's last command changes the flag, and with a single work-item."""
    *earlier, last = commands
    changes = (access.writes and overlap(view, flag) for c in earlier for view, access in c.uses())
    geometry = last.operands[0]
    return not any(changes) and isinstance(geometry, Geometry) and set(geometry.global_size) == {1}


def predicate(loop: Command, target: Target, notes: Counter[str]) -> Command:
    """The loop with predicated bodies, or as it is if its body holds more than launches."""
    match loop.bodies[0].steps:
        case [Region(commands)] if len(commands) <= _LONGEST_BODY:
            pieces = [piece_of(command) for command in commands]
        case _:
            notes["a loop's flag is read at each pass: its body is long, or has a seam"] += 1
            return loop
    for command, piece in zip(commands, pieces, strict=True):
        if isinstance(piece, str):
            notes[f"a loop's flag is read at each pass, because of {command.label}: {piece}"] += 1
            return loop
    flag, _, counter = loop.operands
    latch, guarded = flag, []
    if not _is_own_latch(flag, commands):
        latch = View.at(counter.slot, 0, flag)
        copy = Command(CommandKind.COPY, "latch", loop.location, (latch, flag), TRANSFER, 4)
        guarded.append(replace(copy, origins=loop.origins))
    for command, code, geometry, arguments, accesses in (
        p for p in pieces if not isinstance(p, str)
    ):
        function = target.generated((code, "latch"), partial(_with_latch, code))
        operands, uses = (geometry, *arguments, latch), (None, *accesses, Access.READ)
        guarded.append(
            replace(
                command, kind=CommandKind.KERNEL, payload=function, operands=operands, accesses=uses
            )
        )
    notes["a loop's passes are queued ahead, and do nothing once its flag is clear"] += 1
    stride = -(-_STRIDE_COMMANDS // len(guarded))
    bodies = (Schedule.of(guarded), Schedule.of(guarded * stride))
    return replace(loop, bodies=bodies, payload=Predicated(stride, len(guarded)))
