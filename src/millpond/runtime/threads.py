"""Sharing the cores between kernels that release the GIL and the BLAS, safely across Ctrl-C, fork and exit."""

import atexit
import ctypes
import functools
import os
import platform
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from numbers import Integral
from typing import Any, TypeVar, cast

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from millpond.runtime.device import current_device
from millpond.runtime.progress import checkpoint
from millpond.runtime.workers import Worker, on_new_threads

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

_LARGE = 2**19  # Values in a matrix whose decomposition takes a noticeable part of a second.

_cores = functools.cache(joblib.cpu_count)
_blas_changed = threading.Condition()
_blas_limits: dict[object, tuple[int, int]] = {}  # The thread and the count of each open limit.
_blas_originals: list[int] = []
_awaited_by_fork: set[int] = set()
held_over_fork: list[Any] = []  # Locks that a child would inherit locked, with no thread left to release them.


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
    if min(jobs, len(items)) > 1:
        return on_new_threads(work, items, min(jobs, len(items)))
    results = []
    for item in items:
        checkpoint()
        results.append(work(item))
    return results


def aside(call: Callable[[], Result]) -> Result:
    """`call()`, off the main thread, which stays free to answer Ctrl-C and then leaves the call to end by itself.

    So the call must release the GIL, as `numpy.linalg` does and most of `scipy.linalg` does not, and must change
    nothing that outlives a failure.
    """

    def limited(_: None) -> Result:
        with blas_threads(_cores()):  # This tells fork and exit of a call that has been left.
            return call()

    return on_new_threads(limited, [None], 1)[0] if threading.current_thread() is threading.main_thread() else call()


def interruptible(function: Function) -> Function:
    """A library's function, run `aside` whenever it is given a large array."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if any(isinstance(argument, np.ndarray) and argument.size >= _LARGE for argument in arguments):
            return aside(lambda: function(*arguments, **options))
        return function(*arguments, **options)

    return cast(Function, call)


@functools.cache
def _blas() -> list[Any]:
    import scipy.linalg  # noqa: F401  The controller sees only libraries that are loaded.

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _open_limit(key: object, count: int) -> None:
    if not _blas_limits:
        _blas_originals[:] = [library.num_threads for library in _blas()]
    _blas_limits[key] = threading.get_ident(), count
    _apply_limits()


def _close_limit(key: object) -> None:
    if _blas_limits.pop(key, None):
        _apply_limits()


def _apply_limits() -> None:
    counts = [count for _, count in _blas_limits.values()]
    for library, original in zip(_blas(), _blas_originals, strict=True):
        # threadpoolctl lets only one thread limit OpenBLAS, and silently ignores the others until it lets go.
        let_go = getattr(library, "clear_controlling_thread", lambda force: None)
        let_go(force=True)
        library.set_num_threads(min([original, *counts]))
        let_go(force=True)
    if _awaited_by_fork:
        _awaited_by_fork.discard(threading.get_ident())
        _blas_changed.notify_all()


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Limit the BLAS. The setting is process-wide, so the lowest open limit holds and the last one out restores."""
    key = object()
    try:
        with _blas_changed:
            _open_limit(key, count)
        yield
    finally:
        with _blas_changed:
            _close_limit(key)


def solver_threads(size: int, jobs: int) -> AbstractContextManager[None]:
    """`blas_threads` for factorising a matrix of this size. On a small one, threads only get in each other's way."""
    return blas_threads(jobs if size > 1000 else 1)


def _before_fork() -> None:
    """OpenBLAS hangs if a fork finds its threads at work. So let it start none, and wait for the calls under way."""
    _blas_changed.acquire()
    if _blas_limits and not isinstance(threading.current_thread(), Worker):  # A worker would wait for its caller.
        limits = _blas_limits.values()
        _awaited_by_fork.update({thread for thread, _ in limits} - {thread for thread, count in limits if count == 1})
        _open_limit(("fork", threading.get_ident()), 1)
        _blas_changed.wait_for(lambda: not _awaited_by_fork)
    for lock in held_over_fork:
        lock.acquire()


def _after_fork(in_child: bool) -> None:
    for lock in held_over_fork:
        lock.release()
    me = threading.get_ident()
    for key, (thread, _) in list(_blas_limits.items()):
        if key == ("fork", me) or (in_child and thread != me):
            _close_limit(key)
    _blas_changed.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _after_fork(False), after_in_child=lambda: _after_fork(True)
    )


@atexit.register
def _exit_past_running_calls() -> None:
    """OpenBLAS and LLVM hang or crash if they are unloaded under a call. Once Python is done, end without that."""
    running = _blas_limits or any(isinstance(thread, Worker) for thread in threading.enumerate())
    if running and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.on_exit(libc._exit, None)
        for thread in set(map(int, os.listdir("/proc/self/task"))) - {threading.get_native_id()}:
            with suppress(OSError):  # Their work is unwanted, and would slow Python's own ending severalfold.
                os.setpriority(os.PRIO_PROCESS, thread, 19)
