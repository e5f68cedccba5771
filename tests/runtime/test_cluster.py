"""Fits on a real scheduler with two worker processes on loopback, against the same fits without one."""

import os
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError

import numpy as np
import pytest
from numpy.testing import assert_allclose
from stored_cases import FORECASTERS, deep_and_mixed, forecaster, mapping, regressor, reservoir, waves
from table_samples import shops

from millpond import ESNClassifier, Patches, Search, TableForecaster
from millpond.engine import spreading
from millpond.estimators import sources
from millpond.runtime import cluster, progress
from millpond.training.statistics import Statistics

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")


@pytest.fixture(scope="module")
def address():
    # Dask's scheduler and workers open a small HTTP server even without a dashboard.
    quiet = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=quiet
    ) as local:
        yield local.scheduler_address


@pytest.fixture
def both(address, monkeypatch):
    """Runs a function of a `store` alone on plain arrays and then on the cluster; also gives the tasks' answers."""
    on_workers, answers = cluster.on_workers, []
    monkeypatch.setattr(cluster, "on_workers", lambda calls: (answers.append(x) or x for x in on_workers(calls)))
    monkeypatch.setattr(spreading, "_COST_WORTH_SENDING", 0)

    def run(fit, store=lambda values: da.from_array(values, (700, *values.shape[1:]))):
        expected = fit(np.asarray)
        with distributed.Client(address):
            found = fit(store)
        assert len(answers) >= 2
        return found, expected

    run.answers = answers
    return run


@pytest.mark.parametrize("options", FORECASTERS.values(), ids=FORECASTERS)
def test_stretches_of_one_record(both, options):
    series = waves(10_003, 4)
    assert_allclose(*both(lambda store: forecaster(**options).fit(store(series)).forecast(10)), atol=1e-7)


def test_fifty_unequal_sequences_in_memory_with_a_deep_mixed_reservoir(both):
    X, y = zip(*(mapping(30 + 7 * seed, seed) for seed in range(50)), strict=True)
    model = regressor(reservoir=deep_and_mixed(), noise=0.01)
    assert_allclose(*both(lambda _: model.fit(list(X), list(y)).predict(X[0])), atol=1e-9)


@pytest.mark.parametrize("shape", [(120,), (120, 15)], ids=["per sequence", "per step"])
def test_a_classifier_and_its_seeds(both, shape):
    X, y = np.random.default_rng(0).normal(size=(120, 15, 2)), np.random.default_rng(1).integers(3, size=shape)
    model = ESNClassifier(
        reservoir(), representation="auto" if shape[1:] else "mean", search=Search(seeds=2), washout=2
    )
    assert_allclose(*both(lambda store: model.fit(store(X), y).predict_proba(X), lambda x: da.from_array(x, 50)))
    assert sum(isinstance(answer, Statistics | tuple) for answer in both.answers) == 4


def test_the_series_of_a_table(both, monkeypatch):
    for module in ("model", "target"):
        monkeypatch.setattr(f"millpond.tables.{module}.BATCH_ROWS", 100)
    assert_allclose(*both(lambda _: TableForecaster(3, target="y", id="shop").fit(shops(4, 70)).forecast()["y"]))


def test_a_persisted_stack(both):
    stack = np.stack([waves(800, 2, seed) for seed in range(5)])
    found = both(lambda store: forecaster().fit(store(stack)).forecast(5), lambda x: da.from_array(x, 300).persist())
    assert_allclose(*found, atol=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {"search": Search(3, seeds=2, combine="mean")},
        {"search": Search(2, per_patch=True), "patches": Patches(1, 0, shared=False)},
    ],
)
def test_seeds_and_patches_are_searched_on_the_workers(both, options):
    series, model = waves(1000, 2), forecaster(reservoir=reservoir(leak_rate="auto"), **options)
    assert_allclose(*both(lambda store: model.fit(store(series)).forecast(10)), atol=1e-6)
    searches = [answer for answer in both.answers if isinstance(answer, tuple) and isinstance(answer[-1], list)]
    assert len(searches) == 2
    assert len(pickle.dumps(searches)) < series.nbytes


def test_only_statistics_come_back_from_zarr(both, tmp_path):
    series = waves(100_000, 4)
    stored = pytest.importorskip("zarr").create_array(tmp_path / "a.zarr", data=series, chunks=(9000, 4))
    assert_allclose(*both(lambda store: forecaster().fit(store(series)).coef_, lambda _: stored), atol=1e-7)
    assert len(pickle.dumps(both.answers)) < series.nbytes / 100


def test_a_memory_map_travels_as_its_name(both, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "SMALL_BYTES", 0)
    series, path = waves(9000, 4).astype("float32"), tmp_path / "a.npy"
    np.save(path, series)
    for mode in "rc":
        view = np.load(path, mmap_mode=mode)[10:, ::2]
        assert_allclose(
            *both(lambda store: forecaster().fit(store(series[10:, ::2])).coef_, lambda _, v=view: v), atol=1e-7
        )
    np.save(tmp_path / "other.npy", series + 1)
    view = np.load(path, mmap_mode="r")
    os.replace(tmp_path / "other.npy", path)
    with pytest.raises(OSError, match="same path on every worker"):
        both(lambda store: forecaster().fit(store(series)), lambda _: view)


def test_an_error_on_a_worker_reaches_the_caller_with_its_cause(address):
    def read(block):
        raise RuntimeError(f"the tape broke in process {os.getpid()}") from OSError("bad sector")

    series = waves(5000, 2)
    with distributed.Client(address):
        with pytest.raises(RuntimeError, match="the tape broke") as caught:
            forecaster().fit(da.from_array(series, 1000).map_blocks(read, meta=series[:0]))
        series[4000, 1] = np.inf
        with pytest.raises(ValueError, match="infinity at row 4000, column 1"):
            forecaster().fit(da.from_array(series, 1000))
    assert not str(caught.value).endswith(f" {os.getpid()}")
    assert str(caught.value.__cause__) == "bad sector"


def test_cancelling_does_not_wait_for_the_workers(address):
    stop = threading.Event()
    stop.set()
    with distributed.Client(address), progress.stoppable(stop), pytest.raises(CancelledError):
        cluster.spread(time.sleep, [0.3, 0.3], 1)


def test_a_fit_inside_a_task_stays_on_its_worker(address):
    model, series = forecaster(reservoir=reservoir(300)), waves(10_000, 2)
    with distributed.Client(address) as client:
        fitted = client.gather(client.map(model.fit, [series, series + 0], pure=False))
    assert_allclose(fitted[0].forecast(5), model.fit(series).forecast(5), atol=1e-7)


def test_killing_a_worker_in_mid_fit_gives_the_same_model(both, tmp_path):
    series, marker, caller, calls = waves(4000, 2), str(tmp_path / "killed"), os.getpid(), []

    def activation(values):
        calls.append(1)
        if os.getpid() != caller and len(calls) == 1000:
            try:
                os.mkdir(marker)
            except FileExistsError:
                return np.tanh(values)
            os.kill(os.getpid(), 9)
        return np.tanh(values)

    model = forecaster(reservoir=reservoir(activation=activation))
    assert_allclose(*both(lambda store: (calls.clear(), model.fit(store(series)).coef_)[1]), atol=1e-7)
    assert os.path.exists(marker)


def test_one_machine_never_imports_dask():
    code = "import sys, millpond.runtime.cluster as c; assert c.spread(abs, [-1, -2], 2) == [1, 2]; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"dask", "distributed"} & set(modules)
