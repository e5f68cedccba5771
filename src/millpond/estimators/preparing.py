"""From what a forecaster is given to the task that it trains on."""

from typing import Any

import numpy as np

from millpond.arrays import Ints
from millpond.descriptions.options import check_count, check_flag, check_kind, is_auto
from millpond.descriptions.patches import Patches
from millpond.descriptions.recipe import Recipe
from millpond.descriptions.search import Search
from millpond.engine.stored import outline
from millpond.estimators.framing import Framing, Series
from millpond.estimators.inputs import Data, Form, read
from millpond.estimators.parameters import parameter_names, read_parameters
from millpond.estimators.series import channel_numbers, read_covariates
from millpond.network import is_identity
from millpond.training.task import Task
from millpond.tuning.drift import may_drift, prefers_differences
from millpond.tuning.selection import needs_validation, validation_washout
from millpond.tuning.space import Space

_LEAST_ROWS_TO_JUDGE_DRIFT = 10


def read_training(y: Any, X: Any, parameters: Any, patches: Any) -> tuple[Data, Form | None, Series]:
    """The series as it came, the form of any covariates, and all that is trained on."""
    data = read(y, "y", row_axes=row_axes(y, patches), lazily=True)
    if patches is None:
        data.require_upright()
    known = None if X is None else read(X, "X", lazily=True).require_lengths(data.lengths, "one for each of y")
    covariates, values = read_covariates(known, data.lengths), read_parameters(parameters, len(data.lengths))
    series = Series(data.sequences, covariates, values, parameter_names(parameters, len(values)))
    return data, None if known is None else known.form, series


def row_axes(y: Any, patches: Any) -> int:
    """Whether three axes are sequences or a field is for the patches to say."""
    if patches is None:
        return 1
    check_kind("patches", patches, Patches)
    flat = patches.grid is not None and getattr(y, "shape", (0,))[-1] == np.prod(patches.grid) * patches.variables
    return 1 if flat else int(patches.axes + (patches.variables != 1))


def framed(model: Any, form: Form, series: Series, recipe: Recipe, jobs: int) -> tuple[Framing, Task]:
    """The task that the options of `model`, an `ESNForecaster`, make of the series."""
    stride, shortest = check_count("stride", model.stride), min(map(len, series.values))
    if shortest < stride or (len(series.values) == 1 and shortest < 3):
        hint = " It looks transposed: arrays are (time, channels)." if form.channels > shortest else ""
        raise ValueError(f"Too few rows: y has a sequence of {shortest}, and needs at least {max(stride, 3)}.{hint}")
    observed = np.arange(form.channels) if model.observed is None else channel_numbers("observed", model.observed, form)
    given = series.covariates[0].shape[1], series.parameters.shape[1]
    levels = Framing(form.channels, observed, np.arange(0), stride, *given, series.parameter_names)
    differenced = _differenced(model, form, observed, series, recipe)
    if model.patches is not None:
        if len(differenced) or model.observed is not None:
            raise ValueError("Patches read the level of every site, so they take neither observed nor difference.")
        shared = model.patches.variables * check_flag("shared", model.patches.shared)
        return levels, levels.task(series, model.patches.windows(form.row_shape or (1,)), shared, jobs)
    framing = levels.differencing(differenced)
    task = framing.task(series, jobs=jobs)
    if len(differenced) and is_auto(model.difference):
        plain = levels.task(series, jobs=jobs)
        washout = validation_washout(plain, recipe)
        enough = np.maximum(task.record.lengths - washout, 0).sum() >= _LEAST_ROWS_TO_JUDGE_DRIFT
        if enough and not prefers_differences(plain, task, recipe, washout, jobs):
            return levels, plain
    return framing, task


def _differenced(model: Any, form: Form, observed: Ints, series: Series, recipe: Recipe) -> Ints:
    if is_auto(model.difference):
        search = check_kind("search", Search() if model.search is None else model.search, Search)
        if model.patches is not None or not needs_validation(recipe, search):
            return observed[:0]
        plain_output = is_identity(Space(recipe, 1).middle().readout.activation)
        return observed[may_drift(outline(series.values))[observed] & plain_output]
    return listed_differences(model.difference, form, observed)


def listed_differences(difference: Any, form: Form, observed: Ints) -> Ints:
    if isinstance(difference, bool | np.bool_):
        return observed if difference else observed[:0]
    if isinstance(difference, int | np.integer):  # It could mean a flag, an order or a channel.
        raise ValueError(f"difference must be True, False, 'auto' or a list of channels; got {difference}.")
    differenced = channel_numbers("difference", difference, form)
    if not np.isin(differenced, observed).all():
        raise ValueError("Only observed channels can be differenced.")
    return differenced
