"""Infers what a kernel reads and writes through each of its pointers.

Every pointer value carries the set of kernel parameters that it may derive from. The sets flow
through variables, arithmetic, casts and calls, regardless of the order of statements, until
nothing changes. A pointer that goes anywhere else, such as into an integer, a struct or an unknown
built-in, has *escaped*, and its parameters count as read and written. Qualifiers are ignored,
since `const` can be cast away.
"""

from __future__ import annotations

from collections import defaultdict
from typing import TypeAlias

from seamline.kernels import datatypes as dt
from seamline.kernels import syntax as s
from seamline.kernels.recursion import deep_recursion
from seamline.kernels.signature import Access

_Roots: TypeAlias = frozenset[s.Variable]
_NONE: _Roots = frozenset()

_SECOND_RESULT = {"fract", "frexp", "lgamma_r", "modf", "remquo", "sincos"}
_ACCESSES = {
    (False, False): Access.UNUSED,
    (True, False): Access.READ,
    (False, True): Access.WRITE,
    (True, True): Access.READ_WRITE,
}


class _Inference:
    def __init__(self, unit: s.Unit) -> None:
        self.functions = {function.name: function for function in unit.functions}
        self.read: set[s.Variable] = set()
        self.written: set[s.Variable] = set()
        self._results: dict[tuple[str, tuple[_Roots, ...]], _Roots] = {}

    def escape(self, roots: _Roots) -> None:
        self.read |= roots
        self.written |= roots

    def call(self, name: str, arguments: tuple[_Roots, ...]) -> _Roots:
        """Each set of arguments is followed by itself, so a helper does not mix up its callers."""
        if (name, arguments) not in self._results:
            self._results[name, arguments] = _NONE.union(*arguments)  # should it recurse
            self._results[name, arguments] = _Frame(self, self.functions[name], arguments).run()
        return self._results[name, arguments]


class _Frame:
    def __init__(
        self, inference: _Inference, function: s.Function, arguments: tuple[_Roots, ...]
    ) -> None:
        self._inference = inference
        self._function = function
        self._held = defaultdict(frozenset, zip(function.parameters, arguments, strict=True))
        self._result = _NONE
        self._grew = True

    def run(self) -> _Roots:
        while self._grew:
            self._grew = False
            self._statement(self._function.body)
        return self._result

    def _hold(self, variable: s.Variable, roots: _Roots) -> None:
        if not roots <= self._held[variable]:
            self._held[variable] |= roots
            self._grew = True

    def _statement(self, node: s.Node) -> None:
        match node:
            case s.Declare(variable, value) if value is not None:
                self._hold(variable, self._value(value))
            case s.Return(value) if value is not None:
                self._result |= self._value(value)
            case _:
                for child in s.children(node):
                    if isinstance(child, s.Expression):
                        self._value(child)
                    else:
                        self._statement(child)

    def _place(self, node: s.Expression) -> _Roots:
        """The parameters in whose memory a place lies."""
        match node:
            case s.Dereference(_, pointer):
                return self._value(pointer)
            case s.Index(_, base, index):
                self._value(index)
                return self._value(base) if isinstance(base.type, dt.Pointer) else self._place(base)
            case s.Member(_, base) | s.Swizzle(_, base):
                return self._place(base)
        # The address of a pointer variable lets anything happen to what it holds.
        self._inference.escape(self._value(node))
        return _NONE

    def _store(self, target: s.Expression, roots: _Roots, also_reads: bool) -> _Roots:
        if isinstance(target, s.Name):
            self._hold(target.variable, roots)
            return self._held[target.variable]
        place = self._place(target)
        self._inference.written |= place
        self._inference.read |= place if also_reads else _NONE
        self._inference.escape(roots)
        return roots

    def _value(self, node: s.Expression) -> _Roots:
        """Notes the expression's accesses. Returns what its value may point into."""
        inference = self._inference
        match node:
            case s.Name(variable):
                return self._held[variable]
            case s.Dereference() | s.Index() | s.Member() | s.Swizzle():
                place = self._place(node)
                if isinstance(node.type, dt.Array):
                    return place  # an array stands for its address
                inference.read |= place
                return _NONE
            case s.AddressOf(_, operand):
                return self._place(operand)
            case s.Assign(_, target, value, operator):
                return self._store(target, self._value(value), also_reads=bool(operator))
            case s.Increment(_, _, target):
                return self._store(target, _NONE, also_reads=True)
            case s.Call(_, name, arguments):
                return inference.call(name, tuple(map(self._value, arguments)))
            case s.Builtin(_, name, arguments):
                self._builtin(name, [self._value(argument) for argument in arguments])
                return _NONE
            case s.Conditional(_, condition, then, otherwise):
                self._value(condition)
                return self._value(then) | self._value(otherwise)

        operands = [self._value(child) for child in s.children(node)]  # type: ignore[arg-type]
        roots = _NONE.union(*operands)
        match node:
            case s.Binary(operator=","):
                return operands[1]
            case s.Cast(dt.Pointer()) | s.Binary(dt.Pointer()):
                return roots
            case s.Binary(operator="-") if len(roots) > 1:
                inference.escape(
                    roots
                )  # the distance between two buffers leads from one to the other
            case s.Binary() | s.Unary() | s.Cast(dt.BOOL | dt.VOID):
                pass  # a comparison or a test
            case _:
                inference.escape(roots)
        return _NONE

    def _builtin(self, name: str, arguments: list[_Roots]) -> None:
        inference, roots = self._inference, _NONE.union(*arguments)
        if name.startswith("vload"):
            inference.read |= roots
        elif name.startswith("vstore") or name in _SECOND_RESULT:
            inference.written |= roots
        elif name.startswith("async_work_group_"):
            inference.written |= arguments[0]
            inference.read |= arguments[1]
        elif name != "prefetch":
            inference.escape(roots)  # atomics among them


@deep_recursion
def accesses(unit: s.Unit, kernel: s.Function) -> dict[s.Variable, Access]:
    """For each of the kernel's pointer parameters."""
    pointers = [each for each in kernel.parameters if isinstance(each.type, dt.Pointer)]
    inference = _Inference(unit)
    inference.call(
        kernel.name, tuple(frozenset({p}).intersection(pointers) for p in kernel.parameters)
    )
    return {p: _ACCESSES[p in inference.read, p in inference.written] for p in pointers}
