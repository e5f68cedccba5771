"""The ridge solution by conjugate gradients, in memory that grows with the features and not with their square.

A reservoir's states have a few large singular values and a long tail. A randomised Nyström sketch of the large ones
preconditions the iteration (Frangella, Tropp & Udell 2023).
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg

from millpond.arrays import Floats
from millpond.runtime import progress
from millpond.runtime.memory import fits, require_memory
from millpond.runtime.threads import blas_threads
from millpond.training.rows import Regression, RowBlock

_SKETCH = 1000
_KEPT_BYTES = 2**30  # Rows up to this size are kept; beyond it, each iteration runs the reservoir again.
_ITERATIONS = 2000
_TOLERANCE = 1e-3  # Of the residual, on the predictions.

_Term = Callable[[Floats, Floats], Floats]


class _Rows:
    """Sums over the centred, weighted rows of a regression with one network."""

    def __init__(self, regression: Regression, jobs: int) -> None:
        self.regression, self.jobs, self.first = regression, jobs, int(regression.intercept)
        self.means = np.zeros(regression.size + regression.outputs)
        if regression.intercept:
            sums = sum(regression.reduce(lambda blocks: sum(map(self._column_sums, blocks)), jobs))
            self.means = sums / sums[0]  # type: ignore[index]
        size = 8 * regression.rows_per_network * regression.size
        self.kept = None
        if size <= _KEPT_BYTES and fits(2 * size):
            self.kept = [
                pair
                for part in regression.reduce(lambda blocks: list(map(self._centred, blocks)), jobs)
                for pair in part
            ]

    @staticmethod
    def _column_sums(block: RowBlock) -> Floats:
        weights = np.ones(len(block.rows)) if block.weights is None else block.weights
        return np.concatenate([weights @ block.features, weights @ block.targets])

    def _centred(self, block: RowBlock) -> tuple[Floats, Floats]:
        size, roots = self.regression.size, 1.0 if block.weights is None else np.sqrt(block.weights)[:, None]
        rows = block.features[:, self.first :] - self.means[self.first : size]
        rows *= roots
        return rows, (block.targets - self.means[size:]) * roots

    def total(self, term: _Term) -> Floats:
        """The sum of term(features, targets) over the blocks."""
        progress.checkpoint()
        if self.kept is not None:
            return np.asarray(sum(term(*pair) for pair in self.kept))

        def work(blocks: Iterator[RowBlock]) -> Floats:
            return np.asarray(sum(term(*self._centred(block)) for block in blocks))

        return np.asarray(sum(self.regression.reduce(work, self.jobs)))

    def gram_times(self, vectors: Floats) -> Floats:
        return self.total(lambda rows, _: rows.T @ (rows @ vectors))


def _preconditioner(rows: _Rows, size: int, ridge: float) -> tuple[Callable[[Floats], Floats], float]:
    """An approximate inverse of the Gram matrix plus the ridge, and how much it may understate the true inverse."""
    probes = np.random.default_rng(0).normal(size=(size, min(_SKETCH, size, rows.regression.rows_per_network + 10)))
    probes = linalg.qr(probes, mode="economic", overwrite_a=True)[0]
    sketch = rows.gram_times(probes)
    shift = np.finfo(float).eps * np.sqrt(size) * linalg.norm(sketch) + np.finfo(float).tiny
    sketch += shift * probes
    lower = linalg.cholesky(probes.T @ sketch, lower=True)
    basis, values, _ = linalg.svd(linalg.solve_triangular(lower, sketch.T, lower=True).T, full_matrices=False)
    values = np.maximum(values**2 - shift, 0) + ridge
    return (
        lambda vectors: basis @ ((1 / values - 1 / values[-1])[:, None] * (basis.T @ vectors)) + vectors / values[-1],
        values[-1] / ridge,
    )


def _solve_one(regression: Regression, ridge: float, jobs: int) -> Floats:
    rows, size = _Rows(regression, jobs), regression.circuit.features
    precondition, understated = _preconditioner(rows, size, ridge)
    slopes = np.zeros((size, regression.outputs))
    gradient = rows.total(lambda features, targets: features.T @ targets)
    squares = rows.total(lambda _, targets: (targets**2).sum(axis=0))
    direction, previous = np.zeros_like(slopes), np.ones(regression.outputs)
    objective = squares.copy()
    for _ in range(_ITERATIONS):
        step = precondition(gradient)
        progress_made = np.einsum("ij,ij->j", gradient, step)
        # The left side bounds the squared error of the predictions.
        going = understated * progress_made > _TOLERANCE**2 * np.maximum(objective, 1e-14 * squares)
        if not going.any():
            constant = rows.means[regression.size :] - rows.means[rows.first : regression.size] @ slopes
            return np.column_stack([constant, slopes.T])
        direction = step + direction * np.divide(progress_made, previous, out=np.zeros_like(previous), where=going)
        image = rows.gram_times(direction) + ridge * direction
        length = np.divide(
            progress_made, np.einsum("ij,ij->j", direction, image), out=np.zeros_like(previous), where=going
        )
        slopes, gradient, previous = slopes + length * direction, gradient - length * image, progress_made
        objective -= length * progress_made
    raise ValueError(
        f"Conjugate gradients did not converge in {_ITERATIONS} iterations with ridge {ridge:g}. Raise the ridge."
    )


def solve_by_conjugate_gradients(regression: Regression, ridge: float, jobs: int) -> Floats:
    """The weights (1, outputs, 1 + features)."""
    if len(regression.circuit.networks) > 1 or regression.record.has_gaps or not 0 < ridge < np.inf:
        raise ValueError('solver="cg" needs a finite ridge above 0, no missing targets and no independent patches.')
    require_memory(8.0 * 6 * regression.size * min(_SKETCH, regression.size), "The solver", "Use fewer units.")
    with blas_threads(jobs), progress.watching(progress.ignore):
        return _solve_one(regression, ridge, jobs)[None]
