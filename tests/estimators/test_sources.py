"""Fits from stored arrays, against the same fits in memory."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from stored_cases import FORECASTERS, forecaster, mapping, regressor, reservoir, waves

from millpond import ESNClassifier, Readout, Search
from millpond.estimators import sources


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(sources, "SMALL_BYTES", 0)
    monkeypatch.setattr(sources, "_WINDOW_BYTES", 20_000)


@pytest.fixture(params=["memmap", "dask", "zarr"])
def store(request, tmp_path, small_windows):
    def stored(values):
        path, chunks = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy", (min(700, len(values) - 1), *values.shape[1:])
        if request.param == "memmap":
            np.save(path, values)
            return np.load(path, mmap_mode="r")
        if request.param == "dask":
            return pytest.importorskip("dask.array").from_array(values, chunks)
        return pytest.importorskip("zarr").create_array({}, data=values, chunks=chunks)

    return stored


def mapped(path, values):
    np.save(path, values)
    return np.load(path, mmap_mode="r")


@pytest.mark.parametrize("options", FORECASTERS.values(), ids=FORECASTERS)
def test_every_kind_of_forecaster_fits_as_in_memory(options, tmp_path, small_windows):
    series = [waves(rows, 4, rows) for rows in (5003, 100, 2300)]
    stored = [mapped(tmp_path / f"{len(each)}.npy", each) for each in series]
    expected = forecaster(**options).fit(series).forecast(12)
    assert_allclose(forecaster(**options).fit(stored).forecast(12), expected, atol=1e-7)


def test_covariates_and_parameters_of_a_stack(store):
    y, X = np.stack([waves(901, 2, seed) for seed in range(5)]), np.stack([waves(901, 1, seed) for seed in range(5)])
    forecasts = [
        forecaster(stride=2).fit(kind(y), kind(X), parameters=range(5)).forecast(6, X_future=X[:, :6])
        for kind in (store, np.asarray)
    ]
    assert_allclose(*forecasts, atol=1e-8)


@pytest.mark.parametrize("options", [{"feedback": True, "noise": 0.01}, {"washout": "auto"}, {"readout": Readout(9.0)}])
def test_a_regressor_fits_as_in_memory(store, options):
    (X, y), weights = mapping(4000), np.linspace(1, 2, 4000)
    if "feedback" not in options:
        y[1000:1500, 0] = np.nan
    expected = regressor(**options).fit(X, y, weights).predict(X[:50])
    assert_allclose(regressor(**options).fit(store(X), store(y), weights).predict(store(X[:50])), expected, atol=1e-8)


@pytest.mark.parametrize("dtype", ["float16", "float32", ">f8", "longdouble", "int16"])
def test_any_type_and_order_of_a_memory_map(dtype, tmp_path, small_windows):
    values = np.asfortranarray(100 * waves(2000, 2)).astype(dtype)
    expected = forecaster().fit(values.astype(float)).forecast(5)
    assert_allclose(forecaster().fit(mapped(tmp_path / "a.npy", values)).forecast(5), expected, rtol=1e-9)


@pytest.mark.parametrize("validation", ["auto", "k_fold"])
def test_a_search_chooses_as_in_memory(validation, tmp_path, small_windows):
    series = waves(3000, 2) + np.arange(3000)[:, None] * 0.01
    options = {"reservoir": reservoir(leak_rate="auto"), "readout": None, "search": Search(2, validation=validation)}
    stored, plain = (forecaster(**options).fit(each) for each in (mapped(tmp_path / "a.npy", series), series))
    assert stored.best_params_["difference"] == plain.best_params_["difference"] == [0, 1]
    assert_allclose(stored.forecast(10), plain.forecast(10), atol=1e-6)


def test_a_classifier_fits_as_in_memory(store):
    X = np.random.default_rng(0).normal(size=(200, 15, 2))
    model, y = ESNClassifier(reservoir(), representation="mean+model", bidirectional=True), X[:, :, 0].sum(axis=1) > 0
    assert_allclose(model.fit(store(X), y).predict_proba(X), model.fit(X, y).predict_proba(X), atol=1e-9)


def test_a_bad_value_is_named_by_its_row(store):
    series = waves(5000, 3)
    series[4321, 2] = np.nan
    with pytest.raises(ValueError, match="y contains NaN at row 4321, column 2"):
        forecaster().fit(store(series))


def test_masked_values_of_a_dask_array_are_missing(small_windows):
    X, y = mapping(3000)
    masked = pytest.importorskip("dask.array").from_array(np.ma.masked_greater(y, 11), 500)
    expected = regressor().fit(X, np.where(y > 11, np.nan, y)).coef_
    assert_allclose(regressor().fit(X, masked).coef_, expected, atol=1e-7)


def test_a_dask_array_of_unknown_length_is_refused():
    series = pytest.importorskip("dask.array").arange(100.0)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        forecaster().fit(series[series > 3])


def test_each_chunk_is_read_about_once_a_pass(small_windows):
    reads = []
    series = pytest.importorskip("dask.array").from_array(waves(100_000, 2), (2500, 2))
    counted = series.map_blocks(lambda block: reads.append(1) or block, meta=np.zeros((0, 0)))
    forecaster(n_jobs=1).fit(counted)
    assert len(reads) < 2 * 40 + 10


def test_memory_does_not_grow_with_the_data(tmp_path):
    stored = mapped(tmp_path / "a.npy", np.random.default_rng(0).random((600_000, 32), np.float32))
    model = forecaster(reservoir=reservoir(8), readout=Readout(1.0), n_jobs=1)
    model.fit(stored[:100])
    tracemalloc.start()
    model.fit(stored)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < stored.nbytes / 2
