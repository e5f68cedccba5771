"""An extra round for forecasters. Statistics show one-step errors only; owners can also try the closed loop."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.options import check_kind
from millpond.estimators.forecaster import ESNForecaster
from millpond.federated.agreement import Contribution
from millpond.federated.holdings import series_task
from millpond.federated.merging import Pool
from millpond.runtime.threads import count_jobs
from millpond.tuning.folds import place_folds
from millpond.tuning.scoring import HeldOut
from millpond.tuning.sizes import sampled
from millpond.tuning.stability import SHORT, runs_freely

_CANDIDATES = 12
_LEAST_ROWS, _MOST_ROWS = 20, 10_000


def shortlist(contributions: Sequence[Contribution]) -> list[Any]:
    """Merged models, from the ridge with the best one-step error upwards, for the owners to `rehearse`."""
    pool = Pool(contributions)
    ridges = pool.ridges(pool.first.recipe.readout.ridge)
    best = pool.choose(ridges)[0]
    larger = sorted(ridge for ridge in ridges if ridge >= best)
    return [pool.model(ridge, pool.solved(ridge)) for ridge in larger[:: -(-len(larger) // _CANDIDATES)]]


def rehearse(models: Sequence[ESNForecaster], *data: Any, **options: Any) -> Floats:
    """One owner's verdict on each model: its forecast error, and whether a long run went astray, times the rows."""
    first = check_kind("Each model", models[0], ESNForecaster).model_.members[0]
    task, washout, jobs = series_task(models[0], *data, **options), first.recipe.washout, count_jobs(models[0].n_jobs)
    rows = int(np.maximum(task.record.lengths - washout, 0).sum())
    if rows < _LEAST_ROWS:
        return np.zeros((len(models), 2))
    task = sampled(task, _MOST_ROWS, washout)
    spans = [span for fold in place_folds(task.record.lengths, washout) for span in fold.runs]
    held_out, readouts = HeldOut(task, spans, washout, "auto"), np.array([m.model_.members[0].weights for m in models])
    errors = held_out.scorer(first.circuit, jobs)(readouts).mean(axis=1)
    gain = held_out.gain_over_naive(first.circuit, readouts[[errors.argmin()]], jobs)
    astray = [not runs_freely(task, first.circuit, weights, washout, SHORT, gain, jobs) for weights in readouts]
    return rows * np.column_stack([errors, astray])


def choose(models: Sequence[ESNForecaster], verdicts: Sequence[Floats]) -> ESNForecaster:
    """Of the models that went astray least, the one that forecast best."""
    errors, astray = np.sum(verdicts, axis=0).T
    if len(errors) != len(models):
        raise ValueError(f"The verdicts are on {len(errors)} models, not on these {len(models)}.")
    return models[int(np.lexsort([errors, astray])[0])]
