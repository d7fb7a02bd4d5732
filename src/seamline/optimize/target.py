"""What the passes need of a device, and the kernels that they generate for it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Protocol

from seamline.backends.base import Function, Traits
from seamline.kernels.syntax import Unit


class Target(Protocol):
    @property
    def traits(self) -> Traits: ...

    def generated(self, key: Hashable, write: Callable[[], Unit]) -> Function:
        """The one kernel of the unit that `write` gives. Equal keys mean equal units."""
