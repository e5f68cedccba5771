"""The seasons of a table, and the calendar as inputs to a reservoir."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from millpond.arrays import Floats, Ints
from millpond.storage.tree import storable
from millpond.tables.frequency import DAY, WEEK, Frequency
from millpond.tables.panel import Panel

_YEAR = 365.2425 * DAY
_LONGEST_SOUGHT = 400


@storable
@dataclass(frozen=True, eq=False)
class Calendar:
    frequency: Frequency
    seasons: tuple[int, ...]  # In rows, shortest first.

    @property
    def cycle(self) -> int:
        """The shortest season, or 1."""
        return self.seasons[0] if self.seasons else 1

    @property
    def long_cycle(self) -> int:
        """The longest season but for a year of days or weeks, or 1."""
        return max((season for season in self.seasons if not self.is_yearly(season)), default=1)

    @property
    def rows_per_day(self) -> float:
        """Zero where the rows are not dated by the day."""
        if self.frequency.kind in ("number", "month"):
            return 0.0
        return len(self.frequency.open) / 7 or DAY / self.frequency.step

    def is_yearly(self, season: int) -> bool:
        return bool(self.rows_per_day) and season > 300 * self.rows_per_day

    def phases(self, ticks: Ints) -> Ints:
        """Each row's place in each season, (seasons, rows). People keep to the wall clock, so these do too."""
        position = self.frequency.wall(ticks) if self.frequency.kind == "elapsed" else ticks
        return position // self.frequency.step % np.array(self.seasons, np.int64)[:, None]

    def cycle_phases(self, ticks: Ints) -> Ints:
        return self.phases(ticks)[0] if self.seasons else 0 * ticks

    def time_of_day(self, ticks: Ints) -> Floats:
        """A point on a circle for tables finer than daily; otherwise no columns."""
        return _circle(self.frequency.wall(ticks) / DAY) if self.rows_per_day > 1 else np.zeros((len(ticks), 0))

    def inputs(self, ticks: Ints, yearly: bool) -> Floats:
        """The time of day, week, month and, if asked, year."""
        if not self.rows_per_day:
            return np.zeros((len(ticks), 0))
        wall = self.frequency.wall(ticks)
        days = (wall // DAY).astype("M8[D]")
        of_month = (days - days.astype("M8[M]")).astype(np.int64)
        parts: list[np.ndarray] = []
        if self.rows_per_day > 1:
            parts += [2 * _circle(wall / DAY), _circle(2 * wall / DAY)]
        if self.rows_per_day > 0.3:
            parts += [_circle(wall / WEEK), ~np.is_busday(days)]
        if 0.3 < self.rows_per_day <= 1:
            parts += [0.5 * _circle(of_month / 30.5), 2 * (of_month == 0), 2 * (days + 1 == (days + 1).astype("M8[M]"))]
        if yearly:
            year_end = ((days + 8) - (days + 8).astype("M8[Y]")).astype(np.int64) < 11  # 24 December to 3 January.
            parts += [0.3 * _circle(wall / _YEAR), 2 * year_end]
        return np.column_stack([np.zeros((len(ticks), 0)), *parts])


def find_calendar(frequency: Frequency, panel: Panel, seasons: tuple[int, ...] | None) -> Calendar:
    """The given seasons, or the calendar's that the record is long enough to show, or else one the data show."""
    if seasons is not None:
        return Calendar(frequency, seasons)
    longest = panel.lengths.max()
    natural = [season for season in _natural_seasons(frequency) if season > 1 and longest >= 1.5 * season]
    natural = [season for season in natural if season < 50 or longest >= 2 * season]
    likeness = _likeness(panel.sample(20_000))
    own = _own_season(likeness, len(panel.ticks))
    if own and all(season % own and likeness[season : season + 1].sum() < 0.8 * likeness[own] for season in natural):
        natural = [own, *(season for season in natural if own % season == 0)]
    return Calendar(frequency, tuple(sorted(set(natural))))


def _natural_seasons(frequency: Frequency) -> list[int]:
    step, slots = frequency.step, frequency.open
    if (per_month := len(frequency.days)) > 1:
        return [per_month, 12 * per_month]
    if frequency.kind in ("number", "month"):
        return [12 // step] if frequency.kind == "month" and 12 % step == 0 else []
    if len(slots):
        per_day = len(np.unique(slots % DAY))
        return [per_day, len(slots)] if per_day > 1 else [len(slots), round(len(slots) * _YEAR / WEEK)]
    seasons = [span // step for span in (DAY, WEEK) if span % step == 0]
    return [*seasons, round(_YEAR / step)] if step >= DAY else seasons


def _circle(turns: Floats) -> Floats:
    angles = 2 * np.pi * (turns % 1)
    return np.column_stack([np.sin(angles), np.cos(angles)])


def _likeness(panel: Panel) -> Floats:
    """The autocorrelation of the first target's changes, pooled over series. An exact repeat gives 1."""
    size = min(3 * _LONGEST_SOUGHT, 3 * int(panel.lengths.max()) // 4) + 1
    totals = np.zeros((2, size))
    for start, end in zip(panel.starts[:200], panel.ends[:200], strict=True):
        changes = np.diff(panel.targets[start:end, 0])
        seen = ~np.isnan(changes)
        if seen.sum() > 3 and (spread := changes[seen].std()) > 1e-9 * np.abs(changes[seen]).max():
            scaled = np.where(seen, changes - changes[seen].mean(), 0) / spread
            length = fft.next_fast_len(len(changes) + size)
            values, squares, present = fft.rfft([scaled, scaled**2, seen], length)
            totals += fft.irfft([np.abs(values) ** 2, (squares * present.conj()).real], length)[:, :size]
    return np.where(totals[1] > 2, totals[0] / np.maximum(totals[1], 2), 0)


def _own_season(likeness: Floats, rows: int) -> int | None:
    """The shortest lag at which the changes repeat, and as well again at twice and three times that lag."""
    lags = np.arange(2, (len(likeness) - 1) // 3 + 1)
    repeats = np.min([likeness[k * lags] for k in (1, 2, 3)], axis=0)
    # A smooth oscillation nearly repeats at many lags, so it must repeat exactly.
    least = 1 - 1e-6 if likeness[1:2].sum() > 0.8 else 0.25 + 2 / np.sqrt(rows)
    turned = np.minimum.accumulate(likeness)[lags] < 0
    peaks = turned & (repeats > max(least, 0.85 * likeness[lags][turned].max(initial=0)))
    return int(lags[peaks & (repeats > 0.9 * repeats[peaks].max())][0]) if peaks.any() else None
