"""Builds the kernels that Seamline writes itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

from seamline.backends.base import Function
from seamline.kernels.origin import Origin
from seamline.kernels.signature import Signature
from seamline.kernels.source import Source
from seamline.kernels.syntax import Unit
from seamline.plan.commands import CommandKind
from seamline.runtime.program import keep_while_used

if TYPE_CHECKING:
    from seamline.runtime.device import Device

_FILL = """
typedef struct {{ {word} words[{count}]; }} Pattern;
kernel void fill(global Pattern *target, Pattern pattern) {{ target[get_global_id(0)] = pattern; }}
"""


class KernelFactory:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._built: dict[str, Function] = {}

    @property
    def node_kinds(self) -> frozenset[CommandKind]:
        return self._device._engine.backend.node_kinds

    def fill(self, word: str, count: int) -> Function:
        return self.from_text(_FILL.format(word=word, count=count))

    def from_text(self, text: str) -> Function:
        if text not in self._built:
            module = self._device._engine.backend.compile(Source(text))
            (self._built[text],) = keep_while_used(self._device, module).values()
        return self._built[text]

    def from_unit(self, unit: Unit, signature: Signature, source: Source) -> Function:
        backend = self._device._engine.backend
        module = backend.compile_unit(unit, {signature.name: signature}, source)
        (function,) = keep_while_used(self._device, module).values()
        function.origin = Origin.generated(unit, source)
        return function
