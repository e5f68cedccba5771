"""One evaluation of a candidate: one pass over the data, one factorisation per fold, and every ridge from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.descriptions.options import is_auto
from millpond.descriptions.recipe import Recipe
from millpond.descriptions.search import Validation
from millpond.errors import DivergenceError
from millpond.network import NOWHERE, Circuit
from millpond.runtime.threads import solver_threads
from millpond.training.fitting import choose_ridge, solve_networks
from millpond.training.ridge import RidgePath
from millpond.training.rows import UNUSED
from millpond.training.statistics import merged
from millpond.training.task import Task
from millpond.tuning.folds import Fold, place_folds
from millpond.tuning.scoring import HeldOut
from millpond.tuning.space import listed_ridges
from millpond.tuning.stability import FreeRun, runs_freely

# Of the ridge per row. Exact data is forgiving over many decades at the low end; noisy data is not at the high end.
_COARSE_DECADES = np.array([-30, -26, -22, -18, -14, -11, -8, -6, -4, -2, 0])
_REFINEMENTS = 2
_FEW_RIDGES = 8  # Up to this many, damping the triangle for each costs less than decomposing it.
_STANDARD_ERRORS = 2.5
_STABILITY_TRIES = 8


def _listed(ridge: Any) -> list[float] | None:
    """The values that the user allows, or None for "auto"."""
    return None if is_auto(ridge) else [choose_ridge(value) for value in listed_ridges(ridge)]


@dataclass(frozen=True, eq=False)
class Outcome:
    """A candidate at its best ridge. Lower scores are better."""

    recipe: Recipe
    score: float
    stable: bool = False
    gain: float = 0.0  # In decades of error, over the better of the mean and the last value.
    lucky: bool = False  # Whether it beats an infinite ridge by no more than chance might.
    larger_ridges: tuple[float, ...] = ()  # To fall back on, best first.

    @property
    def rank(self) -> tuple[bool, float]:
        return not self.stable, self.score


def _is_clear(gains: Floats) -> bool:
    """Whether the mean gain stands well above its standard error, as it must when many candidates compete."""
    return len(gains) < 2 or bool(gains.mean() > _STANDARD_ERRORS * gains.std(ddof=1) / math.sqrt(len(gains)))


def _label_rows(rows: int, trainings: list[tuple[range, ...]]) -> tuple[Ints, list[Ints]]:
    """Give rows one label if the same folds train on them. Also returns the labels that each fold trains on."""
    edges = np.unique([0, rows, *(edge for spans in trainings for span in spans for edge in (span.start, span.stop))])
    member = np.zeros((len(edges) - 1, len(trainings)), bool)
    for fold, spans in enumerate(trainings):
        for first, stop in np.searchsorted(edges, [[span.start, span.stop] for span in spans]):
            member[first:stop, fold] = True
    used = member.any(axis=1)
    kinds, inverse = np.unique(member[used], axis=0, return_inverse=True)
    labels = np.full(len(member), UNUSED, np.int16)
    labels[used] = inverse.ravel()
    return np.repeat(labels, np.diff(edges)), [np.flatnonzero(column) for column in kinds.T]


def folds_of(task: Task, validation: Validation, washout: int, drifting: bool = False) -> list[Fold]:
    drifting = drifting or bool((task.wiring.bases != NOWHERE).any())
    return place_folds(task.record.lengths, washout, validation, forecasting=task.forecasting, drifting=drifting)


class Validator:
    """Fixed folds on a task, against which candidates are compared."""

    def __init__(
        self, task: Task, validation: Validation, washout: int, free_run: FreeRun | None, drifting: bool = False
    ) -> None:
        self.task, self.washout, self.free_run = task, washout, free_run
        self.folds = folds_of(task, validation, washout, drifting)
        by_training: dict[tuple[range, ...], list[range]] = {}
        for fold in self.folds:
            by_training.setdefault(fold.train, []).extend(fold.runs)
        self.labels, self.labels_by_fold = _label_rows(len(task.record), list(by_training))
        self.held_out = [HeldOut(task, spans, washout, validation.metric) for spans in by_training.values()]
        if not any(len(held_out.starts) for held_out in self.held_out):
            raise ValueError("Too few targets to validate on: all those in the held-out rows are missing.")

    def __getstate__(self) -> dict[str, Any]:
        """It comes back from a cluster's worker with its folds and settings, and without the rows."""
        return {name: value for name, value in vars(self).items() if name not in ("task", "labels", "held_out")}

    def evaluate(self, recipe: Recipe, jobs: int = 1) -> Outcome:
        try:
            return self._evaluate(recipe, jobs)
        except (DivergenceError, np.linalg.LinAlgError):
            return Outcome(recipe, math.inf)

    def _evaluate(self, recipe: Recipe, jobs: int) -> Outcome:
        circuit = self.task.circuit(recipe)
        readouts = self._solvers(recipe, circuit, jobs)
        scorers = [held_out.scorer(circuit, jobs) for held_out in self.held_out]
        by_ridge: dict[float, Floats] = {}

        def score(ridges: list[float]) -> list[float]:
            """Score more ridges, and return all so far, best first. A tie goes to the larger."""
            scores = np.hstack([scorer(solver(ridges)) for scorer, solver in zip(scorers, readouts, strict=True)])
            by_ridge.update(zip(ridges, scores, strict=True))
            return sorted(by_ridge, key=lambda ridge: (by_ridge[ridge].mean(), -ridge))

        with solver_threads(circuit.features, jobs):
            ranked = self._rank_ridges(recipe.readout.ridge, circuit, score)
            best, stable, gain = self._first_stable(circuit, ranked, readouts[-1], jobs)
            lucky = (
                self.task.forecasting and math.inf in by_ridge and not _is_clear(by_ridge[math.inf] - by_ridge[best])
            )
            if lucky and best < math.inf:
                # Memory of a few steps hardly shows in long runs, and shows plainly over many single steps.
                pairs = zip(self.held_out, readouts, strict=True)
                lucky = not _is_clear(
                    np.hstack([each.one_step_gains(circuit, solver([best, math.inf]), jobs) for each, solver in pairs])
                )
        larger = tuple(ridge for ridge in ranked if ridge > best)
        return Outcome(recipe.with_ridge(best), float(by_ridge[best].mean()), stable, gain, lucky, larger)

    def _solvers(self, recipe: Recipe, circuit: Circuit, jobs: int) -> list[Callable[[list[float]], Floats]]:
        """For each fold, a function from ridges to readouts."""
        regression = self.task.regression(recipe, circuit, self.labels)
        by_label, intercept = regression.statistics(jobs), regression.intercept
        listed = _listed(recipe.readout.ridge)

        def solver(labels: Ints) -> Callable[[list[float]], Floats]:
            statistics = [
                merged([by_label[label][network] for label in labels]) for network in range(len(circuit.networks))
            ]
            if listed is not None and len(listed) <= _FEW_RIDGES:
                solved = {ridge: solve_networks(circuit, statistics, ridge, intercept) for ridge in listed}
                return lambda ridges: np.array([solved[ridge] for ridge in ridges])
            paths, naive = (
                [RidgePath(each, intercept) for each in statistics],
                solve_networks(circuit, statistics, math.inf, intercept),
            )

            def readouts(ridges: list[float]) -> Floats:
                weights = np.stack([path.weights(ridges) for path in paths], axis=1)
                weights[np.isinf(ridges)] = naive
                return weights

            return readouts

        with solver_threads(circuit.features, jobs):
            return [solver(labels) for labels in self.labels_by_fold]

    def _rank_ridges(self, ridge: Any, circuit: Circuit, score: Callable[[list[float]], list[float]]) -> list[float]:
        if (listed := _listed(ridge)) is not None:
            return score(listed)
        rows = np.count_nonzero(self.labels != UNUSED) * circuit.wiring.lanes / len(circuit.networks)
        ranked = score([*(10.0 ** (round(math.log10(rows)) + _COARSE_DECADES)).tolist(), math.inf])
        for _ in range(_REFINEMENTS):
            finite = [round(math.log10(ridge)) for ridge in ranked if ridge < math.inf]
            below = max((decade for decade in finite if decade < finite[0]), default=finite[0] - 2)
            above = min((decade for decade in finite if decade > finite[0]), default=finite[0] + 2)
            if between := {(below + finite[0]) // 2, (above + finite[0] + 1) // 2} - set(finite):
                ranked = score([10.0**decade for decade in sorted(between)])
        return ranked

    def _first_stable(
        self, circuit: Circuit, ranked: list[float], readouts: Callable[[list[float]], Floats], jobs: int
    ) -> tuple[float, bool, float]:
        """The best ridge that passes a free run, whether one did, and the gain over naive forecasts."""
        gain = self.held_out[-1].gain_over_naive(circuit, readouts(ranked[:1]), jobs) if self.task.forecasting else 0.0
        for ridge in ranked[:_STABILITY_TRIES]:
            if runs_freely(self.task, circuit, readouts([ridge])[0], self.washout, self.free_run, gain, jobs):
                return ridge, True, gain
        return ranked[0], False, gain
