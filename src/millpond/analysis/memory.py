"""Short-term memory capacity (Jaeger 2001)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from millpond.analysis.driving import ESTIMATORS, members_of
from millpond.arrays import Floats
from millpond.descriptions.options import check_count, check_kind, check_number
from millpond.descriptions.reservoirs import ARCHITECTURES
from millpond.engine import runs
from millpond.engine.record import Record
from millpond.estimators.base import draw_seed
from millpond.estimators.transformer import ReservoirTransformer
from millpond.network import NOWHERE, Circuit, Wiring
from millpond.runtime.memory import require_memory
from millpond.runtime.threads import count_jobs, solver_threads
from millpond.training.ridge import solve
from millpond.training.rows import Regression, after_washout

_LEAST_ROWS = 5000
_ROWS_PER_UNIT = 10
_LEAST_WASHOUT = 200
_CHANCE = 4.0  # Standard errors within which a correlation counts as none.


@dataclass(frozen=True, eq=False)
class MemoryCapacity:
    total: float  # The sum of `by_delay`, times the duration of a step.
    delays: Floats  # From one step up, in units of time.
    by_delay: Floats  # The squared correlation between the delayed input and its reconstruction.

    def __float__(self) -> float:
        return self.total


def memory_capacity(
    model: Any,
    *,
    delays: int | None = None,
    steps: int | None = None,
    ridge: float = 1e-16,
    channel: int = 0,
    dt: float = 1.0,
    random_state: Any = 0,
) -> MemoryCapacity:
    """How much of a white-noise input's past a linear readout recovers from the states, on held-out rows.

    `model` is an architecture, drawn from `random_state`, or a fitted estimator, whose first network is used. Noise,
    uniform on [-1, 1] after normalisation, drives the input `channel`; the other inputs are zero. `delays` defaults
    to twice the units. `steps` rows train the readout and as many score it.
    """
    seed, step_time = draw_seed(random_state), check_number("dt", dt, above=True)
    if isinstance(check_kind("model", model, *ESTIMATORS, *ARCHITECTURES), ARCHITECTURES):
        model = ReservoirTransformer(model, normalize=None, random_state=seed).fit(np.zeros((2, 1)))
    network = members_of(model)[0].circuit.networks[0]
    network = replace(network, shown=network.shown[network.shown >= network.inputs], products=network.products[:0])
    delays = check_count("delays", 2 * network.units if delays is None else delays)
    steps = check_count("steps", max(_LEAST_ROWS, _ROWS_PER_UNIT * network.units) if steps is None else steps, 100)
    ridge, washout, jobs = check_number("ridge", ridge), max(delays, _LEAST_WASHOUT), count_jobs(model.n_jobs)
    require_memory(32.0 * (washout + steps) * delays, f"Recalling {delays:,} delays", "Give fewer delays or steps.")
    driven = np.arange(network.inputs) == check_count("channel", channel, 0, network.inputs - 1)
    wiring = replace(
        Wiring.direct(1, delays), columns=np.where(driven, 0, NOWHERE)[None], roles=np.zeros(network.inputs, int)
    )
    circuit = Circuit((network,), wiring, np.zeros(1 + delays), np.ones(1 + delays))
    training, test = (
        Record.of([noise[delays:, None]], [sliding_window_view(noise[:-1], delays)[:, ::-1]])
        for noise in np.random.default_rng(seed).uniform(-1, 1, (2, delays + washout + steps))
    )
    statistics = Regression(circuit, training, after_washout(training, washout)).statistics(jobs)[0][0]
    with solver_threads(network.features, jobs):
        weights = solve(statistics, ridge)
    recalled = runs.open_loop(circuit, weights[None, None], test, jobs)[0]
    recalled, true = (rows[washout:] - rows[washout:].mean(axis=0) for rows in (recalled, test.targets))
    norms = np.linalg.norm(recalled, axis=0) * np.linalg.norm(true, axis=0)
    correlations = np.einsum("ij,ij->j", recalled, true) / np.maximum(norms, np.finfo(float).tiny)
    by_delay = np.where(correlations > _CHANCE / np.sqrt(steps), np.minimum(correlations, 1) ** 2, 0.0)
    step_time *= getattr(model, "stride", 1)
    return MemoryCapacity(float(by_delay.sum()) * step_time, np.arange(1.0, delays + 1) * step_time, by_delay)
