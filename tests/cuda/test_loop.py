import contextlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from variants import FORECASTERS, SERIES, TARGETS, forecaster, reservoir

from millpond import Deep
from millpond.engine import runs
from millpond.engine.record import Record

VARIANTS = FORECASTERS | {
    "tiles": (Deep([reservoir(70, activation=["tanh", "sin"]), reservoir(33)]), {}, {}),
    "single": (reservoir(), {}, {"dtype": "float32"}),
}


def both(gpu, work):
    results = []
    for context in (contextlib.nullcontext(), gpu.in_use()):
        with context:
            results.append(np.concatenate([np.ravel(part) for part in work()]))
    return results


def open_and_closed(member, steps=2):
    """Two runs of unequal length, with covariates, each way."""
    circuit, rng = member.circuit, np.random.default_rng(0)
    states, tape = circuit.rest(2), rng.normal(size=(2, 1 + steps, circuit.wiring.n_outputs))
    features = runs.features(
        circuit, Record.of([TARGETS[:2], TARGETS[5:6]], fed=[tape[0, :2], tape[1, :1]]), final=states
    )
    readouts, lengths = np.array([member.weights, -member.weights]), np.array([steps, 1])
    ends = runs.closed_loop(
        circuit, readouts, states, tape, TARGETS, np.array([7, 3]), steps=lengths, which=np.arange(2)
    )
    return features, states, tape, ends


@pytest.mark.parametrize("name", VARIANTS)
def test_the_kernel_equals_the_processors(gpu, monkeypatch, name):
    if gpu.place.type == "cpu":
        monkeypatch.setattr(gpu, "thread_range", (4, 4))
    member = forecaster(VARIANTS[name]).fit(SERIES, TARGETS).model_.members[0]
    np.testing.assert_allclose(*both(gpu, lambda: open_and_closed(member)), atol=1e-5 if name == "single" else 1e-11)


def test_groups_of_threads_share_the_outputs(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "thread_range", (64, 64))
    member = forecaster((reservoir(70), {}, {})).fit(SERIES[:, :3]).model_.members[0]

    def step():
        return [runs.open_loop(member.circuit, member.weights[None], Record.of([SERIES[:1, :0]], fed=[SERIES[:1, :3]]))]

    np.testing.assert_allclose(*both(gpu, step), atol=1e-11)


def test_patches_in_several_blocks_and_launches(gpu, monkeypatch):
    """The simulator runs blocks one after another, so here a launch per step stands in for the grid's barrier."""
    monkeypatch.setattr("millpond.cuda.runner.COST_PER_LAUNCH", 0)
    monkeypatch.setattr(gpu, "resident_blocks", lambda threads: 3)
    member = forecaster(VARIANTS["independent"]).fit(SERIES, TARGETS).model_.members[0]
    np.testing.assert_allclose(*both(gpu, lambda: open_and_closed(member, 3)), atol=1e-11)


def test_the_kernels_compile_for_sm_90():
    pytest.importorskip("numba_cuda")
    script, environment = Path(__file__).with_name("compile_ptx.py"), os.environ | {"NUMBA_ENABLE_CUDASIM": "0"}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    apart, together = done.stdout.split("\0")[:2]
    for ptx in (apart, together):
        assert ".target sm_90" in ptx
        assert "bar.sync" in ptx
        assert "ld.global.cg" in ptx
    assert "cudaCGSynchronize" in together
    assert "cudaCGSynchronize" not in apart
