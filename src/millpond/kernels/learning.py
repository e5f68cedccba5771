"""The row-by-row updates of the online rules, for a block of features or for the step that a `Stepper` has just tried.

They work on the arrays of `training.rules.Work`.
"""

import math
from typing import Any

import numpy as np

from millpond.kernels.activations import activate
from millpond.kernels.addresses import rebuilder
from millpond.kernels.compiling import compiled_in_place, inlined
from millpond.kernels.objects import numbers_in
from millpond.kernels.stepping import SHARED, STEPS, commit, shared_arrays
from millpond.kernels.tiles import TILE, load, pointer, store, total, zeros

FORGETTING, RIDGE, RATE, NORMALIZED, INTERCEPT, SIZE = range(6)  # The settings.
VARIANCE, DECAY = -2, -1  # The last columns of a row in the batch. The variance is one over its weight.
_TINY = 1e-300
UNLEARNT = -1.0  # The weight of a row that is only predicted.
LARGEST = 1e50  # An update by smaller values cannot overflow, so it is safe to make in place.
WASHOUT, FORCE, MAY_MISS, MEMBERS = range(4)  # A tutor's options.
TUTOR = (*[("int64", 1)] * 2, *[("float64", 1)] * 3, *[("float64", 2)] * 3)
MEMBER = (("float64", 3), ("float64", 2), ("float64", 1), ("float64", 2), ("float64", 1), ("float64", 2))
_TUTOR_ROW, _MEMBER_ROW, _MEMBER_SIZE = len(SHARED), len(SHARED + TUTOR), len(MEMBER)
_tutor, _member = rebuilder(TUTOR), rebuilder(MEMBER)


@inlined
def _rotated(line: Any, turn: Any, new: Any, guess: Any) -> tuple[Any, Any]:
    """Mix a tile of a new row into a tile of the factor. Returns what is left of the row, and the guess at it."""
    value, old_share, new_share, old = turn[0], turn[1], turn[2], load(line, 0)
    rest = new - value * old
    # The two are equal. The first is quicker, but cancels if little of the old line is left.
    if old_share > 0.5:
        store(line, 0, old + new_share * rest)
    else:
        store(line, 0, old_share * old + new_share * new)
    return rest, guess + value * old


@inlined
def _down_panel(panel: Any, pivots: Any, row: Any, notes: Any, turns: Any, first: int, start: int, size: int) -> Any:
    """Fold a row's tile into the panel that begins at column `start`, and return the guess at it.

    `turns` holds the rotations that earlier panels found, and receives this one's. What lands on and below the
    diagonal means nothing, and no other column reads it.
    """
    new, guess = load(row, start), zeros(row)
    for i in range(first, min(start, size)):
        new, guess = _rotated(pointer(panel, i * TILE), pointer(turns, 3 * i), new, guess)
    store(row, start, new)
    value, variance, decay = row[max(first, start)], notes[VARIANCE], notes[DECAY]
    for i in range(max(first, start), min(start + TILE, size)):
        line, turn, kept = pointer(panel, i * TILE), pointer(turns, 3 * i), decay * pivots[i]
        # Nothing that the next line waits for passes through a division, or through the store below.
        following, gain = row[i + 1] - value * line[i + 1 - start], value / variance
        pivots[i] = pivot = kept + gain * value
        turn[0], turn[1], turn[2] = value, 1.0, 0.0
        if pivot > _TINY:
            share = 1 / pivot
            turn[1], turn[2], variance = kept * share, gain * share, variance + value * value / kept
        new, guess = _rotated(line, turn, new, guess)
        store(row, start, new)
        value = following
    notes[VARIANCE] = variance
    return guess


@inlined
def _rotate_in(work: Any, group: int, count: int, first: int) -> None:
    """Fold `count` rows of the batch, which are zero before column `first`, into a factor (Gentleman 1973).

    Eliminating a row is also the forward substitution that predicts it, so one pass over the triangle does both.
    The pass goes down one panel of columns after another, so that the row's tile stays in registers.
    """
    factors, pivots, penalties, batch, _ = work
    size, width, stride = factors.shape[1], len(factors) // len(penalties) * TILE, batch.shape[1]
    for start in range(first - first % TILE, width, TILE):
        panel, own = pointer(factors, (group * width + start) * size), pointer(pivots, group * size)
        for t in range(count):
            row = pointer(batch, t * stride)
            notes, turns = pointer(row, stride), pointer(row, 2 * width)
            if start + TILE > size:
                store(row, width + start, _down_panel(panel, own, row, notes, turns, first, start, size))
            else:  # There are no targets to guess, and the compiler drops that work.
                _down_panel(panel, own, row, notes, turns, first, start, size)


@inlined
def _penalise(work: Any, group: int, penalty: float) -> None:
    """Add to the penalty on every weight but the intercept."""
    batch, settings = work[3:]
    size, stride = int(settings[SIZE]), batch.shape[1]
    for first in range(int(settings[INTERCEPT]), size, len(batch)):
        count = min(len(batch), size - first)
        for t in range(count):
            row = pointer(batch, t * stride)
            for column in range(stride):
                row[column] = column == first + t
            row[stride + VARIANCE], row[stride + DECAY] = 1 / penalty, 1.0
        _rotate_in(work, group, count, first)


@inlined
def _place(work: Any, t: int, features: Any) -> Any:
    """Make row t of the batch [1 | features], or the features alone."""
    batch, settings = work[3:]
    row, first = pointer(batch, t * batch.shape[1]), int(settings[INTERCEPT])
    row[0] = 1.0
    for column in range(int(settings[SIZE]) - first):
        row[first + column] = features[column]
    return row


@inlined
def _least_squares(work: Any, features: Any, targets: Any, weights: Any, predictions: Any) -> None:
    """Rows go in batches, which keep a panel of the factor in a near cache and change no result."""
    factors, _, penalties, batch, settings = work
    size, stride, ridge = factors.shape[1], batch.shape[1], settings[RIDGE]
    outputs, guesses = targets.shape[1] // len(penalties), len(factors) // len(penalties) * TILE + size
    for group in range(len(penalties)):
        count, column = 0, group * outputs
        for t in range(len(weights)):
            row = _place(work, count, pointer(features, t * features.shape[1]))
            learnt = weights[t] != UNLEARNT and not math.isnan(targets[t, column])
            for output in range(outputs):
                row[size + output] = targets[t, column + output] if learnt else 0.0
            row[stride + VARIANCE] = 1 / abs(weights[t]) if learnt else math.inf
            row[stride + DECAY] = settings[FORGETTING] if learnt else 1.0
            penalties[group] *= row[stride + DECAY]
            count, faded = count + 1, penalties[group] < ridge / 2
            if faded or count == len(batch) or t + 1 == len(weights):
                _rotate_in(work, group, count, 0)
                for earlier in range(count):
                    for output in range(outputs):
                        predictions[t + 1 - count + earlier, column + output] = batch[earlier, guesses + output]
                count = 0
                if faded:
                    _penalise(work, group, ridge - penalties[group])
                    penalties[group] = ridge


@inlined
def _dot(first: Any, second: Any, size: int) -> float:
    """Both are padded with zeros to whole tiles."""
    value = zeros(first)
    for column in range(0, size, TILE):
        value = value + load(first, column) * load(second, column)
    return total(value)


@inlined
def _descend(work: Any, features: Any, targets: Any, weights: Any, predictions: Any) -> None:
    """A gradient step for each row, and each output whose target is not NaN."""
    readout, settings = work[0], work[4]
    size = int(settings[SIZE])
    for t in range(len(weights)):
        row, rate = _place(work, 0, pointer(features, t * features.shape[1])), settings[RATE] * weights[t]
        if settings[NORMALIZED]:
            # A weight cannot push a normalised step past fitting its row exactly, which would make it unstable.
            rate = min(rate, max(1.0, settings[RATE])) / (_dot(row, row, size) + 1e-12)
        for output in range(targets.shape[1]):
            line = pointer(readout, output * readout.shape[2])
            predictions[t, output] = _dot(line, row, size)
            if weights[t] != UNLEARNT and not math.isnan(targets[t, output]):
                step = rate * (targets[t, output] - predictions[t, output])
                for column in range(0, size, TILE):
                    store(line, column, load(line, column) + step * load(row, column))


@compiled_in_place
def learn_rows(work: Any, features: Any, targets: Any, weights: Any, predictions: Any) -> None:
    """Predict each row and then learn it. `features` may have spare columns at the end."""
    if len(work[2]):
        _least_squares(work, features, targets, weights, predictions)
    else:
        _descend(work, features, targets, weights, predictions)


@inlined
def _modest(values: Any, count: int) -> bool:
    sound = True
    for i in range(count):
        sound &= abs(values[i]) <= LARGEST
    return sound


@compiled_in_place
def learn_step(table: Any, target: Any, weight: Any) -> bool:
    """Learn the step that the table's stepper has tried, and commit it. If anything is amiss, change nothing.

    The stepper's readout is zero, so its output is just the base of any increment.
    """
    shared = shared_arrays(table, 0)
    counters, known, result, out = shared[0], shared[1], shared[2], shared[10]
    options, levels, wanted, last, weights, extremes, linear, predicted = _tutor(table, _TUTOR_ROW)
    width, outputs, members, gaps = len(wanted) - len(levels), len(wanted), options[MEMBERS], 0
    (start, length, stride), (weighing, weighed, _) = numbers_in(target, known), numbers_in(weight, known)
    if length != width or weighed != 1:
        return False
    weights[0] = np.int64(weighing[0]).view(np.float64)
    for i in range(width):
        wanted[i] = np.int64(start[i * stride]).view(np.float64)
        gaps += math.isnan(wanted[i])
        if abs(wanted[i]) > LARGEST:
            return False
    for i in range(len(levels)):
        wanted[width + i] = wanted[levels[i]] - last[levels[i]]
    sound = 0 <= weights[0] <= LARGEST and (options[MAY_MISS] or not gaps)
    for member in range(members):
        values, _, penalties, _, settings, features = _member(table, _MEMBER_ROW + member * _MEMBER_SIZE)
        sound &= _modest(pointer(features, 0), int(settings[SIZE] - settings[INTERCEPT]))
        # Outputs that share a factor must be parted before only some of them can miss a row.
        sound &= (
            gaps in (0, width) or len(penalties) > 1 if len(penalties) else _modest(pointer(values, 0), values.size)
        )
    if not sound:
        return False

    if counters[STEPS] < options[WASHOUT]:
        weights[0] = UNLEARNT
    for member in range(members):
        arrays, own = _member(table, _MEMBER_ROW + member * _MEMBER_SIZE), pointer(out, member * outputs)
        for i in range(outputs):
            linear[0, i] = wanted[i] - own[i]
        learn_rows(arrays[:5], arrays[5], linear, weights, predicted)
        for i in range(outputs):
            output = own[i] + predicted[0, i]
            own[i] = output if options[FORCE] and weights[0] != UNLEARNT else wanted[i]
            if i < width:
                result[i] = output / members + (result[i] if member else 0.0)
    for i in range(outputs):
        last[i], extremes[0, i], extremes[1, i] = (
            wanted[i],
            min(extremes[0, i], wanted[i]),
            max(extremes[1, i], wanted[i]),
        )
    commit(table)
    return True


learn_step.targetoptions["nogil"] = False  # A step is too short to share.


@compiled_in_place
def activate_tiles(code: int, values: Any) -> None:
    for i in range(0, len(values), TILE):
        store(pointer(values, 0), i, activate(code, load(pointer(values, 0), i)))
