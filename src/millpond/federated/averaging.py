"""FedAvg (McMahan et al. 2017): rounds of local gradient steps on the ridge objective, averaged by row count.

An owner's gradient follows from its own statistics, so each runs its reservoir once. The steps are taken in centred
columns, which leaves the optimum where it is, as the intercept is free, and takes far fewer rounds.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.descriptions.options import check_count, check_number, is_auto
from millpond.errors import DivergenceError
from millpond.federated.agreement import Contribution
from millpond.federated.merging import Pool, scaled
from millpond.runtime.progress import checkpoint
from millpond.runtime.threads import interruptible
from millpond.training.fitting import choose_ridge
from millpond.training.ridge import solve
from millpond.training.statistics import Factor
from millpond.tuning.space import is_open

_E_FOLDINGS = 10  # By which the rounds shrink the slowest error, at the automatic ridge.
_SETTLED = 1e-15


class _Owners:
    """Each owner's mean squared error on some outputs of one network, as a quadratic in the centred weights."""

    def __init__(self, pool: Pool, network: int, whole: Factor) -> None:
        self.outputs, self.first = whole.outputs, int(pool.intercept)
        scales = pool.scales[network]
        self.scales = 1.0 if scales is None else scales
        self.means = whole.triangle[0] / self.scales / whole.triangle[0, 0] if self.first else 0 * whole.triangle[0]
        self.means[0] = 0.0
        self.start = solve(pool.totals[network], math.inf, pool.intercept)[self.outputs, 1 - self.first :].T
        factors = [_part(scaled(owner.statistics[network], scales).factors(), self.outputs) for owner in pool.owners]
        factors = [factor for factor in factors if factor.triangle.any()]
        rows = np.array([factor.triangle[0, 0] ** 2 if self.first else factor.rows for factor in factors])
        centred = [factor.triangle - np.outer(factor.triangle[:, 0], self.means) for factor in factors]
        self.rows, self.shares = rows.sum(), rows / rows.sum()
        self.grams = np.array([interruptible(np.matmul)(each.T, each) for each in centred]) / rows[:, None, None]
        self.moments = np.array([each.T @ factor.projected for each, factor in zip(centred, factors, strict=True)])
        self.moments /= rows[:, None, None]
        self.curvatures = interruptible(np.linalg.eigvalsh)(self.grams)[:, -1]

    def curvature(self, local_steps: int) -> float:
        """A bound on the objective's: one averaged step is a step on the pooled one, and more must suit each owner."""
        return float(self.shares @ self.curvatures if local_steps == 1 else self.curvatures.max())

    def train(self, ridge: float, rounds: int, local_steps: int, learning_rate: float) -> Floats:
        """The weights (outputs, 1 + features)."""
        penalty = (ridge / self.rows * (np.arange(len(self.means)) >= self.first))[:, None]
        weights, step = self.start, learning_rate / (self.curvature(local_steps) + ridge / self.rows)
        for _ in range(rounds):
            checkpoint()
            local = weights
            for _ in range(local_steps):
                local = local - step * (self.grams @ local - self.moments + penalty * local)
            weights, before = np.tensordot(self.shares, local, 1), weights
            if not np.abs(weights).max() < 1e200:
                raise DivergenceError("FedAvg diverged. Lower the learning_rate; up to 1 is safe.")
            if (np.abs(weights - before) <= _SETTLED * np.abs(weights[self.first :]).max(axis=0)).all():
                break
        weights[0] -= self.means @ weights
        return np.pad(weights.T / self.scales, ((0, 0), (1 - self.first, 0)))


def _part(factors: list[Factor], outputs: Ints) -> Factor:
    return next(factor for factor in factors if outputs[0] in factor.outputs).part(outputs)


def fedavg(
    contributions: Sequence[Contribution],
    *,
    rounds: int = 1000,
    local_steps: int = 1,
    learning_rate: float = 1.0,
    ridge: Any = None,
) -> Any:
    """The fitted estimator after FedAvg, with each contribution standing for its owner.

    `learning_rate` is relative to the inverse of the objective's largest curvature. `ridge` replaces the agreed one;
    one that is left open is the smallest that these rounds can converge on.
    """
    rounds, local_steps = check_count("rounds", rounds), check_count("local_steps", local_steps)
    learning_rate, pool = check_number("learning_rate", learning_rate, above=True), Pool(contributions)
    if ridge is None:
        ridge = "auto" if is_open(agreed := pool.first.recipe.readout.ridge) else agreed
    weights = np.empty((len(pool.totals), *pool.first.weights.shape[1:]))
    with pool.threads():
        for network, total in enumerate(pool.totals):
            for whole in total.factors():
                owners = _Owners(pool, network, whole)
                if is_auto(ridge):
                    ridge = _E_FOLDINGS * owners.rows * owners.curvature(local_steps) / (rounds * local_steps)
                ridge = check_number("FedAvg's ridge", choose_ridge(ridge))
                weights[network, whole.outputs] = owners.train(ridge, rounds, local_steps, learning_rate)
    return pool.model(ridge, np.split(weights, len(pool.blank.model_.members)))
