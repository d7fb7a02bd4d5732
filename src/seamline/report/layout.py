"""Places rectangles in rows, so that every edge points down and passes between the others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

_ROW_GAP = 26
_COLUMN_GAP = 16
_MOST_IN_A_ROW = 5

Point = tuple[float, float]


@dataclass(eq=False)
class Cell:
    """A rectangle, or with no width, the place where an edge crosses a row."""

    width: float
    height: float
    x: float = 0
    y: float = 0
    above: list[Cell] = field(default_factory=list)

    @property
    def middle(self) -> float:
        return self.x + self.width / 2


@dataclass
class Layout:
    width: float
    height: float
    cells: list[Cell]
    routes: list[list[Point]]


def layered(sizes: Sequence[Point], edges: Iterable[tuple[int, int]]) -> Layout:
    """Each edge goes from a lower index to a higher one."""
    edges = sorted(edges)
    cells = [Cell(*size) for size in sizes]
    levels = _levels(len(cells), edges)
    rows: list[list[Cell]] = [[] for _ in range(max(levels, default=-1) + 1)]
    for cell, level in zip(cells, levels, strict=True):
        rows[level].append(cell)
    heights = [max(cell.height for cell in row) for row in rows]

    chains = []
    for tail, head in edges:
        chain = [cells[tail]]
        for level in range(levels[tail] + 1, levels[head]):
            chain.append(Cell(0, heights[level]))
            rows[level].append(chain[-1])
        chain.append(cells[head])
        for upper, lower in pairwise(chain):
            lower.above.append(upper)
        chains.append((chain, heights[levels[tail]]))

    width = max(map(_width_of, rows), default=0)
    y = 0.0
    for row, height in zip(rows, heights, strict=True):
        # Cells go under those that feed them, which avoids most crossings.
        row.sort(key=lambda cell: fmean([c.middle for c in cell.above] or [width / 2]))
        x = (width - _width_of(row)) / 2
        for cell in row:
            cell.x, cell.y = x, y
            x += cell.width + _COLUMN_GAP
        y += height + _ROW_GAP
    return Layout(width, max(y - _ROW_GAP, 0), cells, [_route(*each) for each in chains])


def _levels(count: int, edges: list[tuple[int, int]]) -> list[int]:
    """For each cell, the first row that is below its predecessors and has room."""
    levels: list[int] = []
    for index in range(count):
        level = max((levels[tail] + 1 for tail, head in edges if head == index), default=0)
        while levels.count(level) >= _MOST_IN_A_ROW:
            level += 1
        levels.append(level)
    return levels


def _width_of(row: list[Cell]) -> float:
    return sum(cell.width + _COLUMN_GAP for cell in row) - _COLUMN_GAP


def _route(chain: list[Cell], first_row_height: float) -> list[Point]:
    """Straight down within rows, and sideways only between them."""
    tail, *crossings, head = chain
    points = [(tail.middle, tail.y + tail.height), (tail.middle, tail.y + first_row_height)]
    for cell in crossings:
        points += [(cell.x, cell.y), (cell.x, cell.y + cell.height)]
    return [*points, (head.middle, head.y)]
