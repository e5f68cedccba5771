"""Forecasting a series from its own past, in closed loop."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.descriptions.options import check_count, check_flag, check_kind, is_auto
from millpond.descriptions.patches import Patches
from millpond.descriptions.recipe import Recipe
from millpond.engine import runs
from millpond.engine.record import Record
from millpond.engine.stored import outline
from millpond.estimators.devices import on_its_device
from millpond.estimators.dynamics import Dynamics, Origins
from millpond.estimators.frames import IndexEnd
from millpond.estimators.framing import Framing, Series
from millpond.estimators.inputs import Data, Form, read
from millpond.estimators.live_forecaster import LiveForecaster
from millpond.estimators.parameters import parameter_names, read_parameters
from millpond.estimators.series import channel_numbers, read_covariates, read_future, read_history
from millpond.estimators.values import check_spread, check_values
from millpond.network import is_identity
from millpond.runtime import progress
from millpond.runtime.threads import count_jobs
from millpond.storage.tree import storable
from millpond.training.kept import keeping
from millpond.training.task import Task
from millpond.training.trained import Trained
from millpond.tuning.drift import may_drift, prefers_differences
from millpond.tuning.selection import needs_validation, select, validation_washout
from millpond.tuning.space import Space

MAX_HORIZON = 1_000_000_000
_LEAST_ROWS_TO_JUDGE_DRIFT = 10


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
        (data, covariate_form, series), recipe = self._read(y, X, parameters), self._recipe()
        jobs = count_jobs(self.n_jobs)
        with self._progress(), keeping() as kept:
            framing, task = self._frame(data.form, series, recipe, jobs)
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

    def _read(self, y: Any, X: Any = None, parameters: Any = None) -> tuple[Data, Form | None, Series]:
        """The series as it came, the form of any covariates, and all that is trained on."""
        data = read(y, "y", row_axes=self._row_axes(y), lazily=True)
        if self.patches is None:
            data.require_upright()
        known = None if X is None else read(X, "X", lazily=True).require_lengths(data.lengths, "one for each of y")
        covariates, values = read_covariates(known, data.lengths), read_parameters(parameters, len(data.lengths))
        series = Series(data.sequences, covariates, values, parameter_names(parameters, len(values)))
        return data, None if known is None else known.form, series

    def _row_axes(self, y: Any) -> int:
        """Whether three axes are sequences or a field is for the patches to say."""
        if self.patches is None:
            return 1
        patches = check_kind("patches", self.patches, Patches)
        flat = patches.grid is not None and getattr(y, "shape", (0,))[-1] == np.prod(patches.grid) * patches.variables
        return 1 if flat else int(patches.axes + (patches.variables != 1))

    def _frame(self, form: Form, series: Series, recipe: Recipe, jobs: int) -> tuple[Framing, Task]:
        stride, shortest = check_count("stride", self.stride), min(map(len, series.values))
        if shortest < stride or (len(series.values) == 1 and shortest < 3):
            hint = " It looks transposed: arrays are (time, channels)." if form.channels > shortest else ""
            raise ValueError(
                f"Too few rows: y has a sequence of {shortest}, and needs at least {max(stride, 3)}.{hint}"
            )
        observed = (
            np.arange(form.channels) if self.observed is None else channel_numbers("observed", self.observed, form)
        )
        given = series.covariates[0].shape[1], series.parameters.shape[1]
        levels = Framing(form.channels, observed, np.arange(0), stride, *given, series.parameter_names)
        differenced = self._differenced(form, observed, series, recipe)
        if self.patches is not None:
            if len(differenced) or self.observed is not None:
                raise ValueError("Patches read the level of every site, so they take neither observed nor difference.")
            shared = self.patches.variables * check_flag("shared", self.patches.shared)
            return levels, levels.task(series, self.patches.windows(form.row_shape or (1,)), shared, jobs)
        framing = levels.differencing(differenced)
        task = framing.task(series, jobs=jobs)
        if len(differenced) and is_auto(self.difference):
            plain = levels.task(series, jobs=jobs)
            washout = validation_washout(plain, recipe)
            enough = np.maximum(task.record.lengths - washout, 0).sum() >= _LEAST_ROWS_TO_JUDGE_DRIFT
            if enough and not prefers_differences(plain, task, recipe, washout, jobs):
                return levels, plain
        return framing, task

    def _differenced(self, form: Form, observed: Ints, series: Series, recipe: Recipe) -> Ints:
        if is_auto(self.difference):
            if self.patches is not None or not needs_validation(recipe, self._search()):
                return observed[:0]
            plain_output = is_identity(Space(recipe, 1).middle().readout.activation)
            return observed[may_drift(outline(series.values))[observed] & plain_output]
        return self._listed_differences(form, observed)

    def _listed_differences(self, form: Form, observed: Ints) -> Ints:
        if isinstance(self.difference, bool | np.bool_):
            return observed if self.difference else observed[:0]
        differenced = channel_numbers("difference", self.difference, form)
        if not np.isin(differenced, observed).all():
            raise ValueError("Only observed channels can be differenced.")
        return differenced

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
        origins = self.origins(history=history, X_history=X_history, parameters=parameters)
        future = read_future(model, X_future, horizon, len(origins.last))
        with progress.bar():
            forecasts = model.run(origins, future, horizon, jobs).astype(model.members[0].circuit.dtype, copy=False)
        return origins.form.restore(list(forecasts), [end and end.following(horizon) for end in origins.ends])

    @on_its_device
    def origins(self, *, history: Any = None, X_history: Any = None, parameters: Any = None) -> Origins:
        """The states from which `forecast` would start."""
        model = self._fitted()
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
        ends = map(IndexEnd.of, data.indexes)
        indexes = [end and index[1:].append(end.following(1)) for index, end in zip(data.indexes, ends, strict=True)]
        rows = rows.astype(self.model_.members[0].circuit.dtype, copy=False)
        return data.form.restore(np.split(rows, np.cumsum(data.lengths)[:-1]), indexes)
