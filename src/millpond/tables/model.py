"""The models of all targets of a table: fitting them, and forecasting any horizon with intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.engine.record import rows_of
from millpond.errors import DivergenceError
from millpond.runtime import cluster, progress
from millpond.runtime.threads import blas_threads, in_threads
from millpond.storage.tree import storable
from millpond.tables.intervals import Doubt
from millpond.tables.panel import Panel, batches, windows
from millpond.tables.scaling import Traits, choose_transforms, naive_errors
from millpond.tables.scores import scores, seasonal_naive
from millpond.tables.setup import Setup
from millpond.tables.target import BATCH_ROWS, TargetModel
from millpond.tables.trial import Trial
from millpond.tables.validation import fit_target

MOST_ROWS = 200_000  # To train on.


@storable
@dataclass(frozen=True, eq=False)
class TableModel:
    setup: Setup
    targets: list[TargetModel]
    traits: list[Traits]  # For each target, of the series that it was fitted on.
    held_out: list[dict[str, float]]

    def traits_of(self, panel: Panel, jobs: int) -> list[Traits]:
        """A fitted series keeps its traits, unless its values have left their range. Others are measured."""
        found = []
        for target, fitted in zip(self.targets, self.traits, strict=True):
            count = len(fitted.floor)
            places = np.minimum(panel.series, count - 1)
            least = np.fmin.reduceat(panel.targets[:, target.column], panel.starts)
            limit = np.where(fitted.floor > 0, fitted.floor, fitted.lowest)[places]
            if len(new := np.flatnonzero((panel.series >= count) | (least < limit))):
                some = panel.only(target.column).excerpt(panel.starts[new], panel.ends[new])
                with blas_threads(1):
                    measured = target.measure(some, self.setup, jobs)
                fitted, places[new] = Traits.joined([fitted, measured]), count + np.arange(len(new))
            found.append(fitted[places])
        return found

    def forecast(
        self, panel: Panel, traits: list[Traits], origins: Ints, horizon: int, levels: Sequence[float], jobs: int
    ) -> Floats:
        """(targets, 1 + 2 levels, origins, horizon): the forecast, then each level's lower and upper bound.

        `origins` rise, and each series needs room for the horizon.
        """
        result = np.empty((len(self.targets), 1 + 2 * len(levels), len(origins), horizon))
        owners = panel.owner(origins)
        starts = panel.recall(origins + 1, self.setup.memory)
        # Origins of one series share a pass over it, unless their own forecasts must be read back.
        leading = (np.diff(owners, prepend=-1) != 0) | (horizon > self.setup.leads)
        sizes = np.where(leading, origins - starts, np.diff(origins, prepend=0)) + horizon
        with blas_threads(1), progress.stage("Forecasting", len(origins)) as advance:
            for part in batches(sizes, max(BATCH_ROWS, 4 * self.setup.memory)):
                first = leading[part].copy()
                first[0] = True
                group, last = np.cumsum(first) - 1, np.roll(first, -1)
                some = panel.excerpt(starts[part][first], origins[part][last] + 1, horizon + self.setup.leads)
                local = origins[part] + (some.starts - starts[part][first])[group]
                own = [each[owners[part][first]] for each in traits]
                self._forecast(some, own, local, levels, jobs, result[:, :, part])
                advance(len(local))
        if not np.isfinite(result).all():
            raise DivergenceError("The forecast leaves the range of floating-point numbers. Shorten the horizon.")
        return result

    def _forecast(
        self, panel: Panel, traits: list[Traits], origins: Ints, levels: Sequence[float], jobs: int, out: Floats
    ) -> None:
        setup, horizon = self.setup, out.shape[-1]
        phases = windows(setup.calendar.cycle_phases(panel.ticks), origins, horizon)
        own = [each[panel.owner(origins)] for each in traits]
        paths, doubts = np.empty((len(self.targets), len(origins), horizon)), dict[int, Doubt]()
        for done in range(0, horizon, setup.leads):
            steps = min(setup.leads, horizon - done)
            for target, each, path in zip(self.targets, traits, paths, strict=True):
                ahead, doubts[target.column] = target.predict(
                    panel, each, origins, setup, jobs, doubts.get(target.column)
                )
                path[:, done : done + steps] = ahead[:, :steps]
            if done + steps < horizon:  # Past the last readout, the forecast so far serves as history.
                reached = [
                    each.restored(path[:, done : done + steps]).ravel() for each, path in zip(own, paths, strict=True)
                ]
                panel.targets[rows_of(origins + 1, origins + 1 + steps)] = np.column_stack(reached)
                panel = replace(panel, room=panel.room - steps)
                panel = panel.excerpt(panel.recall(panel.ends, setup.memory), panel.ends, panel.room)
                origins = panel.ends - 1
        for target, each, path, doubt, bands in zip(self.targets, own, paths, doubts.values(), out, strict=True):
            spread, bands[0] = doubt.spread(horizon), each.restored(path)
            for place, level in enumerate(levels):
                half = target.intervals.half_widths(spread, doubt.gap, phases, level)
                bands[1 + 2 * place], bands[2 + 2 * place] = each.restored(path - half), each.restored(path + half)


def fit_model(panel: Panel, setup: Setup, jobs: int) -> TableModel:
    count = panel.targets.shape[1]
    sample = panel.sample(MOST_ROWS)
    sample = sample.excerpt(sample.starts, sample.ends, setup.leads)
    inner, cuts = max(1, jobs // count), list(batches(panel.lengths, BATCH_ROWS))

    def fit(column: int) -> tuple[TargetModel, Traits, dict[str, float]]:
        parts = (panel.only(column).excerpt(panel.starts[part], panel.ends[part]) for part in cuts)
        chosen = cluster.in_turn(lambda part, own: choose_transforms(part, setup, own), parts, len(cuts), inner)
        transforms = Traits.joined(chosen)
        advance(0.2)
        model, held = fit_target(Trial(sample, column, transforms[sample.series], setup, inner), advance)
        values, season = sample.targets[:, column], setup.calendar.cycle
        truth = windows(values, held.origins, setup.leads)
        naive = seasonal_naive(values, sample, held.origins, setup.leads, season)
        units = naive_errors(values, sample, season)[sample.owner(held.origins)]
        return (
            model,
            model.measure(panel.only(column), setup, inner, transforms),
            scores(held.forecasts, naive, truth, units),
        )

    with blas_threads(1), progress.stage("Fitting", 1.2 * count) as advance:
        return TableModel(setup, *map(list, zip(*in_threads(fit, range(count), jobs), strict=True)))
