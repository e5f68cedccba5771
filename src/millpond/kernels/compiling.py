"""How every kernel is compiled and cached."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# Numba's cache misses edits to callees in other files, so their checksum goes into each cached name.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))

# Full fast-math would assume that no NaN exists; a diverging run must be able to produce one.
OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, releasing the GIL, and cache on disk where a folder is writable."""
    function.__qualname__ += f"_{_SOURCES:08x}"
    kernel = numba.njit(**OPTIONS, **options)(function)
    with contextlib.suppress(RuntimeError):
        kernel.enable_caching()
    return kernel


def compiled_in_place(function: Callable[..., Any]) -> Any:
    """Like `compiled`, for kernels that allocate nothing and so need no reference counts."""
    return compiled(function, _nrt=False)


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of a kernel: plain Python when called from Python, inlined when called from a kernel."""
    return numba.extending.register_jitable(**OPTIONS, _nrt=False, forceinline=True)(function)
