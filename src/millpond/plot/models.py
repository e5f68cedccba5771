"""Plots of a fitted model, and of how it was chosen."""

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from millpond.analysis.driving import ESTIMATORS, Driven, members_of, showing_states
from millpond.descriptions.options import check_count, check_kind
from millpond.engine import runs
from millpond.errors import TooLargeError
from millpond.estimators.base import Estimator
from millpond.estimators.classifier import ESNClassifier
from millpond.estimators.forecaster import ESNForecaster
from millpond.estimators.regressor import ESNRegressor
from millpond.plot.style import FORECAST, HISTORY, LEGEND, MOST_PANELS, RUN, SPARE, new_figure, new_grid, plain
from millpond.runtime.threads import interruptible
from millpond.tuning.folds import Fold

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_SPECTRUM_UNITS = 5000
_UNITS_AS_CURVES = 8
_STAGES = {"design": "#56b4e9", "bayes": FORECAST, "widening": "#009e73", "final": "#d55e00"}


def states(model: Any, data: Any, X: Any = None, *, parameters: Any = None, rows: int = 500) -> "Figure":
    """A few units' states over the first `rows` steps of `data`, and all the units' as an image.

    `model` is a fitted forecaster, regressor or transformer; of several networks or patches, the first is shown.
    """
    member = members_of(check_kind("model", model, *ESTIMATORS))[0]
    record = Driven.of(model, member, data, X, parameters).record
    head = record.excerpt(record.bounds[:1], np.minimum(record.bounds[1:2], check_count("rows", rows)))
    values = runs.features(showing_states(member.circuit), head)[0]
    figure, (some, every) = new_grid(2)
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
    blocks = check_kind("model", model, *ESTIMATORS, ESNClassifier).network_.blocks
    if (largest := max(block.units for block in blocks)) > MAX_SPECTRUM_UNITS:
        raise TooLargeError(f"A spectrum is drawn for layers of up to {MAX_SPECTRUM_UNITS:,} units, not {largest:,}.")
    figure = new_figure(5.5, 5.5)
    axis, circle = figure.add_subplot(aspect="equal"), np.exp(2j * np.pi * np.linspace(0, 1, 200))
    axis.plot(circle.real, circle.imag, color=SPARE, lw=1)
    for layer, block in enumerate(blocks, 1):
        values = interruptible(np.linalg.eigvals)(block.recurrent @ np.eye(block.units))
        label = f"layer {layer}: " * (len(blocks) > 1) + f"radius {np.abs(values).max():.3g}"
        axis.scatter(values.real, values.imag, s=6, label=label)
    axis.set(xlabel="real part", ylabel="imaginary part")
    figure.legend(**LEGEND | {"ncols": 2})
    return figure


def search(model: Any) -> "Figure":
    """The score of each evaluation in turn, and against each setting that varied. Lower is better."""
    check_kind("model", model, ESNForecaster, ESNRegressor, ESNClassifier)._fitted()
    trials = [{"evaluation": place, **trial} for place, trial in enumerate(model.trials_, 1)]
    if not (trials := [trial for trial in trials if np.isfinite(trial["score"])]):
        raise ValueError("This model had nothing left to choose, so it has no search to show.")
    others = ("evaluation", "seed", "patch", "stage", "score", "stable")
    names = dict.fromkeys(name for trial in trials for name in trial if name not in others)
    varied = [name for name in names if len({repr(trial.get(name)) for trial in trials}) > 1][:MOST_PANELS]
    columns, scores = min(len(varied), 6) or 1, np.array([trial["score"] for trial in trials])
    lines = -(-len(varied) // columns)
    figure = new_figure(10, 3 + 2 * lines)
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
    figure.legend(*history.get_legend_handles_labels(), **LEGEND)
    return figure


def _scatter_trials(axis: Any, trials: list[dict[str, Any]], name: str) -> None:
    trials = [trial for trial in trials if name in trial]
    values, scores = [trial[name] for trial in trials], np.array([trial["score"] for trial in trials])
    numeric = all(isinstance(value, Real) and not isinstance(value, bool) for value in values)
    places = np.array(values if numeric else [str(value)[:20].replace("$", r"\$") for value in values])
    groups = np.array([trial["stage"] if trial.get("stable", True) else "unstable" for trial in trials])
    for group in dict.fromkeys(groups):
        style = {"marker": "x", "color": SPARE} if group == "unstable" else {"color": _STAGES.get(group, HISTORY)}
        axis.scatter(places[groups == group], scores[groups == group], s=18, label=group, **style)
    positive = places[(places > 0) & np.isfinite(places)] if numeric and name != "evaluation" else np.zeros(0)
    if len(positive) and positive.max() > 30 * positive.min():
        with_zero = {"value": "symlog", "linthresh": 10 ** np.floor(np.log10(positive.min()))}
        axis.set_xscale(**with_zero if (places <= 0).any() else {"value": "log"})
        axis.xaxis.get_major_locator().set_params(numticks=4)
    axis.set_xlabel(name.removeprefix("reservoir__").replace("__", " ").replace("_", " "))
    plain(axis)


def folds(model: Any) -> "Figure":
    """The steps that each fold trains on and scores, for a fitted model or for what `place_folds` returned."""
    if not isinstance(model, list):
        check_kind("model", model, Estimator)._fitted()
        if not hasattr(model, "folds_"):
            raise ValueError("Only an ESNRegressor or an ESNForecaster keeps folds of steps to show.")
    if not (placed := model if isinstance(model, list) else model.folds_):
        raise ValueError("This model had nothing left to choose, so it has no folds to show.")
    figure = new_figure(10, min(1.4 + 0.35 * len(placed), 12))
    axis = figure.add_subplot(xlabel="step", ylabel="fold")
    for row, fold in enumerate(placed, 1):
        check_kind("Each fold", fold, Fold)
        for label, spans, colour in (("trained on", fold.train, FORECAST), ("validation run", fold.runs, RUN)):
            bars = [(span.start, len(span)) for span in spans]
            axis.broken_barh(bars, (row - 0.35, 0.7), fc=colour, ec="white", lw=0.5, label=label if row == 1 else None)
    axis.set(xlim=(0, None), ylim=(len(placed) + 0.5, 0.5))
    axis.locator_params("y", integer=True, min_n_ticks=1)
    plain(axis)
    figure.legend(**LEGEND)
    return figure
