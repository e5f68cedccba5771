"""Reading class labels of any type, one for each sequence or one for each step, and their weights."""

import contextlib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from millpond.arrays import Floats, Ints
from millpond.descriptions.options import check_number
from millpond.estimators.inputs import Data, read

_SHORT = 2000  # Values.


def read_sequences(X: Any, lazily: bool = False) -> Data:
    """Like `read`. A column of arrays, as a table or NumPy keeps ragged data, is a list of sequences."""
    if getattr(X, "dtype", None) == object and X.ndim == 1 and len(X) and np.ndim(next(iter(X))):  # noqa: E721
        X = [np.asarray(item) if isinstance(item, list) else item for item in X]
    if _are_short_arrays(X):
        with contextlib.suppress(ValueError):  # Read one by one, the sequence with the fault is named.
            whole, bounds = read(np.concatenate(X), "X"), np.cumsum([0, *map(len, X)]).tolist()
            form = replace(whole.form, container="list" if isinstance(X, list) else "stack")
            return Data(
                "X", [whole.sequences[0][start:stop] for start, stop in pairwise(bounds)], form, [None] * len(X)
            )
    return read(X, "X", lazily=lazily)


def _are_short_arrays(X: Any) -> bool:
    """Whether reading each on its own would take longer than running the reservoir on it."""
    return (isinstance(X, list) or (type(X) is np.ndarray and X.ndim == 3)) and all(
        type(item) is np.ndarray and item.dtype.kind in "fiu" and 0 < item.ndim < 3 and 0 < item.size < _SHORT
        for item in X
    )


def _is_series(item: Any) -> bool:
    """A tuple is one label."""
    return isinstance(item, list) or len(getattr(item, "shape", ())) > 0


def _as_array(values: Any) -> Any:
    """NumPy would turn a list of mixed types into strings, and one of tuples into a matrix."""
    if not isinstance(values, list | tuple | range):
        return np.asarray(values)
    kinds = set(map(type, values))
    if any(all(issubclass(kind, plain) for kind in kinds) for plain in (str, Real, np.bool_, np.datetime64)):
        return np.asarray(values)
    return np.fromiter(values, object, len(values))


def flattened(values: Any, data: Data, name: str, per_step: bool | None = None) -> tuple[Any, bool]:
    """One array of all the values, and whether they belong to steps. If `per_step` is given, they must agree."""
    if values is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target {name} is None.")
    array, lengths = _as_array(values), data.lengths
    if not array.ndim:
        raise ValueError(f"{name} must be a list or an array; got {values!r}.")
    parts = [array]
    if nested := len(array) > 0 and _is_series(array[0]):
        parts = [_as_array(part) for part in array]
        parts = [part[:, 0] if part.shape[1:] == (1,) else part for part in parts]
        if any(part.ndim != 1 for part in parts):
            raise ValueError(f"{name} must hold one value for each sequence or each step, not a row of values.")
    own, single = [len(part) for part in parts], data.form.container == "single"
    flat = np.concatenate(parts if len({part.dtype.kind for part in parts}) == 1 else [p.astype(object) for p in parts])
    if nested and own != lengths and set(own) == {1}:
        message = f"A column-vector {name} was passed when a 1d array was expected. It is read as one."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
        own, nested = [len(flat)], False
    if per_step is not False and own == lengths and (nested or single or per_step):
        return flat, True
    if not per_step and not nested and len(flat) == len(lengths):
        return flat, False
    got = f"{len(own)} series of lengths {own[:5]}" if nested else f"{len(flat)} values"
    wanted = {None: "each sequence or for each step", True: "each step", False: "each sequence"}[per_step]
    hint = " A two-dimensional X is one sequence of (time, channels); give several as a list." if single else ""
    raise ValueError(
        f"{name} has {got}, and X has {len(lengths)} sequence(s) of lengths {lengths[:5]}"
        f"{' and so on' if len(lengths) > 5 else ''}. {name} needs one value for {wanted}.{hint}"
    )


def _is_missing(label: Any) -> bool:
    # pandas' NA does not say whether it equals itself.
    return label is None or not (isinstance(same := label == label, bool | np.bool_) and same)


def distinct(labels: Any) -> tuple[Any, Ints]:
    """The labels that occur, sorted if they can be, and each one's place among them."""
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    found = list(dict.fromkeys(labels))
    try:
        found = sorted(found)
    except TypeError:
        found.sort(key=repr)
    places = {label: place for place, label in enumerate(found)}
    return np.fromiter(found, object, len(found)), np.array([places[label] for label in labels], np.int64)


@dataclass(frozen=True, eq=False)
class Labels:
    classes: Any
    codes: Ints  # Places in `classes`.
    per_step: bool

    @classmethod
    def of(cls, y: Any, data: Data, per_step: bool | None = None) -> "Labels":
        labels, per_step = flattened(y, data, "y", per_step)
        classes, codes = distinct(labels)
        for code, label in enumerate(classes):
            if _is_missing(label) or (isinstance(label, float) and np.isinf(label)):
                raise ValueError(f"y contains NaN or another missing label ({label}) at {np.argmax(codes == code)}.")
        return cls(classes, codes, per_step)

    def require_classes(self) -> "Labels":
        """Refuse what cannot be a classifier's training labels."""
        count = len(self.classes)
        if count < 2:
            raise ValueError(f"y has one class, {self.classes[0]}; at least two are needed.")
        fractional = self.classes.dtype.kind == "f" and (self.classes % 1).any()
        if fractional and count > max(2, len(self.codes) / 2):
            raise ValueError(f"Unknown label type: y is continuous, with {count} values. Use ESNRegressor for numbers.")
        return self

    def places_in(self, classes: Any) -> Ints:
        """Each label's place in another list of classes, or -1."""
        places = {label: place for place, label in enumerate(classes)}
        return np.array([places.get(label, -1) for label in self.classes], np.int64)[self.codes]

    def class_weights(self, class_weight: Any, weights: Floats) -> Floats:
        """A factor for each class."""
        if class_weight is None:
            return np.ones(len(self.classes))
        if isinstance(class_weight, str) and class_weight == "balanced":
            totals = np.bincount(self.codes, weights, len(self.classes))
            return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
        if not isinstance(class_weight, Mapping):
            raise ValueError(f'class_weight must be None, "balanced" or a dict by label; got {class_weight!r}.')
        known = set(self.classes)
        # A fold of cross-validation may lack a class, so a spare key is wrong only if a class has none.
        if (unknown := [label for label in class_weight if label not in known]) and known - set(class_weight):
            raise ValueError(f"class_weight names {unknown}, and the classes are {self.classes.tolist()}.")
        return np.array([check_number("A class weight", class_weight.get(label, 1.0)) for label in self.classes])


def example_weights(sample_weight: Any, data: Data, labels: Labels) -> Floats:
    if sample_weight is None:
        return np.ones(len(labels.codes))
    weights, per_step = flattened(sample_weight, data, "sample_weight", None if labels.per_step else False)
    weights = np.repeat(weights, data.lengths) if labels.per_step and not per_step else weights
    weights = weights.astype(float)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError("sample_weight must be finite, with none negative and at least one that is not zero.")
    return weights
