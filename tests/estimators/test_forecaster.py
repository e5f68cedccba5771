from dataclasses import replace

import cases
import numpy as np
import pandas as pd
import pytest
from cases import layer, waves
from numpy.testing import assert_allclose, assert_array_equal

from millpond import NVAR, DivergenceError, ESNForecaster, Patches, Readout, Reservoir, metrics
from millpond.datasets import lorenz

STEPS_PER_LYAPUNOV_TIME = 1 / (0.906 * 0.02)
HAND_SET = Reservoir(300, spectral_radius=0.1, input_scaling=0.15, leak_rate=1.0)
SLOW = Reservoir(300, spectral_radius=0.06, input_scaling=0.1, leak_rate=0.2)


def lyapunov_times(model, series, **known):
    """The median valid time from five starts."""
    starts = range(200, len(series) - 2000, (len(series) - 2200) // 5)
    forecasts = model.forecast(2000, history=[series[start - 200 : start] for start in starts], **known)
    errors = (np.array(forecasts) - [series[start : start + 2000] for start in starts]) / series.std(axis=0)
    return np.median(metrics.valid_steps(errors)) / STEPS_PER_LYAPUNOV_TIME


@pytest.fixture(scope="module")
def series():
    return lorenz(11_000)


def test_a_tiny_ridge_forecasts_lorenz_far_beyond_what_normal_equations_reach(series):
    model = ESNForecaster(HAND_SET, readout=Readout(1e-22), washout=100).fit(series[:5000])
    assert lyapunov_times(model, series[5000:]) > 18


def test_parameters_carry_the_model_between_the_values_that_it_was_trained_on():
    trained = [28.0, 34.0, 40.0]
    model = ESNForecaster(
        Reservoir(500, spectral_radius=0.07, input_scaling=0.08, leak_rate=1.0), readout=Readout(1e-25)
    )
    model.fit([lorenz(5000, rho=rho) for rho in trained], parameters=trained)
    between = lorenz(4000, rho=31.0)
    assert lyapunov_times(model, between, parameters=31) > 8 > 2 > lyapunov_times(model, between, parameters=34)


def test_x_alone_reconstructs_y_and_z(series):
    frame = pd.DataFrame(series, columns=list("xyz"))
    model = ESNForecaster(SLOW, readout=Readout(1e-20), observed=["x"], washout=300).fit(frame[:4000])
    forecast = model.forecast(10, history=frame[["x"]][4000:5000])
    assert (np.abs(forecast - frame[5000:5010]) < 0.05 * frame.std()).all(axis=None)
    for history in (series[4000:5000, 0], frame["x"][4000:5000], series[4000:5000] * [1, np.nan, np.nan]):
        assert_array_equal(model.forecast(10, history=history), forecast)
    with pytest.raises(ValueError, match=r"lacks the columns \['x'\]"):
        model.forecast(10, history=frame["y"])
    assert_allclose(model.predict(series[4000:5000, 0])[300:], series[4301:5001], atol=0.1)


def test_the_first_forecast_is_the_last_one_step_prediction_and_is_fed_back():
    model, history = cases.forecaster().fit(waves()), waves(50, seed=1)
    forecast = model.forecast(10, history=history)
    assert_allclose(model.predict(np.vstack([history, forecast[:-1]]))[-10:], forecast)
    assert_array_equal(model.forecast(10, history=history), forecast)


@pytest.mark.parametrize("observed", [None, [0]])
def test_one_step_predictions_from_a_cold_start_are_sane(series, observed):
    model = ESNForecaster(SLOW, readout=Readout(1e-20), observed=observed).fit(series[:3000])
    for predicted in model.predict([series[3000:3400], series[3000:3002]]):
        assert (np.abs(predicted - series[3001 : 3001 + len(predicted)]) < 1.5 * np.ptp(series, axis=0)).all()


def test_training_noise_does_not_reach_the_state_that_forecasts_start_from():
    model = cases.forecaster(noise=0.3).fit(waves())
    assert_allclose(model.forecast(5), model.forecast(5, history=waves()))


@pytest.mark.parametrize("stride", [1, 3])
def test_row_t_of_the_covariates_is_known_when_row_t_is_forecast(stride):
    X = np.random.default_rng(0).normal(size=407)
    model = cases.forecaster(readout__ridge=1e-9, stride=stride).fit(3 * X[:400], X[:400])
    assert_allclose(model.forecast(7, X_future=X[400:]), 3 * X[400:], atol=1e-6)


@pytest.mark.parametrize("rows", [399, 400, 401])
def test_a_stride_stays_on_the_datas_grid(rows):
    sine = np.sin(0.05 * np.arange(500))
    model = cases.forecaster(readout__ridge=1e-12, stride=3).fit(sine[:rows])
    assert_allclose(model.forecast(20), sine[rows : rows + 20], atol=1e-4)


@pytest.mark.parametrize(("scaling", "skip", "matters"), [(0, "data", False), (0.1, "data", True), (0, True, True)])
def test_parameters_reach_the_reservoir_the_readout_or_both(scaling, skip, matters):
    model = cases.forecaster(layer(parameter_scaling=scaling), readout__skip=skip)
    model.fit([waves(), 2 * waves()], parameters=[1, 2])
    first, second = (model.forecast(3, history=waves(), parameters=value) for value in (1, 2))
    assert (first != second).any() == matters


@pytest.mark.parametrize(("standard_errors", "share"), [(2.9, 0), (3.1, 0.1), (20, 1)])
def test_an_infinite_ridge_continues_a_drift_only_as_far_as_it_is_clear(standard_errors, share):
    drift = standard_errors / 20
    walk = np.cumsum(np.resize([1.0, -1.0], 401) + drift)
    model = cases.forecaster(readout__ridge=np.inf, difference=True, washout=0).fit(walk)
    assert_allclose(np.diff(model.forecast(3)) / drift, share, atol=0.03)


def test_shared_patches_treat_all_sites_alike():
    field = waves(100, 8)
    model = cases.forecaster(patches=Patches(2, 1)).fit(field)
    assert_allclose(model.forecast(5, history=np.roll(field, 2, axis=1)), np.roll(model.forecast(5), 2, axis=1))


def test_independent_patches_may_have_a_reservoir_each():
    model = cases.forecaster([layer(leak_rate=0.3), layer(leak_rate=0.9)], patches=Patches(2, 1, shared=False))
    networks = model.fit(waves(100, 4)).model_.members[0].circuit.networks
    assert [network.blocks[0].leak[0] for network in networks] == [0.3, 0.9]


def test_an_ensemble_is_the_mean_of_separate_loops():
    members = [cases.forecaster(random_state=seed).fit(waves()).forecast(9) for seed in (0, 1)]
    assert_allclose(cases.forecaster(ensemble=2).fit(waves()).forecast(9), np.mean(members, axis=0))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("difference", [False, True])
def test_a_run_that_diverges_raises_an_error_with_its_step_and_a_remedy(difference):
    model = cases.forecaster(NVAR(1, 1), readout__ridge=1e-9, difference=difference).fit(1.05 ** np.arange(100))
    with pytest.raises(DivergenceError, match=r"diverged at step \d+.*ridge"):
        model.forecast(20_000)


def test_a_history_too_short_to_settle_the_state_is_refused(series):
    model = ESNForecaster(SLOW, readout=Readout(1e-20), observed=[0], washout=300).fit(series[:2000])
    with pytest.raises(ValueError, match="history of 3 rows is too short"):
        model.forecast(5, history=series[:3])
    memoryless = cases.forecaster(layer(spectral_radius=0, leak_rate=1.0)).fit(series[:2000])
    assert_allclose(memoryless.forecast(5, history=series[1999:2000]), memoryless.forecast(5))


def test_a_bounded_series_goes_on_at_its_mean_once_a_validated_forecast_is_lost():
    rows = waves(300, 1)[:, 0]
    model = ESNForecaster(layer(), washout=10).fit(rows)
    (member,) = model.model_.members
    runaway = np.zeros_like(member.weights)
    runaway[..., -1] = 2 * member.circuit.scale[0]  # Through the skip, each output is twice the last, less its mean.
    model.model_ = replace(model.model_, members=(replace(member, weights=runaway),))
    expected = [rows[-1]]
    while rows.min() - np.ptp(rows) <= expected[-1] <= rows.max() + np.ptp(rows):
        expected.append(2 * (expected[-1] - rows.mean()))
    for history in (None, rows[-50:]):
        with pytest.warns(UserWarning, match=f"at step {len(expected) - 1}, and is the training mean"):
            forecast = model.forecast(50, history=history)
        assert_allclose(forecast, [*expected[1:-1], *[rows.mean()] * 50][:50])
    with pytest.raises(DivergenceError):
        model.forecast(50, history=10 * rows)
