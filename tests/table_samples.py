"""Small tables with known futures."""

import numpy as np
import pandas as pd


def dated(values, freq="D", start="2021-03-01", **columns):
    return pd.DataFrame({"date": pd.date_range(start, periods=len(values), freq=freq), "y": values, **columns})


def shops(count=4, rows=90, seed=0):
    """Weekly seasons, a promotion that is known ahead, and weather that is not."""
    rng, parts = np.random.default_rng(seed), []
    for shop in range(count):
        promotion, weather = rng.random(rows) < 0.2, rng.normal(size=rows)
        values = 50 + 5 * np.sin(2 * np.pi * np.arange(rows) / 7 + shop) + 12 * promotion + rng.normal(size=rows)
        parts.append(dated(values, shop=f"s{shop}", promotion=promotion, weather=weather))
    return pd.concat(parts, ignore_index=True)
