"""Handing a kernel many arrays at the price of one.

Numba takes longer to unbox a dozen arrays than a small network takes to step. So they are written once into a table
of addresses and shapes, from which the kernel rebuilds them.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from millpond.arrays import Floats

# The element type and number of axes of each array. "state" is the circuit's type, and "read" is read-only float64.
Layout: TypeAlias = tuple[tuple[str, int], ...]

_ENTRY = 4  # An address and up to three lengths.


def address_table(arrays: Sequence[Any], layout: Layout, dtype: str) -> Floats:
    """A row for each array, which it does not keep alive. The table's own dtype tells the kernel the states'."""
    for array, (kind, axes) in zip(arrays, layout, strict=True):
        assert (array.dtype, array.ndim) == ({"state": dtype, "read": "float64"}.get(kind, kind), axes)
        assert array.flags.c_contiguous
    return np.array([(array.ctypes.data, *array.shape, 0, 0)[:_ENTRY] for array in arrays], np.int64).view(dtype)


@functools.cache
def entry_point(kernel: Any, dtype: str, *others: Any) -> Callable[..., Any]:
    """The compiled function of a table and arguments of the `others` types. It checks none of their types."""
    return kernel.compile((getattr(numba, dtype)[:, ::1], *others))


def rebuilder(layout: Layout) -> Any:
    """A function for kernels, from a table and the number of a row to the arrays that start there."""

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
