"""Which units connect. Each function returns the pattern of W, whose row i lists what unit i reads."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import sparse

from millpond.arrays import Ints, Matrix
from millpond.runtime.threads import interruptible

_REWIRED = 0.1
_LEAST_SHIFTS = 5


def pattern(columns: Ints, width: int) -> Matrix:
    """Ones at the distinct `columns` (rows, per row) of each row."""
    rows, per_row = columns.shape
    data = (np.ones(columns.size), np.sort(columns, axis=1).ravel(), np.arange(rows + 1) * per_row)
    return sparse.csr_array(data, shape=(rows, width))


def _undirected(first: Ints, second: Ints, units: int) -> Matrix:
    edges = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(units, units))
    return sparse.csr_array((edges + edges.T) > 0, dtype=float)


def shifted(units: int, connections: int, rng: Generator, width: int | None = None) -> Matrix:
    """Unit i reads i + s for a few random shifts s, which makes W r a few contiguous multiply-adds."""
    if 1 < connections < _LEAST_SHIFTS and width is None:
        # Fewer shifts make a lattice of low dimension, whose eigenvalues crowd too closely to find the largest.
        return random(units, connections, rng)
    width = width or units
    shifts = rng.choice(width, min(connections, width), replace=False)
    # A factor common to the size and the shifts' differences would split the graph or make it periodic.
    if len(shifts) == 1:
        shifts[0] = 1
    elif math.gcd(width, *np.diff(shifts).tolist()) > 1:
        shifts[-1] = shifts[0] + 1
    return pattern((np.arange(units)[:, None] + shifts) % width, width)


def random(units: int, connections: int, rng: Generator) -> Matrix:
    return pattern(np.array([rng.choice(units, connections, replace=False) for _ in range(units)]), units)


def small_world(units: int, connections: int, rng: Generator) -> Matrix:
    """Watts & Strogatz (1998): a ring lattice with a tenth of its edges rewired."""
    reach = max(1, connections // 2)
    first = np.repeat(np.arange(units), reach)
    distances = np.tile(np.arange(1, reach + 1), units)
    distances = np.where(rng.random(len(first)) < _REWIRED, rng.integers(1, max(units, 2), len(first)), distances)
    return _undirected(first, (first + distances) % units, units)


def scale_free(units: int, connections: int, rng: Generator) -> Matrix:
    """Barabási & Albert (1999): each new unit links to earlier ones in proportion to their links."""
    links = max(1, connections // 2)
    ends = np.zeros((max(units - 1, 1), 2, links), np.int64)
    ends[:, 0] = np.arange(1, len(ends) + 1)[:, None] % units
    for unit in range(1, len(ends)):
        ends[unit, 1] = rng.choice(ends[:unit].ravel(), links)
    return _undirected(ends[:, 0].ravel(), ends[:, 1].ravel(), units)


def ring(units: int, connections: int, rng: Generator) -> Matrix:
    return pattern((np.arange(units)[:, None] - 1) % units, units)


def ring_with_jumps(units: int, connections: int, rng: Generator) -> Matrix:
    """Rodan & Tiňo (2012): a ring, and two-way jumps over about √units units."""
    jump = max(2, math.isqrt(units))
    hubs = np.arange(0, units - jump + 1, jump)
    return ring(units, connections, rng).maximum(_undirected(hubs, (hubs + jump) % units, units))


def delay_line(units: int, connections: int, rng: Generator) -> Matrix:
    return sparse.eye_array(units, k=-1, format="csr")


def dense(units: int, connections: int, rng: Generator) -> Matrix:
    return np.ones((units, units))


def orthogonal(units: int, connections: int, rng: Generator) -> Matrix:
    """Weights, not a pattern: uniform among the orthogonal matrices."""
    basis, triangle = interruptible(np.linalg.qr)(rng.normal(size=(units, units)))
    return basis * np.sign(np.diag(triangle))


TOPOLOGIES: dict[str, Callable[[int, int, Generator], Matrix]] = {
    topology.__name__: topology
    for topology in (shifted, random, small_world, scale_free, ring, ring_with_jumps, delay_line, orthogonal, dense)
}
