"""How large a problem each stage of tuning works on, so that a large model or record leaves the search quick."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from millpond.descriptions.options import is_auto
from millpond.descriptions.recipe import Recipe, filled, mapped, own_arrays, reservoirs_in
from millpond.descriptions.reservoirs import Reservoir
from millpond.descriptions.search import Validation
from millpond.drawing.weights import total_units
from millpond.training.task import Task
from millpond.tuning.space import Space

_FEW_INPUTS = 8
_STRETCHES = 4
# The most units that are validated: of a reservoir that is searched, and of one whose ridge alone is open.
_LARGEST_FINALIST, _LARGEST_ALONE = 1200, 2500
_FULL_FIT_COST = 5e11  # Rows times units squared: some ten seconds on two cores.


@dataclass(frozen=True)
class Size:
    units: int  # What "auto" units become, in all layers together.
    most_units: float  # A larger architecture is shrunk to this.
    steps: float  # A longer record is sampled down to about this.


def _rows_per_step(task: Task) -> int:
    return 1 if task.independent else task.wiring.lanes


def search_size(task: Task) -> Size:
    inputs, rows = len(task.wiring.roles), len(task.record) * _rows_per_step(task)
    units = int(np.clip(min(25 * inputs, rows), 200 if rows >= 200 else 50, 500))
    return Size(units, 1.5 * units, max(16 * units / _rows_per_step(task), 3200 if task.wiring.lanes == 1 else 1500))


def _final_size(task: Task, recipe: Recipe, searched: bool) -> Size:
    """Low-dimensional dynamics gain little beyond 500 units. Wide inputs and long mappings keep gaining."""
    rows, few = len(task.record) * _rows_per_step(task), len(task.wiring.roles) <= _FEW_INPUTS
    affordable = (_FULL_FIT_COST / len(task.record) / task.wiring.lanes) ** 0.5
    units = min((500 if task.forecasting else 1000) if few else 2000, max(500, rows // 4), affordable, 2 * rows)
    units = max(int(units) // 50 * 50, search_size(task).units)
    most = max(units, _LARGEST_FINALIST if searched else _LARGEST_ALONE)
    actual = min(total_units(sized(recipe, Size(units, np.inf, 0)).reservoir) // _copies(recipe), most)
    return Size(units, most, max(max(20_000, 15 * actual) / _rows_per_step(task), 3000))


def stage_sizes(task: Task, space: Space, recipe: Recipe, validation: Validation) -> tuple[Size, Size]:
    """For the search and for the finals. A named strategy is carried out on the problem as it is."""
    reduced, full = search_size(task), _final_size(task, recipe, bool(space.dimensions))
    if validation.strategy != "auto":
        return (Size(full.units, np.inf, np.inf),) * 2
    if space.compares_sizes:
        return replace(reduced, most_units=np.inf), replace(full, most_units=np.inf)
    return reduced, full


def _copies(recipe: Recipe) -> int:
    return len(recipe.reservoir) if isinstance(recipe.reservoir, list) else 1


def sized(recipe: Recipe, size: Size) -> Recipe:
    layers = len(reservoirs_in(recipe.reservoir)) // _copies(recipe)
    architecture = filled(recipe.reservoir, {"units": max(1, size.units // max(layers, 1))})
    share = size.most_units * _copies(recipe) / max(total_units(architecture), 1)

    def shrunk(reservoir: Reservoir, _: bool) -> Reservoir:
        units = max(1, round(share * total_units(reservoir)))
        density = None if reservoir.density is None else min(1.0, reservoir.density / share)  # type: ignore[operator]
        slots = {name: getattr(reservoir, name) for name in ("activation", "input_activation", "state_activation")}
        thinned: dict[str, Any] = {
            name: [names[i * len(names) // units] for i in range(units)]
            for name, names in slots.items()
            if np.size(names) > units
        }
        return replace(reservoir, units=units, density=density, **thinned)

    # The user's own arrays have the size that they have.
    if share < 1 and not any(own_arrays(each) or is_auto(each.units) for each, _ in reservoirs_in(architecture)):
        architecture = mapped(architecture, shrunk)
    return replace(recipe, reservoir=architecture)


def sampled(task: Task, steps: float, washout: int) -> Task:
    """The task on evenly spread stretches of its record, the last included."""
    record = task.record
    if np.maximum(record.lengths - washout, 0).sum() <= 1.25 * steps:
        fetch = record.is_stored and steps < np.inf  # Once, and not for each candidate.
        return replace(task, record=record.excerpt(record.bounds[:-1], record.bounds[1:])) if fetch else task
    length = washout + max(int(steps) // min(max(_STRETCHES, len(record.lengths)), 4 * _STRETCHES), 2 * washout, 1)
    stretches = np.array(
        [
            (max(first, stop - length), stop)
            for first, last in zip(record.bounds[:-1].tolist(), record.bounds[1:].tolist(), strict=True)
            for stop in reversed(range(last, min(first + length, last) - 1, -length))
            if last - first > washout
        ]
    )
    count = min(len(stretches), int(np.ceil(steps / (np.diff(stretches).mean() - washout))))
    chosen = stretches[np.linspace(len(stretches) - 1, 0, count).round().astype(int)[::-1]]
    return replace(task, record=record.excerpt(*chosen.T))
