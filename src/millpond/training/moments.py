"""Per-column moments, which merge, and the normalisation that follows from them."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.descriptions.options import check_among
from millpond.storage.tree import storable

_BLOCK_VALUES = 2**17


@storable
@dataclass(frozen=True, eq=False)
class Moments:
    """Missing values are not counted."""

    count: Floats
    mean: Floats
    squares: Floats  # The sum of squared deviations from the mean.
    low: Floats
    high: Floats

    @classmethod
    def of(cls, rows: Floats) -> "Moments":
        size = max(1, _BLOCK_VALUES // max(rows.shape[1], 1))
        blocks = (
            cls._of_columns(np.array(rows[start : start + size].T, float, order="C"))
            for start in range(0, len(rows), size)
        )
        return functools.reduce(cls.merged, blocks)

    @classmethod
    def _of_columns(cls, columns: Floats) -> "Moments":
        low, high, missing = (np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1), np.isnan(columns))
        count = columns.shape[1] - np.count_nonzero(missing, axis=1).astype(float)
        columns[missing] = 0.0
        mean = columns.sum(axis=1) / np.maximum(count, 1)
        columns -= mean[:, None]
        columns[missing] = 0.0
        return cls(count, mean, np.einsum("ij,ij->i", columns, columns), low, high)

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows (Chan, Golub & LeVeque 1979)."""
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / np.maximum(count, 1)
        squares = self.squares + other.squares + gap**2 * self.count * share
        return Moments(
            count, self.mean + gap * share, squares, np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        )

    def beside(self, other: "Moments") -> "Moments":
        """The moments of both sets of columns."""
        return Moments(*(np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True)))

    def pooled(self, labels: Ints) -> "Moments":
        """Each column takes the moments of all the columns with its label."""
        count: Any = np.bincount(labels, self.count)[labels]
        mean = np.bincount(labels, self.count * self.mean)[labels] / np.maximum(count, 1)
        squares: Any = np.bincount(labels, self.squares + self.count * (self.mean - mean) ** 2)[labels]
        low, high = self.low.copy(), self.high.copy()
        np.fmin.at(low, labels, self.low)
        np.fmax.at(high, labels, self.high)
        return Moments(count, mean, squares, low[labels], high[labels])

    @property
    def deviation(self) -> Floats:
        """The standard deviation; exactly zero for a column that is constant but for rounding."""
        varies = self.high - self.low > 4 * np.finfo(float).eps * np.abs(self.mean)
        return np.where(varies, np.sqrt(self.squares / np.maximum(self.count, 1)), 0.0)

    def normalization(self, kind: Any) -> tuple[Floats, Floats]:
        """The shift and scale to unit deviation ("std"), to [-1, 1] ("range"), or to nothing (None)."""
        if check_among("normalize", kind, ("std", "range", None)) is None:
            return np.zeros(len(self.mean)), np.ones(len(self.mean))
        if kind == "std":
            shift, scale = self.mean, self.deviation
        else:
            shift, scale = np.nan_to_num((self.high + self.low) / 2), (self.high - self.low) / 2
        return shift, np.where(self.deviation > 0, scale, 1.0)
