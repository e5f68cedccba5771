"""The effect of what is known ahead: covariates and the calendar.

These reservoirs read nothing of the target, so they run on into the future in open loop. Their readout is fitted
after a moving level and the seasonal means have been taken from both the states and the target; otherwise it
would explain trend and season by whatever covariate happened to move with them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from millpond.arrays import Floats, Ints
from millpond.engine import runs
from millpond.engine.record import Record
from millpond.network import Circuit
from millpond.runtime.threads import in_threads
from millpond.storage.tree import storable
from millpond.tables.panel import Panel
from millpond.tables.setup import Setup, record_of
from millpond.training.ridge import RidgePath, solve
from millpond.training.statistics import Statistics, merged

MOST_ROWS = 60_000
_RIDGES = 10.0 ** np.arange(-3, 3.6, 0.5)  # Relative to a state's sum of squares.
_PARTS, _BLOCK = 3, 2048
_COLUMNS_AT_ONCE = 16
_FINE = 12  # Rows a day.
_LINEAR_WEIGHT = 40  # A covariate's straight effect is penalised far less than the reservoirs' curves.


@storable
@dataclass(frozen=True, eq=False)
class Effect:
    circuit: Circuit
    weights: Floats
    yearly: bool
    span: float  # Of the moving level, in rows.
    ridge: float

    def shape(self, panel: Panel, setup: Setup, jobs: int) -> Floats:
        """The effect on each row, before each series' own gain."""
        readout = np.append(0, self.weights)[None, None, None]
        return runs.open_loop(self.circuit, readout, _record(panel, setup, self.yearly), jobs)[0, :, 0]

    def gains(self, shape: Floats, values: Floats, panel: Panel, setup: Setup) -> Floats:
        """How strongly each series shows the effect: its own estimate, drawn towards the common one."""
        rows, whiten = _whitening(values, panel, setup, self.span)
        both = whiten(np.column_stack([shape, values]))
        owners, count = panel.owner(rows), len(panel.series)
        sizes = _sizes(both[:, 1], owners, count)
        shared, power = (np.bincount(owners, both[:, 0] * both[:, k], count) for k in (1, 0))
        return (shared + 4 * sizes) / (power + 4)


def fit_effect(
    values: Floats, panel: Panel, setup: Setup, yearly: bool, span: float, ridge: float | None, jobs: int
) -> Effect:
    """Fit on the rows that have a value. Without a `ridge`, it is chosen on held-out thirds of the record."""
    record = _record(panel, setup, yearly)
    width = record.given.shape[1]
    circuit = _draw(setup, width, int((~np.isnan(values)).sum()))
    emphasis = np.ones(circuit.features)
    emphasis[circuit.features - width :][: panel.known.shape[1]] = _LINEAR_WEIGHT
    rows, whiten = _whitening(values, panel, setup, span)
    features, targets = whiten(runs.features(circuit, record, jobs)[0]), whiten(values[:, None])[:, 0]
    owners = panel.owner(rows)
    sizes = _sizes(targets, owners, len(panel.series))[owners]
    targets = np.divide(targets, sizes, out=np.zeros(len(rows)), where=sizes > 0)[:, None]
    unit = max(np.einsum("ij,ij->", features, features) / circuit.features, 1e-9)
    features *= emphasis
    parts = [slice(len(rows) * k // _PARTS, len(rows) * (k + 1) // _PARTS) for k in range(_PARTS)]

    def fold(part: slice) -> Statistics:
        statistics = Statistics.empty(circuit.features, 1)
        for first in range(part.start, part.stop, _BLOCK):
            block = slice(first, min(first + _BLOCK, part.stop))
            statistics.add(features[block], targets[block])
        return statistics

    def held_out_errors(k: int) -> Floats:
        weights = RidgePath(merged(folds[:k] + folds[k + 1 :]), intercept=False).weights(list(_RIDGES * unit))
        return np.abs(features[parts[k]] @ weights[:, 0, 1:].T - targets[parts[k]]).sum(axis=0)

    if len(rows) < 2 * _PARTS:
        return Effect(circuit, 0 * emphasis, yearly, span, _RIDGES[-1])
    folds = in_threads(fold, parts, jobs)
    if ridge is None:
        errors = np.sum(in_threads(held_out_errors, range(_PARTS), jobs), axis=0)
        ridge = _RIDGES[errors <= errors.min() * (1 + 8 / len(rows))][-1]  # Few rows favour a simple fit.
    return Effect(circuit, solve(merged(folds), ridge * unit, intercept=False)[0, 1:] * emphasis, yearly, span, ridge)


def _draw(setup: Setup, width: int, rows: int) -> Circuit:
    """Within a day, effects such as the weather's build up over many rows. On coarser tables they act at once."""
    per_day = setup.calendar.rows_per_day
    slow = min(0.15, 0.7 / max(per_day, 1))
    fast, radius = (0.7, 0.7) if per_day > _FINE else (1.0, 0.3)
    scaling = 0.4 * min(1, np.sqrt(16 / width))
    units = int(np.clip(rows / 100, 72, 200))
    return setup.circuit(0, width, (fast, slow**0.5, slow), units=units, spectral_radius=radius, input_scaling=scaling)


def _record(panel: Panel, setup: Setup, yearly: bool) -> Record:
    known = panel.bridged(panel.known) * (1 if setup.calendar.rows_per_day > _FINE else 2)
    return record_of(np.hstack([known, setup.calendar.inputs(panel.ticks, yearly)]), panel.bounds)


def _sizes(values: Floats, owners: Ints, count: int) -> Floats:
    return np.sqrt(np.bincount(owners, values**2, count) / np.maximum(np.bincount(owners, minlength=count), 1))


def _whitening(values: Floats, panel: Panel, setup: Setup, span: float) -> tuple[Ints, Callable[[Floats], Floats]]:
    """The rows to fit on, and a function that gives columns there less their moving level and seasonal means."""
    present = np.flatnonzero(~np.isnan(values))
    first = np.diff(panel.owner(present), prepend=-1) != 0
    # distance[t] = change[t] + (1 - 1 / span) distance[t - 1], as one banded system for all series.
    band = np.stack([np.ones(len(present)), np.where(np.roll(first, -1), 0, 1 / span - 1)])
    kept = present >= panel.per_row(panel.starts + np.clip(panel.lengths // 20, 1, 300))[present]  # The washout.
    rows, calendar = present[kept], setup.calendar
    groups = owners = panel.owner(rows)
    for season, phase in zip(calendar.seasons, calendar.phases(panel.ticks[rows]), strict=True):
        if not calendar.is_yearly(season):
            groups = np.where(panel.lengths[owners] >= 2 * season, owners + len(panel.series) * phase, groups)
    counts = np.bincount(groups, minlength=1)
    means = sparse.csr_array((1 / counts[groups], (groups, np.arange(len(rows)))), (len(counts), len(rows)))

    def whiten(columns: Floats) -> Floats:
        result = np.empty((len(rows), columns.shape[1]))
        for start in range(0, columns.shape[1] if len(rows) else 0, _COLUMNS_AT_ONCE):
            part = slice(start, start + _COLUMNS_AT_ONCE)
            changes = np.diff(columns[present, part], axis=0, prepend=0)
            changes[first] = 0
            distances = linalg.lapack.dtbtrs(band, changes, uplo="L", diag="U")[0][kept]
            result[:, part] = distances - (means @ distances)[groups]
        return result

    return rows, whiten
