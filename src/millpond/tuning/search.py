"""One seed's search: explore on a reduced problem, then let the finalists meet at full size."""

import functools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.options import check_count, check_flag, check_number, is_auto
from millpond.descriptions.recipe import Recipe
from millpond.descriptions.search import Search
from millpond.drawing.weights import total_units
from millpond.runtime.threads import blas_threads, in_threads
from millpond.training.task import Task
from millpond.tuning.folds import as_validation
from millpond.tuning.proposals import Proposer
from millpond.tuning.sizes import Size, final_size, sampled, search_size, sized
from millpond.tuning.space import LATE_DIMENSIONS, Space
from millpond.tuning.stability import LONG, SHORT, FreeRun
from millpond.tuning.validator import Outcome, Validator

BATCH = 2  # Fixed, so that the number of cores does not change which points are tried.
_FINALISTS = 4
_APART = 0.1  # The least distance between finalists in the unit cube, so that they do not all fail alike.
_FINALS_COST = 4e10  # Rows times units squared, for all finalists together.
_EXACT_GAIN = 3.0  # With errors this many decades below the naive forecast's, the data counts as exact.


def count_evaluations(search: Search, dimensions: int) -> int:
    """The budget of one seed's search. With a limit in seconds alone, time ends it."""
    if not is_auto(search.evaluations):
        return check_count("evaluations", search.evaluations)
    return 500 if search.seconds is not None else min(12 * dimensions, 60)


def count_initial(search: Search, dimensions: int) -> int:
    budget = count_evaluations(search, dimensions)
    usual = min(-(-budget // 2), 4 * (dimensions + 1))
    return usual if is_auto(search.initial) else min(check_count("initial", search.initial), budget)


@dataclass(frozen=True, eq=False)
class Trial:
    point: Floats
    recipe: Recipe  # As it entered, with the size and the ridge still open.
    outcome: Outcome


def _ranked(trials: list[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: trial.outcome.rank)


def _spread_out(trials: list[Trial]) -> list[Trial]:
    """The best trials that are not next to a better one."""
    kept: list[Trial] = []
    for trial in _ranked(trials):
        if all(np.linalg.norm(trial.point - better.point) >= _APART for better in kept):
            kept.append(trial)
    return kept[:_FINALISTS]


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
        seconds = math.inf if self.search.seconds is None else check_number("seconds", self.search.seconds, above=True)
        self.deadline = time.monotonic() + seconds

    def _make_validator(self, steps: float, free_run: FreeRun) -> Validator:
        checked = check_flag("stability", self.search.stability)
        task = sampled(self.task, steps, self.washout)
        return Validator(task, self.validation, self.washout, free_run if checked else None)

    def _sizes(self, recipe: Recipe) -> tuple[Size, Size]:
        """For the search and for the finals. A named strategy is carried out on the problem as it is."""
        reduced, full = search_size(self.task), final_size(self.task, recipe, bool(self.space.dimensions))
        if self.validation.strategy != "auto":
            return (Size(full.units, math.inf, math.inf),) * 2
        if any("units" in name for name in self.space.users):  # Sizes that are compared cannot be shrunk.
            return replace(reduced, most_units=math.inf), replace(full, most_units=math.inf)
        return reduced, full

    def _has_time(self) -> bool:
        return time.monotonic() < self.deadline

    def _evaluate(self, stage: str, entries: list[tuple[Floats, Recipe, Size]]) -> list[Trial]:
        """Score candidates side by side. Each outcome's recipe has the size that the final model would."""
        validators = [self._validator(size.steps, LONG if stage == "final" else SHORT) for _, _, size in entries]
        tried = [sized(recipe, size) for _, recipe, size in entries]
        jobs = max(1, self.jobs // len(entries))

        def one(index: int) -> Outcome:
            outcome = validators[index].evaluate(tried[index], jobs)
            self.on_evaluation(1)
            return outcome

        with blas_threads(jobs):
            outcomes = in_threads(one, range(len(entries)), self.jobs)
        trials = []
        for (point, recipe, size), shrunk, outcome in zip(entries, tried, outcomes, strict=True):
            self._note(stage, shrunk, self.space.values(point), outcome)
            whole = sized(recipe, replace(size, most_units=math.inf)).reservoir
            trials.append(Trial(point, recipe, replace(outcome, recipe=replace(outcome.recipe, reservoir=whole))))
        return trials

    def _note(self, stage: str, recipe: Recipe, values: dict[str, Any], outcome: Outcome) -> None:
        ridge = outcome.recipe.readout.ridge if math.isfinite(outcome.score) else math.nan
        settings = {"units": total_units(recipe.reservoir), "noise": recipe.noise, **values, "ridge": ridge}
        result = {"score": outcome.score, "stable": outcome.stable}
        self.trials.append({"seed": recipe.random_state, "stage": stage, **settings, **result})

    def explore(self) -> list[Trial]:
        """The design and the Bayesian steps, best first."""
        dimensions, seed = self.space.dimensions, self.template.random_state
        budget, initial = count_evaluations(self.search, len(dimensions)), count_initial(self.search, len(dimensions))
        trials = self._try("design", Proposer([*dimensions.values()], seed).design(self.search.design, initial), [])
        late = self.space.late_dimensions(self.task) if trials[0].outcome.gain < _EXACT_GAIN else []
        if late and len(trials) + 4 * BATCH <= budget:
            trials = self._widen(late, trials)
            budget = count_evaluations(self.search, len(dimensions))
        proposer = Proposer([*dimensions.values()], seed)
        while len(trials) < budget and self._has_time():
            tried, ranks = np.array([trial.point for trial in trials]), np.arange(len(trials), dtype=float)
            with blas_threads(1):
                points = proposer.propose(tried, ranks, min(BATCH, budget - len(trials)))
            if not len(points):
                break
            trials = self._try("bayes", points, trials)
        return trials

    def _try(self, stage: str, points: Floats, trials: list[Trial]) -> list[Trial]:
        """`trials` and as many of the points as there is time for, best first."""
        count = len(points) if self.deadline == math.inf else BATCH
        for batch in np.split(points, range(count, len(points), count)):
            if not trials or self._has_time():
                recipes = [self.space.recipe(self.space.values(point)) for point in batch]
                entries = [(point, each, self._sizes(each)[0]) for point, each in zip(batch, recipes, strict=True)]
                trials = _ranked(trials + self._evaluate(stage, entries))
        return trials

    def _widen(self, names: list[str], trials: list[Trial]) -> list[Trial]:
        """Add late dimensions, at whose start the trials so far lie, and try each on the most accurate of them."""
        first = len(self.space.dimensions)
        self.space.dimensions |= {name: LATE_DIMENSIONS[name][0] for name in names}
        trials = [replace(trial, point=np.append(trial.point, np.zeros(len(names)))) for trial in trials]
        axes = np.eye(len(self.space.dimensions))[first:]
        moves = [at * axis for name, axis in zip(names, axes, strict=True) for at in LATE_DIMENSIONS[name][1]]
        promising = sorted(trials, key=lambda trial: -trial.outcome.gain)[:BATCH]
        return self._try("widening", np.array([trial.point + move for trial in promising for move in moves]), trials)

    def run(self) -> tuple[list[Outcome], Validator]:
        """The finalists, best first, and the folds that they were scored on."""
        explored = _spread_out(self.explore()) if self.space.dimensions else []
        first = explored[0].recipe if explored else self.space.recipe({})
        reduced, full = self._sizes(first)
        if explored and reduced == full:
            return [trial.outcome for trial in explored], self._validator(full.steps, SHORT)
        entrants = [(trial.point, trial.recipe) for trial in explored] or [(np.zeros(0), first)]
        validator = self._validator(full.steps, LONG)
        cost = len(validator.task.record) * self.task.wiring.lanes * total_units(sized(first, full).reservoir) ** 2
        affordable = int(np.clip(_FINALS_COST // max(cost, 1), BATCH, _FINALISTS)) if self._has_time() else 1
        entries = [(*entrant, full) for entrant in entrants[:affordable]]
        if self.space.chooses_units and reduced.units < full.units:
            entries += [
                (*entrant, replace(full, units=reduced.units)) for entrant in entrants[: min(affordable, BATCH)]
            ]
        return [trial.outcome for trial in _ranked(self._evaluate("final", entries))], validator
