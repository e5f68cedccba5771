"""Plots of series and their forecasts."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.options import check_count, check_number
from millpond.estimators.inputs import Data, Form, read
from millpond.estimators.sources import is_a
from millpond.extras import require
from millpond.plot.style import FORECAST, HISTORY, LEGEND, MOST_PANELS, RUN, TITLE, new_figure, new_grid
from millpond.tables import frames
from millpond.tables.frequency import to_wall

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LONGEST_TITLE = 100


def forecast(
    history: Any,
    forecast: Any,
    *,
    truth: Any = None,
    time: str | None = None,
    id: str | list[str] | None = None,
    names: Sequence[str] | None = None,
) -> "Figure":
    """The end of the history, the forecast and its intervals, in a panel per series and target (the first 12).

    All are tables, as `TableForecaster` takes and gives them, or all are arrays, whose channels may have `names`.
    `time` and `id` name those columns; by default they are the forecast's columns of dates and of text.
    """
    past, ahead = _table(history, "history", names), _table(forecast, "forecast", names)
    bounds = [name for name in ahead.columns if re.search(r"_(lo|hi)_[\d.]+$", name) and name not in past.columns]
    if isinstance(history, np.ndarray) and len(past.columns) != len(ahead.columns):
        raise ValueError(f"forecast has {len(ahead.columns)} channel(s) and history has {len(past.columns)}.")
    if time is None:
        time = next((name for name in ahead.columns if frames.holds_times(ahead[name])), None)
    ids = [id] if isinstance(id, str) else id
    if ids is None:
        leading = ahead.columns[: ahead.columns.index(time)] if time else []
        ids = leading or [name for name in ahead.columns if name != time and not ahead[name].dtype.is_numeric()]
    targets = [name for name in ahead.columns if name in past.columns and name not in [*bounds, *ids, time]]
    if not targets:
        raise ValueError("The history and the forecast have no column of values in common.")
    before, after = _Curves(past, ids, time), _Curves(ahead, ids, time)
    actual = None if truth is None else _Curves(_table(truth, "truth", names), ids, time)
    panels = [(label, name) for label in list(after.places)[:MOST_PANELS] for name in targets][:MOST_PANELS]
    figure, axes = new_grid(len(panels))
    for axis, (label, name) in zip(axes, panels, strict=True):
        earlier, values = before.curve(label, name)
        times, predicted = after.curve(label, name, start=len(earlier))
        shown = slice(-max(len(times) // 2 if actual else 4 * len(times), 100), None)
        axis.plot(earlier[shown], values[shown], color=HISTORY, lw=1, label="history")
        axis.plot(times, predicted, color=FORECAST, lw=1.5, marker="o" if len(times) < 4 else None, label="forecast")
        if actual:
            axis.plot(*actual.curve(label, name, start=len(earlier)), color=RUN, lw=1, ls="--", label="truth")
        levels = [bound.removeprefix(f"{name}_lo_") for bound in bounds if bound.startswith(f"{name}_lo_")]
        for rank, level in enumerate(sorted(levels, key=float, reverse=True)):
            low, high = (after.curve(label, f"{name}_{side}_{level}")[1] for side in ("lo", "hi"))
            shade = min(0.12 + 0.1 * rank, 0.5)
            axis.fill_between(times, low, high, color=FORECAST, alpha=shade, lw=0, label=f"{level}%")
        axis.set_title(" · ".join([*label, name])[:_LONGEST_TITLE], **TITLE)
        if times.dtype.kind == "M":
            dates = require("matplotlib.dates", "plot")
            axis.xaxis.set_major_formatter(dates.ConciseDateFormatter(axis.xaxis.get_major_locator()))
    figure.legend(*axes[0].get_legend_handles_labels(), **LEGEND)
    if len(panels) < (total := len(after.places) * len(targets)):
        figure.suptitle(f"The first {len(panels)} of {total:,} forecasts", fontsize=10)
    return figure


class _Curves:
    """A table's series, by their ids."""

    def __init__(self, frame: frames.Frame, ids: list[str], time: str | None) -> None:
        keys, self.series = frames.read_ids(frame, ids)
        self.places = {tuple(map(str, key)): place for place, key in enumerate(keys)}
        self.frame, self.times = frame, _times(frame, time) if time else None

    def curve(self, label: tuple[str, ...], name: str, start: int = 0) -> tuple[np.ndarray, Floats]:
        """Times and values, in order. Without times, rows are counted from `start`."""
        rows = np.flatnonzero(self.series == self.places.get(label, -1))
        times = start + np.arange(len(rows)) if self.times is None else self.times[rows]
        order = np.argsort(times)
        return times[order], frames.read_target(self.frame, name)[rows[order]]


def field(truth: Any, forecast: Any = None, *, dt: float = 1.0) -> "Figure":
    """A field of shape (time, sites) as an image; with a forecast, that and its error too, on the same colours."""
    images, dt = _pair(truth, forecast)[0], check_number("dt", dt, above=True)
    centre, colours = images["truth"].mean(), {"cmap": "RdBu_r", "aspect": "auto", "origin": "lower"}
    reach = np.abs(images["truth"] - centre).max() or 1.0
    if forecast is not None:
        if images["forecast"].shape != images["truth"].shape:
            raise ValueError(f"forecast has shape {images['forecast'].shape}, and truth {images['truth'].shape}.")
        images["error"] = images["forecast"] - images["truth"]
    figure, axes = new_grid(len(images))
    for axis, (title, values) in zip(axes, images.items(), strict=True):
        middle, extent = centre * (title != "error"), (0, len(values) * dt, -0.5, values.shape[1] - 0.5)
        image = axis.imshow(values.T, vmin=middle - reach, vmax=middle + reach, extent=extent, **colours)
        figure.colorbar(image, pad=0.01)
        axis.set_title(title, **TITLE)
        axis.set_ylabel("site")
        axis.grid(False)
    axes[-1].set_xlabel("row" if dt == 1 else "time")
    return figure


def attractor(truth: Any, forecast: Any = None, *, delay: int = 10) -> "Figure":
    """The path through the first three channels, with a forecast's beside it.

    A single channel is drawn against itself `delay` and twice `delay` rows earlier.
    """
    paths, labels = _pair(truth, forecast)
    figure, first = new_figure(5 * len(paths), 4.5), None
    for place, (title, rows) in enumerate(paths.items(), 1):
        if rows.shape[1] == 1:
            if len(rows) <= 2 * check_count("delay", delay):
                raise ValueError(f"{title} has {len(rows)} rows, too few to draw with a delay of {delay}.")
            rows = np.hstack([rows[2 * delay :], rows[delay:-delay], rows[: -2 * delay]])
            labels = ["t", f"t − {delay}", f"t − {2 * delay}"]
        solid = {"projection": "3d", "sharez": first} if rows.shape[1] > 2 else {}
        axis = figure.add_subplot(1, len(paths), place, sharex=first, sharey=first, **solid)
        axis.plot(*rows.T[:3], lw=0.4, color=FORECAST if title == "forecast" else HISTORY)
        axis.locator_params(nbins=4)
        axis.set_title(title)
        for letter, label in zip("xyz", labels, strict=False):
            getattr(axis, f"set_{letter}label")(label, parse_math=False)
        first = first or axis
    return figure


def _pair(truth: Any, forecast: Any) -> tuple[dict[str, Floats], list[str]]:
    """The rows of each that is given, with columns matched by name, and the channels' names."""
    data = {"truth": read(truth, "truth")}
    form = data["truth"].form
    if forecast is not None:
        own = read(forecast, "forecast")
        if own.form.channels != form.channels:
            raise ValueError(f"forecast has {own.form.channels} channel(s) and truth has {form.channels}.")
        data["forecast"] = own.like(form, "truth")
    return {name: _only_sequence(each) for name, each in data.items()}, _names(form)


def _names(form: Form) -> list[str]:
    names = form.names or [None] * form.channels
    return [name if name and isinstance(name, str) else f"channel {place}" for place, name in enumerate(names)]


def _only_sequence(data: Data) -> Floats:
    if len(data.sequences) > 1:
        raise ValueError(f"{data.name} holds {len(data.sequences)} sequences; draw one at a time, as (time, channels).")
    return data.sequences[0]


def _table(data: Any, name: str, names: Sequence[str] | None) -> frames.Frame:
    # Dask's and xarray's arrays have chunks.
    if isinstance(data, np.ndarray | list | dict) or hasattr(data, "chunks") or is_a(data, "polars", "Series"):
        found = read(data, name, may_miss=True, row_axes=1 if isinstance(data, list) else 3)
        columns = _only_sequence(found).T
        labels = _names(found.form) if names is None else list(names)
        if len(set(labels)) != len(columns):
            raise ValueError(f"There are {len(columns)} channels, and {len(set(labels))} distinct names.")
        data = frames.make_frame(dict(zip(labels, columns, strict=True)), "polars", {})
    return frames.open_frame(data)


def _times(frame: frames.Frame, name: str) -> np.ndarray:
    values, kind = frames.read_times(frame, name)
    return values if kind.kind == "number" else to_wall(values, kind.zone).astype("M8[us]")
