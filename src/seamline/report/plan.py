"""The public view of a plan."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from seamline.location import Location
from seamline.plan.commands import CapturePathKind, Command, CommandKind, SeamReason
from seamline.plan.hazards import Edges, requisites
from seamline.plan.nodes import Node
from seamline.plan.schedule import Region
from seamline.plan.views import Slot, SlotKind, View
from seamline.replay.replayer import Replayer
from seamline.replay.scope import Scope
from seamline.report import dot, explain
from seamline.runtime.buffer import Buffer
from seamline.tracing.recorder import SymbolicStorage


class PlannedCommand:
    """One command of a plan, as the function issued it."""

    def __init__(self, plan: Plan, index: int, command: Command) -> None:
        self._plan = plan
        self._command = command
        self.index = index
        self.kind: CommandKind = command.shown_as or command.kind
        self.label: str = command.label
        self.location: Location = command.location

    def __repr__(self) -> str:
        return f"<command {self.index}: {self.label} at {self.location}>"

    def sources(self) -> list[Buffer]:
        """The buffers that it reads."""
        return self._plan._buffers([v for v, access in self._command.uses() if access.reads])

    def targets(self) -> list[Buffer]:
        """The buffers that it writes."""
        return self._plan._buffers([v for v, access in self._command.uses() if access.writes])

    @property
    def requisites(self) -> list[int]:
        """The indices of its direct predecessors, none of them implied by another."""
        return list(self._plan._edges[self.index])

    @property
    def reason(self) -> SeamReason | None:
        """Why it is a seam; None inside a region."""
        return self._plan._reasons.get(self.index)

    @property
    def path(self) -> CapturePathKind:
        return CapturePathKind.HOST_SEAM if self.reason else CapturePathKind.CAPTURE_REGION


@dataclass(frozen=True)
class Segment:
    """Commands that run together: one device graph, or one seam."""

    path: CapturePathKind
    commands: list[PlannedCommand]
    reason: SeamReason | None = None


class Plan:
    """What a graph does for one kind of call. `graph.plan(*args)` gives it."""

    def __init__(self, replayer: Replayer, scope: Scope, cause: str) -> None:
        self._replayer = replayer
        self._recording = replayer.recording
        self._schedule = replayer.plan.schedule
        self._scope = scope
        self._cause = cause

    def __repr__(self) -> str:
        return f"<plan of {self._recording.name}: {explain.headline(self)}>"

    @cached_property
    def commands(self) -> list[PlannedCommand]:
        """In program order, before fusion."""
        return [PlannedCommand(self, *each) for each in enumerate(self._recording.commands)]

    @cached_property
    def segments(self) -> list[Segment]:
        """In the order in which they run."""
        segments = []
        for step in self._schedule.steps:
            if isinstance(step, Region):
                inside = {index for command in step.commands for index in command.origins}
                if members := [self.commands[i] for i in sorted(inside.difference(self._reasons))]:
                    segments.append(Segment(CapturePathKind.CAPTURE_REGION, members))
            elif step.command.reason is not None:
                seam = self.commands[step.command.origins[0]]
                segments.append(Segment(seam.path, [seam], seam.reason))
        return segments

    @property
    def launches(self) -> int:
        """The kernel launches left after fusion."""
        return sum(command.kind is CommandKind.KERNEL for command in self._schedule.commands())

    @property
    def temporary_bytes(self) -> int:
        """The memory planned for the temporaries of one call."""
        return self._replayer.plan.arena.nbytes

    def nodes(self) -> list[Node]:
        """The nodes of the device graphs, bodies included. On CUDA the driver reports them."""
        scope = self._scope
        return self._replayer.nodes(Scope(self._recording, scope.call, scope.values))

    def explain(self) -> str:
        """A summary for people."""
        return explain.explain(self)

    def to_dot(self) -> str:
        """The commands and their order, for Graphviz."""
        return dot.to_dot(self)

    @cached_property
    def _edges(self) -> Edges:
        return requisites(self._recording.commands)

    @cached_property
    def _reasons(self) -> dict[int, SeamReason]:
        return {c.origins[0]: c.reason for c in self._schedule.commands() if c.reason is not None}

    def _buffers(self, views: list[object]) -> list[Buffer]:
        on_device = [view for view in views if type(view) is View]
        for view in on_device:
            self._stand_in_for(view.slot)
        return list(dict.fromkeys(map(self._scope.buffer, on_device)))

    def _stand_in_for(self, slot: Slot) -> None:
        if slot.kind in (SlotKind.TEMPORARY, SlotKind.RESULT) and slot not in self._scope.storages:
            self._scope.storages[slot] = SymbolicStorage(self._recording, slot)
