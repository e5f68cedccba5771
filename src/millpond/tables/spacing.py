"""Finding the `Frequency` of a table from the gaps between its times."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from millpond.arrays import Ints
from millpond.files.faults import RowError
from millpond.tables.frequency import DAY, SECOND, WEEK, Frequency, to_wall

REMEDY = "Remove them, or total or average the table to a regular frequency."
_HOUR = 3600 * SECOND
_ROUND_UNITS = (DAY, _HOUR, *(SECOND * k for k in (300, 60, 5)), *(10**k for k in range(6, -1, -1)))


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
    if zone and (elapsed % steady == 0).all() and ((gaps <= 0) | (gaps % step != 0) | (step < 2 * _HOUR)).any():
        return Frequency("elapsed", steady, zone)
    if (gaps % step == 0).mean() > 0.8:
        if (gaps % step == 0).all():
            return Frequency("clock", step, zone)
        offset = _commonest((times if _counts_elapsed(step, zone) else wall) % step)
        grid = Frequency("elapsed" if _counts_elapsed(step, zone) else "clock", step, zone, grain=step, offset=offset)
        if np.abs(grid.times(grid.ticks(times)) - times).max() <= step / 5:  # Late readings, or a week cut short.
            return _with_opening_times(grid, times)
        if step >= DAY or elapsed.min() < step / 2:  # Stray rows, which are no jitter.
            return Frequency("clock", step, zone)
    if (crowded := np.flatnonzero(follows)[elapsed < np.median(elapsed) / 2]).size > 0.12 * len(elapsed):
        raise RowError("The times are not evenly spaced", sorted(order[crowded + 1].tolist()), REMEDY)
    return _with_opening_times(_nearest_grid(times, wall, follows, zone), times)


def check_one_frequency(
    times: np.ndarray, series: Ints, name: Callable[[int], str], *, dated: bool, zone: str | None
) -> None:
    """Refuse series that each keep a frequency of their own. Those that merely lack many rows keep none."""
    order = np.lexsort((times, series))
    gaps, owners = np.diff(times[order]), series[order]
    within = (np.diff(owners) == 0) & (gaps > 0)
    gaps, owners = gaps[within], owners[1:][within]
    gaps, counts = gaps[np.lexsort((gaps, owners))], np.bincount(owners)
    if len(judged := np.flatnonzero(counts >= 4)) < 2:
        return
    first, last = (np.cumsum(counts) - counts)[judged], counts[judged] - 1
    usual = gaps[first + last // 2] / 2 + gaps[first + (last + 1) // 2] / 2
    coarse = usual > 1.8 * usual.min()
    regular = coarse & (gaps[first + np.ceil(0.8 * last).astype(int)] < 1.25 * gaps[first])
    if regular.sum() > coarse.sum() / 4:
        examples = [
            f"{name(one)} ({find_frequency(times[series == one], series[series == one], dated=dated, zone=zone)})"
            for one in judged[[usual.argmin(), (usual * regular).argmax()]].tolist()
        ]
        raise ValueError(
            f"The series have different frequencies, as do {examples[0]} and {examples[1]}. "
            "Forecast each frequency from a table of its own, or total or average all to one."
        )


def _commonest(values: Ints) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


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
    """Every so many months, or two or three days of each."""
    gaps = np.diff(wall // DAY)[follows]
    if (usual := np.median(gaps)) < 9:
        return None
    dates = _distinct(wall // DAY)
    days = dates.astype("M8[D]")
    of_month = (days - days.astype("M8[M]")).astype(np.int64) + 1
    is_last = (dates + 1).astype("M8[D]").astype("M8[M]") != days.astype("M8[M]")
    count = 1 if usual >= 27 else max(round(30.4 / usual), 2)
    # Readings near the turn of the month may fall on either side of it.
    own, nearest = (
        np.maximum(np.diff((wall + shift).astype("M8[us]").astype("M8[M]").astype(np.int64))[follows], 0)
        for shift in (0, 15 * DAY)
    )
    by_date = count == 1 and own.var() <= nearest.var()
    step = _step(np.maximum(own if by_date else nearest, 1)) if count == 1 else 1
    found = Frequency("month", step, zone, offset=float(np.median(wall % DAY)), by_date=bool(by_date))
    options = [
        replace(found, days=_likeliest_days(labels, count), roll=roll)
        for roll in (None, "backward", "forward")
        for labels in (np.where(is_last, 31, of_month), of_month)
    ]
    if count == 1:  # Few rows may never show the day itself.
        options[2:2] = [replace(found, days=(31,), roll="backward"), replace(found, days=(1,), roll="forward")]
    local = [replace(option, zone=None) for option in options]
    matches = [(each.wall(each.ticks(dates * DAY)) // DAY == dates).mean() for each in local]
    if max(matches) < 1 and (gaps % _step(np.maximum(gaps, 1)) == 0).all():
        return None  # Every 4 weeks, say.
    fits = count == 1 or max(matches) > 0.7 or abs(count * gaps[gaps < 1.6 * usual].mean() / 30.44 - 1) < 0.01
    return options[int(np.argmax(matches))] if fits else None


def _likeliest_days(of_month: Ints, count: int) -> tuple[int, ...]:
    counts, days = np.bincount(of_month, minlength=32), []
    for _ in range(count):
        days.append(int(counts.argmax()))
        counts[np.abs((np.arange(32) - days[-1] + 15) % 31 - 15) <= 5] = -1  # That day, moved off a weekend.
    return tuple(sorted(days))


def _distinct(values: Ints) -> Ints:
    ordered = np.sort(values)
    return ordered[np.diff(ordered, prepend=ordered[:1] - 1) != 0]


def _opening_times(wall: Ints, gaps: Ints) -> Ints | None:
    """The times of the week that occur, if certain weekdays or hours of the day never do, or hardly ever."""
    weeks, usual = np.ptp(wall) / WEEK, _step(gaps)
    if weeks < 0.4 or usual > 4 * DAY:
        return None
    wall = _distinct(wall)
    dates = _distinct(wall // DAY)
    overall, lately = (np.bincount(some % 7, minlength=7) for some in (dates, dates[dates > dates[-1] - 56]))
    weekdays = np.flatnonzero((overall > overall.max() / (8 if overall.all() else 4)) | (lately > 2))
    wall = wall[np.isin(wall // DAY % 7, weekdays)]
    clocks, counts = np.unique(wall % DAY, return_counts=True)
    if weeks < 1 or (weeks < 1.5 and len(weekdays) != 5):  # Too short to tell a closed day from a gap.
        weekdays = np.arange(7)
    slots = (weekdays[:, None] * DAY + clocks).ravel()
    if ((gaps % usual == 0).all() and len(slots) >= WEEK / usual) or len(wall) < 0.6 * weeks * len(slots):
        return None
    # A time of day that is rare is a stray row, and series on different clocks are no timetable.
    steps = np.diff(np.searchsorted(slots, wall % WEEK) + wall // WEEK * len(slots))
    return slots if counts.min() > counts.max() / 3 and np.median(steps) == 1 and np.median(gaps) < 5 * DAY else None


def _with_opening_times(grid: Frequency, times: Ints) -> Frequency:
    rounded = grid.wall(grid.ticks(times))
    opening = _opening_times(rounded, np.full(1, grid.step))
    if opening is None:
        return grid
    return replace(grid, kind="clock", step=1, offset=int(rounded[0] % grid.grain), open=opening)


def _counts_elapsed(step: int, zone: str | None) -> bool:
    return bool(zone) and step < 2 * _HOUR


def _nearest_grid(times: Ints, wall: Ints, follows: np.ndarray, zone: str | None) -> Frequency:
    """A round step for readings that come early or late, or whose clock drifts or restarts."""
    gaps = np.diff(times)[follows]
    single = gaps[gaps < 1.6 * np.median(gaps)]
    mean, doubt = single.mean(), 0.04 * single.mean() + 2 * single.std() / len(single)
    step = next((k * unit for unit in _ROUND_UNITS if abs((k := round(mean / unit)) * unit - mean) < doubt), 1)
    days, elapsed = wall // DAY * DAY, _counts_elapsed(step, zone)
    if step == DAY and np.diff(days)[follows].min() > 0:
        return Frequency("clock", DAY, zone, grain=DAY, by_date=True)
    turns = np.exp(2j * np.pi * ((days if step > DAY else times if elapsed else wall) % step / step)).mean()
    unit = DAY if step > DAY else step / 4
    offset = int(round(np.angle(turns) / (2 * np.pi) * step / unit) * unit) if abs(turns) > 0.3 else 0
    return Frequency("elapsed" if elapsed else "clock", step, zone, grain=step, offset=offset)
