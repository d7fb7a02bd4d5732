"""The benchmark's command line."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import seamline as sl
from seamline.cli.bench import report
from seamline.cli.bench.measure import COLD, Comparison, Result, cold_start, compare
from seamline.cli.bench.workloads import workloads
from seamline.cli.failure import Failure

NAMES = (*workloads(), COLD)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(NAMES)} (default: all)")
    add("--json", action="store_true", help="print the results as JSON")
    add("--plot", type=Path, metavar="FILE", help="also draw them, as .png, .svg or .pdf")
    add("--quick", action="store_true", help="only check that everything runs and agrees")
    parser.epilog = "A wrong result gives exit status 1; a missed target is only shown."


def run(arguments: argparse.Namespace) -> None:
    names, quick = _chosen(arguments.workloads), arguments.quick
    plot = _plotter(arguments.plot, names) if arguments.plot else None  # before the long part
    device = sl.device()
    results: list[Result] = []
    for number, name in enumerate(names, 1):
        with _progress(f"measuring {name} ({number} of {len(names)})"):
            if name == COLD:
                results.append(cold_start(device, quick=quick))
            else:
                results.append(compare(device, workloads(quick)[name], quick=quick))
    print((report.as_json if arguments.json else report.as_table)(device, results, quick))
    if plot:
        comparisons = [result for result in results if isinstance(result, Comparison)]
        plot.save(arguments.plot, report.heading(device, quick), comparisons)


def _chosen(words: list[str]) -> list[str]:
    """A word is a workload's name, or the part of it before the hyphen."""
    chosen = {word: [n for n in NAMES if word in (n, n.partition("-")[0])] for word in words}
    for word, names in chosen.items():
        if not names:
            raise Failure(f"there is no workload {word!r}; choose from {', '.join(NAMES)}")
    return [name for name in NAMES if not words or any(name in names for names in chosen.values())]


def _plotter(path: Path, names: list[str]) -> ModuleType:
    if names == [COLD]:
        raise Failure(f"{COLD} has no ratio to plot; name another workload too")
    if not path.parent.is_dir():
        raise Failure(f"cannot write {path}: there is no folder {path.parent}")
    try:
        plot = importlib.import_module("seamline.cli.bench.plot")
    except ImportError:
        raise Failure("--plot takes Matplotlib: pip install 'seamline[plot]'") from None
    plot.check_format(path)
    return plot


@contextmanager
def _progress(message: str) -> Iterator[None]:
    """Shows a line on a terminal for the time being."""

    def show(text: str) -> None:
        if sys.stderr.isatty():
            print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)

    show(message)
    try:
        yield
    finally:
        show("")
