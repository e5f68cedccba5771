"""The arrays of one reservoir, drawn or taken from the user, with its options checked on the way."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse

from millpond.arrays import Flags, Floats, Matrix
from millpond.descriptions.options import check_among, check_count, check_number, is_auto
from millpond.descriptions.recipe import own_arrays, reservoirs_in
from millpond.descriptions.reservoirs import LeakRates, Reservoir
from millpond.drawing.radius import spectral_radius
from millpond.drawing.topologies import TOPOLOGIES, pattern, shifted
from millpond.extras import require
from millpond.kernels.activations import CODES
from millpond.network import Activation
from millpond.runtime.memory import require_memory
from millpond.runtime.threads import interruptible

MAX_UNITS = 10_000_000
_BYTES_PER_WEIGHT = 100  # At the peak of drawing and packing.
_REDRAWS = 20
_CHAINS = ("ring", "ring_with_jumps", "delay_line")
DISTRIBUTIONS: dict[str, Callable[[Generator, Any], Floats]] = {
    "uniform": lambda rng, shape: rng.uniform(-1, 1, shape),
    "normal": lambda rng, shape: rng.normal(size=shape),
    "sign": lambda rng, shape: rng.integers(2, size=shape) * 2.0 - 1,
}
INPUT_MATRICES = ("auto", "dense", "sparse", "sparse_dense_bias")
LEAK_KINDS = ("uniform", "log_uniform", "layered", "constant")


@dataclass(frozen=True, eq=False)
class Source:
    """What a reservoir reads."""

    is_parameter: Flags  # One per channel.
    is_data: bool
    covariance: Callable[[], Floats]


def _own_array(name: str, value: Any, shape: tuple[int, ...], meaning: str) -> Matrix:
    """A checked copy, so that later changes to the user's array do not reach the model."""
    if (value if sparse.issparse(value) else np.asarray(value)).dtype.kind not in "biufO":
        raise ValueError(f"{name} must hold real numbers; got {value!r:.80}.")
    if sparse.issparse(value):
        array = sparse.csr_array(value, dtype=float, copy=True)
        array.check_format(full_check=True)
    else:
        array = np.array(value, dtype=float)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}; expected {meaning} = {shape}.")
    if not np.isfinite(array.data if sparse.issparse(array) else array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array


def count_units(reservoir: Reservoir) -> int:
    """The size, from the user's own arrays if it is not given."""
    if not is_auto(reservoir.units):
        return check_count("units", reservoir.units, high=MAX_UNITS)
    sized = own_arrays(reservoir)[0]
    if sized is reservoir.leak_rate and isinstance(sized, list | tuple):
        raise ValueError(
            f"leak_rate lists {len(sized)} values, which means one per unit, so give units too. "
            "To search use Range or Choice, for a spread over the units LeakRates, and for layers Deep."
        )
    return check_count("units", sized.shape[0] if hasattr(sized, "shape") else len(sized))


def total_units(architecture: Any) -> int:
    return sum(count_units(reservoir) for reservoir, _ in reservoirs_in(architecture))


def _connections(reservoir: Reservoir, width: int) -> int:
    if reservoir.density is None:
        return min(check_count("connections", reservoir.connections), width)
    return max(1, round(check_number("density", reservoir.density, 0, 1, above=True) * width))


def _with_random_weights(matrix: Matrix, distribution: str, rng: Generator) -> Matrix:
    draw = DISTRIBUTIONS[check_among("distribution", distribution, DISTRIBUTIONS)]
    if not sparse.issparse(matrix):
        return matrix * draw(rng, matrix.shape)
    return sparse.csr_array((matrix.data * draw(rng, matrix.nnz), matrix.indices, matrix.indptr), shape=matrix.shape)


def _distribution(reservoir: Reservoir, usual: str = "uniform") -> str:
    return usual if is_auto(reservoir.distribution) else str(reservoir.distribution)


def _unscaled_recurrent(reservoir: Reservoir, units: int, rng: Generator) -> Matrix:
    topology, connections = reservoir.topology, _connections(reservoir, units)
    if isinstance(topology, str):
        per_unit = (
            units / 2 if check_among("topology", topology, TOPOLOGIES) in ("dense", "orthogonal") else connections
        )
        require_memory(_BYTES_PER_WEIGHT * units * per_unit, f"A reservoir of {units:,} units", "Use fewer units.")
        matrix = TOPOLOGIES[topology](units, connections, rng)
        if topology == "orthogonal":
            return matrix
        return _with_random_weights(matrix, _distribution(reservoir, "sign" if topology in _CHAINS else "uniform"), rng)
    if callable(topology):
        topology = topology(units, rng)
    if hasattr(topology, "adjacency"):  # An edge from a to b means that b reads a.
        topology = require("networkx", "graphs").to_scipy_sparse_array(topology).T
    matrix = sparse.csr_array(_own_array("topology", topology, (units, units), "(units, units)"))
    matrix.eliminate_zeros()
    return _with_random_weights(matrix, _distribution(reservoir), rng) if (matrix.data == 1).all() else matrix


def recurrent_weights(reservoir: Reservoir, units: int, rng: Generator) -> Matrix:
    own = (
        None
        if reservoir.weights is None
        else _own_array("weights", reservoir.weights, (units, units), "(units, units)")
    )
    if own is not None and is_auto(reservoir.spectral_radius):
        return own
    wanted = check_number("spectral_radius", reservoir.spectral_radius)
    name = reservoir.topology if own is None and isinstance(reservoir.topology, str) else None
    # A tiny matrix of ±1 can be nilpotent by chance.
    for _ in range(_REDRAWS if name else 1):
        matrix = _unscaled_recurrent(reservoir, units, rng) if own is None else own
        largest = float(abs(matrix).max())
        if wanted == 0 or name in ("delay_line", "orthogonal"):
            return matrix * (wanted / largest if name == "delay_line" and largest else wanted)
        radius = spectral_radius(matrix)
        if radius > (1e-2 if name else 1e-7) * largest:
            return matrix * (wanted / radius)
    raise ValueError(
        f"The recurrent matrix has spectral radius 0 (it has no cycle), so it cannot be scaled to {wanted:g}. "
        "Pass it as weights= without spectral_radius."
    )


def _channel_scalings(reservoir: Reservoir, source: Source, is_own: bool) -> Floats:
    channels, scaling = len(source.is_parameter), reservoir.input_scaling
    parameter_scaling = 1.0 if is_own else check_number("parameter_scaling", reservoir.parameter_scaling)
    if np.ndim(scaling) == 0:
        common = 1.0 if is_auto(scaling) else check_number("input_scaling", scaling)
        return common * np.where(source.is_parameter, parameter_scaling, 1.0)
    return _own_array("input_scaling", scaling, (channels,), "one per input channel")


def input_weights_and_bias(reservoir: Reservoir, units: int, source: Source, rng: Generator) -> tuple[Matrix, Floats]:
    kind, channels = reservoir.input_weights, len(source.is_parameter)
    bias = (
        rng.uniform(-1, 1, units)
        if reservoir.bias is None
        else _own_array("bias", reservoir.bias, (units,), "(units,)")
    )
    if reservoir.pca is not None and not source.is_data:
        raise ValueError("pca applies only to a layer that reads the data.")
    width = channels if reservoir.pca is None else check_count("pca", reservoir.pca, high=channels)
    if callable(kind):
        matrix = _own_array("The result of input_weights", kind(units, width, rng), (units, width), "(units, inputs)")
    elif not isinstance(kind, str):
        matrix = _own_array("input_weights", kind, (units, width), "(units, inputs)")
    else:
        if check_among("input_weights", kind, INPUT_MATRICES).startswith("sparse"):
            # Each source gets an equal share of the units. The bias comes first, for when there are too few.
            order = np.append(np.arange(width, width + (kind == "sparse")), rng.permutation(width))
            columns = order[rng.permutation(units) % len(order)]
            matrix = pattern(columns[:, None], width + 1)[:, :width]
            if kind == "sparse" and reservoir.bias is None:
                bias = bias * (columns == width)
        elif kind == "dense" or source.is_data:
            require_memory(_BYTES_PER_WEIGHT / 2 * units * width, "The input matrix", 'Use input_weights="sparse".')
            matrix = np.ones((units, width))
        else:
            matrix = shifted(units, _connections(reservoir, width), rng, width)
        matrix = _with_random_weights(matrix, _distribution(reservoir), rng)
    if reservoir.pca is not None:
        matrix = matrix @ interruptible(np.linalg.eigh)(source.covariance())[1][:, ::-1][:, :width].T
    matrix = matrix * _channel_scalings(reservoir, source, is_own=not (isinstance(kind, str) or callable(kind)))
    return sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix, bias * check_number(
        "bias_scaling", reservoir.bias_scaling
    )


def leak_rates(leak: Any, units: int, rng: Generator) -> Floats:
    if isinstance(leak, str):
        leak = LeakRates(check_among("leak_rate", leak, LEAK_KINDS))
    if isinstance(leak, LeakRates):
        high = check_number("The highest leak_rate", leak.high, 0, 1, above=True)
        if check_among("The kind of LeakRates", leak.kind, LEAK_KINDS) == "constant":
            return np.full(units, high)
        low = check_number("The lowest leak_rate", leak.low, 0, high, above=True)
        if leak.kind == "layered":
            levels = check_count("levels", leak.levels, high=MAX_UNITS)
            return np.linspace(high, low, levels)[np.arange(units) * levels // units]
        return rng.uniform(low, high, units) if leak.kind == "uniform" else low * (high / low) ** rng.random(units)
    if np.ndim(leak) == 0:
        return np.full(units, check_number("leak_rate", leak, 0, 1, above=True))
    rates = _own_array("leak_rate", leak, (units,), "one per unit")
    for rate in (rates.min(), rates.max()):
        check_number("Each leak_rate", rate, 0, 1, above=True)
    return rates


def activation(name: str, value: Any, units: int) -> Activation:
    if callable(value):
        return value
    if np.ndim(value) == 0:
        return str(check_among(name, value, CODES))
    if not 0 < len(value) <= units:
        raise ValueError(f"{name} lists {len(value)} names for {units} units.")
    codes = np.array([CODES[check_among(f"Each {name}", item, CODES)] for item in value])
    return codes[np.arange(units) * len(codes) // units]
