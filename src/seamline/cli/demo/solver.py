"""Conjugate gradient on the device, written with Seamline's public interface alone."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import seamline as sl
from seamline.cli.demo.sparse import SparseMatrix, Vector

GROUP = 64  # work-items in a group: whole warps on a GPU, a short loop on a CPU
MAX_GROUPS = 256  # every group adds up all groups' partial sums, so keep them few

STATE = np.dtype([("rz", "f8"), ("beta", "f8"), ("iterations", "i4"), ("broke_down", "i4")])


@dataclass(frozen=True)
class Solution:
    x: Vector
    iterations: int
    broke_down: bool  # it met a direction in which the matrix is not positive


class ConjugateGradient:
    """Solves systems with one symmetric positive definite matrix, scaled by its diagonal."""

    def __init__(self, device: sl.Device, matrix: SparseMatrix) -> None:
        self.kernels = device.compile(Path(__file__).with_suffix(".cl"), defines={"GROUP": GROUP})
        self.A = tuple(map(device.array, (matrix.starts, matrix.columns, matrix.values)))
        self.diagonal = matrix.diagonal()
        self.d = device.array(self.diagonal)
        self.x, self.r, self.p, self.q = (device.empty(matrix.rows, np.float64) for _ in range(4))
        # Each work-group's share of the three dot products.
        self.groups = min(math.ceil(matrix.rows / GROUP), MAX_GROUPS)
        self.pq, self.rz, self.rr = (device.empty(self.groups, np.float64) for _ in range(3))
        self.state = device.empty(1, STATE)
        self.running = device.empty(1, np.int32)

    def iterate(self, rr_goal: float, max_iterations: int) -> None:
        """Iterates until `decide` clears the flag. The scalars never leave the device."""
        kernels, state, running, n = self.kernels, self.state, self.running, self.x.size
        x, r, p, q, pq, rz, rr = self.x, self.r, self.p, self.q, self.pq, self.rz, self.rr
        rows = {"global_size": self.groups * GROUP, "local_size": GROUP}
        once = {"global_size": GROUP, "local_size": GROUP}

        def iteration() -> None:
            kernels.turn(p, r, self.d, state, n, **rows)
            kernels.multiply(q, pq, p, *self.A, n, **rows)
            kernels.descend(x, r, rz, rr, p, q, pq, self.d, state, n, **rows)
            kernels.decide(state, running, pq, rz, rr, self.groups, rr_goal, max_iterations, **once)

        sl.while_loop(running, iteration)

    # A program that needs no eager twin just writes @sl.graph above the method.
    graph = sl.graph(iterate)

    def solve(
        self, b: Vector, tolerance: float, max_iterations: int, *, replay: bool = True
    ) -> Solution:
        """Iterates from zero until the residual is `tolerance` times the length of `b`."""
        self.x.fill(0)
        self.p.fill(0)
        self.r.write(b)
        self.state.write(np.array([(np.sum(b * b / self.diagonal), 0, 0, 0)], STATE))
        self.running.fill(int(b.any()))

        iterate = self.graph if replay else self.iterate
        iterate(tolerance**2 * float(np.sum(b * b)), max_iterations)
        (state,) = self.state.read()
        return Solution(self.x.read(), int(state["iterations"]), bool(state["broke_down"]))
