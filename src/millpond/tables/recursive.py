"""Recursive forecasts: reservoirs that predict one row and read their own prediction."""

from dataclasses import dataclass, replace

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.engine import runs
from millpond.engine.record import Record
from millpond.network import Circuit
from millpond.storage.tree import storable
from millpond.tables.panel import Panel
from millpond.tables.setup import Setup
from millpond.tables.tracking import STRENGTH, Track
from millpond.training.ridge import RidgePath
from millpond.training.statistics import Statistics

RIDGES = 10.0 ** np.array([-14, -11, -8, -6, -4, -2])  # Per row.
_LEAKS = (1.0, 0.6, 0.3)
_MOST_ROWS = 5000
_WARMING = 100


@storable
@dataclass(frozen=True, eq=False)
class Loops:
    """`norms` below are each series' mean, standard deviation and typical change."""

    circuits: tuple[Circuit, ...]
    changes: bool  # Whether they read changes from row to row, as a series that wanders needs.
    adjusted: bool  # Whether the seasons are taken out first.
    readouts: tuple[Floats, ...] = ()  # For each circuit, (ridges, 1, 1, 1 + features).

    def with_ridge(self, index: int) -> "Loops":
        return replace(self, readouts=tuple(readouts[index : index + 1] for readouts in self.readouts))

    def fitted(self, track: Track, panel: Panel, norms: Floats, stops: Ints) -> "Loops":
        """Train on the rows before each series' stop, or on some of the latest if there are many."""
        lengths = np.minimum(stops - panel.starts, _MOST_ROWS)
        order = np.random.default_rng(0).permutation(len(stops))
        chosen = order[lengths[order].cumsum() <= _MOST_ROWS]
        record = self._record(track, panel, norms)[0].excerpt(stops[chosen] - lengths[chosen], stops[chosen])
        sequence = record.sequence_of(np.arange(len(record)))
        early = np.arange(len(record)) - record.bounds[sequence] <= np.minimum(lengths[chosen] // 4, _WARMING)[sequence]
        targets, readouts = np.where(early[:, None], np.nan, record.targets), list[Floats]()
        for circuit in self.circuits:
            if np.isnan(targets).all():
                readouts.append(np.zeros((len(RIDGES), *circuit.readout_shape)))
                continue
            statistics = Statistics.empty(circuit.features, 1)
            statistics.add(runs.features(circuit, record)[0], targets)
            readouts.append(RidgePath(statistics, intercept=False).weights(list(RIDGES * len(record)))[:, None])
        return replace(self, readouts=tuple(readouts))

    def forecast(self, track: Track, panel: Panel, norms: Floats, origins: Ints, slots: Ints, jobs: int) -> Floats:
        """The members' median, (ridges, origins, leads). `slots` are the origins' places in the track."""
        record, signal = self._record(track, panel, norms)
        owners = panel.owner(origins)
        starts = np.maximum(panel.starts[owners], origins + 1 - _WARMING)
        count, leads, paths = len(self.readouts[0]), track.baseline.shape[1], []
        which = np.repeat(np.arange(count), len(origins))
        for circuit, readouts in zip(self.circuits, self.readouts, strict=True):
            states = np.tile(runs.warm(circuit, record, starts, origins + 1, jobs), (count, 1, 1))
            tape = np.zeros((len(states), 1 + leads, 1))
            tape[:, 0, 0] = np.tile(signal[origins], count)
            runs.closed_loop(circuit, readouts, states, tape, record.given, 0 * which, jobs, which=which)
            paths.append(np.nan_to_num(tape[:, 1:, 0], nan=10.0).clip(-10, 10).reshape(count, len(origins), leads))
        path, (mean, spread, change) = np.median(paths, axis=0), norms[owners].T[:, :, None]
        if self.changes:
            path = (track.values - self.adjusted * track.seasonal)[origins, None] + change * path.cumsum(axis=-1)
        else:
            path = mean + spread * path
        return path + self.adjusted * track.seasons_ahead[slots]

    def _record(self, track: Track, panel: Panel, norms: Floats) -> tuple[Record, Floats]:
        """The steps to run, and the normalised series with its gaps bridged."""
        values, seen = track.values - self.adjusted * track.seasonal, ~np.isnan(track.surprise)
        mean, spread, change = panel.per_row(norms).T
        if self.changes:
            values, mean, spread, seen = values - np.roll(values, 1), 0, change, seen & np.roll(seen, 1)
            values[panel.starts] = 0
        signal = np.nan_to_num(np.divide(values - mean, spread, out=0 * values, where=spread > 0)).clip(-10, 10)
        fed = np.roll(signal, 1)
        fed[panel.starts] = 0
        targets = np.where(seen, signal, np.nan)[:, None]
        return Record(np.zeros((len(fed), 0)), fed[:, None], targets, panel.bounds), signal


def draw(track: Track, panel: Panel, norms: Floats, setup: Setup) -> Loops:
    """Untrained loops, in the form that suits the data."""
    seen = ~np.isnan(track.surprise)
    adjusted = bool(seen.any() and track.inputs[seen, STRENGTH].mean() > 0)
    signal = Loops((), False, adjusted)._record(track, panel, norms)[1]
    thirds = 3 * (np.arange(len(signal)) - panel.per_row(panel.starts)) // panel.per_row(panel.lengths)
    groups = (3 * panel.owner(np.arange(len(signal))) + thirds)[seen]
    wander = np.abs(np.bincount(groups, signal[seen])).sum() / max(len(groups), 1)
    units = int(np.clip(panel.lengths.max() / 10, 24, 150))
    circuits = [
        setup.circuit(2 + k, 0, (leak,), fed=True, units=units, spectral_radius=0.8, input_scaling=0.5)
        for k, leak in enumerate(_LEAKS)
    ]
    return Loops(tuple(circuits), bool(wander > 0.35), adjusted)
