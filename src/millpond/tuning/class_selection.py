"""From a classifier's open options to trained readouts: explore with small reservoirs, then settle at full size."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from millpond.descriptions.options import Range, check_among, check_count, check_number, is_auto
from millpond.descriptions.recipe import Recipe
from millpond.descriptions.search import Search
from millpond.drawing.weights import total_units
from millpond.errors import DivergenceError
from millpond.runtime import cluster, progress
from millpond.runtime.threads import blas_threads, in_threads
from millpond.training.classification import ClassReadout, Examples, train_classes
from millpond.training.fitting import require_room
from millpond.training.pooling import count_slots
from millpond.training.representation import Representation
from millpond.training.task import Task
from millpond.tuning.class_validator import ClassValidator, Verdict, View
from millpond.tuning.folds import as_validation
from millpond.tuning.proposals import Proposer
from millpond.tuning.search import BATCH, count_evaluations, count_initial
from millpond.tuning.selection import MAX_MEMBERS, needs_validation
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
    on_evaluation: Callable[[float], None]
    trials: list[dict[str, Any]]

    def _evaluate(self, stage: str, candidates: list[tuple[dict[str, Any], list[View]]]) -> list[list[Verdict]]:
        final, jobs = stage == "final", max(1, self.jobs // len(candidates))
        shrinks = not (final or any("units" in name for name in self.space.users))
        size = Size(
            self.units if final else min(self.units, _SEARCH_UNITS), 2 * _SEARCH_UNITS if shrinks else math.inf, 0
        )

        def one(candidate: tuple[dict[str, Any], list[View]]) -> list[Verdict]:
            verdicts = self.validators[final].evaluate(sized(self.space.recipe(candidate[0]), size), candidate[1], jobs)
            self.on_evaluation(1)
            return verdicts

        with blas_threads(jobs):
            results = in_threads(one, candidates, self.jobs)
        for (values, _), verdicts in zip(candidates, results, strict=True):
            best = min(verdicts, key=lambda verdict: verdict.score)
            settings = {"units": total_units(best.recipe.reservoir), **values, **best.view.options}
            ridge = best.recipe.readout.ridge if math.isfinite(best.score) else math.nan
            self.trials.append(
                {"seed": best.recipe.random_state, "stage": stage, **settings, "ridge": ridge, "score": best.score}
            )
        return results

    def _explore(self, deadline: float) -> list[tuple[dict[str, Any], list[Verdict]]]:
        dimensions = list(self.space.dimensions.values())
        proposer = Proposer(dimensions, self.space.template.random_state)
        budget = count_evaluations(self.search, len(dimensions))
        points = proposer.design(self.search.design, count_initial(self.search, len(dimensions)))
        initial, tried = len(points), list[tuple[dict[str, Any], list[Verdict]]]()
        while len(tried) < len(points) and (not tried or time.monotonic() < deadline):
            values = [
                self.space.values(point) for point in points[len(tried) :][: BATCH if deadline < math.inf else None]
            ]
            verdicts = self._evaluate("design" if len(tried) < initial else "bayes", [(v, self.views) for v in values])
            tried += zip(values, verdicts, strict=True)
            if len(points) == len(tried) < budget:
                scores = np.array([min(each.score for each in verdicts) for _, verdicts in tried])
                with blas_threads(1):
                    points = np.vstack([points, proposer.propose(points, scores, min(BATCH, budget - len(tried)))])
        return tried

    def run(self) -> Verdict:
        seconds = math.inf if self.search.seconds is None else check_number("seconds", self.search.seconds, above=True)
        deadline = time.monotonic() + seconds
        finalists: list[tuple[dict[str, Any], list[View]]] = [({}, self.views)]
        if self.space.dimensions:
            tried = sorted(self._explore(deadline), key=lambda pair: min(each.score for each in pair[1]))
            finalists = [
                (values, self.views) for values, _ in tried[: _FINALISTS if time.monotonic() < deadline else 1]
            ]
        verdicts = [verdict for own in self._evaluate("final", finalists) for verdict in own]
        best = min(verdicts, key=lambda verdict: verdict.score)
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
    seeds = check_count("seeds", search.seeds, high=MAX_MEMBERS)
    ensemble = check_count("ensemble", ensemble, high=MAX_MEMBERS)
    combine = check_among("combine", search.combine, ("best", "mean"))
    channels, units = task.wiring.n_given, _auto_units(examples, views)
    space, selection = _space(recipe, channels), ClassSelection([], temperature)
    require_room(space.middle())
    if needs_validation(recipe, search) or len(views) > 1 or is_auto(temperature):
        samples = _STEP_SAMPLES if examples.per_step else _SEQUENCE_SAMPLES
        validation = as_validation(search.validation)
        validators = [ClassValidator(task, examples, validation, recipe.washout, *sample) for sample in samples]
        total = seeds * (count_evaluations(search, len(space.dimensions)) + _FINALISTS)
        with progress.stage("Searching", total) as advance:
            report, own_jobs = (progress.ignore, 1) if seeds > 1 and cluster.current() else (advance, jobs)

            def search_seed(index: int) -> tuple[Verdict, list[dict[str, Any]]]:
                own = _space(replace(recipe, random_state=recipe.random_state + index * ensemble), channels)
                whole = _ClassSearch(own, views, search, validators, units, own_jobs, report, [])
                return whole.run(), whole.trials

            results = cluster.spread(search_seed, range(seeds), 1)
        verdicts, selection.trials = [each for each, _ in results], [trial for _, own in results for trial in own]
        kept = verdicts if combine == "mean" else [min(verdicts, key=lambda verdict: verdict.score)]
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
