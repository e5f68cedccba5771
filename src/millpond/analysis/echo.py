"""The echo state property: whether, under a given input, the state forgets where it started."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from millpond.analysis.driving import ESTIMATORS, Driven, members_of, showing_states
from millpond.arrays import Floats
from millpond.descriptions.options import check_count, check_kind, check_number
from millpond.engine import runs
from millpond.engine.record import Record
from millpond.estimators.base import draw_seed
from millpond.network import Circuit

_BLOCK_ROWS = 128
_PATIENCE = 4  # A trial cut off by the end of the data has failed once it is this many times as long as any other.


@dataclass(frozen=True, eq=False)
class EchoStateResult:
    holds: bool
    forgetting_time: float  # Of the slowest trial; infinite if the property does not hold.
    distances: Floats  # The largest difference between the runs' states after each step of that trial.

    def __bool__(self) -> bool:
        return self.holds


def echo_state_test(
    model: Any,
    data: Any,
    X: Any = None,
    *,
    parameters: Any = None,
    dt: float = 1.0,
    starts: int = 4,
    tolerance: float = 1e-8,
    random_state: Any = 0,
) -> EchoStateResult:
    """Drive `starts` random states with the same data, and see whether they meet to within `tolerance`.

    Whenever they have met, a new trial begins, so that all of the data is tested. `data`, `X` and `parameters` are
    what `predict` takes. Every network of an ensemble is tested.
    """
    members = members_of(check_kind("model", model, *ESTIMATORS))
    step_time = check_number("dt", dt, above=True) * getattr(model, "stride", 1)
    starts, tolerance = check_count("starts", starts, 2, 1000), check_number("tolerance", tolerance, above=True)
    rng, results = np.random.default_rng(draw_seed(random_state)), []
    for member in members:
        record, circuit = Driven.of(model, member, data, X, parameters).record, showing_states(member.circuit)
        spans = zip(record.bounds[:-1], record.bounds[1:], strict=True)
        trials = [trial for span in spans for trial in _trials(circuit, record, *span, starts, tolerance, rng)]
        met = max((trial for trial in trials if trial[-1] <= tolerance), key=len, default=np.zeros(0))
        longest = max(trials, key=len)
        holds = len(longest) <= _PATIENCE * len(met)
        results.append(EchoStateResult(holds, len(met) * step_time if holds else math.inf, met if holds else longest))
    return max(results, key=lambda result: result.forgetting_time)


def _trials(
    circuit: Circuit, record: Record, first: int, end: int, starts: int, tolerance: float, rng: np.random.Generator
) -> list[Floats]:
    """The distances in each trial on one sequence. Only the last may end above the tolerance."""
    trials: list[list[Floats]] = []
    states, met, size = circuit.rest(starts), True, max(1, min(_BLOCK_ROWS, 4 * runs.block_rows(circuit) // starts))
    for start in range(first, end, size):
        if met:
            states[:] = rng.uniform(-1, 1, states.shape)
            trials.append([])
        block = record.excerpt(np.full(starts, start), np.full(starts, min(start + size, end)))
        trace = runs.features(circuit, block, initial=states.copy(), final=states)
        with np.errstate(all="ignore"):
            spread = np.ptp(trace.reshape(len(trace), starts, -1, circuit.units), axis=1).max(axis=(0, 2))
            # States that grow without bound also come to agree, once their differences are lost in rounding.
            distances = np.where(np.abs(states).max() * np.finfo(float).eps < 1, spread, np.inf)
        close = np.flatnonzero(distances <= tolerance)
        met = bool(len(close))
        trials[-1].append(distances[: close[0] + 1] if met else distances)
    return [np.concatenate(parts) for parts in trials]
