"""One network in the middle of its training."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from millpond.arrays import Floats, Ints
from millpond.descriptions.online import OnlineReadout
from millpond.descriptions.readout import Readout
from millpond.descriptions.recipe import Recipe, conventional
from millpond.engine import runs
from millpond.engine.program import pack_readouts
from millpond.engine.stepper import Stepper
from millpond.errors import DivergenceError
from millpond.network import Circuit, require_numbers
from millpond.runtime.memory import require_memory
from millpond.runtime.progress import checkpoint
from millpond.runtime.threads import solver_threads
from millpond.storage.tree import storable
from millpond.training.fitting import choose_washout, solve_networks
from millpond.training.rows import TOO_MANY_FEATURES, UNUSED, Regression
from millpond.training.rules import LeastMeanSquares, RecursiveLeastSquares, Sums
from millpond.training.statistics import Statistics
from millpond.training.task import Task
from millpond.training.trained import Trained

_ROWS_WORTH_A_BLOCK = 64
_RUNAWAY = 1e100


class _Bench:
    """A stepper whose readout can be replaced between steps. It is made when first needed, and never copied."""

    stepper: Stepper | None = None

    def __reduce__(self) -> Any:
        return _Bench, ()

    def ready(self, circuit: Circuit) -> Stepper:
        if self.stepper is None:
            numbered = 1.0 + np.arange(np.prod(circuit.readout_shape)).reshape(1, *circuit.readout_shape)
            packed = pack_readouts(circuit, numbered).ravel()
            self.places = np.argsort(packed)[-numbered.size :].reshape(numbered.shape[2:])
            self.stepper = Stepper([circuit], [0 * numbered], np.arange(len(circuit.shift)))
        return self.stepper


@storable
@dataclass(frozen=True, eq=False)
class Pupil:
    trained: Trained  # Its weights are not kept up to date; see `solved`.
    rules: list[Any]  # One, or for recursive least squares with gaps in the targets, one per output.
    states: Floats  # After each sequence of the latest piece.
    clean_states: Floats  # The same, had there been no training noise.
    output: Floats | None = None  # Under FORCE, the latest output, once it is being fed back.
    bench: _Bench = field(default_factory=_Bench, init=False)

    def __post_init__(self) -> None:
        circuit = self.trained.circuit
        if any(states.shape[1:] != circuit.rest().shape[1:] for states in (self.states, self.clean_states)):
            raise ValueError("The states do not fit the network.")

    @classmethod
    def enrolled(cls, task: Task, recipe: Recipe) -> "Pupil":
        """A network that has learnt nothing. `task` gives its normalisation, and its washout if that is "auto"."""
        circuit, readout = task.circuit(recipe), recipe.readout
        networks, outputs, _ = circuit.readout_shape
        size = circuit.features + bool(readout.intercept)
        rule: Any = None
        if not isinstance(readout, OnlineReadout):
            require_memory(32.0 * networks * size**2, f"Training in pieces on {size:,} features", TOO_MANY_FEATURES)
            rule = Sums([Statistics.empty(size, outputs) for _ in range(networks)])
        elif circuit.wiring.lanes > 1:
            raise ValueError("An OnlineReadout cannot train patches. A Readout can, with partial_fit.")
        elif readout.rule == "lms":
            rule = LeastMeanSquares(np.arange(outputs), np.zeros((outputs, size)))
        reservoir = conventional(recipe.reservoir, len(circuit.wiring.roles))
        recipe = replace(recipe, reservoir=reservoir, washout=choose_washout(recipe.washout, circuit, task.record))
        trained = Trained(circuit, np.zeros(circuit.readout_shape), recipe)
        return cls(trained, [rule or RecursiveLeastSquares.empty(size, outputs, readout)], *[circuit.rest()] * 2)

    def _with(self, **changes: Any) -> "Pupil":
        changed = replace(self, **changes)
        object.__setattr__(changed, "bench", self.bench)
        return changed

    def after(
        self, task: Task, labels: Ints, continues: bool, readout: Readout, jobs: int, outputs: Floats | None
    ) -> "Pupil":
        """The pupil once it has learnt the task's record. `outputs` receives each row's output before it is learnt."""
        circuit, record = self.trained.circuit, task.record
        initial, clean = circuit.rest(len(record.lengths)), circuit.rest(len(record.lengths))
        if continues:
            initial[0], clean[0] = self.states[-1], self.clean_states[-1]
        if not len(record):
            return self._with(states=initial, clean_states=clean, output=None)
        regression = replace(
            task.regression(self.trained.recipe, circuit, labels), initial=initial, final=initial.copy()
        )
        rules, output = [rule.copy() for rule in self.rules], None
        if isinstance(rules[0], RecursiveLeastSquares) and len(rules) < regression.outputs:
            missing = np.isnan(record.targets)
            rules = rules[0].per_output() if (missing != missing[:, :1]).any() else rules
        if isinstance(readout, OnlineReadout) and (
            outputs is not None or readout.force or len(rules) > 1 or len(record) < _ROWS_WORTH_A_BLOCK
        ):
            output = self._step_through(regression, rules, readout, self.output if continues else None, outputs)
        else:
            rules[0].learn_all(regression, readout, jobs)
        if isinstance(rules[0], LeastMeanSquares) and not np.abs(rules[0].weights).max() < _RUNAWAY:
            raise DivergenceError("Least mean squares diverged. Lower the learning rate, or leave it normalized.")
        ends = regression.final if regression.noise is None else runs.last_states(circuit, record, jobs, initial=clean)
        return self._with(rules=rules, states=regression.final, clean_states=ends, output=output)

    def _step_through(
        self, regression: Regression, rules: list[Any], readout: OnlineReadout, own: Floats | None, into: Floats | None
    ) -> Floats | None:
        """Predict and then learn each row in turn. Under FORCE, `own` is fed back in place of the true output."""
        circuit, record, n_given = regression.circuit, regression.record, regression.circuit.wiring.n_given
        assert regression.initial is not None
        assert regression.final is not None
        stepper, first = self.bench.ready(circuit), int(not regression.intercept)
        samples = np.hstack([record.given, record.fed])
        if regression.noise is not None:
            samples = regression.noise.added(samples, record.keys(np.arange(len(record))), 0)
        targets = regression.linear_targets(record.targets, samples[:, n_given:])
        row, features = np.ones(1 + circuit.features), stepper.runners[0].features[: circuit.features]
        packed, out = stepper.readouts[0][0], np.empty(targets.shape) if into is None else into
        parts = [(rule, self.bench.places[rule.outputs, first:]) for rule in rules]
        for rule, places in parts:
            require_numbers(rule.weights, places.shape, "online readout")
            packed[places] = rule.weights
        for sequence, (start, stop) in enumerate(zip(record.bounds[:-1], record.bounds[1:], strict=True)):
            stepper.units, stepper.steps, own = regression.initial[sequence, 0], 0, None if sequence else own
            for t in range(start, stop):
                sample, output, target = samples[t], out[t], targets[t]
                if own is not None:
                    sample[n_given:] = own
                    target = regression.linear_targets(record.targets[t, None], own[None])[0]
                if not stepper.feed(sample, output):
                    raise DivergenceError(f"The output that is fed back diverged at row {t}.")
                if regression.labels[t] != UNUSED:
                    row[1:], weight = features, 1.0 if record.weights is None else record.weights[t]
                    for rule, places in parts:
                        rule.learn(row[first:], target[rule.outputs], weight, readout)
                        packed[places] = rule.weights
                    own = output if readout.force else None
                    checkpoint()
            regression.final[sequence, 0] = stepper.units
        return None if own is None else own.copy()

    def solved(self, readout: Readout, jobs: int) -> Trained:
        """The network with the best readout for the rows so far."""
        circuit, recipe = self.trained.circuit, replace(self.trained.recipe, readout=readout)
        if isinstance(sums := self.rules[0], Sums):
            if not any(factor.rows for factor in (sums.statistics[0].complete, *sums.statistics[0].incomplete)):
                raise NotFittedError(
                    f"There is nothing to solve yet: no row with a target has followed the washout of {recipe.washout}."
                )
            with solver_threads(circuit.features, jobs):
                weights = solve_networks(circuit, sums.statistics, readout.ridge, bool(readout.intercept))
        else:
            weights = np.zeros(circuit.readout_shape)
            for rule in self.rules:
                weights[0, rule.outputs, -rule.weights.shape[1] :] = rule.weights
        return replace(self.trained, weights=weights, recipe=recipe)

    def with_weights(self, weights: Floats) -> "Pupil":
        """An online rule goes on from these weights; sums of rows have no place for them."""
        if isinstance(self.rules[0], Sums):
            return self
        rules = [rule.copy() for rule in self.rules]
        for rule in rules:
            rule.set_weights(weights[0, rule.outputs, -rule.weights.shape[1] :])
        return self._with(rules=rules, trained=replace(self.trained, starter=None, starter_steps=0))
