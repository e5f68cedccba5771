"""One step of a circuit together with its derivatives, by the chain rule.

A jet is an array whose first entry is a value and whose others are that value's changes in some directions. Linear
maps act on all entries alike, so only constants, activations and products need a rule.
"""

import math
from collections.abc import Callable

import numpy as np

from millpond.arrays import Flags, Floats, Matrix, VectorFunction
from millpond.engine.runner import applied
from millpond.kernels.activations import CODES
from millpond.network import NOWHERE, Activation, Circuit, Network, is_identity

_Curve = Callable[[Floats], Floats]
# Each activation, and its slope from its argument and its value.
_RULES: dict[str, tuple[_Curve, Callable[[Floats, Floats], Floats]]] = {
    "tanh": (np.tanh, lambda x, y: 1 - y * y),
    "sigmoid": (lambda x: 0.5 + 0.5 * np.tanh(0.5 * x), lambda x, y: y * (1 - y)),
    "relu": (lambda x: np.maximum(x, 0), lambda x, y: np.sign(y)),
    "sin": (np.sin, lambda x, y: np.cos(x)),
}
_DIFFERENCE_STEP = np.finfo(float).eps ** (1 / 3)


def jet(values: Floats, directions: int) -> Floats:
    """`values`, as yet unchanged in every direction."""
    result = np.zeros((1 + directions, *values.shape))
    result[0] = values
    return result


def _times(matrix: Matrix, x: Floats) -> Floats:
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    return np.asarray((matrix @ rows.T).T.reshape(*x.shape[:-1], matrix.shape[0]))


def by_differences(function: VectorFunction, x: Floats) -> Floats:
    """A Python function has no known slope, and may couple its elements."""
    result = np.zeros_like(x)
    for where in np.ndindex(x.shape[1:-1]):
        (point, *changes), target = x[:, *where], result[:, *where]
        target[0] = applied(function, point)
        for change, slope in zip(changes, target[1:], strict=True):
            if size := np.abs(change).max():
                small = _DIFFERENCE_STEP * max(1.0, np.abs(point).max())
                nudge = change / size * small
                slope[:] = (applied(function, point + nudge) - applied(function, point - nudge)) * (size / (2 * small))
    return result


def _activate(activation: Activation, x: Floats) -> Floats:
    if is_identity(activation):
        return x
    if callable(activation):
        return by_differences(activation, x)
    if isinstance(activation, str):
        curve, slope = _RULES[activation]
        value = curve(x[0])
        result = x * slope(x[0], value)
        result[0] = value
        return result
    mixed = x.copy()
    for name in _RULES:
        if (own := activation == CODES[name]).any():
            mixed[..., own] = _activate(name, x[..., own])
    return mixed


def _advance(network: Network, inputs: Floats, states: Floats) -> tuple[Floats, Floats]:
    """The next states, and the features."""
    signal = np.concatenate([inputs, states], axis=-1)
    seen = signal if all(is_identity(block.state_activation) for block in network.blocks) else signal.copy()
    for block, start in zip(network.blocks, network.offsets, strict=False):
        own = np.s_[..., start : start + block.units]
        total = _activate(block.input_activation, _times(block.drive, signal.take(block.sources, axis=-1)))
        total += _times(block.recurrent, signal[own])
        total[0] += block.bias
        signal[own] *= 1 - block.leak
        signal[own] += block.leak * _activate(block.activation, total)
        if seen is not signal:
            seen[own] = _activate(block.state_activation, signal[own])
    features = seen.take(network.shown, axis=-1)
    if len(network.products):
        features = np.concatenate([features, np.zeros((*seen.shape[:-1], network.features - len(network.shown)))], -1)
    for targets, first, second in network.product_rounds:
        left, right = features[..., first], features[..., second]
        product = left * right[0]
        product[1:] += left[0] * right[1:]
        features[..., targets] = product
    return signal[..., network.inputs :], features


class JetStep:
    """Steps jets of states (1 + directions, batch, lanes, units) and rows (1 + directions, batch, [given | fed])."""

    def __init__(self, circuit: Circuit, weights: Floats, starter: Floats | None = None) -> None:
        self.circuit, self.weights, self.starter = circuit, weights, starter
        wiring = circuit.wiring
        self.gains = (wiring.columns != NOWHERE) / circuit.scale[wiring.columns]
        self.shifts = circuit.shift[wiring.columns]
        self.increments = np.flatnonzero(wiring.bases != NOWHERE)

    def __call__(self, states: Floats, rows: Floats, cold: Flags | None = None) -> tuple[Floats, Floats]:
        """The next states and the outputs. `cold` marks the members of the batch that use the starter."""
        circuit, wiring = self.circuit, self.circuit.wiring
        inputs = rows.take(wiring.columns, axis=-1)
        inputs[0] -= self.shifts
        inputs *= self.gains
        following, linear = np.empty_like(states), np.empty((*states.shape[:-1], wiring.outputs.shape[1]))
        for index, network in enumerate(circuit.networks):
            lanes = np.s_[:, :, index :: len(circuit.networks)]
            following[lanes], features = _advance(network, inputs[lanes], states[lanes])
            linear[lanes] = self._read_out(self.weights[index], features)
            if cold is not None and self.starter is not None:
                linear[lanes][:, cold] = self._read_out(self.starter[index], features[:, cold])
        outputs = np.zeros((*rows.shape[:-1], wiring.n_outputs))
        outputs[..., wiring.outputs] = _activate(circuit.output_activation, linear)
        if len(self.increments):
            outputs[..., self.increments] += rows[..., wiring.n_given + wiring.bases[self.increments]]
        return following, outputs

    @staticmethod
    def _read_out(weights: Floats, features: Floats) -> Floats:
        linear = _times(weights[:, 1:], features)
        linear[0] += weights[:, 0]
        return linear
