"""The passes, in order: from recorded commands to a schedule that a back end can run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from seamline.optimize.memory import plan_memory
from seamline.plan.commands import Command
from seamline.plan.overlaps import bounce_overlapping_copies
from seamline.plan.schedule import Schedule, schedule
from seamline.plan.staging import Staging
from seamline.plan.views import Slot


@dataclass(frozen=True)
class FinishedPlan:
    schedule: Schedule
    arena: Slot
    staging: Slot


def finish_plan(commands: Sequence[Command]) -> FinishedPlan:
    staging = Staging()
    scheduled = schedule(list(staging.split(bounce_overlapping_copies(commands))))
    return FinishedPlan(scheduled, plan_memory(scheduled), staging.slot)
