"""`memory="driver"`: temporaries as allocation nodes of the device graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from seamline.kernels.signature import Access
from seamline.plan.commands import Command, CommandKind, flattened
from seamline.plan.schedule import by_region
from seamline.plan.views import Slot, SlotKind, View, ordering_token


def with_driver_memory(commands: Sequence[Command]) -> tuple[list[Command], int]:
    """Has the driver allocate the temporaries that stay within a region. Gives their peak too."""
    parts = list(by_region(commands))
    homes: defaultdict[Slot, set[int]] = defaultdict(set)
    for number, (is_region, members) in enumerate(parts):
        for command in members:
            for inner in flattened([command]):
                for view in inner.views():
                    if view.slot.kind is SlotKind.TEMPORARY:
                        homes[view.slot].add(
                            number if is_region and inner is command and not inner.tables else -1
                        )
    slots = {
        slot: Slot(SlotKind.DRIVER, max(slot.nbytes, 1), slot.name)
        for slot, places in homes.items()
        if len(places) == 1 and -1 not in places
    }

    def moved(view: View) -> View:
        return view.moved(slots[view.slot], 0) if view.slot in slots else view

    ordered = [command.with_views(moved) for _, members in parts for command in members]
    last_user = {view.slot: command for command in ordered for view in command.views()}
    # The driver reuses memory only where a free comes before an allocation, so chain them all.
    chain = (ordering_token(), Access.READ_WRITE)

    def node(kind: CommandKind, slot: Slot, user: Command, *uses: Any) -> Command:
        whole = (View.of_bytes(slot, 0, slot.nbytes),)
        access = (Access.OVERWRITE,)
        return Command(
            kind,
            kind.value,
            user.location,
            whole,
            access,
            None,
            user.origins,
            implied=(chain, *uses),
        )

    result: list[Command] = []
    alive: set[Slot] = set()
    peak = 0
    for command in ordered:
        own = dict.fromkeys(v.slot for v in command.views() if v.slot.kind is SlotKind.DRIVER)
        # With its first user's hazards, an allocation stays in that user's region.
        others = [use for use in command.uses() if use[0].slot in alive or use[0].slot not in own]
        result += [node(CommandKind.ALLOCATE, s, command, *others) for s in own if s not in alive]
        alive.update(own)
        peak = max(peak, sum(slot.nbytes for slot in alive))
        ending = [slot for slot in own if last_user[slot] is command]
        result += [command, *(node(CommandKind.FREE, slot, command) for slot in ending)]
        alive.difference_update(ending)
    return result, peak
