"""A circuit with its readout."""

from dataclasses import dataclass

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.options import check_count
from millpond.descriptions.recipe import Recipe
from millpond.engine import runs
from millpond.engine.record import Record, rows_of
from millpond.network import Circuit, require_numbers
from millpond.storage.tree import storable


@storable
@dataclass(frozen=True, eq=False)
class Trained:
    circuit: Circuit
    weights: Floats  # Of shape `circuit.readout_shape`.
    recipe: Recipe  # With nothing left open.
    starter: Floats | None = None  # The readout for the first `starter_steps` steps from a zero state.
    starter_steps: int = 0

    def __post_init__(self) -> None:
        check_count("starter_steps", self.starter_steps, 0, 0 if self.starter is None else np.inf)
        for weights in (self.weights, *([] if self.starter is None else [self.starter])):
            require_numbers(weights, self.circuit.readout_shape, "readout")

    def simulate(self, record: Record, jobs: int = 1) -> Floats:
        """The outputs for each row, from a cold start at each sequence and from the given columns alone."""
        if self.starter is None:
            return runs.simulate(self.circuit, self.weights[None], record, jobs)[0]
        starts, stops = record.bounds[:-1], record.bounds[1:]
        handovers = np.minimum(starts + self.starter_steps, stops)
        head, states = record.excerpt(starts, handovers), self.circuit.rest(len(starts))
        early = runs.simulate(self.circuit, self.starter[None], head, jobs, final=states)[0]
        tail, last = record.excerpt(handovers, stops), early[head.bounds[1:] - 1]
        outputs = np.empty((len(record), early.shape[1]))
        outputs[rows_of(starts, handovers)] = early
        outputs[rows_of(handovers, stops)] = runs.simulate(
            self.circuit, self.weights[None], tail, jobs, initial=states, last=last
        )[0]
        return outputs
