"""`plan.to_dot()`: a diagram for Graphviz."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from seamline.report.diagram import COLOURS, Box, Diagram, Frame


def to_dot(diagram: Diagram) -> str:
    numbers = itertools.count()
    lines = [
        f"graph [label={_quoted(diagram.title)}, labelloc=t, fontname=Helvetica];",
        "node [shape=box, style=filled, fillcolor=white, fontname=Helvetica];",
        *(line for segment in diagram.segments for line in _statements(segment, numbers)),
        *(f"{tail.name} -> {head.name};" for tail, head in diagram.edges),
    ]
    return "\n".join(["digraph plan {", *(f"  {line}" for line in lines), "}"])


def _statements(item: Box | Frame, numbers: Iterator[int]) -> Iterator[str]:
    fill, outline = COLOURS[item.style]
    if isinstance(item, Box):
        yield f'{item.name} [label={_quoted(item.label, item.place)}, color="{outline}"];'
        return
    style = "style=dashed" if fill == "none" else f'style=filled; fillcolor="{fill}"'
    yield f"subgraph cluster_{next(numbers)} {{"
    yield f'  label={_quoted(item.title)}; color="{outline}"; {style};'
    for child in item.children:
        yield from (f"  {line}" for line in _statements(child, numbers))
    yield "}"


def _quoted(*lines: str) -> str:
    # Graphviz expands entities as well as backslashes, even in plain labels.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'
