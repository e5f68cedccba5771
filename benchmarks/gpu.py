"""On a machine with an NVIDIA GPU: run the parity tests on it, then time it against two processor cores.

Each time is the best of several whole calls, after one that compiles. Drawing the reservoir and all transfers count.
"""

import argparse
import os
import subprocess
import sys
import timeit
from functools import partial
from pathlib import Path

from millpond import ESNForecaster, Patches, Readout, Reservoir, datasets


def model(units, device, **options):
    reservoir = Reservoir(units, spectral_radius=0.6, input_scaling=0.2, leak_rate=1.0)
    return ESNForecaster(reservoir, readout=Readout(1e-4), washout=20, n_jobs=2, device=device, **options)


def seconds(call, repeats):
    return min(timeit.repeat(call, number=1, repeat=repeats))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=2000, help="of the single reservoir, on Lorenz")
    parser.add_argument("--patch-units", type=int, default=5000, help="shared by 16 patches of Kuramoto-Sivashinsky")
    parser.add_argument("--steps", type=int, default=16_000)
    options = parser.parse_args()
    simulated = os.environ.setdefault("NUMBA_ENABLE_CUDASIM", "0") != "0"
    tests = subprocess.run([sys.executable, "-m", "pytest", "tests/cuda"], cwd=Path(__file__).parents[1])
    if tests.returncode:
        sys.exit("The parity tests failed, so nothing was timed.")
    lorenz, field = datasets.lorenz(options.steps), datasets.kuramoto_sivashinsky(options.steps, 100, 128)
    times = {}
    for device in ("cuda", "cpu"):
        single, patched = model(options.units, device), model(options.patch_units, device, patches=Patches(8, 6))
        single.fit(lorenz).forecast(2)
        times[device] = (
            1e6 * seconds(partial(single.forecast, options.steps), 3) / options.steps,
            seconds(partial(single.fit, lorenz), 3),
            seconds(partial(patched.fit, field), 2 if device == "cuda" else 1),
        )
    print(f"{'':24}{'simulator' if simulated else 'GPU':>12}{'2 cores':>12}{'ratio':>9}")
    for name, gpu, cpu in zip(("Closed-loop step, µs", "Fit, s", "Patched fit, s"), *times.values(), strict=True):
        print(f"{name:24}{gpu:12.3f}{cpu:12.3f}{cpu / gpu:9.1f}")


if __name__ == "__main__":
    main()
