"""Fitting one target: every choice is made on rows that follow the ones trained on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.tables import direct, effects, recursive
from millpond.tables.effects import Effect, fit_effect
from millpond.tables.intervals import Doubt, Intervals, calibrate
from millpond.tables.panel import Panel
from millpond.tables.recursive import Loops
from millpond.tables.scaling import Traits, naive_errors
from millpond.tables.setup import Setup, windows
from millpond.tables.target import TargetModel, shape_of
from millpond.tables.tracking import Track, track

MOST_ROWS = 200_000  # To train on.
_MOST_ORIGINS, _MOST_TARGETS = 80_000, 4_000_000
_MOST_OTHERS = 12
_TRIAL_ORIGINS, _LOOP_ORIGINS = 120, 3000


@dataclass(frozen=True, eq=False)
class _View:
    """The target with one fit of the known effects taken out, seen from every origin."""

    effect: Effect | None
    traits: Traits
    explained: Floats
    values: Floats
    track: Track
    examples: direct.Examples


@dataclass(frozen=True, eq=False)
class _Fold:
    stops: Ints  # Each series is trained on up to here.
    held: Ints  # The places, among all origins, of those that it scores.
    view: _View


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Forecasts of rows that were not trained on, in the data's units."""

    origins: Ints
    forecasts: Floats


class TargetFit:
    """`panel` needs room for the leads, and `transforms` an entry for each of its series."""

    def __init__(self, panel: Panel, column: int, transforms: Traits, setup: Setup, jobs: int) -> None:
        self.panel, self.column, self.transforms, self.setup, self.jobs = (panel, column, transforms, setup, jobs)
        self.values = transforms.transformed(panel.targets[:, column], panel)
        self.origins = self._choose_origins()
        self.owners = panel.owner(self.origins)
        self.units = naive_errors(self.values, panel, setup.calendar.cycle)[self.owners]
        self.circuit = direct.draw(panel, setup)
        count = panel.targets.shape[1]
        self.others = [other for other in range(count) if other != column and count <= 1 + _MOST_OTHERS]
        self.lags = int(np.clip(len(self.origins) / 15 / max(len(self.others) + panel.past.shape[1], 1), 2, 16))

    def run(self, advance: Callable[[float], None]) -> tuple[TargetModel, HeldOut]:
        cuts = self._cuts()
        effect = self._choose_effect(cuts[-2])
        final = self._view(self._refit(effect, cuts[-1]), cuts[-1])
        advance(0.3)
        folds = []
        for stops, ends in pairwise(cuts):
            held = np.flatnonzero((self.origins >= stops[self.owners] - 1) & (self.origins < ends[self.owners] - 1))
            view = self._view(effect if ends is cuts[-1] else self._refit(effect, stops), stops) if effect else final
            folds.append(_Fold(stops, held, view))
        others, ridge, readouts, forecasts = self._choose_readouts(folds)
        advance(0.4)
        loops, share, forecasts = self._choose_loops(folds, final, forecasts)
        for _ in range(self._rounds(1)):
            readouts = self._fit_readouts(final, cuts[-1], len(readouts), readouts)[ridge]
        intervals, held_out = self._score(folds, forecasts)
        advance(0.3)
        model = TargetModel(
            self.column, final.effect, self.circuit, others, self.lags, readouts, loops, share, intervals
        )
        return model, held_out

    def _choose_origins(self) -> Ints:
        """Rows with a value, enough history to show the seasons, and something after them to learn."""
        panel, calendar, rows = self.panel, self.setup.calendar, np.arange(len(self.values))
        counts = np.append(0, np.cumsum(~np.isnan(self.values)))
        behind = counts[1:] - panel.per_row(counts[panel.starts])
        enough = min(max(2 * calendar.long_cycle, 10), max(behind.max() // 3, 3))
        follows = counts[np.minimum(rows + 1 + self.setup.leads, len(rows))] > counts[1:]
        origins = np.flatnonzero(~np.isnan(self.values) & (behind >= enough) & follows)
        most = min(_MOST_ORIGINS, _MOST_TARGETS // self.setup.leads)
        return (
            origins if len(origins) <= most else np.sort(np.random.default_rng(0).choice(origins, most, replace=False))
        )

    def _cuts(self) -> list[Ints]:
        """Where each fold's training stops in each series, and last the series' ends."""
        panel = self.panel
        ends = np.maximum(panel.last_seen(self.values[:, None])[panel.ends - 1, 0] + 1, panel.starts)
        lengths = ends - panel.starts
        if len(lengths) >= 30:
            return [ends - np.minimum(np.maximum(lengths // 6, self.setup.leads + 2), lengths // 2), panel.ends]
        shares = (0.5, 0.375, 0.25, 0.125) if len(self.origins) < 1500 else (0.4, 0.2)
        return [*(ends - (share * lengths).astype(int) for share in shares), panel.ends]

    def _rounds(self, least: int) -> int:
        return least + (len(self.origins) < 3000)

    def _before(self, stops: Ints) -> Floats:
        return np.where(np.arange(len(self.values)) < self.panel.per_row(stops), self.values, np.nan)

    def _fit_effect(self, stops: Ints, yearly: bool, span: float, ridge: float | None) -> Effect:
        transformed = replace(self.panel, targets=self.values[:, None])
        some = transformed.excerpt(self.panel.starts, np.maximum(stops, self.panel.starts + 1)).sample(
            effects.MOST_ROWS
        )
        return fit_effect(some.targets[:, 0], some, self.setup, yearly, span, ridge, self.jobs)

    def _refit(self, effect: Effect | None, stops: Ints) -> Effect | None:
        return self._fit_effect(stops, effect.yearly, effect.span, effect.ridge) if effect else None

    def _explain(self, effect: Effect | None, stops: Ints) -> tuple[Traits, Floats]:
        shape = shape_of(effect, self.panel, self.setup, self.jobs)
        traits = self.transforms.with_effect(self._before(stops), shape, effect, self.panel, self.setup)
        return traits, self.panel.per_row(traits.gain) * shape

    def _choose_effect(self, stops: Ints) -> Effect | None:
        """Covariates always count. The calendar and the time of year must earn their place."""
        per_day, longest = self.setup.calendar.rows_per_day, self.panel.lengths.max()
        held = np.flatnonzero(self.origins >= stops[self.owners] - 1)
        origins = self.origins[held]

        def loss(effect: Effect | None) -> float:
            values = self.values - self._explain(effect, stops)[1]
            baseline = track(values, self.panel, self.setup.calendar, origins, self.setup.leads, self.jobs).baseline
            return self._loss(windows(values, origins, self.setup.leads) - baseline, held)

        spans = (2.0 * max(self.setup.leads, 10), 1.5)
        has_years = per_day > 0.3 and min(longest, effects.MOST_ROWS) > 500 * per_day
        options: list[Effect | None]
        if self.panel.known.shape[1]:
            options = [self._fit_effect(stops, False, span, None) for span in spans]
        elif has_years or (0.3 < per_day <= 1 and longest > 120):
            options = [None, self._fit_effect(stops, False, spans[0], None)] if per_day <= 1 else [None]
        else:
            return None
        losses = [loss(option) for option in options]
        if has_years:
            best = options[int(np.argmin(losses))]
            options.append(self._fit_effect(stops, True, best.span if best else spans[0], None))
            losses.append(loss(options[-1]))
        if options[0] is None:
            losses[0] = losses[0] * (1 - max(0.005, self._margin(held) / 4)) - 1e-6 * len(held)
        return options[int(np.argmin(losses))]

    def _view(self, effect: Effect | None, stops: Ints) -> _View:
        panel, setup, origins = self.panel, self.setup, self.origins
        traits, explained = self._explain(effect, stops)
        values = self.values - explained
        seen = track(values, panel, setup.calendar, origins, setup.leads, self.jobs)
        features = direct.design(self.circuit, seen, panel, setup, origins, self.others, self.lags, self.jobs)
        targets = (windows(values, origins, setup.leads) - seen.baseline) / seen.scale[:, None]
        importance = np.divide(seen.scale, self.units, out=np.ones(len(origins)), where=self.units > 0).clip(1e-9, 5)
        limit = direct.LARGEST_DEVIATION * np.sqrt(np.arange(1, setup.leads + 1))
        return _View(
            effect, traits, explained, values, seen, direct.Examples(features, targets.clip(-limit, limit), importance)
        )

    def _loss(self, errors: Floats, places: Ints) -> float:
        """The sum of absolute errors, each over its series' naive error."""
        units = self.units[places]
        return float(np.nansum(np.abs(errors), axis=1) @ np.divide(1, units, out=0 * units, where=units > 0))

    def _fit_readouts(self, view: _View, stops: Ints, size: int, start: Floats | None) -> Floats:
        room = stops[self.owners] - self.origins - 1
        targets = np.where(np.arange(self.setup.leads) < room[:, None], view.examples.targets, np.nan)
        examples = replace(view.examples, features=view.examples.features[:, :size], targets=targets)
        return direct.fit_readouts(examples, np.flatnonzero(~np.isnan(targets).all(axis=1)), start, self.jobs)

    def _choose_readouts(self, folds: list[_Fold]) -> tuple[list[int], int, Floats, list[Floats]]:
        """Whether to read the other targets, the ridge, the last fold's readouts, and each fold's forecasts."""
        full = folds[0].view.examples.features.shape[1]
        trials = [self._walk(folds, size) for size in sorted({full - len(self.others) * self.lags, full})]
        better = trials[-1][0] < trials[0][0] * (1 - self._margin(*(fold.held for fold in folds)))
        _, ridge, weights = trials[-1 if better else 0]
        forecasts: list[Floats] = []
        for fold, readouts in zip(folds, weights, strict=True):
            seen, held = fold.view.track, fold.held
            deviations = fold.view.examples.features[held, : len(readouts)] @ readouts
            forecasts.append(seen.baseline[held] + seen.scale[held, None] * deviations)
        return self.others if better else [], ridge, weights[-1], forecasts

    def _walk(self, folds: list[_Fold], size: int) -> tuple[float, int, list[Floats]]:
        """Walk forward through the folds with the first `size` features: the loss, the ridge and the readouts."""
        losses, paths, start, ridge = np.zeros(len(direct.RIDGES)), [], None, len(direct.RIDGES) // 2
        for fold in folds:
            examples, held = (fold.view.examples, fold.held[:: 1 + len(fold.held) * self.setup.leads // 300_000])
            features, targets, scale = (
                examples.features[held, :size],
                examples.targets[held],
                fold.view.track.scale[held],
            )
            for _ in range(self._rounds(2 if start is None else 1)):
                path = self._fit_readouts(fold.view, fold.stops, size, start)
                own = np.array([self._loss((features @ weights - targets) * scale[:, None], held) for weights in path])
                # Of the ridges that the held-out errors cannot tell apart, the largest.
                ridge = int(
                    np.flatnonzero(
                        losses + own <= (losses + own).min() * (1 + self._margin(*(fold.held for fold in folds)) / 4)
                    )[-1]
                )
                start = path[ridge]
            losses += own
            paths.append(path)
        return float(losses[ridge]), ridge, [path[ridge] for path in paths]

    def _margin(self, *places: Ints) -> float:
        """The relative gain that the held-out errors could show by chance."""
        held = np.concatenate(places)
        return 0.3 / np.sqrt(1 + len(np.unique(self.owners[held])) + len(held) / self.setup.leads**0.8)

    def _choose_loops(
        self, folds: list[_Fold], final: _View, forecasts: list[Floats]
    ) -> tuple[Loops | None, float, list[Floats]]:
        """The recursive members, their share of the forecast, and each fold's forecasts with that share."""
        panel, strategy = self.panel, self.setup.strategy
        if strategy == "direct" or (strategy == "auto" and sum(len(fold.held) for fold in folds) < 30):
            return None, 0.0, forecasts
        drawn = recursive.draw(final.track, panel, final.traits.norms, self.setup)
        fitted = [drawn.fitted(fold.view.track, panel, fold.view.traits.norms, fold.stops) for fold in folds]

        def run(loops: Loops, fold: _Fold, most: int) -> tuple[Ints, Floats]:
            some = np.sort(np.random.default_rng(0).permutation(len(fold.held))[: most // len(folds)])
            slots, view = fold.held[some], fold.view
            if not len(some):
                return some, np.zeros((len(loops.readouts[0]), 0, self.setup.leads))
            return some, loops.forecast(view.track, panel, view.traits.norms, self.origins[slots], slots, self.jobs)

        shares = (1.0,) if strategy == "recursive" else (0.0, 0.5, 1.0)
        losses = np.zeros((len(shares), len(recursive.RIDGES)))
        for loops, fold, plain in zip(fitted, folds, forecasts, strict=True):
            some, paths = run(loops, fold, _TRIAL_ORIGINS)
            truth = windows(fold.view.values, self.origins[fold.held[some]], self.setup.leads)
            for place, share in enumerate(shares):
                losses[place] += [
                    self._loss(share * path + (1 - share) * plain[some] - truth, fold.held[some]) for path in paths
                ]
        # A closed loop can fail badly on rows unlike any it has seen, so it has to win clearly.
        losses[1:] *= 1.1 + 2 * self._margin(*(fold.held for fold in folds))
        place, from_last = divmod(int(losses[:, ::-1].argmin()), len(recursive.RIDGES))  # Ties go to a large ridge.
        share, ridge = shares[place], len(recursive.RIDGES) - 1 - from_last
        if not share:
            return None, 0.0, forecasts
        mixed = [np.full(plain.shape, np.nan) for plain in forecasts]
        for loops, fold, plain, mix in zip(fitted, folds, forecasts, mixed, strict=True):
            some, paths = run(loops.with_ridge(ridge), fold, _LOOP_ORIGINS)
            mix[some] = share * paths[0] + (1 - share) * plain[some]
        return (drawn.fitted(final.track, panel, final.traits.norms, panel.ends).with_ridge(ridge), share, mixed)

    def _score(self, folds: list[_Fold], forecasts: list[Floats]) -> tuple[Intervals, HeldOut]:
        panel, calendar, leads = self.panel, self.setup.calendar, self.setup.leads
        errors, paths = [], []
        for fold, path in zip(folds, forecasts, strict=True):
            view, origins = fold.view, self.origins[fold.held]
            spread = Doubt.at(self.origins, view.track, view.values, panel).spread(leads)[fold.held]
            errors.append(np.abs(path - windows(view.values, origins, leads)) / spread)
            paths.append(path + windows(view.explained, origins, leads))
        held = np.concatenate([fold.held for fold in folds])
        origins, owners = self.origins[held], self.owners[held]
        cycle = calendar.cycle if calendar.rows_per_day > 1 else 1
        phases = windows(calendar.cycle_phases(panel.ticks) % cycle, origins, leads)
        rows = int((panel.ends - folds[0].stops).sum())
        intervals = calibrate(np.concatenate(errors), phases, cycle, len(np.unique(owners)), min(rows, len(held) * 3))
        return intervals, HeldOut(origins, self.transforms[owners].restored(np.concatenate(paths)))
