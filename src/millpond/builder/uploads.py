"""A user's file as one series, with a column per site."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from millpond.files import guessing
from millpond.files.faults import RowError
from millpond.files.spelling import Spelling
from millpond.files.table import FileError, Table

_USE_TABLES = "`millpond forecast` and TableForecaster take such tables."


@dataclass(frozen=True, eq=False)
class Upload:
    name: str
    frame: pl.DataFrame  # The columns of values, in the order of time.
    lines: pl.Series  # Where each row stands in the file.
    notes: list[str]

    @classmethod
    def read(cls, path: Path, name: str, check_shape: Callable[[int, int], None] = lambda *_: None) -> "Upload":
        """`name` is what the user calls the file. `check_shape` may refuse it before any cell is converted."""
        try:
            table = Table(path, Spelling())
            check_shape(*table.cells.frame.shape)
            return cls._of(table, name)
        except FileError as error:
            raise ValueError(str(error).replace(str(path), name, 1)) from None

    @classmethod
    def _of(cls, table: Table, file_name: str) -> "Upload":
        with table.naming_file():
            parts = guessing.guess_time(table, list(table.kinds))
            names = guessing.guess_targets(table, [name for name in table.kinds if name not in parts])
            if not names:
                raise ValueError("No column holds numbers to forecast.")
            frame, lines = pl.DataFrame(table.values(names, numeric=True)), table.cells.lines
            if not parts:
                return cls(file_name, frame, lines, table.notes)
            times = table.times(parts)
            if repeated := times.is_duplicated().arg_true().to_list():
                raise RowError("A time is repeated, and the builder takes one series", repeated, _USE_TABLES)
        order, steps = times.arg_sort(), times.sort().diff().drop_nulls().to_physical().to_numpy()
        notes = [*table.notes, f"Ordered by {' and '.join(parts)}."]
        if len(steps) and steps.max() > 1.5 * steps.min():
            notes.append("The times are unevenly spaced, and each row is taken as one step.")
        return cls(file_name, frame[order], lines[order], notes)

    def complete(self, columns: Sequence[str]) -> pl.DataFrame:
        for name in columns:
            if gaps := self.lines.filter(~self.frame[name].is_finite().fill_null(False)).to_list():
                error = RowError(f"Column {name!r} lacks values", gaps, f"Leave it out. {_USE_TABLES}")
                raise ValueError(error.restated("line", gaps))
        return self.frame[list(columns)]


def read_series(path: str | os.PathLike[str], columns: Sequence[str] | None = None) -> pl.DataFrame:
    """The columns of values in a CSV, TSV, Parquet, xlsx or .npy file, ordered by its time column if it has one."""
    upload = Upload.read(Path(path), str(path))
    return upload.complete(columns or upload.frame.columns)
