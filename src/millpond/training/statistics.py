"""All that a linear readout needs to know of its training rows, in a form that merges.

The rows [1 | features] are kept as the triangle R of their QR factorisation. Normal equations would square the
condition number and lose half of a chaotic forecast. With the ones first, the rest of R is the centred factor.
"""

from dataclasses import dataclass, field

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.network import require_numbers
from millpond.runtime.device import current_device, on_current_device
from millpond.runtime.memory import require_memory
from millpond.storage.tree import storable
from millpond.training.lapack import fold_rows


@storable
@dataclass(eq=False)
class Factor:
    """Some rows, for outputs that have a target in each of them."""

    outputs: Ints
    triangle: Floats  # R
    projected: Floats  # QᵀY
    residual: Floats  # Per output, the sum of squares that no readout can explain.
    rows: int = 0

    def __post_init__(self) -> None:
        size = len(self.triangle)
        require_numbers(self.triangle, (size, size), "statistics")
        require_numbers(self.projected, (size, len(self.outputs)), "statistics")
        require_numbers(self.residual, self.outputs.shape, "statistics")
        self.triangle, self.projected = np.asfortranarray(self.triangle), np.asfortranarray(self.projected)

    @classmethod
    def empty(cls, size: int, outputs: int) -> "Factor":
        return cls(
            np.arange(outputs),
            np.zeros((size, size), order="F"),
            np.zeros((size, outputs), order="F"),
            np.zeros(outputs),
        )

    def part(self, outputs: Ints) -> "Factor":
        """A copy for some of the outputs."""
        places = np.searchsorted(self.outputs, outputs)
        return Factor(outputs, self.triangle.copy("F"), self.projected[:, places], self.residual[places], self.rows)

    def add(self, rows: Floats, targets: Floats, *, triangular: bool = False) -> None:
        if not len(rows):
            return
        if (device := current_device()) is not None:
            self.residual += device.fold_rows(self.triangle, self.projected, rows, targets)
        else:
            rest = np.array(targets, float, order="F")
            fold_rows(self.triangle, self.projected, np.array(rows, float, order="F"), rest, triangular=triangular)
            self.residual += np.einsum("ij,ij->j", rest, rest)
        self.rows += 0 if triangular else len(rows)

    def absorb(self, other: "Factor") -> None:
        """Add the rows of a factor that has at least these outputs."""
        if other.rows:
            places = np.searchsorted(other.outputs, self.outputs)
            if self.rows:
                self.add(other.triangle, other.projected[:, places], triangular=True)
            else:
                self.triangle[:], self.projected[:] = other.triangle, other.projected[:, places]
            self.residual += other.residual[places]
            self.rows += other.rows


@storable
@dataclass(eq=False)
class Statistics:
    """Rows with every target share one factor. For the others, outputs are grouped by which rows they miss."""

    complete: Factor
    incomplete: list[Factor] = field(default_factory=list)

    @classmethod
    def empty(cls, size: int, outputs: int) -> "Statistics":
        """For rows of `size` columns, the column of ones included if there is an intercept."""
        return cls(Factor.empty(size, outputs))

    @property
    def shape(self) -> tuple[int, int]:
        """(columns, outputs)."""
        return self.complete.projected.shape

    def add(self, rows: Floats, targets: Floats, weights: Floats | None = None) -> None:
        """Fold in a block of rows. A NaN target is left out; a weight multiplies its row's squared error."""
        if (rows.shape[1], targets.shape[1]) != self.shape or len(rows) != len(targets):
            raise ValueError(f"Rows {rows.shape} and targets {targets.shape} do not fit statistics of {self.shape}.")
        if weights is not None:
            roots = np.sqrt(weights)[:, None]
            rows, targets = on_current_device(rows) * on_current_device(roots), targets * roots
        missing = np.isnan(targets)
        if not missing.any():
            self.complete.add(rows, targets)
            return
        gappy = missing.any(axis=1)
        self.complete.add(rows[~gappy], targets[~gappy])
        gappy &= ~missing.all(axis=1)
        if gappy.any():
            rows, targets, missing = rows[gappy], targets[gappy], missing[gappy]
            patterns: dict[bytes, int] = {}
            self._split(np.array([patterns.setdefault(column.tobytes(), len(patterns)) for column in missing.T]))
            for factor in self.incomplete:
                present = ~missing[:, factor.outputs[0]]
                factor.add(rows[present], targets[present][:, factor.outputs])

    def absorb(self, other: "Statistics") -> None:
        """Add the rows behind `other`, which is left as it was."""
        if other.shape != self.shape:
            raise ValueError(f"Statistics of shapes {self.shape} and {other.shape} cannot be merged.")
        self.complete.absorb(other.complete)
        if other.incomplete:
            labels = np.zeros(self.shape[1], int)
            for label, factor in enumerate(other.incomplete):
                labels[factor.outputs] = label
            self._split(labels)
            for factor in self.incomplete:
                factor.absorb(other.incomplete[labels[factor.outputs[0]]])

    def _split(self, labels: Ints) -> None:
        """Part the groups until the outputs of each have one label."""
        require_memory(16.0 * len(set(labels)) * self.shape[0] ** 2, "A factor per output with gaps", "Fill the gaps.")
        groups = []
        for factor in self.incomplete or [Factor.empty(*self.shape)]:
            own = labels[factor.outputs]
            kinds = np.unique(own)
            groups += [factor] if len(kinds) == 1 else [factor.part(factor.outputs[own == kind]) for kind in kinds]
        self.incomplete = groups

    def factors(self) -> list[Factor]:
        """For each group of outputs, a factor of all its rows."""
        wholes = [self.complete.part(factor.outputs) for factor in self.incomplete]
        for whole, factor in zip(wholes, self.incomplete, strict=True):
            whole.absorb(factor)
        return wholes or [self.complete]


def merged(parts: list[Statistics]) -> Statistics:
    """New statistics of all the parts' rows."""
    total = Statistics.empty(*parts[0].shape)
    for part in parts:
        total.absorb(part)
    return total
