"""Reading the user's data as sequences of float rows, and giving results back in the same form."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from millpond.arrays import Floats
from millpond.engine.stored import PerThread
from millpond.estimators import frames, sources
from millpond.estimators.fields import Axes
from millpond.estimators.values import CHECKED_AT_ONCE, as_numbers, check_values, is_usable
from millpond.storage.tree import storable


@storable
@dataclass(frozen=True)
class Form:
    """How data came, apart from its values."""

    container: str  # "single", "list", or "stack" for an array of sequences.
    row_shape: tuple[int, ...]  # () for a one-dimensional series.
    library: str = "numpy"  # Or "pandas", "polars" and the like, or "dict".
    names: tuple[Any, ...] | None = None
    axes: Axes | None = None  # An xarray field's labels.

    @property
    def channels(self) -> int:
        return math.prod(self.row_shape)

    def name_of(self, sequence: int, name: str) -> str:
        return name if self.container == "single" else f"Sequence {sequence} of {name}"

    def restore(self, sequences: Sequence[Floats], indexes: Sequence[Any] | None = None) -> Any:
        shaped = [each if each.shape[1:] == self.row_shape else each.reshape(-1, *self.row_shape) for each in sequences]
        indexes = list(indexes or [None] * len(shaped))
        if self.axes is not None:
            return self.axes.build(shaped, indexes, self.container)
        if self.library != "numpy":
            shaped = frames.build(self.library, shaped, self.names or (), indexes)
        return shaped[0] if self.container == "single" else np.array(shaped) if self.container == "stack" else shaped


@dataclass(frozen=True, eq=False)
class Data:
    name: str
    sequences: list[Floats]  # Each (time, channels), float64.
    form: Form
    indexes: list[Any]  # Each sequence's pandas index, or None.

    @property
    def lengths(self) -> list[int]:
        return [len(sequence) for sequence in self.sequences]

    def split(self, rows: Floats) -> list[Floats]:
        """Rows laid end to end, cut as the sequences are."""
        return [rows[start:stop] for start, stop in pairwise(accumulate(self.lengths, initial=0))]

    def like(self, fitted: Form, owner: str) -> "Data":
        """The data with the channels that `owner` was fitted on: by name where both have names."""
        form, wanted = self.form, fitted.names
        if form.axes and fitted.axes:
            form.axes.require_order(fitted.axes, self.name)
        if wanted and form.names and form.row_shape and fitted.row_shape and wanted != form.names:
            if absent := [name for name in wanted if name not in form.names]:
                raise ValueError(
                    f"{self.name} lacks the columns {absent} that {owner} was fitted on; it has {list(form.names)}."
                )
            order = [form.names.index(name) for name in wanted]
            form = replace(form, names=wanted, row_shape=(len(order),))
            return replace(self, sequences=[sequence[:, order] for sequence in self.sequences], form=form)
        if form.channels != fitted.channels:
            hint = "Reshape your data to (time, channels)"
            if self.lengths[0] == fitted.channels:
                hint += ": it looks transposed" if form.row_shape else ": pass a single step as row[None, :]"
            raise ValueError(
                f"{self.name} has {form.channels} features, but {owner} is expecting {fitted.channels} features as "
                f"input. {hint}."
            )
        return self

    def require_numbers(self, may_miss: Any) -> "Data":
        """Check the sequences in memory. Short ones are looked at together, and alone only to place a fault."""
        numbered = [pair for pair in enumerate(self.sequences) if isinstance(pair[1], np.ndarray)]
        count = max(1, CHECKED_AT_ONCE // (max(self.lengths) * self.form.channels))
        for first in range(0, len(numbered), count):
            batch = numbered[first : first + count]
            if len(batch) == 1 or not is_usable(np.concatenate([rows for _, rows in batch])):
                for index, rows in batch:
                    check_values(rows, self.form.name_of(index, self.name), may_miss, self.form.names)
        return self

    def require_upright(self) -> "Data":
        """Refuse to train on one sequence of a few rows and very many channels, or on rows taken for sequences."""
        rows, channels, count = len(self.sequences[0]), self.form.channels, len(self.sequences)
        if count >= 50 and not self.form.row_shape and rows < 8 and set(self.lengths) == {rows}:
            raise ValueError(
                f"{self.name} is a list of {count} arrays of {rows} values, and a list of arrays is several sequences. "
                f"If they are rows, pass np.array({self.name}); if sequences, np.array({self.name})[:, :, None]."
            )
        if len(self.sequences) == 1 and rows < 20 and channels >= max(100, 10 * rows):
            raise ValueError(
                f"{self.name} has {rows} rows of {channels} channels. It looks transposed: arrays are "
                f"(time, channels); pass {self.name}.T."
            )
        return self.require_forwards()

    def require_forwards(self) -> "Data":
        """Refuse rows that their dates show to be shuffled, or newest first."""
        for index in self.indexes:
            if frames.holds_dates(index) and not (index.is_monotonic_increasing or index.hasnans):
                raise ValueError(
                    f"The dates of {self.name} are not in order, and rows are read from first to last. Call "
                    "sort_index(), pass several series as a list, or keep this order with reset_index(drop=True)."
                )
        return self

    def require_lengths(self, lengths: list[int], reason: str) -> "Data":
        if len(lengths) != len(self.lengths):
            raise ValueError(f"{self.name} has {len(self.lengths)} sequence(s), and needs {len(lengths)}: {reason}.")
        for index, (own, wanted) in enumerate(zip(self.lengths, lengths, strict=True)):
            if own != wanted:
                where = f"Sequence {index} of {self.name}" if len(lengths) > 1 else self.name
                hint = " It looks transposed: arrays are (time, channels)." if self.form.channels == wanted > 1 else ""
                raise ValueError(f"{where} has {own} rows, and needs {wanted}: {reason}.{hint}")
        return self


def _holds_sequences(value: Any, row_axes: int) -> bool:
    """A list of arrays is several sequences; a list of equally long lists of numbers is one table."""
    if not isinstance(value, list | tuple) or not value:
        return False
    if not isinstance(value[0], list | tuple):
        return len(getattr(value[0], "shape", ())) > 0 or isinstance(value[0], dict)
    return np.ndim(value[0]) > row_axes or len({np.size(item) for item in value}) > 1


def _checked(where: str, may_miss: Any, values: Any, first_row: int) -> Floats:
    rows = as_numbers(values.view(np.ndarray) if isinstance(values, np.memmap) else values, where)
    check_values(rows, where, may_miss, None, first_row)
    return rows


def read(value: Any, name: str, *, may_miss: Any = False, row_axes: int = 1, lazily: bool = False) -> Data:
    """Check and convert without copying where possible. An array with more than `row_axes` after time is a stack.

    `lazily`, large stored arrays stay where they are, as `Rows` that are checked as they are fetched.
    """
    if value is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target {name} is None.")
    container = "list" if _holds_sequences(value, row_axes) else "single"
    opened = [frames.open_frame(item, name, row_axes) for item in (value if container == "list" else [value])]
    if opened[0].axes:
        row_axes = max(1, len(opened[0].axes.row_dims))
    recent = PerThread() if lazily and sources.stays_stored([item.values for item in opened]) else None
    arrays: list[Any] = [
        sources.Unread(values, name, recent) if recent and sources.is_stored(values) else as_numbers(values, name)
        for values, *_ in opened
    ]
    if container == "single" and arrays[0].ndim == row_axes + 2 and len(arrays[0]):
        container, arrays, opened = "stack", list(arrays[0]), opened * len(arrays[0])
    form = Form(container, arrays[0].shape[1:], opened[0].library, opened[0].names, opened[0].axes)
    sequences = []
    for index, (array, item) in enumerate(zip(arrays, opened, strict=True)):
        where = form.name_of(index, name)
        if not 1 <= array.ndim <= row_axes + 1:
            raise ValueError(
                f"{where} has shape {array.shape}; expected (time, channels), or a list or stack of those."
            )
        if not array.size:
            kind = "feature" if len(array) else "sample"
            raise ValueError(
                f"{where} is empty: it has 0 {kind}(s) (shape={array.shape}) while a minimum of 1 is required."
            )
        own = (
            replace(form, row_shape=array.shape[1:], names=item.names, axes=item.axes)
            if (array.shape[1:], item.names, item.axes) != (form.row_shape, form.names, form.axes)
            else form
        )
        unread = isinstance(array, sources.Unread)
        rows = array.rows(functools.partial(_checked, where, may_miss)) if unread else array.reshape(len(array), -1)
        if own is not form:
            rows = Data(where, [rows], own, []).like(form, "the first sequence").sequences[0]
        sequences.append(rows)
    return Data(name, sequences, form, [item.index for item in opened]).require_numbers(may_miss)
