"""Small fitted models of every architecture, for tests of code that reads a `Circuit` without the CPU engine."""

import numpy as np
from cases import layer

from millpond import NVAR, Deep, ESNForecaster, ESNRegressor, Patches, Readout, Wide

_TIME = np.arange(90.0)[:, None]
SERIES = 0.6 * np.sin(0.3 * _TIME + np.arange(4)) + 0.05 * np.random.default_rng(0).normal(size=(90, 4))
TARGETS = np.column_stack([np.roll(SERIES[:, 0], 2) * SERIES[:, 1], SERIES[:, 2] ** 2])


def reservoir(units=9, **options):
    return layer(units, connections=3, **options)


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


# Each is (architecture, options of the readout, options of the estimator).
COMMON = {
    "plain": (reservoir(), {}, {}),
    "scattered": (reservoir(40, topology="random", input_weights="sparse", leak_rate=1.0), {"squares": "append"}, {}),
    "deep": (Deep([reservoir(), reservoir(6, leak_rate=0.4)]), {"squares": "alternate", "skip": False}, {}),
    "mixed": (
        reservoir(10, activation=["tanh", "relu", "sin", "sigmoid", "identity"], leak_rate="uniform"),
        {"activation": "tanh"},
        {},
    ),
    "slots": (reservoir(input_activation="sin", state_activation="sigmoid", topology="dense"), {}, {}),
    "nvar": (Wide([NVAR(2, 3), reservoir(5)]), {"increments": True}, {}),
}
CALLABLE = (reservoir(activation=softmax, state_activation=np.arctan), {"activation": np.sinh}, {})
FORECASTERS = COMMON | {
    "partial": (reservoir(), {}, {"observed": [0, 2], "difference": [2]}),
    "shared": (reservoir(), {}, {"patches": Patches(2, 1, periodic=False)}),
    "independent": (reservoir(), {}, {"patches": Patches(2, 1, shared=False)}),
}
REGRESSORS = COMMON | {
    "feedback": (reservoir(), {}, {"feedback": True}),
    "ensemble": (reservoir(), {}, {"ensemble": 2}),
    "starter": (reservoir(30, leak_rate=0.3), {"ridge": 1e-8}, {"soft_start": True, "washout": 30}),
}


def _build(kind, variant, options):
    architecture, readout, own = variant
    return kind(architecture, readout=Readout(**{"ridge": 0.1} | readout), **{"washout": 5} | own | options)


def forecaster(variant, **options):
    return _build(ESNForecaster, variant, options)


def regressor(variant, **options):
    return _build(ESNRegressor, variant, options)
