"""Folds the repeats in a sequence, so that an unrolled loop reads as a loop."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

_LONGEST_PERIOD = 64


class Run(NamedTuple):
    start: int
    period: int
    times: int


def fold(keys: Sequence[Hashable]) -> list[Run]:
    runs = []
    start = 0
    while start < len(keys):
        best = Run(start, 1, 1)
        for period in range(1, min(_LONGEST_PERIOD, (len(keys) - start) // 2) + 1):
            end = start + period
            while end < len(keys) and keys[end] == keys[end - period]:
                end += 1
            times = (end - start) // period
            if times > 1 and times * period > best.times * best.period:
                best = Run(start, period, times)
        runs.append(best)
        start += best.period * best.times
    return runs
