"""From a classifier's open options to trained readouts: explore with small reservoirs, then settle at full size."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.options import Range, check_number, is_auto
from millpond.descriptions.recipe import Recipe
from millpond.descriptions.search import Search
from millpond.drawing.weights import total_units
from millpond.errors import DivergenceError
from millpond.training.classification import ClassReadout, Examples, train_classes
from millpond.training.fitting import require_room
from millpond.training.pooling import count_slots
from millpond.training.representation import Representation
from millpond.training.task import Task
from millpond.tuning.class_validator import ClassValidator, Verdict, View
from millpond.tuning.exploration import (
    Exploration,
    Report,
    check_search,
    count_evaluations,
    for_each_seed,
    side_by_side,
)
from millpond.tuning.folds import as_validation
from millpond.tuning.selection import needs_validation
from millpond.tuning.sizes import Size, sized
from millpond.tuning.space import Space

_SEARCH_UNITS, _FINAL_UNITS, _STEP_UNITS, _LEAST_UNITS = 128, 1024, 512, 32
_LEAST_FEATURES, _MOST_FEATURES = 400, 6500
_FIT_COST = 4e10  # Rows times features squared: some seconds.
_FINALISTS = 2
# The most rows and steps that validation looks at, in the search and in the finals.
_SEQUENCE_SAMPLES = ((300, 100_000), (1000, 1_000_000))
_STEP_SAMPLES = ((3000, 30_000), (6000, 100_000))


@dataclass
class ClassSelection:
    members: list[ClassReadout]
    temperature: float
    score: float | None = None
    trials: list[dict[str, Any]] = field(default_factory=list)


def _auto_units(examples: Examples, views: list[View]) -> int:
    """As many as keep the widest view's readout affordable."""
    channels = examples.record.given.shape[1]
    slots = max(
        (1 + view.bidirectional) * max(sum(count_slots(each, channels) for each in view.pools), 1) for view in views
    )
    features = min(_MOST_FEATURES, max(math.sqrt(_FIT_COST / len(examples.codes)), _LEAST_FEATURES))
    most = _STEP_UNITS if examples.per_step else _FINAL_UNITS
    return int(np.clip(features / slots // _LEAST_UNITS * _LEAST_UNITS, _LEAST_UNITS, most))


def _space(recipe: Recipe, channels: int) -> Space:
    """Classes are told apart by strongly driven reservoirs with some memory, unlike forecasts."""
    space, spread = Space(recipe, channels), math.sqrt(channels)
    own = {"spectral_radius": Range(0.3, 1.4), "input_scaling": Range(0.1 / spread, 6 / spread, log=True)}
    space.dimensions |= {name: each for name, each in own.items() if name in space.dimensions}
    return space


@dataclass
class _ClassSearch:
    space: Space
    views: list[View]
    search: Search
    validators: list[ClassValidator]  # For the search and for the finals.
    units: int
    jobs: int
    report: Report
    trials: list[dict[str, Any]] = field(default_factory=list)
    seen: list[Verdict] = field(default_factory=list)  # Of every view at every point.

    def _evaluate(self, stage: str, points: Floats) -> list[Verdict]:
        """Each point's verdict at its best view."""
        final = stage == "final"
        shrinks = not (final or self.space.compares_sizes)
        size = Size(
            self.units if final else min(self.units, _SEARCH_UNITS), 2 * _SEARCH_UNITS if shrinks else math.inf, 0
        )

        def one(point: Floats, jobs: int) -> Verdict:
            verdicts = self.validators[final].evaluate(sized(self.space.recipe_at(point), size), self.views, jobs)
            self.seen.extend(verdicts)
            return min(verdicts, key=lambda verdict: verdict.score)

        verdicts = side_by_side(one, list(points), self.report, self.jobs)
        for point, best in zip(points, verdicts, strict=True):
            settings = {"units": total_units(best.recipe.reservoir), **self.space.values(point), **best.view.options}
            ridge = best.recipe.readout.ridge if math.isfinite(best.score) else math.nan
            self.trials.append(
                {"seed": best.recipe.random_state, "stage": stage, **settings, "ridge": ridge, "score": best.score}
            )
        return verdicts

    def _keep_best_views(self) -> None:
        """Each view costs a decomposition at every point."""
        best = {view: min(each.score for each in self.seen if each.view == view) for view in self.views}
        self.views = sorted(best, key=best.__getitem__)[:_FINALISTS]

    def run(self) -> Verdict:
        finalists = np.zeros((1, 0))
        if self.space.dimensions:
            exploration = Exploration(self.space, self.search, self._evaluate, lambda verdict: verdict.score)
            exploration.try_design()
            self._keep_best_views()
            exploration.try_proposals()
            finalists = np.array(
                [point for point, _ in exploration.tried[: _FINALISTS if exploration.has_time() else 1]]
            )
        best = min(self._evaluate("final", finalists), key=lambda verdict: verdict.score)
        if not math.isfinite(best.score):
            raise DivergenceError("Every candidate diverged. Lower the spectral radius or the input scaling.")
        return best


def select_classes(
    task: Task,
    examples: Examples,
    recipe: Recipe,
    views: list[View],
    temperature: Any,
    search: Search,
    ensemble: int,
    jobs: int,
) -> ClassSelection:
    """Choose what is open, and train `ensemble` networks that differ only in their seed."""
    check_search(search, ensemble)
    channels, units = task.wiring.n_given, _auto_units(examples, views)
    space, selection = _space(recipe, channels), ClassSelection([], temperature)
    require_room(space.middle())
    if needs_validation(recipe, search) or len(views) > 1 or is_auto(temperature):
        samples = _STEP_SAMPLES if examples.per_step else _SEQUENCE_SAMPLES
        validation = as_validation(search.validation)
        validators = [ClassValidator(task, examples, validation, recipe.washout, *sample) for sample in samples]
        evaluations = count_evaluations(search, len(space.dimensions)) + _FINALISTS

        def search_seed(own: Recipe, report: Report, jobs: int) -> tuple[Verdict, list[dict[str, Any]]]:
            whole = _ClassSearch(_space(own, channels), views, search, validators, units, jobs, report)
            return whole.run(), whole.trials

        results = for_each_seed(search_seed, recipe, search.seeds, ensemble, evaluations, jobs)
        verdicts, selection.trials = [each for each, _ in results], [trial for _, own in results for trial in own]
        kept = verdicts if search.combine == "mean" else [min(verdicts, key=lambda verdict: verdict.score)]
        selection.score = float(np.mean([verdict.score for verdict in kept]))
        if is_auto(temperature):
            selection.temperature = float(np.mean([verdict.temperature for verdict in kept]))
    else:
        kept = [Verdict(space.middle().with_ridge(check_number("ridge", recipe.readout.ridge)), views[0])]
    for verdict in kept:
        for index in range(ensemble):
            own_recipe = replace(verdict.recipe, random_state=verdict.recipe.random_state + index)
            view = verdict.view
            representation = Representation(task.circuit(own_recipe), view.pools, view.bidirectional, recipe.washout)
            selection.members.append(train_classes(representation, examples, own_recipe, jobs))
    return selection
