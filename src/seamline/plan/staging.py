"""Splits each transfer into its device half and its host half.

Devices only ever copy to and from page-locked staging memory. Moving data between there and the
user's array, whatever its strides, is a host command. From here on, ordinary hazards order both.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from seamline.plan.commands import TRANSFER, Command, CommandKind
from seamline.plan.views import HostView, Slot, SlotKind, View, overlap, round_up

_ALIGNMENT = 64


class Staging:
    def __init__(self) -> None:
        self.slot = Slot(SlotKind.STAGING, 0, "staging")

    def room_for(self, like: View | HostView) -> View:
        view = View.at(self.slot, self.slot.nbytes, like)
        self.slot.nbytes = round_up(view.stop, _ALIGNMENT)
        return view

    def split(self, commands: Iterable[Command]) -> Iterator[Command]:
        landed: list[tuple[HostView, View]] = []  # reads so far, and where each one is staged
        for command in commands:
            if command.kind is CommandKind.READ:
                target, source = command.operands
                staged = self.room_for(target)
                landed.append((target, staged))
                yield replace(command, operands=(staged, source))
                yield _host_copy(command, target, staged)
            elif command.kind is CommandKind.WRITE:
                target, source = command.operands
                forwarded = _forwarded(source, landed)
                staged = forwarded or self.room_for(source)
                if forwarded is None:
                    yield _host_copy(command, staged, source)
                yield replace(command, operands=(target, staged))
            else:
                yield command


def _host_copy(transfer: Command, target: View | HostView, source: View | HostView) -> Command:
    return replace(
        transfer,
        kind=CommandKind.HOST,
        operands=(target, source),
        accesses=TRANSFER,
        payload=np.copyto,
    )


def _forwarded(source: HostView, landed: list[tuple[HostView, View]]) -> View | None:
    """Where `source` is staged already, if one earlier read supplies all of it as it is."""
    for target, staged in reversed(landed):
        if overlap(target, source):
            inside = target.start <= source.start and source.stop <= target.stop
            if inside and target.contiguous and source.contiguous:
                return View.at(staged.slot, staged.offset + source.start - target.start, source)
            return None
    return None
