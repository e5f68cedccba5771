"""An owner's file as the arguments of `fit`, for the commands of a federation."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import millpond
from millpond.cli import dataset, models
from millpond.cli.dataset import Dataset
from millpond.cli.options import Reading, Roles
from millpond.files.faults import RowError


def read(file: Path, reading: Reading, roles: Roles) -> Dataset:
    data = dataset.read_dataset(dataset.open_table(file, reading), roles)
    dataset.split_trailing(data)
    return data


def roles_in(model: Any, roles: Roles) -> Roles:
    """The columns that an agreed model reads and predicts."""
    if isinstance(model, millpond.ESNRegressor):
        known = model.model_.inputs
    elif isinstance(model, millpond.ESNForecaster) and not model.model_.framing.parameters:
        known = model.model_.covariates
    else:
        raise ValueError("This agreement needs labels or physical parameters, so contribute to it from Python.")
    targets, inputs = models.output_names(model), [*((known and known.names) or ())]
    if not targets or (known and not inputs):
        raise ValueError("This agreement names no columns, so contribute to it from Python.")
    return replace(roles, target=targets, covariates=inputs)


def arguments(data: Dataset, model: Any, names: Roles | None = None) -> dict[str, Any]:
    """A frame per sequence, with the columns called as in `names`, whatever their case in the file."""
    with data.table.naming_file():
        forecasts = isinstance(model, millpond.ESNForecaster)
        rows = models.sequence_rows(replace(data, known=data.known + data.targets * forecasts))
        if forecasts and data.time:
            _require_even_steps(data.frame[data.time], rows)
        wanted = (names.target, names.covariates) if names else (data.targets, data.known)
        y, X = (
            [part.rename(dict(zip(own, new or [], strict=True))) for part in models.cut(data, own, rows)]
            if own
            else None
            for own, new in zip((data.targets, data.known), wanted, strict=True)
        )
    return {"y": y, "X": X}


def _require_even_steps(times: pl.Series, sequences: list[np.ndarray]) -> None:
    values = times.to_physical().to_numpy()
    for rows in sequences:
        steps = np.diff(values[rows])
        if len(steps) and len(late := np.flatnonzero(steps > 1.5 * np.median(steps))):
            remedy = "A federated forecaster needs even steps: fill the gap, or give each stretch its own --id."
            raise RowError("Time jumps", rows[late + 1].tolist(), remedy)
