"""One open-loop pass over a record, in blocks of rows and on every core.

A reservoir forgets its start, so a thread can begin in the middle of a sequence from a state found by starting a
little earlier. That state is then compared with the one in which the thread before it really ended, and the
share is done again if they differ. The result is therefore exact to rounding for any reservoir.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.engine import dense
from millpond.engine.assembler import program_for
from millpond.engine.noise import Noise
from millpond.engine.program import Products
from millpond.engine.record import Record
from millpond.engine.runner import Runner, plan
from millpond.kernels import loop
from millpond.network import Circuit
from millpond.runtime.device import current_device
from millpond.runtime.progress import checkpoint
from millpond.runtime.threads import blas_threads, in_threads

Result = TypeVar("Result")
Attempt = tuple[Floats, Result, Floats] | None  # The state before, the result and the state after; or no state found.

COST_PER_THREAD = 5_000_000  # Multiplications below which a thread costs more than it saves.
SEAM_ROUNDINGS = 32  # How far apart two states may be and still agree.
_FIRST_LEAD = 96
_VALUES_AT_ONCE = 2**18


def agree(first: Floats, second: Floats) -> bool:
    """Whether two states differ by rounding alone."""
    with np.errstate(invalid="ignore"):
        allowed = SEAM_ROUNDINGS * np.finfo(first.dtype).eps * max(1.0, np.abs(first).max())
        return bool(np.abs(first - second).max() <= allowed)


@dataclass
class Share:
    """A thread's rows. `state` is the state before the next row that it will run."""

    runner: Runner
    record: Record
    noise: Noise | None
    start: int
    stop: int
    state: Floats
    initial: Floats | None  # The state before each sequence, if not zero.
    final: Floats | None  # Receives the state after each sequence.

    def blocks(self, size: int) -> Iterator[tuple[int, int]]:
        for start in range(self.start, self.stop, size):
            checkpoint()
            yield start, min(start + size, self.stop)

    def inputs(self, start: int, stop: int) -> tuple[Floats, Floats]:
        """What is given and fed to these rows, noise included."""
        given, fed = self.record.given[start:stop], self.record.fed[start:stop]
        if self.noise is None:
            return given, fed
        keys = self.record.keys(np.arange(start, stop))
        return self.noise.added(given, keys, 0), self.noise.added(fed, keys, given.shape[1])

    def advance(
        self,
        start: int,
        stop: int,
        *,
        readouts: Floats | None = None,
        into: Floats | None = None,
        at: int = 0,
        column: int = 0,
    ) -> None:
        """Run the next rows.

        From row `at` on, `into` receives the outputs if there are `readouts`, and otherwise the features.
        """
        row = start
        while row < stop:
            checkpoint()
            end = min(stop, self._reach(row))
            self._run(row, end, readouts, into, at + row - start, column)
            row = end

    def _reach(self, start: int) -> int:
        """How far one call of the kernel goes, so that the sequences' states and any projections stay in the cache."""
        bounds, most = self.record.bounds, max(1, _VALUES_AT_ONCE // self.state.size)
        many = len(bounds) > most + 1 and current_device() is None
        stop = int(bounds[min(int(self.record.sequence_of(start)) + most, len(bounds) - 1) if many else -1])
        return min(stop, start + dense.ROWS_AHEAD) if self.runner.products is Products.AHEAD else stop

    def _run(self, start: int, stop: int, readouts: Floats | None, into: Floats | None, at: int, column: int) -> None:
        record, bounds = self.record, self.record.bounds
        given, fed = self.inputs(start, stop)
        if self.runner.products is Products.AHEAD:
            given = dense.with_projections(self.runner.circuit, given, fed)
        first, last = record.sequence_of(np.array([start, stop - 1])).tolist()
        edges = np.concatenate([[start], bounds[first + 1 : last + 1], [stop]]) - start
        runs = plan(edges[1:] - edges[:-1], edges[:-1], edges[:-1])
        states = self.runner.circuit.rest(len(runs)) if self.initial is None else self.initial[first : last + 1].copy()
        if start > bounds[first]:
            states[0] = self.state
        if into is None:
            states = self.runner.run(runs, states, given, fed)
        elif readouts is None:
            runs[:, loop.RECORD_ROW] = edges[:-1] + at
            states = self.runner.run(runs, states, given, fed, record=into, record_column=column)
        else:
            runs[:, loop.OUT_ROW] = edges[:-1] + at
            states = self.runner.run(runs, states, given, fed, readouts=readouts, out=into)
        self.state = states[-1]
        if self.final is not None:
            ended = len(runs) - (stop < bounds[last + 1])
            self.final[first : first + ended] = states[:ended]

    def run_through(self) -> None:
        """Run all the rows, for the states that they leave."""
        for start, stop in self.blocks(max(1, _VALUES_AT_ONCE // len(self.runner.circuit.shift))):
            self.advance(start, stop)

    def find_state(self) -> bool:
        """Start ever earlier until the state before `start` no longer depends on where; false if it always does."""
        sequence_start = int(self.record.bounds[self.record.sequence_of(self.start)])
        lead, previous = _FIRST_LEAD, None
        while self.start > sequence_start and lead <= max(self.stop - self.start, _FIRST_LEAD):
            first = max(self.start - lead, sequence_start)
            self.state = np.zeros_like(self.state)
            size = max(1, _VALUES_AT_ONCE // len(self.runner.circuit.shift))
            for start in range(first, self.start, size):
                self.advance(start, min(start + size, self.start))
            if first == sequence_start or (previous is not None and agree(previous, self.state)):
                return True
            lead, previous = 2 * lead, self.state
        return self.start == sequence_start


def cuts(record: Record, shares: int) -> Ints:
    """Equal shares, moved to the start of a sequence where one is near."""
    if shares == 1 and len(record):
        return np.array([0, len(record)])
    even = np.linspace(0, len(record), shares + 1).astype(np.int64)
    starts = record.bounds[record.sequence_of(even)]
    return np.unique(np.where(even - starts < len(record) / shares / 10, starts, even))


def sweep(
    circuit: Circuit,
    record: Record,
    work: Callable[[Share], Result],
    jobs: int,
    *,
    noise: Noise | None = None,
    initial: Floats | None = None,
    final: Floats | None = None,
    extra_cost: float = 0,
) -> list[Result]:
    """Call `work` on each share of the rows; it must advance through all of them, and may be called twice.

    `initial` and `final` are (sequences, lanes, units). `extra_cost` is the multiplications per row in `work`.
    """
    program = program_for(circuit)
    worthwhile = int(len(record) * (program.step_cost + extra_cost) / COST_PER_THREAD)
    spans = list(pairwise(cuts(record, 1 if program.calls else max(1, min(jobs, worthwhile))).tolist()))

    def run(span: tuple[int, int], known: Floats | None = None) -> Attempt[Result]:
        return attempt(circuit, record, work, span, known, noise, initial, final)

    with blas_threads(max(1, jobs // len(spans))) if dense.projected_blocks(circuit) else nullcontext():
        return list(stitched(circuit, record, spans, in_threads(run, spans, jobs), run))


def attempt(
    circuit: Circuit,
    record: Record,
    work: Callable[[Share], Result],
    span: tuple[int, int],
    known: Floats | None,
    noise: Noise | None,
    initial: Floats | None,
    final: Floats | None,
) -> Attempt[Result]:
    """`work` on a span of rows, from the state before it if that is `known`, and otherwise from one that is found."""
    is_ahead = span[1] - span[0] >= _FIRST_LEAD and dense.projected_blocks(circuit)
    runner = Runner(circuit, Products.AHEAD if is_ahead else Products.KERNEL)
    share = Share(runner, record, noise, *span, circuit.rest()[0], initial, final)
    if known is not None:
        share.state = known
    elif not share.find_state():
        return None
    return share.state, work(share), share.state


def stitched(
    circuit: Circuit,
    record: Record,
    spans: list[tuple[int, int]],
    attempts: Iterable[Attempt[Result]],
    again: Callable[[tuple[int, int], Floats], Attempt[Result]],
) -> Iterator[Result]:
    """Each span's result. One that did not begin in the state where the one before it ended is done `again`."""
    state = circuit.rest()[0]
    for span, done in zip(spans, attempts, strict=True):
        if done is None or not (span[0] in record.bounds or agree(state, done[0])):
            done = again(span, state)
        assert done is not None
        _, result, state = done
        yield result
