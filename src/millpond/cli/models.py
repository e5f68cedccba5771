"""Choosing and fitting the estimator that suits a file."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

import millpond
from millpond.cli import holdout
from millpond.cli.dataset import Dataset
from millpond.cli.options import Settings
from millpond.descriptions.options import check_count
from millpond.estimators.forecaster import MAX_HORIZON
from millpond.files.faults import RowError
from millpond.tables import frames


def _common(settings: Settings) -> dict[str, Any]:
    sized = {"reservoir": millpond.Reservoir(settings.units)} if settings.units else {}
    return {**sized, "random_state": settings.seed, "n_jobs": settings.jobs}


def load_fitted(path: Path) -> Any:
    model = millpond.load(path)
    if not hasattr(model, "fit"):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a model.")
    check_is_fitted(model, msg=f"{path} holds a model that has not been fitted.".replace("%", "%%"))
    return model


def table_forecaster(data: Dataset, horizon: int, settings: Settings) -> Any:
    roles: dict[str, Any] = {"time": data.time, "target": data.targets, "id": data.id, "covariates": data.known}
    return millpond.TableForecaster(
        horizon, **roles, past_covariates=data.past, seasons=settings.season or "auto", **_common(settings)
    )


def array_forecaster(data: Dataset, settings: Settings, levels: str | None) -> Any:
    """An ESNForecaster for one complete undated series, unless a flag asks for what only tables have."""
    wanted = data.is_plain and not settings.season and levels in (None, "none")
    return millpond.ESNForecaster(**_common(settings)) if wanted else None


def fit_forecaster(data: Dataset, horizon: int, settings: Settings, levels: str | None = None) -> tuple[Any, list[str]]:
    """The fitted model, and remarks on it with its held-out error."""
    with data.table.naming_file():
        if model := array_forecaster(data, settings, levels):
            check_count("horizon", horizon, high=MAX_HORIZON)
            series = data.frame.select(data.targets).cast(pl.Float64)
            return model.fit(series), [describe(model), *holdout.check_forecaster(model, series, horizon)]
        model = table_forecaster(data, horizon, settings).fit(data.frame)
        return model, [describe(model)]


def fit_regressor(data: Dataset, settings: Settings) -> tuple[Any, list[str]]:
    with data.table.naming_file():
        rows = sequence_rows(data)
        tables = [cut(data, names, rows) for names in (data.known, data.targets)]
        model = millpond.ESNRegressor(**_common(settings)).fit(*tables)
    inputs, targets = ([part.to_numpy() for part in each] for each in tables)
    return model, [describe(model), *holdout.check_regressor(model, inputs, targets, data.targets)]


def predict(model: Any, data: Dataset) -> pl.DataFrame:
    """The ids, the time and the outputs, in the file's order of rows."""
    with data.table.naming_file():
        rows = sequence_rows(data)
        found = model.predict([part.to_numpy() for part in cut(data, data.known, rows)])
    values = np.concatenate([np.asarray(part) for part in found])[np.argsort(np.concatenate(rows))]
    return pl.DataFrame([*data.frame.select(*data.id, *[data.time] * bool(data.time)), *as_frame(values, model)])


def cut(data: Dataset, names: list[str], rows: list[np.ndarray]) -> list[pl.DataFrame]:
    columns = pl.DataFrame([data.frame[name].cast(pl.Float64) for name in names])
    return [columns[own] for own in rows]


def as_frame(values: np.ndarray, model: Any) -> pl.DataFrame:
    values = np.asarray(values).reshape(len(values), -1)
    return pl.DataFrame(values, output_names(model) or [f"column{i + 1}" for i in range(values.shape[1])], orient="row")


def sequence_rows(data: Dataset) -> list[np.ndarray]:
    """Each sequence's rows in order of time, once the inputs are known to be complete."""
    for name in data.known:
        column = data.frame[name]
        column = data.table.numbers(name) if column.dtype == pl.String else column.cast(pl.Float64)
        if len(rows := (~column.is_finite().fill_null(False)).arg_true()):
            raise RowError(f"The input {name!r} is missing or infinite", rows.to_list())
    keys = [*data.id, *[data.time] * bool(data.time)]
    if data.time and len(rows := data.frame.select(keys).is_duplicated().arg_true()):
        raise RowError("A time is repeated", rows.to_list(), "If the file holds several sequences, name their --id.")
    order = data.frame[data.time].arg_sort().to_numpy() if data.time else np.arange(len(data.frame))
    series = frames.read_ids(frames.open_frame(data.frame), data.id)[1][order]
    return np.split(order[np.argsort(series, kind="stable")], np.bincount(series).cumsum()[:-1])


def input_names(model: Any) -> list[str]:
    return [*getattr(model, "feature_names_in_", [])]


def output_names(model: Any) -> list[str]:
    form = model.model_.outputs if isinstance(model, millpond.ESNRegressor) else model.model_.inputs
    return [name for name in form.names or () if isinstance(name, str)]


def describe(model: Any) -> str:
    return model.summary() if hasattr(model, "summary") else repr(model)
