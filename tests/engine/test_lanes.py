import threading

import numpy as np
import pytest
from cases import layer, waves
from numpy.testing import assert_allclose

from millpond import ESNForecaster, Patches, Readout
from millpond.engine import lanes, runs
from millpond.engine.record import Record
from millpond.runtime.workers import Worker

FIELD = waves(80, 14)


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(lanes, "COST_PER_MEETING", 1)
    monkeypatch.setattr(lanes, "COST_PER_THREAD", 1)


def member(shared):
    patches = Patches(2, 3, shared=shared)
    return ESNForecaster(layer(), readout=Readout(0.1), washout=5, patches=patches).fit(FIELD).model_.members[0]


def forecast(trained, jobs):
    record = Record.of([np.zeros((n, 0)) for n in (30, 9)], fed=[FIELD[:30], FIELD[40:49]])
    states, tape = runs.last_states(trained.circuit, record, jobs), np.zeros((2, 21, 14))
    tape[:, 0] = FIELD[[30, 49]]
    readouts = np.array([trained.weights, 0.9 * trained.weights])
    nothing, options = np.zeros((0, 0)), {"steps": np.array([20, 7]), "which": np.array([1, 0])}
    ends = runs.closed_loop(trained.circuit, readouts, states, tape, nothing, np.zeros(2, int), jobs, **options)
    return np.concatenate([tape.ravel(), ends.ravel()])


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("jobs", [2, 3])
def test_lanes_on_several_threads_equal_lanes_on_one(shared, jobs):
    trained = member(shared)
    assert lanes.threads_for_lanes(trained.circuit, 27, jobs, closed=True) == jobs
    assert_allclose(forecast(trained, jobs), forecast(trained, 1), rtol=0, atol=1e-12)


@pytest.mark.usefixtures("eager")
def test_an_error_in_one_thread_leaves_none_waiting(monkeypatch):
    def fail(steps):
        raise RuntimeError("Lost")

    trained = member(True)
    monkeypatch.setattr(lanes, "ignore", fail)
    with pytest.raises(RuntimeError, match="Lost"):
        forecast(trained, 3)
    workers = [thread for thread in threading.enumerate() if isinstance(thread, Worker)]
    for worker in workers:
        worker.join(30)
    assert not any(worker.is_alive() for worker in workers)
