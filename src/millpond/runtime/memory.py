"""Refusing work that would not fit in memory, before it starts."""

import psutil

from millpond.errors import TooLargeError

_ALWAYS_FITS = 2**26


def fits(size: float) -> bool:
    return size < _ALWAYS_FITS or size < psutil.virtual_memory().available


def require_memory(size: float, what: str, remedy: str) -> None:
    if not fits(size):
        free = psutil.virtual_memory().available
        raise TooLargeError(
            f"{what} needs about {size / 1e9:,.1f} GB of memory and {free / 1e9:,.1f} GB is free. {remedy}"
        )
