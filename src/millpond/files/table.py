"""A user's table, whose columns are converted when they are asked for."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import polars as pl

from millpond.files import dates, numbers
from millpond.files.faults import RowError, listed
from millpond.files.reading import read_cells
from millpond.files.spelling import Spelling


class FileError(Exception):
    """A fault in a user's file, with the file's name."""


class Table:
    """A fault in a column that nobody uses stops nothing."""

    def __init__(self, path: Path, spelling: Spelling) -> None:
        self.name = "standard input" if str(path) == "-" else str(path)
        self.spelling = spelling
        self._converted: dict[str, pl.Series] = {}
        with self.naming_file():
            self.cells = read_cells(path, spelling)
        self.notes, self.is_array = self.cells.notes, self.cells.is_array

    @contextlib.contextmanager
    def naming_file(self, kind: type[ValueError] = ValueError) -> Iterator[None]:
        """Restate errors of this kind with the file's name, and its lines in place of rows."""
        try:
            yield
        except kind as error:
            message = str(error)
            if isinstance(error, RowError):
                message = error.restated("line", self.cells.lines.gather(error.rows).to_list())
            raise FileError(f"{self.name}: {message}") from None

    def keep(self, rows: pl.Series) -> None:
        """Forget the rows where `rows` is false."""
        self._converted.clear()
        self.cells.frame, self.cells.lines = self.cells.frame.filter(rows), self.cells.lines.filter(rows)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """What each column holds: date, clock, number, flag, text, or nothing (empty)."""
        return {name: self._kind(self._filled(name)) for name in self.cells.frame.columns}

    def named(self, *kinds: str) -> list[str]:
        """The columns of these kinds."""
        return [name for name, kind in self.kinds.items() if kind in kinds]

    def has(self, names: Sequence[str]) -> bool:
        return {*map(_folded, names)} <= {*map(_folded, self.cells.frame.columns)}

    def find(self, names: Sequence[str]) -> list[str]:
        """The columns that a user means. Letter case is free, and commas separate names."""
        columns = self.cells.frame.columns
        folded = {_folded(name): name for name in columns}
        found = []
        for given in names:
            for name in [given] if _folded(given) in folded else given.split(","):
                if _folded(name) not in folded:
                    raise ValueError(f"There is no column {name!r}. The columns are {listed(columns, 20)}.")
                found.append(name if name in columns else folded[_folded(name)])
        return found

    def labels(self, name: str) -> pl.Series:
        """A column as it is written, so that the id 007 keeps its zeros."""
        column = self.cells.frame[name]
        return column.replace("", None) if column.dtype == pl.String else column

    def values(self, names: Sequence[str], *, numeric: bool = False) -> list[pl.Series]:
        """Columns as numbers, flags or text, with null for missing values."""
        columns = [
            self.numbers(name) if numeric or self.kinds[name] == "number" else self._values(name, False)
            for name in names
        ]
        floats = [column for column in columns if column.dtype == pl.Float64]
        markers = [float(text) for text in self.spelling.missing or () if re.fullmatch(r"-?\d+(\.\d*)?", text)]
        if not self.spelling.missing and floats:
            markers, doubtful = self._markers
            for marker in markers + doubtful:
                if count := sum((column == marker).sum() for column in floats):
                    self._note_marker(marker, int(count), marker in markers)
        return [c.set(c.is_in(markers), None) if c.dtype == pl.Float64 and markers else c for c in columns]

    def numbers(self, name: str) -> pl.Series:
        """A column as numbers, with no search for markers of missing values."""
        if name not in self._converted:
            self._converted[name] = self._values(name, numeric=True)
        return self._converted[name]

    def times(self, names: Sequence[str]) -> pl.Series:
        """The time that one or more columns spell: datetimes or, failing that, numbers."""
        return self._time(names[0]) if len(names) == 1 else self._joined_time(names)

    def date_order(self, name: str) -> str | None:
        """The order of day, month and year that was given, or that a column shows."""
        column = self.cells.frame[name]
        return self.spelling.date_order or (dates.find_order(column) if column.dtype == pl.String else None)

    def in_zone(self, times: pl.Series, ids: list[pl.Series]) -> pl.Series:
        zone = self.spelling.timezone
        return dates.in_zone(times, zone, ids) if zone and times.dtype.is_temporal() else times

    def _time(self, name: str) -> pl.Series:
        column = self._filled(name)
        if self.kinds[name] == "number":
            column = self.numbers(name)
            if column.null_count():
                raise RowError(f"Column {name!r} is empty", column.is_null().arg_true().to_list())
            found = dates.times_from_numbers(column)
            return (
                found
                if found is not None
                else column.cast(pl.Int64)
                if ((column % 1 == 0) & (column.abs() < 2**53)).all()
                else column
            )
        return column if column.dtype.is_temporal() else dates.parse_times(column.cast(pl.String), self.spelling)

    def _joined_time(self, names: Sequence[str]) -> pl.Series:
        """A date and a time of day, or year, month and so on down, in that order."""
        texts = [self._filled(name).cast(pl.String).fill_null("?").str.replace(r"^(\d+)\.0$", "$1") for name in names]
        if self.kinds[names[0]] == "date" or texts[0].str.len_chars().max() != 4:
            day, clock = texts[0].str.replace(r"[ T]00:00:00(\.0+)?$", ""), texts[1:]
        elif mark := dates.PARTS_OF_YEAR.get(names[1].lower()):
            day, clock = texts[0] + f"-{mark}" + texts[1].str.strip_chars_start("QqWw"), []
        else:
            day, clock = texts[0] + "-" + texts[1] + ("-" + texts[2] if texts[2:] else ""), texts[3:]
        if clock and self.kinds[names[-1]] != "clock":
            hour, minute, second = (part.str.zfill(2) for part in [*clock, *[pl.Series(["0"])] * 2][:3])
            clock = [hour + ":" + minute + ":" + second]
        text = day + " " + clock[0] if clock else day
        label = next(name for name in ("time" if clock else "date", "+".join(names)) if self._is_free(name, names))
        return dates.parse_times(text.alias(label), self.spelling)

    def _is_free(self, name: str, used: Sequence[str]) -> bool:
        return name in used or name not in self.kinds

    def _filled(self, name: str) -> pl.Series:
        column = self.cells.frame[name]
        return numbers.blanked(column, self.spelling.missing or ()) if column.dtype == pl.String else column

    def _kind(self, column: pl.Series) -> str:
        if not column.count():
            return "empty"
        if column.dtype != pl.String:
            known = {pl.Date: "date", pl.Datetime: "date", pl.Time: "clock", pl.Boolean: "flag"}
            return "number" if column.dtype.is_numeric() else known.get(column.dtype.base_type(), "text")
        sample = column.drop_nulls()
        sample = sample.gather_every(max(1, len(sample) // 2000))
        if numbers.looks_like_numbers(sample):
            return "date" if dates.digits_are_dates(sample) else "number"
        if numbers.parse_flags(sample) is not None and numbers.parse_flags(column) is not None:
            return "flag"
        if dates.looks_like_dates(sample):
            return "date"
        return "clock" if dates.looks_like_clock(sample) else "text"

    def _values(self, name: str, numeric: bool) -> pl.Series:
        column, kind = self._filled(name), self.kinds[name]
        if column.dtype != pl.String:
            return column.cast(pl.Float64) if kind == "number" else column
        if kind == "flag" and (flags := numbers.parse_flags(column)) is not None:
            return flags
        if kind not in ("number", "empty") and not numeric:
            return column
        others = (self.cells.frame[other].head(2000) for other in self.named("number") if other != name)
        texts = (other for other in others if other.dtype == pl.String)
        mark = self.spelling.decimal or numbers.find_decimal_mark(column, texts, self.cells.separator)
        return numbers.parse_numbers(column, mark)

    @cached_property
    def _markers(self) -> tuple[list[float], list[float]]:
        """Markers are sought in every column, as one may be plain in some columns only."""
        columns = []
        for name in self.named("number"):
            with contextlib.suppress(ValueError):
                columns.append(self.numbers(name))
        return numbers.find_markers(columns)

    def _note_marker(self, marker: float, count: int, sure: bool) -> None:
        if sure:
            note = f"Read {marker:g} as a missing value ({count:,} cells); --missing none keeps it as a number."
        else:
            note = f"Kept {marker:g} as a number ({count:,} cells); if it means no value, use --missing={marker:g}."
        self.notes.append(note)


def _folded(name: str) -> str:
    return "_".join(name.casefold().split())
