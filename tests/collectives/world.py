"""What a check is given: a group, and data that every rank can work out for every other."""

import itertools
import time
from pathlib import Path

import numpy as np

import seamline as sl


class World:
    def __init__(self):
        self.group = sl.Group(timeout=30)
        self.rank, self.size, self.dev = self.group.rank, self.group.size, self.group.device
        self.left, self.right = (self.rank - 1) % self.size, (self.rank + 1) % self.size
        self.lib = self.dev.compile(Path(__file__).parents[1] / "everyday.cl")
        self._random = np.random.default_rng(0)
        self._turns = itertools.count()

    def rows(self, count, dtype="f4"):
        """A row for each rank, of numbers so small that no order of summation rounds them."""
        dtype = np.dtype(dtype)
        real, imaginary = self._random.integers(-3, 4, (2, self.size, count))
        if dtype.kind == "c":
            return (real + 1j * imaginary).astype(dtype)
        return (abs(real) if dtype.kind == "u" else real).astype(dtype)

    def spread(self, count, dtype="f4"):
        """All the rows, and this rank's own as a buffer."""
        rows = self.rows(count, dtype)
        return rows, self.dev.array(rows[self.rank])

    def skew(self):
        """Makes the ranks arrive one after another, in a new order each time."""
        time.sleep(0.003 * ((self.rank + next(self._turns)) % self.size))

    def add(self, x, a):
        self.lib.add(x, a, global_size=x.size)


def reduced(rows, op="sum"):
    if op != "mean":
        return getattr(rows, op)(axis=0).astype(rows.dtype)
    return (rows.sum(axis=0) / len(rows)).astype(rows.dtype)  # the cast truncates toward zero


def expect(buffer, wanted, note=""):
    np.testing.assert_array_equal(buffer.read(), wanted, err_msg=note)
