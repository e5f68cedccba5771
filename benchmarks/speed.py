"""Time millpond and the published ESN libraries on identical work, each in a process of its own.

plain, deep (4 layers) and mixed (tanh, sigmoid, relu): 20,000 rows of Lorenz-63, and a forecast of 10,000.
patches: 2,000 rows of Kuramoto–Sivashinsky on 128 points, 32 patches of UNITS each, and a forecast of 1,000.
`fit` includes drawing the reservoir, `predict` is open loop, and `forecast` is closed loop after 200 rows.
Times are seconds, the best of a few runs after a warm-up. The errors show that each model has learnt.
"""

import argparse
from pathlib import Path

import numpy as np
from adapters import ADAPTERS, WARMUP
from records import best_time, collect, print_table, speedup
from scipy.linalg.blas import dsyrk

from millpond.datasets import kuramoto_sivashinsky, lorenz

STEPS, JOBS, ERRORS = 20_000, ("fit", "predict", "forecast"), ("one_step_rmse", "ten_step_rmse")
FLOOR = "dsyrk"  # The Gram matrix alone, which no ridge fit can avoid.
LIBRARIES = [*ADAPTERS["plain"], FLOOR]


def rmse(rows, truth):
    return float(np.sqrt(np.mean((rows - truth) ** 2)))


def measure(work, library, units, budget_s):
    if library == FLOOR:
        states = np.random.default_rng(0).normal(size=(STEPS - WARMUP, units))
        return {"fit": best_time(lambda: dsyrk(1.0, states.T), budget_s)[0]}
    if work == "patches":
        series, horizon = kuramoto_sivashinsky(2001, length=100, points=128), 1000
    else:
        series, horizon = lorenz(STEPS + 1), 10_000
    series, row = (series - series.mean(0)) / series.std(0), {}
    row["fit"], (predict, forecast) = best_time(lambda: ADAPTERS[work][library](series, units), budget_s)
    row["predict"], rows = best_time(lambda: predict(series[:-1]), budget_s)
    row["one_step_rmse"] = rmse(rows[WARMUP:], series[WARMUP + 1 :])
    if forecast:
        row["forecast"], rows = best_time(lambda: forecast(series[:WARMUP], horizon), budget_s)
        row["ten_step_rmse"] = rmse(rows[:10], series[WARMUP : WARMUP + 10])
    return row


def report(rows):
    """Rows of one work. A ratio is the fastest peer's time over this row's, so more is faster."""
    lines = []
    for row in sorted(rows, key=lambda row: (row["units"], LIBRARIES.index(row["library"]))):
        rivals = [other for other in rows if other["units"] == row["units"]]
        peers = [other for other in rivals if not other["library"].startswith(("millpond", FLOOR))]
        floor = next((other["fit"] for other in rivals if other["library"] == FLOOR), None)
        timings = [cell for job in JOBS for cell in (row.get(job), speedup(row, job, peers))]
        lines.append([row["units"], row["library"], *timings, floor and row["fit"] / floor, *map(row.get, ERRORS)])
    jobs = [cell for job in JOBS for cell in (f"{job}, s", "speed-up")]
    print_table(["Units", "Library", *jobs, "fit / dsyrk", "1-step RMSE", "10-step RMSE"], lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where results are kept")
    parser.add_argument("--work", nargs="+", choices=["plain", "deep", "mixed", "patches"], default=["plain"])
    parser.add_argument("--only", nargs="*", choices=LIBRARIES, default=LIBRARIES, help="none: just print")
    parser.add_argument("--units", nargs="+", type=int, default=[100, 500, 2000])
    parser.add_argument("--budget", type=float, default=4.0, help="seconds after which a job is not repeated")
    args = parser.parse_args()
    for work in args.work:
        cases = [
            {"work": work, "library": library, "units": units}
            for units in args.units
            for library in args.only
            if library in ADAPTERS[work] or (library == FLOOR and work != "patches")
        ]
        rows = collect(args.folder / f"speed-{work}.jsonl", measure, cases, budget_s=args.budget)
        print(f"## {work}\n")
        report(rows)


if __name__ == "__main__":
    main()
