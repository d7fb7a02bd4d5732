"""A workload as a Seamline graph, through the public interface alone."""

from __future__ import annotations

import seamline as sl
from seamline.cli.bench.workload import Arrays, Workload, rates


class Replayed:
    def __init__(self, device: sl.Device, workload: Workload, *, fuse: bool = True) -> None:
        kernels, issue = device.compile(workload.source), workload.step
        buffers = {name: device.array(array) for name, array in workload.arrays().items()}
        # A list is quicker to guard than a dict.
        names, held = tuple(buffers), list(buffers.values())

        @sl.graph(fuse=fuse)
        def step(rate: float) -> None:
            issue(kernels, dict(zip(names, held, strict=True)), rate, sl.while_loop)

        self._device, self._buffers, self._step, self._rates = device, buffers, step, rates()

    def __call__(self) -> None:
        self._step(next(self._rates))
        self._device.synchronize()

    def results(self) -> Arrays:
        return {name: buffer.read() for name, buffer in self._buffers.items()}

    def plan(self) -> sl.Plan:
        return self._step.plan(next(rates()))
