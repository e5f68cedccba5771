"""A `sweep` whose shares are tasks on a cluster. Rows go out, or are read there; results and states come back."""

import functools
import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TypeVar

from millpond.arrays import Floats
from millpond.engine.assembler import program_for
from millpond.engine.noise import Noise
from millpond.engine.record import Record
from millpond.engine.stored import part_of
from millpond.engine.sweep import Attempt, Share, attempt, cuts, stitched
from millpond.network import Circuit
from millpond.runtime import cluster, progress

Result = TypeVar("Result")

_COST_WORTH_SENDING = 2e8  # Multiplications.
_COST_PER_TASK = 1e11  # Some seconds, which is what a dying worker loses.
_LEAD = 4096  # Rows before its own that a task may use to find its state; an eighth of its own if that is more.


def is_for_cluster(circuit: Circuit, record: Record, extra_cost: float = 0) -> bool:
    """Whether there is a cluster, and the rows are better read there or bring enough work to be worth sending."""
    if cluster.current() is None:
        return False
    return record.is_stored or len(record) * (program_for(circuit).step_cost + extra_cost) >= _COST_WORTH_SENDING


def _task(
    circuit: Circuit,
    part: Record,
    work: Callable[[Share], Result],
    lead: int,
    known: Floats | None,
    noise: Noise | None,
    initial: Floats | None,
    wants_final: bool,
) -> tuple[Attempt[Result], Floats | None]:
    final = circuit.rest(len(part.lengths)) if wants_final else None
    return attempt(circuit, part, work, (lead, len(part)), known, noise, initial, final), final


def sweep_on_cluster(
    circuit: Circuit,
    record: Record,
    work_for: Callable[[int, int], Callable[[Share], Result]],
    extra_cost: float = 0,
    noise: Noise | None = None,
    initial: Floats | None = None,
    final: Floats | None = None,
) -> Iterator[Result]:
    """The shares' results, in order. `work_for(start, stop)` gives the work for a record of just those rows."""
    slots, cost = cluster.slots(), len(record) * (program_for(circuit).step_cost + extra_cost)
    spans = list(pairwise(cuts(record, slots * math.ceil(cost / slots / _COST_PER_TASK)).tolist()))

    def task(span: tuple[int, int], known: Floats | None = None) -> Callable[[], tuple[Attempt[Result], Floats | None]]:
        (start, stop), sequence = span, int(record.sequence_of(span[0]))
        first = max(start - max(_LEAD, (stop - start) // 8), int(record.bounds[sequence]))
        part = part_of(record, first, stop)
        states = None if initial is None else initial[sequence : sequence + len(part.lengths)]
        work = work_for(first, stop)
        return functools.partial(_task, circuit, part, work, start - first, known, noise, states, final is not None)

    def received(span: tuple[int, int], answer: tuple[Attempt[Result], Floats | None]) -> Attempt[Result]:
        """A sequence that goes on past the share has its state replaced by a later share's."""
        if final is not None and answer[1] is not None:
            sequence = int(record.sequence_of(span[0]))
            final[sequence : sequence + len(answer[1])] = answer[1]
        return answer[0]

    def again(span: tuple[int, int], known: Floats) -> Attempt[Result]:
        return received(span, *cluster.on_workers([task(span, known)]))

    attempts = map(received, spans, cluster.on_workers(map(task, spans)))
    for (_, stop), result in zip(spans, stitched(circuit, record, spans, attempts, again), strict=True):
        with progress.stage("Training", len(record)) as advance:  # A stage must not stay open across a yield.
            advance(stop)
        yield result
