"""What every search does, whatever it scores: a design, then proposals, within a budget and for each seed."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.options import check_among, check_count, check_number, is_auto
from millpond.descriptions.recipe import Recipe
from millpond.descriptions.search import Search
from millpond.runtime import cluster, progress
from millpond.runtime.memory import require_memory
from millpond.runtime.threads import blas_threads, in_threads
from millpond.tuning.folds import as_validation
from millpond.tuning.proposals import Proposer
from millpond.tuning.space import Space

BATCH = 2  # Fixed, so that the number of cores does not change which points are tried.
MAX_MEMBERS = 1000

Candidate = TypeVar("Candidate")
Result = TypeVar("Result")
Report = Callable[[float], None]


def count_evaluations(search: Search, dimensions: int) -> int:
    """The budget of one seed's search. With a limit in seconds alone, time ends it."""
    if not is_auto(search.evaluations):
        return check_count("evaluations", search.evaluations)
    return 500 if search.seconds is not None else min(12 * dimensions, 60)


def _count_initial(search: Search, dimensions: int) -> int:
    budget = count_evaluations(search, dimensions)
    usual = min(-(-budget // 2), 4 * (dimensions + 1))
    return usual if is_auto(search.initial) else min(check_count("initial", search.initial), budget)


def _seconds(search: Search) -> float:
    return math.inf if search.seconds is None else check_number("seconds", search.seconds, above=True)


def check_search(search: Search, ensemble: int) -> None:
    """A mistake in these is refused even if they go unused."""
    check_count("seeds", search.seeds, high=MAX_MEMBERS)
    check_count("ensemble", ensemble, high=MAX_MEMBERS)
    check_among("combine", search.combine, ("best", "mean"))
    as_validation(search.validation)
    _count_initial(search, 1)
    _seconds(search)


def for_each_seed(
    run: Callable[[Recipe, Report, int], Result], recipe: Recipe, seeds: int, ensemble: int, evaluations: int, jobs: int
) -> list[Result]:
    """`run(recipe, report, jobs)` side by side, under one bar. Each seed leaves room for its ensemble's."""
    with progress.stage("Searching", seeds * evaluations) as advance:
        report, own_jobs = (progress.ignore, 1) if seeds > 1 and cluster.current() else (advance, max(1, jobs // seeds))
        recipes = [replace(recipe, random_state=recipe.random_state + index * ensemble) for index in range(seeds)]
        return cluster.spread(lambda own: run(own, report, own_jobs), recipes, jobs)


def side_by_side(
    evaluate: Callable[[Candidate, int], Result], candidates: Sequence[Candidate], report: Report, jobs: int
) -> list[Result]:
    """`evaluate(candidate, jobs)` for each, with the cores shared among them."""
    own_jobs = max(1, jobs // len(candidates))

    def one(candidate: Candidate) -> Result:
        result = evaluate(candidate, own_jobs)
        report(1)
        return result

    with blas_threads(own_jobs):
        return in_threads(one, candidates, jobs)


@dataclass
class Exploration(Generic[Result]):
    """One seed's walk through a space. Its clock starts when it is made."""

    space: Space
    search: Search
    evaluate: Callable[[str, Floats], list[Result]]  # From a stage's name and points to a result for each.
    rank: Callable[[Result], Any]  # Lower is better.

    def __post_init__(self) -> None:
        self.tried: list[tuple[Floats, Result]] = []  # Best first.
        self.deadline = time.monotonic() + _seconds(self.search)

    @property
    def budget(self) -> int:
        return count_evaluations(self.search, len(self.space.dimensions))

    def has_time(self) -> bool:
        return time.monotonic() < self.deadline

    def _proposer(self) -> Proposer:
        return Proposer([*self.space.dimensions.values()], self.space.template.random_state)

    def try_points(self, stage: str, points: Floats) -> None:
        """Evaluate as many as there is time for."""
        count = len(points) if self.deadline == math.inf else BATCH
        for batch in np.split(points, range(count, len(points), count)):
            if not self.tried or self.has_time():
                self.tried += zip(batch, self.evaluate(stage, batch), strict=True)
                self.tried.sort(key=lambda pair: self.rank(pair[1]))

    def try_design(self) -> None:
        initial = _count_initial(self.search, len(self.space.dimensions))
        require_memory(1e4 * initial, f"An initial design of {initial:,} points", "Lower the search's initial.")
        self.try_points("design", self._proposer().design(self.search.design, initial))

    def try_proposals(self) -> None:
        """Spend the rest of the budget."""
        proposer = self._proposer()
        while (left := self.budget - len(self.tried)) > 0 and self.has_time():
            with blas_threads(1):
                points = proposer.propose(np.array([point for point, _ in self.tried]), min(BATCH, left))
            if not len(points):
                break
            self.try_points("bayes", points)
