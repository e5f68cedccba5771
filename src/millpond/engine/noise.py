"""Training noise that depends only on the seed, the sequence, the row and the column."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from millpond.arrays import Floats, Ints


def _scrambled(keys: Ints) -> Ints:
    """The SplitMix64 mixing function."""
    keys = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))


@dataclass(frozen=True, eq=False)
class Noise:
    sizes: Floats  # The standard deviation for each column of [given | fed].
    seed: int

    def added(self, values: Floats, keys: Ints, first_column: int) -> Floats:
        """`values` with noise, given each row's `Record.keys`."""
        columns = first_column + np.arange(values.shape[1])
        seed = np.random.SeedSequence(self.seed).generate_state(1, np.uint64)
        bits = _scrambled(_scrambled(keys.astype(np.uint64) ^ seed)[:, None] + columns.astype(np.uint64))
        return values + ndtri(((bits >> np.uint64(12)) + 0.5) * 2.0**-52) * self.sizes[columns]
