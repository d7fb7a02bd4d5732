"""Results as a table and as JSON."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict

import seamline as sl
from seamline.cli.bench.measure import Comparison, Result

VERDICTS = {True: "met", False: "MISSED", None: "not measured"}
_COLUMNS = (
    *("workload", "peer", "fuse=False", "Seamline", "ratio", "target", "verdict"),
    *("launches", "first call", "peak memory"),
)
_LEFT_ALIGNED = ("workload", "verdict")


def heading(device: sl.Device, quick: bool) -> str:
    caveat = "; a quick run, whose times mean nothing" if quick else ""
    return f"{device.name} ({device.framework.value}), {device.compute_units} compute units{caveat}"


def as_json(device: sl.Device, results: Sequence[Result], quick: bool) -> str:
    rows = [
        asdict(result)
        | ({"ratio": result.ratio} if isinstance(result, Comparison) else {})
        | {"met": result.met}
        for result in results
    ]
    where = {"device": device.name, "framework": device.framework.value}
    return json.dumps({**where, "quick": quick, "results": rows}, indent=2)


def as_table(device: sl.Device, results: Sequence[Result], quick: bool) -> str:
    rows = [{column: column for column in _COLUMNS}, *map(_cells, results)]
    formats = {
        column: "<>"[column not in _LEFT_ALIGNED] + str(max(len(r.get(column, "")) for r in rows))
        for column in _COLUMNS
    }
    table = ["  ".join(format(row.get(c, ""), formats[c]) for c in _COLUMNS) for row in rows]
    legend = [f"{each.workload:{formats['workload']}}  {_caption(each)}" for each in results]
    return "\n".join([heading(device, quick), "", *table, "", *legend])


def _cells(result: Result) -> dict[str, str]:
    cells = {
        "workload": result.workload,
        "verdict": VERDICTS[result.met],
        "first call": f"{result.first_call_seconds:.2f} s",
        "peak memory": _memory(result.peak_bytes),
    }
    if not isinstance(result, Comparison):
        return cells | {"target": f"{result.target:g} s"}
    return cells | {
        "peer": "-" if result.peer_seconds is None else _duration(result.peer_seconds),
        "fuse=False": _duration(result.unfused_seconds),
        "Seamline": _duration(result.seconds),
        "ratio": "-" if result.ratio is None else f"{result.ratio:.2f}x",
        "target": f"{result.target:g}x",
        "launches": f"{result.unfused_launches} -> {result.launches}",
    }


def _caption(result: Result) -> str:
    if not isinstance(result, Comparison):
        return result.title
    absent = " (not installed)" if result.peer_seconds is None else ""
    return f"{result.title}; against {result.peer}{absent}"


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.0f} us" if seconds < 1e-3 else f"{seconds * 1e3:,.2f} ms"


def _memory(nbytes: int) -> str:
    return f"{nbytes / 2**10:.0f} KiB" if nbytes < 2**20 else f"{nbytes / 2**20:.1f} MiB"
