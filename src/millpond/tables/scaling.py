"""Per-series constants: whether to take logarithms, the gain on known effects, and sizes."""

from dataclasses import dataclass, replace

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.storage.tree import storable
from millpond.tables.effects import Effect
from millpond.tables.panel import Panel
from millpond.tables.setup import Setup
from millpond.tables.tracking import track

_EVIDENCE_FOR_LOGS = 6.0  # In log-likelihood. Exponential growth is a bold thing to continue.
_ROWS_FOR_LOGS = 4000


@storable
@dataclass(frozen=True, eq=False)
class Traits:
    """One entry per series."""

    floor: Floats  # Positive where logarithms are taken: the smallest value that they accept.
    lowest: Floats  # Zero for counts and the like, which touch zero and never pass it; otherwise -inf.
    gain: Floats
    norms: Floats  # The mean, standard deviation and typical change of what is left to forecast.

    def __getitem__(self, series: Ints | slice) -> "Traits":
        return Traits(*(values[series] for values in vars(self).values()))

    @staticmethod
    def joined(parts: list["Traits"]) -> "Traits":
        return Traits(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def transformed(self, values: Floats, panel: Panel) -> Floats:
        floor = panel.per_row(self.floor)
        return np.log(np.maximum(values, floor), out=values.copy(), where=floor > 0)

    def restored(self, values: Floats) -> Floats:
        """Back to the data's units, for (series, leads)."""
        plain = np.exp(values.clip(max=700), out=values.copy(), where=self.floor[:, None] > 0)
        return np.maximum(plain, self.lowest[:, None])

    def with_effect(self, values: Floats, shape: Floats, effect: Effect | None, panel: Panel, setup: Setup) -> "Traits":
        """Measure the gains and norms on transformed `values`."""
        gain = effect.gains(shape, values, panel, setup) if effect else 0 * self.floor
        rest = values - panel.per_row(gain) * shape
        mean = series_means(rest, panel)
        variances = (
            series_means((rest - panel.per_row(mean)) ** 2, panel),
            series_means(changes(rest, panel, 1) ** 2, panel),
        )
        return replace(self, gain=gain, norms=np.column_stack([mean, *np.sqrt(variances)]))


def series_means(values: Floats, panel: Panel) -> Floats:
    """Of the values that are present; zero where none is."""
    present = ~np.isnan(values)
    counts = np.add.reduceat(present, panel.starts, dtype=int)
    return np.add.reduceat(np.where(present, values, 0), panel.starts) / counts.clip(1)


def changes(values: Floats, panel: Panel, lag: int) -> Floats:
    """Each value less the one `lag` rows before it in its series."""
    rows = np.arange(len(values))
    return np.where(rows - lag >= panel.per_row(panel.starts), values - values[np.maximum(rows - lag, 0)], np.nan)


def naive_errors(values: Floats, panel: Panel, season: int) -> Floats:
    """MASE's denominator: each series' mean absolute change over a season, or over a row if it is too short."""
    seasonal, plain = (series_means(np.abs(changes(values, panel, lag)), panel) for lag in (season, 1))
    return np.where(seasonal > 0, seasonal, plain)


def choose_transforms(panel: Panel, setup: Setup, jobs: int) -> Traits:
    """For a panel's one target: take logarithms of a positive series whose surprises are clearly likelier that way."""
    values, count = panel.targets[:, 0], len(panel.series)
    least = np.fmin.reduceat(values, panel.starts)
    zeros = np.add.reduceat(values == 0, panel.starts, dtype=int)
    floor = np.zeros(count)
    if len(positive := np.flatnonzero(least > 0)):
        ends = panel.ends[positive]
        tail = panel.excerpt(np.maximum(panel.starts[positive], ends - _ROWS_FOR_LOGS), ends, room=1)
        plain, logs = tail.targets[:, 0].copy(), np.log(tail.targets[:, 0])
        settled = tail.per_row(tail.starts + np.minimum(2 * setup.calendar.cycle, tail.lengths // 2))
        late = np.where(np.arange(len(plain)) > settled, 1, np.nan)
        errors = [
            late * np.abs(track(each, tail, setup.calendar, positive[:0], 0, jobs).surprise) for each in (plain, logs)
        ]
        rows, size = np.add.reduceat(~np.isnan(errors[0]), tail.starts, dtype=int), series_means(late * logs, tail)
        # Outliers are capped, as logarithms would otherwise be taken just to shrink them.
        typical = [series_means(np.minimum(each, 5 * tail.per_row(series_means(each, tail))), tail) for each in errors]
        ratio = (typical[0] / np.exp(size) + 1e-12) / (typical[1] + 1e-12)
        floor[positive] = np.where(rows * np.log(ratio) > _EVIDENCE_FOR_LOGS, least[positive] / 4, 0)
    return Traits(floor, np.where((least == 0) & (zeros > 1), 0, -np.inf), np.zeros(count), np.zeros((count, 3)))
