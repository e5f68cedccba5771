"""One target's origins, its folds, and how it looks and scores from them."""

from dataclasses import dataclass, replace

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.tables import direct, effects
from millpond.tables.effects import Effect
from millpond.tables.panel import Panel, windows
from millpond.tables.scaling import Traits, naive_errors
from millpond.tables.setup import Setup
from millpond.tables.target import shape_of
from millpond.tables.tracking import Track, track

_MOST_ORIGINS, _MOST_TARGETS = 80_000, 4_000_000
_MOST_OTHERS = 12


@dataclass(frozen=True, eq=False)
class View:
    """The target with one fit of the known effects taken out, seen from every origin."""

    effect: Effect | None
    traits: Traits
    explained: Floats
    values: Floats
    track: Track
    examples: direct.Examples


@dataclass(frozen=True, eq=False)
class Fold:
    stops: Ints  # Each series is trained on up to here.
    held: Ints  # The places, among all origins, of those that it scores.
    view: View


class Trial:
    """`panel` needs room for the leads, and `transforms` an entry for each of its series."""

    def __init__(self, panel: Panel, column: int, transforms: Traits, setup: Setup, jobs: int) -> None:
        self.panel, self.column, self.transforms, self.setup, self.jobs = panel, column, transforms, setup, jobs
        self.values = transforms.transformed(panel.targets[:, column], panel)
        self.origins = self._choose_origins()
        self.owners = panel.owner(self.origins)
        self.units = naive_errors(self.values, panel, setup.calendar.cycle)[self.owners]
        self.circuit = direct.draw(panel, setup)
        count = panel.targets.shape[1]
        self.others = [other for other in range(count) if other != column and count <= 1 + _MOST_OTHERS]
        self.lags = int(np.clip(len(self.origins) / 15 / max(len(self.others) + panel.past.shape[1], 1), 2, 16))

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

    def cuts(self) -> list[Ints]:
        """Where each fold's training stops in each series, and last the series' ends."""
        panel = self.panel
        ends = np.maximum(panel.last_seen(self.values[:, None])[panel.ends - 1, 0] + 1, panel.starts)
        lengths = ends - panel.starts
        if len(lengths) >= 30:
            return [ends - np.minimum(np.maximum(lengths // 6, self.setup.leads + 2), lengths // 2), panel.ends]
        shares = (0.5, 0.375, 0.25, 0.125) if len(self.origins) < 1500 else (0.4, 0.2)
        return [*(ends - (share * lengths).astype(int) for share in shares), panel.ends]

    def rounds(self, least: int) -> int:
        return least + (len(self.origins) < 3000)

    def _before(self, stops: Ints) -> Floats:
        return np.where(np.arange(len(self.values)) < self.panel.per_row(stops), self.values, np.nan)

    def fit_effect(self, stops: Ints, yearly: bool, span: float, ridge: float | None) -> Effect:
        transformed = replace(self.panel, targets=self.values[:, None])
        some = transformed.excerpt(self.panel.starts, np.maximum(stops, self.panel.starts + 1)).sample(
            effects.MOST_ROWS
        )
        return effects.fit_effect(some.targets[:, 0], some, self.setup, yearly, span, ridge, self.jobs)

    def refit(self, effect: Effect | None, stops: Ints) -> Effect | None:
        return self.fit_effect(stops, effect.yearly, effect.span, effect.ridge) if effect else None

    def explain(self, effect: Effect | None, stops: Ints) -> tuple[Traits, Floats]:
        shape = shape_of(effect, self.panel, self.setup, self.jobs)
        traits = self.transforms.with_effect(self._before(stops), shape, effect, self.panel, self.setup)
        return traits, self.panel.per_row(traits.gain) * shape

    def view(self, effect: Effect | None, stops: Ints) -> View:
        panel, setup, origins = self.panel, self.setup, self.origins
        traits, explained = self.explain(effect, stops)
        values = self.values - explained
        seen = track(values, panel, setup.calendar, origins, setup.leads, self.jobs)
        features = direct.design(self.circuit, seen, panel, setup, origins, self.others, self.lags, self.jobs)
        targets = (windows(values, origins, setup.leads) - seen.baseline) / seen.scale[:, None]
        importance = np.divide(seen.scale, self.units, out=np.ones(len(origins)), where=self.units > 0).clip(1e-9, 5)
        limit = direct.LARGEST_DEVIATION * np.sqrt(np.arange(1, setup.leads + 1))
        return View(
            effect, traits, explained, values, seen, direct.Examples(features, targets.clip(-limit, limit), importance)
        )

    def loss(self, errors: Floats, places: Ints) -> float:
        """The sum of absolute errors, each over its series' naive error."""
        units = self.units[places]
        return float(np.nansum(np.abs(errors), axis=1) @ np.divide(1, units, out=0 * units, where=units > 0))

    def margin(self, *places: Ints) -> float:
        """The relative gain that the held-out errors could show by chance."""
        held = np.concatenate(places)
        return 0.3 / np.sqrt(1 + len(np.unique(self.owners[held])) + len(held) / self.setup.leads**0.8)

    def fit_readouts(self, view: View, stops: Ints, size: int, start: Floats | None) -> Floats:
        room = stops[self.owners] - self.origins - 1
        targets = np.where(np.arange(self.setup.leads) < room[:, None], view.examples.targets, np.nan)
        examples = replace(view.examples, features=view.examples.features[:, :size], targets=targets)
        return direct.fit_readouts(examples, np.flatnonzero(~np.isnan(targets).all(axis=1)), start, self.jobs)
