"""The online rules, against their definitions."""

import cases
import naive
import numpy as np
import pytest
from cases import layer, responses, waves
from numpy.testing import assert_allclose, assert_array_equal

from millpond import (
    DivergenceError,
    ESNClassifier,
    ESNForecaster,
    ESNRegressor,
    OnlineReadout,
    Patches,
    Reservoir,
    load,
)

X, Y = waves(600), responses(waves(600))


def online(washout=10, **options):
    return ESNRegressor(layer(), readout=OnlineReadout(**options), washout=washout, normalize=None, soft_start=False)


def features(model, inputs=X):
    return np.hstack([naive.states(model.network_.blocks[0], inputs), inputs])[model.washout_ :]


@pytest.mark.parametrize("way", ["fit", "learn", "samples"])
@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"increments": True}])
def test_without_forgetting_it_is_the_ridge_solution(way, options):
    model, weights = online(60, ridge=1e-2, **options), np.linspace(0.1, 2, 600)
    if way == "samples":
        model.partial_fit(X[:500], Y[:500], weights[:500])
        for row in range(500, 600):
            model.partial_fit(X[row], Y[row], weights[row])
    else:
        getattr(model, way)(X, Y, weights)
    ridge = model.clone().set_params(readout=model.readout.offline()).fit(X, Y, weights)
    assert_allclose(model.get_weights(), ridge.get_weights(), atol=1e-6)


@pytest.mark.parametrize("outputs", [[0], [0, 1]])
def test_missing_targets_are_left_out(outputs):
    targets = Y.copy()
    targets[300::7, outputs] = np.nan
    model = online(ridge=1e-2).partial_fit(X[:280], targets[:280]).partial_fit(X[280:], targets[280:])
    assert_allclose(model.coef_.T, naive.ridge(features(model), targets[10:], 1e-2)[0], atol=1e-8)


def test_forgetting_is_exponentially_weighted_ridge_however_the_rows_are_cut():
    models = [online(ridge=0.5, forgetting=0.98) for _ in range(3)]
    models[0].fit(X, Y)
    models[1].learn(X, Y)
    for start, stop in ((0, 270), (270, 271), (271, 400), (400, 420), (420, 600)):
        models[2].partial_fit(X[start:stop], Y[start:stop])
    ridge = 0.5 * 0.98 ** (590 % 35)  # It is restored once it has halved, every 35 rows.
    slopes, constants = naive.ridge(features(models[0]), Y[10:], ridge, weights=0.98 ** np.arange(590)[::-1])
    for model in models:
        assert_allclose(model.coef_.T, slopes, atol=1e-9)
        assert_allclose(model.intercept_, constants, atol=1e-9)


def test_learn_returns_the_prediction_from_before_each_row():
    model = online(forgetting=0.99).fit(X[:300], Y[:300])
    for row in range(300, 305):
        expected = model.predict(X[: row + 1])[-1]
        assert_allclose(model.stream(continuing=True).step(X[row]), expected, atol=1e-9)
        assert_allclose(model.learn(X[row], Y[row]), expected, atol=1e-9)


@pytest.mark.parametrize("way", ["partial_fit", "learn"])
def test_it_survives_a_constant_stretch_and_a_change_of_system(way):
    model, still = online(forgetting=0.98), np.ones((40_000, 2))  # 0.98^-40000 overflows.
    model.partial_fit(X, X[:, 0])
    getattr(model, way)(still, still[:, 0])
    errors = model.learn(X, -X[:, 1]) + X[:, 1]
    assert np.abs(errors[500:]).max() < 0.01


@pytest.mark.parametrize("way", ["fit", "learn"])
@pytest.mark.parametrize(("normalized", "rate"), [(True, 0.7), (False, 0.01)])
def test_least_mean_squares_follows_its_definition(way, normalized, rate):
    model, weights = online(rule="lms", learning_rate=rate, normalized=normalized), np.zeros((2, 23))
    getattr(model, way)(X, Y)
    for row, target in zip(np.insert(features(model), 0, 1, axis=1), Y[10:], strict=True):
        weights += rate * np.outer(target - weights @ row, row) / (row @ row if normalized else 1)
    assert_allclose(model.get_weights(), weights.ravel(), atol=1e-10)
    assert_allclose(model.clone(chosen=True).fit(X, Y).get_weights(), weights.ravel(), atol=1e-10)


@pytest.mark.parametrize("way", ["partial_fit", "learn"])
def test_divergence_is_an_error_and_loses_nothing(way):
    model = online(rule="lms", learning_rate=0.01, normalized=False).fit(X, Y)
    weights = model.get_weights()
    with pytest.raises(DivergenceError):
        getattr(model.set_params(readout__learning_rate=50.0), way)(X, Y)
    assert_array_equal(model.get_weights(), weights)


def test_force_follows_the_textbook():
    model = online(0, ridge=1.0, force=True, skip=False, intercept=False)
    outputs = np.concatenate([model.learn(X[:280], Y[:280]), model.learn(X[280:320], Y[280:320])])
    block, state, output = model.network_.blocks[0], np.zeros(20), Y[:280].mean(axis=0)
    inverse, weights = np.eye(20), np.zeros((2, 20))
    for row, target, given in zip(X, Y, outputs, strict=False):
        state = naive.step(block, np.concatenate([row, output]), state)
        output = weights @ state
        assert_allclose(given, output, atol=1e-8)
        inverse -= np.outer(inverse @ state, inverse @ state) / (1 + state @ inverse @ state)
        weights += np.outer(target - output, inverse @ state)


def test_force_teaches_a_network_to_oscillate():
    time = np.arange(3200)
    pattern = np.sin(time * np.pi / 30) + 0.5 * np.sin(time * np.pi / 15)
    model = ESNForecaster(Reservoir(200), readout=OnlineReadout(force=True)).fit(pattern[:3000])
    assert np.abs(model.forecast(200) - pattern[3000:]).max() < 0.1


def test_a_forecaster_learns_online():
    model = cases.forecaster(readout=OnlineReadout(1e-2), normalize=None, difference=[0])
    outputs = np.vstack([model.learn(X[:599]), model.learn(X[599])])
    assert np.isnan(outputs[0]).all()
    twin = cases.forecaster(normalize=None, difference=[0])
    assert_allclose(outputs[-1], twin.fit(X[:599]).forecast(1)[0], atol=1e-7)
    assert_allclose(model.forecast(9), twin.fit(X).forecast(9), atol=1e-7)


@pytest.mark.parametrize("options", [{"forgetting": 0.99}, {"rule": "lms"}, {"force": True}])
def test_online_training_resumes_from_a_file(options, tmp_path):
    model = online(**options).set_params(noise=0.01, ensemble=2)
    model.learn(X[:300], Y[:300])
    model.save(tmp_path / "m")
    assert_array_equal(load(tmp_path / "m").learn(X[300:], Y[300:]), model.learn(X[300:], Y[300:]))


@pytest.mark.parametrize("rule", ["rls", "lms"])
def test_learning_goes_on_from_weights_that_were_set(rule):
    model = online(rule=rule).fit(X[:300], Y[:300])
    weights = np.linspace(-1, 1, 46)
    targets = model.set_weights(weights).predict(X)
    assert_allclose(model.partial_fit(X[300:], targets[300:]).get_weights(), weights, atol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"forgetting": 1.5}, "forgetting"),
        ({"ridge": 0.0}, "ridge"),
        ({"ridge": [1.0, 2.0]}, "ridge"),
        ({"rule": "sgd"}, "rule"),
        ({"rule": "lms", "forgetting": 0.9}, "no use for forgetting"),
        ({"learning_rate": 0.1}, "no use for learning_rate"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        online(**options).fit(X, Y)


def test_what_cannot_learn_online_says_so():
    with pytest.raises(ValueError, match="patches"):
        cases.forecaster(readout=OnlineReadout(), patches=Patches(1, 0)).fit(X)
    with pytest.raises(ValueError, match="OnlineReadout"):
        cases.regressor().learn(X, Y)
    with pytest.raises(ValueError, match="OnlineReadout"):
        ESNClassifier(layer(), readout=OnlineReadout(1.0)).fit([X[:9], X[9:20]], [0, 1])
