"""Builds the kernels that Seamline writes itself."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

from seamline.backends.base import Function, Module, Traits
from seamline.kernels.analysis import signature_of
from seamline.kernels.origin import Origin
from seamline.kernels.source import Source
from seamline.kernels.syntax import Unit
from seamline.progress import progress
from seamline.runtime.program import keep_while_used

if TYPE_CHECKING:
    from seamline.runtime.device import Device

_FILL = """
typedef struct {{ {word} words[{count}]; }} Pattern;
kernel void fill(global Pattern *target, Pattern pattern) {{ target[get_global_id(0)] = pattern; }}
"""


_KEPT = 256


class KernelFactory:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._built: dict[Hashable, Function] = {}  # least recently used first

    @property
    def traits(self) -> Traits:
        return self._device._engine.backend.traits

    def _kept(self, key: Hashable, build: Callable[[], Function]) -> Function:
        function = self._built.pop(key, None) or self._device._engine.with_room("a kernel", build)
        self._built[key] = function
        for stale in list(self._built)[:-_KEPT] if len(self._built) > _KEPT else ():
            self._built.pop(stale, None)
        return function

    def _only_function(self, module: Module) -> Function:
        (function,) = keep_while_used(self._device, module).values()
        return function

    def fill(self, word: str, count: int) -> Function:
        source, backend = Source(_FILL.format(word=word, count=count)), self._device._engine.backend
        return self._kept(source, lambda: self._only_function(backend.compile(source)))

    def generated(self, key: Hashable, write: Callable[[], Unit]) -> Function:
        def build() -> Function:
            unit, source = write(), Source("", "<generated>")
            signature = signature_of(unit, *unit.kernels)
            backend = self._device._engine.backend
            with progress("compiling a generated kernel"):
                module = backend.compile_unit(unit, {signature.name: signature}, source)
            function = self._only_function(module)
            function.origin = Origin.generated(unit, source)
            return function

        return self._kept(key, build)
