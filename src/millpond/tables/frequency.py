"""The regular grid that a table's times lie on.

Times are numbers, or microseconds since 1970 (UTC if they have a zone). A tick is a whole number that rises by
`Frequency.step` from each row of a series to the next.
"""

import re
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from millpond.arrays import Ints
from millpond.runtime.forks import require_polars
from millpond.storage.tree import storable

SECOND, DAY = 10**6, 86_400 * 10**6
WEEK = 7 * DAY
_UNITS = {"week": WEEK, "day": DAY, "hour": 3600 * SECOND, "minute": 60 * SECOND, "second": SECOND, "millisecond": 1000}


@storable
@dataclass(frozen=True, eq=False)
class Frequency:
    kind: str  # "number", "month", "clock" (the wall clock's time) or "elapsed" (regardless of clock changes).
    step: int
    zone: str | None = None
    grain: float = 1  # Times are rounded to offset + a multiple of this.
    offset: float = 0  # For months, the time of day.
    by_date: bool = False  # Whether a time counts for its own day or month, rather than the nearest.
    days: tuple[int, ...] = (1,)  # Of the month; 31 is the last.
    roll: str | None = None  # "forward" or "backward", if those days move off a weekend.
    open: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # The week's times, if not all occur.

    def ticks(self, times: np.ndarray) -> Ints:
        """A time that `is_closed` takes the next open one's."""
        if self.kind == "number":
            return np.rint((times - self.offset) / self.grain).astype(np.int64)
        times = self._rounded(times)
        if self.kind == "month":
            months, count = times.astype("M8[us]").astype("M8[M]").astype(np.int64), len(self.days)
            if self.by_date:
                return months
            options = months[:, None] * count + np.arange(-1, count + 1)
            return options[:, 0] + np.abs(self.wall(options) - times[:, None]).argmin(axis=1)
        if len(self.open):
            return times // WEEK * len(self.open) + np.searchsorted(self.open, times % WEEK)
        return times

    def is_closed(self, times: np.ndarray) -> np.ndarray:
        """Which times fall on a weekday or a time of day that the grid skips."""
        return ~np.isin(self._rounded(times) % WEEK, self.open) if len(self.open) else np.zeros(len(times), bool)

    @property
    def is_binned(self) -> bool:
        """Whether clock times are rounded to the grid, so that two readings may share a row."""
        return self.kind != "number" and 1 < self.grain <= DAY and not self.by_date

    def _rounded(self, times: Ints) -> Ints:
        times = times if self.kind == "elapsed" else to_wall(times, self.zone)
        grain, offset = int(self.grain), int(self.offset)
        return (times - offset + (0 if self.by_date else grain // 2)) // grain * grain + offset

    def times(self, ticks: Ints) -> np.ndarray:
        if self.kind == "number":
            return ticks if (self.grain, self.offset) == (1, 0) else np.round(ticks * self.grain + self.offset, 12)
        return ticks if self.kind == "elapsed" else _from_wall(self.wall(ticks), self.zone)

    def wall(self, ticks: Ints) -> Ints:
        """What the local clock and calendar show."""
        if self.kind == "month":
            months, slots = np.divmod(ticks, len(self.days))
            first, after = ((months + k).astype("M8[M]").astype("M8[D]") for k in (0, 1))
            days = np.minimum(first + (np.array(self.days)[slots] - 1).astype("m8[D]"), after - np.timedelta64(1, "D"))
            days = np.busday_offset(days, 0, self.roll) if self.roll else days  # type: ignore[call-overload]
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
        if len(self.days) > 1:
            return f"{len(self.days)} times a month"
        if self.kind == "month":
            return {1: "monthly", 3: "quarterly", 12: "yearly"}.get(self.step, f"every {self.step} months")
        if len(self.open):
            daily = len(np.unique(self.open // DAY)) == len(self.open)
            return f"{'business days' if daily else 'opening hours'}, {len(self.open)} a week"
        name, size = next((unit for unit in _UNITS.items() if self.step % unit[1] == 0), ("microsecond", 1))
        named = {"week": "weekly", "day": "daily", "hour": "hourly"}.get(name, f"every {name}")
        return named if self.step == size else f"every {self.step // size} {name}s"


def _fixed_offset(zone: str | None) -> int | None:
    if zone in (None, "UTC"):
        return 0
    found = re.fullmatch(r"(?:UTC)?([-+])(\d\d):(\d\d)", zone or "")
    return int(found[1] + "60") * (60 * int(found[2]) + int(found[3])) * SECOND if found else None


def to_wall(times: Ints, zone: str | None) -> Ints:
    if (offset := _fixed_offset(zone)) is not None:
        return times + offset
    require_polars()
    return pl.Series(times).cast(pl.Datetime("us", zone)).dt.replace_time_zone(None).cast(pl.Int64).to_numpy()


def _from_wall(wall: Ints, zone: str | None) -> Ints:
    if (offset := _fixed_offset(zone)) is not None:
        return wall - offset
    require_polars()
    # A time that the clocks skipped falls an hour later.
    exact, later = (
        pl.Series(times).cast(pl.Datetime("us")).dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        for times in (wall, wall + 3600 * SECOND)
    )
    return exact.fill_null(later).cast(pl.Int64).to_numpy()
