"""The passes, in order: from recorded commands to a schedule that a back end can run."""

from __future__ import annotations

import enum
import os
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from seamline.errors import ArgumentError
from seamline.optimize.dead_stores import without_dead_stores
from seamline.optimize.driver_memory import with_driver_memory
from seamline.optimize.fusion.grouping import Fuser
from seamline.optimize.fusion.one_group import has_stretch, in_one_group
from seamline.optimize.lanes import lanes_for
from seamline.optimize.memory import plan_memory
from seamline.optimize.predication import predicate
from seamline.optimize.shared_numbers import with_shared_numbers
from seamline.optimize.target import Target
from seamline.plan.collectives import place_collectives
from seamline.plan.commands import CONTROL_FLOW, Command, CommandKind, flattened
from seamline.plan.overlaps import bounce_overlapping_copies
from seamline.plan.paths import batch_values, with_reasons
from seamline.plan.schedule import Region, Schedule, schedule
from seamline.plan.staging import Staging
from seamline.plan.views import Slot, SlotKind

_MANY_LAUNCHES = 8
_MOST_COMMANDS_IN_LANES = 256


class Pass(enum.Enum):
    DEAD_STORES = "dead-stores"
    VERTICAL = "vertical"
    HORIZONTAL = "horizontal"
    ONE_GROUP = "one-group"
    LANES = "lanes"
    PREDICATION = "predication"
    SHARED_NUMBERS = "shared-numbers"
    MEMORY_REUSE = "memory-reuse"


_FUSING = frozenset({Pass.DEAD_STORES, Pass.VERTICAL, Pass.HORIZONTAL, Pass.ONE_GROUP})
_ON_TRIAL = frozenset({Pass.ONE_GROUP, Pass.LANES})  # these are used only if they measure faster


@dataclass(frozen=True)
class Options:
    """Those of `sl.graph`."""

    fuse: bool
    strict: bool
    in_flight: int
    memory: str
    inline: bool

    def passes(self) -> frozenset[Pass]:
        names = os.environ.get("SEAMLINE_SKIP_PASSES", "").replace(",", " ").split()
        try:
            skipped = frozenset(map(Pass, names))
        except ValueError:
            known = ", ".join(each.value for each in Pass)
            raise ArgumentError(
                f"SEAMLINE_SKIP_PASSES has {names}; the passes are {known}"
            ) from None
        return frozenset(Pass) - skipped - (frozenset() if self.fuse else _FUSING)


@dataclass(frozen=True)
class FinishedPlan:
    schedule: Schedule
    arena: Slot
    staging: Slot
    temporary_bytes: int = 0
    notes: Counter[str] = field(default_factory=Counter)  # what the passes did, or why not
    worth_a_trial: tuple[Pass, ...] = ()


EMPTY_PLAN = FinishedPlan(Schedule([]), Staging().slot, Staging().slot)


class Planner:
    """Makes one plan. `quarantined` has the external calls whose capture has failed."""

    def __init__(
        self, target: Target, options: Options, quarantined: Container[object], trial: Pass | None
    ) -> None:
        self._target = target
        self._options = options
        self._quarantined = quarantined
        self._allowed = options.passes()
        self._passes = self._allowed - (_ON_TRIAL - {trial})
        self._notes: Counter[str] = Counter()
        self._staging = Staging(target.traits.shares_memory)
        self._commands: Sequence[Command] = ()
        vertical, horizontal = Pass.VERTICAL in self._passes, Pass.HORIZONTAL in self._passes
        self._fuser = Fuser(target, vertical, horizontal, self._notes)

    def finish(self, commands: Sequence[Command]) -> FinishedPlan:
        target, passes, node_kinds = self._target, self._passes, self._target.traits.node_kinds
        if skipped := frozenset(Pass) - self._allowed:
            self._notes["switched off: " + ", ".join(p.value for p in Pass if p in skipped)] += 1
        if Pass.DEAD_STORES in passes:
            commands = without_dead_stores(commands, self._notes)
        if Pass.ONE_GROUP in passes:
            commands = list(in_one_group(commands, target, self._notes))
        self._commands = commands
        lowered = self._lower((with_reasons(c, node_kinds, self._quarantined) for c in commands), 0)
        driver_bytes = 0
        if self._options.memory == "driver" and CommandKind.ALLOCATE in node_kinds:
            lowered, driver_bytes = with_driver_memory(lowered)
        # Shared bytes would order branches that could have run side by side.
        keep_apart = Pass.LANES in passes or (
            target.traits.runs_branches and Pass.LANES in self._allowed
        )
        plan, arena = plan_memory(
            schedule(lowered, defer=True), Pass.MEMORY_REUSE in passes, keep_apart
        )
        for region in self._branching(plan) if Pass.LANES in passes else ():
            region.lanes = lanes_for(region.edges)
            self._notes[f"spread over {max(region.lanes) + 1} queues, which measured faster"] += 1
        trials = tuple(self._worth_a_trial(plan))
        nbytes = arena.nbytes + driver_bytes
        return FinishedPlan(plan, arena, self._staging.slot, nbytes, self._notes, trials)

    def _branching(self, plan: Schedule) -> list[Region]:
        regions = (step for step in plan.steps if isinstance(step, Region))
        short = (region for region in regions if len(region.commands) <= _MOST_COMMANDS_IN_LANES)
        return [region for region in short if any(lanes_for(region.edges))]

    def _worth_a_trial(self, plan: Schedule) -> Iterator[Pass]:
        untried = self._allowed - self._passes
        kinds = Counter(command.kind for command in flattened(plan.commands()))
        is_launch_bound = (
            kinds[CommandKind.WHILE_LOOP] or kinds[CommandKind.KERNEL] >= _MANY_LAUNCHES
        )
        if (
            Pass.ONE_GROUP in untried
            and is_launch_bound
            and has_stretch(self._commands, self._target)
        ):
            yield Pass.ONE_GROUP
        if (
            Pass.LANES in untried
            and not self._target.traits.runs_branches
            and self._branching(plan)
        ):
            yield Pass.LANES

    @cached_property
    def _uses(self) -> Counter[Slot]:
        return Counter(
            view.slot for command in flattened(self._commands) for view in command.views()
        )

    def _census(self, depth: int, slot: Slot) -> int | None:
        # A temporary from outside a loop may carry data from one pass to the next.
        return (
            self._uses[slot] or None
            if slot.kind is SlotKind.TEMPORARY and slot.depth >= depth
            else None
        )

    def _lower(self, commands: Iterable[Command], depth: int) -> list[Command]:
        """A block of commands as the device and the host will run them, bodies included."""
        plain = bounce_overlapping_copies(batch_values(commands))
        lowered = list(self._with_bodies(self._staging.split(plain), depth))
        lowered = place_collectives(lowered, depth > 0, self._notes)
        if self._fuser.vertical or self._fuser.horizontal:
            lowered = self._fuser.fuse(lowered, partial(self._census, depth))
        if Pass.SHARED_NUMBERS in self._passes and self._target.traits.patches_each_node:
            lowered = with_shared_numbers(lowered, self._target, self._notes)
        return lowered

    def _with_bodies(self, commands: Iterable[Command], depth: int) -> Iterator[Command]:
        for command in commands:
            if not command.bodies:
                yield command
                continue
            inner_depth = depth + (command.kind in CONTROL_FLOW)
            bodies = [self._lower(body.commands(), inner_depth) for body in command.bodies]
            if command.reason is None:
                # Such a body only sends from the host, so its staging can be done ahead.
                yield from (inner for body in bodies for inner in body if inner.is_staging)
                kept = (Schedule.of(c for c in body if not c.is_staging) for body in bodies)
                yield replace(command, bodies=tuple(kept))
                continue
            command = replace(command, bodies=tuple(map(schedule, bodies)))
            loops_itself = command.kind in self._target.traits.node_kinds
            if (
                command.kind is CommandKind.WHILE_LOOP
                and Pass.PREDICATION in self._passes
                and not loops_itself
            ):
                command = predicate(command, self._target, self._notes)
            yield command
