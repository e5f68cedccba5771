"""Handing work to the Dask cluster that the caller is connected to. Without one, Dask is never imported."""

import functools
import importlib
import pickle
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, TypeVar

from millpond.runtime.device import current_device
from millpond.runtime.progress import PATIENCE, checkpoint, setting
from millpond.runtime.threads import blas_threads, in_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

_on_worker: ContextVar[bool] = ContextVar("on_worker", default=False)


def current() -> Any:
    """The default `distributed.Client`, or None. Work that is on a worker or a GPU already stays there."""
    if "distributed" not in sys.modules or _on_worker.get() or current_device() is not None:
        return None
    import distributed  # This waits if another thread is still importing it.

    with suppress(ValueError):
        distributed.get_worker()
        return None
    with suppress(ValueError):
        client = distributed.default_client()
        return None if client.asynchronous or client.id.startswith("Client-worker") else client
    return None


def holds(array: Any) -> bool:
    """Whether a Dask array is made of results that were persisted on a cluster."""
    return "distributed" in sys.modules and bool(importlib.import_module("distributed").futures_of(array))


def slots() -> int:
    """How many tasks the cluster runs at once. One that has no workers yet counts as one."""
    return max(1, sum(current().nthreads().values()))


def _run(pickled: bytes) -> Any:
    """Unpickling here, inside the task, spares the scheduler our imports and makes a failure an ordinary error."""
    with setting(_on_worker, True), blas_threads(1):  # Dask has shared out the cores already.
        return pickle.loads(pickled)()


def on_workers(calls: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """Each call's result, in order. The scheduler repeats a call whose worker dies; an error cancels the rest."""
    import cloudpickle
    import dask

    client, futures = current(), []
    try:
        # A call's rows travel inside its task, as scattered data could not be recovered after a worker's death.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
            for call in calls:
                futures.append(client.submit(_run, cloudpickle.dumps(call), key=f"millpond-{uuid.uuid4().hex}"))
        while futures:
            while futures[0].status != "finished":
                checkpoint()
                for failed in (future for future in futures if future.status in ("error", "cancelled")):
                    failed.result()
                with suppress(TimeoutError):
                    futures[0].exception(timeout=PATIENCE)
            yield futures.pop(0).result()
    finally:
        if futures:
            client.cancel(futures)


def in_turn(work: Callable[[Item, int], Result], items: Iterable[Item], count: int, jobs: int) -> list[Result]:
    """`work(item, cores)` on `count` items: one after the other here, or a task for each where there is a cluster."""
    if count > 1 and current():
        return list(on_workers(functools.partial(work, item, 1) for item in items))
    return [work(item, jobs) for item in items]


def spread(work: Callable[[Item], Result], items: Sequence[Item], jobs: int) -> list[Result]:
    """`in_threads`, or a task for each item where there is a cluster. All that `work` refers to is sent along."""
    if len(items) > 1 and current():
        return list(on_workers(functools.partial(work, item) for item in items))
    return in_threads(work, items, jobs)
