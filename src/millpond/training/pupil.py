"""One network in the middle of its training."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from millpond.arrays import Floats, Ints
from millpond.descriptions.online import OnlineReadout
from millpond.descriptions.readout import Readout
from millpond.descriptions.recipe import Recipe, conventional
from millpond.engine import runs
from millpond.engine.program import Call
from millpond.engine.runner import Runner
from millpond.engine.terms import padded
from millpond.errors import DivergenceError
from millpond.kernels.activations import CODES
from millpond.kernels.learning import LARGEST, UNLEARNT, activate_tiles, learn_rows
from millpond.network import NOWHERE, Circuit, is_identity
from millpond.runtime.memory import require_memory
from millpond.runtime.progress import checkpoint
from millpond.runtime.threads import blas_threads, solver_threads
from millpond.storage.tree import storable
from millpond.training.fitting import choose_washout, solve_networks
from millpond.training.rows import TOO_MANY_FEATURES, UNUSED, Regression, RowBlock
from millpond.training.rules import LeastMeanSquares, RecursiveLeastSquares, Sums, Work
from millpond.training.statistics import Statistics
from millpond.training.task import Task
from millpond.training.trained import Trained
from millpond.training.tutor import Tutor

_DIVERGED = {
    "rls": "Recursive least squares overflowed. Scale the data down, or raise the ridge.",
    "lms": "Least mean squares diverged. Lower the learning rate, or leave it normalized.",
}


@storable
@dataclass(frozen=True, eq=False)
class Pupil:
    trained: Trained  # Its weights are not kept up to date; see `solved`.
    rule: Any
    states: Floats  # After each sequence of the latest piece.
    clean_states: Floats  # The same, had there been no training noise.
    output: Floats | None = None  # Under FORCE, the latest output, once it is being fed back.

    @classmethod
    def enrolled(cls, task: Task, recipe: Recipe) -> "Pupil":
        """A network that has learnt nothing. `task` gives its normalisation, and its washout if that is "auto"."""
        circuit, readout = task.circuit(recipe), recipe.readout
        networks, outputs, _ = circuit.readout_shape
        size = circuit.features + bool(readout.intercept)
        rule: Any
        if not isinstance(readout, OnlineReadout):
            require_memory(32.0 * networks * size**2, f"Training in pieces on {size:,} features", TOO_MANY_FEATURES)
            rule = Sums([Statistics.empty(size, outputs) for _ in range(networks)])
        elif circuit.wiring.lanes > 1:
            raise ValueError("An OnlineReadout cannot train patches. A Readout can, with partial_fit.")
        elif readout.rule == "lms":
            rule = LeastMeanSquares(np.zeros((outputs, size)))
        else:
            rule = RecursiveLeastSquares.empty(size, outputs, readout)
        reservoir = conventional(recipe.reservoir, len(circuit.wiring.roles))
        recipe = replace(recipe, reservoir=reservoir, washout=choose_washout(recipe.washout, circuit, task.record))
        trained = Trained(circuit, np.zeros(circuit.readout_shape), recipe)
        return cls(trained, rule, *[circuit.rest()] * 2)

    def after(
        self, task: Task, labels: Ints, continues: bool, readout: Readout, jobs: int, outputs: Floats | None
    ) -> "Pupil":
        """The pupil once it has learnt the task's record. `outputs` receives each row's output before it is learnt."""
        circuit, record = self.trained.circuit, task.record
        initial, clean = circuit.rest(len(record.lengths)), circuit.rest(len(record.lengths))
        if continues:
            initial[0], clean[0] = self.states[-1], self.clean_states[-1]
        if not len(record):
            return replace(self, states=initial, clean_states=clean, output=None)
        final, output = initial.copy(), None
        regression = replace(task.regression(self.trained.recipe, circuit, labels), initial=initial, final=final)
        if not isinstance(readout, OnlineReadout):
            rule = self.rule.after(regression, jobs)
        else:
            rule = self.rule.for_targets(record.targets)
            work, outputs = rule.opened(readout), np.empty(record.targets.shape) if outputs is None else outputs
            if readout.force:
                output = _force(regression, work, self.output if continues else None, outputs)
            else:
                _learn_in_turn(regression, work, outputs)
            largest = np.abs(work.values).max() + work.pivots.sum()
            if not largest < (LARGEST**2 if readout.rule == "lms" else np.inf):
                raise DivergenceError(_DIVERGED[readout.rule])
            rule = rule.closed(work)
        ends = final if regression.noise is None else runs.last_states(circuit, record, jobs, initial=clean)
        return replace(self, rule=rule, states=final, clean_states=ends, output=output)

    def solved(self, readout: Readout, jobs: int) -> Trained:
        """The network with the best readout for the rows so far."""
        circuit, recipe = self.trained.circuit, replace(self.trained.recipe, readout=readout)
        if isinstance(sums := self.rule, Sums):
            if not any(factor.rows for factor in (sums.statistics[0].complete, *sums.statistics[0].incomplete)):
                raise NotFittedError(
                    f"There is nothing to solve yet: no row with a target has followed the washout of {recipe.washout}."
                )
            with solver_threads(circuit.features, jobs):
                weights = solve_networks(circuit, sums.statistics, readout.ridge, bool(readout.intercept))
        else:
            weights = np.zeros(circuit.readout_shape)
            with blas_threads(1):  # Waking more would take longer, and they would spin through the next samples.
                weights[0, :, -self.rule.shape[1] :] = self.rule.weights
        return replace(self.trained, weights=weights, recipe=recipe)

    def with_weights(self, weights: Floats) -> "Pupil":
        """A pupil whose online rule goes on from these weights."""
        rule = self.rule.with_weights(weights[0, :, -self.rule.shape[1] :])
        return replace(self, rule=rule, trained=replace(self.trained, starter=None, starter_steps=0))


def _row_weights(regression: Regression) -> Floats:
    weights = regression.record.weights
    return np.where(regression.labels == UNUSED, UNLEARNT, 1.0 if weights is None else weights)


def _activate(circuit: Circuit, outputs: Floats) -> None:
    """Apply the output activation to rows, in place."""
    if callable(activation := circuit.output_activation):
        runner, call = Runner(circuit), Call(activation, slice(outputs.shape[1]), on_output=True)
        for row in outputs:
            runner.features[call.where] = row
            runner.call(call)
            row[:] = runner.features[call.where]
    elif not is_identity(activation):
        tiles = np.resize(outputs, padded(outputs.size))
        activate_tiles(CODES[activation], tiles)
        outputs[:] = tiles[: outputs.size].reshape(outputs.shape)


def _learn_in_turn(regression: Regression, work: Work, outputs: Floats) -> None:
    """Predict and then learn each row. The states do not depend on the readout, so they come a block at a time."""
    weights, bases = _row_weights(regression), regression.circuit.wiring.bases

    def learn(blocks: Iterator[RowBlock]) -> None:
        start = 0
        for block in blocks:
            if not max(-block.features.min(), block.features.max()) <= LARGEST:
                raise DivergenceError(f"A row's features pass {LARGEST:g}. Leave it out, or scale the data down.")
            rows = slice(start, start := start + len(block.rows))
            learn_rows(tuple(work), block.rows, np.array(block.targets, order="C"), weights[rows], outputs[rows])

    replace(regression, labels=np.zeros_like(regression.labels), intercept=False).reduce(learn, 1)
    outputs[:, bases != NOWHERE] += regression.record.fed[:, bases[bases != NOWHERE]]
    _activate(regression.circuit, outputs)


def _force(regression: Regression, work: Work, own: Any, outputs: Floats) -> Floats | None:
    """The same while the latest output, `own`, is fed back in place of the true one. Returns the last."""
    circuit, record, n_given = regression.circuit, regression.record, regression.circuit.wiring.n_given
    assert regression.initial is not None
    assert regression.final is not None
    plain = is_identity(circuit.output_activation)
    tutor = Tutor(
        [circuit if plain else replace(circuit, output_activation="identity")], [work], force=True, washout=len(record)
    )
    stepper, samples, weights = tutor.stepper, np.hstack([record.given, record.fed]), _row_weights(regression).tolist()
    if regression.noise is not None:
        samples = regression.noise.added(samples, record.keys(np.arange(len(record))), 0)
    targets = np.array(record.targets if plain else regression.linear_targets(record.targets, record.fed))
    for sequence, (start, stop) in enumerate(zip(record.bounds[:-1], record.bounds[1:], strict=True)):
        stepper.units, own = regression.initial[sequence, 0], None if sequence else own
        stepper.steps = len(record) - weights[start:stop].count(UNLEARNT)  # What is left of the tutor's washout.
        for t in range(start, stop):
            stepper.latest[0] = samples[t, n_given:] if own is None else own
            if not tutor.teach(samples[t, :n_given], targets[t], abs(weights[t])):
                raise DivergenceError(f"The output that is fed back diverged at row {t}.")
            outputs[t] = stepper.result
            if not plain:
                _activate(circuit, outputs[t, None])
            own = None if weights[t] == UNLEARNT else outputs[t]
            checkpoint()
        regression.final[sequence, 0] = stepper.units
    return None if own is None else own.copy()
