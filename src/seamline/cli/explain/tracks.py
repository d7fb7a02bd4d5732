"""Draws the events of a Chrome trace as HTML: a row of bars for each track."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from html import escape
from typing import Any

from seamline.report.wording import printable

_MOST_BARS = 5000
_ZOOMS = (1, 4, 16, 64, 256)
_BAR_HEIGHT = 20
_TICKS = 5  # in a screenful
_FILLS = ("#a9c9ee", "#f5c88c", "#b5dfb8", "#d3bdec", "#f2b5b5", "#a8dede", "#dcdc9c")

Event = dict[str, Any]

STYLE = """
.scroll { overflow-x: auto; margin-top: .6em; border: 1px solid #d5dae1; border-radius: 5px }
.name { position: sticky; left: 0; width: fit-content; padding: 4px 6px 0; font-size: 12px }
.track { position: relative; font: 11px/18px ui-monospace, monospace }
.bar, .tick { position: absolute; height: 18px; white-space: nowrap; overflow: hidden }
.bar { min-width: 1px; box-shadow: inset 1px 0 #0004; text-indent: 3px }
.ruler { display: none; height: 20px; color: #66707c }
.tick { box-shadow: inset 1px 0 #66707c; text-indent: 3px }
""" + "".join(
    f"#zoom{zoom}:checked ~ .scroll .tracks {{ width: {zoom}00% }}\n"
    f"#zoom{zoom}:checked ~ .scroll .ruler{zoom} {{ display: block }}\n"
    for zoom in _ZOOMS
)


def timeline(events: list[Event]) -> str:
    spans = sorted((e for e in events if e["ph"] == "X"), key=lambda e: (e["ts"], -e["dur"]))
    if not spans:
        return "<p>Nothing ran.</p>"
    shown = spans[-_MOST_BARS:]
    start = shown[0]["ts"]
    length = max(span["ts"] + span["dur"] for span in shown) - start or 1
    tracks: dict[tuple[int, int], list[Event]] = {}
    for span in shown:
        tracks.setdefault((span["pid"], span["tid"]), []).append(span)

    which = f"The last {len(shown):,} of " * (len(shown) < len(spans))
    parts = [f"<p>{which}{len(spans):,} events, over {_duration(length)}.</p>Zoom:"]
    parts += [
        f'<input type="radio" name="zoom" id="zoom{zoom}"{" checked" * (zoom == 1)}>'
        f'<label for="zoom{zoom}">{zoom}x</label>'
        for zoom in _ZOOMS
    ]
    parts += ['<div class="scroll"><div class="tracks">', *(_ruler(z, length) for z in _ZOOMS)]
    for (pid, tid), track in sorted(tracks.items()):
        parts.append(f'<div class="name">{escape(_track_name(events, pid, tid))}</div>')
        parts.append(_track(track, start, length))
    return "\n".join([*parts, "</div></div>"])


def _track_name(events: list[Event], pid: int, tid: int) -> str:
    process, thread = f"rank {pid}", f"track {tid}"
    for event in events:
        if event["ph"] == "M" and event["pid"] == pid:
            if event["name"] == "process_name":
                process = event["args"]["name"]
            elif event["name"] == "thread_name" and event["tid"] == tid:
                thread = event["args"]["name"]
    return printable(f"{process}: {thread}")


def _ruler(zoom: int, length: float) -> str:
    count = zoom * _TICKS
    step = length / count / 1e3
    ticks = (
        f'<div class="tick" style="left:{n / count:.5%}">{n * step:,.3f} ms</div>'
        for n in range(count)
    )
    return f'<div class="track ruler ruler{zoom}">{"".join(ticks)}</div>'


def _track(spans: list[Event], start: float, length: float) -> str:
    depths = list(_depths(spans))
    bars = []
    for span, depth in zip(spans, depths, strict=True):
        name = escape(printable(span["name"]))
        fill = _FILLS[zlib.crc32(name.encode()) % len(_FILLS)]
        bars.append(
            f'<div class="bar" title="{name}: {_duration(span["dur"])}" '
            f'style="left:{(span["ts"] - start) / length:.5%};width:{span["dur"] / length:.5%};'
            f'top:{depth * _BAR_HEIGHT}px;background:{fill}">{name}</div>'
        )
    height = (max(depths) + 1) * _BAR_HEIGHT
    return f'<div class="track" style="height:{height}px">{"".join(bars)}</div>'


def _depths(spans: list[Event]) -> Iterator[int]:
    """For each span, the first row that is free at its start."""
    ends: list[float] = []
    for span in spans:
        depth = next((row for row, end in enumerate(ends) if end <= span["ts"]), len(ends))
        ends[depth : depth + 1] = [span["ts"] + span["dur"]]
        yield depth


def _duration(microseconds: float) -> str:
    for scale, unit in ((1e6, "s"), (1e3, "ms")):
        if microseconds >= scale:
            return f"{microseconds / scale:.2f} {unit}"
    return f"{microseconds:.1f} µs"
