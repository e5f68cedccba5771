"""The architectures."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from millpond.descriptions.options import Auto, Description, Open, check_count, check_kind, description
from millpond.errors import TooLargeError

MAX_LAYERS = 1000


@description
class Reservoir(Description):
    """A fixed random recurrent layer: r' = (1 - a) r + a f(f_in(W_in u) + W r + b).

    What is left at "auto" is chosen by validation; a `Range` or `Choice` in place of a value is searched.

    Parameters
    ----------
    units
        The size.
    spectral_radius
        The largest modulus of an eigenvalue of W. For a delay line, which has none, the largest weight.
    input_scaling
        The factor on W_in: one number, or one per input channel.
    leak_rate
        a, in (0, 1]: one number, one per unit, a `LeakRates`, or the name of one of its kinds.
    bias_scaling
        The factor on b, which is uniform in [-1, 1].
    connections, density
        Recurrent weights per unit, or as a share of the whole matrix; `density` wins.
    topology
        "shifted" (random cyclic shifts that all units share; the fastest), "random", "small_world", "scale_free",
        "ring", "ring_with_jumps", "delay_line", "orthogonal" or "dense"; or an array, a NetworkX graph, or a
        function `(units, rng)` that returns either. A pattern of ones receives random weights. With 2 to 4
        connections, "shifted" is "random".
    distribution
        Of the weights: "uniform", "normal" or "sign" (±1). "auto" is uniform, or ±1 along rings and lines.
    weights, bias
        Your own W (dense or SciPy sparse) and b, used as given unless a radius or scaling is given too.
    input_weights
        "dense", "sparse" (a unit reads one input or the bias), "sparse_dense_bias", your own W_in, or a function
        `(units, inputs, rng)`. "auto" is dense on data, and `connections` per unit on another layer.
    activation, input_activation, state_activation
        f, f_in, and f_out on the way to the readout. Each is "tanh", "sigmoid", "relu", "sin", "identity", a list
        of those (one per unit, or fewer for equal shares), or a function of the vector or of a number.
    parameter_scaling
        The input scaling of physical parameters, relative to the others'. 0 keeps them out of the reservoir.
    pca
        Project the inputs on this many principal components first.
    """

    units: int | Auto | Open = "auto"
    _: KW_ONLY
    spectral_radius: float | Auto | Open = "auto"
    input_scaling: Any = "auto"
    leak_rate: Any = "auto"
    bias_scaling: float | Open = 1.0
    connections: int | Open = 10
    density: float | Open | None = None
    topology: Any = "shifted"
    distribution: str | Open = "auto"
    weights: Any = None
    input_weights: Any = "auto"
    bias: Any = None
    activation: Any = "tanh"
    input_activation: Any = "identity"
    state_activation: Any = "identity"
    parameter_scaling: float | Open = 0.03
    pca: int | Open | None = None


@description
class LeakRates(Description):
    """A leak rate per unit: "uniform", "log_uniform", "layered" (`levels` from high to low) or "constant" (high)."""

    kind: str | Open = "uniform"
    low: float | Open = 0.1
    high: float | Open = 1.0
    levels: int | Open = 3


@description
class NVAR(Description):
    """Nonlinear vector autoregression (Gauthier et al. 2021), alone or beside a reservoir in a `Wide`.

    The readout sees `delays` inputs, the present one included, `spacing` steps apart, and their distinct monomials
    up to `degree`.
    """

    delays: int | Open = 2
    degree: int | Open = 2
    spacing: int | Open = 1


@description
class _Group(Description):
    parts: Any = None
    _: KW_ONLY
    units: Any = None
    spectral_radius: Any = None
    input_scaling: Any = None
    leak_rate: Any = None
    activation: Any = None

    def members(self) -> list["Architecture"]:
        """The parts, with the options given here applied to them."""
        name = type(self).__name__
        options = {key: value for key, value in vars(self).items() if key != "parts" and value is not None}
        lists = {key: value for key, value in options.items() if isinstance(value, list | tuple | np.ndarray)}
        parts = max(map(len, lists.values()), default=2) if self.parts is None else self.parts
        if not isinstance(parts, list | tuple):
            parts = [Reservoir()] * check_count(f"The number of parts of a {name}", parts, high=MAX_LAYERS)
        if not parts:
            raise ValueError(f"A {name} needs at least one part.")
        for key, values in lists.items():
            if len(values) != len(parts):
                raise ValueError(f"{name} has {len(parts)} parts, but {key} lists {len(values)} values.")
        members = []
        for index, part in enumerate(parts):
            check_kind(f"Each part of a {name}", part, *ARCHITECTURES)
            own = {key: value[index] if key in lists else value for key, value in options.items()}
            members.append(part if isinstance(part, NVAR) else replace(part, **own))
        return members


@description
class Deep(_Group):
    """Layers in series: each reads the one before at the same step, and the readout reads all.

    `parts` is a list of architectures or a number of layers. The other options apply to every layer, as one value
    or a list with one per layer: `Deep(3, units=100, leak_rate=[0.9, 0.5, 0.2])`.
    """


@description
class Wide(_Group):
    """Architectures side by side on the same input. The options are those of `Deep`."""


ARCHITECTURES = (Reservoir, Deep, Wide, NVAR)
Architecture: TypeAlias = Reservoir | Deep | Wide | NVAR


def _layers(tree: Any) -> Iterator[Any]:
    if isinstance(tree, _Group) and isinstance(tree.parts, list | tuple):
        for part in tree.parts:
            yield from _layers(part)
    else:
        yield from range(min(tree.parts, MAX_LAYERS)) if isinstance(getattr(tree, "parts", None), int) else [tree]


def check_layers(tree: Any) -> None:
    """Nested groups multiply, so the count stops at the limit."""
    if len(list(islice(_layers(tree), MAX_LAYERS + 1))) > MAX_LAYERS:
        raise TooLargeError(f"The architecture passes the limit of {MAX_LAYERS:,} layers in all.")
