"""Small data, and models with nothing left to search, for the tests of the core."""

import numpy as np

from millpond import ESNForecaster, ESNRegressor, Readout, Reservoir, ReservoirTransformer


def waves(rows=200, channels=2, seed=0, noise=0.05):
    """Noisy sines, each with its own period, mean and size."""
    rng, index = np.random.default_rng(seed), np.arange(channels)
    clean = np.sin(np.arange(rows)[:, None] * (0.2 + 0.13 * (index % 5)) + rng.uniform(0, 6, channels))
    return (clean + noise * rng.normal(size=clean.shape)) * (1 + index % 3) + index % 4


def responses(X):
    """Two outputs that depend on the present row and the one before."""
    before = np.vstack([X[:1], X[:-1]])
    return np.column_stack([np.sin(X[:, 0]) + before[:, -1], X[:, 0] * before[:, 0]])


def layer(units=20, **options):
    return Reservoir(units, **{"spectral_radius": 0.7, "input_scaling": 0.4, "leak_rate": 0.8} | options)


def _fixed(estimator, reservoir, options):
    model = estimator(reservoir or layer(), readout=Readout(1e-2), washout=10)
    return model.set_params(**options)


def regressor(reservoir=None, **options):
    return _fixed(ESNRegressor, reservoir, options)


def forecaster(reservoir=None, **options):
    return _fixed(ESNForecaster, reservoir, options)


def drawn(reservoir, channels=2, **options):
    """The blocks of the network that `reservoir` draws."""
    return ReservoirTransformer(reservoir, **options).fit(waves(30, channels)).network_.blocks
