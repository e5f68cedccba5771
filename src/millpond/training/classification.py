"""A classifier's readout: ridge regression from standardised rows to one indicator per class.

The standardisation follows from the `Statistics`, so merged statistics give the readout of the pooled data.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.descriptions.recipe import Recipe
from millpond.engine.record import Record
from millpond.engine.spreading import is_for_cluster
from millpond.engine.stored import part_of
from millpond.network import Circuit, require_numbers
from millpond.runtime import cluster, progress
from millpond.runtime.memory import fits, require_memory
from millpond.runtime.threads import in_threads, interruptible, solver_threads
from millpond.storage.tree import storable
from millpond.training.lapack import add_gram, cholesky_solve
from millpond.training.representation import Representation
from millpond.training.ridge import solve
from millpond.training.rows import UNUSED, after_washout
from millpond.training.statistics import Statistics, merged

_BLOCKS_PER_THREAD = 2
_LINES_AT_ONCE = 1024
_HELD_VALUES = 2**25  # More are folded into statistics a block at a time.
_CLEAR_OF_ROUNDING = 1e-10  # The least ridge for which a Gram matrix will do, as a share of its trace.
_NOTHING_TO_TRAIN_ON = "There is nothing to train on: every example has no weight or lies in the washout."
_FEWER_FEATURES = "Use fewer units or a shorter representation."


@dataclass(frozen=True, eq=False)
class Examples:
    """Sequences, with a class number and a weight for each sequence or for each step."""

    record: Record
    codes: Ints
    weights: Floats
    classes: int
    per_step: bool

    def indicators(self, rows: slice | Ints = slice(None)) -> Floats:
        require_memory(24.0 * len(self.codes[rows]) * self.classes, "A target for each class", "Use fewer classes.")
        return (self.codes[rows, None] == np.arange(self.classes)).astype(float)

    def split(self, count: int) -> Iterator["Examples"]:
        """At most `count` runs of whole sequences, of about equal length."""
        bounds = self.record.bounds
        edges = np.unique(np.searchsorted(bounds, np.linspace(0, bounds[-1], count + 1))).tolist()
        for first, stop in pairwise(edges):
            own = slice(bounds[first], bounds[stop]) if self.per_step else slice(first, stop)
            part = part_of(self.record, int(bounds[first]), int(bounds[stop]))
            yield replace(self, record=part, codes=self.codes[own], weights=self.weights[own])

    def after(self, washout: int) -> "Examples":
        """With no weight on the steps of the washout."""
        if not (self.per_step and washout):
            return self
        return replace(self, weights=self.weights * (after_washout(self.record, washout) != UNUSED))


@storable
@dataclass(frozen=True, eq=False)
class ClassReadout:
    representation: Representation
    weights: Floats  # (1, classes, 1 + width), on rows as they come; the intercept is first.
    recipe: Recipe  # With nothing left open.

    def __post_init__(self) -> None:
        require_numbers(self.weights, (1, self.weights.shape[1], 1 + self.representation.width), "readout")

    @property
    def circuit(self) -> Circuit:
        return self.representation.circuit

    def scores(self, record: Record, jobs: int = 1) -> Floats:
        """(sequences or steps, classes)."""
        intercept, slopes = self.weights[0, :, 0], np.ascontiguousarray(self.weights[0, :, 1:].T)
        with solver_threads(1, jobs):
            return np.vstack([rows @ slopes for _, rows in self.representation.blocks(record, jobs)]) + intercept


def _scales(mean: Floats, deviation: Floats) -> Floats:
    """The floor keeps a column that barely moves, such as a saturated unit's, from being blown up."""
    return deviation + 0.01 * np.median(deviation) + 1e-6 * (1 + np.abs(mean))


def standardise(rows: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Centre and scale the columns in place, and return the shifts and scales."""
    shares = weights / weights.sum()
    mean = shares @ rows
    rows -= mean
    scales = _scales(mean, np.sqrt(np.einsum("i,ij,ij->j", shares, rows, rows)))
    rows /= scales
    return mean, scales


def with_ones(rows: Floats) -> Floats:
    return np.hstack([np.ones((len(rows), 1)), rows])


def class_statistics(representation: Representation, examples: Examples, jobs: int = 1) -> Statistics:
    """All that `solve_classes` needs of the examples."""
    size, examples = 1 + representation.width, examples.after(representation.washout)
    require_memory(40.0 * size**2, f"Training a readout on {size:,} features", _FEWER_FEATURES)
    record = examples.record
    extra_cost = size**2 / 4 * len(examples.codes) / len(record)
    if len(record.lengths) > 1 and is_for_cluster(representation.circuit, record, extra_cost):
        calls = (functools.partial(class_statistics, representation, part) for part in examples.split(cluster.slots()))
        return merged(list(cluster.on_workers(calls)))
    # A factor per thread pays only if merging them costs less than folding the rows.
    count = len(examples.codes)
    threads = max(1, min(jobs, count // (2 * size))) if fits(48.0 * jobs * size**2) else 1
    parts = [Statistics.empty(size, examples.classes) for _ in range(threads)]
    waiting: list[tuple[slice, Floats]] = []

    def fold(thread: int) -> None:
        for part, rows in waiting[thread::threads]:
            parts[thread].add(rows, examples.indicators(part), examples.weights[part])

    with progress.stage("Training", count) as advance:
        for part, rows in representation.blocks(examples.record, jobs):
            waiting.append((part, with_ones(rows)))
            if len(waiting) == _BLOCKS_PER_THREAD * threads or part.stop == count:
                with solver_threads(size, jobs // threads):
                    in_threads(fold, range(threads), threads)
                waiting.clear()
            advance(len(rows))
    with solver_threads(size, jobs):
        return merged(parts) if threads > 1 else parts[0]


def column_scales(statistics: Statistics) -> Floats:
    """What standardises each column; 1 for the column of ones."""
    factor = statistics.complete
    root, centred = factor.triangle[0, 0], factor.triangle[1:, 1:]
    if root == 0:
        raise ValueError(_NOTHING_TO_TRAIN_ON)
    deviation = np.sqrt(np.einsum("ij,ij->j", centred, centred)) / abs(root)
    return np.r_[1.0, _scales(factor.triangle[0, 1:] / root, deviation)]


def solve_classes(statistics: Statistics, ridge: float) -> Floats:
    """The weights of a `ClassReadout`."""
    factor, scales = statistics.complete, column_scales(statistics)
    return (solve(Statistics(replace(factor, triangle=factor.triangle / scales)), ridge) / scales)[None]


def _slopes_by_gram(rows: Floats, targets: Floats, ridge: float) -> Floats:
    """Through the smaller of the rows' two Gram matrices."""
    wide = len(rows) < rows.shape[1]
    gram = np.zeros((min(rows.shape),) * 2, order="F")
    for start in range(0, max(rows.shape), _LINES_AT_ONCE):
        progress.checkpoint()
        add_gram(gram, np.ascontiguousarray((rows.T if wide else rows)[start : start + _LINES_AT_ONCE]))
    gram.flat[:: len(gram) + 1] += ridge
    solution = np.array(targets if wide else rows.T @ targets, order="F")
    if not cholesky_solve(gram, solution):
        raise np.linalg.LinAlgError("The Gram matrix is not positive definite.")
    return rows.T @ solution if wide else solution


def _slopes_by_qr(rows: Floats, targets: Floats, ridge: float) -> Floats:
    """For fewer rows than columns, inside the space that the rows span."""
    basis, coordinates = interruptible(np.linalg.qr)(rows.T)
    statistics = Statistics.empty(len(coordinates), targets.shape[1])
    statistics.add(coordinates.T, targets)
    return basis @ solve(statistics, ridge, intercept=False)[:, 1:].T


def _solve_held(rows: Floats, examples: Examples, ridge: float, solver: Callable[..., Floats]) -> Floats:
    """`solve_classes` for rows in memory, which it destroys."""
    if not examples.weights.any():
        raise ValueError(_NOTHING_TO_TRAIN_ON)
    (mean, scales), targets = standardise(rows, examples.weights), examples.indicators()
    usual, roots = np.average(targets, axis=0, weights=examples.weights), np.sqrt(examples.weights)[:, None]
    rows *= roots
    slopes = solver(rows, (targets - usual) * roots, ridge).T / scales
    return np.column_stack([usual - slopes @ mean, slopes])[None]


def all_rows(representation: Representation, record: Record, chosen: Ints, jobs: int) -> Floats:
    """The rows with these increasing numbers."""
    shape = (len(chosen), representation.width)
    require_memory(32.0 * shape[0] * shape[1], f"Holding {shape[0]:,} rows of {shape[1]:,} features", _FEWER_FEATURES)
    result = np.empty(shape)
    for part, rows in representation.blocks(record, jobs):
        first, stop = np.searchsorted(chosen, [part.start, part.stop])
        rows.take(chosen[first:stop] - part.start, axis=0, out=result[first:stop], mode="clip")  # It needs no buffer.
    return result


def train_classes(representation: Representation, examples: Examples, recipe: Recipe, jobs: int = 1) -> ClassReadout:
    count, width, ridge = len(examples.codes), representation.width, recipe.readout.ridge
    by_gram = (
        recipe.readout.solver == "auto"
        and ridge > _CLEAR_OF_ROUNDING * examples.weights.sum() * width
        and count * width <= _HELD_VALUES
        and not (examples.per_step or examples.record.is_stored or cluster.current())
    )
    with solver_threads(min(count, width), jobs):
        if by_gram or (ridge and count < width / 2):
            rows = all_rows(representation, examples.record, np.arange(count), jobs)
            solver = _slopes_by_gram if by_gram else _slopes_by_qr
            weights = _solve_held(rows, examples.after(representation.washout), ridge, solver)
        else:
            weights = solve_classes(class_statistics(representation, examples, jobs), ridge)
    return ClassReadout(representation, weights, recipe)
