"""Interleaved rounds and medians, so that a noisy machine treats every contender alike."""

import statistics
import time
from dataclasses import dataclass


@dataclass
class Row:
    name: str
    device: str
    value: float
    unit: str
    target: str  # such as ">= 5"
    detail: str = ""

    @property
    def met(self):
        relation, bound = self.target.split()
        return self.value >= float(bound) if relation == ">=" else self.value <= float(bound)


def medians(contenders, rounds, between=lambda: None):
    """Seconds for each contender. `between` runs, untimed, after each."""
    times = {name: [] for name in contenders}
    for index in range(rounds + 2):
        order = list(contenders)
        for name in order[index % len(order) :] + order[: index % len(order)]:
            started = time.perf_counter()
            contenders[name]()
            times[name].append(time.perf_counter() - started)
            between()
    return {name: statistics.median(found[2:]) for name, found in times.items()}


def microseconds(times, per=1):
    return ", ".join(f"{name} {seconds / per * 1e6:.1f} us" for name, seconds in times.items())


def native_opencl(dev):
    """A context and queue of PyOpenCL's own, on the same device."""
    import pyopencl as cl

    context = cl.Context([dev._engine.backend.device])
    return context, cl.CommandQueue(context)
