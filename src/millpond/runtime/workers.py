"""Threads that a caller can walk away from, so that Ctrl-C waits for no library call, and nor does the exit."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from millpond.runtime.progress import PATIENCE, checkpoint, stoppable


class Worker(threading.Thread):
    """A daemon, unlike the threads of `concurrent.futures`, which Python waits for at exit."""

    def __init__(self, target: Callable[[], None]) -> None:
        super().__init__(target=target, daemon=True)


def on_new_threads(work: Callable[[Any], Any], items: Sequence[Any], count: int) -> list[Any]:
    """`work` on each item, in order. After an error or Ctrl-C the threads are left to stop at their next checkpoint."""
    waiting, results, stop = deque(enumerate(items)), [None] * len(items), threading.Event()
    endings: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
    with stoppable(stop):
        context = copy_context()

    def serve() -> None:
        try:
            while (task := _next(waiting)) is not None:
                context.copy().run(checkpoint)
                results[task[0]] = context.copy().run(work, task[1])
        except BaseException as error:
            endings.put(error)
        else:
            endings.put(None)

    workers = [Worker(serve) for _ in range(count)]  # New ones for each call survive fork and nest safely.
    try:
        for worker in workers:
            worker.start()
        for _ in workers:
            if (error := _awaited(endings)) is not None:
                raise error
    finally:
        stop.set()
    for worker in workers:
        worker.join()
    return results


def _next(waiting: deque[Any]) -> Any:
    with suppress(IndexError):
        return waiting.popleft()
    return None


def _awaited(endings: queue.SimpleQueue[Any]) -> Any:
    """A wait without a timeout would miss Ctrl-C on Windows, and once polars has set its signal handler."""
    while True:
        with suppress(queue.Empty):
            return endings.get(timeout=PATIENCE)
