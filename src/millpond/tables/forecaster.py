"""Forecasting a pandas or polars table."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from millpond.descriptions.options import Open, check_among, check_count, check_kind, check_number, is_auto, rewritten
from millpond.descriptions.reservoirs import ARCHITECTURES, Reservoir
from millpond.estimators.base import on_a_snapshot
from millpond.estimators.display import Displayed
from millpond.files.faults import listed
from millpond.runtime import progress
from millpond.runtime.memory import require_memory
from millpond.runtime.threads import count_jobs
from millpond.storage import file
from millpond.storage.tree import storable
from millpond.tables import backtesting, frames, summary
from millpond.tables.backtesting import Backtest
from millpond.tables.calendar import find_calendar
from millpond.tables.future import fill_future
from millpond.tables.model import fit_model
from millpond.tables.panel import Panel
from millpond.tables.schema import Ids, Schema, find_schema, id_text
from millpond.tables.setup import Setup

MAX_HORIZON = 10_000
MAX_LEADS = 720
MIN_VALUES = 6

Columns = str | Sequence[str] | None


@storable
class TableForecaster(Displayed):
    """Forecasts a table's columns, with future dates and prediction intervals.

    Parameters
    ----------
    horizon
        How many rows ahead to forecast.
    time
        The column of times: dates, text that spells them, or evenly spaced numbers. By default, the one column
        or pandas index that holds dates; if none does, the rows are taken to be in order.
    target
        The column or columns to forecast. By default, every numeric column that has no other role.
    id
        The column or columns that tell one series from another.
    covariates, past_covariates
        Numeric, boolean or categorical columns that are known ahead, or only up to a forecast's origin.
    seasons
        Season lengths in rows. "auto" takes them from the frequency and the data.
    strategy
        "direct", "recursive", or "auto" for whichever does better on held-out rows, or their mean.
    reservoir
        A `Reservoir` or other architecture whose set options replace the recipe's, or False for linear
        readouts alone.
    random_state, n_jobs
        The seed of the reservoirs, and the most cores to use (None for all).
    """

    def __init__(
        self,
        horizon: int = 12,
        *,
        time: str | None = None,
        target: Columns = None,
        id: Columns = None,
        covariates: Columns = None,
        past_covariates: Columns = None,
        seasons: str | int | Sequence[int] = "auto",
        strategy: str = "auto",
        reservoir: Any = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.horizon = horizon
        self.time = time
        self.target = target
        self.id = id
        self.covariates = covariates
        self.past_covariates = past_covariates
        self.seasons = seasons
        self.strategy = strategy
        self.reservoir = reservoir
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, table: Any) -> Self:
        """Learn from the table. If that fails, an earlier fit stays as it was."""
        frame, jobs = frames.open_frame(table), count_jobs(self.n_jobs)
        schema = self._schema(frame)
        panel, ids, counts = schema.panel(frame, [])
        longest = _require_values(panel, schema, ids, MIN_VALUES)
        setup = self._setup(schema, panel, longest)
        with progress.bar():
            model = fit_model(panel, setup, jobs)
        history = panel.excerpt(panel.recall(panel.ends, setup.memory), panel.ends)
        gaps = summary.count_gaps(panel, schema, counts)
        self.__dict__.update(schema_=schema, ids_=ids, model_=model, history_=history, counts_=gaps)
        return self

    @on_a_snapshot
    def forecast(
        self, horizon: int | None = None, *, history: Any = None, future: Any = None, levels: Sequence[float] = (80, 95)
    ) -> Any:
        """The rows after each series: its id, the time, and for each target the forecast and its bounds.

        `history` replaces the fitted table, without refitting; rows that carry on from that table are joined to
        it. `future` holds the known covariates of the rows to forecast. `levels` are percentages.
        """
        check_is_fitted(self)
        horizon = check_count("horizon", self.horizon if horizon is None else horizon, high=MAX_HORIZON)
        schema, jobs, levels = self.schema_, count_jobs(self.n_jobs), _checked_levels(levels)
        panel, ids, library = self.history_, self.ids_, schema.library
        if history is not None:
            frame = frames.open_frame(history)
            (panel, ids, _), library = schema.panel(frame, ids), frames.library_of(frame)
            panel = panel.continuing(self.history_) if schema.time else panel
            _require_values(panel, schema, ids, 1)
        cells = len(panel.series) * horizon * (len(schema.targets) * (2 + 2 * len(levels)) + panel.known.shape[1])
        require_memory(32.0 * cells, "The forecast", "Shorten the horizon, or pass fewer series as history.")
        ahead = panel.excerpt(panel.recall(panel.ends, self.model_.setup.memory), panel.ends, horizon)
        wanted = fill_future(schema, ahead, ids, None if future is None else frames.open_frame(future))
        with progress.bar():
            bands = self.model_.forecast(
                ahead, self.model_.traits_of(panel, jobs), ahead.ends - 1, horizon, levels, jobs
            )
        rows = (ahead.ends[:, None] + np.arange(horizon)).ravel()[wanted]
        columns = {name: column[wanted] for name, column in schema.band_columns(bands, levels).items()}
        ticks = {schema.time or "step": ahead.ticks[rows]}
        return schema.frame(ids, ahead.series[ahead.owner(rows)], ticks, columns, library)

    def backtest(
        self, table: Any, *, origins: int | None = None, step: int | None = None, levels: Sequence[float] = (80, 95)
    ) -> Backtest:
        """Forecast from the table's last `origins` origins, `step` rows apart (by default, the horizon).

        The default is 5 origins, or as many as fit in the table's last third.
        A copy of this estimator is fitted once, on the rows up to the first origin. All series share the origins,
        so none is trained on another's later rows.
        """
        frame, levels = frames.open_frame(table), _checked_levels(levels)
        horizon = check_count("horizon", self.horizon, high=MAX_HORIZON)
        origins = None if origins is None else check_count("origins", origins)
        step = check_count("step", horizon if step is None else step)
        training, back = backtesting.split(frame, self._schema(frame), horizon, origins, step)
        with progress.bar():
            return backtesting.run(clone(self).fit(training), frame, back, levels, count_jobs(self.n_jobs))

    def summary(self) -> str:
        """What was read, what was bridged, what was chosen, and the held-out errors."""
        check_is_fitted(self)
        return summary.describe(self.schema_, self.model_, self.counts_)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with the latest rows of each series, for `millpond.load`."""
        check_is_fitted(self)
        file.save(self, path)

    def _schema(self, frame: frames.Frame) -> Schema:
        return find_schema(frame, self.time, self.id, self.target, self.covariates, self.past_covariates)

    def _setup(self, schema: Schema, panel: Panel, longest: int) -> Setup:
        horizon = check_count("horizon", self.horizon, high=MAX_HORIZON)
        seasons = None
        if not is_auto(self.seasons):
            given = self.seasons if isinstance(self.seasons, list | tuple | np.ndarray) else [self.seasons]
            seasons = tuple(
                sorted({check_count("A season", each, high=int(panel.lengths.max())) for each in given} - {1})
            )
        reservoir = Reservoir() if self.reservoir is None else self.reservoir
        if reservoir is not False:
            reservoir = rewritten(check_kind("reservoir", reservoir, *ARCHITECTURES), _refuse_search)
        seed = np.random.default_rng().integers(2**32) if self.random_state is None else self.random_state
        return Setup(
            find_calendar(schema.frequency, panel, seasons),
            min(horizon, MAX_LEADS, max(longest // 3, 1)),
            reservoir,
            check_among("strategy", self.strategy, ("auto", "direct", "recursive")),
            check_count("random_state", seed, low=0),
        )


def _refuse_search(path: str, value: Any) -> Any:
    if isinstance(value, Open):
        raise ValueError(f"TableForecaster averages reservoirs and searches none; give {path} one value.")
    return value


def _checked_levels(levels: Any) -> list[float]:
    levels = [] if levels is None else [levels] if np.isscalar(levels) else levels
    return [*dict.fromkeys(check_number("A level, in percent,", level, 1, 99.9) for level in levels)]


def _require_values(panel: Panel, schema: Schema, ids: Ids, least: int) -> int:
    """Every series needs a value of every target, and one series `least` of them. Return the most that one has."""
    counts = np.add.reduceat(~np.isnan(panel.targets), panel.starts, dtype=int)
    for name, own in zip(schema.targets, counts.T, strict=True):
        if own.max() < least:
            raise ValueError(f"Too few rows: {name!r} has {own.max()} values in its longest series and needs {least}.")
        if not own.all():
            empty = listed([id_text(ids[series]) for series in panel.series[own == 0]])
            raise ValueError(f"The target {name!r} has no values in these series: {empty}. Remove them.")
    return int(counts.max(axis=0).min())
