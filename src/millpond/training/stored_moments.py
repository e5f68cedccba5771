"""The moments of a stored record, in one pass that also meets every bad value, on threads or on a cluster."""

import functools
from collections.abc import Callable
from itertools import pairwise

from millpond.engine.record import Record
from millpond.engine.stored import part_of, rows_at_once
from millpond.engine.sweep import cuts
from millpond.runtime import cluster, progress
from millpond.runtime.threads import in_threads
from millpond.training.moments import Moments
from millpond.training.task import Task


def _of_part(part: Record, advance: Callable[[float], None] = progress.ignore) -> Moments:
    size = rows_at_once(part.given.shape[1] + part.targets.shape[1])

    def of_block(start: int) -> Moments:
        progress.checkpoint()
        advance(size)
        return Moments.of(part.given[start : start + size]).beside(Moments.of(part.targets[start : start + size]))

    return functools.reduce(Moments.merged, map(of_block, range(0, len(part), size)))


def input_task(record: Record, jobs: int) -> Task:
    """`Task.mapping` for a record that may be stored."""
    return Task.mapping(record, stored_moments(record, jobs) if record.is_stored else None)


def stored_moments(record: Record, jobs: int) -> Moments:
    """Of the columns [given | targets]."""
    remote = cluster.current() is not None
    parts = [part_of(record, *span) for span in pairwise(cuts(record, cluster.slots() if remote else jobs).tolist())]
    if remote:
        return functools.reduce(Moments.merged, cluster.on_workers(functools.partial(_of_part, part) for part in parts))
    with progress.stage("Reading", len(record)) as advance:
        return functools.reduce(Moments.merged, in_threads(lambda part: _of_part(part, advance), parts, jobs))
