"""Prints docs/reference.md, from the docstrings. Run it with the Python of `.venv`."""

import enum
import functools
import inspect
import re
from collections.abc import Iterator

import seamline as sl
from seamline.plan.nodes import Node
from seamline.replay.recording import Stats
from seamline.report.plan import PlannedCommand, Segment
from seamline.runtime.allocator import MemoryStats
from seamline.runtime.events import Event, Semaphore

INTRODUCTION = """\
# Reference

Every public name of `import seamline as sl`. [`scripts/reference.py`](../scripts/reference.py)
writes this page from the docstrings."""

# Users get these from other calls, and never need to name them.
RETURNED = [Event, Semaphore, MemoryStats, Stats, PlannedCommand, Segment, Node]


def signature(function: object, is_method: bool = False) -> str:
    """Without annotations, which are full of private names."""
    parameters = list(inspect.signature(function).parameters.values())[is_method:]
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    return re.sub(r"<(\w+\.\w+): [^>]*>", r"\1", str(bare))


def prose(thing: object) -> str:
    text = inspect.cleandoc(thing.__doc__ or "").replace("Args:\n", "")
    return re.sub(r"^    (\w+): ", r"- `\1`: ", text, flags=re.MULTILINE)


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def members(cls: type) -> Iterator[tuple[str, str]]:
    for name, member in vars(cls).items():
        if name.startswith("_") and name not in ("__call__", "__getitem__"):
            continue
        if inspect.isfunction(member):
            yield name + signature(member, is_method=True), prose(member)
        elif isinstance(member, property | functools.cached_property):
            yield name, prose(member)


def attributes(cls: type) -> list[str]:
    """The data members: annotated, slotted, or assigned by the constructor."""
    source = inspect.getsource(cls.__init__) if has_constructor(cls) else ""
    assigned = re.findall(r"^ +self\.(\w+)(?::[^=\n]+)? = ", source, flags=re.MULTILINE)
    names = [*inspect.get_annotations(cls), *vars(cls).get("__slots__", ()), *assigned]
    return [name for name in dict.fromkeys(names) if not name.startswith("_")]


def has_constructor(cls: type) -> bool:
    return inspect.isfunction(cls.__init__) and not hasattr(cls, "__dataclass_fields__")


def listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def table(heading: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    lines = ["| " + " | ".join(map(cell, row)) + " |" for row in [heading, *rows]]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])


def class_section(cls: type) -> Iterator[str]:
    name = cls.__name__ if cls in RETURNED else f"sl.{cls.__name__}"
    # Users construct only groups.
    yield f"### `{name}{signature(cls) if cls is sl.Group else ''}`"
    if not (cls.__doc__ or "").startswith(f"{cls.__name__}("):  # as made up for a plain record
        yield prose(cls)
    if issubclass(cls, enum.Enum):
        yield f"Values: {listed(list(cls.__members__))}."
    if rows := [(f"`{member}`", text) for member, text in members(cls) if text]:
        yield table(("Member", "Meaning"), rows)
    if plain := attributes(cls) + [member for member, text in members(cls) if not text]:
        yield f"{'Other members' if rows else 'Members'}: {listed(plain)}."


def blocks() -> Iterator[str]:
    public = [getattr(sl, name) for name in sl.__all__]
    classes = list(filter(inspect.isclass, public))
    errors = [cls for cls in classes if issubclass(cls, Exception)]
    enums = [cls for cls in classes if issubclass(cls, enum.Enum)]
    yield INTRODUCTION
    yield "## Functions"
    for function in (each for each in public if each not in classes):
        yield f"### `sl.{function.__name__}{signature(function)}`"
        yield prose(function)
    plain = [cls for cls in classes if cls not in errors + enums]
    for title, group in {"Classes": plain + RETURNED, "Enumerations": enums}.items():
        yield f"## {title}"
        for cls in group:
            yield from class_section(cls)
    yield "## Errors"
    rows = [
        (f"`sl.{cls.__name__}`", listed([base.__name__ for base in cls.__bases__]), prose(cls))
        for cls in errors
    ]
    yield table(("Error", "Derives from", "Meaning"), rows)


if __name__ == "__main__":
    print("\n\n".join(filter(None, blocks())))
