"""The gradient of a loss on the outputs with respect to the readout's weights."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, log_softmax

from millpond.arrays import Flags, Floats
from millpond.engine import runs
from millpond.engine.record import Record
from millpond.engine.sweep import Share, sweep
from millpond.network import is_identity
from millpond.runtime.threads import blas_threads
from millpond.training.trained import Trained

# Takes outputs and targets, (rows, outputs). Returns the loss, and its derivative by each output.
Loss = Callable[[Floats, Floats], tuple[Any, Floats]]

_SLOPES: dict[str, Callable[[Floats], Floats]] = {
    "identity": np.ones_like,
    "relu": lambda x: (x > 0).astype(float),
    "tanh": lambda x: 1 - np.tanh(x) ** 2,
    "sigmoid": lambda x: expit(x) * expit(-x),
    "sin": np.cos,
}


def _errors(outputs: Floats, targets: Floats) -> tuple[Floats, int]:
    known = ~np.isnan(targets)
    return np.where(known, outputs - targets, 0.0), int(known.sum())


def _squared(outputs: Floats, targets: Floats) -> tuple[float, Floats]:
    errors, count = _errors(outputs, targets)
    return (errors**2).sum() / count, 2 * errors / count


def _absolute(outputs: Floats, targets: Floats) -> tuple[float, Floats]:
    errors, count = _errors(outputs, targets)
    return np.abs(errors).sum() / count, np.sign(errors) / count


def _cross_entropy(outputs: Floats, targets: Floats) -> tuple[Any, Floats]:
    if not ((targets >= 0) & (targets <= 1)).all():
        raise ValueError("Cross-entropy needs targets from 0 to 1, such as a column of 0 and 1 for each class.")
    if outputs.shape[1] == 1:
        return np.mean(np.logaddexp(0, outputs) - targets * outputs), (expit(outputs) - targets) / len(targets)
    logs, totals = log_softmax(outputs, axis=1), targets.sum(axis=1, keepdims=True)
    return -(targets * logs).sum() / len(targets), (np.exp(logs) * totals - targets) / len(targets)


LOSSES: dict[str, Loss] = {"squared": _squared, "absolute": _absolute, "cross_entropy": _cross_entropy}


def loss_gradient(
    members: tuple[Trained, ...], record: Record, used: Flags, width: int, loss: Loss, jobs: int
) -> tuple[float, Floats]:
    """The loss of the members' mean over the `used` rows and first `width` outputs, and its flat gradient."""
    activations = [member.circuit.output_activation for member in members]
    if any(map(callable, activations)):
        raise ValueError("The readout's activation is a Python function, whose derivative is unknown.")
    if loss is _cross_entropy and not all(map(is_identity, activations)):
        raise ValueError("Cross-entropy takes the outputs as logits, so the readout must have no activation.")
    outputs = sum(runs.open_loop(member.circuit, member.weights[None], record, jobs)[0] for member in members)
    value, slopes = loss(np.asarray(outputs)[used, :width] / len(members), record.targets[used, :width])
    if np.shape(slopes) != (used.sum(), width):
        raise ValueError(f"The loss must return its value and a derivative of shape {(int(used.sum()), width)}.")
    by_output = np.zeros(record.targets.shape)
    by_output[used, :width] = np.divide(slopes, len(members))
    return float(value), np.concatenate([_by_weight(member, record, by_output, jobs) for member in members], axis=None)


def _by_weight(member: Trained, record: Record, by_output: Floats, jobs: int) -> Floats:
    circuit, slope = member.circuit, _SLOPES[str(member.circuit.output_activation)]

    def work(share: Share) -> Floats:
        total = np.zeros(circuit.readout_shape)
        block = np.ones((circuit.wiring.lanes, runs.block_rows(circuit), 1 + circuit.features))
        for start, stop in share.blocks(block.shape[1]):
            share.advance(start, stop, into=block, column=1)
            rows = block[:, : stop - start]
            by_lane = by_output[start:stop, circuit.wiring.outputs].transpose(1, 2, 0)
            products = (by_lane * slope(member.weights @ rows.mT)) @ rows
            total += products if len(total) > 1 else products.sum(axis=0)
        return total

    with blas_threads(1):
        total = np.sum(sweep(circuit, record, work, jobs), axis=0)
    total[..., 0] *= bool(member.recipe.readout.intercept)
    return total
