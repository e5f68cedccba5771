"""Normal equations: less than half the cost of QR, for a fixed ridge that is large enough to hide their rounding."""

import math

import numpy as np

from millpond.arrays import Floats
from millpond.training.lapack import add_gram, cholesky_solve

MOST_VALUES_KEPT = 2**24  # A larger matrix is used up by solving it, which halves the memory.
_EPSILON = float(np.finfo(float).eps)
_TOLERANCE = 0.01  # Of the residual, on the predictions.


def is_promising(ridge: float, rows: int, size: int) -> bool:
    """Whether the ridge stands clear of the rounding in a Gram matrix of features of order one."""
    return 100 * _EPSILON * rows * math.sqrt(size) < ridge < math.inf


class Gram:
    """The Gram matrix of [1 | features | targets - offset], whose targets are all present."""

    def __init__(self, size: int, offset: Floats) -> None:
        self.size, self.offset = size, offset
        self.matrix = np.zeros((size + len(offset),) * 2, order="F")

    def add(self, block: Floats) -> None:
        """Add rows of [1 | features | targets - offset]."""
        add_gram(self.matrix, block)

    def absorb(self, other: "Gram") -> None:
        self.matrix += other.matrix

    def on_host(self) -> "Gram":
        """The same sums in NumPy arrays, wherever they were formed."""
        return self

    def _solution(self, ridge: float, first: int) -> tuple[Floats, Floats, Floats] | None:
        """The weights (1 + features, outputs), the right-hand sides and the diagonal. Column `first` on is damped."""
        size, diagonal = self.size, np.arange(first, self.size)
        system, moments = self.matrix[:size, :size], self.matrix[size:, :size].T
        system = system if (size - 1) ** 2 > MOST_VALUES_KEPT else system.copy("F")
        weights, squares = moments.copy("F"), self.matrix.diagonal().copy()
        system[diagonal, diagonal] += ridge
        return (weights, moments, squares) if cholesky_solve(system, weights) else None

    def solve(self, ridge: float, intercept: bool) -> Floats | None:
        """The weights (outputs, 1 + features), or None if rounding may have moved the predictions too far."""
        size, first = self.size, int(intercept)
        solution = self._solution(ridge, first)
        if solution is None or not np.isfinite(solution[2]).all():
            return None
        weights, moments, squares = solution
        # Each entry is off by about eps times its size. The solve amplifies that by at most 1 / (2 √ridge).
        scaled = np.sqrt(squares[:size] @ weights**2) + np.sqrt(squares[size:])
        drift = _EPSILON * scaled * math.sqrt(squares[:size].sum() / ridge)
        residual = squares[size:] - np.einsum("ij,ij->j", moments, weights) - ridge * (weights[first:] ** 2).sum(axis=0)
        if (drift > _TOLERANCE * np.sqrt(np.maximum(residual - 4 * _EPSILON * scaled**2, 0))).any():
            return None
        weights[0] += self.offset
        return weights.T if intercept else np.column_stack([np.zeros(len(self.offset)), weights.T])
