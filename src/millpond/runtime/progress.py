"""Progress reports and cancellation. Both travel with the caller's context, so concurrent calls never mix."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# Receives what is being done, how much of it is done, and how much there is. It may be called from any thread.
Watcher = Callable[[str, float, float], None]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
_stop_signals: ContextVar[tuple[threading.Event, ...]] = ContextVar("stop_signals", default=())
_QUIET_SECONDS = 1.0
PATIENCE = 0.1  # Seconds between two looks at Ctrl-C while waiting.


def ignore(*report: Any) -> None:
    """A watcher that shows nothing."""


@contextmanager
def setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def watching(watcher: Watcher) -> Any:
    """Send the progress of the work inside this `with` block to `watcher`."""
    return setting(_watcher, watcher)


def stoppable(signal: threading.Event) -> Any:
    """Make the work inside this `with` block raise CancelledError soon after `signal` is set."""
    return setting(_stop_signals, (*_stop_signals.get(), signal))


def checkpoint() -> None:
    for signal in _stop_signals.get():
        if signal.is_set():
            raise CancelledError


@contextmanager
def stage(name: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function that counts work done. Stages inside this one are not reported."""
    watcher, lock, done = _watcher.get() or ignore, threading.Lock(), 0.0

    def advance(amount: float) -> None:
        nonlocal done
        with lock:
            done = min(done + amount, total)
            watcher(name, done, total)

    with watching(ignore):
        yield advance


@contextmanager
def bar() -> Iterator[None]:
    """Draw a bar on a terminal or in a notebook once the work has taken a second, unless it is watched already."""
    interactive = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if _watcher.get() is not None or not interactive:
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    line, began = display.add_task(""), time.monotonic()

    def draw(name: str, done: float, total: float) -> None:
        display.update(line, description=name, completed=done, total=total)
        if time.monotonic() - began > _QUIET_SECONDS:
            display.start()

    try:
        with watching(draw):
            yield
    finally:
        if display.live.is_started:
            display.stop()
