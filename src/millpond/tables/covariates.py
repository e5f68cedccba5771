"""Numeric, boolean and categorical columns as inputs."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from millpond.arrays import Floats
from millpond.storage.tree import storable

MOST_CATEGORIES = 100


@storable
@dataclass(frozen=True, eq=False)
class Covariate:
    """A number is standardised. Each category is an input; one that was never seen counts as the average."""

    name: str
    categories: list[str] | None = None
    shift: float = 0.0
    scale: float = 1.0
    shares: Floats | None = None  # Of the rows, for each category.

    @classmethod
    def measure(cls, name: str, column: np.ndarray) -> "Covariate":
        """`column` is floats with NaN, or objects with None, for what is missing."""
        present = column[~is_missing(column)]
        if not len(present):
            raise ValueError(f"The covariate {name!r} has no values.")
        if column.dtype != object:
            # A rare event has a small deviation, which would make its input huge.
            return cls(name, None, float(present.mean()), float(max(present.std(), np.ptp(present) / 8)) or 1.0)
        counts = Counter(present)
        categories = sorted(counts)
        if len(categories) > MOST_CATEGORIES:
            raise ValueError(
                f"The covariate {name!r} has {len(categories):,} different values, such as {categories[0]!r}, and "
                f"at most {MOST_CATEGORIES} categories are allowed. Group them, or convert the column to numbers."
            )
        return cls(name, categories, shares=np.array([counts[each] for each in categories]) / len(present))

    def encode(self, column: np.ndarray) -> Floats:
        """(rows, inputs), with NaN where the value is missing."""
        missing = is_missing(column)
        if self.categories is None:
            if column.dtype == object and not missing.all():
                raise ValueError(f"The covariate {self.name!r} held numbers when fitted, and now holds text.")
            return ((column.astype(float) - self.shift) / self.scale)[:, None]
        labels = column if column.dtype == object else np.array([f"{value:.15g}" for value in column], object)
        lit = labels[:, None] == np.array(self.categories, object)
        return np.where(missing[:, None], np.nan, 2.0 * (lit - self.shares) * lit.any(axis=1, keepdims=True))


def is_missing(column: np.ndarray) -> np.ndarray:
    return np.equal(column, np.array(None)) if column.dtype == object else np.isnan(column)
