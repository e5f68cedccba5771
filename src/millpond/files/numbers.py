"""Numbers as people spell them: decimal commas, grouped thousands, units and markers for missing values."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from millpond.files.faults import RowError
from millpond.files.spelling import BLANK

_FLAGS = {"true": True, "yes": True, "y": True, "false": False, "no": False, "n": False}


def blanked(cells: pl.Series, markers: Sequence[str]) -> pl.Series:
    """Text with null wherever it says that a value is missing."""
    return cells.set(cells.str.contains(BLANK) | cells.is_in(list(markers)), None)


def parse_flags(cells: pl.Series) -> pl.Series | None:
    """True and false, if the column holds nothing else."""
    flags = cells.str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
    return flags if flags.null_count() == cells.null_count() < len(cells) else None


def looks_like_numbers(cells: pl.Series) -> bool:
    """Whether most of the cells that are filled are numbers."""
    sample = _sample(cells)
    return 2 * max(_read(sample, mark).count() for mark in ".,") > len(sample)


def parse_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Text as floats; a cell that is no number is an error."""
    numbers = _read(cells, decimal)
    faulty = (numbers.is_null() & cells.is_not_null()).arg_true()
    if len(faulty):
        raise RowError(
            f"Column {cells.name!r} holds {cells[faulty[0]]!r}, which is not a number",
            faulty.to_list(),
            "Mend it or, if it marks a missing value, name it with --missing.",
        )
    return numbers


def find_decimal_mark(cells: pl.Series, others: Iterable[pl.Series], separator: str | None) -> str:
    """The decimal mark that a column shows, or else the one that the other columns or the separator show."""
    if not cells.str.contains(r",|\.\d{3}\b").any():
        return "."
    for columns in ([_sample(cells)], [cells], others):
        lead = sum(_read(each, ".").count() - _read(each, ",").count() for each in columns)
        if lead:
            return "." if lead > 0 else ","
    usual, other = (",", ".") if separator == ";" else (".", ",")
    doubtful = cells.filter(cells.str.contains(other, literal=True))
    if len(doubtful) and separator != ",":
        raise ValueError(
            f"The {other!r} in {doubtful[0]!r} (column {cells.name!r}) may mark decimals or thousands. "
            "Name the decimal mark with --decimal . or --decimal ,"
        )
    return usual


def find_markers(columns: list[pl.Series]) -> tuple[list[float], list[float]]:
    """Values such as -999 that surely stand for a missing reading, and those that only may.

    A marker lies far from every other value. It is sure if it is all nines, or recurs in several columns.
    """
    found: Counter[float] = Counter()
    for column in columns:
        values, counts = np.unique(column.drop_nulls().drop_nans().to_numpy(), return_counts=True)
        if len(values) < 10:
            continue
        middle = values[len(values) // 2]
        for end, inner in ((0, 1), (-1, -2)):
            marker = float(values[end])
            likely = _all_nines(marker) or (marker <= -9 and marker.is_integer() and counts[end] > 2)
            if likely and abs(marker - values[inner]) > max(abs(marker) / 2, abs(middle - values[inner])):
                found[marker] += 1
    sure = [marker for marker, count in found.items() if count > 1 or _all_nines(marker)]
    return sure, [marker for marker in found if marker not in sure]


def _all_nines(value: float) -> bool:
    return bool(re.fullmatch(r"-9{2,}|-9\.99+|-?9{2,}\.9+|9{4,}", f"{value:.12g}"))


def _sample(cells: pl.Series) -> pl.Series:
    filled = cells.drop_nulls()
    return filled.gather_every(max(1, len(filled) // 500))


def _read(cells: pl.Series, decimal: str) -> pl.Series:
    """Floats, with null where a cell is no number under this decimal mark."""
    if decimal == "." and (plain := cells.cast(pl.Float64, strict=False)).null_count() == cells.null_count():
        return plain
    text = cells.str.normalize("NFKC").str.replace("−", "-").str.replace(r"^\((.*)\)$|^(\d.*)-$", "-$1$2")
    text = text.str.replace(r"^([-+]?)[$€£¥]\s?", "$1")
    units = text.str.extract(r"\d(\s?[%$€£¥°]\p{L}?|\s\p{L}[\p{L}/23]{0,5})$").drop_nulls().unique()
    # Among bare numbers, "1.2 M" or "5%" is on another scale.
    if len(units) == 1 and (re.search("[$€£¥°]", units[0]) or not text.str.contains(r"[1-9][.,0]*$").any()):
        text = text.str.strip_suffix(units[0])
    group = r"[, '’]" if decimal == "." else r"[. '’]"
    whole = rf"([1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}|\d*)"
    valid = text.str.contains(rf"(?i)^[-+]?({whole}([{decimal}]\d*)?(e[-+]?\d+)?|inf(inity)?)$")
    text = text.str.replace_all(group, "").str.replace(",", ".")
    return text.set(~valid.fill_null(False), None).cast(pl.Float64, strict=False)
