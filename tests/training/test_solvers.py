"""Each route to the readout against an SVD solve."""

import tracemalloc

import cases
import naive
import numpy as np
import pytest
from cases import layer, responses, waves
from numpy.testing import assert_allclose

from millpond import ESNRegressor, Patches, Readout, ReservoirTransformer
from millpond.datasets import lorenz
from millpond.engine import sweep
from millpond.engine.record import Record
from millpond.training import conjugate, gram, rows
from millpond.training.fitting import train
from millpond.training.task import Task

SMOOTH = layer(120, spectral_radius=0.1, input_scaling=0.1, leak_rate=1.0)  # Its states are nearly collinear.
SERIES = lorenz(1301)


def miss(reservoir, X, y, ridge, weights=None, **readout):
    """How far the predictions lie from an SVD solve's, as a share of its residual."""
    readout = Readout(ridge, skip=False, **readout)
    model = ESNRegressor(reservoir, readout=readout, washout=20).fit(X, y, weights)
    states = ReservoirTransformer(reservoir).fit_transform(X)[20:]
    slopes, constants = naive.ridge(states, y[20:], ridge, readout.intercept, None if weights is None else weights[20:])
    expected = states @ slopes + constants
    residual = np.maximum(np.sqrt(np.nanmean((expected - y[20:]) ** 2, axis=0)), 1e-9)
    return (np.sqrt(np.mean((model.predict(X)[20:] - expected) ** 2, axis=0)) / residual).max()


@pytest.mark.parametrize("solver", ["auto", "qr"])
@pytest.mark.parametrize("ridge", [0, 1e-20, 1e-14, 1e-10, 1e-8, 1e-7, 1e-6, 1e-3, 10])
@pytest.mark.parametrize("steps", [80, 140, 1300])
def test_ill_conditioned_states_with_fewer_as_many_and_more_rows_than_units(solver, ridge, steps):
    assert miss(SMOOTH, SERIES[:steps], SERIES[1 : steps + 1], ridge, solver=solver) < 0.01


@pytest.mark.parametrize("ridge", [1e-8, 1e-4, 1.0])
@pytest.mark.parametrize("kept_bytes", [0, 2**30])
def test_conjugate_gradients_with_a_sketch_smaller_than_the_reservoir(ridge, kept_bytes, monkeypatch):
    monkeypatch.setattr(conjugate, "_SKETCH", 80)
    monkeypatch.setattr(conjugate, "_KEPT_BYTES", kept_bytes)
    assert miss(SMOOTH, SERIES[:-1], SERIES[1:], ridge, solver="cg") < 0.01


@pytest.mark.parametrize("solver", ["auto", "qr", "cg"])
@pytest.mark.parametrize("intercept", [True, False])
def test_row_weights_and_a_large_offset(solver, intercept):
    X, weights = waves(1500), np.random.default_rng(0).integers(0, 4, 1500)
    assert miss(layer(), X, 1e6 + responses(X), 0.1, weights, solver=solver, intercept=intercept) < 0.01


def test_missing_targets_are_left_out_for_their_output_alone():
    X = waves(2500)
    y = np.hstack([responses(X), X])
    y[:, :2][np.random.default_rng(0).random((2500, 2)) < 0.3] = np.nan
    y[2000:, 2] = np.nan
    assert miss(layer(), X, y, 1e-3) < 0.01
    assert miss(layer(), X, y, 1e-3, solver="cg") < 0.01


@pytest.mark.parametrize("kept_bytes", [0, 2**30])
def test_conjugate_gradients_train_independent_patches_as_qr_does(kept_bytes, monkeypatch):
    monkeypatch.setattr(conjugate, "_KEPT_BYTES", kept_bytes)
    monkeypatch.setattr(conjugate, "_SKETCH", 8)
    field, patches = waves(600, 6), Patches(2, 1, shared=False)
    qr, cg = (cases.forecaster(patches=patches, readout__solver=solver).fit(field) for solver in ("qr", "cg"))
    assert_allclose(cg.predict(field)[10:], qr.predict(field)[10:], atol=2e-3)


def test_ridge_zero_survives_repeated_and_constant_features():
    rng, reservoir = np.random.default_rng(0), layer(input_weights="sparse", spectral_radius=0, leak_rate=1.0)
    X = rng.normal(size=(6000, 1)) * [1, 1, 0]
    model = cases.regressor(reservoir, readout__ridge=0).fit(X[:5000], X[:5000, 0] + 0.1 * rng.normal(size=5000))
    assert np.std(model.predict(X[5000:]) - X[5000:, 0]) < 0.02


@pytest.mark.parametrize(("ridge", "solver", "factorised"), [(1e-3, "auto", 0), (1e-3, "qr", 1), (1e-16, "auto", 1)])
def test_the_gram_matrix_is_used_only_for_a_ridge_that_hides_its_rounding(ridge, solver, factorised, monkeypatch):
    calls, statistics = [], rows.Regression.statistics
    monkeypatch.setattr(rows.Regression, "statistics", lambda *given: calls.append(1) or statistics(*given))
    cases.forecaster(readout=Readout(ridge, solver=solver)).fit(SERIES)
    assert len(calls) == factorised


@pytest.mark.parametrize("solver", ["auto", "qr", "cg"])
def test_how_the_work_is_cut_changes_neither_noise_nor_readout(solver, monkeypatch):
    X = [waves(900), waves(300, seed=1)]
    y = [responses(each) for each in X]
    model = cases.regressor(noise=0.2, n_jobs=1, readout__solver=solver).fit(X, y)
    monkeypatch.setattr(sweep, "COST_PER_THREAD", 1)
    monkeypatch.setattr(rows, "_BLOCK_ROWS", 37)
    trained, _ = train(Task.mapping(Record.of(X, y)), model.model_.members[0].recipe, jobs=3)
    assert_allclose(trained.weights[0, :, 1:], model.coef_, atol=1e-8)


def test_noise_is_relative_to_each_channel_and_shrinks_the_slope_as_theory_says():
    X = np.random.default_rng(0).normal(size=(20_000, 2)) * [1, 1000]
    model = cases.regressor(layer(1, input_scaling=0), noise=0.5).fit(X, X)
    assert_allclose(model.predict(X).std(axis=0) / X.std(axis=0), 1 / (1 + 0.5**2), rtol=0.02)


def peak_bytes(model, *data):
    tracemalloc.start()
    try:
        model.fit(*data)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("solver", ["auto", "qr"])
def test_training_never_holds_all_the_states(solver):
    X = waves(200_000, 1)
    assert peak_bytes(cases.forecaster(layer(60), readout__solver=solver, n_jobs=2), X) < 8 * 60 * len(X) / 10


def test_conjugate_gradients_hold_no_square_matrix():
    X = waves(60)
    assert peak_bytes(cases.regressor(layer(8000, topology="ring"), readout__solver="cg"), X, X) < 8 * 8000**2 / 10


@pytest.mark.parametrize("ridge", [1e-8, 1e-3])
def test_a_gram_matrix_that_is_summed_on_all_cores_and_solved_in_place(ridge, monkeypatch):
    monkeypatch.setattr(gram, "MOST_VALUES_KEPT", 0)
    monkeypatch.setattr(rows, "_FEATURES_PER_CORE", 1)
    assert miss(SMOOTH, SERIES[:-1], SERIES[1:], ridge) < 0.01
