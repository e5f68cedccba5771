"""Columns of dates and times as people spell them."""

import contextlib
import re
import zoneinfo

import numpy as np
import polars as pl

from millpond.files.days import readings
from millpond.files.faults import RowError
from millpond.files.spelling import ORDERS, Spelling
from millpond.runtime.forks import require_polars

PARTS_OF_YEAR = {"quarter": "Q", "qtr": "Q", "week": "W", "wk": "W", "doy": "D", "day_of_year": "D"}
TIME_NAME = re.compile(
    r"(?i)(^|[\W_]|(?-i:(?<=[a-z])(?=[A-Z])))"
    r"(date|time|datetime|timestamp|epoch|year|month|week|day|quarter|period|datum|jahr|fecha|año|année|ds|ts)($|[\W_])"
)

_CLOCK = (
    r"(?i)^(?<date>.*?)(?:(?:^|[\s,_T]+)(?<hour>\d{1,2})"
    r"(?::(?<minute>[0-5]\d)(?::(?<second>(?:[0-5]\d|60)(?:[.,]\d+)?))?\s*(?<half>[ap])?\.?m?\.?|\s*(?<only_half>[ap])m)"
    r"\s*(?<utc>z|utc|gmt)?\s*(?:(?<sign>[-+])(?<hours_ahead>\d\d):?(?<minutes_ahead>\d\d)?)?)?$"
)
_ISO = r"^[1-9]\d{3}-\d\d-\d\d([ T]\d\d:\d\d:[0-5]\d)?$"
_YEAR, _MONTH = r"(1[89]|20)\d\d", "(0[1-9]|1[0-2])"
_DIGITS_ONLY = rf"^({_YEAR}{_MONTH}(0[1-9]|[12]\d|3[01])|{_YEAR}\.{_MONTH}|{_MONTH}\.{_YEAR})$"
_DAY = 86_400_000_000  # Microseconds.


class DateOrderError(ValueError):
    def __init__(self, problem: str, orders: list[str]) -> None:
        super().__init__(f"{problem} Say which with --date-order {' or --date-order '.join(orders)}.")
        self.problem = problem


def looks_like_dates(cells: pl.Series) -> bool:
    """Whether most of a text column's cells are dates in some order of day, month and year."""
    require_polars()
    sample = _split(cells.gather_every(max(1, len(cells) // 50)))["date"]
    return sum(bool(readings(text)) for text in sample) > len(sample) / 2


def digits_are_dates(cells: pl.Series) -> bool:
    """Whether cells that pass for numbers, such as 20240131 or 01.2024, are too many dates for chance."""
    return cells.str.contains(_DIGITS_ONLY).all() and cells.n_unique() >= 6


def resembles_dates(cells: pl.Series) -> bool:
    """Whether text that cannot be read as dates is still meant as such, like "janv. 2024" or "01/24"."""
    pattern = r"\d[-/. ]+\d|\p{L}\.?[- ]\d\d$|" * bool(TIME_NAME.search(cells.name))
    pattern += rf"^\p{{L}}{{3,10}}\.? {_YEAR}$|\b\d\d?\W+\w+\W+{_YEAR}\b|\b{_YEAR}\W\d\d?\W\d"
    return 2 * cells.str.contains(pattern).sum() > len(cells) and cells.n_unique() >= 6


def find_order(cells: pl.Series) -> str | None:
    """The order of day, month and year, if only one fits the whole column."""
    orders = set(ORDERS).intersection(*map(readings, _split(cells.unique())["date"].unique()))
    return orders.pop() if len(orders) == 1 else None


def looks_like_clock(cells: pl.Series) -> bool:
    """Whether a text column holds times of day, such as 18:00 or 18.00.00."""
    pattern = r"(?i)^\d{1,2}(:\d\d(:\d\d(\.\d+)?)?|\.\d\d\.\d\d)\s*([ap]m)?$"
    return 2 * cells.str.contains(pattern).sum() > len(cells)


def parse_times(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """Text as datetimes. Times of day with an offset from UTC become UTC."""
    require_polars()
    if cells.str.contains(_ISO).all():  # The commonest spelling, at a tenth of the cost.
        full = (cells.str.replace("T", " ", literal=True) + " 00:00:00").str.head(19)
        if not (plain := full.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)).null_count():
            return plain
    distinct = cells.fill_null("").unique(maintain_order=True)
    place = cells.fill_null("").replace_strict(distinct, np.arange(len(distinct))).to_numpy()
    parts = _split(distinct)
    clock, ahead = _clock(parts)
    try:
        if (clock > _DAY).any():
            raise RowError("", [int(np.argmax(clock > _DAY))])
        wall = _days(parts["date"], spelling.date_order, cells.name) + clock.astype("m8[us]")
    except RowError as error:
        rows = np.flatnonzero(place == error.rows[0]).tolist()
        found = distinct[error.rows[0]]
        if not found:
            raise RowError(f"Column {cells.name!r} is empty", rows) from None
        problem = f"Column {cells.name!r} holds {found!r}, which cannot be read as a date"
        raise RowError(problem, rows, "Write dates like 2024-01-31, or take the rows in order (--time none).") from None
    # Daily rows keep their own dates whatever their offset.
    if np.isnan(ahead).all() or (len(np.unique(clock)) == 1 and not spelling.timezone):
        return pl.Series(cells.name, wall[place])
    if np.isnan(ahead).any():
        rows = np.flatnonzero(np.isnan(ahead)[place]).tolist()
        raise RowError(f"Only some times in column {cells.name!r} have an offset from UTC; these lack one", rows)
    return pl.Series(cells.name, (wall - ahead.astype("m8[m]"))[place]).dt.replace_time_zone("UTC")


def compact_dates(numbers: pl.Series) -> pl.Series | None:
    """Numbers as datetimes, if all are dates like 202401, 20240131, 2024013118 or 202401311830."""
    values = numbers.cast(pl.Float64).to_numpy()
    low, high = values.min(), values.max()
    earliest = {1e2: 1500, 1e4: 1500, 1e6: 1950, 1e8: 1900, 1e10: 1900}  # With ten digits, 1701010800 is Unix time.
    if (values % 1 == 0).all() and any(year * size < low and high < 2200 * size for size, year in earliest.items()):
        with contextlib.suppress(RowError):
            text = numbers.cast(pl.Int64).cast(pl.String)
            return parse_times(text.str.replace(r"^(\d{10})$", "${1}00"), Spelling())
    return None


def times_from_numbers(numbers: pl.Series) -> pl.Series | None:
    """Numbers in a time column that are dates: compact ones, spreadsheet days or Unix time."""
    if (compact := compact_dates(numbers)) is not None:
        return compact
    values = numbers.cast(pl.Float64).to_numpy()
    low, high = values.min(), values.max()
    # Fractions that are whole minutes, yet no round decimals, can only be times of day.
    by_minute = np.abs(values * 1440 - np.rint(values * 1440)).max() < 0.01 and (values.round(4) != values).any()
    if low > 10_000 and high < 80_000 and (by_minute or re.search("(?i)dat|day|month|week", numbers.name)):
        return pl.Series(numbers.name, np.datetime64("1899-12-30", "us") + np.rint(values * 86400).astype("m8[s]"))
    for per_second in (1, 1e3, 1e6, 1e9):
        if low > 3e8 * per_second and high < 4.2e9 * per_second:
            instants = np.rint(values * (1e6 / per_second)).astype("M8[us]")
            return pl.Series(numbers.name, instants).dt.replace_time_zone("UTC")
    return None


def in_zone(times: pl.Series, zone: str, series: list[pl.Series]) -> pl.Series:
    """Times in a named zone. Of two rows at one wall-clock time, the first precedes the clock change."""
    if zone not in zoneinfo.available_timezones():
        raise ValueError(f"{zone!r} is not a time zone. Use a name such as Europe/Paris or UTC.")
    times = times.cast(pl.Datetime("us")) if times.dtype == pl.Date else times
    if getattr(times.dtype, "time_zone", None):
        return times.dt.convert_time_zone(zone)
    first = pl.DataFrame([times, *series]).select(pl.struct(pl.all()).is_first_distinct()).to_series()
    side = first.replace_strict({True: "earliest", False: "latest"})
    local = times.dt.replace_time_zone(zone, ambiguous=side, non_existent="null")
    if local.null_count():
        raise RowError(f"The clocks in {zone} skipped these times", local.is_null().arg_true().to_list())
    return local


def _split(cells: pl.Series) -> pl.DataFrame:
    text = cells.fill_null("").str.normalize("NFKC").str.strip_chars()
    text = text.str.replace(r"(:\d\d) [-–] .*\d:\d\d.*$", "$1")  # A span is dated by its start.
    text = text.str.replace(r"(\d|[AP]M) \(?[A-Z]{1,3}[SDE]T\)?( \d{4})?$", "$1$2")  # CET and the like: local time.
    text = text.str.replace(r"^(.*\d) (\d\d:\d\d:\d\d(?: \S+)?) (\d{4})$", "$1 $3 $2")  # The year last, as in C.
    text = text.str.replace(r"(\d\s+\d{1,2})\.(\d\d)\.(\d\d)$", "$1:$2:$3")
    text = text.str.replace(r"^(\d{8})[T ]?(\d\d)(\d\d)(\d\d)?(Z?)$", "$1 $2:$3:$4$5").str.replace(":(Z?)$", "$1")
    return text.str.extract_groups(_CLOCK).struct.unnest().with_columns(pl.col("date").fill_null(""))


def _clock(parts: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Microseconds since midnight, and minutes ahead of UTC (NaN where no offset is given)."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    half = pl.coalesce("half", "only_half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "p"))
    ahead = (60 * number("hours_ahead") + number("minutes_ahead")) * pl.when(sign="-").then(-1).otherwise(1)
    found = parts.select(
        clock=((3600 * hour + 60 * number("minute") + number("second")) * 1e6).round().cast(pl.Int64),
        ahead=pl.when(pl.coalesce("sign", "utc").is_not_null()).then(ahead),
    )
    return found["clock"].to_numpy(), found["ahead"].to_numpy()


def _days(texts: pl.Series, order: str | None, name: str) -> np.ndarray:
    """Read every date in the one order of day, month and year that fits the whole column."""
    distinct = texts.unique(maintain_order=True)
    meanings = [readings(text) for text in distinct]
    options = {each: [found.get(each) for found in meanings] for each in ([order] if order else ORDERS)}
    complete = {tuple(days): each for each, days in options.items() if None not in days}
    if not complete:
        closest = min(options.values(), key=lambda days: days.count(None))
        raise RowError("", [(texts == distinct[closest.index(None)]).arg_true()[0]])
    if len(complete) > 1:
        example = next(text for text, found in zip(distinct, meanings, strict=True) if len({*found.values()}) > 1)
        problem = f"Day and month cannot be told apart in column {name!r}, as in {example!r}."
        raise DateOrderError(problem, list(complete.values()))
    days = pl.Series(list(next(iter(complete))), dtype=pl.Date)
    return texts.replace_strict(distinct, days).to_numpy().astype("M8[us]")
