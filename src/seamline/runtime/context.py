"""What the calling thread is doing: running commands, or recording them."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any, Protocol

from seamline.kernels.signature import Access
from seamline.plan.commands import CommandKind
from seamline.plan.views import DType

if TYPE_CHECKING:
    from seamline.runtime.allocator import Storage
    from seamline.runtime.buffer import Buffer
    from seamline.runtime.device import Device
    from seamline.symbolic.arrays import Placeholder


class Recorder(Protocol):
    def add(
        self,
        device: Device,
        kind: CommandKind,
        label: str,
        payload: Any,
        operands: list[Any],
        accesses: tuple[Access | None, ...],
        shown_as: CommandKind | None,
    ) -> None: ...

    def temporary(self, nbytes: int) -> Storage: ...

    def fresh_array(self, shape: tuple[int, ...], dtype: DType) -> Placeholder: ...

    def depend_on_alignment(self, buffer: Buffer, alignment: int) -> None:
        """Notes that the recording holds only while the buffer's address keeps its remainder."""


class _Context(threading.local):
    recorder: Recorder | None = None


context = _Context()
