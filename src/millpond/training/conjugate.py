"""The ridge solution by conjugate gradients, in memory that grows with the features and not with their square.

A reservoir's states have a few large singular values and a long tail. A randomised Nyström sketch of the large ones
preconditions the iteration (Frangella, Tropp & Udell 2023).
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from millpond.arrays import Floats
from millpond.runtime import progress
from millpond.runtime.memory import fits, require_memory
from millpond.runtime.threads import blas_threads, interruptible
from millpond.training.rows import Regression, RowBlock

_SKETCH = 1000
_KEPT_BYTES = 2**30  # Rows up to this size are kept; beyond it, each iteration runs the reservoir again.
_ITERATIONS = 2000
_TOLERANCE = 1e-3  # Of the residual, on the predictions.

_Term = Callable[[int, Floats, Floats], Floats]
_Part = tuple[int, Floats, Floats]  # A network, and some of its features and targets.


class _Rows:
    """Sums over the centred, weighted rows in which some `outputs` have targets. Networks are the first axis."""

    def __init__(self, regression: Regression, outputs: slice, jobs: int) -> None:
        self.regression, self.outputs, self.jobs = regression, outputs, jobs
        self.networks, self.size = len(regression.circuit.networks), regression.circuit.features
        self.kept: list[_Part] | None = None
        sums = self._summed(lambda blocks: ((block.network, self._column_sums(block)) for block in blocks))
        if not sums[:, 0].all():
            raise ValueError(f"Output {outputs.start} has no target to train on: all are missing or have no weight.")
        means = sums[:, 1:] / sums[:, :1] * regression.intercept
        self.feature_means, self.target_means = means[:, : self.size], means[:, self.size :]
        size = 8 * self.networks * regression.rows_per_network * self.size
        if size <= _KEPT_BYTES and fits(2 * size):
            shares = regression.reduce(lambda blocks: list(map(self._centred, blocks)), jobs)
            self.kept = [part for share in shares for part in share]

    def _columns(self, block: RowBlock) -> tuple[Floats, Floats, Floats]:
        """The features, targets and weights. A row whose target is missing has no weight."""
        targets = block.targets[:, self.outputs]
        weights = ~np.isnan(targets[:, 0]) * (1.0 if block.weights is None else block.weights)
        return block.features[:, -self.size :], np.nan_to_num(targets), weights

    def _column_sums(self, block: RowBlock) -> Floats:
        features, targets, weights = self._columns(block)
        return np.concatenate([[weights.sum()], weights @ features, weights @ targets])

    def _centred(self, block: RowBlock) -> _Part:
        features, targets, weights = self._columns(block)
        rows, roots = features - self.feature_means[block.network], np.sqrt(weights)[:, None]
        rows *= roots
        return block.network, rows, (targets - self.target_means[block.network]) * roots

    def _by_network(self, terms: Iterable[tuple[int, Floats]]) -> Floats:
        sums = np.zeros(())
        for network, term in terms:
            progress.checkpoint()
            sums = sums if sums.ndim else np.zeros((self.networks, *term.shape))
            sums[network] += term
        return sums

    def _summed(self, terms: Callable[[Iterator[RowBlock]], Iterable[tuple[int, Floats]]]) -> Floats:
        return np.asarray(sum(self.regression.reduce(lambda blocks: self._by_network(terms(blocks)), self.jobs)))

    def total(self, term: _Term) -> Floats:
        """The sum of term(network, features, targets) over the blocks."""
        if self.kept is not None:
            return self._by_network((part[0], term(*part)) for part in self.kept)
        return self._summed(lambda blocks: ((part[0], term(*part)) for part in map(self._centred, blocks)))

    def gram_times(self, vectors: Floats) -> Floats:
        return self.total(lambda network, rows, _: rows.T @ (rows @ vectors[network]))


@interruptible
def _nystrom(probes: Floats, sketch: Floats) -> tuple[Floats, Floats]:
    """The leading eigenvectors and eigenvalues of matrices whose products with `probes` are `sketch`."""
    shift = np.finfo(float).eps * np.sqrt(len(probes)) * np.linalg.norm(sketch, axis=(1, 2), keepdims=True)
    shift += np.finfo(float).tiny
    sketch += shift * probes
    lower = np.linalg.cholesky(probes.T @ sketch)
    basis, values, _ = np.linalg.svd(np.linalg.solve(lower, sketch.mT).mT, full_matrices=False)
    return basis, np.maximum(values[..., None] ** 2 - shift, 0)


def _preconditioner(rows: _Rows, ridge: float) -> tuple[Callable[[Floats], Floats], Floats]:
    """An approximate inverse of the Gram matrix plus the ridge, and how much it may understate the true inverse."""
    probes = np.random.default_rng(0).normal(size=(rows.size, _sketch_width(rows.regression)))
    probes = interruptible(np.linalg.qr)(probes)[0]
    basis, values = _nystrom(probes, rows.gram_times(np.broadcast_to(probes, (rows.networks, *probes.shape))))
    least = values[:, -1:] + ridge
    gains = 1 / (values + ridge) - 1 / least
    return lambda vectors: basis @ (gains * (basis.mT @ vectors)) + vectors / least, least / ridge


def _sketch_width(regression: Regression) -> int:
    return min(_SKETCH, regression.circuit.features, regression.rows_per_network + 10)


def _dots(first: Floats, second: Floats) -> Floats:
    return np.einsum("nij,nij->nj", first, second)[:, None]


def _solve(rows: _Rows, ridge: float) -> Floats:
    precondition, understated = _preconditioner(rows, ridge)
    gradient = rows.total(lambda _, features, targets: features.T @ targets)
    squares = rows.total(lambda _, __, targets: (targets**2).sum(axis=0, keepdims=True))
    slopes, direction, previous = np.zeros_like(gradient), np.zeros_like(gradient), np.ones_like(squares)
    objective = squares.copy()
    for _ in range(_ITERATIONS):
        step = precondition(gradient)
        progress_made = _dots(gradient, step)
        # The left side bounds the squared error of the predictions.
        going = understated * progress_made > _TOLERANCE**2 * np.maximum(objective, 1e-14 * squares)
        if not going.any():
            constant = rows.target_means[:, None] - rows.feature_means[:, None] @ slopes
            return np.concatenate([constant, slopes], axis=1).mT
        direction = step + direction * np.divide(progress_made, previous, out=np.zeros_like(previous), where=going)
        image = rows.gram_times(direction) + ridge * direction
        length = np.divide(progress_made, _dots(direction, image), out=np.zeros_like(previous), where=going)
        slopes, gradient, previous = slopes + length * direction, gradient - length * image, progress_made
        objective -= length * progress_made
    raise ValueError(
        f"Conjugate gradients did not converge in {_ITERATIONS} iterations with ridge {ridge:g}. Raise the ridge."
    )


def solve_by_conjugate_gradients(regression: Regression, ridge: float, jobs: int) -> Floats:
    """The weights (networks, outputs, 1 + features). Where targets are missing, each output is solved alone."""
    if not 0 < ridge < np.inf:
        raise ValueError('solver="cg" needs a finite ridge above 0.')
    values = len(regression.circuit.networks) * regression.size * (_sketch_width(regression) + regression.outputs)
    require_memory(8.0 * 8 * values, "The solver", "Use fewer units.")
    step = 1 if regression.record.has_gaps else regression.outputs
    groups = [slice(first, first + step) for first in range(0, regression.outputs, step)]
    with blas_threads(jobs), progress.watching(progress.ignore):
        return np.concatenate([_solve(_Rows(regression, outputs, jobs), ridge) for outputs in groups], axis=1)
