"""What the passes need of a device."""

from __future__ import annotations

from typing import Protocol

from seamline.backends.base import Function
from seamline.kernels.signature import Signature
from seamline.kernels.source import Source
from seamline.kernels.syntax import Unit
from seamline.plan.commands import CommandKind


class Target(Protocol):
    @property
    def node_kinds(self) -> frozenset[CommandKind]: ...

    def from_text(self, text: str) -> Function:
        """The one kernel of some OpenCL C."""

    def from_unit(self, unit: Unit, signature: Signature, source: Source) -> Function:
        """The one kernel of a generated unit, built with the options of `source`."""
