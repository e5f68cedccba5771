"""Which of a forecaster's readouts run freely without blowing up, judged with none of the owners' rows.

A readout with a small ridge holds only near the data, and a made-up state is far from it. So the runs go from the
largest ridge down, each starting where the last sound one ended, which is ever nearer to the data.
"""

import numpy as np

from millpond.arrays import Floats
from millpond.engine import runs
from millpond.estimators.dynamics import Dynamics

_STEPS, _LEAST_STEPS = 10_000, 500
_SLACK = 0.25  # Of the data's range.


def stay_in_range(model: Dynamics, readouts: Floats) -> list[bool]:
    """For each of the first member's readouts, by falling ridge. Covariates are held at their means."""
    circuit, states, last = model.members[0].circuit, model.origins.states[0], model.origins.last
    steps = max(_STEPS // circuit.wiring.lanes, _LEAST_STEPS)  # Many patches visit as many states sooner.
    given = np.tile(circuit.shift[: circuit.wiring.n_given], (steps, 1))
    slack = np.where(model.reach < 1e300, _SLACK * model.spread, model.reach)  # A differenced level may go anywhere.
    verdicts = []
    for readout in readouts:
        tape = np.repeat(last[:, None], 1 + steps, axis=1)
        ends = runs.closed_loop(circuit, readout[None], states, tape, given, np.arange(1))
        verdicts.append(bool(((tape >= model.bounds[0] - slack) & (tape <= model.bounds[1] + slack)).all()))
        if verdicts[-1]:
            states, last = ends, tape[:, -1]
    return verdicts
