"""The control: large launches that read their neighbours' results, so that none can fuse."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from seamline.cli.bench.workload import Arrays, WhileLoop, Workload

SWEEPS = 8


def control(side: int) -> Workload:
    def arrays() -> Arrays:
        grid = 1 + np.random.default_rng(0).random(side * side, np.float32)
        return {"u": grid, "v": grid.copy()}

    def step(kernels: Any, buffers: Mapping[str, Any], rate: Any, while_loop: WhileLoop) -> None:
        u, v = buffers["u"], buffers["v"]
        for _ in range(SWEEPS):
            kernels.smooth(v, u, side, global_size=(side, side))
            u, v = v, u

    return Workload(
        "control",
        f"{SWEEPS} stencil sweeps that cannot fuse, {side:,} x {side:,}",
        Path(__file__).with_suffix(".cl"),
        arrays,
        step,
        rounds=45,
        opencl_target=0.97,
        cuda_target=0.97,
    )
