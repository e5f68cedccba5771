"""xarray's arrays and datasets: taking their values unread, and putting their coordinates back on results."""

import importlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from millpond.arrays import Floats
from millpond.estimators.sources import SMALL_BYTES, is_a
from millpond.storage.tree import storable

_VARIABLES = "variable"


@storable
@dataclass(frozen=True, eq=False)
class Axes:
    """All that labels a field, apart from its times."""

    dims: tuple[Any, ...]  # Any stack's, time, then a row's.
    time: Any
    coords: dict[Any, tuple[Any, ...]]  # Each with its dims, values and attributes.
    attrs: dict[Any, Any]
    name: Any = None
    variables: dict[Any, dict[Any, Any]] | None = None  # A dataset's, with their attributes.

    @property
    def row_dims(self) -> tuple[Any, ...]:
        return self.dims[self.dims.index(self.time) + 1 :]

    def require_order(self, fitted: "Axes", name: str) -> None:
        """The same dimensions or labels in another order would feed each channel another's values."""
        pairs = {"dimensions": (self.row_dims, fitted.row_dims)}
        for dim in {*self.row_dims} & {*fitted.row_dims} & {*self.coords} & {*fitted.coords}:
            pairs[f"labels of {dim!r}"] = (self.coords[dim][1].tolist(), fitted.coords[dim][1].tolist())
        for what, (own, wanted) in pairs.items():
            if own != wanted and set(own) == set(wanted):
                raise ValueError(
                    f"{name} has its {what} in the order {list(own[:8])}, and they are needed as {list(wanted[:8])}. "
                    "Reorder them with transpose or sel."
                )

    def stacked_like(self, other: "Axes | None") -> "Axes":
        """The same rows, for the sequences that `other` has."""
        stack = other.dims[: other.dims.index(other.time)] if other else ()
        coords = {name: each for name, each in self.coords.items() if {*each[0]} <= {*self.row_dims}}
        if other:
            coords |= {name: each for name, each in other.coords.items() if stack and each[0] == stack}
        return replace(self, dims=(*stack, self.time, *self.row_dims), coords=coords)

    def build(self, sequences: list[Floats], indexes: list[Any], container: str) -> Any:
        if container == "stack" and self.dims[0] != self.time:
            return self._field(np.stack(sequences), self.dims, indexes[0])
        fields = [
            self._field(each, (self.time, *self.row_dims), at) for each, at in zip(sequences, indexes, strict=True)
        ]
        return fields[0] if container == "single" else np.stack(sequences) if container == "stack" else fields

    def _field(self, values: Floats, dims: tuple[Any, ...], index: Any) -> Any:
        sizes = dict(zip(dims, values.shape, strict=True))
        coords = {name: each for name, each in self.coords.items() if each[1].shape == tuple(map(sizes.get, each[0]))}
        if index is not None:
            coords[self.time] = (self.time, index)
        field = importlib.import_module("xarray").DataArray(values, coords, dims, self.name, self.attrs)
        if self.variables is None:
            return field
        dataset = field.to_dataset(_VARIABLES)
        for name, attrs in self.variables.items():
            dataset[name].attrs = dict(attrs)
        return dataset


def _plain(attrs: dict[Any, Any]) -> dict[Any, Any]:
    """The attributes that a model file can hold."""
    kinds = str | int | float | np.integer | np.floating
    return {name: value for name, value in attrs.items() if isinstance(value, kinds)}


def is_field(value: Any) -> bool:
    return is_a(value, "xarray", "DataArray") or is_a(value, "xarray", "Dataset")


def _time_dim(field: Any) -> Any:
    """The dimension that is called time or holds dates; otherwise None."""
    named = [dim for dim in field.dims if str(dim).lower() in ("time", "t")]
    dated = [dim for dim in field.dims if dim in field.coords and field[dim].dtype.kind == "M"]
    return next(iter(named + dated), None)


def open_field(field: Any, name: str, row_axes: int) -> tuple[Any, Any, Axes]:
    """The values with time first, or second in a stack; the index of the times, if any; and the other labels."""
    variables, is_large = None, field.nbytes > SMALL_BYTES and not field.chunks
    if hasattr(field, "data_vars"):
        if len({frozenset(each.dims) for each in field.data_vars.values()}) != 1:
            shapes = {key: each.dims for key, each in field.data_vars.items()}
            raise ValueError(f"The variables of {name} must have the same dimensions; select among {shapes}.")
        variables = {key: _plain(each.attrs) for key, each in field.data_vars.items()}
        field = (field.chunk("auto") if is_large else field).to_dataarray(_VARIABLES).transpose(..., _VARIABLES)
    if not field.dims:
        raise ValueError(f"{name} has no dimensions; expected (time, channels).")
    time, may_stack = _time_dim(field), field.ndim == row_axes + 2
    time = field.dims[may_stack] if time is None else time
    if field.dims.index(time) > may_stack:
        # Without chunks, xarray would read a transposed file value by value.
        field = (field.chunk("auto") if is_large else field).transpose(time, ...)
    coords = {
        key: (each.dims, each.to_numpy(), _plain(each.attrs))
        for key, each in field.coords.items()
        if time not in each.dims and (each.dtype.kind != "O" or all(isinstance(item, str) for item in each.values.flat))
    }
    axes = Axes(field.dims, time, coords, _plain(field.attrs), field.name, variables)
    return field.data if field.chunks else field.variable, field.indexes.get(time), axes
