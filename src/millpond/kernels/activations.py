"""The named activations as branch-free formulas, for a tile or a single float. NaN stays NaN."""

import math
from typing import Any

from millpond.kernels.compiling import inlined
from millpond.kernels.tiles import if_below, nearest, two_to

IDENTITY, RELU, TANH, SIGMOID, SIN = range(5)
CODES = {"identity": IDENTITY, "relu": RELU, "tanh": TANH, "sigmoid": SIGMOID, "sin": SIN}

# Each constant is split so that its leading parts multiply whole numbers exactly.
_HALF_LN2 = (0.3465576171875, 1.5973092472654708e-05)
_PI = (3.140625, 0.0009676218032836914, 3.178650954705639e-08)
# Taylor coefficients of (sin r - r) / r^3 in r^2, highest first.
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(9, 0, -1))


@inlined
def tanh(x: Any) -> Any:
    """With x = k ln2 / 2 + r, combine 2^k and a Padé approximant p / q of tanh r in one division."""
    x = if_below(x, -20.0, -20.0, if_below(20.0, x, 20.0, x))
    k = nearest(x * (2.0 / math.log(2.0)))
    r = x - k * _HALF_LN2[0] - k * _HALF_LN2[1]
    square = r * r
    p = r * ((square * 21.0 + 1260.0) * square + 10395.0)
    q = ((square + 210.0) * square + 4725.0) * square + 10395.0
    power = two_to(k)
    above, below = power + 1.0, power - 1.0
    return (below * q + above * p) / (above * q + below * p)


@inlined
def sin(x: Any) -> Any:
    half_turns = nearest(x * (1.0 / math.pi))
    r = x - half_turns * _PI[0] - half_turns * _PI[1] - half_turns * _PI[2]
    square = r * r
    series = square * _SINE[0] + _SINE[1]
    for coefficient in _SINE[2:]:
        series = series * square + coefficient
    odd = half_turns - nearest(half_turns * 0.5) * 2.0
    return (r + r * square * series) * (1.0 - odd * odd * 2.0)


@inlined
def relu(x: Any) -> Any:
    return if_below(x, 0.0, 0.0, x)


@inlined
def activate(code: int, x: Any) -> Any:
    """One activation for all of `x`."""
    if code == TANH:
        return tanh(x)
    if code == IDENTITY:
        return x
    if code == RELU:
        return relu(x)
    return sin(x) if code == SIN else tanh(x * 0.5) * 0.5 + 0.5


@inlined
def activate_each(codes: Any, x: Any) -> Any:
    """An activation per element; `codes` are floats."""
    squashed = tanh(if_below(codes, SIGMOID, x, x * 0.5))
    curved = if_below(codes, SIGMOID, squashed, if_below(codes, SIN, squashed * 0.5 + 0.5, sin(x)))
    return if_below(codes, RELU, x, if_below(codes, TANH, relu(x), curved))
