"""Which columns hold the time, the series' ids and the values, when the user has not said."""

import contextlib
import re
from itertools import combinations, pairwise, takewhile

import polars as pl

from millpond.files.dates import PARTS_OF_YEAR, TIME_NAME, resembles_dates, times_from_numbers
from millpond.files.faults import RowError
from millpond.files.table import Table

_HOUR = "(hour|hr)(.?(end|ending|beginning|of.?day))?|hh"
_PARTS = ("year|yr|yyyy", "month|mon|mo|mm", "day|dy|dd", _HOUR, "minute|min", "second|sec")
_NO_VALUE = re.compile(r"(?i)(.*[\W_])?id|unnamed: 0|__index_level_\d__")
_COUNTER = re.compile(r"(?i)t|steps?|index|idx|i|n|no\.?|#|row|sample|column1|unnamed: 0|t ?[(\[].*")
_ID = re.compile(r"(?i)(.*[\W_])?(id|code|sku|store|shop|site|station|item|product|series|sensor|run)")
_CALENDAR = re.compile(rf"(?i){'|'.join(_PARTS[:3])}|hour|minute|quarter|week|weekday|day.?of.*|decimal.?(date|year)")


def guess_time(table: Table, free: list[str]) -> list[str]:
    """The column or columns that spell the time; none if the rows are undated."""
    cells = table.cells.frame
    parts = [next((name for name in free if re.fullmatch(part, name, re.IGNORECASE)), "") for part in _PARTS]
    if dated := [name for name in table.named("date") if name in free]:
        name = max(dated, key=lambda name: cells[name].n_unique())
        clock = [each for each in table.named("clock") if each in free][:1] or list(takewhile(bool, parts[3:]))
        times_of_day = cells[name].cast(pl.String).str.contains(r"\d:(0[1-9]|[1-5])|[1-9]0?:00:|[ T]0?[1-9]\d?:").any()
        return [name] if times_of_day else [name, *clock]
    if parts[0]:
        within = [name for name in free if name.lower() in PARTS_OF_YEAR][:1]
        found = [*takewhile(bool, parts)] if parts[1] else [parts[0], *within]
        return found + [name for name in table.named("clock") if len(found) == 3][:1]
    several = len(table.named("number", "flag")) > 1 and not table.is_array
    numeric = [name for name in table.named("number") if name in free and several]
    likely = [name for name in numeric if TIME_NAME.search(name) or _is_counter(name)]
    likely.sort(key=lambda name: (_is_counter(name), name.lower() in ("column1", "unnamed: 0")))
    # Dates that cannot be read must raise an error: the newest row may come first, or some may be absent.
    unread = [name for name in table.named("text") if name in free and cells[name].dtype == pl.String]
    found = [name for name in likely if _runs_like_time(table, name)]
    return (found or [name for name in unread if resembles_dates(cells[name]) and not _counts_up(cells[name])])[:1]


def guess_id(table: Table, time: pl.Series | None, free: list[str]) -> list[str]:
    """The fewest columns that tell apart the rows which share a time, or else an id whose rows come in blocks."""
    labels = {name: table.labels(name) for name in table.named("text", "number") if name in free}
    named = [name for name in labels if _ID.fullmatch(name)]
    if time is None or (repeats := len(time) - time.n_unique()) < len(time) / 10:
        return [
            name for name in named if 1 < len(labels[name].rle()) == labels[name].n_unique() < len(labels[name]) / 6
        ][:1]
    most = time.alias("time").value_counts()["count"].to_numpy().max()
    others = sorted(labels.keys() - named, key=lambda name: (table.kinds[name] != "text", free.index(name)))
    options = named + [name for name in others if table.kinds[name] == "text" or labels[name].n_unique() <= most]
    for size in (1, 2, 3):
        for names in combinations(options[:8], size):
            keys = pl.DataFrame([labels[name] for name in names])
            left = len(time) - keys.with_columns(time.alias("")).n_unique()
            if left <= repeats / 20 and keys.n_unique() < len(time) / 2:
                return sorted(names, key=free.index)
    return []


def guess_targets(table: Table, free: list[str]) -> list[str]:
    """Every numeric column but calendar fields, ids and row numbers."""
    numeric = [name for name in table.named("number") if name in free]
    if table.is_array or len(numeric) < 2:
        return numeric
    values = [name for name in numeric if not _CALENDAR.fullmatch(name) and not _NO_VALUE.fullmatch(name)]
    if "column1" in values and "column2" not in table.kinds:  # Row labels, which pandas and R leave unnamed.
        values = [name for name in values if name != "column1" or (_numbers(table, name) % 1 != 0).any()]
    return [name for name in values if not (_is_counter(name) and _is_even(_numbers(table, name)))] or numeric


def check_ids(labels: list[pl.Series], time: pl.Series) -> None:
    """Refuse an id that looks like a slip for another: the same letters, and rows only where the other has none."""
    for column in (each for each in labels if each.dtype == pl.String):
        folded = pl.col("label").str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".").alias("folded")
        distinct = column.alias("label").unique().drop_nulls().to_frame().with_columns(folded)
        for _, alike in distinct.filter(pl.col("folded").is_duplicated()).group_by("folded"):
            rows = column.is_in(alike["label"].to_list())
            counts = column.filter(rows).alias("label").value_counts(sort=True)["label"]
            keys = pl.DataFrame([time, *(each for each in labels if each is not column)]).filter(rows)
            if keys.n_unique() == keys.height:
                problem = f"Column {column.name!r} spells one series as both {counts[0]!r} and {counts[-1]!r}"
                raise RowError(problem, (column == counts[-1]).arg_true().to_list(), "Use one spelling.")


def _counts_up(cells: pl.Series) -> bool:
    """Whether labels with no full year, such as 1-01 for the first year's January, show the rows to be in order."""
    keys = [tuple(map(int, re.findall(r"\d+", cell))) for cell in cells.fill_null("")]
    return not cells.str.contains(r"\d{4}").any() and all(a < b for a, b in pairwise(keys))


def _is_counter(name: str) -> bool:
    return bool(_COUNTER.fullmatch(name))


def _numbers(table: Table, name: str) -> pl.Series:
    with contextlib.suppress(ValueError):
        return table.numbers(name).drop_nulls()
    return pl.Series(dtype=pl.Float64)


def _is_even(values: pl.Series) -> bool:
    steps = values.diff().drop_nulls().to_numpy()
    return len(steps) > 0 and (abs(steps / (pl.Series(steps).median() or float("nan")) - 1) < 0.2).mean() > 0.7


def _runs_like_time(table: Table, name: str) -> bool:
    """Whether a column is time, rather than a measure with a name like "response time"."""
    values = _numbers(table, name)
    if len(values) < 2 or not _is_even(values.unique().sort()):
        in_order = values.is_sorted() or values.is_sorted(descending=True)
        return len(values) > 1 and in_order and times_from_numbers(values) is not None
    repeated = values.n_unique() < 0.9 * len(values)
    return not repeated or (
        _is_even(values) and bool(guess_id(table, values, [each for each in table.kinds if each != name]))
    )
