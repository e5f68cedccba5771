"""One seed's search: explore on a reduced problem, then let the finalists meet at full size."""

import functools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from millpond.descriptions.options import check_count, check_flag, check_number, is_auto
from millpond.descriptions.recipe import Recipe
from millpond.descriptions.search import Search
from millpond.drawing.weights import total_units
from millpond.runtime.threads import blas_threads, in_threads
from millpond.training.task import Task
from millpond.tuning.folds import as_validation
from millpond.tuning.proposals import Proposer
from millpond.tuning.sizes import Size, final_size, sampled, search_size, sized
from millpond.tuning.space import Space
from millpond.tuning.validator import Outcome, Validator

BATCH = 2  # Fixed, so that the number of cores does not change which points are tried.
_FINALISTS = 4
_FINALS_COST = 4e10  # Rows times units squared, for all finalists together.
_NOISE_LEVELS = (1e-3, 3e-2)


def count_evaluations(search: Search, dimensions: int) -> int:
    """The budget of one seed's search. With a limit in seconds alone, time ends it."""
    if not is_auto(search.evaluations):
        return check_count("evaluations", search.evaluations)
    return 500 if search.seconds is not None else min(12 * dimensions, 60)


def count_initial(search: Search, dimensions: int) -> int:
    budget = count_evaluations(search, dimensions)
    usual = min(-(-budget // 2), 4 * (dimensions + 1))
    return usual if is_auto(search.initial) else min(check_count("initial", search.initial), budget)


@dataclass
class SeedSearch:
    task: Task
    template: Recipe
    search: Search
    washout: int
    jobs: int
    on_evaluation: Callable[[float], None]
    trials: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.space = Space(self.template, len(self.task.wiring.roles))
        self.validation = as_validation(self.search.validation)
        self._validator = functools.cache(self._make_validator)
        seconds = self.search.seconds
        self.deadline = time.monotonic() + (
            math.inf if seconds is None else check_number("seconds", seconds, above=True)
        )

    def _make_validator(self, steps: float) -> Validator:
        task = sampled(self.task, Size(0, 0, steps), self.washout)
        return Validator(task, self.validation, self.washout, check_flag("stability", self.search.stability))

    def _sizes(self, recipe: Recipe) -> tuple[Size, Size]:
        """For the search and for the finals. A named strategy is carried out on the problem as it is."""
        reduced, full = search_size(self.task), final_size(self.task, recipe)
        if self.validation.strategy == "auto":
            return reduced, full
        return (Size(full.units, math.inf, math.inf),) * 2

    def _evaluate(self, stage: str, candidates: list[tuple[dict[str, Any], Recipe, Size]]) -> list[Outcome]:
        """Score candidates side by side. Each outcome's recipe has the size that the final model would."""
        validators = [self._validator(size.steps) for _, _, size in candidates]
        jobs = max(1, self.jobs // len(candidates))

        def one(index: int) -> tuple[Outcome, int]:
            _, recipe, size = candidates[index]
            tried = sized(recipe, size)
            outcome = validators[index].evaluate(tried, jobs)
            self.on_evaluation(1)
            whole = sized(recipe, replace(size, most_units=math.inf))
            return replace(outcome, recipe=replace(outcome.recipe, reservoir=whole.reservoir)), total_units(
                tried.reservoir
            )

        with blas_threads(jobs):
            results = in_threads(one, range(len(candidates)), self.jobs)
        for (values, recipe, _), (outcome, units) in zip(candidates, results, strict=True):
            ridge = outcome.recipe.readout.ridge if math.isfinite(outcome.score) else math.nan
            settings = {"units": units, "noise": recipe.noise, **values, "ridge": ridge}
            self.trials.append(
                {
                    "seed": recipe.random_state,
                    "stage": stage,
                    **settings,
                    "score": outcome.score,
                    "stable": outcome.stable,
                }
            )
        return [outcome for outcome, _ in results]

    def explore(self) -> list[tuple[dict[str, Any], Outcome]]:
        """The values tried and their outcomes, best first."""
        dimensions = list(self.space.dimensions.values())
        proposer, budget = (
            Proposer(dimensions, self.template.random_state),
            count_evaluations(self.search, len(dimensions)),
        )
        waiting = proposer.design(self.search.design, count_initial(self.search, len(dimensions)))
        points, initial = waiting[:0], len(waiting)
        tried: list[tuple[dict[str, Any], Outcome]] = []
        while len(waiting) and (not tried or time.monotonic() < self.deadline):
            count = len(waiting) if self.deadline == math.inf else BATCH
            values = [self.space.values(point) for point in waiting[:count]]
            recipes = [self.space.recipe(each) for each in values]
            candidates = [(each, recipe, self._sizes(recipe)[0]) for each, recipe in zip(values, recipes, strict=True)]
            tried += zip(values, self._evaluate("design" if len(tried) < initial else "bayes", candidates), strict=True)
            points, waiting = np.vstack([points, waiting[:count]]), waiting[count:]
            if not len(waiting) and len(tried) < budget:
                ranks = np.argsort(sorted(range(len(tried)), key=lambda index: tried[index][1].rank))
                with blas_threads(1):
                    waiting = proposer.propose(points, ranks.astype(float), min(BATCH, budget - len(tried)))
        return sorted(tried, key=lambda pair: pair[1].rank)

    def run(self) -> tuple[list[Outcome], Validator]:
        """The finalists, best first, and the folds that they were scored on."""
        explored = self.explore() if self.space.dimensions else []
        entrants = [(values, self.space.recipe(values)) for values, _ in explored[:_FINALISTS]] or [
            ({}, self.space.recipe({}))
        ]
        reduced, full = self._sizes(entrants[0][1])
        validator = self._validator(full.steps)
        if explored and reduced == full:
            return [outcome for _, outcome in explored[:_FINALISTS]], validator
        if explored and is_auto(self.template.noise) and self.task.forecasting and time.monotonic() < self.deadline:
            values, recipe = entrants[0]
            noisy = [replace(recipe, noise=level) for level in _NOISE_LEVELS]
            outcomes = self._evaluate("noise", [(values, each, reduced) for each in noisy])
            entrants[:0] = [
                (values, each)
                for each, outcome in sorted(zip(noisy, outcomes, strict=True), key=lambda pair: pair[1].rank)
                if outcome.rank < explored[0][1].rank
            ]
        cost = (
            len(validator.task.record)
            * self.task.wiring.lanes
            * total_units(sized(entrants[0][1], full).reservoir) ** 2
        )
        affordable = np.clip(_FINALS_COST // max(cost, 1), BATCH, _FINALISTS) if time.monotonic() < self.deadline else 1
        candidates = [(values, recipe, full) for values, recipe in entrants[: int(affordable)]]
        if self.space.chooses_units and reduced.units < full.units:
            candidates.append((*entrants[0], replace(full, units=reduced.units)))
        return sorted(self._evaluate("final", candidates), key=lambda outcome: outcome.rank), validator
