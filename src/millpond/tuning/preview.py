"""What `select` will do, told from the shape of a task alone. Nothing here looks at the values."""

import math
from dataclasses import dataclass, field

from millpond.descriptions.recipe import Recipe
from millpond.descriptions.search import Search
from millpond.training.task import Task
from millpond.tuning.exploration import count_evaluations
from millpond.tuning.folds import Fold, as_validation
from millpond.tuning.selection import needs_validation
from millpond.tuning.sizes import Size, sampled, sized, stage_sizes
from millpond.tuning.space import Space
from millpond.tuning.validator import folds_of


@dataclass(frozen=True)
class Preview:
    largest: Recipe  # In the middle of the space, with the most units that "auto" may choose.
    dimensions: list[str] = field(default_factory=list)
    optional: list[str] = field(default_factory=list)  # Dimensions that the first results may add.
    evaluations: tuple[int, int] = (0, 0)  # For each seed, without and with those. The finals are not counted.
    runs: int = 0  # Scored in each of those evaluations.
    folds: list[Fold] = field(default_factory=list)  # The finalists'.
    lengths: list[int] = field(default_factory=list)  # Of the sequences that those folds lie in, perhaps a sample.


def preview(task: Task, recipe: Recipe, search: Search, washout: int) -> Preview:
    space, validation = Space(recipe, len(task.wiring.roles)), as_validation(search.validation)
    middle, dimensions = space.middle(), list(space.dimensions)
    if not needs_validation(recipe, search):
        return Preview(middle)

    def placed(size: Size) -> tuple[list[Fold], list[int]]:
        sample = sampled(task, size.steps, washout)
        return folds_of(sample, validation, washout), sample.record.lengths.tolist()

    reduced, full = stage_sizes(task, space, middle, validation)
    runs = sum(len(fold.runs) for fold in placed(reduced if dimensions else full)[0])
    optional = space.late_dimensions(task)
    least, most = 1, 1 + space.chooses_units  # With no dimension, there are only the finals.
    if dimensions:
        least, most = (count_evaluations(search, len(dimensions + more)) for more in ([], optional))
    largest = sized(middle, Size(full.units, math.inf, 0))
    return Preview(largest, dimensions, optional, (least, most), runs, *placed(full))
