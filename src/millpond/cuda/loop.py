"""The time loop on the GPU: the instructions of `kernels.loop`, as `cuda.program` lays them out.

A task is one lane of one run. A block of threads carries it out with a thread per unit, so a warp takes a tile and its
loads are contiguous. Within an instruction no thread reads what another writes, and a barrier follows each. Every
branch around a barrier depends only on the task, so all threads of a block take it alike.

A task's memory is in global memory, so it has no size limit and outlasts a launch. Only the weights are too large
for the first-level cache; they are loaded past it, which leaves it to the states and the instructions. The inner
loops are `while` loops because Numba's `range` costs more instructions than most of their bodies.
"""

from typing import Any

from numba import cuda, float64

from millpond.cuda.primitives import SIMULATED, load_past_cache, pointer
from millpond.cuda.program import TILE_STARTS
from millpond.kernels.activations import activate
from millpond.kernels.compiling import inlined
from millpond.kernels.loop import (
    COMMIT,
    FED_ROW,
    GATHER,
    GIVEN_ROW,
    MIXED,
    MULTIPLY,
    NONE,
    OPERANDS,
    OUT_ROW,
    READ,
    READOUT,
    READOUT_INDEX,
    RECORD,
    RECORD_ROW,
    SHOW,
    STEPS,
    UPDATE,
)
from millpond.kernels.tiles import TILE

MOST_THREADS = 1024
_REGISTERS = 2**16 // MOST_THREADS  # Per thread, so that every multiprocessor holds that many threads.
_PLAN_WIDTH = READOUT_INDEX + 1
_TILE_BITS = TILE.bit_length() - 1
_FAN_BITS = 3  # Each round of a sum leaves an eighth of its terms.


@inlined
def _read(op: Any, memory: Any, indices: Any, affine: Any, given: Any, fed: Any, n_given: int) -> None:
    target, columns, scaling = pointer(memory, op[1]), pointer(indices, op[3]), pointer(affine, op[4])
    i, count = cuda.threadIdx.x, op[2]
    while i < count:
        column = columns[i]
        value = 0.0 if column == NONE else given[column] if column < n_given else fed[column - n_given]
        target[i] = (value - scaling[2 * i]) * scaling[2 * i + 1]
        i += cuda.blockDim.x


@inlined
def _add_lines(value: float, weight: Any, source: Any, index: Any, stride: int, lines: int) -> float:
    """Add a weight from each of some lines of a tile, times the element of `source` that its index names."""
    while lines > 0:
        value += load_past_cache(weight, 0) * source[index[0]]
        weight, index, lines = pointer(weight, TILE), pointer(index, stride), lines - 1
    return value


@inlined
def _gather(op: Any, memory: Any, indices: Any, weights: Any) -> None:
    """Each row is in one tile, so no two threads add to the same target."""
    target, lane, starts = pointer(memory, op[1]), pointer(memory, op[3]), pointer(indices, op[TILE_STARTS])
    row, rows = cuda.threadIdx.x, op[2] * TILE
    while row < rows:
        tile, place = row >> _TILE_BITS, row & (TILE - 1)
        first, length = starts[tile], starts[tile + 1] - starts[tile]
        index = pointer(indices, op[4] + first * TILE + tile * (TILE + 1) + 1 + place)
        weight = pointer(weights, op[5] + first * TILE + place)
        target[index[length * TILE]] += _add_lines(0.0, weight, lane, index, TILE, length)
        row += cuda.blockDim.x


@inlined
def _update(op: Any, memory: Any, indices: Any, weights: Any) -> None:
    target, units, lane, sources = pointer(memory, op[1]), op[2], pointer(memory, op[3]), pointer(indices, op[4])
    start, old, columns, diagonals, starts = op[6], op[7], op[8], op[9], pointer(indices, op[TILE_STARTS])
    unit, first_weight = cuda.threadIdx.x, pointer(weights, op[5])
    while unit < units:
        tile, place = unit >> _TILE_BITS, unit & (TILE - 1)
        index = pointer(sources, columns + tile * (diagonals + 1))
        weight = pointer(first_weight, starts[tile] * TILE + place)
        value = _add_lines(0.0 if start == NONE else memory[start + unit], weight, lane, sources, 1, columns)
        weight = pointer(weight, columns * TILE)
        value = _add_lines(value, weight, pointer(lane, place), index, 1, diagonals)
        weight, code = pointer(weight, diagonals * TILE), index[diagonals]
        if code == MIXED:
            code, weight = int(load_past_cache(weight, 0)), pointer(weight, TILE)
        leak = 1.0 if old == NONE else load_past_cache(weight, 0)  # It arrives while the activation is worked out.
        value = activate(code, value)
        target[unit] = value if old == NONE else (1.0 - leak) * memory[old + unit] + leak * value
        unit += cuda.blockDim.x


@inlined
def _copy(source: Any, target: Any, count: int) -> None:
    i = cuda.threadIdx.x
    while i < count:
        target[i] = source[i]
        i += cuda.blockDim.x


@inlined
def _multiply(op: Any, features: Any, indices: Any) -> None:
    i, count = cuda.threadIdx.x, op[1]
    while i < count:
        triple = pointer(indices, op[2] + 3 * i)
        features[triple[0]] = features[triple[1]] * features[triple[2]]
        i += cuda.blockDim.x


@inlined
def _readout(op: Any, features: Any, readout: Any, sums: Any, group_bits: int) -> None:
    """A group of threads sums each output, in a fixed order: atomic additions would not repeat bit for bit."""
    outputs, count, thread, group = op[2], op[3], cuda.threadIdx.x, 1 << group_bits
    place, intercept, first = thread & (group - 1), (count + TILE - 1) & -TILE, 0
    while first < outputs:
        output, value = first + (thread >> group_bits), 0.0
        weight = pointer(readout, op[4] + min(output, outputs - 1) * (intercept + TILE))
        terms = (count - place + group - 1) >> group_bits if output < outputs else 0
        own, feature = pointer(weight, place), pointer(features, place)
        while terms > 0:
            value += own[0] * feature[0]
            own, feature, terms = pointer(own, group), pointer(feature, group), terms - 1
        bits = group_bits
        while bits > 0:
            # The threads that go on read only the sums of those that drop out, which are never written again.
            fan, bits = 1 << min(bits, _FAN_BITS), max(bits - _FAN_BITS, 0)
            if 1 << bits <= place < fan << bits:
                sums[thread] = value
            cuda.syncthreads()
            if place < 1 << bits:
                while fan > 1:
                    fan -= 1
                    value += sums[thread + (fan << bits)]
        if place == 0 and output < outputs:
            features[op[1] + output] = activate(op[5], value + weight[intercept])
        first += cuda.blockDim.x >> group_bits
        cuda.syncthreads()


@inlined
def _write(op: Any, features: Any, indices: Any, fed: Any, out: Any) -> None:
    i, outputs, source, pairs = cuda.threadIdx.x, op[2], pointer(features, op[1]), pointer(indices, op[3])
    while i < outputs:
        column, base = pairs[2 * i], pairs[2 * i + 1]
        out[column] = source[i] if base == NONE else source[i] + fed[base]
        i += cuda.blockDim.x


@inlined
def _steps(pools: Any, data: Any, tasks: Any, sizes: Any, task: int, first: int, stop: int) -> None:
    """Steps `first` to `stop` of a task, or as many of them as its run has."""
    ops, lane_starts, index_pool, weight_pool, affine = pools
    readouts, given, fed, out, record = data
    runs, memories, feature_spaces = tasks
    lanes, memory_size, feature_size, readout_size, group_bits, n_given, n_outputs, rows, width, column = sizes
    run = task // lanes
    lane, plan = task - run * lanes, pointer(runs, run * _PLAN_WIDTH)
    memory, features = pointer(memories, task * memory_size), pointer(feature_spaces, task * feature_size)
    indices, weights, sums = pointer(index_pool, 0), pointer(weight_pool, 0), cuda.shared.array(0, float64)
    bounds = pointer(lane_starts, lane)
    for step in range(first, min(stop, plan[STEPS])):
        at, end = bounds[0], bounds[1]
        while at < end:
            op, at = pointer(ops, at * OPERANDS), at + 1
            kind = op[0]
            if kind == UPDATE:
                _update(op, memory, indices, weights)
            elif kind == SHOW:
                _copy(pointer(memory, op[3]), pointer(features, op[1]), op[2])
            elif kind == COMMIT:
                _copy(pointer(memory, op[3]), pointer(memory, op[1]), op[2])
                _copy(pointer(memory, op[3]), pointer(memory, op[1] + op[2]), min(op[2], TILE))
            elif kind == READ:
                given_row = pointer(given, (plan[GIVEN_ROW] + step) * n_given)
                fed_row = pointer(fed, (plan[FED_ROW] + step) * n_outputs)
                _read(op, memory, indices, pointer(affine, 0), given_row, fed_row, n_given)
            elif kind == GATHER:
                _gather(op, memory, indices, weights)
            elif kind == MULTIPLY:
                _multiply(op, features, indices)
            elif kind == RECORD:
                if plan[RECORD_ROW] == NONE:
                    continue
                _copy(features, pointer(record, (lane * rows + plan[RECORD_ROW] + step) * width + column), op[2])
            elif plan[OUT_ROW] == NONE:
                continue
            elif kind == READOUT:
                _readout(
                    op, features, pointer(readouts, plan[READOUT_INDEX] * readout_size), pointer(sums, 0), group_bits
                )
                continue  # It ends with a barrier of its own.
            else:
                fed_row = pointer(fed, (plan[FED_ROW] + step) * n_outputs)
                _write(op, features, indices, fed_row, pointer(out, (plan[OUT_ROW] + step) * n_outputs))
            cuda.syncthreads()


def advance_apart(pools: Any, data: Any, tasks: Any, sizes: Any, count: int, first: int, stop: int) -> None:
    """For `count` tasks that do not read each other's outputs, with a block each."""
    _steps(pools, data, tasks, sizes, cuda.blockIdx.x, first, stop)


def advance_together(pools: Any, data: Any, tasks: Any, sizes: Any, count: int, first: int, stop: int) -> None:
    """For patches in closed loop. The grid meets after each step, so all its blocks must fit on the GPU at once."""
    grid = cuda.cg.this_grid()
    for step in range(first, stop):
        task = cuda.blockIdx.x
        while task < count:
            _steps(pools, data, tasks, sizes, task, step, step + 1)
            task += cuda.gridDim.x
        grid.sync()


_OPTIONS = {} if SIMULATED else {"max_registers": _REGISTERS}
APART, TOGETHER = (cuda.jit(**_OPTIONS)(kernel) for kernel in (advance_apart, advance_together))
