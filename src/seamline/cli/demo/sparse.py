"""Just enough of a sparse matrix for the demo to run without SciPy."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]


@dataclass(frozen=True)
class SparseMatrix:
    """Compressed rows of a square matrix that stores each diagonal entry once."""

    starts: NDArray[np.int32]
    columns: NDArray[np.int32]
    values: Vector

    @property
    def rows(self) -> int:
        return len(self.starts) - 1

    def diagonal(self) -> Vector:
        row_of_entry = np.repeat(np.arange(self.rows), np.diff(self.starts))
        diagonal: Vector = self.values[self.columns == row_of_entry]
        return diagonal

    def normalised(self) -> SparseMatrix:
        """Scaled by a power of two, which rounds nothing, so that squares stay in range."""
        _, exponent = np.frexp(np.abs(self.values).max())
        return replace(self, values=np.ldexp(self.values, -exponent))

    def __matmul__(self, vector: Vector) -> Vector:
        return np.add.reduceat(self.values * vector[self.columns], self.starts[:-1])


def poisson(side: int) -> SparseMatrix:
    """The five-point Laplacian on a square grid whose boundary is held at zero."""
    point = np.arange(side * side)
    y, x = np.divmod(point, side)
    present = np.column_stack([y > 0, x > 0, point >= 0, x < side - 1, y < side - 1])
    columns = np.add.outer(point, [-side, -1, 0, 1, side])
    values = np.broadcast_to([-1.0, -1.0, 4.0, -1.0, -1.0], present.shape)
    starts = np.append(0, np.cumsum(present.sum(axis=1)))
    return SparseMatrix(starts.astype(np.int32), columns[present].astype(np.int32), values[present])
