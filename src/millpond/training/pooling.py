"""Summing up a sequence of features in one row of fixed width, a block of steps at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg

from millpond.arrays import Floats, Ints
from millpond.engine.record import Record
from millpond.engine.runner import Runner
from millpond.engine.runs import block_rows
from millpond.engine.sweep import Share
from millpond.errors import DivergenceError
from millpond.kernels.compiling import compiled_in_place
from millpond.network import Circuit

# The running sums kept per sequence and feature. The thirds take three places.
_SLOTS = 9
LAST, MEAN, SPREAD, MAX, MIN, CHANGE, THIRDS = range(7)
PLACES = {
    "last": [LAST],
    "mean": [MEAN],
    "spread": [SPREAD],
    "max": [MAX],
    "min": [MIN],
    "change": [CHANGE],
    "thirds": [THIRDS, THIRDS + 1, THIRDS + 2],
}
POOLS = (*PLACES, "model")
MODEL_RIDGE = 1.0
_LEAST_BLOCK = 512  # Rows.


def count_slots(pool: str, channels: int) -> int:
    """How many values a pool gives for each feature."""
    return channels if pool == "model" else len(PLACES[pool])


@compiled_in_place
def _accumulate(block: Any, start: int, firsts: Any, stops: Any, sums: Any) -> None:
    """Add the rows from `start` on to the sums of the sequences that span firsts[i] to stops[i]."""
    width = block.shape[1]
    for sequence in range(len(firsts)):
        own, first, length = sums[sequence], firsts[sequence], stops[sequence] - firsts[sequence]
        last, mean, squares, high, low, change = own[LAST], own[MEAN], own[SPREAD], own[MAX], own[MIN], own[CHANGE]
        for step in range(max(start - first, 0), min(start + len(block) - first, length)):
            row, share = block[first + step - start], 1.0 / (step + 1)
            if step == 0:
                for i in range(width):
                    last[i] = high[i] = low[i] = row[i]
            # Short loops, as the compiler vectorises none that writes many arrays.
            for i in range(width):
                gap = row[i] - mean[i]
                mean[i] += gap * share
                squares[i] += gap * gap * (1.0 - share)
            for i in range(width):
                high[i], low[i] = max(high[i], row[i]), min(low[i], row[i])
            for i in range(width):
                change[i] += abs(row[i] - last[i])
                last[i] = row[i]
            for third in range(3):
                # A step that straddles two thirds is shared between them.
                overlap = min(3 * step + 3, (third + 1) * length) - max(3 * step, third * length)
                if overlap > 0:
                    part, weight = own[THIRDS + third], overlap / length
                    for i in range(width):
                        part[i] += weight * row[i]


class Reader:
    """A circuit's features on a record, in blocks that stay in the cache."""

    def __init__(self, circuit: Circuit, record: Record) -> None:
        self.share = Share(Runner(circuit), record, None, 0, len(record), circuit.rest()[0], None, None)
        self.size = min(max(block_rows(circuit) // 4, _LEAST_BLOCK), len(record))
        self.buffer = np.empty((1, self.size, circuit.features))

    def read(self, start: int, stop: int) -> Floats:
        """The next rows; the array is reused."""
        self.share.advance(start, stop, into=self.buffer)
        if not float(np.abs(self.share.state).max()) < 1e100:
            raise DivergenceError("The states overflowed. With an unbounded activation, lower the spectral radius.")
        return self.buffer[0, : stop - start]

    def spans(self) -> Iterator[tuple[int, int]]:
        return self.share.blocks(self.size)


class _NextInputModels:
    """Per sequence, the ridge readout that predicts the next normalised input (Chen, Tang, Tiňo & Yao 2013)."""

    def __init__(self, circuit: Circuit, record: Record, firsts: Ints) -> None:
        self.inputs, self.firsts, self.stops = (record.given - circuit.shift) / circuit.scale, firsts, record.bounds[1:]
        self.weights = np.zeros((len(firsts), record.given.shape[1], circuit.features))
        self.gram = np.zeros((circuit.features,) * 2)

    def add(self, block: Floats, start: int, sequences: range) -> None:
        for sequence in sequences:
            first, stop = max(self.firsts[sequence], start), min(self.stops[sequence] - 1, start + len(block))
            if first < stop:
                rows, own = block[first - start : stop - start], self.weights[sequence]
                self.gram += rows.T @ rows
                own += self.inputs[first + 1 : stop + 1].T @ rows
                if stop == self.stops[sequence] - 1:
                    self.gram.flat[:: len(self.gram) + 1] += MODEL_RIDGE
                    own[:] = linalg.cho_solve(linalg.cho_factor(self.gram, check_finite=False), own.T).T
                    self.gram[:] = 0.0


def pooled(circuit: Circuit, record: Record, pools: tuple[str, ...], washout: int) -> Floats:
    """(sequences, slots, features). The washout always leaves a sequence its last step."""
    stops = record.bounds[1:]
    firsts = np.minimum(record.bounds[:-1] + washout, stops - 1)
    sums, reader = np.zeros((len(stops), _SLOTS, circuit.features)), Reader(circuit, record)
    models = _NextInputModels(circuit, record, firsts) if "model" in pools else None
    for start, stop in reader.spans():
        block, (low, high) = reader.read(start, stop), record.sequence_of(np.array([start, stop - 1]))
        _accumulate(block, start, firsts[low : high + 1], stops[low : high + 1], sums[low : high + 1])
        if models:
            models.add(block, start, range(low, high + 1))
    steps = (stops - firsts)[:, None]
    sums[:, SPREAD] = np.sqrt(sums[:, SPREAD] / steps)
    sums[:, CHANGE] /= np.maximum(steps - 1, 1)
    return np.hstack([models.weights if models and pool == "model" else sums[:, PLACES[pool]] for pool in pools])
