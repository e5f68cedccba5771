"""Reading a sample and making a result inside a kernel, where doing so in Python would add half to a step.

This rests on NumPy's binary interface, which is fixed for every compiled extension.
"""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import NativeValue, box, models, register_model, unbox

from millpond.kernels.compiling import inlined
from millpond.kernels.tiles import pointer

intrinsic: Any = extending.intrinsic  # Its stubs take the typing context for an argument of the call.

_HEAD = object.__basicsize__ // 8  # The words that every Python object starts with, the last being its type.
_PYARRAY_NEW = 93  # Its place in NumPy's table of C functions.
_FLOAT64 = np.dtype(np.float64).num
_ARRAY, _FLOAT, _NUMPY_FLOAT, _NEW = range(4)
# The third byte of a dtype's second field, as a shift, and what it holds if the bytes are in the other order.
_BYTE_ORDER, _SWAPPED = (16, ord(">")) if sys.byteorder == "little" else (40, ord("<"))


def known_addresses() -> list[int]:
    """What the functions below take as `known`. They differ between processes, so they cannot be compiled in."""
    opened = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_ssize_t), ctypes.py_object, ctypes.c_char_p)
    functions = opened(("PyCapsule_GetPointer", ctypes.pythonapi))(np._core._multiarray_umath._ARRAY_API, None)  # type: ignore[attr-defined]
    return [*map(id, (np.ndarray, float, np.float64)), functions[_PYARRAY_NEW]]


class AnyObject(types.Opaque):
    """The Numba type of a Python object that is passed on unopened. One that is returned must be a new reference."""


ANY_OBJECT = AnyObject("object")
register_model(AnyObject)(models.OpaqueModel)
unbox(AnyObject)(lambda kind, value, context: NativeValue(value))
box(AnyObject)(lambda kind, value, context: value)


@intrinsic
def _words(typing: Any, address: Any) -> Any:
    """A pointer to the integers at an address, or in a Python object."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cast = builder.bitcast if isinstance(address, AnyObject) else builder.inttoptr
        return cast(values[0], cgutils.intp_t.as_pointer())

    return types.CPointer(types.intp)(address), emit


@inlined
def numbers_in(value: Any, known: Any) -> tuple[Any, int, int]:
    """The start, length and stride of a float or a plain vector of float64; for anything else the length is -1."""
    words = _words(value)
    kind, body = words[_HEAD - 1], pointer(words, _HEAD)
    if kind == known[_FLOAT] or kind == known[_NUMPY_FLOAT]:
        return body, 1, 0
    # An array's fields are its data, number of axes (32 bits), shape, strides, base and dtype.
    if kind != known[_ARRAY] or np.int32(body[1]) != 1:
        return body, -1, 0
    dtype = pointer(_words(body[5]), _HEAD)  # It starts with its scalar type. A pickled array has a dtype of its own.
    if dtype[0] != known[_NUMPY_FLOAT] or (dtype[1] >> _BYTE_ORDER) & 255 == _SWAPPED:
        return body, -1, 0
    stride = _words(body[3])[0]
    return _words(body[0]), -1 if (body[0] | stride) & 7 else _words(body[2])[0], stride >> 3


@intrinsic
def python_int(typing: Any, value: Any) -> Any:
    """Needs the GIL."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_python_api(builder).long_from_ssize_t(values[0])

    return ANY_OBJECT(types.intp), emit


@intrinsic
def python_copy(typing: Any, vector: Any, known: Any) -> Any:
    """A new NumPy array with the values of a vector of float64. Needs the GIL."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, addresses = (
            context.make_array(kind)(context, builder, own) for kind, own in zip(signature.args, values, strict=True)
        )
        new, kind = (builder.load(cgutils.gep(builder, addresses.data, index)) for index in (_NEW, _ARRAY))
        word, small, shape = cgutils.intp_t, cgutils.int32_t, cgutils.alloca_once_value(builder, source.nitems)
        arguments = [kind, small(1), shape, small(_FLOAT64), word(0), word(0), small(0), small(0), word(0)]
        prototype = ir.FunctionType(cgutils.voidptr_t, [argument.type for argument in arguments])
        array = builder.call(builder.inttoptr(new, prototype.as_pointer()), arguments)
        with builder.if_then(cgutils.is_not_null(builder, array)):  # Null carries NumPy's MemoryError to the caller.
            fields = builder.bitcast(array, source.data.type.as_pointer())
            cgutils.memcpy(builder, builder.load(cgutils.gep(builder, fields, _HEAD)), source.data, source.nitems)
        return array

    return ANY_OBJECT(vector, known), emit
