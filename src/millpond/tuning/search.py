"""One seed's search: explore on a reduced problem, then let the finalists meet at full size."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.options import check_flag
from millpond.descriptions.recipe import Recipe
from millpond.descriptions.search import Search
from millpond.drawing.weights import total_units
from millpond.training.task import Task
from millpond.tuning.exploration import BATCH, Exploration, Report, side_by_side
from millpond.tuning.folds import as_validation
from millpond.tuning.sizes import Size, sampled, sized, stage_sizes
from millpond.tuning.space import LATE_DIMENSIONS, Space
from millpond.tuning.stability import LONG, SHORT, FreeRun
from millpond.tuning.validator import Outcome, Validator

_FINALISTS = 4
_APART = 0.1  # The least distance between finalists in the unit cube, so that they do not all fail alike.
_FINALS_COST = 4e10  # Rows times units squared, for all finalists together.
_EXACT_GAIN = 3.0  # With errors this many decades below the naive forecast's, the data counts as exact.


def _spread_out(tried: list[tuple[Floats, Outcome]]) -> list[tuple[Floats, Outcome]]:
    """The best that are not next to a better one."""
    kept: list[tuple[Floats, Outcome]] = []
    for point, outcome in tried:
        if all(np.linalg.norm(point - better) >= _APART for better, _ in kept):
            kept.append((point, outcome))
    return kept[:_FINALISTS]


@dataclass
class SeedSearch:
    task: Task
    template: Recipe
    search: Search
    washout: int
    jobs: int
    report: Report
    trials: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.space = Space(self.template, len(self.task.wiring.roles))
        self.validation = as_validation(self.search.validation)
        self._validator = functools.cache(self._make_validator)
        self._exploration = Exploration(self.space, self.search, self._evaluate_reduced, lambda outcome: outcome.rank)

    def _make_validator(self, steps: float, free_run: FreeRun) -> Validator:
        checked = check_flag("stability", self.search.stability)
        task = sampled(self.task, steps, self.washout)
        return Validator(task, self.validation, self.washout, free_run if checked else None)

    def _sizes(self, point: Floats) -> tuple[Size, Size]:
        return stage_sizes(self.task, self.space, self.space.recipe_at(point), self.validation)

    def _evaluate_reduced(self, stage: str, points: Floats) -> list[Outcome]:
        return self._evaluate(stage, [(point, self._sizes(point)[0]) for point in points])

    def _evaluate(self, stage: str, entries: list[tuple[Floats, Size]]) -> list[Outcome]:
        """Score candidates side by side. Each outcome's recipe has the size that the final model would."""
        free_run = LONG if stage == "final" else SHORT
        candidates = [
            (self._validator(size.steps, free_run), sized(self.space.recipe_at(point), size)) for point, size in entries
        ]
        outcomes = side_by_side(lambda pair, jobs: pair[0].evaluate(pair[1], jobs), candidates, self.report, self.jobs)
        restored = []
        for (point, size), outcome in zip(entries, outcomes, strict=True):
            self._note(stage, self.space.values(point), outcome)
            whole = sized(self.space.recipe_at(point), replace(size, most_units=math.inf)).reservoir
            restored.append(replace(outcome, recipe=replace(outcome.recipe, reservoir=whole)))
        return restored

    def _note(self, stage: str, values: dict[str, Any], outcome: Outcome) -> None:
        recipe = outcome.recipe
        ridge = recipe.readout.ridge if math.isfinite(outcome.score) else math.nan
        settings = {"units": total_units(recipe.reservoir), "noise": recipe.noise, **values, "ridge": ridge}
        result = {"score": outcome.score, "stable": outcome.stable}
        self.trials.append({"seed": recipe.random_state, "stage": stage, **settings, **result})

    def explore(self) -> list[tuple[Floats, Outcome]]:
        """The points of the design and the Bayesian steps, best first."""
        exploration = self._exploration
        exploration.try_design()
        late = self.space.late_dimensions(self.task) if exploration.tried[0][1].gain < _EXACT_GAIN else []
        if late and len(exploration.tried) + 4 * BATCH <= exploration.budget:
            self._widen(late)
        exploration.try_proposals()
        return exploration.tried

    def _widen(self, names: list[str]) -> None:
        """Add late dimensions, at whose start the points so far lie, and try each on the most accurate of them."""
        first, exploration = len(self.space.dimensions), self._exploration
        self.space.dimensions |= {name: LATE_DIMENSIONS[name][0] for name in names}
        exploration.tried = [(np.append(point, np.zeros(len(names))), outcome) for point, outcome in exploration.tried]
        axes = np.eye(len(self.space.dimensions))[first:]
        moves = [at * axis for name, axis in zip(names, axes, strict=True) for at in LATE_DIMENSIONS[name][1]]
        promising = sorted(exploration.tried, key=lambda pair: -pair[1].gain)[:BATCH]
        exploration.try_points("widening", np.array([point + move for point, _ in promising for move in moves]))

    def run(self) -> tuple[list[Outcome], Validator]:
        """The finalists, best first, and the folds that they were scored on."""
        explored = _spread_out(self.explore()) if self.space.dimensions else []
        points = [point for point, _ in explored] or [np.zeros(0)]
        reduced, full = self._sizes(points[0])
        if explored and reduced == full:
            return [outcome for _, outcome in explored], self._validator(full.steps, SHORT)
        validator = self._validator(full.steps, LONG)
        units = total_units(sized(self.space.recipe_at(points[0]), full).reservoir)
        cost = max(len(validator.task.record) * self.task.wiring.lanes * units**2, 1)
        affordable = int(np.clip(_FINALS_COST // cost, BATCH, _FINALISTS)) if self._exploration.has_time() else 1
        entries = [(point, full) for point in points[:affordable]]
        if self.space.chooses_units and reduced.units < full.units:
            entries += [(point, replace(full, units=reduced.units)) for point in points[: min(affordable, BATCH)]]
        return sorted(self._evaluate("final", entries), key=lambda outcome: outcome.rank), validator
