import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import cases
import joblib
import pytest
from cases import layer, waves
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info

from millpond import ESNForecaster, Reservoir, Search
from millpond.kernels import compiling
from millpond.runtime import progress, threads
from millpond.runtime.threads import blas_threads, count_jobs, in_threads


def blas_counts():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def test_n_jobs_counts_as_in_scikit_learn_and_never_passes_the_cores():
    cores = joblib.cpu_count()
    assert [count_jobs(n) for n in (None, -1, -2, 1, 10**6, -(10**6))] == [cores, cores, max(cores - 1, 1), 1, cores, 1]


def test_results_keep_their_order():
    assert in_threads(lambda item: time.sleep(0.01 * (3 - item)) or item, range(4), 4) == [0, 1, 2, 3]


def test_an_error_stops_the_other_threads():
    started, stopped = threading.Event(), threading.Event()

    def work(fails):
        if fails:
            started.wait(10)
            raise KeyError("failed")
        started.set()
        try:
            for _ in range(10_000):
                progress.checkpoint()
                time.sleep(0.001)
        except CancelledError:
            stopped.set()

    with pytest.raises(KeyError, match="failed"):
        in_threads(work, [False, True], 2)
    assert stopped.wait(10)


def test_overlapping_blas_limits_are_undone_in_any_order():
    first, second, before = blas_threads(1), blas_threads(2), blas_counts()
    first.__enter__(), second.__enter__()
    assert set(blas_counts()) == {1}
    first.__exit__(None, None, None), second.__exit__(None, None, None)
    assert blas_counts() == before


def test_any_thread_can_limit_the_blas_after_another_has():
    def limited():
        with blas_threads(1):
            return set(blas_counts())

    with ThreadPoolExecutor(1) as pool:
        assert [limited(), pool.submit(limited).result(), limited()] == [{1}] * 3


def test_one_job_starts_no_thread(monkeypatch):
    monkeypatch.setattr(threads, "on_new_threads", None)
    monkeypatch.setattr(compiling, "aside", lambda call: call())
    series = waves(6000)
    model = ESNForecaster(Reservoir(60), search=Search(3, seeds=2), n_jobs=1).fit(series)
    assert model.predict(series).shape == model.forecast(6000, history=series).shape == series.shape


def test_the_same_thread_count_gives_the_same_bits_and_another_the_same_to_rounding():
    series = waves(8000)
    one, two, again = (cases.forecaster(layer(100), n_jobs=n, noise=0.01).fit(series).forecast(20) for n in (1, 2, 2))
    assert_array_equal(two, again)
    assert_allclose(one, two, atol=1e-6)


def test_concurrent_callers_share_a_model_and_fit_their_own():
    model, before = cases.forecaster(layer(100)).fit(waves(500)), blas_counts()

    def work(seed):
        series = waves(3000, seed=seed)
        return model.forecast(300, history=series), cases.forecaster().fit(series).forecast(300)

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(work, range(6))), list(map(work, range(6))))
    assert blas_counts() == before


def test_a_long_forecast_reports_progress_and_can_be_stopped():
    model, stop, reports = cases.forecaster(layer(300)).fit(waves()), threading.Event(), []
    with (
        progress.watching(lambda *report: (reports.append(report), stop.set())),
        progress.stoppable(stop),
        pytest.raises(CancelledError),
    ):
        model.forecast(1_000_000)
    ((_, done, total),) = reports
    assert 0 < done < total == 1_000_000


def test_only_the_outer_stage_is_reported():
    reports = []
    with progress.watching(lambda *report: reports.append(report)), progress.stage("outer", 2) as outer:
        with progress.stage("inner", 1) as inner:
            inner(1)
        outer(1), outer(5)
    assert reports == [("outer", 1, 2), ("outer", 2, 2)]
