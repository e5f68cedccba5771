"""Following a series as it arrives, and forecasting from wherever it has got to."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.options import check_count
from millpond.engine import runs
from millpond.estimators.dynamics import Origins
from millpond.estimators.parameters import read_parameters
from millpond.estimators.samples import as_block, blocked, is_sample, plain_floats, shape_of
from millpond.estimators.series import read_future, read_history, read_known
from millpond.estimators.stream import BaseStream
from millpond.network import NOWHERE
from millpond.runtime.threads import count_jobs
from millpond.storage.tree import storable


@storable
class ForecastStream(BaseStream):
    """What `ESNForecaster.stream` returns. A step reads a row of the series and predicts the next."""

    def __init__(self, model: Any, state: Any = None, parameters: Any = None) -> None:
        fitted = model._fitted()
        framing, n_given = fitted.framing, fitted.members[0].circuit.wiring.n_given
        fed = np.arange(framing.width)
        fed = np.where(np.isin(fed % framing.channels, framing.observed), n_given + fed, NOWHERE)
        super().__init__(
            model,
            np.concatenate([fed, np.arange(n_given - framing.parameters)]),
            (framing.stride,) * (framing.stride > 1) + fitted.inputs.row_shape,
            levels=framing.width - framing.channels + framing.differenced,
            usual=fitted.usual,
        )
        self._parameters = self._stepper.row[n_given - framing.parameters : n_given]
        alone = len(fitted.origins.last) == 1 and framing.parameters
        self.parameters = fitted.origins.parameters if parameters is None and alone else parameters
        self.state = self.reset().state if state is None else state
        if framing.covariates:
            # Without X, a sample as long as both together must not pass for them.
            self.step = self._step_with_covariates  # type: ignore[method-assign]

    @property
    def parameters(self) -> Floats | None:
        """The physical parameters. They can be set between steps."""
        return self._parameters[None].copy() if len(self._parameters) else None

    @parameters.setter
    def parameters(self, values: Any) -> None:
        self._parameters[:] = read_parameters(values, 1, self._fitted.framing)[0]

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        return super().get_params() | {"parameters": self.parameters}

    def reset(self) -> Self:
        """Go back to a cold start, from which the stream gives what `predict` gives."""
        super().reset()
        self._stepper.cold = self._fitted.cold_steps
        return self

    def _follow_training(self, X_next: Any) -> None:
        """Move to the end of the only training sequence."""
        model, stepper = self._fitted, self._stepper
        future = read_known(
            model, blocked(X_next, model.covariates), "X_next", [model.framing.stride], "those of the next step"
        )
        given, units = model.framing.given(future[0], self._parameters), []
        for member, states, latest in zip(model.members, model.origins.states, stepper.latest, strict=True):
            tape = np.repeat(model.origins.last[:, None], 2, axis=1)
            units.append(runs.closed_loop(member.circuit, member.weights[None], states, tape, given, np.arange(1)))
            latest[:] = tape[0, 1]
        self._start_at(units, stepper.latest, 1)
        stepper.previous[:] = model.origins.last[0]

    def _step_with_covariates(self, sample: Any, X: Any = None) -> Any:
        values, known = plain_floats(sample), plain_floats(X)
        plain = values is not None and known is not None and len(values) == self._stepper.width
        if plain and self._stepper.feed(np.concatenate([values, known]), self._stepper.result):
            return self._emit()
        return self._read_and_step(sample, X)

    def _read_and_step(self, sample: Any, X: Any) -> Any:
        form, framing = self._fitted.inputs, self._fitted.framing
        single = is_sample(sample, form)
        if len(framing.observed) == 1 and len(shape := shape_of(sample) or ()) == 1:
            single = shape[0] in (1, framing.channels) or isinstance(sample, dict)
        if single:
            sample, X = as_block(sample), None if X is None else as_block(X)
        name = "The sample" if single else "The block"
        data, series = read_history(self._fitted, sample, name, X, "X", self.parameters)
        values = self._only_sequence(data)
        if len(values) % framing.stride:
            raise ValueError(f"The model takes {framing.stride} rows at a step; got {len(values)}, not a multiple.")
        steps = len(values) // framing.stride
        outputs = self._run(np.hstack([values.reshape(steps, -1), series.covariates[0].reshape(steps, -1)]))
        return outputs.reshape(form.row_shape)[()] if single else self.model._in_form(framing.values(outputs), data)

    def forecast(self, horizon: int, *, X_future: Any = None) -> Any:
        """The `horizon` rows after the last one read, leaving the stream as it is.

        The forecast starts with the last step's prediction, so `X_future` starts with the covariates given to it.
        """
        model, stepper, horizon = self._fitted, self._stepper, check_count("horizon", horizon)
        self._require_started()
        if stepper.cold and model.leaps(stepper.latest.mean(axis=0)[None], stepper.previous[None])[0].any():
            raise ValueError(
                f"{self.steps} rows are too few for this model to forecast from: it would depend on the unknown rows "
                f"before them. Step the stream through up to {stepper.cold} more."
            )
        future = read_future(model, X_future, horizon)[0]
        stride, units, forecasts = model.framing.stride, stepper.units, []
        for member, latest in zip(model.members, stepper.latest[:, None], strict=True):
            rest, parts = member.circuit.rest(), [model.framing.values(latest)]
            states, units = units[: rest.size].reshape(rest.shape), units[rest.size :]
            if horizon > stride:
                origins = Origins((states,), latest, self._parameters[None], model.inputs, (None,))
                alone, jobs = replace(model, members=(member,)), count_jobs(self.model.n_jobs)
                parts.append(alone.run(origins, [future[stride:]], horizon - stride, jobs)[0])
            forecasts.append(np.concatenate(parts)[:horizon])
        return np.mean(forecasts, axis=0).astype(self._dtype, copy=False).reshape(horizon, *model.inputs.row_shape)
