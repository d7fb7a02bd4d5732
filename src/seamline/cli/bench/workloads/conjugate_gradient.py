"""A whole Poisson solve: seven dependent launches a pass, until the device says to stop."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from seamline.cli.bench.workload import Arrays, WhileLoop, Workload
from seamline.cli.demo.sparse import poisson

GROUP = 64  # as in the kernels
TOLERANCE = 1e-4  # of the residual's root mean square; b's is about 1


def conjugate_gradient(side: int) -> Workload:
    n = side * side
    groups, goal = -(-n // GROUP), n * TOLERANCE**2
    in_groups = {"global_size": groups * GROUP, "local_size": GROUP}

    def arrays() -> Arrays:
        return {
            "b": np.random.default_rng(0).standard_normal(n, np.float32),
            **{key: np.zeros(n, np.float32) for key in "xrpq"},
            **{key: np.zeros(1, np.float32) for key in ("rr", "alpha", "beta")},
            "partials": np.zeros(groups, np.float32),
            "running": np.zeros(1, np.int32),
        }

    def step(kernels: Any, buffers: Mapping[str, Any], rate: Any, while_loop: WhileLoop) -> None:
        b, x, r, p, q = (buffers[key] for key in "bxrpq")
        rr, alpha, beta = buffers["rr"], buffers["alpha"], buffers["beta"]
        partials, running = buffers["partials"], buffers["running"]

        def iteration() -> None:
            kernels.laplacian(q, p, side, global_size=n)
            kernels.partial_dot(partials, p, q, n, **in_groups)
            kernels.step_length(alpha, rr, partials, groups, global_size=1)
            kernels.descend(x, r, p, q, alpha, n, global_size=n)
            kernels.partial_dot(partials, r, r, n, **in_groups)
            kernels.next_residual(rr, beta, running, partials, groups, goal, global_size=1)
            kernels.turn(p, r, beta, n, global_size=n)

        kernels.start(x, r, p, b, n, global_size=n)
        kernels.partial_dot(partials, r, r, n, **in_groups)
        kernels.first_residual(rr, running, partials, groups, goal, global_size=1)
        while_loop(running, iteration)

    def is_solved(results: Arrays) -> bool:
        residual = results["b"] - poisson(side) @ results["x"].astype(np.float64)
        return bool(np.sqrt(np.mean(residual**2)) < 2 * TOLERANCE)

    return Workload(
        "cg",
        f"conjugate gradient, {side} x {side} Poisson",
        Path(__file__).with_suffix(".cl"),
        arrays,
        step,
        rounds=60,
        opencl_target=1.8,
        cuda_target=5,
        loops=True,
        verify=is_solved,
    )
