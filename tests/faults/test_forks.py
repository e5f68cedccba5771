import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="fork is for Linux")

FORKS = """
import os, signal, threading, time, warnings
import numpy as np
import cases
from numba.core.compiler_lock import global_compiler_lock
from threadpoolctl import threadpool_info
from millpond.runtime.threads import blas_threads

def job():
    with global_compiler_lock:  # As a first use of any kernel would.
        pass
    return cases.forecaster(cases.layer(100)).fit(cases.waves(6000)).forecast(5)

def fitting():
    cases.forecaster(cases.layer(1100, topology="ring"), readout__solver="qr").fit(cases.waves(50))

def multiplying(matrix=np.ones((600, 600))):
    with blas_threads(2):
        matrix @ matrix

def compiling():
    with blas_threads(1), global_compiler_lock:
        time.sleep(0.02)

def repeat(work):
    while not stop.is_set():
        work()
        begun.set()

warnings.simplefilter("ignore", DeprecationWarning)
wanted, blas = job(), threadpool_info()
for work in (fitting, multiplying, compiling):
    stop, begun = threading.Event(), threading.Event()
    thread = threading.Thread(target=repeat, args=[work])
    thread.start()
    begun.wait()
    for _ in range(2):
        if not os.fork():
            signal.alarm(60)
            os._exit(not (np.array_equal(job(), wanted) and threadpool_info() == blas))
        print(os.wait()[1])
    stop.set()
    thread.join()
print(threadpool_info() == blas)

import pandas, polars
from millpond import TableForecaster

polars.DataFrame({"a": [1, 2], "b": [3, 4]}).select(polars.all() * 2)
dates = pandas.date_range("2020-01-01", periods=40)
for times in (dates, dates.astype(str)):
    if not os.fork():
        signal.alarm(120)
        try:
            TableForecaster(horizon=2).fit(pandas.DataFrame({"date": times, "y": cases.waves(40, 1)[:, 0]})).forecast()
        except RuntimeError as error:
            os._exit(3 + ("spawn" not in str(error)))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_a_fork_amid_other_threads_work_leaves_parent_and_child_with_the_same_numbers(child):
    with child(FORKS) as process:
        output, errors = process.communicate()
    assert (output.split(), errors) == (["0"] * 6 + ["True", "0", "3"], "")
