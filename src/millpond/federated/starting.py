"""Sane outputs from a cold start, from statistics that hold no cold start.

The same statistics with a larger ridge give a readout that is less exact and far less touchy. It stands in for as
long as the first outputs depend on the state before them, which runs on noise reveal.
"""

from dataclasses import replace

import numpy as np

from millpond.engine import runs
from millpond.federated.blanks import made_up_record
from millpond.training.moments import Moments
from millpond.training.ridge import solve
from millpond.training.statistics import Statistics
from millpond.training.trained import Trained

_TRIALS, _MOST_STEPS = 24, 2000
_RIDGES_PER_ROW = (1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_SANE = 1.0  # An error, in standard deviations.


def with_damped_start(trained: Trained, statistics: Statistics, rows: float, moments: Moments) -> Trained:
    circuit, recipe, intercept = trained.circuit, trained.recipe, bool(trained.recipe.readout.intercept)
    ridges = [rows * each for each in _RIDGES_PER_ROW if rows * each > recipe.readout.ridge]
    if not (recipe.washout and ridges):
        return trained
    readouts = np.array([trained.weights, *(solve(statistics, each, intercept)[None] for each in ridges)])
    length = min(recipe.washout, _MOST_STEPS)
    record = made_up_record(moments.mean, moments.deviation, circuit.wiring.n_given, length, _TRIALS)
    warm = np.roll(runs.last_states(circuit, record), 1, axis=0)
    gaps = runs.open_loop(circuit, readouts, record) - runs.open_loop(circuit, readouts, record, initial=warm)
    gaps /= moments.normalization("std")[1][circuit.wiring.n_given :]
    errors = np.sqrt((gaps**2).reshape(len(readouts), _TRIALS, length, -1).mean(axis=(1, 3)))
    steps = int(np.flatnonzero(~(errors[0] <= _SANE)).max(initial=-1)) + 1
    steps = recipe.washout if steps == length else steps
    sane = np.flatnonzero(errors.max(axis=1) <= _SANE).min(initial=len(ridges))
    return replace(trained, starter=readouts[sane], starter_steps=steps) if steps else trained
