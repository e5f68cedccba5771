import numpy as np
import pytest
from cases import layer, waves
from numpy.testing import assert_allclose
from variants import CALLABLE, FORECASTERS, SERIES, forecaster

from millpond import Deep, ESNForecaster, ESNRegressor, Patches, Readout, Wide
from millpond.engine import assembler, dense, runs
from millpond.engine.assembler import program_for
from millpond.engine.program import Products
from millpond.kernels import loop

VARIANTS = FORECASTERS | {"callable": CALLABLE}


def kinds(model, products):
    return set(program_for(model.model_.members[0].circuit, products).ops[:, 0].tolist())


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", VARIANTS)
def test_the_blas_gives_the_kernels_results(name, dtype, monkeypatch):
    series = np.tile(SERIES, (3, 1))

    def results():
        model = forecaster(VARIANTS[name], dtype=dtype, noise=0.01).fit(series)
        return np.vstack([model.predict(series), model.forecast(5), model.forecast(5, history=series[:200])])

    expected = results()
    for threshold in ("_INPUTS_WORTH_PROJECTING", "_WEIGHTS_WORTH_ALL_CORES"):
        monkeypatch.setattr(dense, threshold, 1)
    monkeypatch.setattr(dense, "ROWS_AHEAD", 50)
    monkeypatch.setattr(runs, "_OUTPUTS_WORTH_A_GEMM", 1)
    assert_allclose(results(), expected, rtol=0, atol=1e-10 if dtype == "float64" else 1e-4)


def test_wide_inputs_are_projected_for_each_block_that_reads_them():
    X, y = waves(2500, 30), waves(2500, 2, seed=1)
    reservoir = Wide([layer(33), Deep([layer(20), layer(10)])])
    model = ESNRegressor(reservoir, readout=Readout(1e-3), washout=0, feedback=True).fit(X, y)
    assert program_for(model.model_.members[0].circuit, Products.AHEAD).given_size == 30 + 64 + 32
    assert_allclose(model.stream().step(X), model.predict(X), atol=1e-10)


def test_a_large_dense_forecast_equals_a_numpy_loop():
    series, weights = waves(300, 2), np.random.default_rng(0).normal(0, 0.02, (730, 730))
    reservoir = layer(730, weights=weights, spectral_radius="auto", leak_rate=1.0)
    model = ESNForecaster(reservoir, readout=Readout(1.0, skip=False), washout=0, normalize=None).fit(series)
    assert loop.PRODUCT in kinds(model, Products.ALL_CORES)
    block, state, rows = model.network_.blocks[0], np.zeros(730), list(series)
    for step in range(len(series) + 9):
        state = np.tanh(block.drive @ rows[step] + weights @ state + block.bias)
        rows += [model.coef_ @ state + model.intercept_] * (step + 1 == len(rows))
    assert_allclose(model.forecast(10), rows[300:], atol=1e-10)


@pytest.mark.parametrize("lanes", [2, 3, 4, 7, 9])
@pytest.mark.parametrize("name", ["plain", "scattered", "deep", "mixed", "slots", "nvar"])
def test_lanes_updated_together_equal_lanes_updated_alone(name, lanes, monkeypatch):
    field = 0.5 * waves(60, 2 * lanes)

    def results():
        model = forecaster(VARIANTS[name], patches=Patches(2, 1, periodic=False)).fit(field)
        return np.vstack([model.predict(field), model.forecast(3)])

    together = results()
    monkeypatch.setattr(assembler, "_LANES_TOGETHER", 1)
    assert_allclose(together, results(), rtol=0, atol=1e-11)
