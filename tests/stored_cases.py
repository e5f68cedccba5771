"""Models and data that take every path of a stored or spread fit."""

import numpy as np

from millpond import Deep, ESNForecaster, ESNRegressor, LeakRates, Patches, Readout, Reservoir


def reservoir(units=30, **options):
    return Reservoir(units, **{"spectral_radius": 0.7, "input_scaling": 0.4, "leak_rate": 0.8} | options)


def deep_and_mixed(units=18):
    kinds = ["tanh", "sigmoid", "relu"] * (units // 3)
    return Deep([reservoir(units, leak_rate=LeakRates("uniform", 0.5, 1.0), activation=kinds) for _ in range(3)])


def waves(rows, channels, seed=0):
    rng = np.random.default_rng(seed)
    phases = np.arange(rows)[:, None] * 0.21 + np.arange(channels) * 0.8 + rng.uniform(0, 6)
    return 5 + np.sin(phases) + 0.4 * np.sin(phases * 0.37) + 0.05 * rng.normal(size=(rows, channels))


def mapping(rows, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, 2)) + seed % 3
    return X, np.column_stack([np.roll(X[:, 0], 2) * X[:, 1], 10 + np.roll(X[:, 1], 1)])


def forecaster(**options):
    fixed = {"reservoir": reservoir(), "readout": Readout(1e-3, solver="qr"), "washout": 20}
    return ESNForecaster(**fixed | options)


def regressor(**options):
    return ESNRegressor(**{"reservoir": reservoir(), "readout": Readout(1e-3, solver="qr"), "washout": 20} | options)


FORECASTERS = {
    "plain": {},
    "gram": {"readout": Readout(10.0)},
    "deep": {"reservoir": deep_and_mixed(), "washout": "auto"},
    "noise": {"noise": 0.01},
    "stride and difference": {"stride": 3, "difference": [0, 2], "noise": 0.01},
    "observed": {"observed": [1]},
    "shared patches": {"patches": Patches(2, 1)},
    "independent patches": {"patches": Patches(2, 1, shared=False)},
    "pca": {"reservoir": reservoir(pca=2)},
    "never forgets": {"reservoir": reservoir(leak_rate=1e-4)},
}
