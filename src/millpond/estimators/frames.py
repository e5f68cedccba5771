"""Dataframes, series and dicts of columns: taking them apart, building them, and continuing their index."""

import importlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from millpond.arrays import Floats
from millpond.engine.record import joined
from millpond.estimators.fields import Axes, is_field, open_field
from millpond.estimators.sources import is_a
from millpond.estimators.values import as_numbers
from millpond.runtime.forks import require_polars
from millpond.storage.tree import storable

_NUMBERS = ("floating", "integer", "mixed-integer-float", "integer-na", "decimal", "boolean", "empty")


class Opened(NamedTuple):
    values: Any
    library: str = "numpy"
    names: tuple[Any, ...] | None = None
    index: Any = None
    axes: Axes | None = None


def open_frame(value: Any, name: str, row_axes: int = 1) -> Opened:
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {column: value[column] for column in value.dtype.names}
    if isinstance(value, np.ndarray | list | tuple):
        return Opened(value)
    if sparse.issparse(value):
        raise TypeError(f"{name} is sparse, and sparse data is not supported. Pass {name}.toarray().")
    if isinstance(value, dict):
        if len({np.shape(column) for column in value.values()}) != 1 or np.ndim(next(iter(value.values()))) != 1:
            raise ValueError(f"{name} is a dict, so each entry must be one column, and all of one length.")
        return Opened(np.column_stack([as_numbers(column, name) for column in value.values()]), "dict", tuple(value))
    if is_field(value):
        values, index, axes = open_field(value, name, row_axes)
        return Opened(values, index=index, axes=axes)
    if is_a(value, "pandas", "DataFrame") or is_a(value, "pandas", "Series"):
        return _open_pandas(value, name)
    if hasattr(value, "__arrow_c_stream__") and hasattr(value, "__len__"):  # Polars, or Arrow by way of it.
        return _open_polars(value, name)
    if is_a(value, "polars", "LazyFrame"):
        raise TypeError(f"{name} is a LazyFrame. Pass {name}.collect().")
    return Opened(value)


def _open_pandas(frame: Any, name: str) -> Opened:
    names = tuple(frame.columns.tolist()) if frame.ndim == 2 else (frame.name,)
    if len(set(names)) < len(names):
        raise ValueError(f"{name} has several columns called {next(one for one in names if names.count(one) > 1)!r}.")
    types = list(frame.dtypes) if frame.ndim == 2 else [frame.dtype]
    if not all(kind.kind in "fiub" for kind in set(types)):
        infer = importlib.import_module("pandas").api.types.infer_dtype
        columns = [column for _, column in frame.items()] if frame.ndim == 2 else [frame]
        _refuse(name, [key for key, column in zip(names, columns, strict=True) if infer(column) not in _NUMBERS])
        frame = frame.mask(frame.isna(), np.nan) if object in types else frame  # pandas.NA is no float.
    return Opened(frame.to_numpy(float, na_value=np.nan), "pandas", names, frame.index)


def _open_polars(frame: Any, name: str) -> Opened:
    require_polars()
    polars = importlib.import_module("polars")
    frame = frame if isinstance(frame, polars.DataFrame | polars.Series) else polars.from_arrow(frame)
    names, types = (frame.columns, frame.dtypes) if len(frame.shape) == 2 else ([frame.name], [frame.dtype])
    if not all(kind.is_float() for kind in types):
        pairs, others = zip(names, types, strict=True), (polars.Boolean, polars.Null)
        _refuse(name, [key for key, kind in pairs if not (kind.is_numeric() or kind in others)])
        frame = frame.cast(polars.Float64)
    return Opened(frame.to_numpy(), "polars", tuple(names))


def _refuse(name: str, columns: list[Any]) -> None:
    if columns:
        raise ValueError(
            f"{name} has columns that are not numbers: {columns}. Drop them, or use TableForecaster for a dated table."
        )


def holds_dates(index: Any) -> bool:
    return index is not None and index.inferred_type in ("datetime64", "period")


def one_row_on(index: Any) -> Any:
    """The label of the row after each. Dates without a regular step end in NaT."""
    if (end := IndexEnd.of(index)) is None:
        return None
    unknown = end.kind == "number" and holds_dates(index)
    return index[1:].insert(len(index) - 1, None) if unknown else index[1:].append(end.following(1))


def build(library: str, sequences: list[Floats], names: tuple[Any, ...], indexes: Sequence[Any]) -> list[Any]:
    """A frame, a series or a dict for each sequence."""
    if library == "dict":
        return [dict(zip(names, np.atleast_2d(values.T), strict=True)) for values in sequences]
    module, flat = importlib.import_module(library), sequences[0].ndim == 1
    if library == "pandas":
        pairs = zip(sequences, indexes, strict=True)
        if flat:
            return [module.Series(values, index, name=names[0], copy=False) for values, index in pairs]
        columns = module.Index(names)
        return [module.DataFrame(values, index, columns.view(), copy=False) for values, index in pairs]
    # Polars takes long to make a column, and no time to cut one.
    texts, values = ["" if name is None else str(name) for name in names], joined(sequences)
    whole = module.Series(texts[0], values) if flat else module.DataFrame(values, texts, orient="row")
    starts = itertools.accumulate(map(len, sequences), initial=0)
    return [whole.slice(start, len(each)) for start, each in zip(starts, sequences, strict=False)]


@storable
@dataclass(frozen=True)
class IndexEnd:
    """Where a pandas index ends and how it steps, in values that a model file can hold."""

    kind: str
    last: Any
    step: Any
    name: Any = None
    zone: str | None = None
    unit: str | None = None

    @classmethod
    def of(cls, index: Any) -> "IndexEnd | None":
        """An index without a regular step is continued by position."""
        if index is None:
            return None
        pandas = importlib.import_module("pandas")
        if isinstance(index, pandas.RangeIndex):
            return cls("number", index[-1], index.step, index.name)
        if hasattr(index, "calendar") and len(index) > 2 and (step := index.freq):  # xarray's dates of a climate model.
            return cls("calendar", index[-1].isoformat(), step, index.name, unit=index.calendar)
        if isinstance(index, pandas.PeriodIndex):
            return cls("period", int(index[-1].ordinal), index.freqstr, index.name)
        if isinstance(index, pandas.DatetimeIndex | pandas.TimedeltaIndex):
            step = index.freqstr or type(index)(index, freq="infer").freqstr
            if step and isinstance(index, pandas.DatetimeIndex):
                # A zone without a name goes on at its last offset.
                zone = getattr(index.tz, "key", None) or getattr(index.tz, "zone", None)
                return cls("date", index[-1].isoformat(), step, index.name, zone, index.unit)
            if step:
                return cls("duration", index[-1].isoformat(), step, index.name, unit=index.unit)
        elif pandas.api.types.is_numeric_dtype(index) and len(index) > 1:
            whole = pandas.api.types.is_integer_dtype(index) and not index.hasnans  # Floats would round nanoseconds.
            steps = np.diff(index.to_numpy(np.int64 if whole else float))
            if steps[0] and np.allclose(steps, steps.mean(), rtol=1e-6, atol=0):
                step = int(steps[0]) if whole else float(steps.mean())
                return cls("number", np.asarray(index[-1]).item(), step, index.name)
        return cls("number", len(index) - 1, 1)

    def moved(self, count: int) -> "IndexEnd":
        """The end after `count` more labels."""
        if self.kind == "number":
            return replace(self, last=self.last + count * self.step)
        label = self.following(count)[-1]
        return replace(self, last=int(label.ordinal) if self.kind == "period" else label.isoformat())

    def following(self, count: int) -> Any:
        """The next `count` labels."""
        pandas = importlib.import_module("pandas")
        if self.kind == "number" and isinstance(self.last, int) and isinstance(self.step, int):
            return pandas.RangeIndex(
                self.last + self.step, self.last + self.step * (count + 1), self.step, name=self.name
            )
        if self.kind == "number":
            return pandas.Index(self.last + self.step * np.arange(1, count + 1), name=self.name)
        options = {"periods": count + 1, "freq": self.step, "name": self.name}
        if self.kind == "calendar":
            xarray = importlib.import_module("xarray")
            return xarray.date_range(self.last, calendar=self.unit, use_cftime=True, **options)[1:]
        if self.kind == "period":
            return pandas.period_range(pandas.Period(ordinal=self.last, freq=self.step), **options)[1:]
        if self.kind == "duration":
            return pandas.timedelta_range(pandas.Timedelta(self.last), unit=self.unit, **options)[1:]
        last = pandas.Timestamp(self.last)
        return pandas.date_range(last.tz_convert(self.zone) if self.zone else last, unit=self.unit, **options)[1:]
