"""Columns out of pandas and polars frames, and back in."""

import importlib
import re
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from millpond.arrays import Ints
from millpond.files import dates
from millpond.files.faults import RowError, listed
from millpond.files.spelling import Spelling
from millpond.runtime.forks import require_polars
from millpond.storage.tree import storable

Frame = nw.DataFrame[Any]


@storable
@dataclass(frozen=True)
class TimeType:
    """How a table holds its times, so that forecasts can hold them alike."""

    kind: str  # "number", "date" or "datetime"
    zone: str | None = None
    unit: str = "us"
    period: str | None = None  # A pandas period's frequency.


def open_frame(table: Any) -> Frame:
    """A pandas index that has a name or holds times counts as a column."""
    if nw.dependencies.is_pandas_series(table):
        table = table.to_frame("value" if table.name is None else table.name)
    if nw.dependencies.is_pandas_dataframe(table):
        if table.index.names == [None] and table.index.inferred_type in ("datetime64", "period", "date"):
            table = table.rename_axis("time")
        names = [name for name in table.index.names if name is not None and name not in table.columns]
        table = (table.reset_index(names) if names else table).reset_index(drop=True).rename(columns=str)
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        require_polars()
    frame = nw.from_native(table, pass_through=True)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(f"Expected a pandas or polars table; got {type(table).__name__}. ESNForecaster takes arrays.")
    if not len(frame):
        raise ValueError("The table has no rows.")
    return frame


def library_of(frame: Frame) -> str:
    return frame.implementation.value


def column(frame: Frame, name: str) -> nw.Series[Any]:
    if name not in frame.columns:
        raise ValueError(f"There is no column {name!r}. The columns are {listed(frame.columns, 20)}.")
    return frame[name]


def holds_times(series: nw.Series[Any]) -> bool:
    if series.dtype in (nw.Datetime, nw.Date) or _period(series):
        return True
    return not _is_numeric(series) and dates.looks_like_dates(_text(series.head(200)))


def read_times(frame: Frame, name: str, *, counting: bool = False) -> tuple[np.ndarray, TimeType]:
    """Numbers, or microseconds since 1970. Numbers like 20240131 are dates, unless they are known to be `counting`."""
    series = column(frame, name)
    _require(~series.is_null().to_numpy(), f"The time in column {name!r} is missing")
    if series.dtype.is_numeric():
        values = series.to_numpy()
        _require(np.isfinite(values), f"The time in column {name!r} is missing")
        _require(np.abs(values) < 4e18, f"The time in column {name!r} is beyond 4e18")
        if counting or (compact := dates.compact_dates(pl.Series(name, values))) is None:
            return values.astype(np.int64 if series.dtype.is_integer() else float), TimeType("number")
        series = nw.from_native(compact, series_only=True)
    if found := re.search(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", str(getattr(series.to_native(), "dtype", ""))):
        series = nw.from_native(series.to_native().dt.tz_convert(found[1]), series_only=True)  # From dateutil.
    if period := _period(series):
        series = nw.from_native(series.to_native().dt.to_timestamp(), series_only=True)
    if series.dtype not in (nw.Datetime, nw.Date):
        try:
            series = nw.from_native(dates.parse_times(_text(series), Spelling()), series_only=True)
        except dates.DateOrderError as error:
            raise ValueError(f"{error.problem} Convert the column to datetimes first.") from None
    if series.dtype == nw.Date:
        return np.asarray(series.to_numpy(), "M8[D]").astype("M8[us]").astype(np.int64), TimeType("date")
    zone, unit = series.dtype.time_zone, series.dtype.time_unit  # type: ignore[attr-defined]
    instants = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if zone else series
    return instants.to_numpy().astype("M8[us]").astype(np.int64), TimeType("datetime", zone, unit, period)


def read_values(frame: Frame, name: str) -> np.ndarray:
    """Floats with NaN for numbers and booleans; otherwise text with None."""
    series = column(frame, name)
    if series.dtype == nw.Object and all(
        isinstance(x, int | float | np.number | np.bool_) for x in series.drop_nulls()
    ):
        values = np.where(series.is_null().to_numpy(), np.nan, series.to_numpy()).astype(float)
    elif _is_numeric(series):
        values = np.asarray(series.cast(nw.Float64).to_numpy(), float)
    else:
        return _text(series).to_numpy()
    _require(~(np.abs(values) > 1e100), f"Column {name!r} holds a number that is infinite or beyond 1e100")
    return values


def read_target(frame: Frame, name: str) -> np.ndarray:
    values = read_values(frame, name)
    if values.dtype == object:
        text = pl.Series(values.tolist(), dtype=pl.String)
        numbers = text.cast(pl.Float64, strict=False)
        if len(rows := (text.is_not_null() & ~numbers.is_finite().fill_null(False)).arg_true()):
            raise RowError(f"The target {name!r} holds {text[rows[0]]!r}, which is not a number", rows.to_list())
        return numbers.to_numpy()
    return values


def read_ids(frame: Frame, names: list[str]) -> tuple[list[tuple[Any, ...]], Ints]:
    """The distinct ids in order of appearance, and each row's place among them."""
    if not names:
        return [()], np.zeros(len(frame), np.int64)
    for name in names:
        _require(~column(frame, name).is_null().to_numpy(), f"The id in column {name!r} is missing")
    keys = frame.select(names)
    # Ids mostly come in blocks, and only a block's first row is looked up.
    changes = [keys[name][1:].to_numpy() != keys[name][:-1].to_numpy() for name in names]
    firsts = np.flatnonzero(np.append(True, np.any(changes, axis=0)))
    places: dict[tuple[Any, ...], int] = {}
    found = zip(*(keys[name][firsts].to_list() for name in names), strict=True)
    series = np.fromiter((places.setdefault(key, len(places)) for key in found), np.int64, len(firsts))
    return list(places), np.repeat(series, np.diff(firsts, append=len(frame)))


def make_frame(columns: dict[str, Any], library: str, times: dict[str, TimeType]) -> Any:
    """A native frame. The columns named in `times` are as `read_times` gives them."""
    dated = {name: kind for name, kind in times.items() if kind.kind != "number"}
    columns = columns | {name: columns[name].astype("M8[us]") for name in dated}
    frame = nw.from_dict(columns, backend=importlib.import_module(library))
    for name, kind in dated.items():
        if kind.kind == "date" and library != "pandas":
            frame = frame.with_columns(nw.col(name).cast(nw.Date))
        elif kind.unit != "s" or library == "pandas":
            frame = frame.with_columns(nw.col(name).cast(nw.Datetime(kind.unit)))  # type: ignore[arg-type]
        if kind.zone:
            frame = frame.with_columns(nw.col(name).dt.replace_time_zone("UTC").dt.convert_time_zone(kind.zone))
    native = frame.to_native()
    for name, kind in dated.items():
        if kind.period and library == "pandas":
            native[name] = native[name].dt.to_period(kind.period)
    return native


def _is_numeric(series: nw.Series[Any]) -> bool:
    return series.dtype.is_numeric() or series.dtype == nw.Boolean


def _period(series: nw.Series[Any]) -> str | None:
    dtype = str(getattr(series.to_native(), "dtype", ""))
    return dtype[len("period[") : -1] if dtype.startswith("period[") else None


def _text(series: nw.Series[Any]) -> pl.Series:
    cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return pl.Series(series.name, [None if missing else str(value) for value, missing in cells], dtype=pl.String)


def _require(sound: np.ndarray, problem: str) -> None:
    if not sound.all():
        raise RowError(problem, np.flatnonzero(~sound).tolist())
