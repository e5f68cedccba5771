"""Plain, per-unit leak, mixed and deep reservoirs of 300 units on four tasks.

Every variant gets the same default search over its radius, input scaling, leak and ridge; the per-unit variant
searches its lowest leak instead of one for all. Memory capacity has no search: each variant takes the best of one grid
of radii and scalings on another draw of the input. Cells are medians over the seeds.
"""

import argparse
import itertools
from pathlib import Path

import accuracy
import chaos
import numpy as np
from records import collect, print_table

from millpond import Deep, ESNForecaster, ESNRegressor, LeakRates, Range, Reservoir, datasets
from millpond.analysis import memory_capacity

UNITS = 300
VARIANTS = {
    "plain": lambda leak="auto", **options: Reservoir(UNITS, leak_rate=leak, **options),
    "per-unit leak": lambda leak=None, **options: Reservoir(
        UNITS, leak_rate=LeakRates("log_uniform", low=0.3 if leak else Range(0.05, 1.0, log=True)), **options
    ),
    "mixed": lambda leak="auto", **options: Reservoir(
        UNITS, leak_rate=leak, activation=["tanh", "sigmoid", "sin", "identity"], **options
    ),
    "deep": lambda leak="auto", **options: Deep(3, units=UNITS // 3, leak_rate=leak, **options),
}


def capacity(variant, seed):
    def of(options, input_seed):
        return float(memory_capacity(variant(1.0, **options), random_state=input_seed))

    grid = [{"spectral_radius": r, "input_scaling": s} for r, s in itertools.product((0.9, 1.1, 1.3), (0.01, 0.1))]
    return of(max(grid, key=lambda options: of(options, 1000 + seed)), seed)


def measure(variant, seed):
    make, lorenz = VARIANTS[variant], chaos.load_task("lorenz", seed, None)
    inputs, outputs = datasets.narma(8000, random_state=seed)
    narma = ESNRegressor(make(), feedback=False, random_state=seed).fit(inputs[:5000], outputs[:5000])
    errors = narma.predict(inputs[5000:], history=inputs[:5000]) - outputs[5000:]
    return {
        "Mackey–Glass, log10 NRMSE at step 84": next(iter(accuracy.mackey_glass(seed, None, make()).values())),
        "Lorenz, Lyapunov times": accuracy.lorenz_valid_time(
            ESNForecaster(make(), random_state=seed).fit(lorenz.train), lorenz.test
        ),
        "NARMA-10, NRMSE": np.sqrt(np.mean(errors**2)) / outputs.std(),
        "Memory capacity": capacity(make, seed),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where results are kept")
    parser.add_argument("--seeds", nargs="*", type=int, default=range(5))
    args = parser.parse_args()
    cases = [{"variant": variant, "seed": seed} for seed in args.seeds for variant in VARIANTS]
    rows = collect(args.folder / "variants.jsonl", measure, cases)
    tasks = [name for name in rows[0] if name not in ("variant", "seed")]
    medians = [
        [variant, *(float(np.median([row[task] for row in rows if row["variant"] == variant])) for task in tasks)]
        for variant in VARIANTS
    ]
    print_table(["Reservoir", *tasks], medians)


if __name__ == "__main__":
    main()
