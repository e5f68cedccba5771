"""Lyapunov exponents of a forecaster, by carrying an orthonormal frame along its run (Benettin et al. 1980)."""

from dataclasses import replace
from typing import Any

import numpy as np

from millpond.analysis.jets import JetStep, jet
from millpond.arrays import Floats
from millpond.descriptions.options import check_count, check_kind, check_number
from millpond.errors import DivergenceError
from millpond.estimators.forecaster import MAX_HORIZON, ESNForecaster
from millpond.estimators.inputs import read
from millpond.estimators.series import read_future
from millpond.runtime import progress
from millpond.runtime.memory import require_memory
from millpond.runtime.threads import blas_threads, interruptible

_STEPS = 20_000
_LONGEST_TRANSIENT = 1000
_DEFAULT_COUNTS = (3, 32)
_LONGEST_INTERVAL = 32
_SAFE_STRETCH = 10.0  # The logarithm of how unevenly the frame may stretch between factorisations.


def lyapunov_spectrum(
    model: ESNForecaster,
    count: int | None = None,
    *,
    dt: float = 1.0,
    horizon: int | None = None,
    history: Any = None,
    X_history: Any = None,
    X_future: Any = None,
    parameters: Any = None,
    member: int = 0,
) -> Floats:
    """The `count` largest exponents, per unit of time, along a forecast of `horizon` rows.

    `count` defaults to the number of channels, kept between 3 and 32, and `horizon` to 20,000 steps or the length of
    `X_future`. The forecast's options are those of `ESNForecaster.forecast`; of several sequences the last is used.
    `member` picks one network of an ensemble.
    """
    fitted = check_kind("model", model, ESNForecaster)._fitted()
    trained, framing = fitted.members[check_count("member", member, 0, len(fitted.members) - 1)], fitted.framing
    step_time = check_number("dt", dt, above=True) * framing.stride
    origins = model.origins(history=history, X_history=X_history, parameters=parameters)
    state, last = origins.states[member][-1], origins.last[-1]
    size = state.size + last.size
    count = int(min(np.clip(framing.channels, *_DEFAULT_COUNTS), size)) if count is None else count
    count = check_count("count", count, high=size)
    require_memory(64.0 * count * size, f"Following {count:,} directions", "Ask for fewer exponents.")
    if horizon is None:
        horizon = _STEPS * framing.stride if X_future is None else read(X_future, "X_future").lengths[-1]
    steps = check_count("horizon", horizon, framing.stride, MAX_HORIZON) // framing.stride
    future = read_future(fitted, X_future, horizon, len(origins.last))
    fitted.run(replace(origins, fallback=None), future, horizon, 1)  # One that diverges has no attractor to measure.
    given = framing.given(future[-1][: steps * framing.stride], origins.parameters[-1])
    with progress.bar(), blas_threads(1), np.errstate(divide="ignore"):
        rates = _mean_stretches(JetStep(trained.circuit, trained.weights), state, last, given, count)
    return np.sort(rates)[::-1] / step_time


def _mean_stretches(step: JetStep, state: Floats, last: Floats, given: Floats, count: int) -> Floats:
    n_given, steps = given.shape[1], len(given)
    scale = step.circuit.scale[n_given:]  # Lengths should not depend on the data's units.
    states, rows = jet(state[None], count), jet(np.concatenate([given[0], last])[None], count)
    frame = interruptible(np.linalg.qr)(np.random.default_rng(0).normal(size=(state.size + last.size, count)))[0].T
    transient, total, done, interval = min(steps // 10, _LONGEST_TRANSIENT), np.zeros(count), 0, 1
    with progress.stage("Following the attractor", steps) as advance:
        while done < steps:
            progress.checkpoint()
            states[1:, 0] = frame[:, : state.size].reshape(count, *state.shape)
            rows[1:, 0, n_given:] = frame[:, state.size :] * scale
            stop = min(done + interval, transient if done < transient else steps)
            for row in given[done:stop]:
                rows[0, 0, :n_given] = row
                states, rows[..., n_given:] = step(states, rows)
            frame = np.hstack([states[1:].reshape(count, -1), rows[1:, 0, n_given:] / scale])
            if not np.isfinite(frame).all():
                raise DivergenceError(f"The forecast diverged by step {stop}, so it has no Lyapunov exponents.")
            basis, triangle = interruptible(np.linalg.qr)(frame.T)
            frame, stretches = basis.T, np.log(np.abs(triangle.diagonal()))
            if done >= transient:
                total += stretches
            unevenness = max(stretches.max(), 0) - min(stretches.min(), 0)
            interval = int(np.clip(_SAFE_STRETCH * (stop - done) / unevenness, 1, min(2 * interval, _LONGEST_INTERVAL)))
            advance(stop - done)
            done = stop
    return total / (steps - transient)


def kaplan_yorke_dimension(exponents: Any) -> float:
    """The number of directions, interpolated, in which a volume neither grows nor shrinks."""
    values = np.asarray(exponents, float)
    if values.ndim != 1 or not values.size or not (values < np.inf).all():
        raise ValueError("exponents must be a list of Lyapunov exponents, as lyapunov_spectrum returns.")
    values = np.sort(values)[::-1]
    whole = int(np.count_nonzero(np.cumsum(values) >= 0))
    if whole == len(values):
        raise ValueError(
            f"These {whole} exponents sum to {values.sum():.3g}, and the dimension needs enough for a negative sum. "
            "Ask lyapunov_spectrum for a larger count."
        )
    return float(whole - values[:whole].sum() / values[whole])
