"""Running a fitted model on samples as they arrive."""

import copy
import os
from typing import Any, Self

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.descriptions.options import check_count
from millpond.engine.stepper import Stepper
from millpond.estimators.inputs import Data, read
from millpond.estimators.samples import as_block, blocked, emitter, is_sample, plain_floats
from millpond.estimators.values import check_values
from millpond.kernels.loop import FINISHED
from millpond.runtime.memory import require_memory
from millpond.storage.file import save
from millpond.storage.tree import storable

_MOST_STEPS = 2**53  # A state counts its steps in a float.


class BaseStream:
    """A running state, and the model as it was when the stream was made. Use a stream from one thread at a time."""

    def __init__(self, model: Any, columns: Ints, shape: tuple[int, ...], **options: Any) -> None:
        self._fitted = model._fitted()
        self.model = copy.copy(model)
        for training in ("course_", "_ending"):
            vars(self.model).pop(training, None)
        members = self._fitted.members
        self._stepper = stepper = Stepper(
            [member.circuit for member in members],
            [np.array([each.weights] + [each.starter] * bool(each.starter_steps)) for each in members],
            columns,
            starter_steps=[member.starter_steps for member in members],
            **options,
        )
        self._dtype = np.dtype(members[0].circuit.dtype)
        self._emit = emitter(stepper.result, shape, self._dtype)
        self._quick = stepper.sample_kernel(copies=len(shape) == 1 and self._dtype == np.float64), stepper.table

    def step(self, sample: Any, X: Any = None) -> Any:
        """The output for one sample, or the outputs for a block of rows. A refused call leaves the state as it was.

        `X` is for a forecaster with covariates: those of the rows that are being predicted.
        """
        if X is not None:
            return self._read_and_step(sample, X)
        kernel, table = self._quick
        outcome = kernel(table, sample)
        if type(outcome) is not int:
            return outcome
        stepper = self._stepper
        if (
            outcome == FINISHED
            or stepper.finish(outcome, sample, stepper.result)
            or stepper.feed(plain_floats(sample), stepper.result)
        ):
            return self._emit()
        return self._read_and_step(sample, X)

    def _read_and_step(self, sample: Any, X: Any) -> Any:
        raise NotImplementedError

    def _run(self, samples: Floats, results: Floats | None = None) -> Floats:
        """A row of results for each row of samples: all of them, or none."""
        before, width = self.state, self._stepper.width
        require_memory(8.0 * len(samples) * width, "The prediction", "Pass fewer rows at a time.")
        results = np.empty((len(samples), width)) if results is None else results
        try:
            self._stepper.run(np.ascontiguousarray(samples), results)
        except BaseException:
            self._restore(before)
            raise
        return results.astype(self._dtype, copy=False)

    @staticmethod
    def _only_sequence(data: Data) -> Floats:
        if len(data.sequences) > 1:
            raise ValueError(
                f"A stream follows one sequence, and {data.name} has {len(data.sequences)}. Use a stream for each, "
                "or pass a block as one array of (time, channels)."
            )
        return data.sequences[0]

    def reset(self) -> Self:
        """Go back to a cold start, from which the stream gives what `predict` gives."""
        self._restore(np.zeros(len(self.state)))
        for latest, member in zip(self._stepper.latest, self._fitted.members, strict=True):
            latest[:] = member.circuit.shift[member.circuit.wiring.n_given :]
        return self

    def _start_at(self, states: list[Floats], latest: Any, steps: int) -> None:
        """Take up each member's states and latest output."""
        stepper = self._stepper
        stepper.units, stepper.latest[:], stepper.steps = np.concatenate(states, axis=None), latest, steps
        stepper.cold = 0

    @property
    def steps(self) -> int:
        """How many steps were taken since the start."""
        return self._stepper.steps

    @property
    def units(self) -> Floats:
        """A copy of the reservoir's state; for an ensemble or patches, their states end to end. It can be set."""
        return self._stepper.units

    @units.setter
    def units(self, values: Any) -> None:
        self._stepper.units = _vector("units", values, len(self.units))

    @property
    def state(self) -> Floats:
        """A copy of all that the stream remembers, as one vector that starts with `units`. It can be set."""
        stepper = self._stepper
        return np.concatenate([stepper.units, stepper.latest.ravel(), stepper.previous, [stepper.cold, stepper.steps]])

    @state.setter
    def state(self, values: Any) -> None:
        state = _vector("state", values, len(self.state))
        check_count("The state's last value, its number of steps,", int(state[-1]), 0, _MOST_STEPS)
        self._restore(state)

    def _restore(self, state: Floats) -> None:
        stepper = self._stepper
        stepper.units, latest, stepper.previous[:] = np.split(
            state[:-2], np.cumsum([len(stepper.units), stepper.latest.size])
        )
        stepper.latest[:], stepper.steps = latest.reshape(stepper.latest.shape), int(state[-1])
        stepper.cold = int(min(max(state[-2], 0), _MOST_STEPS))

    def _require_started(self) -> None:
        if not self.steps:
            raise ValueError("The stream has read nothing to forecast from. Step it through some rows first.")

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        """The arguments that rebuild this stream."""
        return {"model": self.model, "state": self.state}

    def __reduce__(self) -> Any:
        return type(self), tuple(self.get_params().values())

    def copy(self) -> Self:
        """An independent stream at the same point."""
        return copy.copy(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the stream with its model to one file, from which `millpond.load` resumes it exactly."""
        save(self, path)

    def __repr__(self) -> str:
        return f"<Stream of an {type(self.model).__name__} after {self.steps:,} steps>"


def _vector(name: str, values: Any, size: int) -> Floats:
    vector = np.asarray(values, float)
    if vector.shape != (size,):
        raise ValueError(f"{name} must be a vector of {size} values; got shape {vector.shape}.")
    check_values(vector[None], name)
    return vector


@storable
class Stream(BaseStream):
    """What `ESNRegressor.stream` returns."""

    def __init__(self, model: Any, state: Any = None) -> None:
        fitted = model._fitted()
        bounds = [fitted.reach if member.circuit.wiring.feeds_back else None for member in fitted.members]
        super().__init__(model, np.arange(fitted.inputs.channels), fitted.outputs.row_shape, bounds=bounds)
        self.state = self.reset().state if state is None else state

    def _read_and_step(self, sample: Any, X: Any) -> Any:
        if X is not None:
            raise ValueError("A regressor's stream takes its inputs as one argument; X is for a forecaster's.")
        form = self._fitted.inputs
        single = is_sample(sample, form)
        data = (read(as_block(sample), "The sample") if single else read(sample, "The block")).like(form, "the stream")
        outputs = self._run(self._only_sequence(data))
        return outputs.reshape(self._fitted.outputs.row_shape)[()] if single else self.model._in_form(outputs, data)

    def feed_back(self, y: Any) -> None:
        """Replace the latest output by its true value, for a model with output feedback or increments."""
        form = self._fitted.outputs
        self._stepper.latest[:] = self._only_sequence(read(blocked(y, form), "y").like(form, "the stream"))[-1]

    def forecast(self, horizon: int | None = None, *, X_future: Any = None) -> Any:
        """The outputs for the inputs `X_future`, leaving the stream as it is.

        Without them, a model that predicts its own next input runs in closed loop from its latest output.
        """
        inputs, outputs = self._fitted.inputs, self._fitted.outputs
        if X_future is not None:
            data = read(X_future, "X_future").like(inputs, "the stream")
            if horizon is not None:
                data.require_lengths([check_count("horizon", horizon)], "one for each row of the horizon")
            return self.model._in_form(self.copy()._run(self._only_sequence(data)), data)
        if inputs.channels != outputs.channels:
            raise ValueError(
                f"The model has {inputs.channels} input(s) and {outputs.channels} output(s), so it cannot read its own "
                "outputs. Pass the coming inputs as X_future."
            )
        horizon = check_count("horizon", horizon)
        self._require_started()
        require_memory(8.0 * horizon * outputs.channels, f"A forecast of {horizon:,} rows", "Shorten the horizon.")
        tape = np.empty((horizon, outputs.channels))
        tape[0] = self._stepper.latest.mean(axis=0)
        reach = [self._fitted.reach] * len(self._fitted.members)
        ahead = BaseStream(self.model, np.arange(inputs.channels), outputs.row_shape, bounds=reach)
        ahead.state = self.state
        ahead._run(tape[:-1], tape[1:])
        return tape.astype(self._dtype, copy=False).reshape(horizon, *outputs.row_shape)
