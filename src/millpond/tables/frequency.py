"""The regular grid that a table's times lie on.

Times are numbers, or microseconds since 1970 (UTC if they have a zone). A tick is a whole number that rises by
`Frequency.step` from each row of a series to the next.
"""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from millpond.arrays import Ints
from millpond.files.faults import RowError
from millpond.storage.tree import storable

SECOND, DAY = 10**6, 86_400 * 10**6
WEEK = 7 * DAY
_UNITS = {"week": WEEK, "day": DAY, "hour": 3600 * SECOND, "minute": 60 * SECOND, "second": SECOND}
_ROUND_STEPS = SECOND * np.array(
    [1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600, 7200, 10800, 21600]
)
_REMEDY = "Remove them, or total or average the table to a regular frequency."


@storable
@dataclass(frozen=True, eq=False)
class Frequency:
    kind: str  # "number", "month", "clock" (the wall clock's time) or "elapsed" (regardless of clock changes).
    step: int
    zone: str | None = None
    grain: float = 1  # Times are rounded to offset + a multiple of this.
    offset: float = 0  # For months, the time of day.
    by_date: bool = False  # Whether the time of day is dropped, not rounded.
    day: int = 1  # Of the month; 31 is the last.
    roll: bool = False  # Whether a month's first or last day moves off a weekend.
    open: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # The week's times, if not all occur.

    def ticks(self, times: np.ndarray) -> Ints:
        if self.kind == "number":
            return np.rint((times - self.offset) / self.grain).astype(np.int64)
        if self.kind != "elapsed":
            times = to_wall(times, self.zone)
        if self.kind == "month":
            return times.astype("M8[us]").astype("M8[M]").astype(np.int64)
        grain, offset = int(self.grain), int(self.offset)
        times = (times - offset + (0 if self.by_date else grain // 2)) // grain * grain + offset
        if not len(self.open):
            return times
        if len(closed := np.flatnonzero(~np.isin(times % WEEK, self.open))):
            raise RowError("The model was fitted without this weekday or time of day", closed.tolist())
        return times // WEEK * len(self.open) + np.searchsorted(self.open, times % WEEK)

    def times(self, ticks: Ints) -> np.ndarray:
        if self.kind == "number":
            return ticks if (self.grain, self.offset) == (1, 0) else np.round(ticks * self.grain + self.offset, 12)
        return ticks if self.kind == "elapsed" else _from_wall(self.wall(ticks), self.zone)

    def wall(self, ticks: Ints) -> Ints:
        """What the local clock and calendar show."""
        if self.kind == "month":
            first, after = ((ticks + k).astype("M8[M]").astype("M8[D]") for k in (0, 1))
            days = np.minimum(first + self.day - 1, after - 1)
            days = np.busday_offset(days, 0, "forward" if self.day == 1 else "backward") if self.roll else days
            return days.astype(np.int64) * DAY + int(self.offset)
        if len(self.open):
            return ticks // len(self.open) * WEEK + self.open[ticks % len(self.open)]
        return to_wall(ticks, self.zone) if self.kind == "elapsed" else ticks

    def text(self, tick: int) -> str:
        """One time, for a message."""
        if self.kind == "number":
            return f"{self.times(np.array([tick]))[0]:.12g}"
        moment = self.wall(np.array([tick])).astype("M8[us]")[0].item()
        return str(moment).removesuffix(" 00:00:00")

    def __str__(self) -> str:
        if self.kind == "number":
            return f"steps of {self.step * self.grain:g}"
        if self.kind == "month":
            return {1: "monthly", 3: "quarterly", 12: "yearly"}.get(self.step, f"every {self.step} months")
        if len(self.open):
            daily = len(np.unique(self.open // DAY)) == len(self.open)
            return f"{'business days' if daily else 'opening hours'}, {len(self.open)} a week"
        name, size = next((unit for unit in _UNITS.items() if self.step % unit[1] == 0), ("microsecond", 1))
        named = {"week": "weekly", "day": "daily", "hour": "hourly"}.get(name, f"every {name}")
        return named if self.step == size else f"every {self.step // size} {name}s"


def find_frequency(times: np.ndarray, series: Ints, *, dated: bool, zone: str | None = None) -> Frequency:
    """The coarsest grid that holds the times of each series. It need not find faults; laying out the rows does."""
    order = np.lexsort((times, series))
    times, series = times[order], series[order]
    follows = (series[1:] == series[:-1]) & (times[1:] != times[:-1])
    if not follows.any():
        raise ValueError("No series has two different times, so there is no frequency to find.")
    if not dated:
        return _numeric(times, follows)
    wall = to_wall(times, zone)
    gaps, elapsed = np.diff(wall)[follows], np.diff(times)[follows]
    if monthly := _monthly(wall, follows, zone):
        return monthly
    step, steady = _step(gaps[gaps > 0]) if (gaps > 0).any() else 1, _step(elapsed)
    if (gaps > 0).all() and (opening := _opening_times(wall, gaps)) is not None:
        return Frequency("clock", 1, zone, open=opening)
    if zone and (elapsed % steady == 0).all() and ((gaps <= 0) | (gaps % step != 0) | (step < 7200 * SECOND)).any():
        return Frequency("elapsed", steady, zone)
    if (gaps % step == 0).mean() > 0.8 or np.median(gaps) < SECOND:
        return _with_strays(times, wall, gaps, step, zone) or Frequency("clock", step, zone)
    return _rounded(times, wall, follows, order, zone)


def _step(gaps: Ints) -> int:
    """The commonest gap, or a smaller common one that divides it."""
    values, counts = np.unique(gaps, return_counts=True)
    usual = values[counts.argmax()]
    return int(values[(usual % values == 0) & (counts >= min(0.1 * len(gaps), counts.max()))][0])


def _numeric(times: np.ndarray, follows: np.ndarray) -> Frequency:
    gaps = np.diff(times)[follows]
    if (times % 1 == 0).all():
        return Frequency("number", _step(gaps.astype(np.int64)))
    # Printed times are rounded, so the step is the mean over many.
    grain = float(f"{gaps.sum() / np.rint(gaps / np.median(gaps)).sum():.10g}")
    return Frequency("number", 1, grain=grain, offset=float(times[0]))


def _monthly(wall: Ints, follows: np.ndarray, zone: str | None) -> Frequency | None:
    days = (wall // DAY).astype("M8[D]")
    gaps = np.diff(days.astype(np.int64))[follows]
    if np.median(gaps) < 27:
        return None
    months = days.astype("M8[M]")
    of_month = (days - months).astype(np.int64) + 1
    steps = np.diff(months.astype(np.int64))[follows]
    clock = float(np.median(wall % DAY))
    found = Frequency("month", _step(np.maximum(steps, 1)), zone, offset=clock, day=int(np.bincount(of_month).argmax()))
    options = [replace(found, day=31), found, replace(found, day=31, roll=True), replace(found, day=1, roll=True)]
    matches = [(option.wall(months.astype(np.int64)) // DAY == wall // DAY).mean() for option in options]
    if max(matches) < 1 and (gaps % _step(np.maximum(gaps, 1)) == 0).all():
        return None  # Every 4 weeks, say.
    return options[int(np.argmax(matches))]


def _opening_times(wall: Ints, gaps: Ints) -> Ints | None:
    """The times of the week that occur, if certain weekdays or hours of the day never do."""
    wall, usual = np.unique(wall), _step(gaps)
    weekdays, clocks = np.unique(wall % WEEK // DAY), np.unique(wall % DAY)
    slots = (weekdays[:, None] * DAY + clocks).ravel()
    weeks = (wall[-1] - wall[0]) / WEEK
    if weeks < 1.5:  # Too short to tell a closed day from a gap.
        slots = (np.arange(7)[:, None] * DAY + clocks).ravel() if weeks < 1 or len(weekdays) != 5 else slots
    regular = (gaps % usual == 0).all() and len(slots) >= WEEK / usual
    if regular or weeks < 0.4 or usual > 4 * DAY or len(wall) < 0.6 * weeks * len(slots):
        return None
    # A time of day that is rare is a stray row, and series on different clocks are no timetable.
    counts = np.unique(wall % DAY, return_counts=True)[1]
    steps = np.diff(np.searchsorted(slots, wall % WEEK) + wall // WEEK * len(slots))
    return slots if counts.min() > counts.max() / 3 and np.median(steps) == 1 and np.median(gaps) < 5 * DAY else None


def _with_strays(instants: Ints, wall: Ints, gaps: Ints, step: int, zone: str | None) -> Frequency | None:
    """A grid that some times just miss: a late reading, a week that a holiday cut short, local midnights in UTC."""
    if (gaps % step == 0).all():
        return None
    kind, times = ("elapsed", instants) if zone and step < 7200 * SECOND else ("clock", wall)
    phases, counts = np.unique(times % step, return_counts=True)
    offset = int(phases[counts.argmax()])
    near = np.abs((phases - offset + step // 2) % step - step // 2) <= step / 6
    if not near.all():
        return None
    found = Frequency(kind, step, zone, grain=step, offset=offset)
    rounded = found.wall(found.ticks(instants))
    opening = _opening_times(rounded, np.full(1, step))
    if opening is None:
        return found
    return Frequency("clock", 1, zone, grain=step, offset=int(rounded[0] % step), open=opening)


def _rounded(times: Ints, wall: Ints, follows: np.ndarray, order: Ints, zone: str | None) -> Frequency:
    """A grid for readings that are stamped a little early or late."""
    usual = np.median(np.diff(times)[follows])
    if usual > 0.75 * DAY:
        gaps = np.maximum(np.diff(wall // DAY)[follows], 1) * DAY
        opening = _opening_times(wall // DAY * DAY, gaps)
        daily = Frequency("clock", _step(gaps), zone, grain=DAY, by_date=True)
        return daily if opening is None else replace(daily, step=1, open=opening)
    step = int(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / usual)).argmin()])
    turns = np.exp(2j * np.pi * (times % step / step))
    offset = round(np.angle(turns.mean()) * 2 / np.pi) * step // 4
    astray = np.abs((times - offset + step // 2) % step - step // 2) > 0.35 * step
    if astray.any():
        raise RowError("The times are not evenly spaced", sorted(order[astray].tolist()), _REMEDY)
    return Frequency("elapsed" if zone else "clock", step, zone, grain=step, offset=offset)


def off_grid(frequency: Frequency, rows: Ints) -> RowError:
    return RowError(f"Some times do not fit the table's frequency, {frequency}", sorted(rows.tolist()), _REMEDY)


def _fixed_offset(zone: str | None) -> int | None:
    if zone in (None, "UTC"):
        return 0
    found = re.fullmatch(r"(?:UTC)?([-+])(\d\d):(\d\d)", zone or "")
    return int(found[1] + "60") * (60 * int(found[2]) + int(found[3])) * SECOND if found else None


def to_wall(times: Ints, zone: str | None) -> Ints:
    if (offset := _fixed_offset(zone)) is not None:
        return times + offset
    return pl.Series(times).cast(pl.Datetime("us", zone)).dt.replace_time_zone(None).cast(pl.Int64).to_numpy()


def _from_wall(wall: Ints, zone: str | None) -> Ints:
    if (offset := _fixed_offset(zone)) is not None:
        return wall - offset
    # A time that the clocks skipped falls an hour later.
    exact, later = (
        pl.Series(times).cast(pl.Datetime("us")).dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        for times in (wall, wall + 3600 * SECOND)
    )
    return exact.fill_null(later).cast(pl.Int64).to_numpy()
