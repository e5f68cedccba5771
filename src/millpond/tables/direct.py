"""Direct forecasts: three reservoirs of different leak, and one readout for each lead time."""

from dataclasses import dataclass

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.engine import runs
from millpond.engine.record import rows_of
from millpond.network import Circuit
from millpond.runtime.threads import in_threads
from millpond.tables.panel import Panel, batches
from millpond.tables.setup import Setup, record_of
from millpond.tables.tracking import INPUTS, Track
from millpond.training.ridge import RidgePath
from millpond.training.statistics import Statistics, merged

RIDGES = 10.0 ** np.arange(-4, 2.1, 0.5)  # Per row.
LARGEST_DEVIATION = 100.0  # In units of the noise, which is nil where a series has stood still.
_SMALL_SAMPLE_RIDGE = 3000  # Over the rows: validation on a handful of them cannot be trusted to choose one.
_BLOCK = 2048
_WARMING = 5000  # Rows, after which a reservoir has forgotten its start.
_CONTEXT = 100  # Rows against which another column's values are measured.


def draw(panel: Panel, setup: Setup) -> Circuit:
    width = INPUTS + setup.calendar.time_of_day(panel.ticks[:1]).shape[1] + panel.past.shape[1]
    leaks = (1.0, 0.5, 0.2) if setup.calendar.cycle <= 12 else (1.0, 0.4, 0.1)
    return setup.circuit(1, width, leaks, units=64, spectral_radius=0.4, input_scaling=0.2 * np.sqrt(INPUTS / width))


def design(
    circuit: Circuit, track: Track, panel: Panel, setup: Setup, origins: Ints, others: list[int], lags: int, jobs: int
) -> Floats:
    """What the readouts see at each origin (in rising order). `lags` rows of the `others` targets come last."""
    context = _deviations(np.hstack([panel.past, panel.targets[:, others]]), panel)
    ahead = _squashed(track.seasons_ahead[:, : min(setup.calendar.cycle, 48)] / track.scale[:, None], 10)
    rows = np.maximum(origins[:, None] - np.arange(lags), panel.starts[panel.owner(origins), None])
    plain = [np.ones((len(origins), 1)), 0.5 * _squashed(track.lags), 0.3 * ahead]
    plain += [2 * context[rows, column] for column in range(context.shape[1])]
    features = np.empty((len(origins), circuit.features + sum(part.shape[1] for part in plain)))
    np.concatenate(plain, axis=1, out=features[:, circuit.features :])

    # The reservoirs run only over the stretch of each series that its origins need.
    owners = panel.owner(origins)
    firsts = np.append(np.flatnonzero(np.diff(owners, prepend=-1)), len(origins))
    starts = np.maximum(panel.starts[owners[firsts[:-1]]], origins[firsts[:-1]] - _WARMING)
    stops = origins[firsts[1:] - 1] + 1

    def read(part: slice) -> None:
        run, own = rows_of(starts[part], stops[part]), slice(firsts[part.start], firsts[part.stop])
        clock, past = setup.calendar.time_of_day(panel.ticks[run]), context[run, : panel.past.shape[1]]
        bounds = np.append(0, np.cumsum(stops[part] - starts[part]))
        states = runs.features(circuit, record_of(np.hstack([_squashed(track.inputs[run]), clock, past]), bounds))[0]
        features[own, : circuit.features] = states[np.searchsorted(run, origins[own])]

    if len(origins):
        in_threads(read, list(batches(stops - starts, 4000)), jobs)
    return features


def _squashed(values: Floats, knee: float = 3.0) -> Floats:
    return knee * np.arcsinh(np.clip(values, -LARGEST_DEVIATION, LARGEST_DEVIATION) / knee)


def _deviations(columns: Floats, panel: Panel) -> Floats:
    """Each column's distance from its recent mean, in units of the recent distances."""
    result = np.zeros(columns.shape)
    if not columns.shape[1]:
        return result
    values = np.where(panel.last_seen(columns) < 0, np.nan, panel.bridged(columns))
    for start, end in zip(panel.starts, panel.ends, strict=True):
        distance = values[start:end] - _recent_mean(values[start:end])
        result[start:end] = distance / (_recent_mean(np.abs(distance)) + 1e-9 * np.abs(values[start:end]) + 1e-100)
    return _squashed(np.nan_to_num(result), 5)


def _recent_mean(values: Floats) -> Floats:
    sums, counts = np.nancumsum(values, axis=0), np.cumsum(~np.isnan(values), axis=0)
    for totals in (sums, counts):
        totals[_CONTEXT:] -= totals[:-_CONTEXT].copy()
    return sums / np.maximum(counts, 1)


@dataclass(frozen=True, eq=False)
class Examples:
    """Origins to learn from. A missing target is NaN; `importance` turns errors into scaled absolute errors."""

    features: Floats
    targets: Floats
    importance: Floats


def fit_readouts(examples: Examples, rows: Ints, start: Floats | None, jobs: int) -> Floats:
    """Weights (ridges, features, leads) after a round of reweighting towards least absolute error from `start`.

    A missing target takes the value that `start` predicts, so it pulls in no direction of its own, and all the
    lead times share one factorisation. Without a `start`, the present targets stand in for the missing ones.
    """
    features, targets = examples.features, examples.targets[rows]
    size, leads = features.shape[1], targets.shape[1]
    if not len(rows):
        return np.zeros((len(RIDGES), size, leads))
    present = ~np.isnan(targets)
    fitted = 0.0 if start is None else (features @ start)[rows]
    residuals = np.where(present, targets - fitted, 0)
    misses = np.abs(residuals).sum(axis=1) / present.sum(axis=1)
    usual = np.median(misses) + 1e-9
    weights = examples.importance[rows] / (misses + 0.3 * usual)
    weights /= weights.mean()
    limits = 2.5 * misses[:, None] / misses.mean().clip(1e-9) * np.abs(residuals).sum(0) / present.sum(0).clip(1)
    residuals = np.clip(residuals, -limits, limits)
    targets = fitted + (residuals / present.mean(axis=0).clip(0.5) if start is None else residuals)

    def fold(share: Ints) -> Statistics:
        statistics = Statistics.empty(size, leads)
        for first in range(0, len(share), _BLOCK):
            block = share[first : first + _BLOCK]
            statistics.add(features[rows[block]], targets[block], weights[block])
        return statistics

    shares = np.array_split(np.arange(len(rows)), min(jobs, 1 + len(rows) // _BLOCK))
    path = RidgePath(merged(in_threads(fold, shares, jobs)), intercept=False)
    return path.weights(list(RIDGES * len(rows) + _SMALL_SAMPLE_RIDGE / len(rows)))[:, :, 1:].swapaxes(1, 2)
