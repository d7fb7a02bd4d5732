"""Spreads the independent branches of a region over lanes."""

from __future__ import annotations

from seamline.plan.hazards import Edges

MOST_LANES = 4


def lanes_for(edges: Edges) -> list[int]:
    """A command stays in the lane of something that it waits for, if it is the first to follow."""
    lanes: list[int] = []
    followed: set[int] = set()
    started = 0
    for waits in edges:
        if (leader := next((wait for wait in waits if wait not in followed), None)) is None:
            lanes.append(started % MOST_LANES)
            started += 1
        else:
            lanes.append(lanes[leader])
            followed.add(leader)
    return lanes
