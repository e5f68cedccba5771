"""Teaching online readouts one sample at a time, in place."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from millpond.arrays import Ints
from millpond.engine.stepper import Stepper
from millpond.kernels.addresses import address_table, entry_point
from millpond.kernels.learning import MEMBER, TUTOR, learn_step
from millpond.kernels.loop import FINISHED
from millpond.kernels.objects import ANY_OBJECT
from millpond.kernels.stepping import SHARED
from millpond.network import Circuit
from millpond.training.rules import Work


class Tutor:
    """Steps an ensemble without output activations, and changes each member's `Work`.

    Each member is fed its `stepper.latest`: the last target or, under `force`, its own output. Learning starts once
    `stepper.steps` reaches the `washout`. A sample leaves out the last `parameters` given columns, which stay as they
    are in `stepper.row`, and its target leaves out the last outputs, which are the changes of those at `levels`.
    """

    def __init__(
        self,
        circuits: Sequence[Circuit],
        works: Sequence[Work],
        *,
        force: bool,
        washout: int = 0,
        parameters: int = 0,
        levels: Sequence[int] | Ints = (),
    ) -> None:
        wiring, dtype, self.works = circuits[0].wiring, circuits[0].dtype, works
        outputs, levels = wiring.n_outputs, np.array(levels, np.int64)
        if not np.isin(levels, range(outputs - len(levels))).all():
            raise ValueError("The networks do not fit the samples.")
        blanks = [np.zeros((1, *circuit.readout_shape)) for circuit in circuits]
        self.stepper = stepper = Stepper(circuits, blanks, np.arange(wiring.n_given - parameters))
        self.last = np.zeros(outputs)  # The latest target.
        self.extremes = np.repeat([[np.inf], [-np.inf]], outputs, axis=1)  # The lowest and highest targets.
        options = np.array([washout, force, not any(c.wiring.feeds_back for c in circuits), len(works)], np.int64)
        self._arrays: list[Any] = [options, levels, np.zeros(outputs), self.last, np.zeros(1), self.extremes]
        self._arrays += list(np.zeros((2, 1, outputs)))
        for work, runner in zip(works, stepper.runners, strict=True):
            self._arrays += [*work, runner.features[None]]
        own = address_table(self._arrays, TUTOR + MEMBER * len(works), dtype)
        self._table = np.vstack([stepper.table[: len(SHARED)], own])
        self._step = stepper.sample_kernel(tentative=True)
        self._learn = entry_point(learn_step, dtype, ANY_OBJECT, ANY_OBJECT)

    def teach(self, given: Any, target: Any, weight: Any) -> bool:
        """Put the members' mean output in `stepper.result`, and then learn the target.

        All but modest values in a float or a vector of float64 are refused, and then nothing has changed.
        """
        stepper, learnt = self.stepper, False
        try:
            status = self._step(stepper.table, given)
            if status == FINISHED or stepper.finish(status, given, stepper.result):
                learnt = self._learn(self._table, target, weight)
        finally:
            if not learnt:
                stepper.rewind()
        return learnt
