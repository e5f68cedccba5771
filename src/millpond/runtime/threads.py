"""Sharing the cores between kernels that release the GIL and the BLAS."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import copy_context
from numbers import Integral
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from millpond.runtime.device import current_device
from millpond.runtime.progress import checkpoint, stoppable

Item = TypeVar("Item")
Result = TypeVar("Result")

_cores = functools.cache(joblib.cpu_count)
_blas_lock = threading.Lock()
_blas_limits: list[int] = []
_blas_originals: list[Any] = []


def count_jobs(n_jobs: int | None) -> int:
    """None and -1 mean every core, -2 all but one, and so on. A GPU is driven by one thread."""
    if current_device() is not None:
        return 1
    if n_jobs is None:
        return _cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a whole number other than 0, or None for every core; got {n_jobs!r}.")
    return max(1, _cores() + 1 + n_jobs) if n_jobs < 0 else min(n_jobs, _cores())


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], jobs: int) -> list[Result]:
    """`work` on each item, in order. An error or Ctrl-C stops the other threads at their next checkpoint."""

    def one(item: Item) -> Result:
        checkpoint()
        return work(item)

    if min(jobs, len(items)) <= 1:
        return [one(item) for item in items]
    # A pool per call survives fork and nests safely.
    pool, stop = ThreadPoolExecutor(min(jobs, len(items))), threading.Event()
    try:
        with stoppable(stop):
            futures = [pool.submit(copy_context().run, one, item) for item in items]
        for future in wait(futures, return_when=FIRST_EXCEPTION).done:
            future.result()
        return [future.result() for future in futures]
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)


@functools.cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  The controller sees only libraries that are loaded.

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Limit the BLAS. The setting is process-wide, so the lowest open limit holds and the last one out restores."""
    libraries = _blas().lib_controllers

    def apply() -> None:
        for library, original in zip(libraries, _blas_originals, strict=True):
            # threadpoolctl lets only one thread limit OpenBLAS, and silently ignores the others until it lets go.
            let_go = getattr(library, "clear_controlling_thread", lambda force: None)
            let_go(force=True)
            library.set_num_threads(min([original, *_blas_limits]))
            let_go(force=True)

    with _blas_lock:
        if not _blas_limits:
            _blas_originals[:] = [library.num_threads for library in libraries]
        _blas_limits.append(count)
        apply()
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.remove(count)
            apply()


def solver_threads(size: int, jobs: int) -> AbstractContextManager[None]:
    """`blas_threads` for factorising a matrix of this size. On a small one, threads only get in each other's way."""
    return blas_threads(jobs if size > 1000 else 1)
