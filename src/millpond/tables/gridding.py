"""Sorting a table's rows onto its grid of times."""

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.files.faults import RowError
from millpond.runtime.memory import require_memory
from millpond.tables.frequency import Frequency
from millpond.tables.panel import Panel
from millpond.tables.spacing import REMEDY

_SPARSEST = 20  # Grid rows per row of the table, past which a time is taken for a slip of the pen.
_MOST_CLOSED = 0.15  # Of the rows. With more, the table keeps another timetable.


def lay_out(
    columns: list[Floats], times: np.ndarray, series: Ints, frequency: Frequency
) -> tuple[Panel, dict[str, int]]:
    """The rows of targets, known and past covariates on the grid, and how many were absent, left out or averaged."""
    closed = frequency.is_closed(times)
    if closed.all() or closed.sum() > max(_MOST_CLOSED * len(times), series.max() + 1):
        raise RowError("The model was fitted without this weekday or time of day", np.flatnonzero(closed).tolist())
    order = np.lexsort((times, series))
    order = order[~closed[order]]
    times, ticks, series, step = times[order], frequency.ticks(times[order]), series[order], frequency.step
    firsts = np.flatnonzero(np.diff(series, prepend=-1))
    gaps = np.where(series[1:] == series[:-1], np.diff(ticks), step)
    _check_gaps(gaps, (np.diff(times) == 0) | (not frequency.is_binned), ticks, firsts, order, frequency)
    places = np.append(0, np.cumsum(gaps // step))
    bounds, cells = np.append(places[firsts], places[-1] + 1), np.flatnonzero(np.diff(places, prepend=-1))
    width = sum(column.shape[1] for column in columns)
    require_memory(32.0 * bounds[-1] * (width + 1), "The table, with its gaps,", "Leave out rows or columns.")
    targets, known, past = filled = [np.full((bounds[-1], column.shape[1]), np.nan) for column in columns]
    for grid, column in zip(filled, columns, strict=True):
        grid[places[cells]] = column[order] if len(cells) == len(order) else _means(column[order], cells)
    grid_ticks = np.repeat(ticks[firsts] - bounds[:-1] * step, np.diff(bounds)) + np.arange(bounds[-1]) * step
    counts = {"absent": bounds[-1] - len(cells), "closed": closed.sum(), "averaged": len(order) - len(cells)}
    panel = Panel(targets, known, past, grid_ticks, bounds, series[firsts], step)
    return panel, {name: int(count) for name, count in counts.items()}


def _check_gaps(gaps: Ints, same: np.ndarray, ticks: Ints, firsts: Ints, rows: Ints, frequency: Frequency) -> None:
    """`same` says where a gap of zero is a repeat, rather than two readings that were rounded to one time."""
    step = frequency.step
    if len(repeats := np.flatnonzero((gaps == 0) & same)):
        remedy = "For several series, name the id column (--id); for clocks that went back, the zone (--timezone)."
        others = ", as are others" * (len(np.unique(ticks[repeats])) > 1)
        problem = f"The time {frequency.text(ticks[repeats[0]])} is repeated{others}"
        raise RowError(problem, np.sort(rows[np.union1d(repeats, repeats + 1)]).tolist(), remedy)
    if (gaps % step).any():
        astray = np.concatenate([own != np.sort(own)[len(own) // 2] for own in np.split(ticks % step, firsts[1:])])
        problem = f"Some times do not fit the table's frequency, {frequency}"
        raise RowError(problem, np.sort(rows[astray]).tolist(), REMEDY)
    if (gaps / step).sum() > _SPARSEST * len(ticks) + 1000:
        widest = int(gaps.argmax())
        span = f"{frequency.text(ticks[widest])} to {frequency.text(ticks[widest + 1])}"
        problem = f"Nearly all steps of the frequency ({frequency}) are absent; the widest gap is from {span}"
        raise RowError(problem, rows[widest : widest + 2].tolist(), "Check those times.")


def _means(values: Floats, firsts: Ints) -> Floats:
    counts = np.add.reduceat(~np.isnan(values), firsts, dtype=int)
    return np.add.reduceat(np.nan_to_num(values), firsts) / np.where(counts, counts, np.nan)
