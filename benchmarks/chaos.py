"""The forecasting tasks of skill.py, and their score."""

import itertools
import json
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from millpond.datasets import lorenz
from millpond.errors import DivergenceError

TRAINING, HISTORY, STARTS, SPACING = 10_000, 200, 20, 500
LONGEST, THRESHOLD = 50, 0.4  # Lyapunov times; error over standard deviation.
ROWS_PER_PERIOD = 100  # The default of dysts.
LORENZ_TASKS = ("lorenz", "lorenz-noisy", "lorenz-500")


class Task(NamedTuple):
    train: np.ndarray
    test: np.ndarray  # The clean rows after `train`.
    observed: np.ndarray  # The same rows as a model sees them.
    dt: float
    lyapunov: float


def horizon(dt, lyapunov):
    return int(np.ceil(LONGEST / (dt * lyapunov)))


def total_rows(dt, lyapunov):
    return TRAINING + STARTS * SPACING + horizon(dt, lyapunov)


def load_task(name, seed, folder):
    """The seed draws the Lorenz trajectory and its noise. A dysts system has one trajectory."""
    if name in LORENZ_TASKS:
        clean = seen = lorenz(total_rows(0.02, 0.906), random_state=seed)
        if name == "lorenz-noisy":
            seen = clean + 0.01 * clean.std(0) * np.random.default_rng([seed, 1]).normal(size=clean.shape)
        first = TRAINING - 500 if name == "lorenz-500" else 0
        return Task(seen[first:TRAINING], clean[TRAINING:], seen[TRAINING:], 0.02, 0.906)
    with np.load(Path(folder, "dysts", f"{name}.npz")) as saved:
        return Task(saved["train"], saved["test"], saved["test"], float(saved["dt"]), float(saved["lyapunov"]))


def valid_times(task, forecast):
    """Lyapunov times for each start. `forecast(histories, steps)` gives (starts, steps, channels)."""
    steps, starts = horizon(task.dt, task.lyapunov), HISTORY + SPACING * np.arange(STARTS)
    predicted = forecast(np.array([task.observed[at - HISTORY : at] for at in starts]), steps)
    truth = np.array([task.test[at : at + steps] for at in starts])
    with np.errstate(all="ignore"):
        errors = np.sqrt(np.mean(((predicted - truth) / task.test.std(0)) ** 2, axis=2))
    return np.logical_and.accumulate(errors < THRESHOLD, axis=1).sum(axis=1) * task.dt * task.lyapunov


def forecast_each(model, histories, steps, **options):
    """millpond's forecasts. A run that diverges is scored on its earlier rows, as the peers' are."""
    forecasts = np.full((len(histories), steps, *histories[0].shape[1:]), np.nan)
    for history, rows in zip(histories, forecasts, strict=True):
        reach = steps
        while reach:
            try:
                rows[:reach] = model.forecast(reach, history=history, **options)
                break
            except DivergenceError:
                reach = reach * 9 // 10
    return forecasts


def dysts_names(folder, count=10):
    """The first `count` chaotic systems in a fixed shuffle of dysts. Their series are kept in `folder`."""
    index = Path(folder, "dysts", "order.json")
    if not index.exists() or len(json.loads(index.read_text())) < count:
        index.parent.mkdir(parents=True, exist_ok=True)
        names = []
        for name, arrays in itertools.islice(chaotic_systems(), count):
            np.savez(index.with_name(f"{name}.npz"), **arrays)
            names.append(name)
        index.write_text(json.dumps(names))
    return json.loads(index.read_text())[:count]


def chaotic_systems():
    """Bounded, autonomous, undelayed flows other than Lorenz's, whose errors grow by e within four periods.

    The exponent is measured on the series itself, as those listed by dysts can be out by a factor of two.
    """
    from dysts import flows
    from dysts.base import DATAPATH_CONTINUOUS

    catalogue = json.loads(Path(DATAPATH_CONTINUOUS).read_text())
    for name in map(str, np.random.default_rng(0).permutation(sorted(catalogue))):
        if "Lorenz" in name or any(map(catalogue[name].get, ("delay", "nonautonomous", "unbounded_indices"))):
            continue
        system = getattr(flows, name)()
        if not numba.extending.is_jitted(system._rhs):  # Too slow to integrate.
            continue
        dt = system.period / ROWS_PER_PERIOD
        slowest = 1 / (4 * system.period)
        substeps = max(4, int(np.ceil(dt / system.dt)))
        rows, growth = integrate(system, dt / substeps, substeps, 2 * TRAINING + total_rows(dt, slowest))
        rows, lyapunov = rows[2 * TRAINING :], growth[2 * TRAINING :].mean() / dt
        if np.isfinite(rows).all() and lyapunov >= slowest:
            yield name, {"train": rows[:TRAINING], "test": rows[TRAINING:], "dt": dt, "lyapunov": lyapunov}


def integrate(system, step, substeps, count):
    """RK4 rows, and the log growth over each row of the gap to a close neighbour (Benettin's method)."""
    equations, constants, size = system._rhs, tuple(system.param_list), len(system.ic)

    @numba.njit
    def slope(x):
        return np.array(equations(*to_fixed_tuple(x, size), 0.0, *constants))

    @numba.njit
    def advance(x):
        for _ in range(substeps):
            a = slope(x)
            b = slope(x + step / 2 * a)
            c = slope(x + step / 2 * b)
            x = x + step / 6 * (a + 2 * b + 2 * c + slope(x + step * c))
        return x

    state, gap = np.array(system.ic, float), np.full(size, 1e-8 / size**0.5)
    rows, growth = np.empty((count, size)), np.empty(count)
    with np.errstate(all="ignore"):
        for row in range(count):
            rows[row] = advance(state)
            state, gap = rows[row], advance(state + gap) - rows[row]
            growth[row] = np.sqrt(gap @ gap) / 1e-8
            gap /= growth[row]
        return rows, np.log(growth)
