"""Draws a diagram, without Graphviz.

Each frame is laid out by itself, so an edge between two frames joins the frames, not their boxes.
There are no ids or style sheets, which several pictures on one page would share.
"""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from itertools import pairwise
from typing import NamedTuple

from seamline.report.diagram import COLOURS, Box, Diagram, Frame, boxes_in
from seamline.report.layout import Point, layered
from seamline.report.wording import counted

_FONT = 'font-family="ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="12"'
_CHARACTER = 7.3  # the width of one, in that font
_PADDING = 12
_TITLE_HEIGHT = 28
_BOX_HEIGHT = 40
_ARROW = 6
_MOST_CHILDREN = 40
_INK, _FAINT = "#1c2430", "#66707c"

_Edges = Sequence[tuple[Box, Box]]


class _Shape(NamedTuple):
    width: float
    height: float
    markup: str


def to_svg(diagram: Diagram) -> str:
    inside = _arranged(diagram.segments, diagram.edges, is_sequence=True)
    width, height, markup = _titled(diagram.title, inside, "white", "none", _INK)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" role="img" {_FONT}>\n'
        f"<title>{escape(diagram.title)}</title>\n{markup}</svg>\n"
    )


def _shape(item: Box | Frame, edges: _Edges) -> _Shape:
    fill, outline = COLOURS[item.style]
    if isinstance(item, Box):
        return _box(item.label, item.place, outline)
    inside = _arranged(item.children, edges, item.is_sequence)
    return _titled(item.title, inside, fill, outline, outline)


def _box(label: str, place: str, outline: str) -> _Shape:
    width = max(len(label), len(place)) * _CHARACTER + 2 * _PADDING
    markup = (
        _rectangle(width, _BOX_HEIGHT, "white", outline)
        + _text(label, width / 2, 17, _INK, 'text-anchor="middle" font-weight="bold"')
        + _text(place, width / 2, 32, _FAINT, 'text-anchor="middle"')
    )
    return _Shape(width, _BOX_HEIGHT, markup)


def _titled(title: str, inside: _Shape, fill: str, outline: str, ink: str) -> _Shape:
    width = max(inside.width, len(title) * _CHARACTER) + 2 * _PADDING
    height = _TITLE_HEIGHT + inside.height + _PADDING
    markup = (
        _rectangle(width, height, fill, outline)
        + _text(title, _PADDING, 18, ink, 'text-anchor="start"')
        + _moved(inside, (width - inside.width) / 2, _TITLE_HEIGHT)
    )
    return _Shape(width, height, markup)


def _arranged(items: Sequence[Box | Frame], edges: _Edges, is_sequence: bool) -> _Shape:
    shown, rest = items[:_MOST_CHILDREN], items[_MOST_CHILDREN:]
    owner = {box: min(at, len(shown)) for at, item in enumerate(items) for box in boxes_in(item)}
    edges = [(tail, head) for tail, head in edges if tail in owner and head in owner]
    shapes = [_shape(item, edges) for item in shown]
    if rest:
        hidden = sum(at == len(shown) for at in owner.values())
        shapes.append(_box(f"and {counted(hidden, 'command')} more", "see to_dot()", _FAINT))
    if is_sequence:
        links = set(pairwise(range(len(shapes))))
    else:
        links = {(owner[tail], owner[head]) for tail, head in edges if owner[tail] < owner[head]}
    layout = layered([(shape.width, shape.height) for shape in shapes], links)
    placed = (_moved(s, cell.x, cell.y) for s, cell in zip(shapes, layout.cells, strict=True))
    return _Shape(layout.width, layout.height, "".join([*map(_arrow, layout.routes), *placed]))


def _arrow(route: list[Point]) -> str:
    *points, (tip_x, tip_y) = route
    points.append((tip_x, tip_y - _ARROW))
    path = "M{:.1f} {:.1f}".format(*points[0])
    for (x0, y0), (x1, y1) in pairwise(points):
        halfway = (y0 + y1) / 2
        path += f"C{x0:.1f} {halfway:.1f} {x1:.1f} {halfway:.1f} {x1:.1f} {y1:.1f}"
    return (
        f'<path d="{path}" fill="none" stroke="{_FAINT}"/>'
        f'<path d="M{tip_x:.1f} {tip_y:.1f}l-4 -{_ARROW}h8z" fill="{_FAINT}"/>\n'
    )


def _rectangle(width: float, height: float, fill: str, outline: str) -> str:
    dashes = ' stroke-dasharray="4 3"' if fill == "none" else ""
    return (
        f'<rect width="{width:.1f}" height="{height:.1f}" rx="5" '
        f'fill="{fill}" stroke="{outline}"{dashes}/>\n'
    )


def _text(text: str, x: float, y: float, ink: str, attributes: str) -> str:
    return f'<text x="{x:.1f}" y="{y}" fill="{ink}" {attributes}>{escape(text)}</text>\n'


def _moved(shape: _Shape, x: float, y: float) -> str:
    return f'<g transform="translate({x:.1f} {y:.1f})">\n{shape.markup}</g>\n'
