"""Finds what a function takes from outside while it runs, and builds the guards for it.

A profile hook reports each piece of the user's code just before it first runs. The watch then
follows the globals, cells and attribute names that this code mentions, from the function and from
its object arguments, through containers and objects. Code that does not run, such as a seam's, is
not followed. Since every value is noted before any code that names it has run, comparing again at
the end shows what the function itself rebound.
"""

from __future__ import annotations

import builtins
import functools
import gc
import inspect
import operator
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import (
    BuiltinFunctionType,
    CodeType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from seamline.runtime.program import Program
from seamline.runtime.seams import holds_buffers
from seamline.tracing import guards
from seamline.tracing.bytecode import Usage, Use, mentions, nested_code
from seamline.tracing.guards import MISSING, ROOTS, Guard, Test

# Libraries whose own state is no input of the user's function.
_TRUSTED = {"numpy", "scipy", "pyopencl", "pytools", "cuda", "clang", "mpi4py", "platformdirs"}
_TRUSTED |= {"_pytest", "coverage", "debugpy", "ipykernel"}
_STDLIB = (sysconfig.get_path("stdlib"), "<frozen ")
_SEQUENCES = (list, tuple, deque)


def _is_trusted(module: str, file: str | None) -> bool:
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:
        return file is None or file.startswith(_STDLIB)
    return package in _TRUSTED or _is_our_module(module) or package.startswith("namedtuple_")


def _cell_contents(index: int, function: Any) -> Any:
    try:
        return function.__closure__[index].cell_contents
    except ValueError:
        return MISSING


@dataclass(eq=False)
class Seen:
    """A value that the function can reach, as it was before the function could change it."""

    index: int
    parent: Seen | None
    fetch: Callable[[Any], Any]
    store: Callable[[Any], None] | None  # puts a value back in this place
    label: str
    name: str  # the identifier by which code gets at it
    value: Any
    holds: Test
    saved: Any = None  # a container's or an array's contents, once they are guarded

    def guard(self) -> Guard:
        guard = Guard(
            self.parent.index if self.parent else ROOTS, self.fetch, self.holds, self.label
        )
        kind = type(self.value)
        is_lasting = kind in (Program, ModuleType) or (
            kind is FunctionType and not self.value.__closure__
        )
        if is_lasting or (guards.is_plain(self.value) and kind is not np.void):
            return guard._replace(expected=self.value)
        return guard

    def current(self, roots: Sequence[Any]) -> Any:
        return self.fetch(roots if self.parent is None else self.parent.value)


class Watch:
    def __init__(self, roots: Sequence[Any], labels: Sequence[str]) -> None:
        self.roots = roots
        self.usage = Usage()
        self.seen: list[Seen] = []
        self._objects: dict[int, Seen] = {}
        self._attributes: set[str] = set()
        self._ran: set[CodeType] = set()
        self._functions: list[Seen] = []
        self._closed: list[Seen] = []  # containers and arrays whose contents no code has needed
        self._places: set[tuple[int, Any]] = set()
        self._outside: set[int] = set()
        self._reflects = False
        self._asked_for: set[str] = set()  # strings that may have gone to `getattr`
        self._absent: list[tuple[Seen, str]] = []
        for index, (root, label) in enumerate(zip(roots, labels, strict=True)):
            self._note(None, operator.itemgetter(index), None, label, label, root)

    def guards(self) -> list[Guard]:
        return [seen.guard() for seen in self.seen]

    def is_outside(self, value: object) -> bool:
        """Whether an object or a cell was there before the function ran, as far as is known."""
        return id(value) in self._outside

    def assume_run(self, function: Any) -> None:
        """Guards a function that is frozen without running now, and all that it may call."""
        known = len(self._functions)
        pending = [getattr(function, "__func__", function)]
        for each in pending:
            if isinstance(each, FunctionType):
                for code in nested_code(each.__code__) - self._ran:
                    self._entered(code, each.__globals__)
            pending += [seen.value for seen in self._functions[known:]]
            known = len(self._functions)

    @contextmanager
    def watching(self) -> Iterator[None]:
        outer: Any = sys.getprofile()
        forward = outer if callable(outer) else None
        bystanders = (getattr(callback, "__code__", None) for callback in gc.callbacks)
        known = {id(code): code for code in bystanders}
        importing: FrameType | None = None

        def hook(frame: FrameType, event: str, argument: Any) -> None:
            nonlocal importing
            if event == "call" and importing is None and id(frame.f_code) not in known:
                if frame.f_code.co_name == "_find_and_load":
                    importing = frame
                else:
                    known[id(frame.f_code)] = frame.f_code
                    self._entered(frame.f_code, frame.f_globals)
            elif frame is importing and event == "return":
                importing = None
            if forward:
                forward(frame, event, argument)

        sys.setprofile(hook)
        try:
            yield
        finally:
            sys.setprofile(forward)
            if outer is not None and forward is None:
                outer.enable()  # cProfile, which cannot be put back as a function

    def _entered(self, code: CodeType, namespace: dict[str, Any]) -> None:
        if _is_trusted(str(namespace.get("__name__")), code.co_filename):
            return
        self._ran.add(code)
        found = self.usage.add(code)
        self._attributes |= {*found.attributes, code.co_name}
        if found.reflects:
            self._reflects = True
            self._asked_for.update(c for c in code.co_consts if isinstance(c, str))
            self._attributes |= self._asked_for
        for name in sorted(found.globals):
            is_builtin = name not in namespace and hasattr(builtins, name)
            if not is_builtin and self._is_new(id(namespace), name):
                # `get` takes the parent's value for a default, and saves a Python call.
                fetch = functools.partial(namespace.get, name)
                if name not in namespace:
                    fetch = functools.partial(_global, namespace, name)
                self._note(None, fetch, _item_store(namespace, name), name, name, fetch(None))
        for function in list(self._functions):
            self._open_function(function)
        for seen in list(self._objects.values()):
            self._open_object(seen)
        closed, self._closed = self._closed, []
        for seen in closed:
            self._open_contents(seen)

    def _is_new(self, owner: int, key: Any) -> bool:
        new = (owner, key) not in self._places
        self._places.add((owner, key))
        return new

    def _note(
        self,
        parent: Seen | None,
        fetch: Callable[[Any], Any],
        store: Callable[[Any], None] | None,
        label: str,
        name: str,
        value: Any,
    ) -> None:
        plain = guards.is_plain(value)
        holds = guards.same(value) if plain else guards.identical(value)
        seen = Seen(len(self.seen) + 1, parent, fetch, store, label, name, value, holds)
        self.seen.append(seen)
        kind = type(value)
        if plain:
            return
        self._outside.add(id(value))
        if issubclass(kind, (*_SEQUENCES, dict, set, bytearray, np.ndarray)):
            self._open_contents(seen)
        elif kind is MethodType or (_is_ours(kind) and hasattr(value, "__self__")):
            seen.holds = lambda found: type(found) is kind  # made anew at each mention
            self._note_attributes(seen, "__func__", "__self__")
        elif kind is BuiltinFunctionType:
            seen.holds = guards.same(value)
        elif kind is functools.partial:
            self._note_attributes(seen, "func", "args", "keywords")
        elif _is_ours(kind):
            self._note_attributes(seen, *["__wrapped__"] * hasattr(value, "__wrapped__"))
        elif id(value) not in self._objects and not _is_trusted_namespace(value):
            self._objects[id(value)] = seen
            if kind is FunctionType:
                self._functions.append(seen)
                self._outside.update(map(id, value.__closure__ or ()))
                self._open_function(seen)
            self._open_object(seen)

    def _note_attributes(self, owner: Seen, *names: str) -> None:
        for name in names:
            fetch = operator.attrgetter(name)
            label = "self" if name == "__self__" and owner.index == 1 else owner.label
            self._note(owner, fetch, None, label, name, fetch(owner.value))

    def _open_function(self, seen: Seen) -> None:
        function = seen.value
        code = function.__code__
        ran = nested_code(code) & self._ran
        mentioned = set().union(*(mentions(each).cells for each in ran))
        for index, name in enumerate(code.co_freevars):
            cell = function.__closure__[index]
            if name in mentioned and self._is_new(id(cell), None):
                fetch = functools.partial(_cell_contents, index)
                store = _attribute_store(cell, "cell_contents")
                self._note(seen, fetch, store, name, name, fetch(function))
        for name in ("__defaults__", "__kwdefaults__"):
            if code in ran and getattr(function, name) and self._is_new(id(function), name):
                self._note_attributes(seen, name)
        if code not in ran and hasattr(function, "__wrapped__"):
            self._attributes.add("__wrapped__")  # a decorator from a trusted library

    def _open_object(self, seen: Seen) -> None:
        owner = seen.value
        names = set(self._attributes)
        if self._reflects and not isinstance(owner, type | ModuleType):
            names.update(getattr(owner, "__dict__", ()), getattr(type(owner), "__slots__", ()))
        for name in sorted(names):
            if not self._is_new(id(owner), name):
                continue
            static = inspect.getattr_static(owner, name, MISSING)
            label = f"{seen.label}.{name}"
            if isinstance(static, property):
                self._note(
                    seen, functools.partial(_fixed, static.fget), None, label, name, static.fget
                )
            elif _can_fetch(owner, name, static):
                self._note_attribute(seen, name, getattr(owner, name, MISSING))
            else:
                self._absent.append((seen, name))

    def note_new_attributes(self) -> None:
        """Guards the absence of attributes that the function has added, or may have asked for."""
        absent, self._absent = self._absent, []
        for seen, name in absent:
            if name in self._asked_for or name in getattr(seen.value, "__dict__", ()):
                self._note_attribute(seen, name, MISSING)

    def _note_attribute(self, owner: Seen, name: str, value: Any) -> None:
        fetch = functools.partial(_own_attribute if value is MISSING else _attribute, name)
        store = _attribute_store(owner.value, name)
        self._note(owner, fetch, store, f"{owner.label}.{name}", name, value)

    def _open_contents(self, seen: Seen) -> None:
        """Guards what a container or an array holds, unless the code so far never looks."""
        value, use = seen.value, self.usage.of(seen.name)
        if isinstance(value, np.ndarray):
            if use in Use.PASSED | Use.LOOKED_INTO:
                self._closed.append(seen)
            else:
                seen.saved = value.copy()
            return
        # A seam gets a container itself, such as a log, unless it has buffers in it.
        if (
            _is_own_ancestor(seen)
            or use is Use.APPENDED
            or (use in Use.PASSED | Use.APPENDED and not holds_buffers(value))
        ):
            self._closed.append(seen)
            return
        seen.saved = dict(value) if isinstance(value, dict) else list(value)
        if isinstance(value, set | bytearray):
            seen.holds = guards.same(value.copy())
        elif isinstance(value, dict) or not all(map(guards.is_plain, value)):
            seen.holds = (guards.same_keys if isinstance(value, dict) else guards.same_length)(
                value
            )
            for key in list(value) if isinstance(value, dict) else range(len(value)):
                store = None if isinstance(value, tuple) else _item_store(value, key)
                label = f"{seen.label}[{key!r}]"
                self._note(seen, operator.itemgetter(key), store, label, seen.name, value[key])
        else:
            seen.holds = guards.same_items(value)


def _is_our_module(module: str) -> bool:
    return module.partition(".")[0] == "seamline" and not module.startswith("seamline.cli")


def _is_ours(kind: type) -> bool:
    return _is_our_module(kind.__module__)


def _is_trusted_namespace(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return _is_trusted(value.__name__, vars(value).get("__file__"))
    if isinstance(value, type):
        return _is_trusted_namespace(sys.modules.get(value.__module__))
    return False


def _is_own_ancestor(seen: Seen) -> bool:
    ancestor = seen.parent
    while ancestor is not None and ancestor.value is not seen.value:
        ancestor = ancestor.parent
    return ancestor is not None


def _can_fetch(owner: Any, name: str, static: Any) -> bool:
    """Whether getting the attribute runs none of the user's code."""
    if static is MISSING:
        return False
    kind = type(static)
    return (
        not hasattr(kind, "__get__")
        or name in getattr(owner, "__dict__", ())
        or kind in (FunctionType, staticmethod, classmethod, MemberDescriptorType)
        or _is_ours(kind)
    )


def _fixed(value: Any, _: Any) -> Any:
    return value


def _global(namespace: dict[str, Any], name: str, _: Any) -> Any:
    return namespace.get(name, MISSING)


def _attribute(name: str, owner: Any) -> Any:
    return getattr(owner, name, MISSING)


def _own_attribute(name: str, owner: Any) -> Any:
    found = getattr(owner, "__dict__", {}).get(name, MISSING)
    return getattr(owner, name, MISSING) if name in getattr(owner, "__slots__", ()) else found


def _item_store(container: Any, key: Any) -> Callable[[Any], None]:
    def store(value: Any) -> None:
        if value is MISSING:
            del container[key]
        else:
            container[key] = value

    return store


def _attribute_store(owner: Any, name: str) -> Callable[[Any], None]:
    return lambda value: delattr(owner, name) if value is MISSING else setattr(owner, name, value)
