"""Errors of ESNForecaster and ESNRegressor on a file's last rows, beside a naive guess's."""

from typing import Any

import numpy as np
import polars as pl

from millpond.arrays import Floats, Ints
from millpond.tables.panel import windows
from millpond.tables.scores import compared, scores

_SHARE = 0.8  # Of the rows, to train on.
_ORIGINS, _WARMING = 30, 2000
_FAILED = "No held-out error, as the same settings fail on four fifths of the rows"


def backtest(model: Any, frame: pl.DataFrame, origins: Ints, horizon: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Fit up to the first origin and forecast from each: the scores beside the last value's, and the forecasts."""
    values = frame.to_numpy()
    training = values[: origins[0] + 1]
    histories = [values[max(origin - _WARMING, 0) : origin + 1] for origin in origins]
    paths = np.array(model.fit(training).forecast(horizon, history=histories))
    table = []
    columns = {"origin": np.repeat(origins, horizon), "step": windows(np.arange(len(values)), origins, horizon)}
    for place, name in enumerate(frame.columns):
        truth, units = windows(values[:, place], origins, horizon), np.abs(np.diff(training[:, place])).mean()
        found = scores(paths[..., place], values[origins, place, None], truth, np.full(len(origins), units))
        table.append({"target": name, **found})
        columns |= {name: paths[..., place], f"{name}_actual": truth}
    return pl.DataFrame(table), pl.DataFrame({name: column.ravel() for name, column in columns.items()})


def check_forecaster(model: Any, frame: pl.DataFrame, horizon: int) -> list[str]:
    """Refit the chosen settings without the last fifth of the rows, and forecast those."""
    first = int(_SHARE * len(frame)) - 1
    horizon = min(horizon, max((len(frame) - first) // 2, 1))
    origins = np.unique(np.linspace(first, len(frame) - 1 - horizon, _ORIGINS).astype(int))
    try:
        table, _ = backtest(model.clone(chosen=True), frame, origins, horizon)
    except ValueError as error:
        return [f"{_FAILED}: {error}"]
    return [f"Target {row['target']}, {horizon:,} steps ahead: {compared(row)}" for row in table.to_dicts()]


def check_regressor(model: Any, inputs: list[Floats], targets: list[Floats], names: list[str]) -> list[str]:
    """Refit the chosen settings without the last fifth of each sequence, and predict those rows."""
    stops = [int(np.ceil(_SHARE * len(sequence))) for sequence in inputs]
    early = [[part[:stop] for part, stop in zip(each, stops, strict=True)] for each in (inputs, targets)]
    try:
        found = model.clone(chosen=True).fit(*early).predict(inputs)
    except ValueError as error:
        return [f"{_FAILED}: {error}"]
    predicted, truth = (
        np.vstack([part[stop:] for part, stop in zip(each, stops, strict=True)]) for each in (found, targets)
    )
    lines = []
    for name, own, true, mean in zip(names, predicted.T, truth.T, np.nanmean(np.vstack(early[1]), axis=0), strict=True):
        errors = scores(own[:, None], mean, true[:, None], np.ones(len(true)))
        lines.append(f"Target {name}: held-out RMSE {errors['rmse']:.4g} (naive, the mean: {errors['naive_rmse']:.4g})")
    return lines
