"""A record that stays where it is stored. Its arrays fetch the rows that are asked for, and frame them on the way."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.engine.record import Record, rows_of
from millpond.runtime import cluster
from millpond.runtime.memory import require_memory
from millpond.runtime.progress import checkpoint

_VALUES_AT_ONCE = 2**18
_OUTLINE_VALUES = 2**20
_VALUES_WORTH_SKIPPING = 2**15
_OUTLINE_STRETCHES = 64
_FEW_READS = 4


class PerThread(threading.local):
    """What a thread fetched last. It is left behind when its holder is sent elsewhere."""

    last: Any = None

    def __reduce__(self) -> Any:
        return PerThread, ()


class Rows:
    """A read-only (rows, columns) array of float64 that is never whole in memory."""

    shape: tuple[int, int]
    ndim = 2

    def read(self, start: int, stop: int) -> Floats:
        raise NotImplementedError

    def part(self, start: int, stop: int) -> "Rows":
        """Some rows, unread, with no more of the rest than a worker needs to read them."""
        raise NotImplementedError

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return self[:]

    def __getitem__(self, index: Any) -> Floats:
        if isinstance(index, tuple):
            return self[index[0]][(*[slice(None)] * (isinstance(index[0], slice) or np.ndim(index[0])), *index[1:])]
        span = range(len(self))[index] if isinstance(index, slice) else None
        count = np.size(index) if span is None else len(span)
        require_memory(16.0 * count * self.shape[1], f"Holding {count:,} stored rows at once", "Pass fewer rows.")
        if not count * self.shape[1]:
            return np.zeros((*(np.shape(index) if span is None else [count]), self.shape[1]))
        if span is not None and span.step == 1:
            return self.read(span.start, span.stop)
        rows, places = np.unique(index if span is None else np.arange(span.start, span.stop, span.step), False, True)
        return self._gather(rows % len(self))[places]

    def _gather(self, rows: Ints) -> Floats:
        """Rising rows, with one read for each group of neighbours."""
        apart = np.diff(rows) * self.shape[1] > _VALUES_WORTH_SKIPPING + self.shape[1]
        edges = np.flatnonzero(apart | (np.diff(rows // rows_at_once(self.shape[1])) > 0)) + 1
        if len(edges) > _FEW_READS and cluster.current():
            return beside_the_rows(lambda: self._gather(rows), [self])
        result = np.empty((len(rows), self.shape[1]))
        for first, stop in pairwise([0, *edges.tolist(), len(rows)]):
            checkpoint()
            result[first:stop] = self.read(int(rows[first]), int(rows[stop - 1]) + 1)[rows[first:stop] - rows[first]]
        return result


def rows_at_once(width: int) -> int:
    return max(1, _VALUES_AT_ONCE // max(width, 1))


def any_stored(*lists: Sequence[Any]) -> bool:
    return any(isinstance(rows, Rows) for arrays in lists for rows in arrays)


def beside_the_rows(call: Callable[[], Floats], arrays: Sequence[Any]) -> Floats:
    """Make a call that reads many scraps of stored arrays: on a worker if there is one, to save a trip for each."""
    if cluster.current() and any_stored(arrays):
        (result,) = cluster.on_workers([call])
        return result
    return call()


def outline(sequences: list[Any]) -> list[Floats]:
    """For a rough look at sequences: stored ones are cut down to short stretches from all along the first few."""

    def sample(rows: Any) -> Floats:
        length = max(1, _OUTLINE_VALUES // rows.shape[1] // _OUTLINE_STRETCHES)
        if len(rows) <= length * _OUTLINE_STRETCHES:
            return rows[:]
        starts = np.linspace(0, len(rows) - length, _OUTLINE_STRETCHES).astype(int)
        return rows[rows_of(starts, starts + length)]

    return [sample(rows) for rows in sequences[:4]] if any_stored(sequences) else sequences


def cut(rows: Any, start: int, stop: int) -> Any:
    """rows[start:stop], unread if they are stored."""
    return rows.part(start, stop) if isinstance(rows, Rows) else rows[start:stop]


@dataclass(frozen=True, eq=False)
class Passage:
    """Steps of one sequence. `frame` turns rows of the arrays into a record, `stride` rows to a step.

    A step may look `back` at earlier steps' rows and `ahead` at later ones, so each read takes those as well.
    """

    arrays: tuple[Any, ...]
    frame: Callable[..., Record]
    stride: int = 1
    back: int = 0
    ahead: int = 0
    first: int = 0  # Steps at the start that are only there to be looked back at.

    def __len__(self) -> int:
        return len(self.arrays[0]) // self.stride - self.ahead - self.first

    def _span(self, start: int, stop: int) -> tuple[int, int, int]:
        back = min(self.back, self.first + start)
        return back, (self.first + start - back) * self.stride, (self.first + stop + self.ahead) * self.stride

    def load(self, start: int, stop: int) -> tuple[Floats, ...]:
        back, low, high = self._span(start, stop)
        record = self.frame(*(rows[low:high] for rows in self.arrays))
        return record.given[back:], record.fed[back:], record.targets[back:]

    def part(self, start: int, stop: int) -> "Passage":
        back, low, high = self._span(start, stop)
        return replace(self, arrays=tuple(cut(rows, low, high) for rows in self.arrays), first=back)


class _Passages:
    """Passages laid end to end. The record's three arrays are asked for the same rows in turn, and share one read."""

    def __init__(self, passages: list[Passage]) -> None:
        self.passages, self.bounds, self.recent = passages, np.cumsum([0, *map(len, passages)]), PerThread()

    def _overlapping(self, start: int, stop: int) -> list[tuple[Passage, int, int]]:
        first, last = (np.searchsorted(self.bounds, [start, stop - 1], side="right") - 1).tolist()
        edges = self.bounds[first : last + 2].tolist()
        return [
            (passage, max(start, low) - low, min(stop, high) - low)
            for passage, (low, high) in zip(self.passages[first : last + 1], pairwise(edges), strict=True)
        ]

    def load(self, start: int, stop: int) -> Sequence[Floats]:
        if self.recent.last is None or self.recent.last[0] != (start, stop):
            parts = [passage.load(low, high) for passage, low, high in self._overlapping(start, stop) if low < high]
            arrays = parts[0] if len(parts) == 1 else [np.concatenate(each) for each in zip(*parts, strict=True)]
            self.recent.last = (start, stop), arrays
        return self.recent.last[1]

    def part(self, start: int, stop: int) -> "_Passages":
        return _Passages([passage.part(low, high) for passage, low, high in self._overlapping(start, stop)])


@dataclass(eq=False)
class _Columns(Rows):
    passages: _Passages
    which: int
    shape: tuple[int, int]

    def read(self, start: int, stop: int) -> Floats:
        return self.passages.load(start, stop)[self.which]


def _columns(passages: _Passages, widths: Sequence[int]) -> list[Any]:
    return [_Columns(passages, which, (int(passages.bounds[-1]), width)) for which, width in enumerate(widths)]


def stored_record(passages: list[Passage]) -> Record:
    """The record with a sequence for each passage. It is taken to miss no target."""
    whole, one = _Passages(passages), passages[0]
    blank = one.frame(*(np.zeros((one.stride * (1 + one.ahead), rows.shape[1])) for rows in one.arrays))
    given, fed, targets = _columns(whole, [rows.shape[1] for rows in (blank.given, blank.fed, blank.targets)])
    return Record(given, fed, targets, whole.bounds, known_gaps=False)


def record_of(given: list[Any]) -> Record:
    """`Record.of` inputs alone, which may be stored."""
    if not any_stored(given):
        return Record.of(given)
    return stored_record([Passage((rows,), lambda rows: Record.of([rows])) for rows in given])


def part_of(record: Record, start: int, stop: int) -> Record:
    """Rows `start` to `stop` of any record, unread and uncopied, with the sequences that they touch."""
    first, last = record.sequence_of(np.array([start, stop - 1])).tolist()
    bounds = np.clip(record.bounds[first : last + 2], start, stop)
    arrays: list[Any] = [record.given, record.fed, record.targets]
    if isinstance(arrays[0], _Columns):
        given, fed, targets = _columns(arrays[0].passages.part(start, stop), [rows.shape[1] for rows in arrays])
    else:
        given, fed, targets = (rows[start:stop] for rows in arrays)
    weights = None if record.weights is None else record.weights[start:stop]
    return Record(given, fed, targets, bounds - start, weights, record.keys(bounds[:-1]), record.known_gaps)
