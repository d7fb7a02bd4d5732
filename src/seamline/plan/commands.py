"""Commands: what a function asked for, and what later stages turn that into."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from seamline.kernels.signature import Access
from seamline.location import Location
from seamline.plan.views import HostView, View


class CommandKind(enum.Enum):
    """What a command does."""

    FILL = "fill"  # operands: target, pattern
    WRITE = "write"  # operands: target, source
    READ = "read"  # operands: target, source
    COPY = "copy"  # operands: target, source
    KERNEL = "kernel"  # operands: geometry, then the arguments; payload: the function
    HOST = "host"  # payload: a function of the operands, which it gets as NumPy arrays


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

    HOST_ARRAY = "it sends a host array that the graph has just read into, in another layout"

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


@dataclass(eq=False, slots=True)
class Command:
    kind: CommandKind
    label: str
    location: Location
    operands: tuple[Any, ...]  # views, values and constants
    accesses: tuple[Access | None, ...]  # for each operand that is a view
    payload: Any = None
    origins: tuple[int, ...] = ()  # the recorded commands that this one stands for
    reason: SeamReason | None = None
    shown_as: CommandKind | None = None  # what the user asked for, if a kernel does it instead

    def uses(self) -> Iterator[tuple[View | HostView, Access]]:
        for operand, access in zip(self.operands, self.accesses, strict=True):
            if access is not None and access is not Access.UNUSED:
                yield operand, access

    def views(self) -> Iterator[View]:
        return (operand for operand in self.operands if type(operand) is View)

    def with_views(self, change: Callable[[View], View]) -> Command:
        operands = tuple(change(x) if type(x) is View else x for x in self.operands)
        return replace(self, operands=operands)


TRANSFER = (Access.OVERWRITE, Access.READ)
FILLING = (Access.OVERWRITE, None)
