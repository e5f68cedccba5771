"""Summing up a sequence of features in one row of fixed width, a block of steps at a time."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg

from millpond.arrays import Floats, Ints
from millpond.engine.program import aligned_zeros
from millpond.engine.record import Record
from millpond.engine.runner import Runner
from millpond.engine.runs import block_rows
from millpond.engine.sweep import Share
from millpond.engine.terms import padded
from millpond.errors import DivergenceError
from millpond.kernels.compiling import compiled_in_place, inlined
from millpond.kernels.tiles import TILE, if_below, load, pointer, store
from millpond.network import Circuit

# What can be said of each feature of a sequence. The thirds take three places, and the activity six.
LAST, MEAN, SPREAD, MAX, MIN, CHANGE, THIRDS = range(7)
ACTIVITY, MODEL = THIRDS + 3, THIRDS + 9
PLACES = {
    "last": [LAST],
    "mean": [MEAN],
    "spread": [SPREAD],
    "max": [MAX],
    "min": [MIN],
    "change": [CHANGE],
    "thirds": [THIRDS, THIRDS + 1, THIRDS + 2],
    "activity": [*range(ACTIVITY, MODEL)],
}
POOLS = (*PLACES, "model")
MODEL_RIDGE = 1.0
LEAST_ACTIVITY = 1e-6  # Added before the logarithm is taken. It hides the rounding of float32 states.
_LEAST_BLOCK = 512  # Rows.
_ROWS_AT_ONCE = 16
# The running sums of each third: its first row, the sums of the gaps from that and of their squares, and the changes.
_FIRST, _GAPS, _SQUARES, _CHANGES, _LAST, _HIGH, _LOW = 0, 3, 6, 9, 12, 13, 14


def count_slots(pool: str, channels: int) -> int:
    """How many values a pool gives for each feature."""
    return channels if pool == "model" else len(PLACES[pool])


@inlined
def _add_rows(rows: Any, count: int, width: int, sums: Any, third: int) -> None:
    """Add rows of one third to the sums, which stay in registers meanwhile. It reads up to a tile past the last row."""
    size = sums.shape[1]
    for column in range(0, width, TILE):
        own, whole = pointer(sums, third * size + column), pointer(sums, column)
        first, gaps, squares = load(own, _FIRST * size), load(own, _GAPS * size), load(own, _SQUARES * size)
        changes, last = load(own, _CHANGES * size), load(whole, _LAST * size)
        high, low = load(whole, _HIGH * size), load(whole, _LOW * size)
        for t in range(count):
            row = load(rows, t * width + column)
            gap, change, last = row - first, row - last, row
            gaps, squares = gaps + gap, squares + gap * gap
            changes = changes + if_below(change, 0.0, change * -1.0, change)
            high, low = if_below(high, row, row, high), if_below(row, low, row, low)
        store(own, _GAPS * size, gaps)
        store(own, _SQUARES * size, squares)
        store(own, _CHANGES * size, changes)
        store(whole, _LAST * size, last)
        store(whole, _HIGH * size, high)
        store(whole, _LOW * size, low)


@inlined
def _sum_up(sums: Any, length: int, place: int, out: Any) -> None:
    """One place of a sequence's row. An activity still lacks its logarithm."""
    counts, third = (length // 3, 2 * length // 3 - length // 3, length - 2 * length // 3), (place - THIRDS) % 3
    first, gaps, squares, changes = sums[_FIRST:], sums[_GAPS:], sums[_SQUARES:], sums[_CHANGES:]
    if place in (LAST, MAX, MIN):
        kept = sums[_LAST if place == LAST else _HIGH if place == MAX else _LOW]
        for i in range(len(out)):
            out[i] = kept[i]
    elif place in (MEAN, SPREAD):
        share = 1 / length
        for i in range(len(out)):
            middle, early = first[1, i] - first[2, i], first[0, i] - first[2, i]
            mean = (gaps[0, i] + gaps[1, i] + gaps[2, i] + counts[0] * early + counts[1] * middle) * share
            square = squares[0, i] + squares[1, i] + squares[2, i]
            square += early * (2 * gaps[0, i] + counts[0] * early) + middle * (2 * gaps[1, i] + counts[1] * middle)
            out[i] = first[2, i] + mean if place == MEAN else math.sqrt(max(square * share - mean * mean, 0.0))
    elif place == CHANGE:
        share = 1 / max(length - 1, 1)
        for i in range(len(out)):
            out[i] = (changes[0, i] + changes[1, i] + changes[2, i]) * share
    elif place < ACTIVITY:
        # A step that straddles two thirds is shared between them.
        own, following = 3 * counts[third] - third * length % 3, (third + 1) * length % 3
        share, after = 1 / length, first[min(third + 1, 2)]
        for i in range(len(out)):
            out[i] = (3 * gaps[third, i] + own * first[third, i] + following * after[i]) * share
    elif place < MODEL:
        share = 1 / max(counts[third], 1)
        for i in range(len(out)):
            spread = math.sqrt(max(squares[third, i] * share - (gaps[third, i] * share) ** 2, 0.0))
            out[i] = LEAST_ACTIVITY + (changes[third, i] * share if place < ACTIVITY + 3 else spread)


@compiled_in_place
def _pool(block: Any, start: int, firsts: Any, stops: Any, sums: Any, places: Any, pools: Any) -> None:
    """Take the rows from `start` on, and fill the `pools` of each sequence, from firsts[i] to stops[i], that ends."""
    width = block.shape[1]
    for sequence in range(len(firsts)):
        length, offset = stops[sequence] - firsts[sequence], firsts[sequence] - start
        for third in range(3):
            low, high = offset + third * length // 3, min(offset + (third + 1) * length // 3, len(block))
            for column in range(0, width if 0 <= low < len(block) else 0, TILE):
                row = load(pointer(block, low * width), column)
                store(pointer(sums, (_FIRST + third) * sums.shape[1]), column, row)
                for kind in (_GAPS, _SQUARES, _CHANGES):
                    store(pointer(sums, (kind + third) * sums.shape[1]), column, 0.0)
                for kind in range(_LAST, _LAST if third else len(sums)):
                    store(pointer(sums, kind * sums.shape[1]), column, row)
            for t in range(max(low, 0), high, _ROWS_AT_ONCE):
                _add_rows(pointer(block, t * width), min(_ROWS_AT_ONCE, high - t), width, sums, third)
        if offset + length <= len(block):
            for slot in range(len(places)):
                _sum_up(sums, length, places[slot], pools[sequence, slot])


class Reader:
    """A circuit's features on a record, in blocks that stay in the cache."""

    def __init__(self, circuit: Circuit, record: Record) -> None:
        self.share = Share(Runner(circuit), record, None, 0, len(record), circuit.rest()[0], None, None)
        self.size = min(max(block_rows(circuit) // 4, _LEAST_BLOCK), len(record))
        # Pooling reads up to a tile past the end.
        self.buffer = np.zeros(self.size * circuit.features + TILE)[:-TILE].reshape(1, self.size, -1)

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
    places = np.concatenate([PLACES.get(pool, [MODEL] * circuit.wiring.n_given) for pool in pools])
    result, reader = np.empty((len(stops), len(places), circuit.features)), Reader(circuit, record)
    sums = aligned_zeros((_LOW + 1) * padded(circuit.features), float).reshape(_LOW + 1, -1)
    models = _NextInputModels(circuit, record, firsts) if "model" in pools else None
    for start, stop in reader.spans():
        block, (low, high) = reader.read(start, stop), record.sequence_of(np.array([start, stop - 1]))
        _pool(block, start, firsts[low : high + 1], stops[low : high + 1], sums, places, result[low : high + 1])
        if models:
            models.add(block, start, range(low, high + 1))
    if models:
        result[:, places == MODEL] = models.weights
    for slot in np.flatnonzero((places >= ACTIVITY) & (places < MODEL)):
        np.log(result[:, slot], out=result[:, slot])
    return result
