"""millpond's accuracy on standard tasks that need no peer. Nothing is chosen on test rows.

Each task returns named figures for one seed; the table gives their median and range. Silverbox needs the file
SNLS80mV.csv of Wigren & Schoukens (2013), saved as silverbox_SNLS80mV.csv in the folder given by --data.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import chaos
import numpy as np
from records import collect, print_table

from millpond import DivergenceError, ESNForecaster, ESNRegressor, Patches, Readout, Reservoir, Search, datasets


def timed_fit(model, *data, **options):
    start = time.perf_counter()
    return model.fit(*data, **options), time.perf_counter() - start


def lorenz_valid_time(model, rows, **options):
    task = chaos.Task(rows, rows, rows, 0.02, 0.906)
    return float(np.median(chaos.valid_times(task, partial(chaos.forecast_each, model, **options))))


def lorenz_by_hand(seed, data):
    task = chaos.load_task("lorenz", seed, None)
    reservoir = Reservoir(500, spectral_radius=0.1, input_scaling=0.15, leak_rate=1.0)
    model = ESNForecaster(reservoir, readout=Readout(ridge=1e-24), washout=200, random_state=seed).fit(task.train)
    return {"Lyapunov times": lorenz_valid_time(model, task.test)}


def lorenz_free_runs(seed, data):
    """Ten runs of 1,000 Lyapunov times. One has left if it passes the data's range by a tenth, or stops swinging."""
    task = chaos.load_task("lorenz", seed, None)
    model, margin, left = ESNForecaster(random_state=seed).fit(task.train), 0.1 * np.ptp(task.test, axis=0), 0
    for start in range(200, 10_200, 1000):
        try:
            run = model.forecast(round(1000 / 0.906 / 0.02), history=task.test[start - 200 : start])
        except DivergenceError:
            left += 1
            continue
        inside = ((run > task.test.min(0) - margin) & (run < task.test.max(0) + margin)).all()
        left += not (inside and (run[-5000:].std(0) > 0.8 * task.test.std(0)).all())
    return {"runs of 10 that leave the attractor": int(left)}


def lorenz_parameters(seed, data):
    """Trained at Rayleigh numbers 28, 34 and 40. Lyapunov times are those of 28, which understates the others'."""
    trained = (28, 34, 40)
    sequences = [datasets.lorenz(10_000, rho=rho, random_state=100 * seed + rho) for rho in trained]
    model = ESNForecaster(random_state=seed).fit(sequences, parameters=trained)
    tests = {rho: datasets.lorenz(13_000, rho=rho, random_state=100 * seed + rho) for rho in (31, 37)}
    return {f"Lyapunov times at {rho}": lorenz_valid_time(model, rows, parameters=rho) for rho, rows in tests.items()}


def lorenz_from_x(seed, data):
    task = chaos.load_task("lorenz", seed, None)
    model = ESNForecaster(observed=[0], random_state=seed).fit(task.train)
    errors = (model.predict(task.test[:-1, 0]) - task.test[1:])[200:] / task.test.std(0)
    return {"NRMSE of y and z": float(np.sqrt(np.mean(errors[:, 1:] ** 2)))}


def mackey_glass(seed, data, reservoir=None):
    series = datasets.mackey_glass(25_000, random_state=seed).ravel()
    model = ESNForecaster(reservoir or Reservoir(1000), random_state=seed).fit(series[:3000])
    starts = np.arange(4000, 24_000, 200)
    forecasts = np.array(model.forecast(84, history=[series[start - 1000 : start] for start in starts]))
    return {
        "log10 NRMSE at step 84": np.log10(
            np.sqrt(np.mean((forecasts[:, -1] - series[starts + 83]) ** 2)) / series.std()
        )
    }


def kuramoto_sivashinsky(seed, data, *, length, points, lyapunov, rows, model):
    field = datasets.kuramoto_sivashinsky(rows + 12_000, length=length, points=points, random_state=seed)
    model, seconds = timed_fit(model().set_params(random_state=seed), field[:rows])
    steps, starts = round(15 / lyapunov / 0.25), range(rows + 200, rows + 10_200, 500)
    forecasts = chaos.forecast_each(model, [field[start - 200 : start] for start in starts], steps)
    errors = np.sqrt(np.mean((forecasts - [field[start : start + steps] for start in starts]) ** 2, axis=2))
    valid = np.logical_and.accumulate(errors < 0.5 * np.sqrt(np.mean(field**2)), axis=1).sum(axis=1)
    return {"Lyapunov times": float(np.median(valid)) * 0.25 * lyapunov, "seconds to fit": seconds}


def silverbox(seed, data):
    """The 700 inputs between training and test warm the model up. It never sees an output after training."""
    drive, response = np.loadtxt(data / "silverbox_SNLS80mV.csv", delimiter=",", skiprows=1, usecols=(0, 1)).T
    model, seconds = timed_fit(ESNRegressor(random_state=seed), drive[40_700:105_000], response[40_700:105_000])
    errors = model.predict(drive[105_700:127_400], history=drive[105_000:105_700]) - response[105_700:127_400]
    return {"RMSE, mV": 1000 * np.sqrt(np.mean(errors**2)), "seconds to fit": seconds}


def no_structure(seed, data):
    """RMSE over 50 steps from 200 starts, relative to that of the training mean or of the last value."""
    noise, starts, figures = np.random.default_rng(seed).normal(size=23_000), np.arange(2500, 22_500, 100), {}
    for name, series in (("white noise", noise), ("random walk", noise.cumsum())):
        model = ESNForecaster(random_state=seed).fit(series[:2000])
        truth = np.array([series[start : start + 50] for start in starts])
        forecasts = model.forecast(50, history=[series[start - 300 : start] for start in starts])
        naive = series[:2000].mean() if name == "white noise" else series[starts - 1, None]
        figures[f"{name}, error over naive"] = np.sqrt(
            np.mean((forecasts - truth) ** 2) / np.mean((naive - truth) ** 2)
        )
    return figures


small_field = partial(kuramoto_sivashinsky, length=22, points=64, lyapunov=0.049, rows=20_000)
TASKS = {
    "lorenz-by-hand": lorenz_by_hand,
    "lorenz-free-runs": lorenz_free_runs,
    "lorenz-parameters": lorenz_parameters,
    "lorenz-from-x": lorenz_from_x,
    "mackey-glass": mackey_glass,
    "ks22-tutorial": partial(small_field, model=lambda: ESNForecaster(Reservoir(250), patches=Patches(8, 4))),
    "ks22-tutorial-4-seeds": partial(
        small_field, model=lambda: ESNForecaster(Reservoir(250), patches=Patches(8, 4), search=Search(seeds=4))
    ),
    "ks22": partial(small_field, model=lambda: ESNForecaster(patches=Patches(4, 12))),
    "ks100": partial(
        kuramoto_sivashinsky,
        **{"length": 100, "points": 128, "lyapunov": 0.09, "rows": 8000},
        model=lambda: ESNForecaster(Reservoir(5000), patches=Patches(4, 8)),
    ),
    "silverbox": silverbox,
    "no-structure": no_structure,
}


def measure(task, seed, data):
    return TASKS[task](seed, data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where results are kept")
    parser.add_argument("--data", type=Path, default=Path())
    parser.add_argument("--only", nargs="*", choices=TASKS, default=TASKS, help="none: just print")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    args = parser.parse_args()
    cases = [{"task": task, "seed": seed} for seed in args.seeds for task in args.only]
    figures = {}
    for row in collect(args.folder / "accuracy.jsonl", measure, cases, data=args.data):
        for name in [name for name in row if name not in ("task", "seed")]:
            figures.setdefault((row["task"], name), []).append(float(row[name]))
    lines = [[*key, float(np.median(values)), min(values), max(values), len(values)] for key, values in figures.items()]
    print_table(["Task", "Figure", "Median", "Lowest", "Highest", "Seeds"], lines)


if __name__ == "__main__":
    main()
