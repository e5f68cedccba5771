"""Ctrl-C as a terminal sends it: a real SIGINT to another process."""

import signal
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="POSIX signals and glibc's exit")

# Each job would take minutes, or never end. A line "now" asks for the signal once it is under way.
JOBS = """
import signal, sys, threading
import numpy as np
import cases
from millpond import datasets
from millpond.kernels.compiling import compiled
from millpond.runtime import progress
from threadpoolctl import threadpool_info

def decomposing(matrix):
    print("now", flush=True)
    while True:
        svd(matrix)

def once(*report, said=[]):
    if not said:
        said.append(report)
        print("now", flush=True)

def kernel():
    return 1

def compiling():
    jitted = compiled(kernel)
    jitted._compiler.compile = lambda *_: print("now", flush=True) or threading.Event().wait()
    jitted()

def generating():
    threading.Timer(0.05, print, ["now"], {"flush": True}).start()
    datasets.lorenz(100_000, dt=1000)

signal.signal(signal.SIGINT, signal.default_int_handler)
datasets.lorenz(1)
series, large = cases.waves(), cases.layer(800, topology="ring")
model = cases.forecaster().fit(series)
before, blas, svd = model.forecast(20), threadpool_info(), np.linalg.svd
np.linalg.svd = decomposing

def forecasting():
    with progress.watching(once):
        model.forecast(20_000_000)

for job in (
    generating,
    forecasting,
    lambda: model.set_params(reservoir=large, readout__ridge=0).fit(series),
    compiling,
):
    try:
        job()
    except KeyboardInterrupt:
        print(np.array_equal(model.forecast(20), before) and threadpool_info() == blas, flush=True)
sys.exit(7)
"""


def test_ctrl_c_is_answered_the_model_is_unchanged_and_the_exit_waits_for_nothing(child):
    answers = []
    with child(JOBS) as process:
        for line in process.stdout:
            if line == "now\n":
                process.send_signal(signal.SIGINT)
            else:
                answers.append(line.strip())
        assert (process.wait(), process.stderr.read(), answers) == (7, "", ["True"] * 4)
