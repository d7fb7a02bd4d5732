"""Replays a recording one command at a time, in program order, with each of them checked.

The plan is not used: fusion and shared memory would hide what the checks look for.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from seamline.checking.checker import Checker
from seamline.checking.mistakes import Site
from seamline.checking.seams import Seam
from seamline.errors import CheckError
from seamline.plan.commands import CONTROL_FLOW, VALUE_KINDS, Command, CommandKind
from seamline.plan.views import MADE_BY_A_CALL, HostView, SlotKind, Value, View
from seamline.replay.scope import Scope
from seamline.runtime.arguments import Narrowed
from seamline.runtime.control import LIMIT, chosen_branch
from seamline.runtime.device import Device


def step_through(checker: Checker, scope: Scope) -> Any:
    """Runs a call, and returns its result."""
    recording = scope.recording
    if recording.device is not None:
        stepper = _Stepper(checker, recording.device, scope)
        for slot in recording.fresh:
            stepper.allocate(View.of_bytes(slot, 0, slot.nbytes))
        stepper.run(recording.commands, depth=0)
    return scope.result()


class _Stepper:
    def __init__(self, checker: Checker, device: Device, scope: Scope) -> None:
        self._checker = checker
        self._device = device
        self._scope = scope

    def allocate(self, view: View) -> None:
        if view.slot.kind in MADE_BY_A_CALL and view.slot not in self._scope.storages:
            storage = self._device._engine.allocate(view.slot.nbytes)
            self._scope.storages[view.slot] = storage
            self._checker.ledger.add(storage)

    def _resolved(self, operand: Any) -> Any:
        if type(operand) is View:
            self.allocate(operand)
            return self._scope.buffer(operand)
        if type(operand) is HostView:
            return self._scope.array(operand)
        return self._scope.values[operand.index] if type(operand) is Value else operand

    def run(self, commands: Iterable[Command], depth: int) -> None:
        for command in commands:
            operands = list(map(self._resolved, command.operands))
            if command.kind in CONTROL_FLOW:
                self._control(command, operands, depth + 1)
            elif command.kind is CommandKind.GRAPH:
                self.run(command.bodies[0].commands(), depth)
            elif command.kind in (CommandKind.HOST, CommandKind.EXTERNAL):
                self._seam(command, operands)
            elif command.kind is CommandKind.KERNEL and command.shown_as is None:
                if not operands[0].empty:
                    launch = (command.payload, operands, command.accesses, command.location)
                    self._checker.launch(self._device, *launch)
            else:
                self._plain(command, operands)

    def _plain(self, command: Command, operands: list[Any]) -> None:
        kind, payload, device = command.kind, command.payload, self._device
        on_device = [
            access if type(operand) is View else None
            for operand, access in zip(command.operands, command.accesses, strict=True)
        ]
        self._checker.touch(command.label, operands, on_device, command.location)
        if kind is CommandKind.WRITE:
            operands[0].write(operands[1])
        elif kind is CommandKind.READ:
            operands[1].read(out=operands[0])
        elif kind is CommandKind.COPY:
            operands[0].copy_from(operands[1])
        elif kind in VALUE_KINDS:
            operands[0]._issue_value(kind, operands[1], command.accesses)
        elif kind is CommandKind.COLLECTIVE:
            payload.channel.start(payload, [b._address(command.label) for b in operands], operands)
        elif kind is CommandKind.SYNC:
            payload.sync()
        elif kind is CommandKind.BARRIER:
            device._engine.join()
        elif kind is CommandKind.CALLBACK:
            device._engine.synchronize()
            payload()
        else:
            device._issue(
                kind, command.label, payload, operands, command.accesses, command.shown_as
            )

    def _seam(self, command: Command, operands: list[Any]) -> None:
        scope, is_external = self._scope, command.kind is CommandKind.EXTERNAL
        for position, access in enumerate(command.accesses):
            if access and type(command.operands[position]) is View:
                operands[position] = Narrowed(operands[position], access)
        function, *args = command.payload.bind(scope, operands)
        site, own = Site(command.label, command.location), command.payload.function(scope, operands)
        seam = Seam(site, self._checker.ledger, function, args, is_external, named_by=own)
        try:
            seam.run_on(self._device) if is_external else seam.run_on_host()
        except Exception as error:
            if not isinstance(error, CheckError):
                error.add_note(f"in the seam at {site.location} of graph '{scope.recording.name}'")
            raise

    def _control(self, command: Command, operands: list[Any], depth: int) -> None:
        def flag() -> int:
            self._checker.touch(command.label, operands[:1], command.accesses[:1], command.location)
            return int(operands[0].read().item())

        if command.kind is not CommandKind.WHILE_LOOP:
            if (index := chosen_branch(command.kind, flag(), len(command.bodies))) is not None:
                self._body(command, index, depth)
            return
        for _ in range(*LIMIT.unpack(operands[1])):
            if not flag():
                break
            self._scope.begin_pass(command.origins[0])
            self._body(command, 0, depth)

    def _body(self, command: Command, index: int, depth: int) -> None:
        self.run(command.bodies[index].commands(), depth)
        storages = self._scope.storages
        for slot in list(storages):  # what a body allocates is new in each pass
            if slot.kind is SlotKind.TEMPORARY and slot.depth >= depth:
                del storages[slot]
