"""Where in its buffers each work-item of a kernel reaches.

Integers are followed as polynomials in the work-item's ids, the launch's sizes and the kernel's
integer parameters, through variables that are set only once and through helper functions. Each
access gives a `Touch`. A pointer that does anything else may reach *anywhere*.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple, TypeAlias

from seamline.kernels import datatypes as dt
from seamline.kernels import syntax as s
from seamline.kernels.polynomials import ZERO, Polynomial
from seamline.kernels.recursion import deep_recursion

Bounds: TypeAlias = frozenset[tuple[Polynomial, Polynomial]]  # the first is below the second

_MOST_CALLS = 2000
_MOST_TERMS = 32
_QUERIES = {"get_global_id": "id", "get_global_size": "size"}
_QUERIES |= {"get_group_id": "group", "get_local_size": "group size"}


class Touch(NamedTuple):
    offset: Polynomial  # in bytes
    width: int
    bounds: Bounds  # what holds wherever the access is reached


class Footprints(NamedTuple):
    touches: dict[int, frozenset[Touch]]  # by position, for pointers that cannot reach anywhere
    # By their place in a walk of the kernel: comparisons that are true when low < high.
    comparisons: dict[int, tuple[Polynomial, Polynomial]]


class _Pointer(NamedTuple):
    parameter: int
    offset: Polynomial | None


_Value: TypeAlias = Polynomial | _Pointer | None


def _is_index(type: dt.Type) -> bool:
    """Narrower integers wrap around within a launch."""
    return isinstance(type, dt.Scalar) and not type.is_float and type.size >= 4


def _unstable_variables(function: s.Function) -> set[s.Variable]:
    settings = Counter(function.parameters)
    for node in s.walk(function):
        match node:
            case s.Declare(variable, value) if value is not None:
                settings[variable] += 1
            case s.Assign(dt.Scalar(), s.Name(variable), _, ""):
                settings[variable] += 1
            case s.Assign(target=s.Name(variable)) | s.Increment(target=s.Name(variable)):
                settings[variable] += 2
            case s.AddressOf(_, s.Name(variable)):
                settings[variable] += 2
    return {variable for variable, count in settings.items() if count > 1}


class _Survey:
    def __init__(self, unit: s.Unit) -> None:
        self.functions = {function.name: function for function in unit.functions}
        self.touches: dict[int, set[Touch]] = {}
        self.anywhere: set[int] = set()
        self.comparisons: dict[int, tuple[Polynomial, Polynomial]] = {}  # by id
        self.calls = 0

    def lose(self, value: _Value) -> None:
        if isinstance(value, _Pointer):
            self.anywhere.add(value.parameter)


class _Frame:
    def __init__(self, survey: _Survey, function: s.Function, bounds: Bounds) -> None:
        self._survey = survey
        self._function = function
        self._bounds = bounds
        self._unstable = _unstable_variables(function)
        self._jumps = any(isinstance(node, s.Goto | s.Switch) for node in s.walk(function))
        self._values: dict[s.Variable, _Value] = {}
        self._results: list[_Value] = []

    def run(self, arguments: list[_Value]) -> _Value:
        for parameter, value in zip(self._function.parameters, arguments, strict=True):
            self._set(parameter, value)
        self._statement(self._function.body)
        if len(self._results) == 1:
            return self._results[0]
        for result in self._results:
            self._survey.lose(result)
        return None

    def _set(self, variable: s.Variable, value: _Value) -> None:
        if variable in self._unstable or (
            self._jumps
            and isinstance(value, _Pointer)
            and variable not in self._function.parameters
        ):
            self._survey.lose(value)
        else:
            self._values[variable] = value

    def _statement(self, node: s.Node) -> None:
        outer = self._bounds
        match node:
            case s.Declare(variable, value) if value is not None:
                self._set(variable, self._value(value))
            case s.Return(value) if value is not None:
                self._results.append(self._value(value))
            case s.If(condition, then, otherwise):
                self._value(condition)
                for part in s.walk(condition):  # notes each comparison
                    if isinstance(part, s.Binary):
                        self._implied(part, True)
                if_not = outer | self._implied(condition, False)
                self._bounds = outer | self._implied(condition, True)
                self._statement(then)
                self._bounds = if_not
                if otherwise is not None:
                    self._statement(otherwise)
                returns = then.statements and isinstance(then.statements[-1], s.Return)
                self._bounds = if_not if returns else outer
            case _:
                for child in s.children(node):
                    if isinstance(child, s.Expression):
                        self._value(child)
                    else:
                        self._statement(child)
                self._bounds = outer

    def _implied(self, condition: s.Expression, holds: bool) -> Bounds:
        match condition:
            case _ if self._jumps:
                pass
            case s.Unary(_, "!", operand):
                return self._implied(operand, not holds)
            case s.Cast(dt.BOOL, operand):
                return self._implied(operand, holds)
            case s.Binary(_, operator, left, right) if operator == ("&&" if holds else "||"):
                return self._implied(left, holds) | self._implied(right, holds)
            case s.Binary(_, "<" | ">" | "<=" | ">=" as operator, left, right):
                sides = [self._value(left), self._value(right)]
                low, high = sides if ("<" in operator) == holds else reversed(sides)
                if isinstance(low, Polynomial) and isinstance(high, Polynomial):
                    or_equal = ("=" in operator) == holds
                    high += Polynomial.of(int(or_equal))
                    if holds and not any(isinstance(n, s.Call) for n in s.walk(condition)):
                        self._survey.comparisons[id(condition)] = (low, high)
                    return frozenset({(low, high)})
        return frozenset()

    def _moved(self, pointer: _Value, count: _Value, size: int) -> _Value:
        if not isinstance(pointer, _Pointer):
            return None
        if pointer.offset is None or not isinstance(count, Polynomial):
            return _Pointer(pointer.parameter, None)
        return _Pointer(pointer.parameter, pointer.offset + count * Polynomial.of(size))

    def _address(self, place: s.Expression) -> tuple[_Value, int]:
        """A part of a struct or a vector counts as the whole of it."""
        match place:
            case s.Dereference(type, pointer):
                return self._value(pointer), type.size
            case s.Index(type, base, index) if isinstance(base.type, dt.Pointer):
                return self._moved(self._value(base), self._value(index), type.size), type.size
            case s.Index(_, base, index):
                self._value(index)
                return self._address(base)
            case s.Member(_, base) | s.Swizzle(_, base):
                return self._address(base)
        self._survey.lose(self._value(place))
        return None, 0

    def _touch(self, pointer: _Value, width: int) -> None:
        if isinstance(pointer, _Pointer) and pointer.offset is not None:
            touch = Touch(pointer.offset, width, self._bounds)
            self._survey.touches.setdefault(pointer.parameter, set()).add(touch)
        else:
            self._survey.lose(pointer)

    def _value(self, node: s.Expression) -> _Value:
        value = self._evaluated(node)
        if isinstance(value, Polynomial):
            return value if _is_index(node.type) and len(value.terms) <= _MOST_TERMS else None
        return value

    def _evaluated(self, node: s.Expression) -> _Value:
        survey = self._survey
        match node:
            case s.Literal(_, int(number)):
                return Polynomial.of(number)
            case s.Name(variable):
                return self._values.get(variable)
            case s.AddressOf(_, s.Index(_, base) as place) if isinstance(base.type, dt.Pointer):
                return self._address(place)[0]
            case s.AddressOf(_, place):
                survey.lose(self._address(place)[0])
                return None
            case s.Dereference() | s.Index() | s.Member() | s.Swizzle():
                pointer, width = self._address(node)
                if isinstance(node.type, dt.Array):
                    survey.lose(pointer)
                self._touch(pointer, width)
                return None
            case s.Assign(_, s.Name(variable), value):
                self._set(variable, self._value(value))
                return None
            case s.Call(_, name, arguments):
                values = [self._value(argument) for argument in arguments]
                survey.calls += 1
                if survey.calls > _MOST_CALLS:
                    raise RecursionError
                return _Frame(survey, survey.functions[name], self._bounds).run(values)
        operands = [self._value(child) for child in s.children(node)]  # type: ignore[arg-type]
        if (result := self._combined(node, operands)) is None:
            for operand in operands:
                survey.lose(operand)
        return result

    def _combined(self, node: s.Expression, operands: list[_Value]) -> _Value:
        match node, operands:
            case (s.Cast(dt.Pointer()), [_Pointer() as same]) | (s.Cast(), [Polynomial() as same]):
                return same
            case s.Binary(dt.Pointer(pointee), "+" | "-" as sign), [_Pointer() as pointer, count]:
                return self._moved(pointer, count, max(pointee.size, 1) * int(f"{sign}1"))
            case s.Binary(_, "+"), [Polynomial() as a, Polynomial() as b]:
                return a + b
            case s.Binary(_, "-"), [Polynomial() as a, Polynomial() as b]:
                return a - b
            case s.Binary(_, "*") | s.Builtin(_, "mul24"), [Polynomial() as a, Polynomial() as b]:
                return a * b
            case s.Binary(_, "<<"), [Polynomial() as a, Polynomial() as b] if b.number in range(31):
                return a * Polynomial.of(1 << b.constant)
            case s.Builtin(_, "mad24"), [Polynomial() as a, Polynomial() as b, Polynomial() as c]:
                return a * b + c
            case s.Builtin(_, name), [Polynomial() as axis] if axis.number in range(3):
                return _query(name, axis.constant)
            case s.Builtin(_, name), [*_, index, _Pointer() as pointer] if lanes := _lanes(name):
                assert isinstance(node, s.Builtin) and isinstance(
                    node.arguments[-1].type, dt.Pointer
                )
                width = lanes * node.arguments[-1].type.pointee.size
                self._touch(self._moved(pointer, index, width), width)
                operands.pop()
        return None


def _query(name: str, axis: int) -> Polynomial | None:
    def atom(kind: str) -> Polynomial:
        return Polynomial.of((kind, axis))

    if name == "get_local_id":  # so that group * size + local id is the global id
        return atom("id") - atom("group") * atom("group size")
    return atom(_QUERIES[name]) if name in _QUERIES else None


def _lanes(builtin: str) -> int:
    """For `vload4` and its like."""
    count = builtin.removeprefix("vload").removeprefix("vstore")
    return int(count) if count.isdigit() else 0


@deep_recursion
def footprints(unit: s.Unit, kernel: s.Function) -> Footprints:
    survey = _Survey(unit)
    arguments: list[_Value] = [
        _Pointer(at, ZERO)
        if isinstance(parameter.type, dt.Pointer)
        else Polynomial.of(("parameter", at))
        if _is_index(parameter.type)
        else None
        for at, parameter in enumerate(kernel.parameters)
    ]
    try:
        _Frame(survey, kernel, frozenset()).run(arguments)
    except RecursionError:
        return Footprints({}, {})
    touches = {
        at: frozenset(found) for at, found in survey.touches.items() if at not in survey.anywhere
    }
    places = ((at, id(node)) for at, node in enumerate(s.walk(kernel)))
    return Footprints(
        touches, {at: survey.comparisons[n] for at, n in places if n in survey.comparisons}
    )
