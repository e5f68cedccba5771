"""What a table's columns mean, learnt when fitting and applied to every later table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.files.faults import RowError, listed
from millpond.storage.tree import storable
from millpond.tables import frames
from millpond.tables.covariates import Covariate
from millpond.tables.frames import Frame, TimeType
from millpond.tables.frequency import Frequency, find_frequency
from millpond.tables.panel import Panel, lay_out

Ids = list[tuple[Any, ...]]


class FutureRowError(RowError):
    """The rows are those of the table of future covariates."""


@storable
@dataclass(frozen=True, eq=False)
class Schema:
    time: str | None  # None if the rows are simply in order.
    id: list[str]
    targets: list[str]
    known: list[Covariate]
    past: list[Covariate]
    time_type: TimeType
    frequency: Frequency
    library: str

    def panel(self, frame: Frame, fitted: Ids) -> tuple[Panel, Ids]:
        """The table on the grid. Its series are numbered by the ids returned: `fitted`, then any new ones."""
        series, ids = self._series(frame, fitted)
        targets = np.column_stack([frames.read_target(frame, name) for name in self.targets])
        columns = [targets, _encoded(frame, self.known), _encoded(frame, self.past)]
        return lay_out(columns, self.ticks(frame, series), series, self.frequency), ids

    def describe(self, key: tuple[Any, ...]) -> str:
        return "/".join(map(str, key))

    def fill_future(self, panel: Panel, ids: Ids, future: Frame | None) -> None:
        """Write the known covariates into the panel's room. Every row of it needs them."""
        if not self.known:
            return
        names = listed([covariate.name for covariate in self.known])
        ahead = (panel.ends[:, None] + np.arange(panel.room)).ravel()
        if future is not None:
            try:
                rows, places = self._match(panel, ids, future)
                if len(repeated := rows[np.bincount(places)[places] > 1]):
                    raise RowError("A time is repeated", np.unique(repeated).tolist())
                panel.known[places] = _encoded(future, self.known)[rows]
            except RowError as error:
                raise FutureRowError(f"{error.problem} in the future table", error.rows, error.remedy) from None
        if len(absent := ahead[np.isnan(panel.known[ahead]).any(axis=1)]):
            shown = zip(panel.series[panel.owner(absent[:5])], panel.ticks[absent[:5]], strict=True)
            where = ", ".join(f"{self.describe(ids[key])} {self.frequency.text(tick)}".strip() for key, tick in shown)
            raise ValueError(
                f"The future table must give {names} for every row of the forecast, and lacks {len(absent):,} "
                f"of them: {where}{', ...' * (len(absent) > 5)}. A covariate that is not known ahead "
                "belongs among the past covariates."
            )

    def band_columns(self, bands: Floats, levels: Sequence[float]) -> dict[str, Floats]:
        """`TableModel.forecast`'s result as named columns."""
        endings = ["", *(f"_{side}_{level:g}" for level in levels for side in ("lo", "hi"))]
        names = [target + ending for target in self.targets for ending in endings]
        _require_distinct(names)
        return dict(zip(names, bands.reshape(len(names), -1), strict=True))

    def frame(self, ids: Ids, series: Ints, ticks: dict[str, Ints], values: dict[str, Any], library: str) -> Any:
        """A table with these series' ids, then times, then values."""
        keys = [np.array([key[place] for key in ids], object)[series].tolist() for place in range(len(self.id))]
        times = {name: self.frequency.times(column) for name, column in ticks.items()}
        _require_distinct([*self.id, *times, *values])
        columns = dict(zip(self.id, keys, strict=True)) | times | values
        return frames.make_frame(columns, library, dict.fromkeys(times, self.time_type))

    def _series(self, frame: Frame, fitted: Ids) -> tuple[Ints, Ids]:
        own, series = frames.read_ids(frame, self.id)
        # Compared as text, since a file gives as text the ids that another table held as numbers.
        ids = {tuple(map(str, key)): key for key in fitted + own}
        places = {text: place for place, text in enumerate(ids)}
        return np.array([places[tuple(map(str, key))] for key in own])[series], list(ids.values())

    def ticks(self, frame: Frame, series: Ints) -> Ints:
        if self.time is None:
            return _counted(series)
        times, kind = frames.read_times(frame, self.time, counting=self.time_type.kind == "number")
        forms = [
            "numbers" if each.kind == "number" else "times with a zone" if each.zone else "times without a zone"
            for each in (self.time_type, kind)
        ]
        if forms[0] != forms[1]:
            raise ValueError(f"Column {self.time!r} held {forms[0]} when fitted, and now holds {forms[1]}.")
        return self.frequency.ticks(times)

    def _match(self, panel: Panel, ids: Ids, future: Frame) -> tuple[Ints, Ints]:
        """The future table's rows that fall in the panel's room, and where."""
        if self.id and not set(self.id) & set(future.columns):  # One table for every series.
            owners, rows = np.divmod(np.arange(len(panel.series) * len(future)), len(future))
            ticks = self.ticks(future, np.zeros(len(future), int))[rows]
        else:
            series, every = self._series(future, ids)
            lookup = np.full(len(every), -1)
            lookup[panel.series] = np.arange(len(panel.series))
            owners, rows, ticks = lookup[series], np.arange(len(future)), self.ticks(future, series)
        leads, rest = np.divmod(ticks - (0 if self.time is None else panel.ticks[panel.ends][owners]), panel.step)
        wanted = (owners >= 0) & (rest == 0) & (leads >= 0) & (leads < panel.room)
        return rows[wanted], (panel.ends[owners] + leads)[wanted]


def find_schema(frame: Frame, time: Any, id: Any, target: Any, covariates: Any, past_covariates: Any) -> Schema:
    """Without a `time`, take the column of dates; without a `target`, every numeric column that is left."""
    times, ids, targets, known, past = map(_names, (time, id, target, covariates, past_covariates))
    named = [*times, *ids, *targets, *known, *past]
    for name, count in Counter(named).items():
        frames.column(frame, name)
        if count > 1:
            raise ValueError(f"Column {name!r} is named twice; each column has one role.")
    times = times or [name for name in frame.columns if name not in named and frames.holds_times(frame[name])]
    if len(times) > 1:
        raise ValueError(f"Name one time column; the candidates are {listed(times)}.")
    free = [name for name in frame.columns if name not in named + times]
    if not (targets := targets or [name for name in free if frame[name].dtype.is_numeric()]):
        raise ValueError(f"No numeric column is left to forecast. The columns are {listed(frame.columns, 20)}.")
    kind, frequency = TimeType("number"), Frequency("number", 1)
    if times:
        values, kind = frames.read_times(frame, times[0])
        frequency = find_frequency(values, frames.read_ids(frame, ids)[1], dated=kind.kind != "number", zone=kind.zone)
    measured = [[Covariate.measure(name, frames.read_values(frame, name)) for name in names] for names in (known, past)]
    return Schema(
        times[0] if times else None, ids, targets, measured[0], measured[1], kind, frequency, frames.library_of(frame)
    )


def _names(option: Any) -> list[str]:
    return [] if option is None else [str(option)] if isinstance(option, str | int) else [*map(str, option)]


def _require_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise ValueError(
            f"The result would have two columns named {Counter(names).most_common(1)[0][0]!r}. Rename one."
        )


def _encoded(frame: Frame, covariates: list[Covariate]) -> Floats:
    return np.hstack([np.zeros((len(frame), 0)), *(c.encode(frames.read_values(frame, c.name)) for c in covariates)])


def _counted(series: Ints) -> Ints:
    """Each row's place in its series."""
    order = np.argsort(series, kind="stable")
    return (np.arange(len(series)) - np.searchsorted(series[order], series[order]))[np.argsort(order)]
