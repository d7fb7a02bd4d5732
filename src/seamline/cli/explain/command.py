"""Runs the script under a census of its graphs, and prints or writes the report."""

from __future__ import annotations

import argparse
import contextlib
import json
import shlex
import sys
import tempfile
import types
from collections.abc import Iterator
from pathlib import Path

import seamline as sl
from seamline.cli.explain.census import Account, census
from seamline.cli.explain.page import page
from seamline.cli.explain.tracks import Event
from seamline.cli.failure import Failure, output_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--html", type=Path, metavar="FILE", help="also write a page with pictures and a timeline"
    )
    parser.add_argument("script", help="a Python file; everything after it is passed to it")
    passed_on = parser.add_argument("args", nargs=argparse.REMAINDER, help="its arguments")
    passed_on.required = False


def run(arguments: argparse.Namespace) -> None:
    argv = [arguments.script, *arguments.args]
    try:
        source = Path(arguments.script).read_bytes()
    except OSError as error:
        raise Failure(f"cannot read {arguments.script}: {error.strerror}") from None
    html = arguments.html and arguments.html.absolute()  # the script may change directory
    if html and not html.parent.is_dir():
        raise Failure(f"cannot write {arguments.html}: there is no such folder")

    events: list[Event] = []
    with census() as found, _tracing_into(events) if html else contextlib.nullcontext():
        ending = _run_as_main(source, argv)
    accounts = list(found.values())
    if html:
        with output_file(html) as file:
            file.write(page(shlex.join(argv), accounts, events).encode(errors="replace"))
    print(_report(accounts), flush=True)
    if ending:
        raise ending


def _run_as_main(source: bytes, argv: list[str]) -> SystemExit | None:
    """Does what `python script.py` does, and holds back its exit."""
    path = Path(argv[0]).absolute()
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = str(path)
    sys.argv = list(argv)
    if not sys.flags.safe_path:
        sys.path[0] = str(path.resolve().parent)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(main))
    except SystemExit as ending:
        return ending
    except (Exception, KeyboardInterrupt) as error:
        scripts_frames = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(scripts_frames), scripts_frames)
        return SystemExit(130 if isinstance(error, KeyboardInterrupt) else 1)
    return None


@contextlib.contextmanager
def _tracing_into(events: list[Event]) -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="seamline-") as folder:
        file = Path(folder, "trace.json")
        with sl.trace(file):
            yield
        events += json.loads(file.read_bytes())["traceEvents"]


def _report(accounts: list[Account]) -> str:
    blocks = []
    for account in accounts:
        blocks.append(f"graph {account.title}: {account.summary()}")
        blocks += [plan.explain() for plan in account.plans]
    return "\n" + "\n\n".join(blocks or ["The script recorded no graph."])
