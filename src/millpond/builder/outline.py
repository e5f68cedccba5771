"""What training a setup would do, as the library tells it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from millpond.builder.controls import Setup
from millpond.builder.sources import File, Source
from millpond.descriptions.options import is_auto
from millpond.descriptions.recipe import Recipe, mapped, reservoirs_in
from millpond.descriptions.reservoirs import Reservoir
from millpond.descriptions.search import Search
from millpond.drawing.weights import total_units
from millpond.engine.record import Record
from millpond.errors import TooLargeError
from millpond.estimators.forecaster import ESNForecaster
from millpond.estimators.framing import Framing
from millpond.estimators.preparing import framed, read_training
from millpond.training.fitting import require_rows, washout_limit
from millpond.training.task import Task
from millpond.tuning.preview import Preview, preview
from millpond.tuning.selection import validation_washout
from millpond.tuning.space import Space

MAX_VALUES = 20_000_000
MAX_STATISTICS = 400e6  # Bytes.
_BLANK_STEPS = 20


@dataclass(frozen=True, eq=False)
class Outline:
    source: Source
    model: ESNForecaster
    recipe: Recipe
    search: Search
    framing: Framing
    task: Task
    plan: Preview
    features: int
    washout: int
    washout_is_bound: bool  # Whether training may find a shorter one enough.
    awaits_data: bool  # Whether measuring the series may change something.

    @cached_property
    def layers(self) -> list[Reservoir]:
        """As they were asked for, with their open options."""
        return [layer for layer, _ in reservoirs_in(self.recipe.reservoir)]

    @property
    def units(self) -> int:
        return total_units(self.plan.largest.reservoir)

    @property
    def units_are_bound(self) -> bool:
        return is_auto(self.layers[0].units)

    @property
    def networks(self) -> int:
        return self.task.wiring.lanes if self.task.independent else 1

    @property
    def outputs(self) -> int:
        return self.task.wiring.outputs.shape[1]

    @property
    def statistics_bytes(self) -> int:
        """The QR factors of the training rows, with the intercept's column."""
        return 8 * self.networks * (1 + self.features) * (1 + self.features + self.outputs)

    @property
    def skips_data(self) -> bool:
        return self.recipe.readout.skip in (True, "data")

    @property
    def skips_parameters(self) -> bool:
        return bool(self.framing.parameters) and self.recipe.readout.skip in (True, "parameters")

    @property
    def feeds_parameters(self) -> bool:
        """Whether they enter the reservoir."""
        return bool(self.framing.parameters) and self.layers[0].parameter_scaling != 0

    @property
    def leaks(self) -> bool:
        return self.layers[0].leak_rate != 1


def outline(setup: Setup, *, measure: bool) -> Outline:
    """Unless it may `measure`, this looks at no data and draws no reservoir, so that it is instant."""
    source, model = setup.source, setup.model.make()
    values = source.sequences * (source.rows + source.horizon) * len(source.names)
    if values > MAX_VALUES:
        raise TooLargeError(f"The builder takes {MAX_VALUES:,} values, and this series has {values:,}. Use fewer rows.")
    if isinstance(source, File):
        source.load()  # Refuses gaps.
    recipe, search = model._recipe(), model._search()
    blank = np.zeros((min(source.rows, _BLANK_STEPS * model.stride), len(source.names)))
    framing, task = _frame(model, recipe, source, [blank] * source.sequences)
    steps = np.zeros((source.rows // model.stride - 1, 0))
    task = replace(task, record=Record.of([steps] * source.sequences))
    is_open = Space(recipe, 1).is_open
    must_run = is_auto(recipe.washout) and not is_open
    awaits_data = must_run or (is_auto(model.difference) and model.patches is None)

    def outlined(framing: Framing, task: Task, washout: int, measured: bool) -> Outline:
        require_rows(task.record, washout, 2, "to train on")
        plan = preview(task, recipe, search, washout)
        is_bound = is_auto(recipe.washout) and (is_open or search.seeds > 1 or not measured)
        shape = (_count_features(task, plan.largest), washout, is_bound, awaits_data and not measured)
        return _require_small(Outline(source, model, recipe, search, framing, task, plan, *shape))

    quick = outlined(framing, task, washout_limit(task.record) if must_run else validation_washout(task, recipe), False)
    if not (measure and awaits_data):
        return quick
    framing, task = _frame(model, recipe, source, [each[: source.rows] for each in source.load()])
    return outlined(framing, task, validation_washout(task, recipe), True)


def _frame(model: ESNForecaster, recipe: Recipe, source: Source, sequences: list) -> tuple[Framing, Task]:
    data, _, series = read_training(sequences, None, source.parameters or None, model.patches)
    return framed(model, data.form, series, recipe, 1)


def _count_features(task: Task, recipe: Recipe) -> int:
    """From a miniature of one network. Drawing it also runs the library's checks of every option."""
    miniature = replace(recipe, reservoir=mapped(recipe.reservoir, lambda layer, _: replace(layer, units=2)))
    circuit = task.patch(0).circuit(miniature)
    per_unit = 2 if recipe.readout.squares == "append" else 1
    return circuit.features + per_unit * (total_units(recipe.reservoir) - circuit.units)


def _require_small(outline: Outline) -> Outline:
    if outline.statistics_bytes > MAX_STATISTICS:
        raise TooLargeError(
            f"This model's training statistics take {outline.statistics_bytes / 1e6:,.0f} MB, and the builder stops at "
            f"{MAX_STATISTICS / 1e6:,.0f} MB. Use fewer units, layers or independent patches, or train it from Python."
        )
    return outline
