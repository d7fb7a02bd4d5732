"""The passes, in order: from recorded commands to a schedule that a back end can run."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from seamline.optimize.driver_memory import with_driver_memory
from seamline.optimize.memory import plan_memory
from seamline.optimize.predication import predicate
from seamline.optimize.target import Target
from seamline.plan.commands import Command, CommandKind
from seamline.plan.overlaps import bounce_overlapping_copies
from seamline.plan.paths import batch_values, with_reasons
from seamline.plan.schedule import Schedule, schedule
from seamline.plan.staging import Staging
from seamline.plan.views import Slot


@dataclass(frozen=True)
class Options:
    """Those of `sl.graph`."""

    fuse: bool
    strict: bool
    in_flight: int
    memory: str
    inline: bool


@dataclass(frozen=True)
class FinishedPlan:
    schedule: Schedule
    arena: Slot
    staging: Slot
    temporary_bytes: int


class _Planner:
    def __init__(self, target: Target, options: Options) -> None:
        self.staging = Staging()
        self._target = target
        self._options = options

    def lower(self, commands: Iterable[Command]) -> list[Command]:
        """A block of commands as the device and the host will run them, bodies included."""
        plain = bounce_overlapping_copies(batch_values(commands))
        return list(self._with_bodies(self.staging.split(plain)))

    def _with_bodies(self, commands: Iterable[Command]) -> Iterator[Command]:
        for command in commands:
            if not command.bodies:
                yield command
                continue
            bodies = [self.lower(body.commands()) for body in command.bodies]
            if command.reason is None:
                # Such a body only sends from the host, so its staging can be done ahead.
                yield from (inner for body in bodies for inner in body if inner.is_staging)
                kept = (Schedule.of(c for c in body if not c.is_staging) for body in bodies)
                yield replace(command, bodies=tuple(kept))
                continue
            command = replace(command, bodies=tuple(map(schedule, bodies)))
            is_loop = command.kind is CommandKind.WHILE_LOOP
            loops_itself = command.kind in self._target.node_kinds
            yield predicate(command, self._target) if is_loop and not loops_itself else command


def finish_plan(
    commands: Sequence[Command], target: Target, options: Options, quarantined: Container[object]
) -> FinishedPlan:
    planner, driver_bytes = _Planner(target, options), 0
    node_kinds = target.node_kinds
    lowered = planner.lower(with_reasons(each, node_kinds, quarantined) for each in commands)
    if options.memory == "driver" and CommandKind.ALLOCATE in node_kinds:
        lowered, driver_bytes = with_driver_memory(lowered)
    scheduled, arena = plan_memory(schedule(lowered, defer=True))
    return FinishedPlan(scheduled, arena, planner.staging.slot, arena.nbytes + driver_bytes)


EMPTY_PLAN = FinishedPlan(Schedule([]), Staging().slot, Staging().slot, 0)
