"""Fits on a Dask scheduler with single-threaded worker processes on loopback.

scaling: one worker and then two fit a forecaster to one long record of Lorenz-63 in Zarr. The bytes are those of the
  pickled tasks and of their results. The projection to 100 workers assumes a core for each, storage that keeps up,
  and that all bytes cross the caller's one link, after which it merges and solves as fast as it did here.
memory: two workers under a memory limit train patches on a Zarr field of several times their combined limit.
"""

import argparse
import math
import pickle
import resource
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import cloudpickle
import numpy as np
import xarray
import zarr
from distributed import Client, LocalCluster

from millpond import ESNForecaster, Patches, Readout, Reservoir
from millpond.datasets import lorenz
from millpond.engine import spreading
from millpond.runtime import cluster
from millpond.training.statistics import Statistics

LINK_BYTES_PER_S = 1.25e9  # 10 Gbit/s.


@contextmanager
def workers(count, memory_limit=0):
    quiet = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": quiet}
    with LocalCluster(n_workers=count, memory_limit=memory_limit, **options) as local, Client(local) as client:
        yield client


@contextmanager
def counting():
    """The tasks, the bytes that they take and give, and the caller's seconds of merging."""
    totals, on_workers, absorb = (
        dict.fromkeys(("tasks", "out", "back", "merging"), 0),
        cluster.on_workers,
        Statistics.absorb,
    )

    def counted(calls):
        calls = list(calls)
        totals["tasks"] += len(calls)
        totals["out"] += sum(len(cloudpickle.dumps(call)) for call in calls)
        for result in on_workers(calls):
            totals["back"] += len(pickle.dumps(result))
            yield result

    def timed(self, other):
        start = time.perf_counter()
        absorb(self, other)
        totals["merging"] += time.perf_counter() - start

    cluster.on_workers, Statistics.absorb = counted, timed
    try:
        yield totals
    finally:
        cluster.on_workers, Statistics.absorb = on_workers, absorb


def model(units, **options):
    reservoir = Reservoir(units, spectral_radius=0.5, input_scaling=0.2, leak_rate=1.0)
    return ESNForecaster(reservoir, **{"readout": Readout(1e-6, solver="qr"), "washout": 100} | options)


def timed_fit(estimator, data):
    start = time.perf_counter()
    estimator.fit(data)
    return time.perf_counter() - start


def scaling(folder, rows, units):
    series = zarr.create_array(folder / "lorenz.zarr", data=lorenz(rows), chunks=(50_000, 3))
    head, seconds, forecasts = zarr.create_array(folder / "head.zarr", data=series[:2500]), {}, {}
    for count in (1, 2):
        with workers(count), counting() as totals:
            estimator = model(units).fit(head)  # The workers import and load their kernels.
            fixed = timed_fit(estimator, head)
            totals.update(dict.fromkeys(totals, 0))
            seconds[count], forecasts[count] = timed_fit(estimator, series), estimator.forecast(100)
        print(f"{count} worker(s): {seconds[count]:.1f} s, {totals['tasks']} tasks, ", end="")
        print(
            f"{totals['out'] / 1e6:.2f} MB out, {totals['back'] / 1e6:.1f} MB back, {totals['merging']:.2f} s merging"
        )
    print(
        f"Speed-up {seconds[1] / seconds[2]:.2f}; forecasts differ by {np.abs(forecasts[1] - forecasts[2]).max():.1e}"
    )
    shares = totals["tasks"] - 2  # The others found the moments.
    per_share = (totals["out"] + totals["back"]) / shares / LINK_BYTES_PER_S + totals["merging"] / (shares - 1)
    print(f"On the caller: {1000 * per_share:.0f} ms for each share; a fit of 2,500 rows takes {fixed:.2f} s")
    for times in (1, 60):
        work, tasks = times * seconds[1], 100 * math.ceil(times * rows * units**2 / 4 / 100 / spreading._COST_PER_TASK)
        # The caller deals with one wave of results while the workers compute the next.
        waves, computing, merging = tasks // 100, work / tasks, 100 * per_share
        projected = fixed + computing + (waves - 1) * max(computing, merging) + merging
        print(f"PROJECTION, 100 workers, {work:,.0f} s of work: {projected:.1f} s, {work / projected:.0f} times one")


def memory(folder, limit, times):
    sites, chunk = 1024, 1024
    rows = math.ceil(times * 2 * limit / (8 * sites * chunk)) * chunk
    field = zarr.open_group(folder / "field.zarr").create_array(
        "u", shape=(rows, sites), chunks=(chunk, sites), dtype="f8", compressors=None, dimension_names=("time", "x")
    )

    profile = np.random.default_rng(0).normal(size=sites)

    def waves(start, stop):
        """It moves on by a site each step."""
        return profile[(np.arange(sites) - np.arange(start, stop)[:, None]) % sites]

    for start in range(0, rows, chunk):
        field[start : start + chunk] = waves(start, start + chunk)
    with workers(2, limit) as client, counting() as totals:
        estimator = model(16, patches=Patches(16, 2), readout=Readout(1.0))
        before = client.run(lambda dask_worker: dask_worker.id)
        seconds = timed_fit(estimator, xarray.open_zarr(folder / "field.zarr", consolidated=False)["u"])
        peaks = client.run(lambda: 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss).values()
        restarted = before != client.run(lambda dask_worker: dask_worker.id)
    error = np.abs(estimator.forecast(20) - waves(rows, rows + 20)).max().item()
    print(f"{field.nbytes / 1e9:.2f} GB, {field.nbytes / (2 * limit):.1f} times the limit, in {seconds:.1f} s")
    print(f"Workers peaked at {max(peaks) / 1e6:.0f} MB of {limit / 1e6:.0f} MB; restarted: {restarted}")
    print(f"{totals['out'] / 1e6:.2f} MB out, {totals['back'] / 1e6:.2f} MB back; 20-step error {error:.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", choices=("scaling", "memory"))
    parser.add_argument("--rows", type=int, default=1_380_000)
    parser.add_argument("--units", type=int, default=1000)
    parser.add_argument("--limit", type=float, default=500e6, help="Each worker's memory limit, in bytes.")
    parser.add_argument("--times", type=float, default=4, help="The field's size over the combined limit.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.work == "scaling":
            scaling(Path(scratch), options.rows, options.units)
        else:
            memory(Path(scratch), int(options.limit), options.times)
