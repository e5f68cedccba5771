"""Errors of a forecast beside those of the seasonal naive one."""

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.tables.panel import Panel


def seasonal_naive(values: Floats, panel: Panel, origins: Ints, horizon: int, season: int) -> Floats:
    """Each row's value in the last season before the origin, or else the last value."""
    rows = origins[:, None] + 1 - season + np.arange(horizon) % season
    earlier = np.where(rows >= panel.starts[panel.owner(origins), None], values[np.maximum(rows, 0)], np.nan)
    return np.where(np.isnan(earlier), panel.bridged(values[:, None])[origins], earlier)


def scores(forecasts: Floats, naive: Floats, truth: Floats, units: Floats) -> dict[str, float]:
    """From (origins, leads) arrays, over the rows that have a value. `units` are MASE's denominators."""
    scored = ~np.isnan(truth + forecasts)
    units = np.broadcast_to(units[:, None], truth.shape)[scored]
    found: dict[str, float] = {"rows": int(scored.sum())}
    for prefix, values in (("", forecasts), ("naive_", naive)):
        errors = np.abs(values - truth)[scored]
        found[f"{prefix}mase"] = mean(errors[units > 0] / units[units > 0])
        found[f"{prefix}rmse"] = mean(errors**2) ** 0.5
    return found


def compared(found: dict[str, float]) -> str:
    """`scores` in words."""
    pairs = [
        f"{key.upper()} {found[key]:.4g} (naive {found[f'naive_{key}']:.4g})"
        for key in ("mase", "rmse")
        if found[key] >= 0
    ]
    return f"held-out {', '.join(pairs)}" if pairs else "too short to validate"


def mean(values: Floats) -> float:
    return float(values.mean()) if values.size else np.nan
