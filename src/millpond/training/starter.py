"""Sane outputs from a cold start.

A readout trained after the washout has never seen the states that follow a zero state, and with a small ridge its
first outputs are wild. A second readout, trained on many cold starts, stands in until the first can be trusted.
"""

from dataclasses import replace

import numpy as np

from millpond.arrays import Floats
from millpond.engine import runs
from millpond.engine.record import Record
from millpond.runtime.threads import solver_threads
from millpond.training.fitting import solve_networks
from millpond.training.rows import after_washout
from millpond.training.task import Task
from millpond.training.trained import Trained

_TRIAL_STARTS = 24
_TRAINING_ROWS = 3000
_NEGLIGIBLE = 0.02  # An error, in standard deviations.
_RIDGES_PER_ROW = (1e-1, 1e-3, 1e-5, 1e-7, 1e-9, 1e-11, 1e-13)


def _cold_starts(record: Record, length: int, count: int, seed: int) -> Record:
    """Stretches of `length` rows at random places."""
    room = np.maximum(record.lengths - length + 1, 0)
    places = np.random.default_rng(seed).choice(room.sum(), min(count, room.sum()), replace=False)
    sequences = np.searchsorted(np.cumsum(room), places, side="right")
    starts = record.bounds[sequences] + places - (np.cumsum(room) - room)[sequences]
    return record.excerpt(starts, starts + length)


def _errors_by_step(task: Task, trained: Trained, readouts: Floats, stretches: Record, jobs: int) -> Floats:
    """(readouts, steps): the root mean square error, in standard deviations, after each step from cold."""
    deviation = task.moments.normalization("std")[1][task.wiring.n_given :]
    outputs = runs.simulate(trained.circuit, readouts, stretches, jobs)
    with np.errstate(all="ignore"):
        squares = np.where(np.isnan(stretches.targets), 0.0, ((outputs - stretches.targets) / deviation) ** 2)
        errors = np.sqrt(squares.reshape(len(readouts), len(stretches.lengths), -1, len(deviation)).mean(axis=(1, 3)))
    return np.nan_to_num(errors, nan=np.inf)


def with_starter(task: Task, trained: Trained, jobs: int) -> Trained:
    """`trained` with a starter, if its cold start needs one."""
    recipe, circuit, record = trained.recipe, trained.circuit, task.record
    if not recipe.washout:
        return trained
    trials = _cold_starts(record, recipe.washout + 1, _TRIAL_STARTS, seed=0)
    errors = _errors_by_step(task, trained, trained.weights[None], trials, jobs)[0]
    steps = int(np.flatnonzero(errors > max(2 * np.median(errors[-10:]), _NEGLIGIBLE)).max(initial=-1)) + 1
    if not steps or recipe.readout.solver == "cg":
        return trained
    starts = _cold_starts(record, steps, max(_TRAINING_ROWS // steps, 2 * _TRIAL_STARTS), seed=1)
    if np.isnan(starts.targets).all(axis=0).any():
        return trained
    regression = replace(task, record=starts.weighted(None)).regression(recipe, circuit, after_washout(starts, 0))
    statistics = regression.statistics(jobs)[0]
    with solver_threads(regression.size, jobs):
        readouts = np.array(
            [
                solve_networks(circuit, statistics, ridge * len(starts), regression.intercept)
                for ridge in _RIDGES_PER_ROW
            ]
        )
    own = _errors_by_step(task, trained, readouts, trials, jobs)[:, :steps]
    best = int(np.argmin(own.sum(axis=1)))
    # Hand over where the main readout gains most over all the steps that are left.
    steps = int(np.argmax(np.append(np.cumsum((own[best] - errors[:steps])[::-1])[::-1], 0)))
    return replace(trained, starter=readouts[best], starter_steps=steps) if steps else trained
