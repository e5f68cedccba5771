"""Held-out class scores for every ridge at once, and what they are worth."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from millpond.arrays import Floats, Ints
from millpond.runtime.threads import interruptible
from millpond.training.classification import with_ones
from millpond.training.ridge import RidgePath
from millpond.training.statistics import Statistics, merged

METRICS = ("auto", "squared_error", "log_loss", "error_rate")
_SHARPNESS = (0.1, 300.0)
_NEWTON_STEPS = 12


@interruptible
def leave_one_out(rows: Floats, targets: Floats, weights: Floats, ridges: list[float]) -> Floats:
    """(ridges, rows, classes): each row's scores under the readout fitted to the others. `rows` are centred."""
    roots, shares = np.sqrt(weights)[:, None], weights / weights.sum()
    rows, centred = rows * roots, (targets - shares @ targets) * roots
    wide = len(rows) <= rows.shape[1]
    values, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    kept = values > 1e-13 * values[-1]
    values, vectors = values[kept], vectors[:, kept]
    left = vectors if wide else rows @ (vectors / np.sqrt(values))
    # A ridge lost in the eigenvalues' rounding would make each residual 0 / 0.
    shrinks = values / (values + np.maximum(ridges, 1e-10 * values.max(initial=0))[:, None])
    residuals = centred - left @ (shrinks[:, :, None] * (left.T @ centred))
    freedom = np.maximum(1 - shares - shrinks @ (left**2).T, 1e-14)
    return targets - residuals / (roots * freedom[:, :, None])


def leave_folds_out(rows: Floats, targets: Floats, weights: Floats, ridges: list[float], folds: Ints) -> Floats:
    """Like `leave_one_out`, for rows that are left out with the others of their fold."""
    if len(rows) < rows.shape[1]:
        rows = np.transpose(interruptible(np.linalg.qr)(rows.T, mode="r"))  # The same ridge fits, in fewer columns.
    rows, members = with_ones(rows), [folds == fold for fold in np.unique(folds)]
    parts = [Statistics.empty(rows.shape[1], targets.shape[1]) for _ in members]
    for part, own in zip(parts, members, strict=True):
        part.add(rows[own], targets[own], weights[own])
    scores = np.empty((len(ridges), *targets.shape))
    for index, own in enumerate(members):
        readouts = RidgePath(merged(parts[:index] + parts[index + 1 :])).weights(ridges)
        scores[:, own] = rows[own] @ readouts.swapaxes(1, 2)
    return scores


def _softened(targets: Floats) -> Floats:
    """Laplace's rule of succession: n examples without an error do not prove certainty."""
    doubt = 1 / (len(targets) + 2)
    return targets * (1 - doubt) + (1 - targets) * doubt / (targets.shape[1] - 1)


def temperature(scores: Floats, targets: Floats, weights: Floats) -> float:
    """The T for which softmax(scores / T) has the least log loss, which is convex in 1 / T."""
    wanted, sharpness = (_softened(targets) * scores).sum(axis=1), 1.0
    for _ in range(_NEWTON_STEPS):
        chances = softmax(sharpness * scores, axis=1)
        mean = (chances * scores).sum(axis=1)
        curvature = weights @ (chances * (scores - mean[:, None]) ** 2).sum(axis=1)
        step = weights @ (wanted - mean) / max(curvature, 1e-300)
        sharpness = float(np.clip(np.clip(sharpness + step, sharpness / 2, sharpness * 4), *_SHARPNESS))
        if abs(step) < 1e-3 * sharpness:
            break
    return 1 / sharpness


def loss(metric: str | Callable[..., Any], scores: Floats, targets: Floats, weights: Floats) -> float:
    """Lower is better."""
    if metric in ("auto", "squared_error"):
        return float(np.average(((scores - targets) ** 2).sum(axis=1), weights=weights))
    if metric == "error_rate":
        return float(np.average(scores.argmax(axis=1) != targets.argmax(axis=1), weights=weights))
    logs = log_softmax(scores / temperature(scores, targets, weights), axis=1)
    if callable(metric):
        return float(metric(targets.argmax(axis=1), np.exp(logs)))
    return float(np.average(-(_softened(targets) * logs).sum(axis=1), weights=weights))
