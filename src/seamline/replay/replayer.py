"""Runs a recording's schedule, once for each call."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any

from seamline.backends.base import Address, Mark
from seamline.errors import CaptureError
from seamline.optimize.pipeline import finish_plan
from seamline.plan.commands import Command
from seamline.plan.hazards import Edges, requisites
from seamline.plan.nodes import Node
from seamline.plan.schedule import Region, Signal
from seamline.plan.views import HostView, Slot, SlotKind
from seamline.replay.instance import Instance
from seamline.replay.lane import Binding, Lane
from seamline.replay.recording import Options, Recording, Stats
from seamline.replay.scope import Scope
from seamline.runtime.engine import Engine, Footprint
from seamline.runtime.work import Work, deliver

_SHARED = (SlotKind.ARGUMENT, SlotKind.HELD, SlotKind.RESULT)


def _refuse_seams(name: str, commands: Iterable[Command]) -> None:
    if seam := next((command for command in commands if command.reason), None):
        raise CaptureError(
            f"graph '{name}' is strict, and {seam.label} at {seam.location} is a seam: "
            f"{seam.reason}. Move it out of the graph, or drop strict=True"
        )


class Replayer:
    def __init__(self, recording: Recording, options: Options, stats: Stats) -> None:
        self.recording = recording
        self.plan = finish_plan(recording.commands)
        if options.strict:
            _refuse_seams(recording.name, self.plan.schedule.commands())
        self._in_flight = options.in_flight
        self._stats = stats
        self._lock = threading.Lock()
        self._lanes: list[Lane] = []
        self._turn = 0
        self._leaders = list(recording.arguments.values())
        self._bound_slots = [*recording.arguments, *recording.fresh]
        steps = self.plan.schedule.steps
        has_own_memory = recording.fresh or self.plan.staging.nbytes
        self.is_one_launch = (
            len(steps) == self._in_flight == 1
            and isinstance(steps[0], Region)
            and not has_own_memory
        )
        self._size = sum(1 for _ in self.plan.schedule.commands())

    @cached_property
    def _engine(self) -> Engine:
        assert self.recording.device is not None
        return self.recording.device._engine

    @cached_property
    def _regions(self) -> list[tuple[Region, Edges]]:
        steps = self.plan.schedule.steps
        return [(step, requisites(step.commands)) for step in steps if isinstance(step, Region)]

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
        if self.is_one_launch and self.launch_again(self.binding(scope), scope.values):
            return None if self.recording.result is None else scope.result()
        delivered, _ = self._run(scope, mark_end=False)
        if self.plan.schedule.deliveries:
            return self._work(scope, delivered).wait()
        return None if self.recording.result is None else scope.result()

    def binding(self, scope: Scope) -> Binding:
        buffers = scope.call.buffers
        return tuple([(buffers[i]._storage.memory, buffers[i]._offset) for i in self._leaders])

    def launch_again(self, binding: Binding, values: list[Any]) -> bool:
        """Runs a plan of one launch, if it is bound already and no other queue is in its way."""
        engine = self._engine
        with engine.lock:
            instance = self._lanes[0].instances.get(binding) if self._lanes else None
            if instance is None or engine.detached or self._lock.locked():
                return False
            self._stats.replays += 1
            self._stats.updates += instance.take(values)
            instance.executable(self._regions[0][0]).launch()
        engine.pace(self._size)
        return True

    def submit(self, scope: Scope) -> Work:
        return self._work(scope, self._run(scope, mark_end=True)[1])

    def _work(self, scope: Scope, mark: Mark | None) -> Work:
        deliveries = self.plan.schedule.deliveries
        targets = [scope.array(command.operands[0]) for command in deliveries]

        def finish() -> Any:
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
        engine, schedule = self._engine, self.plan.schedule
        with self._lock:
            lane = self._next_lane()
            binding = self._allocate(scope)
            marks: dict[Signal | None, Mark] = {}
            detached = lane.queue is not engine.main
            footprint, finished = None, False
            try:
                with engine.lock:
                    instance = self._instance(lane, binding, scope)
                    if detached or engine.detached:
                        footprint = self._footprint(self._bases(lane, binding, scope))
                        engine.order(lane.queue, footprint)
                self._stats.replays += 1
                for step in schedule.steps:
                    if isinstance(step, Region):
                        with engine.lock:
                            signalled = instance.executable(step).launch()
                        if signalled:
                            marks.update(zip(step.signals, signalled, strict=True))
                    else:
                        if step.signal:
                            marks[step.signal].wait()
                        self._on_host(step.command, scope)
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
        return marks.get(schedule.delivery_signal), scope.end

    @staticmethod
    def _on_host(command: Command, scope: Scope) -> None:
        arrays = [scope.array(view) for view in command.operands]
        for view, array in zip(command.operands, arrays, strict=True):
            if type(view) is HostView:
                deliver(array)
        command.payload(*arrays)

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
        binding = list(self.binding(scope))
        for slot in self.recording.fresh:
            storage = scope.storages[slot] = self._engine.allocate(slot.nbytes)
            binding.append((storage.memory, 0))
        if self.plan.staging.nbytes:
            scope.staging = self._engine.take_staging(self.plan.staging.nbytes)
        return tuple(binding)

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
            make = partial(Instance, lane.queue, self._regions, bases, scope.values)
            instance = lane.adopt(binding, make)
            instance.move(zip(self._bound_slots, binding, strict=True))
        lane.instances[binding] = instance
        if scope.staging:
            instance.move([(self.plan.staging, (scope.staging, 0))])
        if instance.take(scope.values) or updated:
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
        if not self._regions:
            return []
        nodes: list[Node] = []
        with self._lock:
            lane = self._lane(0)
            binding = self._allocate(scope)
            try:
                with self._engine.lock:
                    instance = next(iter(lane.instances.values()), None)
                    instance = instance or self._instance(lane, binding, scope)
                    for executable in instance.executables.values():
                        nodes += executable.nodes(len(nodes))
            finally:
                if scope.staging:
                    self._engine.staging.give_back(scope.staging, None)
        return nodes
