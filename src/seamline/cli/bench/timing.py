"""Interleaved rounds and medians, so that a noisy machine treats every contender alike."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from statistics import median
from time import perf_counter


def medians(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int,
    between: Callable[[], object] = lambda: None,
    *,
    warm_up: int = 2,
) -> dict[str, float]:
    """Seconds for each contender. `between` runs, untimed, after each."""
    names = list(contenders)
    times: dict[str, list[float]] = {name: [] for name in names}
    for index in range(warm_up + rounds):
        first = index % len(names)
        for name in names[first:] + names[:first]:
            started = perf_counter()
            contenders[name]()
            times[name].append(perf_counter() - started)
            between()
    return {name: median(found[warm_up:]) for name, found in times.items()}
