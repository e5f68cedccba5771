"""The fitted model of one target column, shared by all series."""

from dataclasses import dataclass

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.network import Circuit
from millpond.runtime import cluster
from millpond.storage.tree import storable
from millpond.tables import direct
from millpond.tables.effects import Effect
from millpond.tables.intervals import Doubt, Intervals
from millpond.tables.panel import Panel, batches, windows
from millpond.tables.recursive import Loops
from millpond.tables.scaling import Traits, choose_transforms
from millpond.tables.setup import Setup
from millpond.tables.tracking import track

BATCH_ROWS = 200_000


@storable
@dataclass(frozen=True, eq=False)
class TargetModel:
    column: int
    effect: Effect | None
    circuit: Circuit
    others: list[int]  # The other targets that the readouts see.
    lags: int  # Of those, and of past covariates.
    readouts: Floats  # (features, leads)
    loops: Loops | None
    recursive_share: float
    intervals: Intervals

    def measure(self, panel: Panel, setup: Setup, jobs: int, transforms: Traits | None = None) -> Traits:
        """The traits of the series, from all rows of a panel that holds this target alone."""

        def of_batch(batch: tuple[Panel, Traits | None], jobs: int) -> Traits:
            some, traits = batch
            traits = traits or choose_transforms(some, setup, jobs)
            values = traits.transformed(some.targets[:, 0], some)
            return traits.with_effect(values, shape_of(self.effect, some, setup, jobs), self.effect, some, setup)

        parts = list(batches(panel.lengths, BATCH_ROWS))
        pairs = (
            (panel.excerpt(panel.starts[part], panel.ends[part]), transforms and transforms[part]) for part in parts
        )
        return Traits.joined(cluster.in_turn(of_batch, pairs, len(parts), jobs))

    def predict(
        self, panel: Panel, traits: Traits, origins: Ints, setup: Setup, jobs: int, first: Doubt | None = None
    ) -> tuple[Floats, Doubt]:
        """The transformed values that follow each origin, (origins, leads).

        If the history ends in earlier forecasts, `first` is their doubt: the scale must not feed on itself.
        """
        explained = panel.per_row(traits.gain) * shape_of(self.effect, panel, setup, jobs)
        values = traits.transformed(panel.targets[:, self.column], panel) - explained
        seen = track(values, panel, setup.calendar, origins, setup.leads, jobs)
        features = direct.design(self.circuit, seen, panel, setup, origins, self.others, self.lags, jobs)
        scale = np.minimum(seen.scale, first.scale) if first else seen.scale
        path = seen.baseline + scale[:, None] * (features @ self.readouts)
        if self.loops and (not first or setup.strategy == "recursive"):  # Their stability is known this far only.
            looped = self.loops.forecast(seen, panel, traits.norms, origins, np.arange(len(origins)), jobs)[0]
            path += self.recursive_share * (looped - path)
        return path + windows(explained, origins, setup.leads), first or Doubt.at(origins, seen, values, panel)


def shape_of(effect: Effect | None, panel: Panel, setup: Setup, jobs: int) -> Floats:
    return effect.shape(panel, setup, jobs) if effect else np.zeros(len(panel.ticks))
