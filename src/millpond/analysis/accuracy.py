"""The search's metrics, on users' data. Each gives a number for one sequence and an array for several."""

from collections.abc import Callable
from typing import Any

import numpy as np

from millpond import metrics
from millpond.arrays import Floats
from millpond.descriptions.options import check_number
from millpond.estimators.inputs import read
from millpond.estimators.values import as_numbers, check_spread
from millpond.training.moments import Moments


def _measure(metric: Callable[[Floats], Floats], truth: Any, forecast: Any, scale: Any) -> Any:
    wanted = read(truth, "truth", may_miss=True)
    given = read(forecast, "forecast", may_miss=True)
    if given.form.channels != wanted.form.channels:
        raise ValueError(f"forecast has {given.form.channels} channel(s) and truth has {wanted.form.channels}.")
    given = given.like(wanted.form, "truth").require_lengths(wanted.lengths, "one for each of truth")
    if any(np.isnan(rows).all() for rows in wanted.sequences):
        raise ValueError("truth has a sequence of nothing but NaN, so there is nothing to compare with.")
    if scale is None:
        moments = Moments.of(np.concatenate(wanted.sequences))
        check_spread(moments.low, moments.high, "truth")
        scale = moments.normalization("std")[1]
    elif wanted.form.names and hasattr(scale, "keys") and any(name in scale for name in wanted.form.names):
        if absent := [name for name in wanted.form.names if name not in scale]:
            raise ValueError(f"scale lacks the columns {absent} of truth.")
        scale = [scale[name] for name in wanted.form.names]
    scale = as_numbers(scale, "scale").ravel()
    if len(scale) not in (1, wanted.form.channels) or not (np.isfinite(scale) & (scale > 0)).all():
        raise ValueError(f"scale must be one positive number, or one for each of {wanted.form.channels} channel(s).")
    # A missing truth is not counted, but a missing forecast is as wrong as can be.
    pairs = zip(wanted.sequences, given.sequences, strict=True)
    values = np.array([metric((np.where(np.isnan(own), np.inf, own) - true) / scale) for true, own in pairs])
    return float(values[0]) if wanted.form.container == "single" else values


def nrmse(truth: Any, forecast: Any, *, scale: Any = None) -> Any:
    """The root mean square of error / scale. `scale` defaults to each channel's standard deviation in `truth`."""
    return _measure(metrics.nrmse, truth, forecast, scale)


def log_mae(truth: Any, forecast: Any, *, scale: Any = None) -> Any:
    """The base-10 logarithm of the mean of |error| / scale."""
    return _measure(metrics.log_mae, truth, forecast, scale)


def valid_time(
    truth: Any,
    forecast: Any,
    *,
    dt: float = 1.0,
    threshold: float = metrics.VALID_THRESHOLD,
    scale: Any = None,
    lyapunov_exponent: float = 1.0,
) -> Any:
    """The time before the root mean square over channels of error / scale reaches `threshold`.

    With the system's largest `lyapunov_exponent`, it is in Lyapunov times.
    """
    unit = check_number("dt", dt, above=True) * check_number("lyapunov_exponent", lyapunov_exponent, above=True)
    threshold = check_number("threshold", threshold, above=True)
    return unit * _measure(lambda errors: metrics.valid_steps(errors, threshold), truth, forecast, scale)
