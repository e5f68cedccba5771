"""Forecasting a series from its own past, in closed loop."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.options import check_count
from millpond.descriptions.patches import Patches
from millpond.engine import runs
from millpond.engine.record import Record
from millpond.engine.stored import outline
from millpond.estimators.devices import on_its_device
from millpond.estimators.dynamics import Dynamics, Origins
from millpond.estimators.frames import IndexEnd, one_row_on
from millpond.estimators.inputs import Data
from millpond.estimators.live_forecaster import LiveForecaster
from millpond.estimators.parameters import read_parameters
from millpond.estimators.preparing import framed, read_training
from millpond.estimators.series import read_future, read_history
from millpond.estimators.values import check_spread, check_values
from millpond.runtime import progress
from millpond.runtime.threads import count_jobs
from millpond.storage.tree import storable
from millpond.training.kept import keeping
from millpond.training.trained import Trained
from millpond.tuning.drift import may_drift
from millpond.tuning.selection import select

MAX_HORIZON = 1_000_000_000


@storable
class ESNForecaster(LiveForecaster):
    """An echo state network that continues a series. What is left at "auto" is chosen by closed-loop validation.

    `reservoir`, `readout`, `search`, `washout`, `normalize`, `ensemble`, `dtype`, `n_jobs`, `device`, `random_state`
    and the attributes are those of `ESNRegressor`.

    Parameters
    ----------
    noise
        Gaussian noise on the training inputs, relative to each channel's standard deviation. "auto" tries some
        whenever a reservoir option is searched, and is otherwise 0.
    observed
        The channels that the network reads, by position or name. It predicts all of them.
    stride
        Take one network step for this many rows, reading the last of them and predicting all.
    difference
        Read and predict changes instead of levels, so that a trend is continued: True, False, or some channels.
        "auto" looks for drift whenever anything is validated, and is otherwise False.
    patches
        A `Patches`, for a spatial field. With independent patches, `reservoir` may be a list with one for each.
    """

    def __init__(
        self,
        reservoir: Any = None,
        *,
        readout: Any = None,
        search: Any = None,
        washout: Any = "auto",
        normalize: Any = "std",
        noise: Any = "auto",
        observed: Any = None,
        stride: int = 1,
        difference: Any = "auto",
        patches: Patches | None = None,
        ensemble: int = 1,
        dtype: Any = "float64",
        n_jobs: int | None = None,
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.reservoir = reservoir
        self.readout = readout
        self.search = search
        self.washout = washout
        self.normalize = normalize
        self.noise = noise
        self.observed = observed
        self.stride = stride
        self.difference = difference
        self.patches = patches
        self.ensemble = ensemble
        self.dtype = dtype
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state

    @on_its_device
    def fit(self, y: Any, X: Any = None, *, parameters: Any = None) -> Self:
        """Learn to continue `y`: one sequence or several.

        `X` holds covariates, whose row t is known when y[t] is forecast. `parameters` holds physical parameters:
        a value or a vector for each sequence. In a dataframe, a series or dicts they are matched by name.
        """
        if self._learns_online:
            return self._fit_online(y, X, parameters)
        (data, covariate_form, series), recipe = read_training(y, X, parameters, self.patches), self._recipe()
        jobs = count_jobs(self.n_jobs)
        with self._progress(), keeping() as kept:
            framing, task = framed(self, data.form, series, recipe, jobs)
            bounds = np.array([task.moments.low, task.moments.high])[:, task.wiring.n_given :]
            check_spread(bounds[0], bounds[1], "y")
            selection = select(task, recipe, self._search(), self.ensemble, jobs)
        last = framing.last_rows(series.values)
        # Covariates, parameters and a drift may all rightly take a forecast out of the training range.
        closed = not (task.wiring.n_given or len(framing.differenced))
        bounded = selection.stable and closed and not may_drift(outline(series.values)).any()
        ends, mean = tuple(map(IndexEnd.of, data.indexes)), task.moments.mean if bounded else None
        origins = Origins(tuple(selection.states), last, series.parameters, data.form, ends, fallback=mean)
        model = Dynamics(tuple(selection.members), framing, data.form, covariate_form, bounds, origins)
        self._adopt(model, selection, task.record.lengths.tolist())
        return self._note_ending(task, selection, kept, last[-1])

    def _settled(self, member: Trained) -> dict[str, Any]:
        return {"difference": self.model_.framing.differenced.tolist() or False}

    @on_its_device
    def forecast(
        self, horizon: int, *, history: Any = None, X_history: Any = None, X_future: Any = None, parameters: Any = None
    ) -> Any:
        """The `horizon` rows after the training data, or after `history`; for several sequences, after each.

        A model with covariates needs `X_future`, and `X_history` beside a history. `parameters` are required with a
        history, and otherwise replace those of the training sequences.
        """
        model, jobs = self._fitted(), count_jobs(self.n_jobs)
        horizon = check_count("horizon", horizon, high=MAX_HORIZON)
        origins = self._origins(model, history, X_history, parameters)
        future = read_future(model, X_future, horizon, len(origins.last))
        with progress.bar():
            forecasts = model.run(origins, future, horizon, jobs).astype(model.members[0].circuit.dtype, copy=False)
        return origins.form.restore(list(forecasts), [end and end.following(horizon) for end in origins.ends])

    @on_its_device
    def origins(self, *, history: Any = None, X_history: Any = None, parameters: Any = None) -> Origins:
        """The states from which `forecast` would start."""
        return self._origins(self._fitted(), history, X_history, parameters)

    def _origins(self, model: Dynamics, history: Any, X_history: Any, parameters: Any) -> Origins:
        if history is None:
            if model.origins.withheld:
                raise ValueError(
                    "A federated model holds none of its owners' rows, so it needs some to start from: pass history=, "
                    "or give the command a FILE."
                )
            if X_history is not None:
                raise ValueError("X_history needs history, the series that it goes with.")
            if parameters is None:
                return model.origins
            return replace(
                model.origins, parameters=read_parameters(parameters, len(model.origins.last), model.framing)
            )
        data, series = read_history(model, history, "history", X_history, "X_history", parameters)
        states, last = model.warm_up(series, count_jobs(self.n_jobs))
        ends, fallback = tuple(map(IndexEnd.of, data.indexes)), model.fallback_after(series.values)
        return Origins(states, last, series.parameters, data.form, ends, fallback=fallback)

    @on_its_device
    def predict(self, y: Any, X: Any = None, *, parameters: Any = None) -> Any:
        """One-step predictions from true values, from a cold start: row t predicts the row after y[t].

        This is not a forecast. `X` has one row more than `y`, for the last prediction. Within the washout, a row
        that leaps by more than the data's range is replaced by the row before it in `y`.
        """
        model, jobs = self._fitted(), count_jobs(self.n_jobs)
        if model.framing.stride > 1:
            raise ValueError("A model with a stride makes no one-step predictions; use forecast.")
        data, series = read_history(model, y, "y", X, "X", parameters, extra_rows=1)
        tapes, given = model.framing.frame(series)
        record = Record.of([rows[1:] for rows in given], fed=tapes)
        outputs = [runs.open_loop(member.circuit, member.weights[None], record, jobs)[0] for member in model.members]
        mean = model.framing.values(outputs[0] if len(outputs) == 1 else np.mean(outputs, axis=0))
        model.tame_cold_start(mean, record)
        check_values(mean, "The prediction")
        return self._in_form(mean, data)

    def _in_form(self, rows: Floats, data: Data) -> Any:
        """Predictions of the row after each of `data`, in its form."""
        rows = rows.astype(self.model_.members[0].circuit.dtype, copy=False)
        return data.form.restore(data.split(rows), list(map(one_row_on, data.indexes)))
