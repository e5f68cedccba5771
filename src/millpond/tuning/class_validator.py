"""One evaluation of a classifier's reservoir: one pass over the data serves every representation and ridge."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from millpond.arrays import Ints
from millpond.descriptions.options import check_among, check_count, check_number, is_auto
from millpond.descriptions.recipe import Recipe
from millpond.descriptions.search import Validation
from millpond.engine.record import rows_of
from millpond.errors import DivergenceError
from millpond.runtime.threads import solver_threads
from millpond.training.classification import Examples, all_rows, standardise
from millpond.training.representation import Representation
from millpond.training.task import Task
from millpond.tuning import class_scores
from millpond.tuning.space import listed_ridges

_RIDGE_DECADES = np.arange(-5, 2.1, 0.5)  # Of the ridge over the mean eigenvalue of the rows' Gram matrix.
_FOLDS, _STRETCHES_PER_FOLD = 5, 4
_STRETCH = 2000  # Steps. A longer sequence with a label per step is sampled in pieces of this length.
_LEAST_SEQUENCES = 100


@dataclass(frozen=True)
class View:
    """A representation, before there is a circuit."""

    pools: tuple[str, ...]
    bidirectional: bool

    @property
    def options(self) -> dict[str, Any]:
        return {"representation": "+".join(self.pools) or "auto", "bidirectional": self.bidirectional}


@dataclass(frozen=True, eq=False)
class Verdict:
    """A reservoir at its best view and ridge. Lower scores are better."""

    recipe: Recipe
    view: View
    score: float = math.inf
    temperature: float = 1.0


def _spread_by_class(codes: Ints, count: int) -> Ints:
    """About `count` increasing positions, with each class in proportion and a rare one not left out."""
    picks = []
    for code in np.unique(codes):
        own = np.flatnonzero(codes == code)
        size = min(len(own), max(round(count * len(own) / len(codes)), 3))
        picks.append(own[np.linspace(0, len(own) - 1, size).round().astype(int)])
    return np.sort(np.concatenate(picks))


def _shortened(examples: Examples, steps: float) -> Examples:
    """Stretches of about `steps` steps in all, for a label per step."""
    record = examples.record
    if len(record) <= steps:
        return examples
    starts = rows_of(0 * record.lengths, -(-record.lengths // _STRETCH)) * _STRETCH
    starts += np.repeat(record.bounds[:-1], -(-record.lengths // _STRETCH))
    stops = np.r_[starts[1:], len(record)]
    used = np.add.reduceat(examples.weights, starts) > 0
    starts, stops = starts[used], stops[used]
    kept = _spread_by_class(examples.codes[stops - 1], math.ceil(steps / (stops - starts).mean()))
    rows = rows_of(starts[kept], stops[kept])
    excerpt = record.excerpt(starts[kept], stops[kept])
    return replace(examples, record=excerpt, codes=examples.codes[rows], weights=examples.weights[rows])


def _folds_of_steps(sequences: Ints, folds: int) -> Ints:
    """Whole sequences if there are enough, shuffled because classes often come in turn; otherwise stretches."""
    found, places = np.unique(sequences, return_inverse=True)
    if len(found) >= 2 * folds:
        return np.random.default_rng(0).permutation(len(found))[places] % folds
    stretches = min(folds * _STRETCHES_PER_FOLD, len(sequences))
    return np.arange(len(sequences)) * stretches // len(sequences) % folds


class ClassValidator:
    """At most about `size` rows from about `steps` steps, and their folds, against which candidates are compared."""

    def __init__(
        self, task: Task, examples: Examples, validation: Validation, washout: int, size: int, steps: float
    ) -> None:
        self.task, self.washout, self.metric = task, washout, validation.metric
        if not callable(self.metric):
            check_among("A classifier's metric", self.metric, class_scores.METRICS)
        check_among("A classifier's validation strategy", validation.strategy, ("auto", "k_fold"))
        if not (is_auto(validation.length) and is_auto(validation.step) and validation.train_length is None):
            raise ValueError("A classifier's Validation takes strategy, folds and metric; leave the others out.")
        examples = (_shortened(examples, steps) if examples.per_step else examples).after(washout)
        record, usable = examples.record, np.flatnonzero(examples.weights)
        if len(usable) < 2:
            raise ValueError(f"Too few examples to choose settings from: {len(usable)} have weight after the washout.")
        if not examples.per_step:
            size = int(min(size, max(steps / record.lengths.mean(), _LEAST_SEQUENCES)))
        chosen = usable[_spread_by_class(examples.codes[usable], size)]
        self.targets, self.weights, codes = (
            examples.indicators(chosen),
            examples.weights[chosen],
            examples.codes[chosen],
        )
        folds = _FOLDS if is_auto(validation.folds) else check_count("folds", validation.folds, 2)
        self.folds: Ints | None = None
        if examples.per_step:
            # Neighbouring steps are alike, so a row stands for those that were skipped.
            self.record, self.rows, self.weights = record, chosen, self.weights * len(usable) / len(chosen)
            self.folds = _folds_of_steps(record.sequence_of(chosen), folds)
        else:
            self.record = record.excerpt(record.bounds[chosen], record.bounds[chosen + 1])
            self.rows = np.arange(len(chosen))
            if validation.strategy == "k_fold" or not is_auto(validation.folds):
                self.folds = np.argsort(np.argsort(codes, kind="stable")) % folds

    def evaluate(self, recipe: Recipe, views: list[View], jobs: int = 1) -> list[Verdict]:
        """A verdict for each view."""
        circuit = self.task.circuit(recipe)
        pools = tuple(dict.fromkeys(pool for view in views for pool in view.pools))
        whole = Representation(circuit, pools, any(view.bidirectional for view in views), self.washout)
        try:
            with np.errstate(over="raise", invalid="raise"), solver_threads(min(len(self.rows), whole.width), jobs):
                rows = all_rows(whole, self.record, self.rows, jobs)
                verdicts = []
                for view in views:
                    own = Representation(circuit, view.pools, view.bidirectional).columns_in(whole)
                    verdicts.append(self._judge(recipe, view, rows.take(own, axis=1)))
                return verdicts
        except (DivergenceError, FloatingPointError, np.linalg.LinAlgError):
            return [Verdict(recipe, view) for view in views]

    def _judge(self, recipe: Recipe, view: View, rows: Any) -> Verdict:
        standardise(rows, self.weights)
        ridges = sorted(self._ridges(recipe.readout.ridge, rows.shape), reverse=True)  # A tie goes to the larger.
        if self.folds is None:
            scores = class_scores.leave_one_out(rows, self.targets, self.weights, ridges)
        else:
            scores = class_scores.leave_folds_out(rows, self.targets, self.weights, ridges, self.folds)
        losses = [class_scores.loss(self.metric, each, self.targets, self.weights) for each in scores]
        best = int(np.argmin(losses))
        temperature = class_scores.temperature(scores[best], self.targets, self.weights)
        return Verdict(recipe.with_ridge(ridges[best]), view, losses[best], temperature)

    def _ridges(self, ridge: Any, shape: tuple[int, int]) -> list[float]:
        if is_auto(ridge):
            return (self.weights.mean() * max(shape) * 10**_RIDGE_DECADES).tolist()
        return [check_number("ridge", value) for value in listed_ridges(ridge)]
