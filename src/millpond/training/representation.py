"""The rows that a classifier's readout sees: one per sequence, or one per step."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.descriptions.options import check_among, check_count, check_flag
from millpond.engine.assembler import program_for
from millpond.engine.record import Record
from millpond.engine.sweep import COST_PER_THREAD
from millpond.network import Circuit
from millpond.runtime.threads import blas_threads, in_threads
from millpond.storage.tree import storable
from millpond.training.pooling import POOLS, Reader, count_slots, pooled

_BATCH_VALUES = 2**22


def _bare(given: Floats, bounds: Ints) -> Record:
    return replace(Record.of([given]), bounds=bounds)


def _reversed(record: Record) -> Record:
    """The last row first, so the sequences change order too."""
    return _bare(record.given[::-1], len(record) - record.bounds[::-1])


@storable
@dataclass(frozen=True, eq=False)
class Representation:
    """A row holds each pool's slots of all features in turn, then the same for the sequence run backwards."""

    circuit: Circuit
    pools: tuple[str, ...]  # Empty for a row per step.
    bidirectional: bool = False
    washout: int = 0

    def __post_init__(self) -> None:
        for pool in self.pools:
            check_among("Each part of representation", pool, POOLS)
        check_flag("bidirectional", self.bidirectional)
        check_count("washout", self.washout, 0)

    @property
    def slots(self) -> list[str]:
        """The pool behind each slot of one direction."""
        channels = self.circuit.wiring.n_given
        return [pool for pool in self.pools for _ in range(count_slots(pool, channels))] or ["step"]

    @property
    def width(self) -> int:
        return (1 + self.bidirectional) * len(self.slots) * self.circuit.features

    def columns_in(self, whole: "Representation") -> Ints:
        """Where this representation's columns lie in one with more pools or directions."""
        slots = np.arange(whole.width).reshape(-1, len(whole.slots), self.circuit.features)[: 1 + self.bidirectional]
        order = [index for pool in dict.fromkeys(self.slots) for index, own in enumerate(whole.slots) if own == pool]
        return slots[:, order].ravel()

    def blocks(self, record: Record, jobs: int = 1) -> Iterator[tuple[slice, Floats]]:
        """Which rows come next, and those rows. Only one block per thread is held at a time."""
        return self._by_sequence(record, jobs) if self.pools else self._by_step(record)

    def _by_sequence(self, record: Record, jobs: int) -> Iterator[tuple[slice, Floats]]:
        def rows(span: tuple[int, int]) -> Floats:
            bounds = record.bounds[span[0] : span[1] + 1]
            part = _bare(record.given[bounds[0] : bounds[-1]], bounds - bounds[0])
            result = pooled(self.circuit, part, self.pools, self.washout)
            if self.bidirectional:
                result = np.hstack([result, pooled(self.circuit, _reversed(part), self.pools, self.washout)[::-1]])
            return result.reshape(len(result), -1)

        program = program_for(self.circuit)
        count, size = len(record.bounds) - 1, max(1, _BATCH_VALUES // max(self.width, 8 * self.circuit.features))
        if record.is_stored:
            size = max(1, min(size, _BATCH_VALUES * count // record.given.size))
        for start in range(0, count, size):
            stop = min(start + size, count)
            cost = int(record.bounds[stop] - record.bounds[start]) * program.step_cost
            threads = 1 if program.calls else max(1, min(jobs, stop - start, cost // COST_PER_THREAD))
            spans = list(pairwise(start + (stop - start) * thread // threads for thread in range(threads + 1)))
            with blas_threads(1):
                blocks = in_threads(rows, spans, threads)
            yield from ((slice(*span), block) for span, block in zip(spans, blocks, strict=True))

    def _by_step(self, record: Record) -> Iterator[tuple[slice, Floats]]:
        forward, end = Reader(self.circuit, record), len(record)
        if not self.bidirectional:
            yield from ((slice(start, stop), forward.read(start, stop)) for start, stop in forward.spans())
            return
        # A first pass notes the backward state at each block's edge, so that all states are never held.
        backward, edges = Reader(self.circuit, _reversed(record)), []
        for start, stop in reversed(list(forward.spans())):
            edges.append(backward.share.state.copy())
            backward.share.advance(end - stop, end - start)
        for start, stop in forward.spans():
            backward.share.state = edges.pop()
            ahead = backward.read(end - stop, end - start)[::-1]
            yield slice(start, stop), np.hstack([forward.read(start, stop), ahead])
