"""Decides which commands a device's graphs can hold, and gives each of the others its reason."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

from seamline.kernels.signature import Access
from seamline.plan.commands import CONTROL_FLOW, VALUE_KINDS, Command, CommandKind, SeamReason
from seamline.plan.schedule import Schedule
from seamline.plan.views import ANY_HOST_MEMORY

_LARGEST_BATCH = 255

# A read is missing because the host would not know whether the body had run.
_IN_A_CONDITIONAL = CONTROL_FLOW | {
    CommandKind.KERNEL,
    CommandKind.FILL,
    CommandKind.COPY,
    CommandKind.WRITE,
    CommandKind.BARRIER,
    CommandKind.GRAPH,
}


def with_reasons(
    command: Command, node_kinds: Container[CommandKind], quarantined: Container[object]
) -> Command:
    """`quarantined` has the payloads of the external calls whose capture has failed."""
    if command.reason is not None:
        return command
    if command.kind in (CommandKind.COLLECTIVE, CommandKind.SYNC):
        is_captured = command.kind is CommandKind.COLLECTIVE and command.payload.is_captured
        return command if is_captured else replace(command, reason=SeamReason.COLLECTIVE)
    if command.kind is CommandKind.EXTERNAL:
        if command.kind in node_kinds and command.payload not in quarantined:
            return command
        failed = command.kind in node_kinds
        reason = SeamReason.CAPTURE_FAILED if failed else SeamReason.CAPTURE_UNSUPPORTED
        implied = (*command.implied, (ANY_HOST_MEMORY, Access.READ_WRITE))
        return replace(command, reason=reason, implied=implied)
    if not command.bodies and command.kind in node_kinds:
        return command
    bodies = [
        [with_reasons(c, node_kinds, quarantined) for c in b.commands()] for b in command.bodies
    ]
    command = replace(command, bodies=tuple(map(Schedule.of, bodies)))
    if command.kind not in node_kinds:
        command.reason = SeamReason.NO_DEVICE_NODE
    elif any(c.reason or c.kind not in _IN_A_CONDITIONAL for body in bodies for c in body):
        command.reason = SeamReason.BODY_NOT_RECORDABLE
    return command


def batch_values(commands: Iterable[Command]) -> Iterator[Command]:
    """Makes one command of neighbouring writes of, and waits for, values."""
    batch: Command | None = None
    for command in commands:
        joins = command.kind in VALUE_KINDS and command.reason is None
        if batch is not None and joins and len(batch.payload) < _LARGEST_BATCH:
            batch = replace(
                batch,
                operands=batch.operands + command.operands,
                accesses=batch.accesses + command.accesses,
                payload=batch.payload + command.payload,
                origins=batch.origins + command.origins,
            )
            continue
        if batch is not None:
            yield batch
        batch = command if joins else None
        if not joins:
            yield command
    if batch is not None:
        yield batch
