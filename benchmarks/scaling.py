"""How millpond's time and memory grow, and what its variants and its first call cost. Linux and macOS only."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from records import best_time, collect, print_table

from millpond import ESNForecaster, Patches, Readout, Reservoir, datasets


def forecaster(units, ridge=1e-6, noise=0.0, patches=None, **options):
    reservoir = Reservoir(units, **{"spectral_radius": 0.8, "input_scaling": 0.3, "leak_rate": 0.7} | options)
    return ESNForecaster(reservoir, readout=Readout(ridge, skip=False), washout=200, noise=noise, patches=patches)


def peak_megabytes(call):
    """The most that NumPy and Python hold at once during the call, beyond what they held before it."""
    tracemalloc.start()
    call()
    return tracemalloc.get_traced_memory()[1] / 1e6


def long_record():
    series, model = datasets.lorenz(5_000_000), forecaster(500, ridge=1e-3)
    start = time.perf_counter()
    return {"peak, MB": peak_megabytes(lambda: model.fit(series)), "fit, s": time.perf_counter() - start}


def patches(sites):
    field = datasets.kuramoto_sivashinsky(1000, length=100 * sites / 128, points=sites)
    model = forecaster(300, ridge=1e-2, noise=1e-2, patches=Patches(4, 6))
    fit, _ = best_time(lambda: model.fit(field), 1)
    forecast, _ = best_time(lambda: model.forecast(300), 1)
    return {"fit, s": fit, "forecast, s": forecast, "peak, MB": peak_megabytes(lambda: model.fit(field).forecast(300))}


def variant(options):
    series = datasets.lorenz(20_000)
    model = forecaster(500, ridge=1e-3, **options).fit(series)
    return {
        "predict, s": best_time(lambda: model.predict(series))[0],
        "forecast, s": best_time(lambda: model.forecast(10_000))[0],
    }


def start_up():
    program = "import millpond, numpy; millpond.ESNForecaster().fit(numpy.sin(numpy.arange(300) / 5)).forecast(9)"
    with tempfile.TemporaryDirectory() as cache:

        def seconds(*arguments):
            start, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
            return time.perf_counter() - start

        return {
            "first process, s": seconds("-c", program),
            "second process, s": seconds("-c", program),
            "--help, s": seconds("-m", "millpond", "--help"),
        }


NAMES = ["tanh", "sigmoid", "relu", "sin", "identity"]
CASES = {
    "5 million steps, 500 units": (long_record,),
    **{f"patches on {sites} sites": (patches, sites) for sites in (128, 512, 2048)},
    "plain": (variant, {}),
    "per-unit leak": (variant, {"leak_rate": "uniform"}),
    "five activations in shares": (variant, {"activation": NAMES}),
    "five activations interleaved": (variant, {"activation": NAMES * 100}),
    "Python activation": (variant, {"activation": np.tanh}),
    "start-up": (start_up,),
}


def measure(case):
    function, *arguments = CASES[case]
    return function(*arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where results are kept")
    parser.add_argument("--only", nargs="*", choices=CASES, default=CASES, help="none: just print")
    args = parser.parse_args()
    rows = collect(args.folder / "scaling.jsonl", measure, [{"case": case} for case in args.only])
    print_table(
        ["Case", "Figure", "Value"], [[row["case"], name, row[name]] for row in rows for name in row if name != "case"]
    )


if __name__ == "__main__":
    main()
