"""The work of `millpond forecast`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import millpond
from millpond.cli import dataset, models
from millpond.cli.dataset import Dataset
from millpond.cli.options import Reading, Roles, Settings
from millpond.files.faults import RowError, listed
from millpond.tables.future import FutureRowError
from millpond.tables.schema import Schema


@dataclass
class Result:
    forecast: pl.DataFrame
    history: pl.DataFrame
    time: str | None
    id: list[str]
    remarks: list[str]

    def figure(self) -> Any:
        from millpond import plot

        return plot.forecast(self.history, self.forecast, time=self.time, id=self.id)


@dataclass
class Job:
    horizon: int | None
    future: Path | None
    levels: list[float]
    reading: Reading

    def from_file(self, file: Path, roles: Roles, settings: Settings, levels: str | None) -> Result:
        assert self.horizon is not None
        data = self._read(file, roles)
        future = self._read_future(data.known, data.time, data.id, data)
        model, remarks = models.fit_forecaster(data, self.horizon, settings, levels)
        if isinstance(model, millpond.TableForecaster):
            return self._from_table(model, data, None, future)
        return self._from_array(model, data, None, remarks)

    def from_model(self, path: Path, file: Path | None, roles: Roles, jobs: int | None) -> Result:
        model = models.load_fitted(path)
        if not hasattr(model, "forecast"):
            raise ValueError(f"{path} holds an {type(model).__name__}, which cannot forecast. Try `millpond predict`.")
        model.set_params(n_jobs=jobs)
        if not isinstance(model, millpond.TableForecaster):
            self._refuse_future()
            targets = roles.target or models.output_names(model) or None
            data = self._read(file, replace(roles, target=targets)) if file else None
            return self._from_array(
                model, data, data and data.frame.select(data.targets).to_numpy(), [models.describe(model)]
            )
        if roles.target or roles.id or roles.covariates or roles.past_covariates:
            raise ValueError("The model fixes the targets, ids and covariates; leave those flags out.")
        schema: Schema = model.schema_
        known, past = ([covariate.name for covariate in each] for each in (schema.known, schema.past))
        data = history = None
        if file:
            data = self._read(file, Roles(schema.targets, roles.time, schema.id, known, past), schema.time or "")
            history = _renamed(data, schema.time, [*schema.id, *schema.targets, *known, *past])
        return self._from_table(model, data, history, self._read_future(known, schema.time, schema.id, data))

    def _read(self, file: Path, roles: Roles, time: str | None = None) -> Dataset:
        data = _read_like(file, self.reading, roles, time)
        dataset.split_trailing(data)
        return data

    def _refuse_future(self) -> None:
        if self.future:
            raise ValueError("--future gives the values of --covariates, and there are none.")

    def _read_future(self, known: list[str], time: str | None, ids: list[str], data: Dataset | None) -> Dataset | None:
        """From --future, or else the file's last rows, whose targets are empty."""
        if not known:
            self._refuse_future()
            return None
        if self.future:
            future = _read_like(self.future, self.reading, Roles([], None, ids, known), time or "", data)
        elif data and len(data.trailing):
            future = replace(data, frame=data.trailing, targets=[], past=[])
        else:
            raise ValueError(
                f"Give the coming values of {listed(known)} with --future FILE, or as last rows with empty targets. "
                "If they are not known ahead, use --past-covariates."
            )
        return replace(future, frame=_renamed(future, time, [*ids[: len(future.id)], *known]))

    def _from_table(
        self, model: Any, data: Dataset | None, history: pl.DataFrame | None, future: Dataset | None
    ) -> Result:
        schema: Schema = model.schema_
        model.schema_ = replace(schema, library="polars")
        try:
            found = model.forecast(self.horizon, history=history, future=future and future.frame, levels=self.levels)
        except RowError as error:
            source = (future if self.future else None) if isinstance(error, FutureRowError) else data
            if source is None:
                raise
            with source.table.naming_file():
                raise
        if history is None:
            panel = model.history_
            values = dict(zip(schema.targets, panel.targets.T, strict=True))
            history = schema.frame(
                model.ids_, panel.per_row(panel.series), {schema.time or "step": panel.ticks}, values, "polars"
            )
        remarks = [*(data.remarks() if data else []), model.summary()]
        return Result(
            found, history, schema.time or ("step" if "step" in history.columns else None), schema.id, remarks
        )

    def _from_array(self, model: Any, data: Dataset | None, history: Any, remarks: list[str]) -> Result:
        if self.horizon is None:
            raise ValueError("Say how many rows to forecast with --horizon.")
        found = models.as_frame(model.forecast(self.horizon, history=history), model)
        if data is None:
            return Result(found, found.clear(), None, [], remarks)
        if data.time and (times := data.frame[data.time]).dtype.is_numeric():
            step = (times[-1] - times[0]) / (len(times) - 1)
            later = np.round(times[-1] + step * np.arange(1, self.horizon + 1), 10)
            found.insert_column(0, pl.Series(data.time, later).cast(times.dtype))
        remarks = [*data.remarks(), f"Time: {data.time or 'the order of the rows'}, undated", *remarks]
        return Result(found, data.frame, data.time if data.time in found.columns else None, [], remarks)


def _read_like(file: Path, reading: Reading, roles: Roles, time: str | None, like: Dataset | None = None) -> Dataset:
    """Read a file whose time column should be `time`: "" for none, and None if that is open."""
    if like and like.time_parts:  # A few coming days seldom tell day from month, where their history does.
        reading = replace(reading, date_order=like.table.date_order(like.time_parts[0]))
    table = dataset.open_table(file, reading)
    options = [like.time_parts if like else None, [time] if time else None]
    parts = [] if time == "" else next((each for each in options if each and table.has(each)), None)
    is_future = roles.target == []
    ids = [] if is_future and not table.has(roles.id or []) else roles.id  # One future may serve every series.
    data = dataset.read_dataset(table, replace(roles, time=roles.time or parts, id=ids), with_targets=not is_future)
    if time and not data.time:
        raise ValueError(f"{table.name} has no time column like {time!r}.")
    return data


def _renamed(data: Dataset, time: str | None, names: list[str]) -> pl.DataFrame:
    """The frame with the model's names, from which the file's may differ in letter case."""
    own = [*data.id, *data.targets, *data.known, *data.past]
    pairs = [*zip(own, names, strict=True), *[(data.time, time)] * bool(time)]
    return pl.DataFrame([data.frame[str(old)].alias(str(new)) for old, new in pairs])
