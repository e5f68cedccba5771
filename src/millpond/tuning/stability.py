"""The long free run. A short run can score well and a long one still leave the attractor."""

from typing import NamedTuple

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.engine import runs
from millpond.network import NOWHERE, Circuit
from millpond.training.task import Task

_MARGIN = 0.5  # How far beyond the data a skilful forecaster may go, as a share of the data's range.
_WIDE_MARGIN = 1.0  # The same for any other.
_LOOKED_AT = 5000  # Rows per run, in the search for an extreme start.
_COLD_STARTS = 5
_LEAST_SPREAD = 0.5
_CLEAR_GAIN = 0.6  # In decades of error.


class FreeRun(NamedTuple):
    runs: int
    steps: int


SHORT, LONG = FreeRun(3, 1200), FreeRun(12, 2500)


def _most_extreme(task: Task, starts: Ints, lengths: Ints) -> Ints:
    """Where in each stretch the series lies furthest from its mean. A model has seen least of what follows."""
    shift, scale = (each[task.wiring.n_given :] for each in task.moments.normalization("std"))
    stretches = (task.record.fed[start : start + min(n, _LOOKED_AT)] for start, n in zip(starts, lengths, strict=True))
    return np.array([np.abs((rows - shift) / scale).max(axis=1).argmax() for rows in stretches])


def runs_freely(
    task: Task, circuit: Circuit, weights: Floats, washout: int, size: FreeRun | None, gain: float, jobs: int
) -> bool:
    """Whether closed-loop runs of this size stay finite, and bounded unless the series drifts.

    A forecaster with a clear `gain` over naive forecasts must also stay near the data and keep its spread. The others
    may decay to the mean, which is right for noise.
    """
    record, wiring = task.record, circuit.wiring
    if size is None or not wiring.feeds_back:
        return True
    # Many patches visit as many states in fewer runs.
    count, steps = -(-size.runs // wiring.lanes), size.steps
    if not task.forecasting:  # A regressor's risk lies in its cold start, so it makes more and shorter runs.
        count, steps = _COLD_STARTS * count, washout + steps // _COLD_STARTS
    usable = np.flatnonzero(record.lengths > washout)
    sequences = usable[np.linspace(0, len(usable) - 1, count).astype(int)]
    first, lengths = record.bounds[sequences], record.lengths[sequences]
    offsets = washout + (lengths - washout) * np.arange(count) // count
    offsets += _most_extreme(task, first + offsets, np.maximum((lengths - washout) // count, 1))
    if count > 1:
        offsets[-1] = lengths[-1] - 1  # The end of the record is where most forecasts start.
    # Covariates, and the neighbours of a lone patch, come round again when their sequence ends.
    rows = first[:, None] + (offsets[:, None] + np.arange(1 + steps)) % lengths[:, None]
    tape, given = record.fed[rows], record.given[rows.ravel()]
    if task.forecasting:
        states, settled = runs.warm(circuit, record, first + offsets - washout, first + offsets, jobs), 0
    else:
        states, settled, tape[:, 0] = circuit.rest(count), 2 * washout, circuit.shift[wiring.n_given :]
    runs.closed_loop(circuit, weights[None], states, tape, given, np.arange(count) * (1 + steps), jobs)
    drifts = task.wiring.bases != NOWHERE
    columns = np.setdiff1d(wiring.outputs, np.flatnonzero(drifts))
    values, moments = tape[:, min(settled, steps) :, columns], task.moments
    low, high, deviation = (each[wiring.n_given + columns] for each in (moments.low, moments.high, moments.deviation))
    strict = gain > _CLEAR_GAIN and not drifts.any()
    margin = (_MARGIN if strict else _WIDE_MARGIN) * np.where(deviation > 0, high - low, 1 + np.abs(high))
    if not (np.isfinite(tape).all() and (values >= low - margin).all() and (values <= high + margin).all()):
        return False
    if not strict:
        return True
    # A series that itself comes to rest, like a damped swing, may be continued at rest.
    late = first[:, None] + (lengths[:, None] * np.linspace(0.6, 1, 500, endpoint=False)).astype(int)
    scale = np.where(deviation > 0, deviation, np.inf)
    wanted = np.nan_to_num(record.targets[late][..., columns].std(axis=1) / scale).mean(axis=1)
    kept = (values[:, steps // 2 :].std(axis=1) / scale).mean(axis=1)
    return bool(((kept >= _LEAST_SPREAD * wanted) | (wanted < _LEAST_SPREAD)).all())
