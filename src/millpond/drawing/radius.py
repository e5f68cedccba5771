"""The spectral radius of a reservoir's matrix.

A random matrix's eigenvalues crowd on a circle, where Arnoldi iteration may settle on the wrong one. In a high
power of the matrix they stand well apart, and the engine applies that power quickly.
"""

import contextlib
import math

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

from millpond.arrays import Floats, Matrix
from millpond.engine.runner import Runner, plan
from millpond.network import Block, Circuit, Network, Wiring
from millpond.runtime.device import using_device
from millpond.runtime.threads import blas_threads, interruptible

_ALWAYS_DENSE = 100
_DENSE_AS_LAST_RESORT = 6000


def spectral_radius(matrix: Matrix) -> float:
    """The largest modulus of an eigenvalue."""
    with blas_threads(1), using_device(None):  # A seed draws the same network for every device.
        if not sparse.issparse(matrix) and matrix.all():
            return _irreducible_radius(matrix)
        # The eigenvalues are those of the strongly connected parts. Chains between parts would only add error.
        matrix = sparse.csr_array(matrix, copy=True)
        matrix.eliminate_zeros()
        count, labels = connected_components(matrix, connection="strong")
        if count == 1:
            return _irreducible_radius(matrix)
        parts = (labels == label for label in np.flatnonzero(np.bincount(labels) > 1))
        alone = np.bincount(labels)[labels] == 1
        loops = np.abs(matrix.diagonal()[alone]).max(initial=0.0)
        return max([float(loops), *(_irreducible_radius(matrix[part][:, part]) for part in parts)])


def _irreducible_radius(matrix: Matrix) -> float:
    units = matrix.shape[0]
    if sparse.issparse(matrix) and matrix.nnz <= units:  # One cycle: every eigenvalue has the same modulus.
        return float(np.exp(np.log(np.abs(matrix.data)).mean())) if matrix.nnz else 0.0
    if units > _ALWAYS_DENSE:
        with contextlib.suppress(ArpackError, FloatingPointError):
            return _radius_from_power(matrix)
    if units > _DENSE_AS_LAST_RESORT:
        raise ValueError(
            f"The spectral radius of this {units}-unit matrix cannot be found: too many eigenvalues share its circle. "
            "Scale it yourself and pass it as weights=, without spectral_radius."
        )
    dense = matrix.toarray() if sparse.issparse(matrix) else matrix
    return float(np.abs(interruptible(np.linalg.eigvals)(dense)).max())


def _radius_from_power(matrix: Matrix) -> float:
    units, nothing = matrix.shape[0], np.zeros((0, 0))
    # Dividing by the typical gain keeps the power within the range of floats.
    gain = float(linalg.norm((matrix.data if sparse.issparse(matrix) else matrix).ravel())) / math.sqrt(units)
    block = Block(np.arange(0), np.zeros((units, 0)), matrix / gain, np.zeros(units), np.ones(units), "identity")
    network = Network(0, (block,), np.arange(1), np.zeros((0, 3), int))
    runner = Runner(Circuit((network,), Wiring.direct(0, 0), np.zeros(0), np.zeros(0)))
    power = min(2 * math.isqrt(units), 128)
    steps = plan(power)

    def apply_power(vector: Floats) -> Floats:
        return runner.run(steps, vector.reshape(1, 1, units), nothing, nothing)[0, 0]

    start, growth = np.random.default_rng(0).normal(size=units), 1.0
    with np.errstate(all="raise", under="ignore"):
        for _ in range(4):
            start = apply_power(start)
            growth = float(linalg.norm(start, check_finite=False))
            start = start / growth
    if not math.isfinite(growth):
        raise FloatingPointError
    operator = LinearOperator((units, units), lambda vector: apply_power(vector) / growth, dtype=float)
    values = eigs(operator, k=2, v0=start, ncv=20, tol=1e-8, maxiter=30, return_eigenvectors=False)
    return float(gain * (np.abs(values).max() * growth) ** (1 / power))
