"""What a readout remembers between pieces of data, under each way of learning.

A rule is never changed. An online rule is `opened` into a copy that the kernels change, which is then `closed` into
the next rule. Its `weights` are (outputs, columns), with the intercept first if there is one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from millpond.arrays import Floats
from millpond.descriptions.online import OnlineReadout
from millpond.descriptions.options import check_number
from millpond.engine.program import aligned_zeros
from millpond.engine.terms import padded
from millpond.errors import DivergenceError
from millpond.kernels.tiles import TILE
from millpond.runtime.memory import require_memory
from millpond.runtime.threads import solver_threads
from millpond.storage.tree import storable
from millpond.training.rows import TOO_MANY_FEATURES, Regression, RowBlock
from millpond.training.statistics import Statistics, merged

_BATCH = 8


class Work(NamedTuple):
    """An online rule as `kernels.learning` takes it."""

    values: Floats  # Each factor as panels of (size, TILE); for LMS, the weights as one panel of whole tiles.
    pivots: Floats
    penalties: Floats  # LMS has none.
    batch: Floats  # Each row is followed by the guess at it, three numbers for each rotation, and two more.
    settings: Floats

    @classmethod
    def blank(cls, shape: tuple[int, ...], size: int, columns: int, readout: OnlineReadout) -> "Work":
        values, batch = (
            aligned_zeros(math.prod(own), float).reshape(own) for own in (shape, (_BATCH, 5 * padded(columns) + TILE))
        )
        return cls(values, np.zeros((0, 0)), np.zeros(0), batch, np.array([*settings_of(readout), size], float))


def settings_of(readout: OnlineReadout) -> list[float]:
    """The first of a `Work`'s settings, which may change between samples."""
    return [readout.forgetting, readout.ridge, readout.learning_rate, readout.normalized, bool(readout.intercept)]


@storable
@dataclass(frozen=True, eq=False)
class Sums:
    """The statistics of every row so far, for each network."""

    statistics: list[Statistics]

    def after(self, regression: Regression, jobs: int) -> "Sums":
        with np.errstate(over="ignore", invalid="ignore"):
            sums = self._with_rows(regression, jobs)
            factors = [factor for each in sums.statistics for factor in (each.complete, *each.incomplete)]
            if not all(
                np.isfinite(np.vdot(each.triangle.T, each.triangle.T) + each.residual.sum()) for each in factors
            ):
                raise DivergenceError("These rows lie so far from the earlier ones that their features overflow.")
        return sums

    def _with_rows(self, regression: Regression, jobs: int) -> "Sums":
        if regression.rows_per_network > 2 * regression.size:
            added = regression.statistics(jobs)[0]
            with solver_threads(regression.size, jobs):
                return Sums([merged(list(pair)) for pair in zip(self.statistics, added, strict=True)])
        statistics = [merged([each]) for each in self.statistics]

        def add(blocks: Iterator[RowBlock]) -> None:
            for block in blocks:
                statistics[block.network].add(block.features, block.targets, block.weights)

        regression.reduce(add, 1)  # Merging two factors costs more than a few rows do.
        return Sums(statistics)


@storable
@dataclass(frozen=True, eq=False)
class RecursiveLeastSquares:
    """Exponentially weighted ridge regression, as a QR factor R = √pivots (I + U).

    The textbook form updates the inverse of RᵀR, which loses its definiteness to rounding and, with forgetting, grows
    without bound while the input is constant. Here nothing is inverted, and the ridge is restored each time that it
    has been half forgotten, so the factor stays regular whatever the input does.

    The outputs share one factor, or have one each.
    """

    factors: Floats  # Each is [U | QᵀY / √pivots], with the penalty's rows folded in.
    pivots: Floats
    penalties: Floats  # What is left of the ridge in each.

    @classmethod
    def empty(cls, size: int, outputs: int, readout: OnlineReadout) -> "RecursiveLeastSquares":
        require_memory(40.0 * size**2, f"Recursive least squares on {size:,} features", "Use fewer units, or LMS.")
        ridge = check_number("The ridge of an OnlineReadout", readout.ridge, above=True)
        pivots = np.where(np.arange(size) < bool(readout.intercept), 0.0, ridge)
        return cls(np.zeros((1, size, size + outputs)), pivots[None], np.array([ridge]))

    @property
    def shape(self) -> tuple[int, int]:
        groups, size, width = self.factors.shape
        return groups * (width - size), size

    @property
    def weights(self) -> Floats:
        size = self.shape[1]
        solved = (linalg.solve_triangular(each[:, :size], each[:, size:], unit_diagonal=True) for each in self.factors)
        return np.vstack([weights.T for weights in solved])

    def with_weights(self, weights: Floats) -> "RecursiveLeastSquares":
        upper = self.factors[..., : self.shape[1]]
        columns = weights.reshape(len(upper), -1, self.shape[1]).swapaxes(1, 2)
        return replace(self, factors=np.concatenate([upper, columns + upper @ columns], axis=2))

    def for_targets(self, targets: Floats) -> "RecursiveLeastSquares":
        """With a factor for each output, if they miss different rows."""
        (outputs, size), missing = self.shape, np.isnan(targets)
        if len(self.factors) > 1 or (missing == missing[:, :1]).all():
            return self
        require_memory(24.0 * outputs * size**2, "A factor for each output with gaps", TOO_MANY_FEATURES)
        factors = np.array([self.factors[0].take([*range(size), size + i], 1) for i in range(outputs)])
        return RecursiveLeastSquares(factors, self.pivots.repeat(outputs, 0), self.penalties.repeat(outputs))

    def opened(self, readout: OnlineReadout) -> Work:
        groups, size, width = self.factors.shape
        work = Work.blank((groups * padded(width) // TILE, size, TILE), size, width, readout)
        for panel, columns in _panels(work, self.factors):
            panel[:] = columns
        return work._replace(pivots=self.pivots.copy(), penalties=self.penalties.copy())

    def closed(self, work: Work) -> "RecursiveLeastSquares":
        factors = np.zeros(self.factors.shape)
        for panel, columns in _panels(work, factors):
            columns[:] = panel
        return RecursiveLeastSquares(np.triu(factors, 1), work.pivots.copy(), work.penalties.copy())


def _panels(work: Work, factors: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Each panel down to the diagonal, and the same part of the factors."""
    for index, panel in enumerate(work.values.reshape(len(factors), -1, *work.values.shape[1:]).swapaxes(0, 1)):
        columns = factors[:, : (index + 1) * TILE, index * TILE : (index + 1) * TILE]
        yield panel[:, : columns.shape[1], : columns.shape[2]], columns


@storable
@dataclass(frozen=True, eq=False)
class LeastMeanSquares:
    weights: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.weights), self.weights.shape[-1]

    def with_weights(self, weights: Floats) -> "LeastMeanSquares":
        return LeastMeanSquares(weights.copy())

    def for_targets(self, targets: Floats) -> "LeastMeanSquares":
        return self

    def opened(self, readout: OnlineReadout) -> Work:
        outputs, size = self.shape
        work = Work.blank((1, outputs, padded(size)), size, size, readout)
        work.values[0, :, :size] = self.weights
        return work

    def closed(self, work: Work) -> "LeastMeanSquares":
        return LeastMeanSquares(work.values[0, :, : self.shape[1]].copy())
