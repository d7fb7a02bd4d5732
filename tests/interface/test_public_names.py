"""public.txt pins the names, signatures and flags that users rely on."""

import ast
import difflib
import importlib
from pathlib import Path

import pytest

import seamline as sl
from seamline.cli import demo
from seamline.runtime.events import Event

PINNED = Path(__file__).with_name("public.txt")
ADVICE = """The public interface differs from its pin. A '-' line can break users' programs.
If the change is meant, run: .venv/bin/python scripts/interface.py > tests/interface/public.txt"""


@pytest.fixture
def changes(monkeypatch):
    """Gives the lines that the interface has lost (-) and gained (+)."""
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2] / "scripts")

    def compare():
        actual = "\n".join(importlib.import_module("interface").lines())
        lines = difflib.ndiff(PINNED.read_text().splitlines(), actual.splitlines())
        return [line for line in lines if line.startswith(("-", "+"))]

    return compare


def test_the_interface_is_as_pinned(changes):
    assert not changes(), "\n".join([ADVICE, *changes()])


BREAKS = {
    "- sl.cond(flag, then, otherwise=None)": lambda patch: patch.setattr(
        sl, "cond", lambda flag, then, or_else=None: None
    ),
    "- sl.Buffer.write(host, *, copy=True)": lambda patch: patch.setitem(
        sl.Buffer.write.__kwdefaults__, "copy", False
    ),
    "- Event.record()": lambda patch: patch.delattr(Event, "record"),
    "- class sl.Timeout(Error, TimeoutError)": lambda patch: patch.setattr(
        sl, "Timeout", type("Timeout", (sl.Error,), {})
    ),
    "- sl.ComputeWait.NOW = 'now'": lambda patch: patch.setitem(
        vars(sl.ComputeWait.NOW), "_value_", "at-once"
    ),
    "- seamline demo --json": lambda patch: patch.setattr(demo, "add_arguments", lambda _: None),
}


@pytest.mark.parametrize("lost", BREAKS)
def test_a_break_shows(lost, changes, monkeypatch):
    BREAKS[lost](monkeypatch)
    assert lost in changes()


def test_calls_return_objects_of_the_pinned_classes(dev):
    class Model:
        @sl.graph
        def step(self, x):
            x.fill(1)

    model = Model()
    plan = model.step.plan(dev.zeros(1, "f4"))
    returned = [dev.event(), dev.memory_stats(), model.step, model.step.stats]
    returned += [*plan.commands, *plan.segments, *plan.nodes(), plan.commands[0].location]
    lines = PINNED.read_text().splitlines()
    for each in returned:
        prefix = f"{type(each).__name__}."
        names = [x.removeprefix(prefix).partition("(")[0] for x in lines if x.startswith(prefix)]
        assert names and all(hasattr(each, name) for name in names), prefix


def test_type_checkers_see_the_objects_that_programs_get():
    declared = {
        alias.name: getattr(importlib.import_module(node.module), alias.name)
        for node in ast.walk(ast.parse(Path(sl.__file__).read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("seamline")
        for alias in node.names
    }
    starred = {}
    exec("from seamline import *", {}, starred)
    assert declared == starred
    assert [name for name in dir(sl) if not name.startswith("__")] == sorted(starred)
    assert not hasattr(sl, "Grahp")
