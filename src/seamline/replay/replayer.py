"""Runs a recording's schedule, once for each call."""

from __future__ import annotations

import logging
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import Any

from seamline.backends.base import Address, CaptureFailed, Mark
from seamline.errors import CaptureError, CollectiveError
from seamline.optimize.pipeline import EMPTY_PLAN, FinishedPlan, Options, Pass, Planner
from seamline.optimize.predication import Predicated
from seamline.plan.commands import Command, CommandKind, flattened
from seamline.plan.nodes import Node
from seamline.plan.schedule import Region
from seamline.plan.views import Slot, SlotKind, View
from seamline.replay.instance import Captured, Instance
from seamline.replay.lane import Binding, Lane
from seamline.replay.recording import Recording, Stats
from seamline.replay.rehearsal import best_trial
from seamline.replay.run import Run
from seamline.replay.scope import Scope
from seamline.runtime.engine import Engine, Footprint
from seamline.runtime.work import Work
from seamline.timeline import spans

_log = logging.getLogger("seamline")

_SHARED = (SlotKind.ARGUMENT, SlotKind.HELD, SlotKind.RESULT)


def _refuse_seams(name: str, commands: Iterable[Command]) -> None:
    if seam := next((command for command in commands if command.reason), None):
        raise CaptureError(
            f"graph '{name}' is strict, and {seam.label} at {seam.location} is a seam: "
            f"{seam.reason}. Move it out of the graph, or drop strict=True"
        )


def _is_opaque(command: Command) -> bool:
    """Whether it names no buffer by which to order it."""
    return not any(type(view) is View for view, _ in command.uses())


class Replayer:
    def __init__(self, recording: Recording, options: Options, stats: Stats) -> None:
        self.recording = recording
        self._options = options
        self._stats = stats
        self._lock = threading.Lock()
        self._leaders = list(recording.arguments.values())
        self._bound_slots = [*recording.arguments, *recording.fresh]
        self._quarantined: set[object] = set()
        commands = list(flattened(recording.commands))
        kinds = {command.kind for command in commands}
        self._calls_back = CommandKind.CALLBACK in kinds
        communicates = CommandKind.COLLECTIVE in kinds or CommandKind.SYNC in kinds
        is_adopted = recording.device is not None and self._engine.is_adopted
        in_flight = 1 if communicates or is_adopted else options.in_flight
        # What these do to the world outside is known only by its place among all other work.
        # To ask for overlap is to vouch that an external call's buffers tell the whole story.
        self._is_exclusive = any(
            command.is_fence
            or (command.kind is CommandKind.EXTERNAL and (in_flight == 1 or _is_opaque(command)))
            or (command.kind is CommandKind.COLLECTIVE and command.payload.is_captured)
            or (command.kind is CommandKind.SYNC and command.payload.captures)
            for command in commands
        )
        self._in_flight = 1 if self._is_exclusive else in_flight
        self._adopt(self._planned(recording.commands, None))
        self._untried = bool(self.plan.worth_a_trial)

    def _planned(self, commands: Sequence[Command], trial: Pass | None) -> FinishedPlan:
        if self.recording.device is None:
            return EMPTY_PLAN
        target = self.recording.device._factory
        return Planner(target, self._options, self._quarantined, trial).finish(commands)

    def _rehearse(self, scope: Scope) -> None:
        self._untried = False
        held = {slot: (storage.memory, 0) for slot, storage in self.recording.held.items()}
        originals = held | dict(zip(self.recording.arguments, self._binding(scope), strict=True))
        trial, why_not = best_trial(self._engine, scope, self.plan, originals, self._planned)
        if trial is not None:
            self._adopt(self._planned(self.recording.commands, trial))
        else:
            names = " or ".join(each.value for each in self.plan.worth_a_trial)
            self.plan.notes[f"{names} not used: {why_not}"] += 1

    def _adopt(self, plan: FinishedPlan) -> None:
        recording = self.recording
        if self._options.strict:
            _refuse_seams(recording.name, flattened(plan.schedule.commands()))
        self.plan = plan
        self._lanes: list[Lane] = []
        self._turn = 0
        self._size = sum(1 for _ in plan.schedule.commands())
        steps = plan.schedule.steps
        has_own_memory = recording.fresh or plan.staging.nbytes
        self._is_one_launch = (
            len(steps) == self._in_flight == 1
            and isinstance(steps[0], Region)
            and not (has_own_memory or self._is_exclusive)
        )

    @cached_property
    def _engine(self) -> Engine:
        assert self.recording.device is not None
        return self.recording.device._engine

    @cached_property
    def _ranges(self) -> dict[Slot, list[tuple[int, int, bool]]]:
        """What the plan touches of the memory that others can reach, with neighbours merged."""
        spans: defaultdict[tuple[Slot, bool], set[tuple[int, int]]] = defaultdict(set)
        for command in self.plan.schedule.commands():
            for view, access in command.uses():
                if view.slot.kind in _SHARED:
                    spans[view.slot, access.writes].add((view.start, view.stop))
        ranges: defaultdict[Slot, list[tuple[int, int, bool]]] = defaultdict(list)
        for (slot, writes), found in spans.items():
            merged: list[tuple[int, int, bool]] = []
            for start, stop in sorted(found):
                if merged and start <= merged[-1][1]:
                    start, stop = merged[-1][0], max(stop, merged.pop()[1])
                merged.append((start, stop, writes))
            ranges[slot] += merged
        return ranges

    def call(self, scope: Scope) -> Any:
        """Returns once the call's effects on the host are visible."""
        delivered, end = self._run(scope, mark_end=self._calls_back)
        if self.plan.schedule.deliveries or self._calls_back:
            return self._work(scope, end if self._calls_back else delivered).wait()
        return None if self.recording.result is None else scope.result()

    def _binding(self, scope: Scope) -> Binding:
        buffers = scope.call.buffers
        return tuple([(buffers[i]._storage.memory, buffers[i]._offset) for i in self._leaders])

    def bound(self, scope: Scope) -> tuple[Instance, object] | None:
        """For `launch_again`, if this call, which has run, was a single launch and no more."""
        is_bare = self._is_one_launch and self.recording.result is None and self._lanes
        instance = self._lanes[0].instances.get(self._binding(scope)) if is_bare else None
        return None if instance is None else (instance, instance.binding)

    def launch_again(self, instance: Instance, binding: object, values: list[Any]) -> bool:
        """Fails if the instance has been bound anew, or another queue or thread is in the way."""
        engine = self._engine
        with engine.lock:
            if (
                instance.binding is not binding
                or engine.detached
                or self._lock.locked()
                or spans.current
            ):
                return False
            self._stats.replays += 1
            self._stats.updates += instance.update(values, None)
            for executable in instance.executables.values():
                executable.launch()
        engine.pace(self._size)
        return True

    def submit(self, scope: Scope) -> Work:
        return self._work(scope, self._run(scope, mark_end=True)[1])

    def _work(self, scope: Scope, mark: Mark | None) -> Work:
        deliveries = self.plan.schedule.deliveries
        targets = [scope.array(command.operands[0]) for command in deliveries]

        def finish() -> Any:
            if deliveries:
                self._engine.confirm()
            for command, target in zip(deliveries, targets, strict=True):
                command.payload(target, scope.array(command.operands[1]))
            if deliveries and scope.staging is not None:
                self._engine.staging.give_back(scope.staging, scope.end)
            return scope.result()

        return Work(mark, finish, targets)

    def _run(self, scope: Scope, mark_end: bool) -> tuple[Mark | None, Mark | None]:
        """Returns the marks that the deliveries wait for, and that the call ends with."""
        if self.recording.device is None:
            self._stats.replays += 1
            return None, None
        engine = self._engine
        with self._lock:
            if self._untried:
                self._rehearse(scope)
            lane, instance = self._prepare(scope)
            scope.arena = lane.arena
            run, schedule = Run(engine, instance, scope), self.plan.schedule
            detached = lane.queue is not engine.main
            footprint, finished = None, False
            try:
                if detached or engine.detached:
                    footprint = None if self._is_exclusive else self._footprint(instance.bases)
                    with engine.lock:
                        engine.order(lane.queue, footprint)
                self._stats.replays += 1
                run.through(schedule)
                finished = True
            finally:
                if mark_end or detached or scope.staging:
                    with engine.lock:
                        scope.end = lane.queue.mark()
                    if detached and footprint is not None:
                        engine.detach(lane.queue, scope.end, footprint, (self, scope))
                    if scope.staging and not (finished and schedule.deliveries):
                        engine.staging.give_back(scope.staging, scope.end)
        engine.pace(self._size)
        return run.marks.get(schedule.delivery_signal), scope.end

    def _prepare(self, scope: Scope) -> tuple[Lane, Instance]:
        """Binds an instance to the call. Foreign work that cannot be captured becomes a seam."""
        while True:
            lane = self._lanes[0] if self._lanes and self._in_flight == 1 else self._next_lane()
            binding = self._allocate(scope)
            try:
                with self._engine.lock:
                    return lane, self._instance(lane, binding, scope)
            except BaseException as error:
                if scope.staging:
                    self._engine.staging.give_back(scope.staging, None)
                    scope.staging = None
                if not isinstance(error, CaptureFailed):
                    raise
                if not isinstance(error.payload, Captured):  # the ranks have agreed to capture
                    raise CollectiveError(f"{error.payload.label}: {error}") from error
                _log.info("graph '%s' falls back to a seam: %s", self.recording.name, error)
                self._quarantined.add(error.payload.invocation)
                self._adopt(self._planned(self.recording.commands, None))
                self._stats.fallbacks += 1

    def _next_lane(self) -> Lane:
        turn, self._turn = self._turn, (self._turn + 1) % self._in_flight
        return self._lane(turn)

    def _lane(self, index: int) -> Lane:
        while len(self._lanes) <= index:
            engine, nbytes = self._engine, self.plan.arena.nbytes
            arena = engine.allocate(nbytes) if nbytes else None
            with engine.lock:
                queue = engine.main if self._in_flight == 1 else engine.lane(len(self._lanes))
            self._lanes.append(Lane(engine, queue, arena))
        return self._lanes[index]

    def _allocate(self, scope: Scope) -> Binding:
        """Gives the call its own memory. Returns the addresses that tell instances apart."""
        binding = self._binding(scope)
        for slot in self.recording.fresh:
            storage = scope.storages[slot] = self._engine.allocate(slot.nbytes)
            binding += ((storage.memory, 0),)
        if self.plan.staging.nbytes:
            scope.staging = self._engine.take_staging(self.plan.staging.nbytes)
        return binding

    def _bases(self, lane: Lane, binding: Binding, scope: Scope) -> dict[Slot, Address]:
        bases = {slot: (storage.memory, 0) for slot, storage in self.recording.held.items()}
        bases.update(zip(self._bound_slots, binding, strict=True))
        if lane.arena:
            bases[self.plan.arena] = (lane.arena.memory, 0)
        if scope.staging:
            bases[self.plan.staging] = (scope.staging, 0)
        return bases

    def _instance(self, lane: Lane, binding: Binding, scope: Scope) -> Instance:
        instance = lane.instances.pop(binding, None)
        updated = instance is None and bool(lane.instances)
        if instance is None:
            bases = self._bases(lane, binding, scope)
            make = partial(Instance, self._engine, lane.queue, self.plan.schedule, bases, scope)
            instance = lane.adopt(binding, make)
            instance.binding = binding
            instance.move(zip(self._bound_slots, binding, strict=True))
        lane.instances[binding] = instance
        if scope.staging and instance.bases[self.plan.staging][0] is not scope.staging:
            instance.move([(self.plan.staging, (scope.staging, 0))])
        if instance.update(scope.values, scope) or updated:
            self._stats.updates += 1
        return instance

    def _footprint(self, bases: dict[Slot, Address]) -> Footprint:
        footprint: Footprint = {}
        for slot, ranges in self._ranges.items():
            memory, base = bases[slot]
            moved = [(base + start, base + stop, writes) for start, stop, writes in ranges]
            footprint.setdefault(memory, []).extend(moved)
        return footprint

    def nodes(self, scope: Scope) -> list[Node]:
        """Prepares the regions, without launching them, and asks the back end what they hold."""
        if not self.plan.schedule.steps:
            return []
        nodes: list[Node] = []
        with self._lock:
            instance = next((i for lane in self._lanes for i in lane.instances.values()), None)
            if instance is None:
                _, instance = self._prepare(scope)
                if scope.staging:
                    self._engine.staging.give_back(scope.staging, None)
            repeats = {
                region
                for command in flattened(self.plan.schedule.commands())
                if isinstance(command.payload, Predicated)
                for region in command.bodies[1].steps
            }
            with self._engine.lock:
                for region, executable in instance.executables.items():
                    nodes += [] if region in repeats else executable.nodes(len(nodes))
        return nodes
