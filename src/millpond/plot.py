"""Plots, as matplotlib figures. They need the "plot" extra."""

import re
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.options import check_count, check_number
from millpond.errors import TooLargeError
from millpond.extras import require
from millpond.tables import frames
from millpond.tables.frequency import to_wall

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["attractor", "field", "folds", "forecast", "search", "spectrum", "states"]

MAX_SPECTRUM_UNITS = 5000
_MOST_PANELS, _UNITS_AS_CURVES = 12, 8
_HISTORY, _FORECAST, _RUN, _SPARE = "#444444", "#0072b2", "#e69f00", "#999999"
_STAGES = {"design": "#56b4e9", "bayes": _FORECAST, "widening": "#009e73", "final": "#d55e00"}
_TITLE: dict[str, Any] = {"loc": "left", "fontsize": 10, "parse_math": False}
_LEGEND: dict[str, Any] = {"loc": "outside lower center", "ncols": 6, "frameon": False}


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
    past, ahead = _table(history, names), _table(forecast, names)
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
    before, after = _Curves(past, ids, time), _Curves(ahead, ids, time)
    actual = None if truth is None else _Curves(_table(truth, names), ids, time)
    panels = [(label, name) for label in list(after.places)[:_MOST_PANELS] for name in targets][:_MOST_PANELS]
    figure, axes = _grid(len(panels))
    for axis, (label, name) in zip(axes, panels, strict=True):
        earlier, values = before.curve(label, name)
        times, predicted = after.curve(label, name, start=len(earlier))
        shown = slice(-max(len(times) // 2 if actual else 4 * len(times), 100), None)
        axis.plot(earlier[shown], values[shown], color=_HISTORY, lw=1, label="history")
        axis.plot(times, predicted, color=_FORECAST, lw=1.5, marker="o" if len(times) < 4 else None, label="forecast")
        if actual:
            axis.plot(*actual.curve(label, name, start=len(earlier)), color=_RUN, lw=1, ls="--", label="truth")
        levels = [bound.removeprefix(f"{name}_lo_") for bound in bounds if bound.startswith(f"{name}_lo_")]
        for rank, level in enumerate(sorted(levels, key=float, reverse=True)):
            low, high = (after.curve(label, f"{name}_{side}_{level}")[1] for side in ("lo", "hi"))
            shade = min(0.12 + 0.1 * rank, 0.5)
            axis.fill_between(times, low, high, color=_FORECAST, alpha=shade, lw=0, label=f"{level}%")
        axis.set_title(" · ".join([*label, name]), **_TITLE)
        if times.dtype.kind == "M":
            dates = require("matplotlib.dates", "plot")
            axis.xaxis.set_major_formatter(dates.ConciseDateFormatter(axis.xaxis.get_major_locator()))
    figure.legend(*axes[0].get_legend_handles_labels(), **_LEGEND)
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
    images, dt = {"truth": _rows(truth, "truth")}, check_number("dt", dt, above=True)
    centre, colours = images["truth"].mean(), {"cmap": "RdBu_r", "aspect": "auto", "origin": "lower"}
    reach = np.abs(images["truth"] - centre).max() or 1.0
    if forecast is not None:
        images["forecast"] = _rows(forecast, "forecast")
        if images["forecast"].shape != images["truth"].shape:
            raise ValueError(f"forecast has shape {images['forecast'].shape}, and truth {images['truth'].shape}.")
        images["error"] = images["forecast"] - images["truth"]
    figure, axes = _grid(len(images))
    for axis, (title, values) in zip(axes, images.items(), strict=True):
        middle, extent = centre * (title != "error"), (0, len(values) * dt, -0.5, values.shape[1] - 0.5)
        image = axis.imshow(values.T, vmin=middle - reach, vmax=middle + reach, extent=extent, **colours)
        figure.colorbar(image, pad=0.01)
        axis.set_title(title, **_TITLE)
        axis.set_ylabel("site")
        axis.grid(False)
    axes[-1].set_xlabel("row" if dt == 1 else "time")
    return figure


def attractor(truth: Any, forecast: Any = None, *, delay: int = 10) -> "Figure":
    """The path through the first three channels, with a forecast's beside it.

    A single channel is drawn against itself `delay` and twice `delay` rows earlier.
    """
    paths = {
        name: _rows(each, name) for name, each in {"truth": truth, "forecast": forecast}.items() if each is not None
    }
    figure, first = _figure(5 * len(paths), 4.5), None
    for place, (title, rows) in enumerate(paths.items(), 1):
        labels = [f"channel {channel}" for channel in range(rows.shape[1])]
        if rows.shape[1] == 1:
            delay = check_count("delay", delay, high=(len(rows) - 1) // 2)
            rows = np.hstack([rows[2 * delay :], rows[delay:-delay], rows[: -2 * delay]])
            labels = ["t", f"t − {delay}", f"t − {2 * delay}"]
        solid = {"projection": "3d", "sharez": first} if rows.shape[1] > 2 else {}
        axis = figure.add_subplot(1, len(paths), place, sharex=first, sharey=first, **solid)
        axis.plot(*rows.T[:3], lw=0.4, color=_FORECAST if title == "forecast" else _HISTORY)
        axis.locator_params(nbins=4)
        axis.set(title=title, **dict(zip(("xlabel", "ylabel", "zlabel"), labels, strict=False)))
        first = first or axis
    return figure


def states(model: Any, data: Any, X: Any = None, *, parameters: Any = None, rows: int = 500) -> "Figure":
    """A few units' states over the first `rows` steps of `data`, and all the units' as an image.

    `model` is a fitted forecaster, regressor or transformer; of several networks or patches, the first is shown.
    """
    from millpond.analysis.driving import Driven, members_of, showing_states
    from millpond.engine import runs

    member = members_of(model)[0]
    record = Driven.of(model, member, data, X, parameters).record
    head = record.excerpt(record.bounds[:1], np.minimum(record.bounds[1:2], check_count("rows", rows)))
    values = runs.features(showing_states(member.circuit), head)[0]
    figure, (some, every) = _grid(2)
    some.plot(values[:, :: -(-values.shape[1] // _UNITS_AS_CURVES)], lw=0.8)
    some.set(ylabel="state", xlim=(0, len(values)))
    reach = np.abs(values).max()
    figure.colorbar(
        every.imshow(values.T, aspect="auto", origin="lower", cmap="RdBu_r", vmin=-reach, vmax=reach), pad=0.01
    )
    every.set(xlabel="step", ylabel="unit")
    every.grid(False)
    return figure


def spectrum(model: Any) -> "Figure":
    """The eigenvalues of each layer's recurrent matrix, and the unit circle."""
    blocks = model.network_.blocks
    if (largest := max(block.units for block in blocks)) > MAX_SPECTRUM_UNITS:
        raise TooLargeError(f"A spectrum is drawn for layers of up to {MAX_SPECTRUM_UNITS:,} units, not {largest:,}.")
    figure = _figure(5.5, 5.5)
    axis, circle = figure.add_subplot(aspect="equal"), np.exp(2j * np.pi * np.linspace(0, 1, 200))
    axis.plot(circle.real, circle.imag, color=_SPARE, lw=1)
    for layer, block in enumerate(blocks, 1):
        values = np.linalg.eigvals(block.recurrent @ np.eye(block.units))
        label = f"layer {layer}: " * (len(blocks) > 1) + f"radius {np.abs(values).max():.3g}"
        axis.scatter(values.real, values.imag, s=6, label=label)
    axis.set(xlabel="real part", ylabel="imaginary part")
    figure.legend(**_LEGEND | {"ncols": 2})
    return figure


def search(model: Any) -> "Figure":
    """The score of each evaluation in turn, and against each setting that varied. Lower is better."""
    model._fitted()
    trials = [{"evaluation": place, **trial} for place, trial in enumerate(model.trials_, 1)]
    if not (trials := [trial for trial in trials if np.isfinite(trial["score"])]):
        raise ValueError("This model had nothing left to choose, so it has no search to show.")
    others = ("evaluation", "seed", "patch", "stage", "score", "stable")
    names = dict.fromkeys(name for trial in trials for name in trial if name not in others)
    varied = [name for name in names if len({repr(trial.get(name)) for trial in trials}) > 1][:_MOST_PANELS]
    columns, scores = min(len(varied), 6) or 1, np.array([trial["score"] for trial in trials])
    lines = -(-len(varied) // columns)
    figure = _figure(10, 3 + 2 * lines)
    places = figure.add_gridspec(1 + lines, columns)
    history = figure.add_subplot(places[0, :], ylabel="score")
    if scores.min() > 0 and scores.max() > 100 * scores.min():
        history.set_yscale("log")
    history.locator_params("x", integer=True)
    _scatter_trials(history, trials, "evaluation")
    for place, name in enumerate(varied):
        axis = figure.add_subplot(places[1 + place // columns, place % columns], sharey=history)
        axis.tick_params(labelleft=place % columns == 0)
        _scatter_trials(axis, trials, name)
    figure.legend(*history.get_legend_handles_labels(), **_LEGEND)
    return figure


def _scatter_trials(axis: Any, trials: list[dict[str, Any]], name: str) -> None:
    trials = [trial for trial in trials if name in trial]
    values, scores = [trial[name] for trial in trials], np.array([trial["score"] for trial in trials])
    numeric = all(isinstance(value, Real) and not isinstance(value, bool) for value in values)
    places = np.array(values if numeric else [str(value)[:20].replace("$", r"\$") for value in values])
    groups = np.array([trial["stage"] if trial.get("stable", True) else "unstable" for trial in trials])
    for group in dict.fromkeys(groups):
        style = {"marker": "x", "color": _SPARE} if group == "unstable" else {"color": _STAGES.get(group, _HISTORY)}
        axis.scatter(places[groups == group], scores[groups == group], s=18, label=group, **style)
    positive = places[(places > 0) & np.isfinite(places)] if numeric and name != "evaluation" else np.zeros(0)
    if len(positive) and positive.max() > 30 * positive.min():
        with_zero = {"value": "symlog", "linthresh": 10 ** np.floor(np.log10(positive.min()))}
        axis.set_xscale(**with_zero if (places <= 0).any() else {"value": "log"})
        axis.xaxis.get_major_locator().set_params(numticks=4)
    axis.set_xlabel(name.removeprefix("reservoir__").replace("__", " ").replace("_", " "))
    _plain(axis)


def folds(model: Any) -> "Figure":
    """The steps that each fold trains on and scores, for a fitted model or for what `place_folds` returned."""
    if not isinstance(model, list):
        model._fitted()
        if not hasattr(model, "folds_"):
            raise ValueError("Only an ESNRegressor or an ESNForecaster keeps folds of steps to show.")
    if not (placed := model if isinstance(model, list) else model.folds_):
        raise ValueError("This model had nothing left to choose, so it has no folds to show.")
    figure = _figure(10, min(1.4 + 0.35 * len(placed), 12))
    axis = figure.add_subplot(xlabel="step", ylabel="fold")
    for row, fold in enumerate(placed, 1):
        for label, spans, colour in (("trained on", fold.train, _FORECAST), ("validation run", fold.runs, _RUN)):
            bars = [(span.start, len(span)) for span in spans]
            axis.broken_barh(bars, (row - 0.35, 0.7), fc=colour, ec="white", lw=0.5, label=label if row == 1 else None)
    axis.set(xlim=(0, None), ylim=(len(placed) + 0.5, 0.5))
    axis.locator_params("y", integer=True, min_n_ticks=1)
    _plain(axis)
    figure.legend(**_LEGEND)
    return figure


def _rows(data: Any, name: str) -> Floats:
    from millpond.estimators.inputs import read

    sequence, *others = read(data, name).sequences
    if others:
        raise ValueError(f"{name} holds {1 + len(others)} sequences; draw one at a time, as (time, channels).")
    return sequence


def _table(data: Any, names: Sequence[str] | None) -> frames.Frame:
    if isinstance(data, np.ndarray | list) or hasattr(data, "chunks"):  # Dask's and xarray's arrays have them.
        columns = np.asarray(data, float).reshape(len(data), -1).T
        labels = [f"channel {place}" for place in range(len(columns))] if names is None else list(names)
        if len(set(labels)) != len(columns):
            raise ValueError(f"There are {len(columns)} channels, and {len(set(labels))} distinct names.")
        data = frames.make_frame(dict(zip(labels, columns, strict=True)), "polars", {})
    return frames.open_frame(data)


def _times(frame: frames.Frame, name: str) -> np.ndarray:
    values, kind = frames.read_times(frame, name)
    return values if kind.kind == "number" else to_wall(values, kind.zone).astype("M8[us]")


def _figure(width: float, height: float) -> "Figure":
    return require("matplotlib.figure", "plot").Figure((width, height), layout="constrained")


def _grid(panels: int) -> tuple["Figure", list[Any]]:
    columns = 1 if panels <= 4 else 2
    rows = -(-panels // columns)
    figure = _figure(5 + 5 * columns, 1.8 + 1.5 * rows)
    return figure, [_plain(figure.add_subplot(rows, columns, place + 1)) for place in range(panels)]


def _plain(axis: Any) -> Any:
    axis.spines[["top", "right"]].set_visible(False)
    axis.grid(alpha=0.25)
    return axis
