"""Many series on a regular grid, laid end to end."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.engine.record import rows_of
from millpond.storage.tree import storable

_MOST_REVISED = 2  # The latest rows of a table are often provisional.


@storable
@dataclass(frozen=True, eq=False)
class Panel:
    """Series i is rows bounds[i] to bounds[i + 1]. Its last `room` rows lie ahead: only `known` is filled there."""

    targets: Floats
    known: Floats
    past: Floats
    ticks: Ints
    bounds: Ints
    series: Ints  # Each series' place among the ids.
    step: int
    room: int = 0

    @property
    def starts(self) -> Ints:
        return self.bounds[:-1]

    @property
    def ends(self) -> Ints:
        return self.bounds[1:] - self.room

    @property
    def lengths(self) -> Ints:
        return self.ends - self.starts

    def per_row(self, values: np.ndarray) -> np.ndarray:
        """One value per series, repeated for each of its rows."""
        return np.repeat(values, np.diff(self.bounds), axis=0)

    def owner(self, rows: Ints) -> Ints:
        return np.searchsorted(self.bounds, rows, side="right") - 1

    def excerpt(self, starts: Ints, stops: Ints, room: int = 0) -> "Panel":
        """Stretches of rows as series of their own. Of what follows each, only known covariates carry over."""
        owners, sizes = self.owner(starts), stops - starts + room
        rows = rows_of(starts, stops + room)
        within = np.minimum(rows, np.repeat(self.bounds[owners + 1] - 1, sizes))
        targets, known, past = self.targets[within], self.known[within], self.past[within]
        ahead = rows >= np.repeat(stops, sizes)
        targets[ahead], past[ahead], known[rows > within] = np.nan, np.nan, np.nan
        ticks = self.ticks[within] + (rows - within) * self.step
        return Panel(targets, known, past, ticks, np.append(0, sizes.cumsum()), self.series[owners], self.step, room)

    def only(self, column: int) -> "Panel":
        """With one target, so that excerpts do not copy the others."""
        return replace(self, targets=self.targets[:, column, None])

    def last_seen(self, values: Floats) -> Ints:
        """For each row and column, the latest row of the series up to it that has a value; -1 if none has."""
        latest = np.maximum.accumulate(np.where(np.isnan(values), -1, np.arange(len(values))[:, None]))
        return np.where(latest < self.per_row(self.starts)[:, None], -1, latest)

    def bridged(self, values: Floats) -> Floats:
        """Columns with each gap holding the value before it, or zero at the start of a series."""
        latest = self.last_seen(values)
        return np.where(latest < 0, 0.0, np.take_along_axis(values, latest, axis=0))

    def recall(self, stops: Ints, memory: int) -> Ints:
        """Where to start reading so as to see `memory` rows up to every target's last value before `stops`."""
        latest = self.last_seen(self.targets)[stops - 1].min(axis=1)
        return np.maximum(self.starts[self.owner(stops - 1)], latest + 1 - memory)

    def continuing(self, earlier: "Panel") -> "Panel":
        """With `earlier`'s rows before each series that carries on from them, if need be across a short gap.

        Where they overlap, the newer values stand. A series that differs in more than a few of them is another one.
        """
        parts, offset = [], len(earlier.ticks)
        for series, start, end in zip(self.series.tolist(), self.starts.tolist(), self.ends.tolist(), strict=True):
            lead = np.zeros(0, np.int64)
            if series < len(earlier.series):
                first, stop = earlier.bounds[series : series + 2].tolist()
                before, rest = divmod(int(self.ticks[start] - earlier.ticks[first]), self.step)
                if 0 < before <= 1.5 * (stop - first) and not rest:
                    old = earlier.targets[first + before : stop][: end - start]
                    revised = np.abs(self.targets[start:][: len(old)] - old) > 1e-3 * np.abs(old)
                    if revised.any(axis=1).sum() <= _MOST_REVISED:
                        lead = np.arange(first, first + before)
                        lead[lead >= stop] = -1  # The blank row.
            parts.append(np.append(lead, offset + np.arange(start, end)))
        rows, sizes = np.concatenate(parts), np.array([len(part) for part in parts])
        targets, known, past = (
            np.vstack([old, new, np.full((1, new.shape[1]), np.nan)])[rows]
            for old, new in ((earlier.targets, self.targets), (earlier.known, self.known), (earlier.past, self.past))
        )
        bounds = np.append(0, sizes.cumsum())
        ticks = np.repeat(self.ticks[self.ends - 1] - (bounds[1:] - 1) * self.step, sizes)
        return Panel(targets, known, past, ticks + np.arange(len(rows)) * self.step, bounds, self.series, self.step)

    def sample(self, rows: int) -> "Panel":
        """Series drawn at random, and of long ones the latest part, up to about this many rows."""
        if len(self.ticks) <= rows:
            return self
        lengths = np.minimum(self.lengths, rows // min(len(self.series), 4))
        order = np.random.default_rng(0).permutation(len(lengths))
        order = np.append(lengths.argmax(), order[order != lengths.argmax()])
        chosen = np.sort(order[lengths[order].cumsum() <= rows])
        return self.excerpt(self.ends[chosen] - lengths[chosen], self.ends[chosen], self.room)


def batches(sizes: Ints, most: int) -> Iterator[slice]:
    """Consecutive items, grouped so that their sizes add up to about `most`."""
    edges = np.flatnonzero(np.diff(np.cumsum(sizes) // most)) + 1
    return map(slice, [0, *edges], [*edges, len(sizes)])


def windows(values: np.ndarray, origins: Ints, leads: int) -> np.ndarray:
    """The rows after each origin, (origins, leads)."""
    return np.lib.stride_tricks.sliding_window_view(values, leads)[origins + 1]
