"""A user's file as a frame whose columns have roles."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from millpond.cli.options import Reading, Roles
from millpond.files import guessing
from millpond.files.faults import listed
from millpond.files.spelling import Spelling
from millpond.files.table import Table

_FEWEST_PLAIN_ROWS = 12  # The array estimators cannot choose their settings from fewer.


@dataclass
class Dataset:
    table: Table
    frame: pl.DataFrame
    time: str | None
    time_parts: list[str]
    id: list[str]
    targets: list[str]
    known: list[str]
    past: list[str]
    trailing: pl.DataFrame = field(default_factory=pl.DataFrame)  # The last rows, whose targets are still empty.

    @property
    def is_plain(self) -> bool:
        """Whether it is one complete undated series, and so a job for the array estimators."""
        if self.id or self.known or self.past or any(self.frame.null_count().row(0)):
            return False
        if len(self.frame) < _FEWEST_PLAIN_ROWS or not all(dtype.is_numeric() for dtype in self.frame.dtypes):
            return False
        if not self.frame.select(pl.all().is_finite().all()).pipe(lambda sound: all(sound.row(0))):
            return False
        if self.time is None:
            return True
        steps = self.frame[self.time].diff().drop_nulls().to_numpy()
        yearly = re.search("(?i)year|jahr|año|année", self.time)
        return not yearly and len(steps) > 0 and 0 < steps.max() < 1.5 * steps.min()

    def keep(self, rows: pl.Series) -> None:
        self.frame = self.frame.filter(rows)
        self.table.keep(rows)

    def remarks(self) -> list[str]:
        """How the file was read, for stderr."""
        used = {*self.time_parts, *self.id, *self.targets, *self.known, *self.past}
        lines = [f"Read {self.table.name}: {len(self.frame):,} rows.", *self.table.notes]
        numbers = self.table.cells.lines
        if not self.time and (skipped := numbers[-1] - numbers[0] + 1 - len(numbers)):
            lines.append(
                f"Skipped {skipped:,} empty or comment lines; if they stand for missing values, write NA there."
            )
        if len(self.time_parts) > 1:
            lines.append(f"Joined {' and '.join(self.time_parts)} into the column {self.time}.")
        if unused := [name for name in self.table.kinds if name not in used]:
            lines.append(f"Not used: {listed(unused, 20)}")
        return lines


def open_table(path: Path, reading: Reading) -> Table:
    return Table(path, Spelling(**vars(reading)))


def read_dataset(table: Table, roles: Roles, *, with_targets: bool = True) -> Dataset:
    """Find what `roles` leaves open. An empty list in it means that no column has the role."""
    with table.naming_file():
        roles = replace(roles, time=[]) if roles.time == ["none"] and not table.has(["none"]) else roles
        given = {role: None if names is None else table.find(names) for role, names in vars(roles).items()}
        named = [name for names in given.values() for name in names or []]
        if twice := [name for name, count in Counter(named).items() if count > 1]:
            raise ValueError(f"Column {twice[0]!r} is named twice; each column has one role.")
        free = [name for name in table.kinds if name not in named]
        parts = guessing.guess_time(table, free) if given["time"] is None else given["time"]
        free = [name for name in free if name not in parts]
        times, ids = table.times(parts) if parts else None, given["id"]
        if ids is None:
            ids = guessing.guess_id(table, times, free)
        targets = given["target"] or guessing.guess_targets(table, [name for name in free if name not in ids])
        if not with_targets:
            targets = []
        elif not targets:
            raise ValueError(f"No column holds numbers to forecast. The columns are {listed(list(table.kinds), 20)}.")
        labels, known, past = (
            [table.labels(name) for name in ids],
            given["covariates"] or [],
            given["past_covariates"] or [],
        )
        if times is not None:
            guessing.check_ids(labels, times)
            times = table.in_zone(times, labels)
        columns = [*labels, *[times] * bool(parts), *table.values(targets, numeric=True), *table.values(known + past)]
        time = None if times is None else times.name
        data = Dataset(table, pl.DataFrame(columns), time, parts, ids, targets, known, past)
    if targets and not time and _ends_in_total(data.frame[targets]):
        table.notes.append(f"Left out line {table.cells.lines[-1]}, which is the total of the others.")
        data.keep(pl.int_range(len(data.frame), eager=True) < len(data.frame) - 1)
    return data


def _ends_in_total(frame: pl.DataFrame) -> bool:
    """Whether the last row is a total with no label, far beyond the values that it sums."""
    if len(frame) < 6:
        return False
    values, last = frame[:-1].cast(pl.Float64).fill_null(0).to_numpy(), frame[-1:].cast(pl.Float64).to_numpy()[0]
    with np.errstate(all="ignore"):
        return np.allclose(values.sum(axis=0), last, 1e-6, 0) and (np.abs(last) > 3 * np.abs(values).max(axis=0)).any()


def split_trailing(data: Dataset) -> None:
    """Rows after the last value of any target are the future, not history."""
    frame = data.frame
    filled = frame.select(
        pl.any_horizontal(frame[name].fill_nan(None).is_not_null() for name in data.targets)
    ).to_series()
    order = frame[data.time] if data.time else pl.int_range(len(frame), eager=True)
    if filled.any() and not (kept := order <= order.filter(filled).max()).all():
        data.trailing = frame.filter(~kept)
        data.keep(kept)
        data.table.notes.append(f"Took the last {len(data.trailing):,} rows, which have no values yet, as the future.")
