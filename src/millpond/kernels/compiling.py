"""How every kernel is compiled and cached."""

import contextlib
import functools
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps

from millpond.runtime.threads import aside, held_over_fork

# Full fast-math would assume that no NaN exists; a diverging run must be able to produce one.
OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}

# Numba's cache misses edits to callees in other files, so the kernels' sources go into every checksum.
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))).digest()

held_over_fork.append(global_compiler_lock)


class _CheckedFiles:
    """A file with a checksum for each signature. One that is stale, damaged or cannot be written is only a miss.

    Numba's own files fail on damage or a full disk, and their shared index lets two processes that compile at once
    file one signature's code under another's.
    """

    def __init__(self, cache: Any) -> None:
        self._stem = Path(cache.cache_path, cache._impl.filename_base)
        self._stamp = _SOURCES + repr((numba.__version__, cache._impl.locator.get_source_stamp())).encode()

    def _path(self, key: Any) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def _checksum(self, key: Any, content: bytes) -> bytes:
        return hashlib.sha256(self._stamp + repr(key).encode() + content).digest()

    def load(self, key: Any) -> Any:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        return pickle.loads(stored[32:]) if stored[:32] == self._checksum(key, stored[32:]) else None

    def save(self, key: Any, data: Any) -> None:
        content = dumps(data)
        self._path(key).write_bytes(self._checksum(key, content) + content)


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _CheckedFiles(self)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, releasing the GIL, and cache on disk where a folder is writable."""
    kernel = numba.njit(**OPTIONS, **options)(function)
    with contextlib.suppress(RuntimeError):
        kernel._cache = _Cache(function)
    kernel.compile = functools.partial(_compile_aside, kernel.compile)
    return kernel


def _compile_aside(compile_here: Callable[[Any], Any], signature: Any) -> Any:
    """Ctrl-C inside the compiler comes late, is swallowed by its callbacks, or leaves it unusable."""
    if global_compiler_lock.is_locked():  # By this thread, so no other could compile.
        return compile_here(signature)
    return aside(lambda: compile_here(signature))


def compiled_in_place(function: Callable[..., Any]) -> Any:
    """Like `compiled`, for kernels that allocate nothing and so need no reference counts."""
    return compiled(function, _nrt=False)


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of a kernel: plain Python when called from Python, inlined when called from a kernel."""
    return numba.extending.register_jitable(**OPTIONS, _nrt=False, forceinline=True)(function)
