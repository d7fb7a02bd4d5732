"""How planning grows with the number of commands."""

import gc
import tracemalloc

import seamline as sl
from benchmarks.harness import Row, medians
from benchmarks.launches import SOURCE


def run(dev):
    lib, rows = dev.compile(SOURCE), dev.zeros((97, 16), "f4")

    def plan(count):
        @sl.graph(fuse=False)
        def step(rows):
            for k in range(count):
                lib.axpy(rows[k % 97], sl.readonly(rows[(5 * k + 1) % 97]), k, global_size=16)

        commands = step.plan(rows).commands
        assert len(commands) == count and commands[-1].requisites

    contenders = {"5,000": lambda: plan(5_000), "50,000": lambda: plan(50_000)}
    times = medians(contenders, 5, gc.collect, warm_up=1)
    detail = ", ".join(f"{name} commands {seconds:.2f} s" for name, seconds in times.items())
    ratio = times["50,000"] / times["5,000"]
    yield Row(
        "planning 50,000 commands against 5,000", dev.name, ratio, "x the time", "<= 15", detail
    )
    tracemalloc.start()
    plan(50_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Row("planning 50,000 commands", dev.name, peak / 1e6, "MB", "<= 500")
