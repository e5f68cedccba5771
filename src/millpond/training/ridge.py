"""Ridge solutions from `Statistics`. Weights are (outputs, 1 + features), with the intercept first."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from millpond.arrays import Floats
from millpond.runtime.device import current_device
from millpond.runtime.memory import require_memory
from millpond.runtime.threads import interruptible
from millpond.training.statistics import Factor, Statistics

_EPSILON = np.finfo(float).eps


class _Centred:
    """A factor without its column of ones, and the way back to an intercept."""

    def __init__(self, factor: Factor, intercept: bool) -> None:
        if not factor.rows or (intercept and factor.triangle[0, 0] == 0):
            raise ValueError(
                f"Output {factor.outputs[0]} has no target to train on: all are missing or have no weight."
            )
        self.factor, self.first = factor, int(intercept)
        self.triangle, self.projected = (factor.triangle[self.first :, self.first :], factor.projected[self.first :])
        # Singular values below this are the rounding of the features.
        self.floor = _EPSILON * float(linalg.norm(factor.triangle.ravel("K"), check_finite=False))

    def with_intercept(self, slopes: Floats) -> Floats:
        """(..., features, outputs) to (..., outputs, 1 + features)."""
        top = self.factor.triangle[0]
        constant = (self.factor.projected[0] - top[1:] @ slopes) / top[0] if self.first else 0 * slopes[..., 0, :]
        return np.concatenate([constant[..., None], slopes.swapaxes(-1, -2)], axis=-1)


class _Decomposed(_Centred):
    def __init__(self, factor: Factor, intercept: bool) -> None:
        super().__init__(factor, intercept)
        size = len(self.triangle)
        require_memory(64.0 * size**2, f"Decomposing {size:,} features", "Use fewer units, or a fixed ridge above 0.")
        svd: Any = device.svd if (device := current_device()) else interruptible(np.linalg.svd)
        left, self.values, self.right = svd(self.triangle)
        self.values[factor.rows - self.first :] = 0.0
        self.rotated = left.T @ self.projected

    def weights(self, ridges: Floats) -> Floats:
        values, ridges = self.values, ridges[:, None]
        kept = (values > self.floor) | (ridges > self.floor**2)
        gains = np.divide(values, values**2 + ridges, out=np.zeros(kept.shape), where=kept)
        return self.with_intercept(self.right.T @ (gains[:, :, None] * self.rotated))


class RidgePath:
    """One singular value decomposition, from which each ridge value costs a small product."""

    def __init__(self, statistics: Statistics, intercept: bool = True) -> None:
        self._groups = [_Decomposed(factor, intercept) for factor in statistics.factors()]
        self._shape = (statistics.shape[1], statistics.shape[0] + 1 - intercept)

    def weights(self, ridges: Sequence[float]) -> Floats:
        """(ridges, outputs, 1 + features). Ridge 0 gives the least-squares solution of least norm."""
        require_memory(32.0 * len(ridges) * math.prod(self._shape), "A readout for each ridge", "Try fewer ridges.")
        weights = np.empty((len(ridges), *self._shape))
        for group in self._groups:
            weights[:, group.factor.outputs] = group.weights(np.asarray(ridges, float))
        return weights


def solve(statistics: Statistics, ridge: float, intercept: bool = True) -> Floats:
    """The weights for one ridge, without the decomposition where the ridge is clear of rounding."""
    weights = np.empty((statistics.shape[1], statistics.shape[0] + 1 - intercept))
    for factor in statistics.factors():
        centred = _Centred(factor, intercept)
        if ridge == math.inf:
            weights[factor.outputs] = centred.with_intercept(np.zeros_like(centred.projected))
        elif ridge <= centred.floor**2:
            weights[factor.outputs] = _Decomposed(factor, intercept).weights(np.array([ridge]))[0]
        else:
            damped = Factor.empty(*centred.projected.shape)
            np.fill_diagonal(damped.triangle, math.sqrt(ridge))
            damped.add(centred.triangle, centred.projected, triangular=True)
            weights[factor.outputs] = centred.with_intercept(linalg.solve_triangular(damped.triangle, damped.projected))
    return weights
