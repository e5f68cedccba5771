import numpy as np
import pytest
from variants import FORECASTERS, REGRESSORS, SERIES, TARGETS, forecaster, regressor, reservoir

from millpond import NVAR, ESNRegressor, Readout, analysis


def differences(predict, data, row):
    nudges = np.zeros((data.shape[1], *data.shape))
    nudges[:, row] = 1e-6 * np.eye(data.shape[1])
    return np.stack([predict(data + nudge) - predict(data - nudge) for nudge in nudges], axis=-1) / 2e-6


@pytest.mark.parametrize("name", [*REGRESSORS, "partial", "shared"])
def test_gradients_equal_finite_differences_of_predict(name):
    model = (
        regressor(REGRESSORS[name]).fit(SERIES, TARGETS)
        if name in REGRESSORS
        else forecaster(FORECASTERS[name]).fit(SERIES)
    )
    for lag in (0, 1, 3):
        gradients = analysis.input_gradients(model, SERIES, lag=lag)
        assert not gradients[:lag].any()
        for row in (0, 60):
            expected = differences(model.predict, SERIES, row)[row + lag]
            np.testing.assert_allclose(gradients[row + lag], expected, atol=1e-6, rtol=1e-5)


def test_covariates_follow_the_channels_and_sequences_stay_apart():
    model = forecaster(FORECASTERS["plain"]).fit(SERIES, TARGETS)
    first, second = analysis.input_gradients(model, [SERIES[:9], SERIES[:-1]], [TARGETS[:10], TARGETS], lag=2)
    np.testing.assert_allclose(first, second[:9], atol=1e-12)
    expected = differences(lambda X: model.predict(SERIES[:-1], X), TARGETS, 41)[42]
    np.testing.assert_allclose(second[42, :, 4:], expected, atol=1e-7)


def test_importance_counts_every_lag_and_ignores_units():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    y = 3 * X[:, 0] + np.roll(X[:, 1], 2)
    X *= [1e3, 1e-3, 1]
    exact = ESNRegressor(NVAR(3, 1), readout=Readout(1e-9), washout=5).fit(X, y)
    np.testing.assert_allclose(analysis.input_importance(exact, X), [0.75, 0.25, 0], atol=0.01)
    model = ESNRegressor(reservoir(100, input_scaling=0.1), readout=Readout(1e-6), washout=50).fit(X, y)
    assert analysis.inputs_in_use(model, X).tolist() == [True, True, False]


def test_an_unobserved_channel_has_no_influence():
    model = forecaster(FORECASTERS["partial"], stride=2).fit(SERIES)
    assert analysis.inputs_in_use(model, SERIES, threshold=0).tolist() == [True, False, True, False]
