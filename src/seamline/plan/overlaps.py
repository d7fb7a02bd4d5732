"""Gives a copy between overlapping views the meaning of `memmove`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from seamline.plan.commands import Command, CommandKind
from seamline.plan.views import Slot, SlotKind, View, overlap


def bounce_overlapping_copies(commands: Iterable[Command]) -> Iterator[Command]:
    for command in commands:
        if command.kind is CommandKind.COPY and overlap(*command.operands):
            target, source = command.operands
            bounce = View.at(Slot(SlotKind.TEMPORARY, source.nbytes), 0, source)
            yield replace(command, operands=(bounce, source))
            yield replace(command, operands=(target, bounce))
        else:
            yield command
