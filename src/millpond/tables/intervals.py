"""Prediction intervals, calibrated for each lead time on held-out errors."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from millpond.arrays import Floats, Ints
from millpond.storage.tree import storable
from millpond.tables.panel import Panel
from millpond.tables.tracking import DRIFT, RATE, WINDOW, Track, far_lead

_LEVELS = np.array([0, 10, 30, 50, 60, 70, 75, 80, 85, 90, 92.5, 95, 97.5, 99, 99.5, 99.9])
_LARGEST_ERROR = 30  # A series that stood still has no spread, so its first move would count as endless.
_PRIOR_ERRORS = 8  # How many independent errors the prior is worth.


@dataclass(frozen=True, eq=False)
class Doubt:
    """How unsure each origin is, by its own series' history."""

    scale: Floats
    rate: Floats  # How much of a surprise stays in the level.
    drift: Floats  # Its size for each row, in units of the scale and at most 2.
    rows: Ints
    gap: Ints  # Rows since the last value.
    far: int
    far_error: Floats  # The baseline's recent mean error, `far` rows ahead,
    far_count: Floats  # over this many rows.

    @classmethod
    def at(cls, origins: Ints, track: Track, values: Floats, panel: Panel) -> "Doubt":
        starts, far = panel.starts[panel.owner(origins)], far_lead(track.baseline.shape[1])

        def total(terms: np.ndarray, firsts: Ints) -> np.ndarray:
            sums = np.append(0, np.nancumsum(terms))
            return sums[origins + 1] - sums[firsts]

        rows, recent = total(~np.isnan(values), starts), np.maximum(starts, origins - max(20 * far, WINDOW))
        count = total(~np.isnan(track.far_surprise), recent)
        error = total(np.abs(track.far_surprise), recent) / count.clip(1)
        gap = origins - panel.last_seen(values[:, None])[origins, 0]
        rate, drift = (track.inputs[origins, RATE] + 1) / 2, np.minimum(np.abs(track.inputs[origins, DRIFT]) / 3, 2)
        return cls(track.scale, rate, drift, np.clip(rows, 1, WINDOW), gap, far, error, count)

    def spread(self, horizon: int) -> Floats:
        """(origins, horizon): the expected error, corrected by how far the series has lately strayed."""
        leads = self.gap[:, None] + np.arange(horizon)
        ratio = (self.far_error / self._expected(np.array([[self.far - 1]]))[:, 0]).clip(0.05, 20)
        trust = self.far_count / (self.far_count + 4 * self.far)
        return self._expected(leads) * ratio[:, None] ** (
            trust[:, None] * np.sqrt(np.minimum((leads + 1) / self.far, 1))
        )

    def _expected(self, leads: Ints) -> Floats:
        """The error that a wandering level and an unsure drift would cause."""
        wander = leads * self.rate[:, None] ** 2 * (1 + np.minimum(leads / self.rows[:, None], 2))
        bend = (1.5 * self.drift[:, None] * leads) ** 2 / self.rows[:, None]  # A steep, young trend may not last.
        return (self.scale * (1 + 3 / self.rows))[:, None] * np.sqrt(1 + wander + bend)


@storable
@dataclass(frozen=True, eq=False)
class Intervals:
    quantiles: Floats  # (leads, levels): of the absolute error, in units of `Doubt.spread`.
    by_phase: Floats  # A factor for each time of day.

    def half_widths(self, spread: Floats, gap: Ints, phases: Ints, level: float) -> Floats:
        at_level = np.array([np.interp(level, _LEVELS, row) for row in self.quantiles])
        leads = np.minimum(gap[:, None] + np.arange(spread.shape[1]), len(at_level) - 1)
        return spread * at_level[leads] * self.by_phase[phases % len(self.by_phase)]


def calibrate(errors: Floats, phases: Ints, cycle: int, series: int, rows: int) -> Intervals:
    """From absolute errors (origins, leads) in units of their spread, held out on `rows` rows of `series` series.

    Neighbouring origins share most of their error, the more so the longer the lead. Where few independent errors
    are left, a lead borrows from the other leads and from a heavy-tailed prior.
    """
    errors, leads = np.minimum(errors, _LARGEST_ERROR), errors.shape[1]
    prior = special.stdtrit(4, 0.5 + _LEVELS / 200)
    present = ~np.isnan(errors)
    if not present.any():
        return Intervals(np.tile(prior, (leads, 1)), np.ones(1))
    counts = present.sum(axis=0)
    independent = np.minimum(counts, (series + rows / np.arange(1, leads + 1) ** 0.8) * counts / counts.max())
    capped = np.where(present, np.minimum(errors, np.quantile(errors[present], 0.98)), 0)
    reached = np.flatnonzero(counts)
    sizes = np.interp(np.arange(leads), reached, capped.sum(axis=0)[reached] / counts[reached]) + 1e-12
    by_phase = np.ones(1)
    if cycle > 1:
        seen = np.bincount(phases[present], minlength=cycle)
        means = np.bincount(phases[present], (capped / sizes)[present], cycle) / seen.clip(1)
        by_phase = 1 + (means - 1) * (seen > 0) * rows / (rows + 10 * cycle)
    errors = errors / by_phase[phases % len(by_phase)]
    pooled = sizes[:, None] * np.quantile((errors / sizes)[present], _LEVELS / 100)
    own = pooled.copy()
    own[reached] = [np.quantile(errors[present[:, lead], lead], _LEVELS / 100) for lead in reached]
    independent = independent[:, None]
    found = (independent * own + 200 * pooled) / (independent + 200)
    # The prior takes its size from the first lead, which has the most independent errors.
    prior = prior * min(1, 3 * sizes[0])
    blend = np.sqrt((independent * found**2 + _PRIOR_ERRORS * prior**2) / (independent + _PRIOR_ERRORS))
    # A quantile of a few errors understates the tail.
    blend *= 1 + np.minimum(0.06 / (1 - _LEVELS / 100), 4) / (independent + _PRIOR_ERRORS)
    # The same few rows chose the settings, so their errors flatter them, the more so far ahead.
    blend *= 1 + np.sqrt(np.arange(1, leads + 1))[:, None] / rows
    return Intervals(np.maximum.accumulate(blend, axis=1), by_phase)
