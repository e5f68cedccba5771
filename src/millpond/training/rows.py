"""Turning a record into regression rows, a block at a time, and folding them into statistics."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy.special import logit

from millpond.arrays import Floats, Ints
from millpond.engine.noise import Noise
from millpond.engine.record import Record, rows_of
from millpond.engine.spreading import is_for_cluster, sweep_on_cluster
from millpond.engine.sweep import Share, sweep
from millpond.errors import DivergenceError
from millpond.network import NOWHERE, Circuit
from millpond.runtime import progress
from millpond.runtime.device import current_device, on_current_device
from millpond.runtime.memory import fits, require_memory
from millpond.runtime.threads import blas_threads, solver_threads
from millpond.training.gram import Gram
from millpond.training.statistics import Statistics

Result = TypeVar("Result")

UNUSED = -1
TOO_MANY_FEATURES = 'Use fewer units, or Readout(solver="cg"), which holds no square matrix.'
_BLOCK_ROWS = 1000  # Columns a power of two apart would compete for the same cache lines.
_BLOCK_VALUES = 2**23
_FEATURES_PER_CORE = 2000
_INSIDE = 1e-6  # How far inside an output activation's range its targets are kept.
_INVERSES: dict[Any, Callable[[Floats], Floats]] = {
    "tanh": lambda y: np.arctanh(np.clip(y, _INSIDE - 1, 1 - _INSIDE)),
    "sigmoid": lambda y: logit(np.clip(y, _INSIDE, 1 - _INSIDE)),
    "sin": lambda y: np.arcsin(np.clip(y, -1, 1)),
}


def after_washout(record: Record, washout: int) -> Ints:
    """A label per row: UNUSED in each sequence's washout, and 0 after it."""
    labels = np.zeros(len(record), np.int16)
    labels[rows_of(record.bounds[:-1], record.bounds[:-1] + np.minimum(record.lengths, washout))] = UNUSED
    return labels


@dataclass(frozen=True)
class RowBlock:
    """Regression rows with one label, for one of the circuit's networks. The arrays are reused after the block."""

    label: int
    network: int
    rows: Floats  # [1 | features], or the features alone without an intercept; then a spare column per output.
    targets: Floats
    weights: Floats | None

    @property
    def features(self) -> Floats:
        return self.rows[:, : -self.targets.shape[1]]


@dataclass(frozen=True, eq=False)
class Regression:
    """A circuit driven by a record, seen as rows of a linear regression. Each row goes where its label says."""

    circuit: Circuit
    record: Record
    labels: Ints
    intercept: bool = True
    noise: Noise | None = None
    initial: Floats | None = None  # The state before each sequence, if not zero.
    final: Floats | None = None  # Receives the state after each sequence.

    @property
    def size(self) -> int:
        return self.circuit.features + self.intercept

    @property
    def outputs(self) -> int:
        return self.circuit.readout_shape[1]

    @property
    def rows_per_network(self) -> int:
        return int(np.count_nonzero(self.labels != UNUSED)) * self.circuit.wiring.lanes // len(self.circuit.networks)

    def reduce(
        self,
        work: Callable[[Iterator[RowBlock]], Result],
        jobs: int,
        memory: float = 0,
        device: Any = None,
        *,
        shares: int | None = None,
    ) -> list[Result]:
        """Call `work` on each thread's blocks; `memory` is what one call holds. A `device` keeps the rows on it.

        The cores that are left over by fewer `shares` go to the BLAS.
        """
        threads = min(shares or jobs, 1 + self.rows_per_network // self.size)
        while threads > 1 and not fits(2 * threads * memory):
            threads //= 2
        with blas_threads(jobs // threads), progress.stage("Training", len(self.record)) as advance:
            return sweep(
                self.circuit,
                self.record,
                lambda share: work(self._blocks(share, advance, device)),
                threads,
                noise=self.noise,
                initial=self.initial,
                final=self.final,
                extra_cost=self._cost_per_row,
            )

    @property
    def _cost_per_row(self) -> float:
        return self.circuit.wiring.lanes * self.size**2 / 4

    def _reduce_on_cluster(self, work: Callable[[Iterator[RowBlock]], Result]) -> Iterator[Result]:
        """As `reduce`. `work` is sent to the workers, so it must not refer to the record."""
        circuit, intercept = self.circuit, self.intercept

        def work_for(start: int, stop: int) -> Callable[[Share], Result]:
            own = self.labels[start:stop]
            edges = np.concatenate([[0], np.flatnonzero(own[1:] != own[:-1]) + 1, [len(own)]])
            labels, repeats = own[edges[:-1]], np.diff(edges)
            return lambda share: work(
                Regression(circuit, share.record, np.repeat(labels, repeats), intercept)._blocks(share, progress.ignore)
            )

        states = {"initial": self.initial, "final": self.final}
        return sweep_on_cluster(circuit, self.record, work_for, self._cost_per_row, self.noise, **states)

    def _blocks(self, share: Share, advance: Callable[[float], None], device: Any = None) -> Iterator[RowBlock]:
        wiring, networks, width = self.circuit.wiring, len(self.circuit.networks), self.size + self.outputs
        steps = min(_BLOCK_ROWS * networks, max(_BLOCK_VALUES // width, 128 * networks)) // wiring.lanes
        steps = steps if device is None else device.block_values // (width * wiring.lanes)
        buffer = (device or np).empty((wiring.lanes, max(1, min(steps, share.stop - share.start)), width))
        for start, stop in share.blocks(buffer.shape[1]):
            buffer[:, :, 0] = 1.0
            share.advance(start, stop, into=buffer, column=int(self.intercept))
            self._check_bounded(share.state, stop)
            fed = share.inputs(start, stop)[1] if len(wiring.increments) else np.zeros((0, 0))
            targets = self.linear_targets(self.record.targets[start:stop], fed)
            targets = targets.take(wiring.outputs, axis=1).swapaxes(0, 1)
            labels = self.labels[start:stop]
            for label in np.flatnonzero(np.bincount(labels - UNUSED)[1:]).tolist():
                chosen = np.flatnonzero(labels == label)
                part = slice(chosen[0], chosen[-1] + 1) if chosen[-1] - chosen[0] < len(chosen) else chosen
                rows = buffer[:, part].reshape(networks, -1, width)
                wanted = targets[:, part].reshape(networks, -1, self.outputs)
                weights = self.record.weights
                if weights is not None:
                    weights = np.tile(weights[start:stop][part], wiring.lanes // networks)
                for network in range(networks):
                    yield RowBlock(label, network, rows[network], wanted[network], weights)
            advance(stop - start)

    @staticmethod
    def _check_bounded(state: Floats, row: int) -> None:
        if not float(np.abs(state).max()) < 1e100:
            raise DivergenceError(
                f"The reservoir's states overflowed by row {row}. With an unbounded activation, "
                "lower the spectral radius or the input scaling."
            )

    def linear_targets(self, targets: Floats, fed: Floats) -> Floats:
        """What the readout should give before its activation and before an increment is added to its base."""
        bases, activation = self.circuit.wiring.bases, self.circuit.output_activation
        if len(self.circuit.wiring.increments):
            return targets - np.where(bases != NOWHERE, fed[:, bases], 0.0)
        return _INVERSES[activation](targets) if isinstance(activation, str) and activation in _INVERSES else targets

    def _accumulate(
        self, make: Callable[[int], Any], add: Callable[[Any, RowBlock], None], jobs: int, shares: int
    ) -> list[list[Any]]:
        count, networks = max(int(self.labels.max()), 0) + 1, len(self.circuit.networks)
        memory = 8.0 * count * networks * (self.size + self.outputs) ** 2
        require_memory(memory + 24.0 * self.size**2, f"Training a readout on {self.size:,} features", TOO_MANY_FEATURES)

        def work(blocks: Iterator[RowBlock]) -> list[list[Any]]:
            sums = [[make(network) for network in range(networks)] for _ in range(count)]
            for block in blocks:
                add(sums[block.label][block.network], block)
            return sums

        # The folds of a search in memory are many small jobs, which are quicker here.
        remote = (count == 1 or self.record.is_stored) and is_for_cluster(self.circuit, self.record, self._cost_per_row)
        others = iter(
            self._reduce_on_cluster(work)
            if remote
            else self.reduce(work, jobs, memory, current_device(), shares=shares)
        )
        total = next(others)
        with solver_threads(self.size, jobs):
            for other in others:
                for label, network in np.ndindex(count, networks):
                    total[label][network].absorb(other[label][network])
        return total

    def statistics(self, jobs: int = 1) -> list[list[Statistics]]:
        """The statistics for each label and each network."""
        shape = self.size, self.outputs
        return self._accumulate(
            lambda _: Statistics.empty(*shape),
            lambda statistics, block: statistics.add(block.features, block.targets, block.weights),
            jobs,
            shares=jobs,
        )

    def grams(self, jobs: int = 1) -> list[Gram]:
        """The Gram matrix for each network, of the rows with label 0."""
        # Taking a typical target away keeps a large mean from swamping the sums.
        typical = self.linear_targets(self.record.targets[-1:], self.record.fed[-1:])[0] * self.intercept
        size, offsets = self.size, typical[self.circuit.wiring.outputs]

        def add(gram: Gram, block: RowBlock) -> None:
            block.rows[:, size:] = on_current_device(block.targets - gram.offset)
            roots = None if block.weights is None else on_current_device(np.sqrt(block.weights)[:, None])
            gram.add(block.rows if roots is None else block.rows * roots)

        kind = Gram if (device := current_device()) is None else device.gram
        # Beside a large Gram matrix the states cost nothing, so one matrix on all cores does as well as one on each.
        shares = -(-jobs // max(1, size // _FEATURES_PER_CORE))
        return self._accumulate(lambda network: kind(size, offsets[network]), add, jobs, shares)[0]
