"""The engine's program, laid out for a block of threads per lane.

Each lane gets a memory and a scratch of its own. The processor finds a tile's weights by sweeping through those
before it; here a table says where each tile starts. Products are split into rounds that depend only on earlier ones.
"""

from dataclasses import dataclass

import numpy as np

from millpond.arrays import Ints
from millpond.engine.assembler import lane_by_lane
from millpond.engine.program import Program
from millpond.engine.terms import padded
from millpond.kernels import loop
from millpond.kernels.loop import MIXED, NONE, OPERANDS
from millpond.kernels.tiles import TILE
from millpond.network import Circuit

TILE_STARTS = OPERANDS - 1  # The operand that points to the table, which counts lines of `TILE` weights.
_MEMORY_OPERANDS = {loop.READ: [1], loop.GATHER: [1, 3], loop.UPDATE: [1, 3, 6, 7], loop.COMMIT: [1, 3], loop.SHOW: [3]}


@dataclass(frozen=True, eq=False)
class LaneProgram:
    shared: Program  # Its weights, its affine pool and its first lane's addresses hold here too.
    ops: Ints
    lane_starts: Ints  # Lane i has the instructions from lane_starts[i] to lane_starts[i + 1].
    indices: Ints
    memory_size: int
    state_layout: Ints


def _tile_starts(op: Ints, indices: Ints) -> Ints:
    if op[0] == loop.GATHER:
        starts = [0]
        for tile in range(op[2]):
            starts.append(starts[-1] + int(indices[op[4] + starts[-1] * TILE + tile * (TILE + 1)]))
        return np.array(starts)
    columns, diagonals = op[8], op[9]
    codes = indices[op[4] + columns + diagonals :: diagonals + 1][: padded(op[2]) // TILE]
    return np.cumsum([0, *(columns + diagonals + (codes == MIXED) + (op[7] != NONE))])


def lane_program(circuit: Circuit) -> LaneProgram:
    program, lanes = lane_by_lane(circuit), circuit.wiring.lanes
    if program.calls:
        raise ValueError(
            f"The activation {program.calls[0].function!r} is a Python function, which cannot run on the GPU. "
            'Use a named activation, or device="cpu".'
        )
    lane_size, ops = len(program.state_layout) // lanes, program.ops.copy()
    for kind, operands in _MEMORY_OPERANDS.items():
        where = np.ix_(ops[:, 0] == kind, operands)
        owners = ops[where] // lane_size  # The scratch lies after the last lane, and NONE before the first.
        ops[where] -= np.clip(owners, 0, lanes - 1) * lane_size
    pool, size, rows, lane = [program.indices], len(program.indices), [], -1
    rewritten: dict[bytes, list[Ints]] = {}  # Lanes that share a network share its tables.
    for op in ops:
        lane += op[0] == loop.READ
        if (key := op.tobytes()) not in rewritten:
            tables, operand = [], TILE_STARTS
            if op[0] == loop.MULTIPLY:
                tables, operand = [each.T for each in circuit.networks[lane % len(circuit.networks)].product_rounds], 2
            elif op[0] in (loop.UPDATE, loop.GATHER):
                tables = [_tile_starts(op, program.indices)]
            rewritten[key] = [op.copy() for _ in tables] or [op]
            for row, table in zip(rewritten[key], tables, strict=False):
                row[operand], size = size, size + table.size
                row[1] = len(table) if op[0] == loop.MULTIPLY else row[1]
                pool.append(table.ravel())
        rows += rewritten[key]
    ops = np.array(rows)
    return LaneProgram(
        program,
        ops,
        np.append(np.flatnonzero(ops[:, 0] == loop.READ), len(ops)),
        np.concatenate(pool).astype(np.int32),
        program.memory_size - (lanes - 1) * lane_size,
        program.state_layout[:lane_size],
    )
