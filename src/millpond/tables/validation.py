"""Fitting one target: every choice is made on rows that follow the ones trained on."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.tables import direct, effects, recursive
from millpond.tables.effects import Effect
from millpond.tables.intervals import Doubt, Intervals, calibrate
from millpond.tables.panel import windows
from millpond.tables.recursive import Loops
from millpond.tables.target import TargetModel
from millpond.tables.tracking import track
from millpond.tables.trial import Fold, Trial, View

_TRIAL_ORIGINS, _LOOP_ORIGINS = 120, 3000


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Forecasts of rows that were not trained on, in the data's units."""

    origins: Ints
    forecasts: Floats


def fit_target(trial: Trial, advance: Callable[[float], None]) -> tuple[TargetModel, HeldOut]:
    cuts = trial.cuts()
    effect = _choose_effect(trial, cuts[-2])
    final = trial.view(trial.refit(effect, cuts[-1]), cuts[-1])
    advance(0.3)
    folds = []
    for stops, ends in pairwise(cuts):
        held = np.flatnonzero((trial.origins >= stops[trial.owners] - 1) & (trial.origins < ends[trial.owners] - 1))
        view = trial.view(effect if ends is cuts[-1] else trial.refit(effect, stops), stops) if effect else final
        folds.append(Fold(stops, held, view))
    others, ridge, readouts, forecasts = _choose_readouts(trial, folds)
    advance(0.4)
    loops, share, forecasts = _choose_loops(trial, folds, final, forecasts)
    for _ in range(trial.rounds(1)):
        readouts = trial.fit_readouts(final, cuts[-1], len(readouts), readouts)[ridge]
    intervals, held_out = _score(trial, folds, forecasts)
    advance(0.3)
    model = TargetModel(
        trial.column, final.effect, trial.circuit, others, trial.lags, readouts, loops, share, intervals
    )
    return model, held_out


def _choose_effect(trial: Trial, stops: Ints) -> Effect | None:
    """Covariates always count. The calendar and the time of year must earn their place."""
    per_day, longest = trial.setup.calendar.rows_per_day, trial.panel.lengths.max()
    held = np.flatnonzero(trial.origins >= stops[trial.owners] - 1)
    origins = trial.origins[held]

    def loss(effect: Effect | None) -> float:
        values = trial.values - trial.explain(effect, stops)[1]
        baseline = track(values, trial.panel, trial.setup.calendar, origins, trial.setup.leads, trial.jobs).baseline
        return trial.loss(windows(values, origins, trial.setup.leads) - baseline, held)

    spans = (2.0 * max(trial.setup.leads, 10), 1.5)
    has_years = per_day > 0.3 and min(longest, effects.MOST_ROWS) > 500 * per_day
    options: list[Effect | None]
    if trial.panel.known.shape[1]:
        options = [trial.fit_effect(stops, False, span, None) for span in spans]
    elif has_years or (0.3 < per_day <= 1 and longest > 120):
        options = [None, trial.fit_effect(stops, False, spans[0], None)] if per_day <= 1 else [None]
    else:
        return None
    losses = [loss(option) for option in options]
    if has_years:
        best = options[int(np.argmin(losses))]
        options.append(trial.fit_effect(stops, True, best.span if best else spans[0], None))
        losses.append(loss(options[-1]))
    if options[0] is None:
        losses[0] = losses[0] * (1 - max(0.005, trial.margin(held) / 4)) - 1e-6 * len(held)
    return options[int(np.argmin(losses))]


def _choose_readouts(trial: Trial, folds: list[Fold]) -> tuple[list[int], int, Floats, list[Floats]]:
    """Whether to read the other targets, the ridge, the last fold's readouts, and each fold's forecasts."""
    full = folds[0].view.examples.features.shape[1]
    trials = [_walk(trial, folds, size) for size in sorted({full - len(trial.others) * trial.lags, full})]
    better = trials[-1][0] < trials[0][0] * (1 - trial.margin(*(fold.held for fold in folds)))
    _, ridge, weights = trials[-1 if better else 0]
    forecasts: list[Floats] = []
    for fold, readouts in zip(folds, weights, strict=True):
        seen, held = fold.view.track, fold.held
        deviations = fold.view.examples.features[held, : len(readouts)] @ readouts
        forecasts.append(seen.baseline[held] + seen.scale[held, None] * deviations)
    return trial.others if better else [], ridge, weights[-1], forecasts


def _walk(trial: Trial, folds: list[Fold], size: int) -> tuple[float, int, list[Floats]]:
    """Walk forward through the folds with the first `size` features: the loss, the ridge and the readouts."""
    losses, paths, start, ridge = np.zeros(len(direct.RIDGES)), [], None, len(direct.RIDGES) // 2
    for fold in folds:
        examples, held = fold.view.examples, fold.held[:: 1 + len(fold.held) * trial.setup.leads // 300_000]
        features, targets, scale = (
            examples.features[held, :size],
            examples.targets[held],
            fold.view.track.scale[held],
        )
        for _ in range(trial.rounds(2 if start is None else 1)):
            path = trial.fit_readouts(fold.view, fold.stops, size, start)
            own = np.array([trial.loss((features @ weights - targets) * scale[:, None], held) for weights in path])
            # Of the ridges that the held-out errors cannot tell apart, the largest.
            ridge = int(
                np.flatnonzero(
                    losses + own <= (losses + own).min() * (1 + trial.margin(*(fold.held for fold in folds)) / 4)
                )[-1]
            )
            start = path[ridge]
        losses += own
        paths.append(path)
    return float(losses[ridge]), ridge, [path[ridge] for path in paths]


def _choose_loops(
    trial: Trial, folds: list[Fold], final: View, forecasts: list[Floats]
) -> tuple[Loops | None, float, list[Floats]]:
    """The recursive members, their share of the forecast, and each fold's forecasts with that share."""
    panel, strategy = trial.panel, trial.setup.strategy
    if strategy == "direct" or (strategy == "auto" and sum(len(fold.held) for fold in folds) < 30):
        return None, 0.0, forecasts
    drawn = recursive.draw(final.track, panel, final.traits.norms, trial.setup)
    fitted = [drawn.fitted(fold.view.track, panel, fold.view.traits.norms, fold.stops) for fold in folds]

    def run(loops: Loops, fold: Fold, most: int) -> tuple[Ints, Floats]:
        some = np.sort(np.random.default_rng(0).permutation(len(fold.held))[: most // len(folds)])
        slots, view = fold.held[some], fold.view
        if not len(some):
            return some, np.zeros((len(loops.readouts[0]), 0, trial.setup.leads))
        return some, loops.forecast(view.track, panel, view.traits.norms, trial.origins[slots], slots, trial.jobs)

    shares = (1.0,) if strategy == "recursive" else (0.0, 0.5, 1.0)
    losses = np.zeros((len(shares), len(recursive.RIDGES)))
    for loops, fold, plain in zip(fitted, folds, forecasts, strict=True):
        some, paths = run(loops, fold, _TRIAL_ORIGINS)
        truth = windows(fold.view.values, trial.origins[fold.held[some]], trial.setup.leads)
        for place, share in enumerate(shares):
            losses[place] += [
                trial.loss(share * path + (1 - share) * plain[some] - truth, fold.held[some]) for path in paths
            ]
    # A closed loop can fail badly on rows unlike any it has seen, so it has to win clearly.
    losses[1:] *= 1.1 + 2 * trial.margin(*(fold.held for fold in folds))
    place, from_last = divmod(int(losses[:, ::-1].argmin()), len(recursive.RIDGES))  # Ties go to a large ridge.
    share, ridge = shares[place], len(recursive.RIDGES) - 1 - from_last
    if not share:
        return None, 0.0, forecasts
    mixed = [np.full(plain.shape, np.nan) for plain in forecasts]
    for loops, fold, plain, mix in zip(fitted, folds, forecasts, mixed, strict=True):
        some, paths = run(loops.with_ridge(ridge), fold, _LOOP_ORIGINS)
        mix[some] = share * paths[0] + (1 - share) * plain[some]
    return drawn.fitted(final.track, panel, final.traits.norms, panel.ends).with_ridge(ridge), share, mixed


def _score(trial: Trial, folds: list[Fold], forecasts: list[Floats]) -> tuple[Intervals, HeldOut]:
    panel, calendar, leads = trial.panel, trial.setup.calendar, trial.setup.leads
    errors, paths = [], []
    for fold, path in zip(folds, forecasts, strict=True):
        view, origins = fold.view, trial.origins[fold.held]
        spread = Doubt.at(trial.origins, view.track, view.values, panel).spread(leads)[fold.held]
        errors.append(np.abs(path - windows(view.values, origins, leads)) / spread)
        paths.append(path + windows(view.explained, origins, leads))
    held = np.concatenate([fold.held for fold in folds])
    origins, owners = trial.origins[held], trial.owners[held]
    cycle = calendar.cycle if calendar.rows_per_day > 1 else 1
    phases = windows(calendar.cycle_phases(panel.ticks) % cycle, origins, leads)
    rows = int((panel.ends - folds[0].stops).sum())
    intervals = calibrate(np.concatenate(errors), phases, cycle, len(np.unique(owners)), min(rows, len(held) * 3))
    return intervals, HeldOut(origins, trial.transforms[owners].restored(np.concatenate(paths)))
