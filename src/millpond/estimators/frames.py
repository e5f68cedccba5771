"""Dataframes, series and dicts of columns: taking them apart, building them, and continuing their index."""

import importlib
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from millpond.arrays import Floats
from millpond.estimators.fields import Axes, is_field, open_field
from millpond.storage.tree import storable


class Opened(NamedTuple):
    values: Any
    library: str = "numpy"
    names: tuple[Any, ...] | None = None
    index: Any = None
    axes: Axes | None = None


def open_frame(value: Any, name: str, row_axes: int = 1) -> Opened:
    if isinstance(value, np.ndarray | list | tuple):
        return Opened(value)
    if sparse.issparse(value):
        raise TypeError(f"{name} is sparse, and sparse data is not supported. Pass {name}.toarray().")
    if isinstance(value, dict):
        if len({np.shape(column) for column in value.values()}) != 1 or np.ndim(next(iter(value.values()))) != 1:
            raise ValueError(f"{name} is a dict, so each entry must be one column, and all of one length.")
        return Opened(np.column_stack(list(value.values())), "dict", tuple(value))
    if is_field(value):
        values, index, axes = open_field(value, name, row_axes)
        return Opened(values, index=index, axes=axes)
    import narwhals

    frame = narwhals.from_native(value, allow_series=True, eager_only=True, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame | narwhals.Series):
        return Opened(value)
    types = dict(frame.schema) if isinstance(frame, narwhals.DataFrame) else {frame.name: frame.dtype}
    if others := [
        column
        for column, kind in types.items()
        if not (kind.is_numeric() or kind in (narwhals.Boolean, narwhals.Object))
    ]:
        raise ValueError(
            f"{name} has columns that are not numbers: {others}. Drop them, or use TableForecaster for a dated table."
        )
    index = narwhals.maybe_get_index(frame)
    values = frame.to_numpy() if index is None else value.to_numpy(float, na_value=np.nan)
    return Opened(values, "polars" if index is None else "pandas", tuple(types), index)


def build(library: str, values: Floats, names: tuple[Any, ...] | None, index: Any) -> Any:
    names = names or ()
    if library == "dict":
        return dict(zip(names, values.T, strict=True))
    module = importlib.import_module(library)
    if library == "pandas":
        return (
            module.Series(values, index, name=names[0])
            if values.ndim == 1
            else module.DataFrame(values, index, list(names))
        )
    texts = ["" if name is None else str(name) for name in names]
    return module.Series(texts[0], values) if values.ndim == 1 else module.DataFrame(values, texts, orient="row")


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
            steps = np.diff(index.to_numpy(float))
            if steps[0] and np.allclose(steps, steps.mean(), rtol=1e-6, atol=0):
                step = round(steps[0]) if pandas.api.types.is_integer_dtype(index) else float(steps.mean())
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
