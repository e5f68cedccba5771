"""Where to evaluate next: an initial design, then expected improvement under scikit-learn's Gaussian process."""

import itertools
import math

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr, ndtri
from scipy.stats import qmc
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel

from millpond.arrays import Floats
from millpond.descriptions.options import Choice, Open, check_among

_CANDIDATES = 600
_USUAL_LENGTH, _USUAL_NOISE = 0.5, 0.03


class Proposer:
    """Works in the unit cube. A Choice's coordinate is always the middle of an option's share."""

    def __init__(self, dimensions: list[Open], seed: int) -> None:
        self.levels = np.array([len(each.options) if isinstance(each, Choice) else 0 for each in dimensions])
        self.rng = np.random.default_rng(seed)
        self.kernel = Matern(np.full(len(dimensions), _USUAL_LENGTH), nu=2.5) + WhiteKernel(_USUAL_NOISE)
        self.usual = self.kernel.theta

    def _snapped(self, points: Floats) -> Floats:
        levels, points = np.maximum(self.levels, 1), points.clip(0, 1)
        return np.where(self.levels, (np.minimum(np.floor(points * levels), levels - 1) + 0.5) / levels, points)

    def design(self, kind: str, size: int) -> Floats:
        """At most `size` distinct points."""
        if check_among("design", kind, ("sobol", "grid")) == "grid":
            side = max(1, math.floor(size ** (1 / len(self.levels)) + 1e-9))
            points = np.array(list(itertools.product((np.arange(side) + 0.5) / side, repeat=len(self.levels))))
        else:
            points = qmc.Sobol(len(self.levels), rng=self.rng).random_base2(math.ceil(math.log2(size)))[:size]
        points = self._snapped(points)
        return points[np.sort(np.unique(points, axis=0, return_index=True)[1])]

    def propose(self, points: Floats, count: int) -> Floats:
        """Up to `count` new points, given those tried, best first; none once every combination of choices has been."""
        # Ranks make the process indifferent to the metric's scale and to runs that blew up.
        heights = ndtri(np.arange(1, len(points) + 1) / (len(points) + 1))
        self._fit_kernel(points, heights)
        near = points[:4]
        near = near[self.rng.integers(len(near), size=_CANDIDATES // 2)]
        near += self.rng.normal(size=near.shape) * self.rng.choice([0.04, 0.12], (len(near), 1))
        candidates = np.unique(self._snapped(np.vstack([near, self.rng.random(near.shape)])), axis=0)
        known = len(points)
        for _ in range(count):
            candidates = candidates[~(candidates[:, None] == points).all(axis=2).any(axis=1)]
            if not len(candidates):
                break
            mean, spread = self._process(points, heights).predict(candidates, return_std=True)
            gap = (heights.min() - mean) / spread
            best = np.argmax(spread * (gap * ndtr(gap) + np.exp(-(gap**2) / 2) / math.sqrt(2 * math.pi)))
            # Believing the prediction sends the next point of the batch elsewhere.
            points, heights = np.vstack([points, candidates[best]]), np.append(heights, mean[best])
        return points[known:]

    def _process(self, points: Floats, heights: Floats) -> GaussianProcessRegressor:
        return GaussianProcessRegressor(self.kernel, optimizer=None).fit(points, heights)

    def _fit_kernel(self, points: Floats, heights: Floats) -> None:
        """A few steps towards the most probable length scales, under a log-normal prior around the usual ones."""
        process = self._process(points, heights)

        def cost(theta: Floats) -> tuple[float, Floats]:
            value, gradient = process.log_marginal_likelihood(theta, eval_gradient=True, clone_kernel=False)
            return ((theta - self.usual) ** 2).sum() / 2 - value, theta - self.usual - gradient

        bounds = np.column_stack([self.usual - 3, self.usual + 3])
        self.kernel.theta = minimize(cost, self.kernel.theta, jac=True, bounds=bounds, options={"maxfun": 4}).x
