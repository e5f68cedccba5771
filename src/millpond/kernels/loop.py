"""The only loop over time. It runs a list of instructions once a step; `engine.assembler` writes the list.

An instruction is a row of integers: its kind, then the operands named in the function that carries it out.
Offsets count elements of `memory` (the lanes' inputs and states, then scratch), of `features` (what the
readout reads), or of the pools `indices`, `weights` and `affine`.
"""

from typing import Any

from millpond.kernels.activations import IDENTITY, TANH, activate, activate_each, tanh
from millpond.kernels.compiling import compiled_in_place, inlined
from millpond.kernels.tiles import TILE, call_address, gather, load, pointer, store, total, zeros

READ, GATHER, UPDATE, COMMIT, SHOW, MULTIPLY, RECORD, READOUT, WRITE, CALL, TAKE, PRODUCT = range(12)
OPERANDS = 14  # The width of an instruction.
TOGETHER = 10  # The operand that counts the lanes of an UPDATE: none for one alone, or an even number.
NONE = -1  # An absent operand or row.
MIXED = -2  # A tile's activation when its units differ.
# Columns of the table of runs.
GIVEN_ROW, FED_ROW, OUT_ROW, RECORD_ROW, STEPS, READOUT_INDEX = range(6)
# What `advance` returns, other than the number of the Python callable that it waits for.
FINISHED, PAUSED = -1, -2


@inlined
def _read(op: Any, memory: Any, indices: Any, affine: Any, given: Any, fed: Any, n_given: int) -> None:
    """Normalise a lane's inputs. Each comes from a column of [given | fed], or from nowhere."""
    target, count, columns, scaling = op[1], op[2], op[3], op[4]
    for i in range(count):
        column = indices[columns + i]
        value = 0.0 if column == NONE else given[column] if column < n_given else fed[column - n_given]
        memory[target + i] = (value - affine[scaling + 2 * i]) * affine[scaling + 2 * i + 1]


@inlined
def _gather(op: Any, memory: Any, indices: Any, weights: Any) -> None:
    """Add a sparse product. Rows come sorted by length, so that a tile of them needs little padding."""
    target, tiles, lane = pointer(memory, op[1]), op[2], pointer(memory, op[3])
    index, weight, spare = pointer(indices, op[4]), pointer(weights, op[5]), pointer(memory, op[6])
    for _ in range(tiles):
        length, index = index[0], pointer(index, 1)
        value = zeros(memory)
        for _ in range(length):
            value = value + load(weight, 0) * gather(lane, index)
            index, weight = pointer(index, TILE), pointer(weight, TILE)
        store(spare, 0, value)
        for i in range(TILE):
            target[index[i]] += spare[i]
        index = pointer(index, TILE)


@inlined
def _update(op: Any, memory: Any, indices: Any, weights: Any, paired: bool) -> None:
    """target = (1 - leak) old + leak f(start + dense columns + shifted diagonals); each part is optional.

    Both pools are read in one forward sweep, tile after tile. Fetching the weights is the main cost, so lanes that
    share them go through each tile together, two at a time. Without `paired`, the compiler drops the twin's sums.
    """
    target, units, first_lane = op[1], op[2], op[3]
    sources, tile_weights = pointer(indices, op[4]), pointer(weights, op[5])
    start, old, columns, diagonals = op[6], op[7], op[8], op[9]
    pairs, lane_size, scratch_size = (op[TOGETHER] // 2, op[11], op[12]) if paired else (1, 0, 0)
    index = pointer(sources, columns)
    for unit in range(0, units, TILE):
        code, weight = index[diagonals], tile_weights
        for pair in range(pairs):
            own, scratch = pointer(memory, 2 * pair * lane_size), pointer(memory, 2 * pair * scratch_size + unit)
            lane, twin_lane, weight = pointer(own, first_lane), pointer(own, first_lane + lane_size), tile_weights
            value = twin = zeros(memory)
            if start != NONE:
                value, twin = load(scratch, start), load(scratch, start + scratch_size)
            for j in range(columns):
                line, weight = load(weight, 0), pointer(weight, TILE)
                value, twin = value + line * lane[sources[j]], twin + line * twin_lane[sources[j]]
            for j in range(diagonals):
                line, weight = load(weight, 0), pointer(weight, TILE)
                value, twin = value + line * load(lane, index[j]), twin + line * load(twin_lane, index[j])
            if code == MIXED:
                codes, weight = load(weight, 0), pointer(weight, TILE)
                value, twin = activate_each(codes, value), activate_each(codes, twin)
            elif code == TANH:  # In one branch, the two chains of operations overlap.
                value, twin = tanh(value), tanh(twin)
            else:
                value, twin = activate(code, value), activate(code, twin)
            if old != NONE:
                leak, weight = load(weight, 0), pointer(weight, TILE)
                value = (1.0 - leak) * load(own, old + unit) + leak * value
                twin = (1.0 - leak) * load(own, old + unit + lane_size) + leak * twin
            store(scratch, target, value)
            if paired:
                store(scratch, target + scratch_size, twin)
        index, tile_weights = pointer(index, diagonals + 1), weight


@inlined
def _product(op: Any, indices: Any, factors: Any, matrix: Any, source: Any, target: Any) -> None:
    """target = factors[0] matrix source + factors[1] target, by the BLAS routine gemv, whose address is an operand."""
    transposed, columns, rows = pointer(indices, op[7]), pointer(indices, op[7] + 1), pointer(indices, op[7] + 2)
    stride, one, kept = pointer(indices, op[7] + 3), pointer(indices, op[7] + 4), pointer(factors, 1)
    call_address(op[6], (transposed, columns, rows, factors, matrix, stride, source, one, kept, target, one))


@inlined
def _copy_tiles(source: Any, target: Any, count: int) -> None:
    """May write up to a tile past `count`."""
    for i in range(0, count, TILE):
        store(target, i, load(source, i))


@inlined
def _copy(source: Any, target: Any, count: int) -> None:
    if count < TILE:
        for i in range(count):
            target[i] = source[i]
    else:
        _copy_tiles(source, target, count - TILE)
        store(target, count - TILE, load(source, count - TILE))


@inlined
def _commit(op: Any, memory: Any) -> None:
    """Make new values the state. Its first tile is repeated after its end, where diagonals wrap."""
    state, units, source = pointer(memory, op[1]), op[2], pointer(memory, op[3])
    _copy_tiles(source, state, units)
    store(state, units, load(source, 0))


@inlined
def _multiply(op: Any, features: Any, indices: Any) -> None:
    """Set each stretch of features to one feature times another stretch. A long one may overshoot by a tile."""
    stretches = pointer(indices, op[2])
    for i in range(0, 4 * op[1], 4):
        target, factor, source, count = stretches[i], features[stretches[i + 1]], stretches[i + 2], stretches[i + 3]
        if count == 1:
            features[target] = factor * features[source]
        else:
            for j in range(0, count, TILE):
                store(features, target + j, load(features, source + j) * factor)


@inlined
def _readout(op: Any, features: Any, readout: Any, indices: Any, affine: Any) -> None:
    """Each output's row holds its weights, padded to whole tiles, and a tile that starts with its intercept."""
    target, outputs, count, weight, code = (pointer(features, op[1]), op[2], op[3], pointer(readout, op[4]), op[5])
    store(features, count, 0.0)
    if op[6]:
        stride = indices[op[7] + 3]
        for output in range(outputs):
            target[output] = weight[(output + 1) * stride - TILE]
        _product(op, indices, pointer(affine, op[8]), weight, features, target)
    else:
        for output in range(outputs):
            value = zeros(features)
            for i in range(0, count, TILE):
                value = value + load(weight, 0) * load(features, i)
                weight = pointer(weight, TILE)
            target[output] = total(value) + weight[0]
            weight = pointer(weight, TILE)
    if code != IDENTITY:
        for i in range(0, outputs, TILE):
            store(target, i, activate(code, load(target, i)))


@inlined
def _write(op: Any, features: Any, indices: Any, fed: Any, out: Any) -> None:
    """Put outputs in their columns. An increment is added to its base column of the row that was fed."""
    source, outputs, pairs = op[1], op[2], pointer(indices, op[3])
    for i in range(outputs):
        column, base = pairs[2 * i], pairs[2 * i + 1]
        out[column] = features[source + i] if base == NONE else features[source + i] + fed[base]


@compiled_in_place
def advance(
    ops: Any,
    index_pool: Any,
    weight_pool: Any,
    affine_pool: Any,
    readouts: Any,
    workspace: Any,
    feature_space: Any,
    runs: Any,
    states: Any,
    given: Any,
    fed: Any,
    out: Any,
    record: Any,
    record_column: int,
    cursor: Any,
    step_budget: int,
) -> int:
    """Carry out each run from its row of `states`, and leave its last state there.

    Step t of a run reads a row of `given` and of `fed`, and may write a row of `out` and a row per lane of
    `record`. The loop is closed when `out` is `fed`, one row on. It returns early after `step_budget` steps, so
    that Python can answer Ctrl-C, or for a Python callable; `cursor` (run, step, instruction) resumes it.
    """
    memory, features = pointer(workspace, 0), pointer(feature_space, 0)
    indices, weights, affine = pointer(index_pool, 0), pointer(weight_pool, 0), pointer(affine_pool, 0)
    run, step, first_op = cursor[0], cursor[1], cursor[2]
    while run < runs.shape[0]:
        plan, state = pointer(runs, run * runs.shape[1]), pointer(states, run * states.shape[1])
        readout = pointer(readouts, plan[READOUT_INDEX] * readouts.shape[1])
        if step == 0 and first_op == 0:
            _copy_tiles(state, memory, states.shape[1])
        while step < plan[STEPS]:
            if step_budget == 0:
                cursor[0], cursor[1], cursor[2] = run, step, 0
                return PAUSED
            step_budget -= 1
            given_row = pointer(given, (plan[GIVEN_ROW] + step) * given.shape[1])
            fed_row = pointer(fed, (plan[FED_ROW] + step) * fed.shape[1])
            for at in range(first_op, ops.shape[0]):
                op = pointer(ops, at * OPERANDS)
                kind = op[0]
                if kind == READ:
                    _read(op, memory, indices, affine, given_row, fed_row, given.shape[1])
                elif kind == UPDATE and op[TOGETHER]:
                    _update(op, memory, indices, weights, True)
                elif kind == UPDATE:
                    _update(op, memory, indices, weights, False)
                elif kind == COMMIT:
                    _commit(op, memory)
                elif kind == SHOW:
                    _copy_tiles(pointer(memory, op[3]), pointer(features, op[1]), op[2])
                elif kind == GATHER:
                    _gather(op, memory, indices, weights)
                elif kind == MULTIPLY:
                    _multiply(op, features, indices)
                elif kind == RECORD:
                    if plan[RECORD_ROW] != NONE:
                        row = op[1] * record.shape[1] + plan[RECORD_ROW] + step
                        _copy(features, pointer(record, row * record.shape[2] + record_column), op[2])
                elif kind == TAKE:
                    _copy_tiles(pointer(given_row, op[3]), pointer(memory, op[1]), op[2])
                elif kind == PRODUCT:
                    factors, matrix = pointer(weights, op[4]), pointer(weights, op[5])
                    _product(op, indices, factors, matrix, pointer(memory, op[3]), pointer(memory, op[1]))
                elif kind == CALL:
                    if plan[OUT_ROW] != NONE or not op[2]:
                        cursor[0], cursor[1], cursor[2] = run, step, at + 1
                        return op[1]
                elif plan[OUT_ROW] == NONE:
                    continue
                elif kind == READOUT:
                    _readout(op, features, readout, indices, affine)
                else:
                    _write(op, features, indices, fed_row, pointer(out, (plan[OUT_ROW] + step) * out.shape[1]))
            first_op = 0
            step += 1
        _copy_tiles(memory, state, states.shape[1])
        run, step = run + 1, 0
    return FINISHED
