"""Feeding samples to `kernels.loop.advance` at the price of one short call from Python.

Numba takes longer to unbox the loop's arguments than a small network takes to step. So they are written once into
a table of addresses and shapes, from which the kernel rebuilds them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from millpond.arrays import Floats
from millpond.engine.objects import numbers_in, python_copy, python_int
from millpond.kernels import loop
from millpond.kernels.compiling import compiled_in_place, inlined
from millpond.kernels.tiles import TILE, load, pointer, store

REFUSED, DIVERGED = -3, -4
# The counters: where to resume, the steps taken, whether `feed_sample` returns a copy of its result, and the steps
# that are left of a cold start.
SAMPLE, MEMBER, STEPS, COPIES, COLD = range(5)
LARGEST_VALUE = 1e150
_ENTRY = 4  # An address and up to three lengths.

# The element type ("state" is the circuit's) and number of axes of each array. "read" is read-only float64.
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


def address_table(shared: Sequence[Any], members: Sequence[Sequence[Any]], dtype: str) -> Floats:
    """The kernels' table, which does not keep the arrays alive. Its own dtype tells the kernel the states'."""
    arrays = [*shared, *(array for own in members for array in own)]
    for array, (kind, axes) in zip(arrays, SHARED + OWN * len(members), strict=True):
        assert (array.dtype, array.ndim) == ({"state": dtype, "read": "float64"}.get(kind, kind), axes)
        assert array.flags.c_contiguous
    return np.array([(array.ctypes.data, *array.shape, 0, 0)[:_ENTRY] for array in arrays], np.int64).view(dtype)


def _rebuilder(layout: tuple[tuple[str, int], ...]) -> Any:
    @intrinsic
    def rebuild(typing: Any, table: Any, first: Any) -> Any:
        elements = {"state": table.dtype, "read": types.float64}
        kinds = [
            types.Array(elements.get(kind) or getattr(types, kind), axes, "C", readonly=kind == "read")
            for kind, axes in layout
        ]

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            start = context.make_array(table)(context, builder, values[0]).data
            words = builder.bitcast(start, cgutils.intp_t.as_pointer())
            words, arrays = builder.gep(words, [builder.mul(values[1], cgutils.intp_t(_ENTRY))]), []
            for index, kind in enumerate(kinds):
                address, *shape = (
                    builder.load(cgutils.gep(builder, words, _ENTRY * index + word)) for word in range(1 + kind.ndim)
                )
                strides = [cgutils.intp_t(kind.dtype.bitwidth // 8)]
                for length in shape[:0:-1]:
                    strides.insert(0, builder.mul(length, strides[0]))
                array = context.make_array(kind)(context, builder)
                data = builder.inttoptr(address, array.data.type)
                arrays.append(populate_array(array, data, shape, strides, strides[-1], None)._getvalue())
            return context.make_tuple(builder, signature.return_type, arrays)

        return types.Tuple(kinds)(table, types.intp), emit

    return rebuild


_shared, _own = _rebuilder(SHARED), _rebuilder(OWN)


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
def _feed(table: Any, samples: Any, results: Any) -> int:
    """Step every member once per sample and put their mean output in `results`; both are flat.

    A step is tried on `trial` and `out`, and becomes `states` and `latest` only if it is sound. The return value
    is `advance`'s, or REFUSED or DIVERGED. After a pause for a Python function, calling again resumes.
    """
    shared = _shared(table, 0)
    counters, known, result, cursor, columns, levels, starters = shared[:7]
    usual, bounds, row, out, latest, previous, trial, states = shared[7:]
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
        for i in range(0, len(states), TILE):
            store(pointer(states, 0), i, load(pointer(trial, 0), i))
        _assign(latest, out, 0)
        _assign(previous, row, n_given)
        counters[STEPS] += 1
        sample += 1
    counters[SAMPLE] = 0
    return loop.FINISHED


@compiled_in_place
def feed_block(table: Any, samples: Any, results: Any) -> int:
    return _feed(table, samples, results)


@compiled_in_place
def feed_sample(table: Any, sample: Any) -> Any:
    """One step into the table's own result. It returns the status, or on success a copy of the result if asked to."""
    counters, known, result = _shared(table, 0)[:3]
    status = _feed(table, sample, result)
    return python_copy(result, known) if status == loop.FINISHED and counters[COPIES] else python_int(status)


feed_sample.targetoptions["nogil"] = False  # It makes Python objects, and a step is too short to share anyway.
