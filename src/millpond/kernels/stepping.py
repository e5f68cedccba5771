"""Feeding samples to `kernels.loop.advance` at the price of one short call from Python."""

from typing import Any

import numpy as np

from millpond.kernels import loop
from millpond.kernels.addresses import rebuilder
from millpond.kernels.compiling import compiled_in_place, inlined
from millpond.kernels.objects import numbers_in, python_copy, python_int
from millpond.kernels.tiles import TILE, load, pointer, store

REFUSED, DIVERGED = -3, -4
# The counters: where to resume, the steps taken, whether `feed_sample` returns a copy of its result, the steps that
# are left of a cold start, and whether a step is left for another kernel to `commit`.
SAMPLE, MEMBER, STEPS, COPIES, COLD, TENTATIVE = range(6)
LARGEST_VALUE = 1e150  # Squares of larger values overflow.

SHARED = (
    ("int64", 1),
    ("int64", 1),
    ("float64", 1),
    *[("int64", 1)] * 4,
    *[("float64", 1)] * 6,
    ("state", 1),
    ("state", 1),
)
OWN = (
    *(("int64", 2), ("int32", 1), ("state", 1), ("float64", 1), ("float64", 2), ("state", 1), ("float64", 1)),
    *(("int64", 2), ("state", 2), ("read", 2), ("read", 2), ("float64", 2), ("float64", 3)),
)
_SHARED_SIZE, _OWN_SIZE = len(SHARED), len(OWN)
shared_arrays, _own = rebuilder(SHARED), rebuilder(OWN)


@inlined
def _place(start: Any, stride: int, columns: Any, row: Any) -> bool:
    """Put a sample's values in their columns of [given | fed]; false if one that is read is no usable number."""
    for i in range(len(columns)):
        if columns[i] != loop.NONE:
            value = np.int64(start[i * stride]).view(np.float64)
            if not abs(value) <= LARGEST_VALUE:
                return False
            row[columns[i]] = value
    return True


@inlined
def _assign(target: Any, source: Any, start: int) -> None:
    for i in range(len(target)):
        target[i] = source[start + i]


@inlined
def _tame(results: Any, start: int, columns: Any, row: Any, usual: Any) -> None:
    """`Dynamics.tame_cold_start` for one result. `usual` holds each channel's middle, then each one's range."""
    width, wild = len(usual) // 2, False
    for replacing in range(2):
        for i in range(width):
            naive = usual[i] if columns[i] == loop.NONE else row[columns[i]]
            if not replacing:
                wild |= abs(results[start + i] - naive) > usual[width + i]
            elif wild:
                results[start + i] = naive


@inlined
def commit(table: Any) -> None:
    """Make the step that was tried the latest one."""
    shared = shared_arrays(table, 0)
    row, out, latest, previous, trial, states = shared[9:]
    for i in range(0, len(states), TILE):
        store(pointer(states, 0), i, load(pointer(trial, 0), i))
    _assign(latest, out, 0)
    _assign(previous, row, len(row) - len(previous))
    shared[0][STEPS] += 1


@inlined
def _feed(table: Any, samples: Any, results: Any) -> int:
    """Step every member once per sample and put their mean output in `results`; both are flat.

    A step is tried on `trial` and `out`, and becomes `states` and `latest` only if it is sound. The return value
    is `advance`'s, or REFUSED or DIVERGED. After a pause for a Python function, calling again resumes.
    """
    shared = shared_arrays(table, 0)
    counters, known, result, cursor, columns, levels, starters = shared[:7]
    usual, bounds, row, out, _, previous = shared[7:13]
    members, outputs, width, sample = len(starters), len(previous), len(result), counters[SAMPLE]
    n_given = len(row) - outputs
    start, length, stride = numbers_in(samples, known)
    if length * width != len(results) * len(columns):
        return REFUSED
    while sample * width < len(results):
        counters[SAMPLE] = sample
        if not _place(pointer(start, sample * len(columns) * stride), stride, columns, row):
            return REFUSED
        for i in range(len(levels)):
            change = row[n_given + levels[i]] - previous[levels[i]]
            row[n_given + width + i] = change if counters[STEPS] else 0.0
        for member in range(counters[MEMBER], members):
            own = _own(table, _SHARED_SIZE + member * _OWN_SIZE)
            own[7][0, loop.READOUT_INDEX] = counters[STEPS] < starters[member]
            status = loop.advance(*own, np.int64(0), cursor, np.int64(1))
            if status != loop.FINISHED:
                counters[MEMBER] = member
                return status
            cursor[2] = 0
        counters[MEMBER] = 0
        for i in range(len(out)):
            if not bounds[2 * i] <= out[i] <= bounds[2 * i + 1]:
                return DIVERGED
        for i in range(width):
            total = out[i]
            for member in range(1, members):
                total += out[member * outputs + i]
            results[sample * width + i] = total / members
        if counters[COLD]:
            counters[COLD] -= 1
            _tame(results, sample * width, columns, row, usual)
        if not counters[TENTATIVE]:
            commit(table)
        sample += 1
    counters[SAMPLE] = 0
    return loop.FINISHED


@compiled_in_place
def feed_block(table: Any, samples: Any, results: Any) -> int:
    return _feed(table, samples, results)


@compiled_in_place
def feed_sample(table: Any, sample: Any) -> Any:
    """One step into the table's own result. It returns the status, or on success a copy of the result if asked to."""
    counters, known, result = shared_arrays(table, 0)[:3]
    status = _feed(table, sample, result)
    return python_copy(result, known) if status == loop.FINISHED and counters[COPIES] else python_int(status)


feed_sample.targetoptions["nogil"] = False  # It makes Python objects, and a step is too short to share anyway.
