"""Time a 20-evaluation search on 10,000 rows of Lorenz-63, in millpond and in echostatenetwork.

Both tune the spectral radius and input scaling of 500 units by recycle validation, with 4 folds of 100 steps
and 4 ridge values. echostatenetwork's evaluation is timed alone. millpond's is its whole search over 20, so
it also bears the optimiser and the final fit. `millpond_default` is `ESNForecaster().fit(series)`.
"""

import argparse
import importlib
import time
from pathlib import Path

from records import best_time, collect, print_table, speedup

from millpond.datasets import lorenz

UNITS, EVALUATIONS, FOLDS, LENGTH, WASHOUT = 500, 20, 4, 100, 50
RIDGES, RADII = (1e-8, 1e-10, 1e-12, 1e-16), (0.01, 1.2)


def millpond(series):
    from millpond import Choice, ESNForecaster, Range, Readout, Reservoir, Search, Validation

    model = ESNForecaster(
        Reservoir(UNITS, spectral_radius=Range(*RADII), input_scaling=Range(0.01, 1.0, log=True), leak_rate=1.0),
        readout=Readout(ridge=Choice(*RIDGES)),
        washout=WASHOUT,
        search=Search(evaluations=EVALUATIONS, validation=Validation("recycle", folds=FOLDS, length=LENGTH)),
    )
    seconds, _ = best_time(lambda: model.fit(series))
    return {"search": seconds, "evaluation": seconds / EVALUATIONS}


def millpond_default(series):
    from millpond import ESNForecaster

    return {"search": best_time(lambda: ESNForecaster().fit(series))[0]}


def echostatenetwork(series):
    from echostatenetwork import EchoStateNetwork, validation

    importlib.import_module("skopt")  # Otherwise it is imported inside the timed search.
    evaluations = []

    def timed_validation(*arguments, **options):
        start = time.perf_counter()
        score = validation.RVC_Noise(*arguments, **options)
        evaluations.append(time.perf_counter() - start)
        return score

    model = EchoStateNetwork(
        series.T, N_units=UNITS, connect=10, upsample=1, N_wash=WASHOUT, N_func_evals=EVALUATIONS,
        N_folds=FOLDS, t_val=LENGTH, t_train=len(series) - LENGTH, t_test=0, perform_test=False,
        rho_range=RADII, sigma_in_range=(-2, 0), tikh_range=list(RIDGES), norm_method="std",
        Win_type="sparse_dense_bias", verbose=False,
    )  # fmt: skip
    start = time.perf_counter()
    model.train(series, plot_training=False, validation_strategy=timed_validation)
    return {"search": time.perf_counter() - start, "evaluation": sum(evaluations) / len(evaluations)}


LIBRARIES = {library.__name__: library for library in (millpond, millpond_default, echostatenetwork)}


def measure(library):
    return LIBRARIES[library](lorenz(10_000))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where results are kept")
    parser.add_argument("--only", nargs="*", choices=LIBRARIES, default=LIBRARIES, help="none: just print")
    args = parser.parse_args()
    rows = collect(args.folder / "search.jsonl", measure, [{"library": library} for library in args.only])
    peers = [row for row in rows if not row["library"].startswith("millpond")]
    print_table(
        ["Library", "search, s", "speed-up", "evaluation, s", "speed-up"],
        [
            [
                row["library"],
                *(x for job in ("search", "evaluation") for x in (row.get(job), speedup(row, job, peers))),
            ]
            for row in rows
        ],
    )


if __name__ == "__main__":
    main()
