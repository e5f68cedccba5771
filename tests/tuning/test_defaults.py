"""The default search on series whose best forecast is known. Some tests fix a small size, to be quick."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from millpond import ESNForecaster, Reservoir, metrics
from millpond.datasets import lorenz


def test_lorenz_is_forecast_far_and_free_runs_stay_on_the_attractor():
    series, starts = lorenz(10_000), range(5000, 8000, 500)
    model = ESNForecaster().fit(series[:4000])
    runs = np.array(model.forecast(20_000, history=[series[start - 200 : start] for start in starts]))
    errors = (runs[:, :2000] - [series[start : start + 2000] for start in starts]) / series.std(axis=0)
    assert np.median(metrics.valid_steps(errors)) * 0.02 * 0.906 > 18
    assert np.abs(runs).max() < 1.2 * np.abs(series).max()
    assert_allclose(runs[:, 10_000:].std(axis=1) / series.std(axis=0), 1, atol=0.15)


@pytest.mark.parametrize("walk", [False, True], ids=["white noise", "random walk"])
def test_no_structure_is_invented(walk):
    noise, starts = np.random.default_rng(0).normal(size=4000), range(600, 3980, 20)
    series = np.cumsum(noise) if walk else noise
    histories, truth = [series[start - 300 : start] for start in starts], [series[at : at + 20] for at in starts]
    forecasts = ESNForecaster(Reservoir(50)).fit(series[:600]).forecast(20, history=histories)
    naive = np.array(histories)[:, -1:] if walk else series[:600].mean()
    assert np.linalg.norm(np.subtract(forecasts, truth)) < 1.05 * np.linalg.norm(naive - truth)


def test_a_trend_in_the_millions_is_continued():
    time = np.arange(500)
    series = 5e6 + 2e3 * time + 2e4 * np.sin(time / 3) + 500 * np.random.default_rng(0).normal(size=500)
    assert_allclose(ESNForecaster(Reservoir(50)).fit(series[:400]).forecast(100), series[400:], atol=2e4)


@pytest.mark.parametrize("series", [np.full(60, 7.0), np.zeros(60), np.arange(60.0), np.arange(60) % 3], ids=range(4))
def test_short_exact_series_are_continued_exactly(series):
    assert_allclose(ESNForecaster().fit(series[:40]).forecast(20), series[40:], atol=1e-3)
