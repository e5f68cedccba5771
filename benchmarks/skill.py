"""How far ahead each library forecasts chaos: millpond by default, and the peers after their own tuning.

A model has at most 500 units and sees only the training rows. It forecasts from 20 later starts, each with
200 rows of history, and scores the median valid time. Each cell is the median over seeds, in Lyapunov times.
The peers are given the Lyapunov time, to size their validation runs; millpond is not.
"""

import argparse
import itertools
import os
import time
from functools import partial
from pathlib import Path

import chaos
import numpy as np
from records import collect, print_table

UNITS = 500

# A contestant trains, and returns forecast(histories, steps) -> (starts, steps, channels).


def millpond(train, rows_per_lyapunov, seed):
    from millpond import ESNForecaster

    return partial(chaos.forecast_each, ESNForecaster(random_state=seed).fit(train))


def echostatenetwork(train, rows_per_lyapunov, seed):
    """Its 20-evaluation search with recycle validation, over wider ranges than its defaults."""
    from echostatenetwork import EchoStateNetwork

    length = min(round(2 * rows_per_lyapunov), len(train) // 5)
    model = EchoStateNetwork(
        train.T, N_units=UNITS, upsample=1, N_wash=min(100, len(train) // 10), seed=seed, verbose=False,
        t_train=len(train) - length, t_val=length, t_test=0, perform_test=False,
        Win_type="sparse_dense_bias", bias_in=np.array([0.5]), readout_input=True,
        hyperparameters_to_optimize=["rho", "sigma_in", "leak_rate", "tikh"], grid_midpoints=True,
        rho_range=(0.01, 1.2), sigma_in_range=(-0.5, 1.0), leak_rate_range=(0.15, 1.0),
        tikh_range=[1e-3, 1e-6, 1e-9, 1e-12], bho_noise="gaussian",
    )  # fmt: skip
    model.train(train, plot_training=False)

    def forecast(histories, steps):
        state, rows = np.zeros((UNITS, len(histories))), []
        for inputs in histories.transpose(1, 2, 0):
            outputs, state = model.step(inputs, state)
        for _ in range(steps):
            rows.append(outputs)
            outputs, state = model.step(outputs, state)
        return np.transpose(rows, (2, 0, 1))

    return forecast


def wide_space(trial):
    """resdag's own space stops at ridge 1e-12, but its SVD readout can go far lower."""
    return {
        "alpha": trial.suggest_float("alpha", 1e-26, 1e-2, log=True),
        "spectral_radius": trial.suggest_float("spectral_radius", 0.01, 1.2, log=True),
        "leak_rate": trial.suggest_float("leak_rate", 0.15, 1.0),
        "input_scaling": trial.suggest_float("input_scaling", 0.03, 1.5, log=True),
    }


def resdag(train, rows_per_lyapunov, seed, *, wide=False):
    """Its tuner: the quick preset of 8 trials on its own space, or 20 trials on a wider one."""
    import optuna
    import torch
    from resdag import ESN
    from resdag.hpo.tuning import _default_space

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    torch.set_grad_enabled(False)
    model = ESN(
        UNITS, input_size=train.shape[1], washout=min(100, len(train) // 10), dtype=torch.float64, seed=seed,
        topology=("erdos_renyi", {"p": 10 / UNITS}), sparse=True, readout="svd" if wide else "auto",
    )  # fmt: skip
    own_space = _default_space(model)
    held_out = 0.2 if len(train) < 1000 else min(0.4, max(0.2, 30 * rows_per_lyapunov / len(train)))
    model.tune(
        torch.from_numpy(train), preset="quick", n_trials=20 if wide else 8, n_origins=3, seed=seed,
        search_space=wide_space if wide else lambda trial: own_space(trial) | {"reservoir_size": UNITS},
        validation_fraction=held_out, horizon=int(0.75 * held_out * len(train)),
        threshold=chaos.THRESHOLD, aggregation="mean",
    )  # fmt: skip
    return lambda histories, steps: model.forecast(torch.from_numpy(histories), horizon=steps).numpy()


LIBRARIES = {
    "millpond": millpond,
    "echostatenetwork": echostatenetwork,
    "resdag": resdag,
    "resdag-wide": partial(resdag, wide=True),
}


def measure(library, task, seed, folder):
    data = chaos.load_task(task, seed, folder)
    start = time.perf_counter()
    forecast = LIBRARIES[library](data.train, 1 / (data.dt * data.lyapunov), seed)
    seconds = time.perf_counter() - start
    with np.errstate(all="ignore"):
        return {"seconds": seconds, "valid_times": chaos.valid_times(data, forecast).round(3).tolist()}


def summary(rows, task, library):
    scores = [np.median(row["valid_times"]) for row in rows if (row["task"], row["library"]) == (task, library)]
    if len(scores) > 1:
        return f"{np.median(scores):.1f} ({min(scores):.1f}–{max(scores):.1f}, {len(scores)} seeds)"
    return f"{scores[0]:.1f} (1 seed)" if scores else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where results and generated series are kept")
    parser.add_argument("--only", nargs="*", choices=LIBRARIES, default=LIBRARIES, help="none: just print")
    parser.add_argument("--tasks", nargs="+", help="default: the Lorenz tasks and ten dysts systems")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    tasks = args.tasks or [*chaos.LORENZ_TASKS, *chaos.dysts_names(args.folder)]
    cases = [
        {"library": library, "task": task, "seed": seed}
        for seed, task, library in itertools.product(args.seeds, tasks, args.only)
    ]
    rows = collect(args.folder / "skill.jsonl", measure, cases, folder=args.folder)
    print_table(["Task", *LIBRARIES], [[task, *(summary(rows, task, name) for name in LIBRARIES)] for task in tasks])


if __name__ == "__main__":
    main()
