"""Live use, against rclib and ReservoirPy, each in a process of its own.

step       one sample of Lorenz-63 in, one prediction out, from Python
rls_block  recursive least squares over a block of 2,000 rows, per row, ending with usable weights
rls_sample predicting one sample and then learning from it
endurance  millpond alone: 10 million rows with forgetting, a constant stretch and a change of system
Times are microseconds, the best of a few runs after a warm-up. The errors are those after six passes over the block.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from adapters import CONNECTIONS, LEAK, RADIUS, RIDGE, SCALE, millpond_reservoir
from records import best_time, collect, print_table, speedup

from millpond import ESNRegressor, OnlineReadout, Readout, ReservoirTransformer
from millpond.datasets import lorenz

ROWS, SAMPLES, PASSES, ONLINE_RIDGE = 2000, 200, 6, 1e-2
JOBS = ("step", "rls_block", "rls_sample")


def millpond(X, y, units, forgetting):
    """A library's (step, learn a block, predict and learn a sample, predict)."""
    ridge = ESNRegressor(millpond_reservoir(units), readout=Readout(RIDGE), washout=0).fit(X, y)
    # With forgetting the peers' ridge only starts them off, and fades. Ours lasts, so it is left at its default.
    readout = OnlineReadout(ONLINE_RIDGE if forgetting == 1 else "auto", forgetting=forgetting)
    online = ESNRegressor(millpond_reservoir(units), readout=readout, washout=0)
    return ridge.stream().step, lambda X, y: online.partial_fit(X, y).solve(), online.learn, online.predict


def rclib(X, y, units, forgetting, solver="rank1_update"):
    from rclib import ESN, readouts, reservoirs

    def network(readout):
        model = ESN()
        model.add_reservoir(reservoirs.RandomSparse(units, RADIUS, CONNECTIONS / units, LEAK, SCALE, include_bias=True))
        model.set_readout(readout)
        return model

    def learn_sample(row, target):
        online.predict_online(row)
        online.partial_fit(None, target)

    ridge = network(readouts.Ridge(RIDGE, include_bias=True))
    ridge.fit(X, y)
    online = network(readouts.Rls(forgetting, ONLINE_RIDGE, include_bias=True, solver=solver))
    return ridge.predict_online, online.partial_fit, learn_sample, online.predict


def rclib_rank_k(X, y, units, forgetting, batch=32):
    """Its Woodbury update is quickest on batches of about this size."""
    step, learn, learn_sample, predict = rclib(X, y, units, forgetting, "rank_k_update")

    def learn_block(X, y):
        for start in range(0, len(X), batch):
            learn(X[start : start + batch], y[start : start + batch])

    return step, learn_block, learn_sample, predict


def reservoirpy(X, y, units, forgetting):
    from reservoirpy.mat_gen import uniform
    from reservoirpy.nodes import RLS, Reservoir, Ridge

    def reservoir():
        drawn = {"rc_connectivity": CONNECTIONS / units, "input_connectivity": 1.0, "Win": uniform, "bias": uniform}
        return Reservoir(units, lr=LEAK, sr=RADIUS, input_scaling=SCALE, seed=0, **drawn)

    ridge, online = (reservoir() >> Ridge(RIDGE)).fit(X, y), reservoir() >> RLS(ONLINE_RIDGE, forgetting=forgetting)
    return ridge.step, online.partial_fit, lambda row, target: online.partial_fit(row[None], target[None]), online.run


LIBRARIES = {library.__name__: library for library in (millpond, rclib, rclib_rank_k, reservoirpy)}


def measure(library, units, forgetting):
    series = lorenz(ROWS + 1)
    series = (series - series.mean(0)) / series.std(0)
    X, y = series[:-1], series[1:]
    step, learn_block, learn_sample, predict = LIBRARIES[library](X, y, units, forgetting)
    rows, targets = (list(each[:, None] if library.startswith("rclib") else each) for each in (X, y))

    def step_all():
        for row in rows:
            step(row)

    def learn_samples():
        for row, target in zip(rows[:SAMPLES], targets, strict=False):
            learn_sample(row, target)

    for _ in range(PASSES):
        learn_block(X, y)
    figures = {"rmse": float(np.sqrt(np.mean((predict(X) - y)[200:] ** 2)))}
    figures["step"] = best_time(step_all, 0.5, 20)[0] / ROWS * 1e6
    figures["rls_block"] = best_time(lambda: learn_block(X, y), 0.5, 50)[0] / ROWS * 1e6
    return figures | {"rls_sample": best_time(learn_samples, 0.3, 50)[0] / SAMPLES * 1e6}


def endurance(way, blocks=100, rows=100_000, forgetting=0.999):
    """The input is constant for blocks 30 to 59, and the system changes at block 80."""
    readout, rng = OnlineReadout(1e-6, forgetting=forgetting), np.random.default_rng(0)
    model = ESNRegressor(millpond_reservoir(50), readout=readout, washout=100, normalize=None)
    states, lines, began = ReservoirTransformer(model.reservoir, normalize=None), [], time.perf_counter()
    for block in range(blocks):
        u = np.full(rows, 0.5) if 30 <= block < 60 else rng.uniform(-1, 1, rows)
        y = np.sin(np.roll(u, 1)) + 0.5 * u if block < 80 else np.roll(u, 2) * u - u
        first = model.learn(u[:10_000], y[:10_000]) - y[:10_000] if block in (60, 80) else []
        getattr(model, way)(u[len(first) : -1000], y[len(first) : -1000])
        last = model.learn(u[-1000:], y[-1000:]) - y[-1000:]
        if len(first):
            lines.append([block * rows + 10_000, np.std(first[-1000:]), None, np.abs(model.coef_).max()])
        if block in (29, 59, 79, blocks - 1):
            # The same weighted problem from the last rows alone, by NumPy's SVD.
            design = np.column_stack([np.ones(rows), states.fit_transform(u), u])[-60_000:]
            roots = np.sqrt(forgetting ** np.arange(len(design))[::-1])
            penalty = np.sqrt(model.course_.pupils[0].rule.penalties[0]) * np.eye(design.shape[1])[1:]
            wanted = np.concatenate([y[-len(design) :] * roots, np.zeros(len(penalty))])
            exact = np.linalg.lstsq(np.vstack([design * roots[:, None], penalty]), wanted)[0]
            gap = np.abs(design[-1000:] @ (model.get_weights() - exact)).max()
            lines.append([(block + 1) * rows, np.sqrt(np.mean(last**2)), gap, np.abs(model.coef_).max()])
    print_table(["Row", "RMSE of the last 1,000 predictions", "Gap to the exact solution", "Largest weight"], lines)
    print(f"{time.perf_counter() - began:.0f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where results are kept")
    parser.add_argument("--only", nargs="*", choices=LIBRARIES, default=list(LIBRARIES), help="none: just print")
    parser.add_argument("--units", nargs="+", type=int, default=[100, 500])
    parser.add_argument("--forgetting", nargs="+", type=float, default=[1.0, 0.999])
    parser.add_argument("--endurance", choices=["partial_fit", "learn"], help="run this test, through this method")
    args = parser.parse_args()
    if args.endurance:
        return endurance(args.endurance)
    cases = [
        {"library": library, "units": units, "forgetting": forgetting}
        for units in args.units
        for forgetting in args.forgetting
        for library in args.only
    ]
    rows, lines = collect(args.folder / "live.jsonl", measure, cases), []
    for row in sorted(rows, key=lambda row: (row["units"], -row["forgetting"])):
        alike = [other for other in rows if (other["units"], other["forgetting"]) == (row["units"], row["forgetting"])]
        peers = [other for other in alike if other["library"] != "millpond"]
        timings = [cell for job in JOBS for cell in (row[job], speedup(row, job, peers))]
        lines.append([row["units"], row["forgetting"], row["library"], *timings, row["rmse"]])
    jobs = [cell for job in JOBS for cell in (f"{job}, µs", "speed-up")]
    return print_table(["Units", "Forgetting", "Library", *jobs, "RMSE"], lines)


if __name__ == "__main__":
    main()
