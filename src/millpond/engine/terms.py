"""Splitting a matrix into the three forms that the kernel multiplies: diagonals, columns and the rest.

The form is found from the entries, so a ring or a user's banded matrix is as fast as the default topology.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from millpond.arrays import Floats, Ints, Matrix
from millpond.kernels.tiles import TILE

# The fill from which padding with zeros costs less than gathering.
_DIAGONAL_FILL = 1 / 3
_COLUMN_FILL = 1 / 6

_Entries = tuple[Ints, Ints, Floats]  # Rows, columns and weights.


def padded(size: int) -> int:
    return -(-size // TILE) * TILE


@dataclass
class Terms:
    """A sum of products with a lane's memory, for `units` rows. Addresses are offsets in that memory."""

    units: int
    column_addresses: list[Ints] = field(default_factory=list)
    column_weights: list[Floats] = field(default_factory=list)  # Each (columns, units).
    diagonal_addresses: list[Ints] = field(default_factory=list)  # Each (diagonals, tiles).
    diagonal_weights: list[Floats] = field(default_factory=list)  # Each (diagonals, units).
    scattered: list[_Entries] = field(default_factory=list)  # With addresses for columns.

    def add(self, matrix: Matrix, addresses: Ints, wraps: bool) -> None:
        """Add `matrix @ memory[addresses]`; `wraps` says that the addresses are one block's whole state."""
        if not sparse.issparse(matrix):
            if np.count_nonzero(matrix) >= _COLUMN_FILL * matrix.size or len(addresses) == 1:
                self.column_addresses.append(addresses)
                self.column_weights.append(matrix.T)
                return
            matrix = sparse.csr_array(matrix)
        if not matrix.has_canonical_format:
            matrix = matrix.tocoo().tocsr()
        rows = np.repeat(np.arange(self.units), np.diff(matrix.indptr))
        entries: _Entries = (rows, matrix.indices, matrix.data)
        width = len(addresses)
        if wraps and width >= min(TILE, self.units):
            shifts, weights, entries = self._take(entries, (entries[1] - rows) % width, _DIAGONAL_FILL)
            self.diagonal_addresses.append(addresses[(shifts[:, None] + np.arange(0, self.units, TILE)) % width])
            self.diagonal_weights.append(weights)
        if len(entries[0]):
            columns, weights, entries = self._take(entries, entries[1], _COLUMN_FILL)
            self.column_addresses.append(addresses[columns])
            self.column_weights.append(weights)
        if len(entries[0]):
            self.scattered.append((entries[0], addresses[entries[1]], entries[2]))

    def _take(self, entries: _Entries, lines: Ints, fill: float) -> tuple[Ints, Floats, _Entries]:
        """The lines that are full enough, their weights, and the entries that lie on no such line."""
        rows, columns, values = entries
        full = np.bincount(lines) >= fill * self.units
        taken = full[lines]
        weights = np.zeros((np.count_nonzero(full), self.units))
        weights[(np.cumsum(full) - 1)[lines[taken]], rows[taken]] = values[taken]
        return np.flatnonzero(full), weights, (rows[~taken], columns[~taken], values[~taken])

    def gather_pools(self) -> tuple[Ints, Floats]:
        """The scattered entries as the GATHER instruction reads them."""
        rows, addresses, values = (np.concatenate(part) for part in zip(*self.scattered, strict=True))
        # Padding rows add their zeros past the last unit.
        lengths = np.bincount(rows, minlength=padded(self.units))
        by_length = np.argsort(-lengths, kind="stable")
        depths = lengths[by_length[::TILE]]
        order = np.argsort(rows, kind="stable")
        rows = rows[order]
        tile, lane = np.divmod(np.argsort(by_length)[rows], TILE)
        within_tile = (np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]) * TILE + lane
        weight_starts = (np.cumsum(depths) - depths) * TILE
        index_starts = weight_starts + np.arange(len(depths)) * (TILE + 1)
        weights = np.zeros(depths.sum() * TILE)
        weights[weight_starts[tile] + within_tile] = values[order]
        indices = np.zeros(len(weights) + len(depths) * (TILE + 1), np.int64)
        indices[index_starts] = depths
        indices[index_starts[tile] + 1 + within_tile] = addresses[order]
        indices[(index_starts + 1 + depths * TILE)[:, None] + np.arange(TILE)] = by_length.reshape(-1, TILE)
        return indices, weights
