"""What the runtime calls for each eager command, while `SEAMLINE_CHECK` is set."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

from seamline.backends.base import Function
from seamline.checking import mistakes
from seamline.checking.launches import Launch
from seamline.checking.ledger import Ledger
from seamline.checking.mistakes import Argument, Site
from seamline.checking.seams import Seam
from seamline.kernels.signature import Access
from seamline.location import here
from seamline.runtime.buffer import Buffer
from seamline.runtime.device import Device
from seamline.runtime.seams import name_of


class Checker:
    """Commands are named by the caller's line, unless they come with a `location`."""

    def __init__(self) -> None:
        self.ledger = Ledger()
        self._launching = threading.RLock()  # launches from two threads must not interleave

    def allocated(self, buffer: Buffer) -> None:
        self.ledger.add(buffer._storage)

    def exposed(self, buffer: Buffer) -> None:
        self.ledger.forget(buffer._storage)

    def touch(
        self,
        label: str,
        operands: Sequence[Any],
        accesses: Sequence[Access | None],
        location: str | None = None,
    ) -> None:
        uses = [(b, access) for b, access in zip(operands, accesses, strict=True) if access]
        for buffer, access in uses:
            if access.reads and (unwritten := self.ledger.unwritten(buffer)) is not None:
                argument = Argument("its source" if len(uses) > 1 else "its buffer", buffer, access)
                raise mistakes.unwritten_read(Site(label, location or here()), argument, unwritten)
        for buffer, access in uses:
            if access.writes:
                self.ledger.mark(buffer)

    def launch(
        self,
        device: Device,
        function: Function,
        operands: Sequence[Any],
        accesses: Sequence[Access | None],
        location: str | None = None,
    ) -> None:
        site = Site(function.signature.name, location or here())
        with self._launching:
            Launch(site, self.ledger, device, function, operands, accesses).check_and_commit()

    def host(self, function: Callable[..., Any], args: Sequence[Any]) -> None:
        Seam(Site(name_of(function), here()), self.ledger, function, args, False).run_on_host()

    def external(self, device: Device, function: Callable[..., Any], args: Sequence[Any]) -> None:
        Seam(Site(name_of(function), here()), self.ledger, function, args, True).run_on(device)
