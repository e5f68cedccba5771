"""A Numba type for `TILE` floats held in vector registers.

LLVM does not vectorise a sum over a run-time number of connections by itself. With this type the kernels
say so directly, and LLVM maps it to whatever vectors the processor has. A scalar in an expression with a
tile takes the tile's precision. The functions without a leading pointer also work on plain floats, so that
the activation formulas serve code that has no tiles.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

TILE = 32
_intrinsic: Any = intrinsic  # Its annotations count the typing context among the arguments of a call.


class Tile(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Tile({dtype})")


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        super().__init__(manager, tile, ir.VectorType(manager.lookup(tile.dtype).get_value_type(), TILE))


def _lane(index: int) -> ir.Constant:
    return ir.Constant(ir.IntType(32), index)


def _as_tile(context: Any, builder: Any, value: Any, source: Any, tile: Tile) -> Any:
    vector = context.get_value_type(tile)
    if source == tile:
        return value
    if isinstance(source, Tile):
        return (builder.fpext if source.dtype.bitwidth < tile.dtype.bitwidth else builder.fptrunc)(value, vector)
    scalar = context.cast(builder, value, source, tile.dtype)
    first = builder.insert_element(ir.Constant(vector, ir.Undefined), scalar, _lane(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), TILE), None))


def _on_tiles(function: Callable[..., Any], arity: int, emit: Callable[..., Any]) -> None:
    """Let `function` take any mix of tiles and scalars; `emit(builder, *vectors)` writes its code."""

    def result(*operands: Any) -> Any:
        return next((operand for operand in operands if isinstance(operand, Tile)), None)

    typers: dict[int, Any] = {
        1: lambda a: result(a),
        2: lambda a, b: result(a, b),
        4: lambda a, b, c, d: result(a, b, c, d),
    }
    type_callable(function)(lambda context: typers[arity])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_tile(context, builder, *pair, signature.return_type) for pair in pairs))

    for scalars in range(min(arity, 2)):
        lower_builtin(function, *[types.Number] * scalars, Tile, *[types.Any] * (arity - scalars - 1))(lower)


def if_below(x: Any, limit: Any, below: Any, otherwise: Any) -> Any:
    """Branch-free choice; a NaN in the comparison gives `otherwise`."""
    return below if x < limit else otherwise


def nearest(x: Any) -> Any:
    """The nearest whole number, as a float."""
    return math.copysign(math.floor(abs(x) + 0.5), x) if math.isfinite(x) else x


def two_to(whole: Any) -> Any:
    """2 ** whole, for a whole number of modest size."""
    return 2.0**whole


def _emit_nearest(builder: Any, x: Any) -> Any:
    name = f"llvm.rint.v{TILE}{x.type.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(x.type, [x.type]), name), [x])


def _emit_two_to(builder: Any, whole: Any) -> Any:
    bits, mantissa, bias = (64, 52, 1023) if isinstance(whole.type.element, ir.DoubleType) else (32, 23, 127)
    integers = ir.VectorType(ir.IntType(bits), TILE)
    # The sum leaves the biased exponent in the lowest bits.
    low = builder.fadd(whole, ir.Constant(whole.type, [2.0**mantissa + bias] * TILE))
    exponent = builder.shl(builder.bitcast(low, integers), ir.Constant(integers, [mantissa] * TILE))
    return builder.bitcast(exponent, whole.type)


_on_tiles(operator.add, 2, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_on_tiles(operator.sub, 2, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_on_tiles(operator.mul, 2, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_on_tiles(operator.truediv, 2, lambda builder, a, b: builder.fdiv(a, b))
_on_tiles(if_below, 4, lambda builder, x, limit, a, b: builder.select(builder.fcmp_ordered("<", x, limit), a, b))
_on_tiles(nearest, 1, _emit_nearest)
_on_tiles(two_to, 1, _emit_two_to)


@_intrinsic
def pointer(typing: Any, array: Any, offset: Any) -> Any:
    """The address of a contiguous array's flat element `offset`, or a pointer moved by `offset`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        is_array = isinstance(array, types.Array)
        start = context.make_array(array)(context, builder, values[0]).data if is_array else values[0]
        return builder.gep(start, [values[1]])

    return types.CPointer(array.dtype)(array, types.intp), emit


def _tile_address(context: Any, builder: Any, values: Any, dtype: Any) -> Any:
    return builder.bitcast(builder.gep(values[0], [values[1]]), context.get_value_type(Tile(dtype)).as_pointer())


@_intrinsic
def load(typing: Any, start: Any, offset: Any) -> Any:
    """`start[offset : offset + TILE]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _tile_address(context, builder, values, start.dtype)
        return builder.load(address, align=start.dtype.bitwidth // 8)

    return Tile(start.dtype)(start, types.intp), emit


@_intrinsic
def store(typing: Any, start: Any, offset: Any, value: Any) -> Any:
    """`start[offset : offset + TILE] = value`, for a scalar or a tile of either precision."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _as_tile(context, builder, values[2], value, Tile(start.dtype))
        builder.store(vector, _tile_address(context, builder, values, start.dtype), align=start.dtype.bitwidth // 8)

    return types.void(start, types.intp, value), emit


@_intrinsic
def zeros(typing: Any, start: Any) -> Any:
    """A tile of zeros in the precision of the pointer `start`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return Tile(start.dtype)(start), emit


@_intrinsic
def gather(typing: Any, start: Any, offsets: Any) -> Any:
    """`start[offsets[:TILE]]`, by scalar loads: gather instructions are slower on many processors."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
        for lane in range(TILE):
            offset = builder.load(builder.gep(values[1], [_lane(lane)]))
            vector = builder.insert_element(vector, builder.load(builder.gep(values[0], [offset])), _lane(lane))
        return vector

    return Tile(start.dtype)(start, offsets), emit


@_intrinsic
def total(typing: Any, tile: Any) -> Any:
    """The sum of a tile's elements, by halving."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, width = values[0], TILE
        while width := width // 2:
            mask_type = ir.VectorType(ir.IntType(32), width)
            masks = [ir.Constant(mask_type, list(range(first, first + width))) for first in (0, width)]
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, mask) for mask in masks))
        return builder.extract_element(vector, _lane(0))

    return tile.dtype(tile), emit


@_intrinsic
def call_address(typing: Any, address: Any, pointers: Any) -> Any:
    """Call the C function at `address` with a tuple of pointers. As the address is data, the kernel can be cached."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)

    return types.void(types.intp, pointers), emit
