"""Places a block's collectives, and the waits for them.

One that is captured into a region is an ordinary command. Any other is a seam that only starts it.
A wait then goes before the first command that needs it, and what feeds it goes before all else, so
that the rest of the work overlaps it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from seamline.kernels.signature import Access
from seamline.plan.commands import Command, CommandKind, SeamReason
from seamline.plan.hazards import hazards
from seamline.plan.views import SEAM_ORDER, SlotKind, ordering_token, overlap

_IN_ORDER = (SEAM_ORDER, Access.READ_WRITE)
# Starts and waits write this and all else reads it, which pins them to their places.
_GATE = ordering_token()
# Captured collectives keep their order through this.
_AFTER_THE_LAST = (ordering_token(), Access.READ_WRITE)
_OURS = (CommandKind.COLLECTIVE, CommandKind.SYNC)


def _needs(command: Command, collective: Command) -> bool:
    own = [pair for pair in zip(collective.operands, collective.accesses, strict=True) if pair[1]]
    return any(
        (access.writes or other.writes) and other is not Access.UNUSED and overlap(view, held)
        for view, access in command.uses()
        for held, other in own
        if other is not None
    )


def _wait_for(collective: Command) -> Iterator[Command]:
    """A sync with no payload waits for whatever is under way in its operands."""
    if collective.reason is not None:
        accesses = (Access.READ_WRITE,) * len(collective.operands)
        yield replace(collective, kind=CommandKind.SYNC, payload=None, accesses=accesses)


def _start_of(collective: Command) -> Command:
    """An empty node that takes a captured collective's place in the order of the seams.

    The collective follows it. So a later seam runs once that is launched, not once it has ended.
    """
    link = (ordering_token(), Access.READ_WRITE)
    return replace(
        collective,
        kind=CommandKind.BARRIER,
        payload=None,
        operands=(),
        accesses=(),
        implied=(link, _IN_ORDER),
    )


def _with_waits(
    commands: Sequence[Command], is_body: bool, notes: Counter[str]
) -> Iterator[Command]:
    under_way: list[Command] = []
    has_seams = any(c.reason is not None and c.kind not in _OURS for c in commands)
    for command in commands:
        if command.kind is CommandKind.SYNC:
            ended = [each for each in under_way if each.payload.channel is command.payload]
            if command.payload.captures and not any(each.reason for each in ended):
                command = replace(command, kind=CommandKind.BARRIER, reason=None, is_fence=True)
        else:
            ended = [
                c
                for c in under_way
                if c.payload.blocks_all or command.is_fence or _needs(command, c)
            ]
            for each in ended:
                if not each.payload.blocks_all and not command.is_fence:
                    notes[
                        f"{command.label} at {command.location} touches the buffers of "
                        f"{each.label} early, before sync_collective(), and waits for it"
                    ] += 1
                yield from _wait_for(each)
        under_way = [each for each in under_way if each not in ended]
        if command.kind is CommandKind.COLLECTIVE:
            is_fence = command.reason is None and command.payload.blocks_all
            command = replace(command, implied=(_AFTER_THE_LAST,))
            if command.reason is None and has_seams:
                yield (start := _start_of(command))
                command.implied += start.implied[:1]
            command.is_fence = is_fence
            under_way.append(command)
        yield command
    for each in under_way:  # the next pass, or the next call, reuses its temporaries
        if is_body or any(view.slot.kind is SlotKind.TEMPORARY for view in each.views()):
            yield from _wait_for(each)


def _feeders_first(commands: list[Command]) -> Iterator[Command]:
    edges, placed = hazards(commands), set[int]()
    for index, command in enumerate(commands):
        if command.kind is CommandKind.SYNC:
            due = set(range(index + 1)) - placed
        elif command.kind is CommandKind.COLLECTIVE and command.reason is not None:
            due, frontier = {index}, [index]
            for each in frontier:
                found = set(edges[each]) - due - placed
                due |= found
                frontier += found
        else:
            continue
        placed |= due
        yield from (commands[each] for each in sorted(due))
    yield from (command for index, command in enumerate(commands) if index not in placed)


def place_collectives(commands: list[Command], is_body: bool, notes: Counter[str]) -> list[Command]:
    if not any(command.kind in _OURS for command in commands):
        return commands

    def pinned(command: Command) -> Command:
        if command.is_staging:
            return command
        is_seam = command.kind in _OURS and command.reason is SeamReason.COLLECTIVE
        uses = (_IN_ORDER, (_GATE, Access.READ_WRITE)) if is_seam else ((_GATE, Access.READ),)
        return replace(command, implied=(*command.implied, *uses))

    return list(map(pinned, _feeders_first(list(_with_waits(commands, is_body, notes)))))
