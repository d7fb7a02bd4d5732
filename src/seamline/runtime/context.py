"""What the calling thread is doing: running commands, or recording them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from seamline.kernels.signature import Access
from seamline.location import cannot_record
from seamline.plan.commands import CommandKind
from seamline.plan.views import DType
from seamline.timeline import spans

if TYPE_CHECKING:
    from seamline.runtime.allocator import Storage
    from seamline.runtime.buffer import Buffer
    from seamline.runtime.device import Device
    from seamline.symbolic.arrays import Placeholder


class Recorder(Protocol):
    def add(
        self,
        device: Device | None,
        kind: CommandKind,
        label: str,
        payload: Any,
        operands: list[Any],
        accesses: tuple[Access | None, ...],
        shown_as: CommandKind | None = None,
    ) -> object: ...

    def seam(
        self, kind: CommandKind, function: Any, args: tuple[Any, ...], capture: bool
    ) -> None: ...

    def control(
        self, kind: CommandKind, operands: list[Any], bodies: Sequence[Callable[[], Any]]
    ) -> None: ...

    def nest(self, label: str, function: Callable[[], Any]) -> Any:
        """Calls the function, and keeps its commands together as a child graph if it can."""

    def temporary(self, nbytes: int) -> Storage: ...

    def fresh_array(self, shape: tuple[int, ...], dtype: DType) -> Placeholder: ...

    def placeholder(self, array: Any) -> Any:
        """Stands for an array that a command is yet to fill."""

    def depend_on_alignment(self, buffer: Buffer, alignment: int) -> None:
        """Notes that the recording holds only while the buffer's address keeps its remainder."""


class InSeam:
    """Takes the recorder's place while a seam runs, and refuses every command."""

    def __getattr__(self, name: str) -> Any:
        raise cannot_record(
            "a Seamline command",
            "it stands inside a seam. Work on the arrays that the seam is given, and issue "
            "commands before or after it",
        )


def run_seam(label: str, function: Callable[..., Any], *args: Any) -> None:
    context.recorder = InSeam()
    try:
        if spans.current is None:
            function(*args)
        else:
            with spans.on_host(label, "seam"):
                function(*args)
    finally:
        context.recorder = None


class _Context(threading.local):
    recorder: Recorder | None = None


context = _Context()


def require_eager(what: str, way_out: str) -> None:
    if isinstance(context.recorder, InSeam):
        raise cannot_record(what, "this cannot be done inside a seam")
    if context.recorder is not None:
        raise cannot_record(what, f"this cannot be recorded. {way_out}")
