"""Splits each transfer into its device half and its host half.

Devices only ever copy to and from page-locked staging memory. Moving data between there and the
user's array, whatever its strides, is a host command. From here on, ordinary hazards order both.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from seamline.kernels.signature import Access
from seamline.plan.commands import TRANSFER, Command, CommandKind
from seamline.plan.views import HostView, Slot, SlotKind, View, overlap, round_up

_ALIGNMENT = 64


class Staging:
    def __init__(self, shares_memory: bool = False) -> None:
        self._shares_memory = shares_memory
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
            elif command.kind is CommandKind.HOST:
                landed.clear()
                yield from self._split_seam(command)
            else:
                if command.reason or command.implied:  # it may change any host array
                    landed.clear()
                yield command

    def _split_seam(self, seam: Command) -> Iterator[Command]:
        """Brings down what a host function reads, and sends back what it writes."""
        # A temporary's bytes may still be in use under another name, which no signal covers.
        in_place = (
            v.slot.kind is not SlotKind.TEMPORARY and v.aligned and v.nbytes for v in seam.views()
        )
        if self._shares_memory and all(in_place):
            yield seam
            return
        operands = list(seam.operands)
        downloads, uploads = [], []
        transfer = Command(
            CommandKind.READ, seam.label, seam.location, (), TRANSFER, 0, seam.origins
        )
        for positions in _overlapping(seam):
            views = [seam.operands[position] for position in positions]
            accesses = [seam.accesses[position] for position in positions]
            whole = views[0]
            if len(views) > 1:  # they must overlap on the host as well
                whole = View.of_bytes(whole.slot, whole.start, max(view.stop for view in views))
            staged = self.room_for(whole)
            for position, view in zip(positions, views, strict=True):
                moved = view.moved(self.slot, staged.start - whole.start)
                operands[position] = moved if len(views) > 1 else staged
            if whole.nbytes and accesses != [Access.OVERWRITE]:
                downloads.append(replace(transfer, operands=(staged, whole), payload=whole.nbytes))
            if whole.nbytes and any(access and access.writes for access in accesses):
                upload = replace(transfer, kind=CommandKind.WRITE, operands=(whole, staged))
                uploads.append(replace(upload, payload=whole.nbytes))
        yield from (*downloads, replace(seam, operands=tuple(operands)), *uploads)


def _overlapping(seam: Command) -> list[list[int]]:
    """The positions of a seam's buffers, in groups that overlap, each from its lowest start."""
    views = {at: view for at, view in enumerate(seam.operands) if type(view) is View}
    slots = {view.slot: at for at, view in views.items()}
    groups: list[list[int]] = []
    for at in sorted(views, key=lambda at: (slots[views[at].slot], views[at].start)):
        if groups and any(overlap(views[at], views[other]) for other in groups[-1]):
            groups[-1].append(at)
        else:
            groups.append([at])
    return groups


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
