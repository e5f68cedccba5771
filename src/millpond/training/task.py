"""A learning problem: the record, how it is wired, and its moments. A recipe turns it into a circuit."""

from dataclasses import dataclass, replace

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.descriptions.options import check_among, check_flag, check_kind, check_number
from millpond.descriptions.readout import Readout
from millpond.descriptions.recipe import Recipe, conventional
from millpond.drawing.lowering import draw_network
from millpond.engine.noise import Noise
from millpond.engine.record import Record
from millpond.kernels.activations import CODES
from millpond.network import FEEDBACK, NOWHERE, PARAMETER, PRECISIONS, Circuit, Wiring, is_identity
from millpond.training.moments import Moments
from millpond.training.rows import Regression

_ROWS_FOR_PCA = 20_000


@dataclass(frozen=True, eq=False)
class Task:
    record: Record
    wiring: Wiring  # Before a recipe adds output feedback or increments.
    moments: Moments  # Of the columns [given | outputs]; they set the normalisation and the size of the noise.
    forecasting: bool = False  # Whether a run may start from true outputs, as opposed to from the inputs alone.
    independent: bool = False  # Whether each lane has a network of its own.
    increment_bases: Ints | None = None  # `Wiring.bases` under Readout(increments=True); each output's own by default.
    scored: Ints | None = None  # The output columns that validation looks at; all that are written by default.
    first_network: int = 0  # Numbers the random streams, so that a patch on its own draws the same network.

    @classmethod
    def mapping(cls, record: Record, moments: Moments | None = None) -> "Task":
        """From the record's given columns to its targets."""
        moments = moments or Moments.of(record.given).beside(Moments.of(record.targets))
        return cls(record, Wiring.direct(record.given.shape[1], record.targets.shape[1]), moments)

    @property
    def scored_columns(self) -> Ints:
        written = np.unique(self.wiring.outputs)
        return written if self.scored is None else np.intersect1d(self.scored, written)

    def patch(self, lane: int) -> "Task":
        """One independent patch, between true neighbours."""
        wiring = replace(
            self.wiring, columns=self.wiring.columns[lane : lane + 1], outputs=self.wiring.outputs[lane : lane + 1]
        )
        return replace(self, wiring=wiring, first_network=lane)

    def circuit(self, recipe: Recipe) -> Circuit:
        """Draw the networks. Any reservoir option still at "auto" takes its conventional value."""
        readout = check_kind("readout", recipe.readout, Readout)
        wiring, activation = self._wired(recipe), readout.activation
        if not callable(activation):
            check_among("The readout's activation", activation, CODES)
        if not is_identity(activation) and (wiring.bases != NOWHERE).any():
            raise ValueError("An output activation cannot be combined with increments or differences.")
        shift, scale = self.moments.normalization(recipe.normalize)
        count = wiring.lanes if self.independent else 1
        architectures = recipe.reservoir if isinstance(recipe.reservoir, list) else [recipe.reservoir] * count
        if len(architectures) != count:
            raise ValueError(
                f"reservoir is a list of {len(architectures)}. A list gives each independent patch its own, and there "
                f"are {count}; for layers, use Deep([...])."
            )
        networks = []
        for lane, architecture in enumerate(architectures):

            def covariance(columns: Ints = wiring.columns[lane]) -> Floats:
                every = slice(None, None, 1 + len(self.record) // _ROWS_FOR_PCA)
                rows = np.hstack([self.record.given[every], self.record.fed[every]])[:, columns] / scale[columns]
                return np.atleast_2d(np.cov(rows * (columns != NOWHERE), rowvar=False, bias=True))

            seed = (recipe.random_state, self.first_network + lane)
            networks.append(
                draw_network(conventional(architecture, len(wiring.roles)), readout, wiring.roles, seed, covariance)
            )
        dtype = recipe.dtype if isinstance(recipe.dtype, str) else np.dtype(recipe.dtype).name
        return Circuit(tuple(networks), wiring, shift, scale, activation, check_among("dtype", dtype, PRECISIONS))

    def _wired(self, recipe: Recipe) -> Wiring:
        wiring, outputs = self.wiring, np.arange(self.wiring.n_outputs)
        if check_flag("feedback", recipe.feedback):
            columns = np.hstack([wiring.columns, wiring.n_given + outputs[None]])
            wiring = replace(
                wiring, columns=columns, roles=np.concatenate([wiring.roles, np.full(len(outputs), FEEDBACK)])
            )
        if check_flag("increments", recipe.readout.increments):
            wiring = replace(wiring, bases=outputs if self.increment_bases is None else self.increment_bases)
        return wiring

    def regression(self, recipe: Recipe, circuit: Circuit, labels: Ints) -> Regression:
        noise, wiring = None, circuit.wiring
        if level := check_number("noise", recipe.noise):
            noisy = np.isin(np.arange(len(circuit.shift)), wiring.columns[:, wiring.roles != PARAMETER])
            noise = Noise(level * self.moments.deviation * noisy, recipe.random_state)
        return Regression(circuit, self.record, labels, check_flag("intercept", recipe.readout.intercept), noise)
