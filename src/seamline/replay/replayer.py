"""Runs a recording's schedule, once for each call."""

from __future__ import annotations

import logging
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import Any

from seamline.backends.base import Address, CaptureFailed, Mark, NoRoomToLaunch
from seamline.errors import CaptureError, CollectiveError, DeviceError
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
from seamline.runtime.detached import Footprint, Submission
from seamline.runtime.engine import Engine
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
        self._lanes: list[Lane] = []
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
        if recording.device is not None:
            with self._engine.lock:
                self._engine.caches.add(self)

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
        self._drop_lanes()
        self.plan = plan
        self._turn = 0
        self._size = sum(1 for _ in flattened(plan.schedule.commands()))
        steps = plan.schedule.steps
        has_own_memory = recording.fresh or plan.staging.nbytes
        self._is_one_launch = (
            len(steps) == self._in_flight == 1
            and isinstance(steps[0], Region)
            and not (has_own_memory or self._is_exclusive)
        )

    def _drop_lanes(self) -> None:
        lanes, self._lanes = self._lanes, []
        for lane in lanes:
            lane.unbind()

    def shed(self) -> None:
        """Gives up the arenas and the instances, unless a call is under way."""
        if self._lock.acquire(blocking=False):
            try:
                self._drop_lanes()
            finally:
                self._lock.release()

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
        deliveries, delivered = self._run(scope, mark_end=self._calls_back)
        if not (deliveries or self._calls_back):
            return None if self.recording.result is None else scope.result()
        work = self._work(scope, deliveries, scope.end if self._calls_back else delivered)
        try:
            return work.wait()
        except BaseException:
            work._end()  # the caller has moved on, and its arrays must not change later
            raise

    def _binding(self, scope: Scope) -> Binding:
        buffers = scope.call.buffers
        return tuple([(buffers[i]._storage.memory, buffers[i]._offset) for i in self._leaders])

    def bound(self, scope: Scope) -> tuple[Instance, object] | None:
        """For `launch_again`, if this call, which has run, was a single launch and no more."""
        if not self._is_one_launch or self.recording.result is not None:
            return None
        wanted = self._binding(scope)
        for lane in self._lanes:
            # Another thread may bind the instance anew at any moment, so read its binding once.
            if (instance := lane.instances.get(wanted)) and (binding := instance.binding) == wanted:
                return instance, binding
        return None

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
            _kept = self._lanes  # an update that runs out of memory sheds plans, this one too
            try:
                self._stats.updates += instance.update(values, None)
            except BaseException as error:
                self._drop_lanes()
                if not isinstance(error, DeviceError):
                    raise
                self._fall_back("it is prepared anew", error)
                return False
            try:
                for executable in instance.executables.values():
                    executable.launch()
            except NoRoomToLaunch:
                return False
            self._stats.replays += 1
        engine.pace(self._size)
        return True

    def submit(self, scope: Scope) -> Work:
        deliveries, _ = self._run(scope, mark_end=True)
        return self._work(scope, deliveries, scope.end)

    def _work(self, scope: Scope, deliveries: list[Command], mark: Mark | None) -> Work:
        targets = [scope.array(command.operands[0]) for command in deliveries]

        def finish() -> Any:
            for command, target in zip(deliveries, targets, strict=True):
                command.payload(target, scope.array(command.operands[1]))
            if deliveries and scope.staging is not None:
                scope.staging.end(scope.end)
            return scope.result()

        return Work(mark, finish, targets, self._engine.confirm if deliveries else None)

    def _run(self, scope: Scope, mark_end: bool) -> tuple[list[Command], Mark | None]:
        """Returns the copies still owed to host arrays, and the mark that they wait for."""
        if self.recording.device is None:
            self._stats.replays += 1
            return [], None
        engine = self._engine
        with self._lock:
            if self._untried:
                self._rehearse(scope)
            lane, instance = self._prepare(scope)
            scope.arena = lane.arena
            run, schedule = Run(engine, instance, scope), self.plan.schedule
            if lane.queue is not engine.main:
                scope.end = self._run_detached(run, instance, scope)
            else:
                if engine.detached:
                    footprint = None if self._is_exclusive else self._footprint(instance.bases)
                    with engine.lock:
                        engine.order(lane.queue, footprint)
                self._stats.replays += 1
                run.through(schedule)
                if mark_end or scope.staging:
                    with engine.lock:
                        scope.end = lane.queue.mark()
            if scope.staging and not schedule.deliveries:
                scope.staging.end(scope.end)
        engine.pace(self._size)
        return schedule.deliveries, run.marks.get(schedule.delivery_signal)

    def _run_detached(self, run: Run, instance: Instance, scope: Scope) -> Mark:
        submission = Submission(instance.queue, self._footprint(instance.bases), (self, scope))
        submission.is_growing = True
        try:
            self._engine.detach(submission)
            self._stats.replays += 1
            run.through(self.plan.schedule)
        finally:
            submission.is_growing = False
        with self._engine.lock:
            return submission.mark

    def _prepare(self, scope: Scope) -> tuple[Lane, Instance]:
        """Binds an instance to the call, or falls back to what the driver does accept."""
        while True:
            is_an_update = bool(self._lanes)
            try:
                return self._bind(scope)
            except CaptureFailed as error:
                if not isinstance(error.payload, Captured):  # the ranks have agreed to capture
                    raise CollectiveError(f"{error.payload.label}: {error}") from error
                self._quarantined.add(error.payload.invocation)
                self._adopt(self._planned(self.recording.commands, None))
                self._fall_back("a command becomes a seam", error)
            except DeviceError as error:
                if not is_an_update or self._lanes:
                    raise
                self._fall_back("it is prepared anew", error)

    def _fall_back(self, how: str, error: Exception) -> None:
        _log.info("graph '%s' falls back, and %s: %s", self.recording.name, how, error)
        self._stats.fallbacks += 1

    def _bind(self, scope: Scope) -> tuple[Lane, Instance]:
        lane = self._lanes[0] if self._lanes and self._in_flight == 1 else self._next_lane()
        binding = self._allocate(scope)
        try:
            with self._engine.lock:
                return lane, self._instance(lane, binding, scope)
        except BaseException:
            self._drop_lanes()  # an instance that is half patched suits no call
            raise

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
            bases[self.plan.staging] = (scope.staging.memory, 0)
        return bases

    def _instance(self, lane: Lane, binding: Binding, scope: Scope) -> Instance:
        instance = lane.instances.pop(binding, None)
        updated = instance is None and bool(lane.instances)
        if instance is None:
            bases = self._bases(lane, binding, scope)
            make = partial(Instance, self._engine, lane.queue, self.plan.schedule, bases, scope)
            what = f"graph '{self.recording.name}'"
            instance = lane.adopt(binding, partial(self._engine.with_room, what, make))
            instance.binding = binding
            instance.move(zip(self._bound_slots, binding, strict=True))
        lane.instances[binding] = instance
        if scope.staging and instance.bases[self.plan.staging][0] is not scope.staging.memory:
            instance.move([(self.plan.staging, (scope.staging.memory, 0))])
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
                    scope.staging.end(None)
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
