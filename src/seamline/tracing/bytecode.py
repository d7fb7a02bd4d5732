"""Which names a piece of Python mentions, and what it does with them.

Guards need this for values that cannot be watched in use. An array that only ever goes to `write`
may change freely between calls; one that Python computes on may not. Anything that this module
does not recognise counts as an escape, which is the careful answer.
"""

from __future__ import annotations

import dis
import enum
import functools
import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from types import CodeType

_METADATA = {"shape", "dtype", "size", "ndim", "nbytes", "itemsize"}
_APPENDS = {"append", "extend", "add"}
_VIEWS = {"reshape", "view", "ravel", "T", "items", "values", "get"}
_PASSES_ON = {"zip", "enumerate", "reversed"} | _VIEWS
_COMMANDS = {"write", "read", "host", "external", "isinstance"}
_REFLECTION = {"getattr", "hasattr", "vars", "__dict__", "attrgetter", "__getattribute__"}
_NO_EFFECT = {"NOP", "EXTENDED_ARG", "KW_NAMES", "NOT_TAKEN"}
_ATTRIBUTE_LOADS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"}


class Use(enum.Flag):
    PASSED = enum.auto()  # to a command
    LOOKED_INTO = enum.auto()  # asked for its layout or for a part, whose use counts too
    APPENDED = enum.auto()
    COMPUTED = enum.auto()  # its contents reach Python
    ESCAPED = enum.auto()


@dataclass
class Mentions:
    globals: set[str] = field(default_factory=set)
    cells: set[str] = field(default_factory=set)
    rebound_cells: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    reflects: bool = False  # it may reach attributes that it does not name
    uses: defaultdict[str, Use] = field(default_factory=lambda: defaultdict(lambda: Use(0)))
    aliases: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    callees: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


def _names(instruction: dis.Instruction) -> tuple[str, ...]:
    value = instruction.argval
    return value if isinstance(value, tuple) else (value,)


class _Reader:
    """Follows each loaded value up the stack to the instruction that consumes it."""

    def __init__(self, code: CodeType) -> None:
        self._code = [i for i in dis.get_instructions(code) if i.opname not in _NO_EFFECT]
        effects = (dis.stack_effect(i.opcode, i.arg, jump=False) for i in self._code)
        self._depths = list(itertools.accumulate(effects))
        self.mentions = Mentions()

    def read(self) -> Mentions:
        found = self.mentions
        for at, instruction in enumerate(self._code):
            operation = instruction.opname
            if operation.endswith(("_GLOBAL", "_NAME")) and operation != "IMPORT_NAME":
                found.globals.add(instruction.argval)
            elif operation.endswith("_DEREF"):
                found.cells.add(instruction.argval)
                if "LOAD" not in operation:
                    found.rebound_cells.add(instruction.argval)
            elif operation.endswith("_ATTR") or operation in ("LOAD_METHOD", "IMPORT_FROM"):
                found.attributes.add(instruction.argval)
            elif "LOAD_FAST" not in operation:
                continue
            if "LOAD" in operation:
                loaded = _names(instruction)[operation.startswith("STORE") :]
                for below, name in enumerate(reversed(loaded)):
                    self._follow(name, at, self._depths[at] - below)
        found.reflects = not _REFLECTION.isdisjoint(found.globals | found.attributes)
        return found

    def _follow(self, name: str, loaded_at: int, depth: int, column: int | None = None) -> None:
        """Notes the fate of the value that lies at `depth` after the instruction `loaded_at`.

        `column` is its place among the arguments of the `zip` that it has gone through.
        """
        found = self.mentions
        for at in range(loaded_at + 1, len(self._code)):
            instruction = self._code[at]
            operation, on_top = instruction.opname, self._depths[at - 1] == depth
            if on_top and operation in _ATTRIBUTE_LOADS:
                if instruction.argval not in _VIEWS:
                    found.uses[name] |= self._attribute_use(instruction.argval)
                    return
            elif self._depths[at] > depth or operation == "PRECALL":
                if operation == "PRECALL" and self._depths[at] <= depth:
                    return self._call(name, at + 1, depth)
                if on_top and operation == "FOR_ITER":
                    return self._stored(name, at + 1, column)
            elif operation.startswith("CALL"):
                return self._call(name, at, depth)
            elif operation.startswith(("STORE_FAST", "UNPACK_")) and on_top:
                return self._stored(name, at, None)
            elif not self._passes_through(instruction, self._depths[at] == depth):
                found.uses[name] |= self._operator_use(operation)
                return
            else:
                found.uses[name] |= Use.LOOKED_INTO
        found.uses[name] |= Use.ESCAPED

    @staticmethod
    def _passes_through(instruction: dis.Instruction, is_first_operand: bool) -> bool:
        subscripts = instruction.opname in ("BINARY_SUBSCR", "BINARY_SLICE", "GET_ITER")
        return is_first_operand and (subscripts or instruction.argrepr == "[]")

    @staticmethod
    def _attribute_use(attribute: str) -> Use:
        if attribute in _METADATA:
            return Use.LOOKED_INTO
        return Use.APPENDED if attribute in _APPENDS else Use.COMPUTED

    @staticmethod
    def _operator_use(operation: str) -> Use:
        if operation == "IS_OP" or operation.endswith("_NONE"):
            return Use.PASSED
        computes = ("BINARY_", "UNARY_", "COMPARE_", "CONTAINS_", "POP_JUMP", "TO_BOOL")
        return Use.COMPUTED if operation.startswith(computes) else Use.ESCAPED

    def _call(self, name: str, at: int, depth: int) -> None:
        # A callable takes two places on the stack, the lower of which its result then takes.
        result = self._depths[at]
        loads = (
            self._code[before]
            for before in range(at - 1, -1, -1)
            if self._depths[before] <= result + 1
            and self._code[before].opname not in ("PRECALL", "PUSH_NULL")
        )
        callee = str(getattr(next(loads, None), "argval", ""))
        if callee == "len":
            self.mentions.uses[name] |= Use.LOOKED_INTO
        elif callee in _PASSES_ON:
            self.mentions.uses[name] |= Use.LOOKED_INTO
            self._follow(name, at, result, depth - result - 2 if callee == "zip" else None)
        elif callee in _COMMANDS:
            self.mentions.uses[name] |= Use.PASSED
        else:
            self.mentions.uses[name] |= Use.ESCAPED
            self.mentions.callees[name].add(callee)

    def _stored(self, name: str, at: int, column: int | None) -> None:
        targets: list[str] = []
        unpackings = 0
        for instruction in self._code[at:]:
            if instruction.opname.startswith("UNPACK_"):
                unpackings += 1
            elif instruction.opname.startswith(("STORE_FAST", "STORE_DEREF")):
                targets += _names(instruction)
            else:
                break
        if unpackings:
            self.mentions.uses[name] |= Use.LOOKED_INTO
        if column is not None and unpackings == 1:
            targets = targets[column:][:1]
        self.mentions.aliases[name].update(targets)
        self.mentions.uses[name] |= Use.PASSED if targets else Use.ESCAPED


@functools.lru_cache(maxsize=1024)
def mentions(code: CodeType) -> Mentions:
    return _Reader(code).read()


@functools.lru_cache(maxsize=1024)
def nested_code(code: CodeType) -> frozenset[CodeType]:
    inner = (nested_code(c) for c in code.co_consts if isinstance(c, CodeType))
    return frozenset([code]).union(*inner)


class Usage:
    """What all the code that ran in one recording does with each name."""

    def __init__(self) -> None:
        self._read: list[Mentions] = []
        self._functions: set[str] = set()

    def add(self, code: CodeType) -> Mentions:
        self._read.append(mentions(code))
        self._functions.add(code.co_name)
        return self._read[-1]

    def of(self, name: str) -> Use:
        use, names = Use(0), [name]
        for each in names:
            for found in self._read:
                use |= found.uses.get(each, Use(0))
                names += found.aliases.get(each, set()).difference(names)
                if not self._functions.issuperset(found.callees.get(each, ())):
                    use |= Use.COMPUTED
        return use or Use.ESCAPED
