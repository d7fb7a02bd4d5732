"""Keeps a number that many launches take in device memory, so that a new one is a single write.

It is for devices where each node has to be patched by a call of its own.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from seamline.kernels import datatypes as dt
from seamline.kernels import shorthand as sh
from seamline.kernels import syntax as s
from seamline.kernels.signature import Access
from seamline.optimize.pieces import Code, piece_of
from seamline.optimize.target import Target
from seamline.plan.commands import Command, CommandKind, Table
from seamline.plan.views import Slot, SlotKind, Value, View, round_up

_MANY = 16


def _loading(code: Code, positions: tuple[int, ...]) -> s.Unit:
    """The kernel with pointers in place of these parameters."""
    parameters, loads = list(code.kernel.parameters), []
    for at in positions:
        value, parameters[at] = parameters[at], s.Variable("place", sh.BYTES)
        loads.append(s.Declare(value, sh.load(value.type, parameters[at])))
    body = replace(code.kernel.body, statements=(*loads, *code.kernel.body.statements))
    return code.with_kernel(replace(code.kernel, parameters=tuple(parameters), body=body))


def with_shared_numbers(
    commands: Sequence[Command], target: Target, notes: Counter[str]
) -> list[Command]:
    launches = [command for command in commands if command.kind is CommandKind.KERNEL]
    users = Counter(
        each for launch in launches for each in launch.operands[1:] if type(each) is Value
    )
    slot, places = Slot(SlotKind.TABLE, 0), {}
    for value in (value for value, count in users.items() if count >= _MANY):
        size = len(value.example)
        start = round_up(
            slot.nbytes, min(1 << (size - 1).bit_length(), dt.Vector(dt.LONG, 16).size)
        )
        slot.nbytes = start + size
        places[value] = View.of_bytes(slot, start, slot.nbytes)
    table = Table(slot, tuple((view.offset, value) for value, view in places.items()))

    def changed(command: Command) -> Command:
        is_user = command.kind is CommandKind.KERNEL and any(
            type(x) is Value and x in places for x in command.operands
        )
        if not is_user or isinstance(piece := piece_of(command), str):
            return command
        code = piece.code
        positions = tuple(
            at for at, x in enumerate(piece.arguments) if type(x) is Value and x in places
        )
        operands, accesses = list(command.operands), list(command.accesses)
        for at in positions:
            operands[at + 1], accesses[at + 1] = places[operands[at + 1]], Access.READ
        function = target.generated((code, positions), lambda: _loading(code, positions))
        notes[
            f"{command.label} takes its numbers from device memory, where one write changes them"
        ] += 1
        tables = (*command.tables, table)
        return replace(
            command,
            payload=function,
            operands=tuple(operands),
            accesses=tuple(accesses),
            tables=tables,
        )

    return [changed(command) for command in commands] if places else list(commands)
