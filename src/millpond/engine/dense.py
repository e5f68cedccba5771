"""Which dense products the BLAS does better than the kernel, which fetches every weight on one core at each step.

In open loop the inputs are known ahead, so those of many rows go through the input matrix at once. In closed loop a
very large matrix is multiplied step by step on all cores.
"""

import numpy as np
from scipy import sparse

from millpond.arrays import Floats, Ints, Matrix
from millpond.engine.terms import padded
from millpond.network import NOWHERE, Block, Circuit

ROWS_AHEAD = 1000
_INPUTS_WORTH_PROJECTING = 24
_WEIGHTS_WORTH_ALL_CORES = 2**19


def is_projected(circuit: Circuit, block: Block) -> bool:
    """Whether an open loop gains by finding this block's drive ahead."""
    return (
        len(block.sources) >= _INPUTS_WORTH_PROJECTING
        and circuit.wiring.lanes == 1
        and not sparse.issparse(block.drive)
        and block.sources.max() < len(circuit.wiring.roles)
    )


def projected_blocks(circuit: Circuit) -> list[Block]:
    return [block for block in circuit.networks[0].blocks if is_projected(circuit, block)]


def with_projections(circuit: Circuit, given: Floats, fed: Floats) -> Floats:
    """`given`, followed by the drive of each projected block in whole tiles."""
    columns, blocks, start = circuit.wiring.columns[0], projected_blocks(circuit), given.shape[1]
    inputs = np.hstack([given, fed]).take(columns, axis=1)
    inputs -= circuit.shift[columns]
    inputs *= (columns != NOWHERE) / circuit.scale[columns]
    rows = np.zeros((len(given), start + sum(padded(block.units) for block in blocks)))
    rows[:, :start] = given
    for block in blocks:
        with np.errstate(all="ignore"):
            np.matmul(inputs.take(block.sources, axis=1), block.drive.T, out=rows[:, start : start + block.units])
        start += padded(block.units)
    return rows


def is_for_all_cores(matrix: Matrix, sources: Ints | None = None) -> bool:
    """Whether a closed loop gains by handing this product to the BLAS, which needs the `sources` side by side."""
    is_large = not sparse.issparse(matrix) and matrix.size >= _WEIGHTS_WORTH_ALL_CORES
    return is_large and (sources is None or bool((np.diff(sources) == 1).all()))


def has_large_readout(circuit: Circuit) -> bool:
    return circuit.readout_shape[1] * circuit.features >= _WEIGHTS_WORTH_ALL_CORES


def needs_all_cores(circuit: Circuit) -> bool:
    matrices = (matrix for block in circuit.networks[0].blocks for matrix in (block.drive, block.recurrent))
    return has_large_readout(circuit) or any(map(is_for_all_cores, matrices))
