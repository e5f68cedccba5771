"""What every architecture lowers to: frozen arrays that the engine, the model file and the exporters read.

    signal   = [u | r]                       the normalised inputs, then every block's state
    r_block' = (1 - leak) r_block + leak f(f_in(drive signal[sources]) + recurrent r_block + bias)
    features = [u | f_out(r')][shown], then features[i] = features[j] features[k] for each of `products`
    y        = g(weights [1 | features]), plus a base where the output is an increment

Blocks update in order, so a block reads earlier blocks' states of the same step. The constructors check every
index and shape, since the kernels do not.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from millpond.arrays import Floats, Ints, Matrix, VectorFunction
from millpond.kernels.activations import CODES
from millpond.runtime.forks import cached_property
from millpond.runtime.memory import require_memory
from millpond.storage.tree import storable

# A name in CODES, an array with one of its codes per unit, or a Python function of the whole vector.
Activation: TypeAlias = str | Ints | VectorFunction

NOWHERE = -1
DATA, PARAMETER, FEEDBACK = range(3)
PRECISIONS = ("float64", "float32")


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"The network is inconsistent: bad {what}.")


def _require_indices(indices: Any, ndim: int, low: int, high: int, what: str) -> None:
    _require(isinstance(indices, np.ndarray) and indices.dtype.kind == "i" and indices.ndim == ndim, what)
    _require(indices.size == 0 or (indices.min() >= low and indices.max() < high), what)


def require_numbers(values: Any, shape: tuple[int, ...], what: str) -> None:
    _require(values.shape == shape and values.dtype == np.float64, what)
    _require(np.isfinite(values.data if sparse.issparse(values) else values).all(), what)


def _require_activation(activation: Any, units: int) -> None:
    if isinstance(activation, str):
        _require(activation in CODES, "activation")
    elif not callable(activation):
        _require_indices(activation, 1, 0, len(CODES), "activation")
        _require(len(activation) == units, "activation")


def is_identity(activation: Activation) -> bool:
    return isinstance(activation, str) and activation == "identity"


@storable
@dataclass(frozen=True, eq=False)
class Block:
    """Units that update together."""

    sources: Ints
    drive: Matrix
    recurrent: Matrix
    bias: Floats
    leak: Floats
    activation: Activation = "tanh"
    input_activation: Activation = "identity"
    state_activation: Activation = "identity"

    def __post_init__(self) -> None:
        _require(self.units > 0, "size")
        require_numbers(self.drive, (self.units, len(self.sources)), "input weights")
        require_numbers(self.recurrent, (self.units, self.units), "recurrent weights")
        require_numbers(self.bias, (self.units,), "bias")
        require_numbers(self.leak, (self.units,), "leak rates")
        for activation in (self.activation, self.input_activation, self.state_activation):
            _require_activation(activation, self.units)

    @property
    def units(self) -> int:
        return len(self.bias)


@storable
@dataclass(frozen=True, eq=False)
class Network:
    inputs: int
    blocks: tuple[Block, ...]
    shown: Ints
    products: Ints

    def __post_init__(self) -> None:
        _require(isinstance(self.inputs, int) and self.inputs >= 0 and self.blocks, "size")
        for block, offset in zip(self.blocks, self.offsets[:-1], strict=True):
            _require_indices(block.sources, 1, 0, offset, "sources")
        _require_indices(self.shown, 1, 0, self.offsets[-1], "features")
        _require_indices(self.products, 2, 0, len(self.shown) + len(self.products), "products")
        _require(self.products.shape[1] == 3 and len(self.shown), "products")

    @cached_property
    def offsets(self) -> list[int]:
        """Where each block starts in the signal, and where the last one ends."""
        return np.cumsum([self.inputs] + [block.units for block in self.blocks]).tolist()

    @property
    def units(self) -> int:
        return self.offsets[-1] - self.inputs

    @cached_property
    def features(self) -> int:
        return max(len(self.shown), int(self.products.max(initial=0)) + 1)

    @cached_property
    def product_rounds(self) -> list[Ints]:
        """`products` in groups, each (3, count), whose members can be formed at the same time."""
        written, read, rounds = [0] * self.features, [0] * self.features, []
        for target, first, second in self.products.tolist():
            rounds.append(own := 1 + max(written[first], written[second], written[target], read[target]))
            written[target], read[first], read[second] = own, max(read[first], own), max(read[second], own)
        return [self.products[np.equal(rounds, each)].T for each in sorted(set(rounds))]


@storable
@dataclass(frozen=True, eq=False)
class Wiring:
    """How lanes meet the data. A step sees one row of [given | fed] and writes one row as wide as `fed`.

    `given` is read and never predicted. `fed` holds the previous outputs: true ones in open loop, the network's
    own in closed loop. There is one lane, or one per patch.
    """

    n_given: int
    columns: Ints  # (lanes, inputs): the column that each input reads, or NOWHERE for zero.
    roles: Ints  # (inputs,): DATA, PARAMETER or FEEDBACK.
    outputs: Ints  # (lanes, outputs per lane): the column that each output writes.
    bases: Ints  # For each output column, the column of `fed` that it is an increment on, or NOWHERE.

    def __post_init__(self) -> None:
        _require(isinstance(self.n_given, int) and self.n_given >= 0, "number of inputs")
        _require_indices(self.bases, 1, NOWHERE, self.n_outputs, "increments")
        _require_indices(self.columns, 2, NOWHERE, self.n_given + self.n_outputs, "input columns")
        _require_indices(self.roles, 1, 0, 3, "roles")
        _require_indices(self.outputs, 2, 0, self.n_outputs, "output columns")
        _require(self.lanes and self.columns.shape == (len(self.outputs), len(self.roles)), "lanes")

    @classmethod
    def direct(cls, n_given: int, n_outputs: int) -> "Wiring":
        """One lane that reads every given column and writes every output."""
        return cls(
            n_given,
            np.arange(n_given)[None],
            np.full(n_given, DATA),
            np.arange(n_outputs)[None],
            np.full(n_outputs, NOWHERE),
        )

    @property
    def lanes(self) -> int:
        return len(self.columns)

    @property
    def n_outputs(self) -> int:
        return len(self.bases)

    @cached_property
    def increments(self) -> Ints:
        """The output columns that have a base."""
        return np.flatnonzero(self.bases != NOWHERE)

    @cached_property
    def feeds_back(self) -> bool:
        return bool((self.columns >= self.n_given).any() or (self.bases != NOWHERE).any())


@storable
@dataclass(frozen=True, eq=False)
class Circuit:
    """All that is fixed before training: one network for all lanes or one each, and how they meet the data."""

    networks: tuple[Network, ...]
    wiring: Wiring
    shift: Floats  # Per column of [given | fed]: an input is (value - shift) / scale.
    scale: Floats
    output_activation: str | VectorFunction = "identity"
    dtype: str = "float64"  # Of the states. Features, readout and data are always float64.

    def __post_init__(self) -> None:
        shapes = {(*network.offsets, network.features) for network in self.networks}
        _require(len(self.networks) in (1, self.wiring.lanes) and len(shapes) == 1, "sizes of the patches' networks")
        _require(self.networks[0].inputs == len(self.wiring.roles), "number of inputs")
        for values in (self.shift, self.scale):
            require_numbers(values, (self.wiring.n_given + self.wiring.n_outputs,), "normalisation")
        _require((self.scale > 0).all() and self.dtype in PRECISIONS, "scale or precision")
        _require(callable(self.output_activation) or self.output_activation in CODES, "output activation")

    @property
    def units(self) -> int:
        return self.networks[0].units

    @property
    def features(self) -> int:
        return self.networks[0].features

    @property
    def readout_shape(self) -> tuple[int, int, int]:
        """(networks, outputs per lane, 1 + features): the intercept comes first."""
        return len(self.networks), self.wiring.outputs.shape[1], 1 + self.features

    def rest(self, runs: int = 1) -> Floats:
        """Zero states, (runs, lanes, units)."""
        require_memory(32.0 * runs * self.wiring.lanes * self.units, "Holding every state", "Use fewer units.")
        return np.zeros((runs, self.wiring.lanes, self.units), self.dtype)
