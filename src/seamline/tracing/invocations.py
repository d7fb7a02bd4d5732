"""Turns a seam's function and arguments into recipes.

Eagerly, a seam runs at once and sees everything as it is at that moment. So whatever the recorded
function made for it, a lambda's local variables included, is noted now and made again in each call.
What was there before, such as a log, the seam gets as it is.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import CellType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from seamline.kernels.signature import Access
from seamline.location import cannot_record
from seamline.replay.invocation import Invocation, Recipe, Renewed
from seamline.runtime.seams import as_narrowed, holds_buffers
from seamline.symbolic.arrays import Placeholder
from seamline.symbolic.numbers import Traced, bits, lift
from seamline.symbolic.trees import entries, rebuilt
from seamline.tracing.bytecode import mentions, nested_code

if TYPE_CHECKING:
    from seamline.tracing.recorder import Recorder


def _constant(value: Any) -> Recipe:
    return lambda scope, operands: value


def _is_empty(cell: CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return True
    return False


class Invocations:
    def __init__(self, recorder: Recorder, objects: Sequence[Any]) -> None:
        self._recorder = recorder
        self._objects = {id(each): place for place, each in enumerate(objects)}
        # By id, each local container's recipe, the container, and what it held then.
        self.renewed: dict[int, tuple[Renewed, Any, list[int]]] = {}
        self._operands: list[tuple[Any, Access | None]] = []
        self._open: set[int] = set()

    def plan(
        self, function: Any, args: tuple[Any, ...], capture: bool
    ) -> tuple[Invocation, list[Any], tuple[Access | None, ...]]:
        recipes = self._recipe(function, False), [self._recipe(each, True) for each in args]
        found, self._operands = self._operands, []
        if capture:  # it is captured again when these change, and 1 == 1.0
            found += [(lift(bits, each), None) for each, _ in found if type(each) is Traced]
        takes_arrays = any(access and not as_narrowed(each) for each, access in found)
        invocation = Invocation(*recipes, can_be_frozen=not takes_arrays)
        return invocation, [each for each, _ in found], tuple(access for _, access in found)

    def _operand(self, value: Any, access: Access | None) -> Recipe:
        position = len(self._operands)
        self._operands.append((value, access))
        return lambda scope, operands: operands[position]

    def _recipe(self, value: Any, is_argument: bool) -> Recipe:
        kind, recorder = type(value), self._recorder
        if narrowed := as_narrowed(value):
            return (
                self._operand(narrowed.buffer, narrowed.access) if is_argument else _constant(value)
            )
        if kind is Traced:
            return self._operand(value, None)
        if kind is Placeholder:
            return self._operand(value, Access.READ_WRITE)
        if (place := self._objects.get(id(value))) is not None:
            return lambda scope, operands: scope.call.objects[place]  # not kept alive by the plan
        is_converted = is_argument and entries(value) is not None and holds_buffers(value)
        if not is_converted and (given := recorder.containers.get(id(value))) is not None:
            return lambda scope, operands: scope.call.containers[given]
        if id(value) in self._open or (not is_converted and recorder.watch.is_outside(value)):
            return _constant(value)
        if isinstance(value, np.ndarray):
            return self._operand(value, Access.READ_WRITE)
        self._open.add(id(value))
        try:
            return self._composite(value, is_argument)
        finally:
            self._open.remove(id(value))

    def _composite(self, value: Any, is_argument: bool) -> Recipe:
        kind = type(value)
        if kind is FunctionType:
            return self._function(value)
        if kind is MethodType:
            return self._built(MethodType, value.__func__, value.__self__)
        if kind is functools.partial:
            parts = (value.func, value.args, value.keywords)
            return self._built(lambda f, args, named: functools.partial(f, *args, **named), *parts)
        if type(owner := getattr(value, "__self__", None)) in (list, dict, set):  # `log.append`
            return self._built(getattr, owner, value.__name__)
        if kind is set:
            return self._shared(
                value, list(value), functools.partial(self._built, set, tuple(value))
            )
        if (found := entries(value)) is None:
            return _constant(value)
        keys, children = found
        empty = rebuilt(value, keys, [None] * len(keys))

        def recipe() -> Recipe:
            parts = [self._recipe(child, is_argument) for child in children]
            return lambda scope, operands: rebuilt(empty, keys, [p(scope, operands) for p in parts])

        return self._shared(value, children, recipe)

    def _shared(self, container: Any, children: Sequence[Any], make: Any) -> Recipe:
        contents = list(map(id, children))
        known = self.renewed.get(id(container))
        if known is not None and known[2] == contents:
            return known[0]
        before = len(self._operands)
        recipe: Recipe = make()
        if len(self._operands) > before or isinstance(container, tuple):
            return recipe
        self.renewed[id(container)] = (Renewed(recipe), container, contents)
        return self.renewed[id(container)][0]

    def _built(self, build: Any, *parts: Any) -> Recipe:
        recipes = [self._recipe(part, False) for part in parts]
        return lambda scope, operands: build(*[recipe(scope, operands) for recipe in recipes])

    def _function(self, function: FunctionType) -> Recipe:
        code, namespace = function.__code__, function.__globals__
        if not (function.__closure__ or function.__defaults__ or function.__kwdefaults__):
            return _constant(function)
        rebound = set().union(*(mentions(each).rebound_cells for each in nested_code(code)))
        cells = []
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if self._recorder.watch.is_outside(cell) or _is_empty(cell):
                cells.append(_constant(cell))
            elif name in rebound:
                raise cannot_record(
                    f"the seam '{function.__name__}'",
                    f"it rebinds '{name}', a variable that exists only while the graph is "
                    "recorded. Have it write into a buffer, or into a list or an array",
                )
            else:
                cells.append(self._built(CellType, cell.cell_contents))
        defaults = self._recipe((function.__defaults__, function.__kwdefaults__), False)

        def recipe(scope: Any, operands: Sequence[Any]) -> FunctionType:
            twin = FunctionType(code, namespace, closure=tuple(c(scope, operands) for c in cells))
            twin.__defaults__, twin.__kwdefaults__ = defaults(scope, operands)
            return twin

        return recipe
