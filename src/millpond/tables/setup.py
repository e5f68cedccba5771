"""What all parts of a table's model share, and the reservoirs that they draw."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.descriptions.options import is_auto, rewritten
from millpond.descriptions.readout import Readout
from millpond.descriptions.recipe import Recipe
from millpond.descriptions.reservoirs import Deep, Reservoir, Wide
from millpond.drawing.lowering import draw_network
from millpond.engine.record import Record
from millpond.network import DATA, FEEDBACK, NOWHERE, Circuit, Wiring
from millpond.storage.tree import storable
from millpond.tables.calendar import Calendar
from millpond.tables.tracking import CYCLES, WINDOW
from millpond.training.fitting import require_room


@storable
@dataclass(frozen=True, eq=False)
class Setup:
    calendar: Calendar
    leads: int  # How many rows ahead the readouts reach.
    reservoir: Any  # An architecture, or False for none.
    strategy: str
    seed: int

    @property
    def memory(self) -> int:
        """How many rows of history a forecast reads."""
        return max(3 * WINDOW, 12 * self.leads, CYCLES * max(self.calendar.seasons, default=0))

    def circuit(self, stream: int, given: int, leaks: tuple[float, ...], *, fed: bool = False, **usual: Any) -> Circuit:
        """A reservoir per leak rate, side by side. `usual` fills the options that the user left at "auto"."""

        def filled(leak: float) -> Any:
            def choose(path: str, value: Any) -> Any:
                if isinstance(value, Deep | Wide):
                    return type(value)(value.members())
                return {**usual, "leak_rate": leak}.get(path.rpartition("__")[2], value) if is_auto(value) else value

            # One unit that nothing excites stands for no reservoir.
            return rewritten(self.reservoir or Reservoir(1, input_scaling=0, bias_scaling=0), choose)

        architecture = Wide([*map(filled, leaks)])
        require_room(Recipe(architecture))
        roles = np.array([DATA] * given + [FEEDBACK] * fed)
        network = draw_network(architecture, Readout(), roles, (self.seed, stream), lambda: np.eye(len(roles)))
        wiring = Wiring(given, np.arange(len(roles))[None], roles, np.zeros((1, 1), int), np.array([NOWHERE]))
        return Circuit((network,), wiring, np.zeros(given + 1), np.ones(given + 1))


def record_of(given: Floats, bounds: Ints) -> Record:
    nothing = np.zeros((len(given), 0))
    return Record(given, nothing, nothing, bounds)
