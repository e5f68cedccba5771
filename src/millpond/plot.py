"""Plots, as matplotlib figures. They need the "plot" extra."""

import re
from typing import Any

import numpy as np

from millpond.extras import require
from millpond.tables import frames
from millpond.tables.frequency import to_wall

_MOST_PANELS = 12
_HISTORY, _FORECAST = "#444444", "#0072b2"


def forecast(history: Any, forecast: Any, *, time: str | None = None, id: str | list[str] | None = None) -> Any:
    """The end of the history, the forecast and its intervals, in a panel per series and target (the first 12).

    Both are tables, as `TableForecaster` takes and gives them, or both are arrays. `time` and `id` name those
    columns; by default they are the forecast's columns of dates and of text.
    """
    past, ahead = _table(history), _table(forecast)
    bounds = [name for name in ahead.columns if re.search(r"_(lo|hi)_[\d.]+$", name)]
    if time is None:
        time = next((name for name in ahead.columns if frames.holds_times(ahead[name])), None)
    ids = [id] if isinstance(id, str) else id
    if ids is None:
        leading = ahead.columns[: ahead.columns.index(time)] if time else []
        ids = leading or [name for name in ahead.columns if name != time and not ahead[name].dtype.is_numeric()]
    targets = [name for name in ahead.columns if name in past.columns and name not in [*bounds, *ids, time]]
    if not targets:
        raise ValueError("The history and the forecast have no column of values in common.")
    (keys, series), (past_keys, past_series) = frames.read_ids(ahead, ids), frames.read_ids(past, ids)
    places = {tuple(map(str, key)): place for place, key in enumerate(past_keys)}
    panels = [(place, name) for place in range(min(len(keys), _MOST_PANELS)) for name in targets][:_MOST_PANELS]
    figure, axes = _grid(len(panels))
    past_times, times = (_times(each, time) if time else None for each in (past, ahead))
    for axis, (place, name) in zip(axes, panels, strict=True):
        label = tuple(map(str, keys[place]))
        rows, earlier = np.flatnonzero(series == place), np.flatnonzero(past_series == places.get(label, -1))
        before = np.arange(len(earlier)) if past_times is None else past_times[earlier]
        after = len(earlier) + np.arange(len(rows)) if times is None else times[rows]
        shown = np.argsort(before)[-max(4 * len(rows), 100) :]
        axis.plot(before[shown], frames.read_target(past, name)[earlier[shown]], color=_HISTORY, lw=1, label="history")
        marker = "o" if len(rows) < 4 else None
        axis.plot(after, ahead[name].to_numpy()[rows], color=_FORECAST, lw=1.5, marker=marker, label="forecast")
        levels = [bound.removeprefix(f"{name}_lo_") for bound in bounds if bound.startswith(f"{name}_lo_")]
        for rank, level in enumerate(sorted(levels, key=float, reverse=True)):
            low, high = (ahead[f"{name}_{side}_{level}"].to_numpy()[rows] for side in ("lo", "hi"))
            axis.fill_between(
                after, low, high, color=_FORECAST, alpha=min(0.12 + 0.1 * rank, 0.5), lw=0, label=f"{level}%"
            )
        axis.set_title(" · ".join([*label, name]), loc="left", fontsize=10, parse_math=False)
        if after.dtype.kind == "M":
            dates = require("matplotlib.dates", "plot")
            axis.xaxis.set_major_formatter(dates.ConciseDateFormatter(axis.xaxis.get_major_locator()))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    if len(panels) < len(keys) * len(targets):
        figure.suptitle(f"The first {len(panels)} of {len(keys) * len(targets):,} forecasts", fontsize=10)
    return figure


def _table(data: Any) -> frames.Frame:
    if isinstance(data, np.ndarray | list):
        columns = np.asarray(data, float).reshape(len(data), -1).T
        data = frames.make_frame({f"channel {i}": column for i, column in enumerate(columns)}, "polars", {})
    return frames.open_frame(data)


def _times(frame: frames.Frame, name: str) -> np.ndarray:
    values, kind = frames.read_times(frame, name)
    return values if kind.kind == "number" else to_wall(values, kind.zone).astype("M8[us]")


def _grid(panels: int) -> tuple[Any, list[Any]]:
    columns = 1 if panels <= 4 else 2
    rows = -(-panels // columns)
    figure = require("matplotlib.figure", "plot").Figure((5 + 5 * columns, 1.8 + 2 * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(panels)]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.grid(alpha=0.25)
    return figure, axes
