"""Standard benchmark series, as `(time, channels)` arrays in their own units.

Each starts from a random state, runs until that start is forgotten, and then records `steps` rows that
lie `dt` time units apart. With the same `random_state`, a longer series continues a shorter one.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from millpond.descriptions.options import check_count, check_number
from millpond.kernels.compiling import compiled
from millpond.runtime import progress
from millpond.runtime.memory import require_memory

__all__ = ["kuramoto_sivashinsky", "lorenz", "lorenz96", "mackey_glass", "narma", "rossler"]

Seed = int | np.random.Generator | None

_LORENZ, _ROSSLER, _LORENZ96 = range(3)
_MOST_CHANNELS = 10**5
_LONGEST_DELAY = 10**4
_COST_PER_CALL = 500_000  # Values integrated between two looks at Ctrl-C: some tens of milliseconds.


def lorenz(
    steps: int,
    dt: float = 0.02,
    *,
    rho: float = 28.0,
    sigma: float = 10.0,
    beta: float = 8 / 3,
    random_state: Seed = 0,
) -> np.ndarray:
    """Lorenz-63: x' = σ(y − x), y' = x(ρ − z) − y, z' = xy − βz.

    With the default constants, the largest Lyapunov exponent is 0.906.
    """
    start = np.array([1.0, 1.0, 20.0]) + np.random.default_rng(random_state).normal(size=3)
    return _flow(_LORENZ, start, steps, dt, 0.005, 50.0, sigma=sigma, rho=rho, beta=beta)


def rossler(
    steps: int, dt: float = 0.1, *, a: float = 0.2, b: float = 0.2, c: float = 5.7, random_state: Seed = 0
) -> np.ndarray:
    """Rössler: x' = −y − z, y' = x + ay, z' = b + z(x − c).

    With the default constants, the largest Lyapunov exponent is 0.071.
    """
    start = np.array([-5.0, 0.0, 0.0]) + np.random.default_rng(random_state).uniform(size=3)
    return _flow(_ROSSLER, start, steps, dt, 0.01, 500.0, a=a, b=b, c=c)


def lorenz96(
    steps: int, dt: float = 0.05, *, sites: int = 40, forcing: float = 8.0, random_state: Seed = 0
) -> np.ndarray:
    """Lorenz-96 on a ring: x[i]' = (x[i+1] − x[i−2]) x[i−1] − x[i] + forcing. One channel a site."""
    start = np.random.default_rng(random_state).normal(size=check_count("sites", sites, 4, _MOST_CHANNELS))
    return _flow(_LORENZ96, start, steps, dt, 0.005, 50.0, forcing=forcing)


def mackey_glass(
    steps: int,
    dt: float = 1.0,
    *,
    tau: float = 17.0,
    beta: float = 0.2,
    gamma: float = 0.1,
    power: float = 10.0,
    random_state: Seed = 0,
) -> np.ndarray:
    """Mackey–Glass: x' = βd / (1 + d^power) − γx, where d = x(t − τ). One channel.

    The integration step is at most 0.1, and τ need not be a multiple of it.
    """
    _check_size(steps, 1)
    tau = check_number("tau", tau, 0.01, _LONGEST_DELAY)
    constants = [check_number(*pair, above=True) for pair in (("beta", beta), ("gamma", gamma), ("power", power))]
    substeps = _substeps(dt, min(0.1, tau / 2))
    step = dt / substeps
    start = np.random.default_rng(random_state).uniform(0.5, 1.3)
    rows, skipped = np.empty((steps, 1)), math.ceil(max(1000.0, 50 * tau) / step)
    past, rises = np.full(int(tau / step) + 3, start), np.zeros(int(tau / step) + 3)
    arguments = (past, rises, tau / step, *constants, step, substeps, skipped, rows)
    _in_pieces(_integrate_delay, skipped + steps * substeps, 1, *arguments)
    return _refuse_divergence(rows, "use constants nearer the defaults")


def narma(steps: int, order: int = 10, *, random_state: Seed = 0) -> tuple[np.ndarray, np.ndarray]:
    """Inputs u, uniform on [0, 0.5], and outputs y of the NARMA task, with one channel each.

        y[t] = 0.3 y[t−1] + 0.5 y[t−1] mean(y[t−order], …, y[t−1]) + 1.5 u[t−order+1] u[t] + 0.1

    Order 10 is the usual NARMA-10, which now and then runs off to infinity. Here the rare input that would
    take y above 1 is halved until it does not, so the equation holds on every row and y stays bounded.
    """
    _check_size(steps, 2)
    order = check_count("order", order, high=_LONGEST_DELAY)
    inputs = np.random.default_rng(random_state).uniform(0.0, 0.5, 20 * order + steps)
    outputs = np.zeros_like(inputs)
    _in_pieces(_iterate_narma, len(inputs), 1 + order // 20, order, inputs, outputs)
    return inputs[-steps:, None], outputs[-steps:, None]


def kuramoto_sivashinsky(
    steps: int, length: float = 22.0, points: int = 64, dt: float = 0.25, *, random_state: Seed = 0
) -> np.ndarray:
    """Kuramoto–Sivashinsky on a periodic domain: u_t = −u u_x − u_xx − u_xxxx. One channel a grid point.

    The scheme is Fourier in space and ETDRK4 in time (Kassam & Trefethen 2005), with steps of at most 0.25.
    """
    _check_size(steps, check_count("points", points, 4, _MOST_CHANNELS))
    if points < check_number("length", length, above=True) / 2:
        raise ValueError(f"points={points} cannot resolve length={length}; use {math.ceil(length)} or more.")
    substeps = _substeps(dt, 0.25)
    step = dt / substeps
    wavenumbers = 2 * np.pi * np.fft.rfftfreq(points, length / points)
    whole, half, midpoint, first, middle, last = _etdrk4_weights(wavenumbers**2 - wavenumbers**4, step)
    advection = -0.5j * wavenumbers
    if points % 2 == 0:
        advection[-1] = 0  # The Nyquist mode has no derivative on the grid.
    midpoint, first, middle, last = (advection * weight for weight in (midpoint, first, middle, last))

    # A real transform has no imaginary part of the field, which would grow from rounding until it overflows.
    def squared(spectrum: np.ndarray) -> np.ndarray:
        return np.fft.rfft(np.fft.irfft(spectrum, points) ** 2)

    spectrum = np.fft.rfft(np.random.default_rng(random_state).normal(0.0, 0.5, points))
    spectrum[0] = 0  # The mean is conserved.
    rows = np.empty((steps, points))
    with np.errstate(all="ignore"):
        for row in range(-math.ceil(250 / dt), steps):
            progress.checkpoint()
            for _ in range(substeps):
                decayed, at_start = half * spectrum, squared(spectrum)
                guess = decayed + midpoint * at_start
                at_guess = squared(guess)
                at_middle = squared(decayed + midpoint * at_guess)
                at_end = squared(half * guess + midpoint * (2 * at_middle - at_start))
                spectrum = whole * spectrum + first * at_start + middle * (at_guess + at_middle) + last * at_end
            rows[max(row, 0)] = np.fft.irfft(spectrum, points)
    return _refuse_divergence(rows, "use more points or a smaller dt")


def _etdrk4_weights(growth: np.ndarray, step: float) -> tuple[np.ndarray, ...]:
    """Each weight is a mean over a circle in the complex plane, as its formula cancels badly near zero."""
    z = step * growth[:, None] + np.exp(1j * np.pi * (np.arange(32) + 0.5) / 32)
    formulas = (
        (np.exp(z / 2) - 1) / z,
        (np.exp(z) * (z**2 - 3 * z + 4) - z - 4) / z**3,
        2 * (np.exp(z) * (z - 2) + z + 2) / z**3,
        (np.exp(z) * (4 - z) - z**2 - 3 * z - 4) / z**3,
    )
    return np.exp(step * growth), np.exp(step * growth / 2), *(step * f.mean(axis=1).real for f in formulas)


def _flow(
    system: int,
    start: np.ndarray,
    steps: int,
    dt: float,
    longest: float,
    transient: float,
    **constants: float,
) -> np.ndarray:
    _check_size(steps, len(start))
    values = np.array([check_number(name, value, -math.inf) for name, value in constants.items()])
    substeps = _substeps(dt, longest)
    rows, work = np.empty((steps, len(start))), np.zeros((3, len(start)))
    for part, step, count in ((rows[:1], longest, round(transient / longest)), (rows[1:], dt / substeps, substeps)):
        _in_pieces(_integrate_flow, len(part) * count, len(start), system, values, start, step, count, part, work)
    return _refuse_divergence(rows, "use a smaller dt, or constants nearer the defaults")


@compiled
def _integrate_flow(
    system: int,
    constants: np.ndarray,
    state: np.ndarray,
    step: float,
    substeps: int,
    rows: np.ndarray,
    work: np.ndarray,
    begin: int,
    end: int,
) -> None:
    """Classic Runge–Kutta: advance `state` in place, and record it after every `substeps` steps."""
    x, slope, total, n = work[0], work[1], work[2], len(state)
    for now in range(begin, end):
        row = now // substeps
        for reach, weight in ((0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0)):
            for i in range(n):
                x[i] = state[i] + reach * step * slope[i]
            if system == _LORENZ:
                slope[0] = constants[0] * (x[1] - x[0])
                slope[1] = x[0] * (constants[1] - x[2]) - x[1]
                slope[2] = x[0] * x[1] - constants[2] * x[2]
            elif system == _ROSSLER:
                slope[0] = -x[1] - x[2]
                slope[1] = x[0] + constants[0] * x[1]
                slope[2] = constants[1] + x[2] * (x[0] - constants[2])
            else:
                for i in range(n):  # Negative indices close the ring.
                    slope[i] = (x[i + 1 - n] - x[i - 2]) * x[i - 1] - x[i] + constants[0]
            for i in range(n):
                total[i] += weight * slope[i]
        for i in range(n):
            state[i] += step / 6 * total[i]
            rows[row, i], total[i] = state[i], 0.0


@compiled
def _integrate_delay(
    past: np.ndarray,
    rises: np.ndarray,
    lag: float,
    beta: float,
    gamma: float,
    power: float,
    step: float,
    substeps: int,
    skipped: int,
    rows: np.ndarray,
    begin: int,
    end: int,
) -> None:
    """Runge–Kutta with a delay of `lag` steps. Cubic Hermite interpolation keeps it fourth order."""
    kept = len(past)
    for now in range(begin, end):
        x = past[now % kept]
        if now >= skipped and (now - skipped) % substeps == 0:
            rows[(now - skipped) // substeps, 0] = x
        rise = total = 0.0
        for reach, weight in ((0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0)):
            offset = math.floor(reach - lag)
            s, left, right = reach - lag - offset, (now + offset) % kept, (now + offset + 1) % kept
            gap = past[right] - past[left]
            bend = (1 - s) * (rises[left] - gap) - s * (rises[right] - gap)
            delayed = past[left] + s * gap + s * (1 - s) * bend
            rise = step * (beta * delayed / (1 + delayed**power) - gamma * (x + reach * rise))
            total += weight * rise
            if reach == 0:
                rises[now % kept] = rise
        past[(now + 1) % kept] = x + total / 6


@compiled
def _iterate_narma(order: int, u: np.ndarray, y: np.ndarray, begin: int, end: int) -> None:
    for t in range(max(begin, order), end):
        recent = 0.0
        for back in range(order):
            recent += y[t - 1 - back]
        undriven = y[t - 1] * (0.3 + 0.5 * recent / order) + 0.1  # At most 0.9, so the halving ends.
        while undriven + 1.5 * u[t - order + 1] * u[t] > 1:
            u[t] /= 2
        y[t] = undriven + 1.5 * u[t - order + 1] * u[t]


def _substeps(dt: float, longest: float) -> int:
    return math.ceil(check_number("dt", dt, 1e-4, 1e3) / longest * (1 - 1e-12))  # Rounding must not add a step.


def _in_pieces(kernel: Callable[..., None], count: int, cost: int, *arguments: Any) -> None:
    """`kernel(*arguments, begin, end)` over `count` steps of `cost` each, returning in time to notice Ctrl-C."""
    piece = 1 + _COST_PER_CALL // cost
    for begin in range(0, count, piece):
        progress.checkpoint()
        kernel(*arguments, begin, min(begin + piece, count))


def _check_size(steps: int, channels: int) -> None:
    size = 9.0 * (check_count("steps", steps, high=10**12) + 8) * channels
    require_memory(size, f"A series of {steps:,} rows", "Ask for fewer steps.")


def _refuse_divergence(rows: np.ndarray, remedy: str) -> np.ndarray:
    if not np.isfinite(rows).all():
        raise ValueError(f"The integration diverged; {remedy}.")
    return rows
