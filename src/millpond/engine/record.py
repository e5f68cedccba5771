"""Sequences laid end to end, as the engine reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.runtime.memory import require_memory

_ROW_BITS = 36


def joined(parts: Sequence[Floats]) -> Floats:
    """One array of all rows; a single part is not copied."""
    require_memory(8.0 * sum(map(np.size, parts[1:])), "Joining the sequences", "Pass fewer at a time.")
    return np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.concatenate(parts)


def rows_of(starts: Ints, stops: Ints) -> Ints:
    """The concatenation of each range(start, stop)."""
    lengths = stops - starts
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


@dataclass(frozen=True, eq=False)
class Record:
    """Step t reads given[t] and fed[t], the outputs of the step before, and should put out targets[t].

    `fed` may have no columns where nothing is fed back, and `targets` none where nothing is trained. A missing
    target is NaN.
    """

    given: Floats
    fed: Floats
    targets: Floats
    bounds: Ints  # Sequence i is rows bounds[i] to bounds[i + 1].
    weights: Floats | None = None  # Per row, on its squared error.
    origins: Ints | None = None  # Per sequence, `origin(sequence, row)` of its first row, if it is part of a whole.
    known_gaps: bool | None = None  # `has_gaps`, where finding out would take a pass over stored rows.

    @classmethod
    def of(
        cls, given: Sequence[Floats], targets: Sequence[Floats] | None = None, fed: Sequence[Floats] | None = None
    ) -> "Record":
        bounds = np.cumsum([0, *map(len, given)])
        nothing = np.zeros((bounds[-1], 0))
        return cls(joined(given), joined(fed) if fed else nothing, joined(targets) if targets else nothing, bounds)

    @staticmethod
    def origin(sequence: Ints | int, row: Ints | int = 0) -> Ints:
        """A number that names a row wherever and however the data is cut; training noise is drawn from it."""
        return (np.asarray(sequence, np.int64) << _ROW_BITS) + row

    def __len__(self) -> int:
        return len(self.given)

    @property
    def is_stored(self) -> bool:
        """Whether the arrays are `stored.Rows`, which fetch what they are indexed with."""
        return not isinstance(self.given, np.ndarray)

    @property
    def has_gaps(self) -> bool:
        """Whether any target is missing."""
        return bool(np.isnan(self.targets.sum())) if self.known_gaps is None else self.known_gaps

    @property
    def lengths(self) -> Ints:
        return np.diff(self.bounds)

    def sequence_of(self, rows: Ints | int) -> Ints:
        return np.asarray(np.searchsorted(self.bounds, rows, side="right") - 1)

    def keys(self, rows: Ints) -> Ints:
        sequences = self.sequence_of(rows)
        origins = self.origin(sequences) if self.origins is None else self.origins[sequences]
        return origins + (rows - self.bounds[sequences])

    def excerpt(self, starts: Ints, stops: Ints) -> "Record":
        """A copy of some stretches of rows, each as a sequence of its own."""
        rows = rows_of(starts, stops)
        weights = None if self.weights is None else self.weights[rows]
        bounds = np.concatenate([[0], np.cumsum(stops - starts)])
        return Record(self.given[rows], self.fed[rows], self.targets[rows], bounds, weights, self.keys(starts))

    def weighted(self, weights: Floats | None) -> "Record":
        return replace(self, weights=weights)
