"""The row-by-row updates of the online rules."""

import math

import numpy as np

from millpond.arrays import Floats
from millpond.kernels.compiling import compiled, inlined


@inlined
def _rotate(kept: Floats, new: Floats, cosine: float, sine: float, decay: float) -> None:
    for i in range(len(kept)):
        old = decay * kept[i]
        kept[i] = cosine * old + sine * new[i]
        new[i] = cosine * new[i] - sine * old


@compiled
def rotate_in(factor: Floats, weights: Floats, features: Floats, targets: Floats, root: float, decay: float) -> None:
    """Scale the factor [R | QᵀY] by `decay`, add a row times `root` by Givens rotations, and solve for `weights`."""
    size = len(features)
    row = np.concatenate((features, targets)) * root
    for i in range(size):
        length = math.sqrt((decay * factor[i, i]) ** 2 + row[i] ** 2)
        if length > 0:
            _rotate(factor[i, i:], row[i:], decay * factor[i, i] / length, row[i] / length, decay)
    for i in range(size - 1, -1, -1):
        for output in range(len(weights)):
            rest = factor[i, size + output] - np.dot(factor[i, i + 1 : size], weights[output, i + 1 :])
            weights[output, i] = rest / factor[i, i] if factor[i, i] else 0.0


@compiled
def descend(weights: Floats, rows: Floats, targets: Floats, rates: Floats, normalized: bool) -> None:
    """A gradient step for each row, and each output whose target is not NaN."""
    for t in range(len(rows)):
        row = rows[t]
        norm = np.dot(row, row) + 1e-12 if normalized else 1.0
        for output in range(len(weights)):
            if not math.isnan(targets[t, output]):
                step = rates[t] * (targets[t, output] - np.dot(weights[output], row)) / norm
                for i in range(len(row)):
                    weights[output, i] += step * row[i]
