"""Converting the user's values to floats, and refusing those that cannot be computed with."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from millpond.arrays import Floats
from millpond.estimators import sources
from millpond.kernels.stepping import LARGEST_VALUE
from millpond.runtime.memory import require_memory

CHECKED_AT_ONCE = 2**20


def as_numbers(value: Any, name: str) -> Floats:
    value = sources.loaded(value, name) if sources.is_stored(value) else value
    array = value if isinstance(value, np.ndarray) else np.asarray(value)
    require_memory(8.0 * array.size * (array.dtype != float), f"Converting {name} to floats", "Pass fewer rows.")
    kinds = {array.dtype.kind}
    if array.dtype == object:  # NumPy would turn its own dates and complex numbers into floats.
        kinds = {np.dtype(kind).kind for kind in set(map(type, array.flat)) if issubclass(kind, np.generic)}
    if "c" in kinds:
        raise ValueError(f"Complex data not supported: pass the real and imaginary parts of {name} as two channels.")
    if kinds & {"m", "M"}:
        raise ValueError(f"{name} holds dates or durations, not numbers. For a dated table, use TableForecaster.")
    try:
        return np.asarray(np.ma.filled(array.astype(float, copy=False), np.nan))
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must hold numbers: {error}") from None


def is_usable(rows: Floats) -> bool:
    return bool(rows.min() >= -LARGEST_VALUE and rows.max() <= LARGEST_VALUE)


def check_values(
    rows: Floats, where: str, may_miss: Any = False, names: Sequence[Any] | None = None, first_row: int = 0
) -> None:
    """Refuse the first value that is not a usable number. `may_miss` admits NaN, in all channels or in some."""
    step = max(1, CHECKED_AT_ONCE // rows.shape[1])
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        if is_usable(block):
            continue
        for row, column in np.argwhere(~(np.abs(block) <= LARGEST_VALUE) & ~(np.isnan(block) & may_miss))[:1]:
            value = block[row, column]
            what = (
                "NaN"
                if np.isnan(value)
                else "infinity"
                if np.isinf(value)
                else f"{value:g}, beyond ±{LARGEST_VALUE:g},"
            )
            remedy = " Fill the gap, or use TableForecaster, which bridges gaps." if np.isnan(value) else ""
            place = f"row {first_row + start + row}, column {names[column] if names else column}"
            raise ValueError(f"{where} contains {what} at {place}.{remedy}")


def check_spread(low: Floats, high: Floats, name: str) -> None:
    """Refuse data whose variance underflows, as it would pass for constant."""
    if 0 < (spread := np.fmax.reduce(high - low, initial=0)) < 1 / LARGEST_VALUE:
        raise ValueError(
            f"{name} varies by only {spread:.3g}, less than {1 / LARGEST_VALUE:g}. Give it in smaller units."
        )
