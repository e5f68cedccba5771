"""What would hang in the child of a fork, beyond the BLAS and the compiler, which `threads` looks after."""

import functools
import os
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

_polars = {"has run": False, "is lost": False}

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Without the lock that Python 3.11 shares among all instances, which a child could inherit locked."""

        def __init__(self, function: Any) -> None:
            super().__init__(function)
            self.lock = nullcontext()


def require_polars() -> None:
    """Polars would wait for ever on threads that a fork did not copy."""
    if _polars["is lost"]:
        raise RuntimeError(
            "Polars cannot run in a process that was forked after it had run, and it is needed for its own frames, "
            'for time zones and for dates in text. Start the process with multiprocessing.get_context("spawn").'
        )


def _look_for_polars_threads() -> None:
    for name in Path("/proc/self/task").glob("*/comm") if "polars" in sys.modules else ():
        with suppress(OSError):  # The thread has ended.
            _polars["has run"] |= name.read_bytes() == b"polars-0\n"


if sys.platform == "linux":
    os.register_at_fork(
        before=_look_for_polars_threads, after_in_child=lambda: _polars.update({"is lost": _polars["has run"]})
    )
