import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline

from millpond import datasets


def integrate(slope, start, times):
    solution = solve_ivp(slope, (times[0], times[-1]), start, "DOP853", times, rtol=1e-11, atol=1e-11)
    return solution.y.T


def lorenz_slope(_, s, rho=28):
    return [10 * (s[1] - s[0]), s[0] * (rho - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]]


@pytest.mark.parametrize(
    ("generate", "dt", "options", "slope"),
    [
        (datasets.lorenz, 0.02, {}, lorenz_slope),
        (datasets.lorenz, 0.033, {"rho": 40}, lambda t, s: lorenz_slope(t, s, 40)),
        (
            datasets.rossler,
            0.5,
            {},
            lambda _, s: [-s[1] - s[2], s[0] + 0.2 * s[1], 0.2 + s[2] * (s[0] - 5.7)],
        ),
        (datasets.lorenz96, 0.02, {}, lambda _, x: (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8),
    ],
)
def test_flows_follow_scipy(generate, dt, options, slope):
    rows = generate(20, dt, **options)
    np.testing.assert_allclose(rows, integrate(slope, rows[0], dt * np.arange(20)), atol=2e-4)


def test_long_runs_have_the_published_moments():
    assert datasets.lorenz(50_000)[:, 2].mean() == pytest.approx(23.55, abs=0.1)
    ring = datasets.lorenz96(4000)
    assert (ring.mean(), ring.std()) == pytest.approx((2.3, 3.6), abs=0.1)


@pytest.mark.parametrize("tau", [17, 23.456])
def test_mackey_glass_follows_scipy_over_one_delay(tau):
    x, times = datasets.mackey_glass(500, 0.1, tau=tau)[:, 0], 0.1 * np.arange(500)
    past = CubicSpline(times, x)
    exact = integrate(lambda t, y: 0.2 * past(t - tau) / (1 + past(t - tau) ** 10) - 0.1 * y, [x[330]], times[330:])
    np.testing.assert_allclose(x[330:], exact[:, 0], atol=2e-8)


def test_mackey_glass_keeps_every_tenth_step():
    np.testing.assert_array_equal(datasets.mackey_glass(50), datasets.mackey_glass(500, 0.1)[::10])


@pytest.mark.parametrize("order", [5, 10, 30])
def test_narma_obeys_its_equation_and_stays_bounded(order):
    u, y = (column[:, 0] for column in datasets.narma(300_000, order))
    sums = np.convolve(y, np.ones(order), "valid")[:-1]
    expected = y[order - 1 : -1] * (0.3 + 0.5 / order * sums) + 1.5 * u[1 : len(u) - order + 1] * u[order:] + 0.1
    np.testing.assert_allclose(y[order:], expected, atol=1e-14)
    assert 0 < y.min() < y.max() <= 1
    assert u.mean() == pytest.approx(0.25, abs=0.002)


def test_kuramoto_sivashinsky_follows_scipy():
    rows, k = datasets.kuramoto_sivashinsky(21, points=32, dt=0.1), 2 * np.pi * np.fft.fftfreq(32, 22 / 32)

    def slope(_, u):
        return np.fft.ifft((k**2 - k**4) * np.fft.fft(u) - 0.5j * k * np.fft.fft(u**2)).real

    np.testing.assert_allclose(rows, integrate(slope, rows[0], 0.1 * np.arange(21)), atol=1e-4)


def test_kuramoto_sivashinsky_stays_on_its_attractor():
    late = datasets.kuramoto_sivashinsky(4000, 100, 128)[-1000:]
    assert late.std() == pytest.approx(1.3, abs=0.1)
    np.testing.assert_allclose(late.mean(axis=1), 0, atol=1e-12)


@pytest.mark.parametrize("name", datasets.__all__)
def test_the_seed_fixes_the_series_whatever_its_length(name):
    def generate(steps, seed):
        rows = getattr(datasets, name)(steps, random_state=seed)
        return np.hstack(rows) if name == "narma" else rows

    longer = generate(9, 1)
    assert (longer.ndim, len(longer)) == (2, 9)
    np.testing.assert_array_equal(generate(1, 1), longer[:1])
    assert not np.allclose(generate(9, 2), longer)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("lorenz", {"steps": 0}, "steps must be a whole number from 1 .* got 0"),
        ("narma", {"steps": 1e3}, "steps must be a whole number"),
        ("narma", {"order": 0}, "order must be"),
        ("lorenz", {"dt": -1}, "dt must be a finite number"),
        ("lorenz", {"dt": 1e9}, r"dt must be a finite number in \[0.0001, 1000\]"),
        ("lorenz96", {"steps": 10**12}, "GB of memory"),
        ("lorenz", {"rho": np.nan}, "rho must be a finite number"),
        ("rossler", {"a": 5}, "diverged"),
        ("lorenz96", {"sites": 3}, "sites must be a whole number from 4"),
        ("mackey_glass", {"tau": "17"}, "tau must be a finite number"),
        ("kuramoto_sivashinsky", {"length": 400}, "use 400 or more"),
    ],
)
def test_bad_arguments_are_named(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(datasets, name)(**{"steps": 10, **arguments})
