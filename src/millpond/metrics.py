"""Measures of a run's error. Each takes errors (..., steps, channels) in standard deviations; NaN is not counted."""

import numpy as np

from millpond.arrays import Floats

VALID_THRESHOLD = 0.4
_FLOOR = 1e-16


def _mean(values: Floats, axis: int | tuple[int, ...]) -> Floats:
    present = ~np.isnan(values)
    return np.asarray(np.sum(values, axis=axis, where=present) / np.maximum(present.sum(axis=axis), 1))


def nrmse(errors: Floats) -> Floats:
    return np.sqrt(_mean(errors**2, (-2, -1)))


def log_mae(errors: Floats) -> Floats:
    """The base-10 logarithm of the mean absolute error."""
    return np.log10(_mean(np.abs(errors), (-2, -1)) + _FLOOR)


def log_mae_over_horizons(errors: Floats) -> Floats:
    """`log_mae` averaged over the whole run and its first third, ninth and twenty-seventh.

    Over one long horizon the mean of a chaotic series beats a forecast that was exact at first and then lost phase.
    """
    return np.asarray(
        np.mean([log_mae(errors[..., : -(-errors.shape[-2] // part), :]) for part in (1, 3, 9, 27)], axis=0)
    )


def valid_steps(errors: Floats, threshold: float = VALID_THRESHOLD) -> Floats:
    """The steps before the root mean square over the channels reaches `threshold`."""
    holds = np.logical_and.accumulate(np.sqrt(_mean(errors**2, -1)) < threshold, axis=-1)
    return np.asarray((holds & ~np.isnan(errors).all(axis=-1)).sum(axis=-1), float)
