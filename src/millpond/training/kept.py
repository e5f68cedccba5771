"""Holding on to the sums behind a fit, in memory, so that `partial_fit` can add to them."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from millpond.network import Circuit
from millpond.runtime.threads import interruptible
from millpond.training.gram import MOST_VALUES_KEPT, Gram
from millpond.training.statistics import Statistics


class Kept:
    """Sums by circuit. They reveal more of the data than a readout does, so a pickled copy has none."""

    def __init__(self) -> None:
        self.sums: WeakKeyDictionary[Circuit, tuple[Sequence[Gram | Statistics], int]] = WeakKeyDictionary()

    def __reduce__(self) -> Any:
        return Kept, ()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Kept":
        """The copy stays in memory too. It shares the sums, which are never changed."""
        twin = Kept()
        twin.sums.update({copy.deepcopy(circuit, memo): sums for circuit, sums in self.sums.items()})
        return twin

    def statistics(self, circuit: Circuit) -> list[Statistics] | None:
        parts, rows = self.sums.get(circuit, ((), 0))
        return [_from_gram(part.on_host(), rows) if isinstance(part, Gram) else part for part in parts] or None


_kept: ContextVar[Kept | None] = ContextVar("kept", default=None)


@contextmanager
def keeping() -> Iterator[Kept]:
    """Collect the sums of the networks that are trained inside this `with` block, up to 128 MiB."""
    token = _kept.set(kept := Kept())
    try:
        yield kept
    finally:
        _kept.reset(token)


def offer(circuit: Circuit, sums: Sequence[Gram | Statistics], rows: int) -> None:
    kept = _kept.get()
    if kept is not None and sum(len(c.networks) * c.features**2 for c in [circuit, *kept.sums]) <= MOST_VALUES_KEPT:
        kept.sums[circuit] = sums, rows


def _from_gram(gram: Gram, count: int) -> Statistics:
    """Any rows with the same Gram matrix will do. Its eigenvectors give some even where Cholesky would fail."""
    scale = np.sqrt(gram.matrix.diagonal())
    scale[scale == 0] = 1.0
    values, vectors = interruptible(np.linalg.eigh)(gram.matrix / scale / scale[:, None])
    rows = (vectors * np.sqrt(np.maximum(values, 0))).T * scale
    statistics = Statistics.empty(gram.size, len(gram.offset))
    statistics.add(rows[:, : gram.size], rows[:, gram.size :] + rows[:, :1] * gram.offset)
    statistics.complete.rows = count
    return statistics
