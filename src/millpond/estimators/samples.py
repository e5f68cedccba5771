"""Telling a single sample from a block of rows, and giving a single result its form."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from millpond.arrays import Floats
from millpond.estimators.inputs import Form


def shape_of(value: Any) -> tuple[int, ...] | None:
    """The shape of an array, a number or a flat list, without converting it; None for anything else."""
    if isinstance(value, list | tuple):
        return (len(value),) if all(shape_of(item) == () for item in value[:1]) else None
    if isinstance(value, dict):
        return (len(value),) if all(shape_of(item) == () for item in value.values()) else None
    return getattr(value, "shape", () if np.isscalar(value) else None)


def is_sample(value: Any, form: Form) -> bool:
    """Whether `value` is one row, for a model that was fitted on data of this form."""
    shape = shape_of(value)
    if shape is None or len(shape) > 1:
        return shape == form.row_shape
    return form.channels > 1 or shape in ((), (1,)) or isinstance(value, dict)


def as_block(sample: Any) -> Any:
    """A sample as a block of one row. A dict and a row of a pandas frame keep their names."""
    if hasattr(sample, "items") and all(isinstance(name, str) for name, _ in sample.items()):
        return {name: [value] for name, value in sample.items()}
    return np.asanyarray(list(sample.values()) if isinstance(sample, dict) else sample)[None]


def blocked(value: Any, form: Form | None) -> Any:
    """`value`, made a block if it is a single sample."""
    return as_block(value) if form is not None and is_sample(value, form) else value


def plain_floats(value: Any) -> Floats | None:
    """A number, or a flat list or array of numbers, as a vector of float64; None for what needs proper reading."""
    listed = isinstance(value, list | tuple) and all(isinstance(item, float | int) for item in value)
    if listed or type(value) is np.ndarray or isinstance(value, np.number | float | int):
        array = np.asarray(value)
        if array.ndim < 2 and array.dtype.kind in "fiub":
            return array.astype(float).ravel()
    return None


def plain_rows(value: Any, form: Form, most: int) -> Floats | None:
    """A plain sample, or an array of at most `most` rows of this form, as (time, channels); None for all else."""
    if type(value) is np.ndarray and value.dtype.kind in "fiub":
        if value.ndim and value.shape[1:] == form.row_shape:
            return value.reshape(len(value), -1).astype(float, copy=False) if 0 < len(value) <= most else None
        if value.shape == form.row_shape:
            return value.reshape(1, -1).astype(float, copy=False)
    values = plain_floats(value)
    return values[None] if values is not None and len(values) == form.channels else None


def emitter(values: Floats, shape: tuple[int, ...], dtype: Any) -> Callable[[], Any]:
    """The quickest function that copies a vector's present values as one result: an array, or a number."""
    if dtype != np.float64:
        return functools.partial(np.dtype(dtype).type, values.reshape(shape))
    return values.reshape(shape).copy if shape else functools.partial(values.__getitem__, 0)
