"""Exact federation: merge the owners' statistics, choose the ridge from them, and solve once."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.options import Choice, Range, is_auto
from millpond.estimators.classifier import ESNClassifier
from millpond.estimators.forecaster import ESNForecaster
from millpond.estimators.regressor import ESNRegressor
from millpond.federated.agreement import Agreement, Contribution, checked
from millpond.federated.blanks import fitted_as
from millpond.federated.free_runs import stay_in_range
from millpond.federated.starting import with_damped_start
from millpond.runtime.forks import cached_property
from millpond.runtime.threads import count_jobs, interruptible, solver_threads
from millpond.training.classification import column_scales
from millpond.training.fitting import choose_ridge, solve_networks
from millpond.training.ridge import RidgePath, solve
from millpond.training.statistics import Statistics, merged
from millpond.tuning.space import is_open

_FOLDS = 5
_LARGEST_FOLD = 0.8  # Of all rows. Beyond it, the other owners say too little about the pooled fit.
_DECADES = np.arange(-28, 3.0)  # Of the ridge per row.
_CLASS_DECADES = np.arange(-7, 2.1, 0.5)
_VALUES_IN_A_RANGE = 12
_LEAST_TEMPERATURE = 0.02


def scaled(statistics: Statistics, scales: Floats | None) -> Statistics:
    """A classifier's ridge acts on standardised columns."""
    whole = statistics.complete
    return statistics if scales is None else Statistics(replace(whole, triangle=whole.triangle / scales))


def _squared_errors(statistics: Statistics, weights: Floats) -> Floats:
    """(ridges, outputs): the sum over the rows behind the statistics, for weights (ridges, outputs, columns)."""
    errors = np.zeros(weights.shape[:2])
    for factor in statistics.factors():
        own = weights[:, factor.outputs, -len(factor.triangle) :]
        errors[:, factor.outputs] = ((own @ factor.triangle.T - factor.projected.T) ** 2).sum(axis=2) + factor.residual
    return errors


class Pool:
    """Checked contributions, merged for each network of each member."""

    def __init__(self, contributions: Sequence[Contribution], agreement: Agreement | None = None) -> None:
        self.owners = checked(contributions, agreement)
        self.agreement = self.owners[0].agreement
        self.blank, self.first = self.agreement.blank, self.agreement.blank.model_.members[0]
        self.classifies, self.intercept = isinstance(self.blank, ESNClassifier), self.first.recipe.readout.intercept
        with self.threads():
            self.totals = [merged(list(own)) for own in zip(*(each.statistics for each in self.owners), strict=True)]
        if not 0 < self.mass < math.inf:
            raise ValueError("The owners' rows have no usable weight.")
        self.scales: list[Any] = [column_scales(total) if self.classifies else None for total in self.totals]

    def threads(self) -> Any:
        return solver_threads(self.first.weights.shape[2], count_jobs(self.blank.n_jobs))

    @cached_property
    def mass(self) -> float:
        """The rows of one network, counted by their weight."""
        factors = self.totals[0].factors()
        return max(factor.triangle[0, 0] ** 2 if self.intercept else factor.rows for factor in factors)

    def ridges(self, ridge: Any) -> list[float]:
        """The candidates, largest first."""
        if is_auto(ridge):
            ridge = (
                10.0 ** (round(math.log10(self.mass)) + (_CLASS_DECADES if self.classifies else _DECADES))
            ).tolist()
        elif isinstance(ridge, Range):
            ridge = [replace(ridge, log=ridge.low > 0).at(at) for at in np.linspace(0, 1, _VALUES_IN_A_RANGE)]
        return sorted(map(choose_ridge, (ridge if isinstance(ridge, Choice) else Choice(ridge)).options), reverse=True)

    def stable(self, ridges: list[float]) -> list[float]:
        """Those at which a forecaster's closed loop stays in range, which one-step errors do not show."""
        with self.threads():
            paths = (RidgePath(total, self.intercept) for total in self.totals[: len(self.first.weights)])
            readouts = np.stack([path.weights(ridges) for path in paths], axis=1)
        return list(itertools.compress(ridges, stay_in_range(self.blank.model_, readouts))) or ridges

    def _folds(self) -> list[list[Contribution]]:
        """Whole owners, dealt into folds of about equal size; or none, if one fold would hold nearly all rows."""
        folds: list[list[Contribution]] = [[] for _ in range(min(_FOLDS, len(self.owners)))]
        sizes = np.zeros(len(folds))
        for owner in self.owners:
            folds[sizes.argmin()].append(owner)
            sizes[sizes.argmin()] += owner.rows
        return folds if sizes.max() <= _LARGEST_FOLD * sizes.sum() else []

    def held_out_errors(self, ridges: list[float]) -> Floats:
        """(ridges, outputs): the first member's squared error per row, on owners that it was not trained on."""
        folds, errors = self._folds(), []
        for network, scales in enumerate(self.scales[: len(self.first.weights)]):
            parts = [scaled(merged([owner.statistics[network] for owner in fold]), scales) for fold in folds]
            rests = [merged(parts[:index] + parts[index + 1 :]) for index in range(len(parts))]
            if not (parts and all(factor.triangle[0, 0] for rest in rests for factor in rest.factors())):
                errors.append(self._generalised_errors(scaled(self.totals[network], scales), ridges))
                continue
            paths = (RidgePath(rest, self.intercept).weights(ridges) for rest in rests)
            errors.append(np.sum(list(map(_squared_errors, parts, paths)), axis=0))
        return np.hstack(errors) / self.mass

    def _generalised_errors(self, total: Statistics, ridges: list[float]) -> Floats:
        """Generalised cross-validation (Golub, Heath & Wahba 1979), which holds no owner out."""
        errors, first = _squared_errors(total, RidgePath(total, self.intercept).weights(ridges)), int(self.intercept)
        for factor in total.factors():
            squares = interruptible(np.linalg.svdvals)(factor.triangle[first:, first:]) ** 2
            used = first + (squares / np.maximum(squares + np.array(ridges)[:, None], 1e-300)).sum(axis=1)
            free = 1 - used / factor.rows
            # Next to interpolation both parts of the ratio vanish, and it means nothing.
            errors[:, factor.outputs] *= np.where(free > 0.05, np.maximum(free, 0.05) ** -2, 1e100)[:, None]
            errors[:, factor.outputs] += 1e100 * (free <= 0.05)[:, None]
        return errors

    def choose(self, ridges: list[float]) -> tuple[float, float]:
        """The ridge with the least held-out error, and that error. A tie goes to the larger."""
        with self.threads():
            errors = self.held_out_errors([*ridges, math.inf])
        if self.classifies:
            losses = errors[:-1].sum(axis=1)
        else:
            losses = np.sqrt((errors[:-1] / np.where(errors[-1] > 0, errors[-1], np.inf)).mean(axis=1))
        return ridges[losses.argmin()], float(losses.min())

    def solved(self, ridge: float) -> list[Floats]:
        """Each member's weights."""
        members, count = self.blank.model_.members, len(self.first.weights)
        with self.threads():
            if self.classifies:
                pairs = zip(self.totals, self.scales, strict=True)
                return [(solve(scaled(total, scales), ridge) / scales)[None] for total, scales in pairs]
            own = [self.totals[index * count : (index + 1) * count] for index in range(len(members))]
            return [solve_networks(self.first.circuit, totals, ridge, self.intercept) for totals in own]

    def model(self, ridge: float, readouts: list[Floats], score: float | None = None) -> Any:
        """The estimator with these weights."""
        blank, fitted = self.blank, self.blank.model_
        members = [
            replace(member, weights=weights, recipe=member.recipe.with_ridge(ridge))
            for member, weights in zip(fitted.members, readouts, strict=True)
        ]
        if isinstance(blank, ESNRegressor) and blank._starts_softly(blank._recipe()):
            with self.threads():
                members = [
                    with_damped_start(member, total, self.mass, self.agreement.moments)
                    for member, total in zip(members, self.totals, strict=True)
                ]
        if self.classifies and is_auto(blank.temperature):
            # For Gaussian classes of one covariance, this turns least-squares scores into the true probabilities.
            error = self.choose([ridge])[1] if score is None else score
            fitted = replace(
                fitted, temperature=np.clip(error / (len(fitted.classes) - 1), _LEAST_TEMPERATURE, 1).item()
            )
        return fitted_as(blank, replace(fitted, members=tuple(members)), score)


def merge(contributions: Sequence[Contribution], *, ridge: Any = None, agreement: Agreement | None = None) -> Any:
    """The fitted estimator that the owners' pooled data would give. The order of the contributions does not matter.

    `ridge` replaces the agreed one; it is a number, or "auto", a `Range` or a list to choose from. If `agreement` is
    given, the contributions must have been made under it.
    """
    pool = Pool(contributions, agreement)
    ridge = pool.first.recipe.readout.ridge if ridge is None else ridge
    if not is_open(ridge):
        ridge = choose_ridge(ridge)
        return pool.model(ridge, pool.solved(ridge))
    ridges = pool.ridges(ridge)
    if is_auto(ridge) and isinstance(pool.blank, ESNForecaster):
        ridges = pool.stable(ridges)
    ridge, score = pool.choose(ridges)
    return pool.model(ridge, pool.solved(ridge), score)
