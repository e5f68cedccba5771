"""Running readouts over the held-out rows of a fold, and scoring the runs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from millpond import metrics
from millpond.arrays import Floats
from millpond.descriptions.options import check_among, is_auto
from millpond.engine import runs
from millpond.network import Circuit
from millpond.training.task import Task

_METRICS: dict[str, Callable[[Floats], Floats]] = {
    "log_mae": metrics.log_mae,
    "nrmse": metrics.nrmse,
    "valid_time": lambda errors: -metrics.valid_steps(errors),
}
METRICS = ("auto", *_METRICS)
_BLOWN_UP = 100.0  # Errors are capped here, in standard deviations, so that a diverging run still has a score.
_TAPE_VALUES = 2**22


class HeldOut:
    """Some runs, each after a washout of its own. A forecaster runs in closed loop, and a regressor from cold."""

    def __init__(self, task: Task, spans: list[range], washout: int, metric: Any) -> None:
        record, self.task, self.columns = task.record, task, task.scored_columns
        self.metric = metric if callable(metric) else check_among("metric", metric, METRICS)
        self.deviation = task.moments.normalization("std")[1][task.wiring.n_given :][self.columns]
        starts, stops = np.array([[span.start, span.stop] for span in spans]).T
        length = int((stops - starts).max())
        rows = np.minimum(starts[:, None] + np.arange(length), stops[:, None] - 1)
        beyond = (starts[:, None] + np.arange(length) >= stops[:, None])[..., None]
        if record.weights is not None:
            beyond = beyond | (record.weights[rows] == 0)[..., None]
        truth = np.where(beyond, np.nan, record.targets[rows][..., self.columns])
        useful = ~np.isnan(truth).all(axis=(1, 2))
        self.starts, self.stops, self.rows, self.truth = (
            starts[useful],
            stops[useful],
            rows[useful],
            truth[useful],
        )
        # Fed-back outputs of a regressor need longer than the reservoir alone to forget a cold start.
        lead = washout if task.forecasting or not record.fed.size else 2 * washout
        self.leads = np.maximum(self.starts - lead, record.bounds[record.sequence_of(self.starts)])

    def scorer(self, circuit: Circuit, jobs: int) -> Callable[[Floats], Floats]:
        """A function from readouts to their scores (readouts, runs). Lower is better."""
        if not len(self.starts):
            return lambda readouts: np.zeros((len(readouts), 0))
        forecast = self._closed_loop(circuit, jobs) if self.task.forecasting else self._from_cold(circuit, jobs)
        batch = max(1, _TAPE_VALUES // (self.rows.size * circuit.wiring.n_outputs))
        return lambda readouts: np.concatenate(
            [
                self._score(forecast(readouts[first : first + batch])[..., self.columns])
                for first in range(0, len(readouts), batch)
            ]
        )

    def gain_over_naive(self, circuit: Circuit, readout: Floats, jobs: int) -> float:
        """By how many decades a forecaster's error lies below that of the better of the mean and the last value."""
        forecasts = self._closed_loop(circuit, jobs)(readout)[0]
        mean, last = (
            self.task.moments.mean[self.task.wiring.n_given :],
            self.task.record.fed[self.starts, None],
        )
        own, *naive = (
            metrics.log_mae_over_horizons(self._errors(each[..., self.columns])).mean()
            for each in (forecasts, mean, last)
        )
        return float(min(naive) - own)

    def one_step_gains(self, circuit: Circuit, readouts: Floats, jobs: int) -> Floats:
        """For each held-out row, how much smaller the first readout's squared one-step error is than the second's."""
        errors = self._errors(self._from_cold(circuit, jobs, runs.open_loop)(readouts)[..., self.columns])
        squares = (errors**2).mean(axis=-1).reshape(2, -1)[:, np.unique(self.rows, return_index=True)[1]]
        return np.asarray(squares[1] - squares[0])

    def _closed_loop(self, circuit: Circuit, jobs: int) -> Callable[[Floats], Floats]:
        record, count = self.task.record, len(self.starts)
        states = runs.warm(circuit, record, self.leads, self.starts, jobs)
        truth = np.concatenate([record.fed[self.starts, None], record.targets[self.rows]], axis=1)

        def forecast(readouts: Floats) -> Floats:
            which, run = np.divmod(np.arange(len(readouts) * count), count)
            tape, steps = truth[run], (self.stops - self.starts)[run]
            runs.closed_loop(
                circuit,
                readouts,
                states[run],
                tape,
                record.given,
                self.starts[run],
                jobs,
                steps=steps,
                which=which,
            )
            return tape[:, 1:].reshape(len(readouts), *self.rows.shape, -1)

        return forecast

    def _from_cold(
        self, circuit: Circuit, jobs: int, run: Callable[..., Floats] = runs.simulate
    ) -> Callable[[Floats], Floats]:
        # Runs that follow each other share one start.
        opens = np.concatenate([[True], (self.leads[1:] >= self.stops[:-1]) | (self.starts[1:] < self.stops[:-1])])
        stretch, stops = np.cumsum(opens) - 1, self.stops[np.append(opens[1:], True)]
        record = self.task.record.excerpt(self.leads[opens], stops)
        rows = self.rows + (record.bounds[:-1] - self.leads[opens])[stretch, None]
        return lambda readouts: run(circuit, readouts, record, jobs)[:, rows]

    def _score(self, forecasts: Floats) -> Floats:
        if callable(self.metric):
            lengths = self.stops - self.starts
            with np.errstate(all="ignore"):
                scores = [
                    [self.metric(self.truth[i, :n], each[i, :n]) for i, n in enumerate(lengths)] for each in forecasts
                ]
            return np.nan_to_num(np.array(scores, float), nan=np.inf, posinf=np.inf)
        errors = self._errors(forecasts)
        if is_auto(self.metric):
            return (metrics.log_mae_over_horizons if self.task.forecasting else metrics.nrmse)(errors)
        return _METRICS[self.metric](errors)

    def _errors(self, forecasts: Floats) -> Floats:
        limit = _BLOWN_UP * self.deviation
        return (np.fmax(np.fmin(forecasts, self.truth + limit), self.truth - limit) - self.truth) / self.deviation
