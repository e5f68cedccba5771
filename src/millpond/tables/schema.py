"""What a table's columns mean, learnt when fitting and applied to every later table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.files.faults import listed
from millpond.storage.tree import storable
from millpond.tables import frames
from millpond.tables.covariates import Covariate
from millpond.tables.frames import Frame, TimeType
from millpond.tables.frequency import Frequency
from millpond.tables.gridding import lay_out
from millpond.tables.panel import Panel
from millpond.tables.spacing import check_one_frequency, find_frequency

Ids = list[tuple[Any, ...]]


def id_text(key: tuple[Any, ...]) -> str:
    return "/".join(map(str, key))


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

    def panel(self, frame: Frame, fitted: Ids) -> tuple[Panel, Ids, dict[str, int]]:
        """The table on the grid, the ids that number its series (`fitted`, then new ones), and `lay_out`'s counts."""
        series, ids = self.series(frame, fitted)
        targets = np.column_stack([frames.read_target(frame, name) for name in self.targets])
        columns = [targets, encoded(frame, self.known), encoded(frame, self.past)]
        panel, counts = lay_out(columns, self.times(frame, series), series, self.frequency)
        return panel, ids, counts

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

    def series(self, frame: Frame, fitted: Ids) -> tuple[Ints, Ids]:
        own, series = frames.read_ids(frame, self.id)
        # Compared as text, since a file gives as text the ids that another table held as numbers.
        ids = {tuple(map(str, key)): key for key in fitted + own}
        places = {text: place for place, text in enumerate(ids)}
        return np.array([places[tuple(map(str, key))] for key in own])[series], list(ids.values())

    def times(self, frame: Frame, series: Ints) -> np.ndarray:
        if self.time is None:
            return _counted(series)
        times, kind = frames.read_times(frame, self.time, counting=self.time_type.kind == "number")
        forms = [
            "numbers" if each.kind == "number" else "times with a zone" if each.zone else "times without a zone"
            for each in (self.time_type, kind)
        ]
        if forms[0] != forms[1]:
            raise ValueError(f"Column {self.time!r} held {forms[0]} when fitted, and now holds {forms[1]}.")
        return times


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
        (keys, series), dated = frames.read_ids(frame, ids), kind.kind != "number"
        if len(keys) > 1:
            check_one_frequency(values, series, lambda one: id_text(keys[one]), dated=dated, zone=kind.zone)
        frequency = find_frequency(values, series, dated=dated, zone=kind.zone)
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


def encoded(frame: Frame, covariates: list[Covariate]) -> Floats:
    return np.hstack([np.zeros((len(frame), 0)), *(c.encode(frames.read_values(frame, c.name)) for c in covariates)])


def _counted(series: Ints) -> Ints:
    """Each row's place in its series."""
    order = np.argsort(series, kind="stable")
    return (np.arange(len(series)) - np.searchsorted(series[order], series[order]))[np.argsort(order)]
