"""What a readout remembers between pieces of data, under each way of learning.

A rule is changed in place; callers that must not lose anything work on a `copy`. Its `weights` are
(outputs, columns), with the intercept first if there is one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from millpond.arrays import Floats, Ints
from millpond.descriptions.online import OnlineReadout
from millpond.descriptions.options import check_count, check_number
from millpond.network import require_numbers
from millpond.runtime.memory import require_memory
from millpond.runtime.threads import solver_threads
from millpond.storage.tree import storable
from millpond.training.rows import TOO_MANY_FEATURES, UNUSED, Regression, RowBlock
from millpond.training.rule_kernels import descend, rotate_in
from millpond.training.statistics import Factor, Statistics, merged


@storable
@dataclass(eq=False)
class Sums:
    """The statistics of every row so far, for each network."""

    statistics: list[Statistics]

    def copy(self) -> "Sums":
        return Sums([merged([each]) for each in self.statistics])

    def learn_all(self, regression: Regression, readout: Any, jobs: int) -> None:
        if regression.rows_per_network > 2 * regression.size:
            added = regression.statistics(jobs)[0]
            with solver_threads(regression.size, jobs):
                for own, more in zip(self.statistics, added, strict=True):
                    own.absorb(more)
            return

        def add(blocks: Iterator[RowBlock]) -> None:
            for block in blocks:
                self.statistics[block.network].add(block.features, block.targets, block.weights)

        regression.reduce(add, 1)  # Merging two factors costs more than a few rows do.


@storable
@dataclass(eq=False)
class RecursiveLeastSquares:
    """Exponentially weighted ridge regression for outputs that have targets in the same rows, as a QR factor.

    The textbook form updates the inverse of RᵀR, which loses its definiteness to rounding and, with forgetting, grows
    without bound while the input is constant. Here nothing is inverted, and the ridge is restored each time that it
    has been half forgotten, so the factor stays regular whatever the input does.
    """

    outputs: Ints
    factor: Floats  # [R | QᵀY], with the penalty's rows folded in.
    weights: Floats
    intercept: bool
    penalty: float  # What is left of the ridge.
    rows: int = 0

    def __post_init__(self) -> None:
        size = len(self.factor)
        require_numbers(self.factor, (size, size + len(self.outputs)), "online readout")
        require_numbers(self.weights, (len(self.outputs), size), "online readout")
        check_count("rows", self.rows, 0)

    @classmethod
    def empty(cls, size: int, outputs: int, readout: OnlineReadout) -> "RecursiveLeastSquares":
        require_memory(40.0 * size**2, f"Recursive least squares on {size:,} features", "Use fewer units, or LMS.")
        ridge = check_number("The ridge of an OnlineReadout", readout.ridge, above=True)
        factor = np.eye(size, size + outputs) * math.sqrt(ridge)
        factor[0, 0] *= not readout.intercept
        return cls(np.arange(outputs), factor, np.zeros((outputs, size)), bool(readout.intercept), ridge)

    def copy(self) -> "RecursiveLeastSquares":
        twin = object.__new__(type(self))  # The constructor's checks would take longer than learning a row.
        vars(twin).update(vars(self), factor=self.factor.copy(), weights=self.weights.copy())
        return twin

    def per_output(self) -> list["RecursiveLeastSquares"]:
        size = len(self.factor)
        require_memory(16.0 * len(self.outputs) * size**2, "A factor for each output with gaps", TOO_MANY_FEATURES)
        return [
            replace(self, outputs=self.outputs[[i]], factor=self.factor.take([*range(size), size + i], 1), weights=w)
            for i, w in enumerate(self.weights[:, None].copy())
        ]

    def set_weights(self, weights: Floats) -> None:
        size = len(self.factor)
        self.weights[:], self.factor[:, size:] = weights, self.factor[:, :size] @ weights.T

    def learn(self, features: Floats, targets: Floats, weight: float, readout: OnlineReadout) -> None:
        if not math.isnan(targets[0]):
            rotate_in(self.factor, self.weights, features, targets, math.sqrt(weight), math.sqrt(readout.forgetting))
            if shortfall := self._age(1, readout):
                self._fold(1.0, shortfall, None, 1)

    def learn_all(self, regression: Regression, readout: OnlineReadout, jobs: int) -> None:
        """The same as `learn` on each row, at the speed of matrix products."""
        record = regression.record
        used = (regression.labels != UNUSED) & ~np.isnan(record.targets[:, 0])
        rows, weights = int(used.sum()), record.weights
        if readout.forgetting < 1:
            weights = float(readout.forgetting) ** (rows - np.cumsum(used)) * (1.0 if weights is None else weights)
        added = replace(regression, record=record.weighted(weights)).statistics(jobs)[0][0].complete
        self._fold(math.sqrt(readout.forgetting) ** rows, self._age(rows, readout), added, jobs)

    def _age(self, rows: int, readout: OnlineReadout) -> float:
        """Count rows, and return the penalty to add. It depends on the count alone, not on how the rows are cut."""
        self.rows += rows
        if readout.forgetting == 1:
            return 0.0
        left = self.penalty * readout.forgetting**rows
        since = self.rows % max(1, int(math.log(0.5) / math.log(readout.forgetting)))
        self.penalty = max(left, readout.ridge * readout.forgetting**since) if since < rows else left
        return self.penalty - left

    def _fold(self, decay: float, penalty: float, added: Factor | None, jobs: int) -> None:
        size, count = self.weights.shape[::-1]
        scaled = decay * self.factor
        whole = Factor(np.arange(count), scaled[:, :size], scaled[:, size:], np.zeros(count), 1)
        with solver_threads(size, jobs):
            if added is not None:
                whole.absorb(added)
            if penalty:
                roots = np.where(np.arange(size) < self.intercept, 0.0, math.sqrt(penalty))
                whole.add(np.diag(roots), np.zeros((size, count)), triangular=True)
            first = int(whole.triangle[0, 0] == 0)  # The intercept, before any row has had weight.
            solved = linalg.solve_triangular(whole.triangle[first:, first:], whole.projected[first:])
        self.factor[:, :size], self.factor[:, size:] = whole.triangle, whole.projected
        self.weights[:, first:] = solved.T


@storable
@dataclass(eq=False)
class LeastMeanSquares:
    outputs: Ints
    weights: Floats

    def __post_init__(self) -> None:
        require_numbers(self.weights, (len(self.outputs), self.weights.shape[-1]), "online readout")

    def copy(self) -> "LeastMeanSquares":
        return replace(self, weights=self.weights.copy())

    def set_weights(self, weights: Floats) -> None:
        self.weights[:] = weights

    def learn(self, features: Floats, targets: Floats, weight: float, readout: OnlineReadout) -> None:
        self._descend(features[None], targets[None], np.array([weight]), readout)

    def learn_all(self, regression: Regression, readout: OnlineReadout, jobs: int) -> None:
        def learn(blocks: Iterator[RowBlock]) -> None:
            for block in blocks:
                weights = np.ones(len(block.rows)) if block.weights is None else block.weights
                self._descend(np.array(block.features), np.array(block.targets, order="C"), weights, readout)

        regression.reduce(learn, 1)

    def _descend(self, rows: Floats, targets: Floats, weights: Floats, readout: OnlineReadout) -> None:
        # A weight cannot push a normalised step past fitting its row exactly, which would make it unstable.
        ceiling = max(1.0, readout.learning_rate) if readout.normalized else math.inf
        descend(self.weights, rows, targets, np.minimum(readout.learning_rate * weights, ceiling), readout.normalized)
