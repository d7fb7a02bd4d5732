"""Commands: what a function asked for, and what later stages turn that into."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from seamline.kernels.signature import Access
from seamline.location import Location
from seamline.plan.views import HostView, Slot, View

if TYPE_CHECKING:
    from seamline.plan.schedule import Schedule


class CommandKind(enum.Enum):
    """What a command does."""

    FILL = "fill"  # operands: target, pattern
    WRITE = "write"  # operands: target, source
    READ = "read"  # operands: target, source
    COPY = "copy"  # operands: target, source
    KERNEL = "kernel"  # operands: geometry, then the arguments; payload: the function
    HOST = "host"  # payload: an invocation, or `np.copyto` to or from staging memory
    EXTERNAL = "external"  # payload: an invocation
    CALLBACK = "callback"  # payload: a C function and its argument
    WHILE_LOOP = "while_loop"  # operands: flag, limit, pass counter
    COND = "cond"  # operands: flag
    SWITCH = "switch"  # operands: index
    GRAPH = "graph"
    BARRIER = "barrier"
    EVENT_RECORD = "event record"  # payload: the back end's event
    EVENT_WAIT = "event wait"
    SEMAPHORE_SIGNAL = "semaphore signal"  # payload: the back end's semaphore; operands: value
    SEMAPHORE_WAIT = "semaphore wait"
    WRITE_VALUE = "write_value"  # operands: pairs of place and value; payload: each pair's kind
    WAIT_VALUE = "wait_value"
    COLLECTIVE = "collective"  # payload: an exchange; operands: pairs of source and target
    SYNC = "sync_collective"  # payload: the group's channel
    ALLOCATE = "allocate"  # operands: the memory
    FREE = "free"


CONTROL_FLOW = frozenset({CommandKind.WHILE_LOOP, CommandKind.COND, CommandKind.SWITCH})
VALUE_KINDS = frozenset({CommandKind.WRITE_VALUE, CommandKind.WAIT_VALUE})
# These speak to the world outside, about all work before or after them.
FENCES = VALUE_KINDS | {
    CommandKind.CALLBACK,
    CommandKind.BARRIER,
    CommandKind.EVENT_RECORD,
    CommandKind.EVENT_WAIT,
    CommandKind.SEMAPHORE_SIGNAL,
    CommandKind.SEMAPHORE_WAIT,
}


class CapturePathKind(enum.Enum):
    """How a command is replayed."""

    CAPTURE_REGION = "capture-region"
    EAGER_DEVICE_SEAM = "eager-device-seam"
    HOST_SEAM = "host-seam"

    @property
    def label(self) -> str:
        return self.value


class SeamReason(enum.Enum):
    """Why a command cannot be part of a device graph."""

    HOST_FUNCTION = "it runs Python"
    HOST_ARRAY = "it sends a host array that an earlier command may have changed"
    EXTERNAL_CALL = "it is another library's work, and capture was not asked for"
    CAPTURE_UNSUPPORTED = "this device cannot capture it, or it takes host objects"
    CAPTURE_FAILED = "capturing it failed"
    COLLECTIVE = "the host starts or awaits a collective, which goes on beside later regions"
    NO_DEVICE_NODE = "this device's graphs have no node for it"
    BODY_NOT_RECORDABLE = "its body holds a command that a conditional node may not"

    def __str__(self) -> str:
        return self.value


class Geometry(NamedTuple):
    """The size of a launch, in work-items."""

    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None = None
    shared_bytes: int = 0

    @property
    def empty(self) -> bool:
        return 0 in self.global_size


class Table(NamedTuple):
    """What a kernel finds in a slot: at each offset, bytes, a value, or a view's address."""

    slot: Slot
    entries: tuple[tuple[int, Any], ...]


@dataclass(eq=False, slots=True)
class Command:
    kind: CommandKind
    label: str
    location: Location
    operands: tuple[Any, ...]  # views, values and constants
    accesses: tuple[Access | None, ...]  # for each operand that is a view
    payload: Any = None
    origins: tuple[int, ...] = ()  # the recorded commands that it stands for, in program order
    reason: SeamReason | None = None
    shown_as: CommandKind | None = None  # what the user asked for, if a kernel does it instead
    bodies: tuple[Schedule, ...] = ()
    implied: tuple[tuple[View | HostView, Access], ...] = ()  # uses besides its operands
    tables: tuple[Table, ...] = ()
    is_fence: bool = False  # nothing moves across it

    @property
    def is_staging(self) -> bool:
        """Whether it is the host's half of a transfer."""
        return self.payload is np.copyto

    @property
    def path(self) -> CapturePathKind:
        if self.reason is None:
            return CapturePathKind.CAPTURE_REGION
        on_device = self.kind is CommandKind.EXTERNAL or (
            self.kind is CommandKind.COLLECTIVE and self.payload.is_on_device
        )
        return CapturePathKind.EAGER_DEVICE_SEAM if on_device else CapturePathKind.HOST_SEAM

    def uses(self) -> Iterator[tuple[View | HostView, Access]]:
        """Those of its bodies included."""
        for operand, access in zip(self.operands, self.accesses, strict=True):
            if access is not None and access is not Access.UNUSED:
                yield operand, access
        yield from self.implied
        for body in self.bodies:
            for command in body.commands():
                yield from command.uses()

    def views(self) -> Iterator[View]:
        listed = (operand for table in self.tables for _, operand in table.entries)
        return (each for each in chain(self.operands, listed) if type(each) is View)

    def with_views(self, change: Callable[[View], View]) -> Command:
        def changed(operand: Any) -> Any:
            return change(operand) if type(operand) is View else operand

        return replace(
            self,
            operands=tuple(map(changed, self.operands)),
            implied=tuple((changed(view), access) for view, access in self.implied),
            tables=tuple(
                Table(t.slot, tuple((at, changed(x)) for at, x in t.entries)) for t in self.tables
            ),
            bodies=tuple(body.with_views(change) for body in self.bodies),
        )


def flattened(commands: Iterable[Command]) -> Iterator[Command]:
    """Each command, followed by those of its bodies."""
    for command in commands:
        yield command
        for body in command.bodies:
            yield from flattened(body.commands())


TRANSFER = (Access.OVERWRITE, Access.READ)
FILLING = (Access.OVERWRITE, None)
