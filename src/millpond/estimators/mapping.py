"""A fitted regressor's networks, and what its rows are fed and weighted with."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from millpond.arrays import Floats
from millpond.engine.record import joined
from millpond.estimators.inputs import Data, Form, read
from millpond.storage.tree import storable
from millpond.training.moments import Moments
from millpond.training.trained import Trained

_OUT_OF_RANGE = 100.0  # In deviations of the training targets, for outputs that are fed back.


@storable
@dataclass(frozen=True, eq=False)
class Mapping:
    members: tuple[Trained, ...]
    inputs: Form
    outputs: Form
    reach: Floats  # (2, outputs): fed-back outputs beyond these bounds have diverged.

    @classmethod
    def of(cls, members: tuple[Trained, ...], moments: Moments, inputs: Form, outputs: Form) -> "Mapping":
        mean, deviation = (each[inputs.channels :] for each in moments.normalization("std"))
        return cls(members, inputs, outputs, mean + np.outer([-_OUT_OF_RANGE, _OUT_OF_RANGE], deviation))

    @property
    def deviation(self) -> Floats:
        """Of each output in training."""
        return np.ptp(self.reach, axis=0) / (2 * _OUT_OF_RANGE)


def fed_back(targets: list[Floats], rest: Floats) -> list[Floats]:
    """Each step is fed the target of the step before, and the first is fed `rest`."""
    return [np.vstack([rest, sequence[:-1]]) for sequence in targets]


def row_weights(sample_weight: Any, inputs: Data, *, may_be_zero: bool = False) -> Floats | None:
    if sample_weight is None:
        return None
    data = read(sample_weight, "sample_weight")
    weights, lengths = joined(data.sequences).ravel(), inputs.lengths
    # A table is a row for each sequence of a stack.
    found = [data.form.channels] * data.lengths[0] if data.form.channels > 1 else data.lengths
    fits = found in (lengths, [sum(lengths)]) and len(weights) == sum(lengths)
    if not fits or (weights < 0).any() or not (may_be_zero or weights.any()):
        raise ValueError("sample_weight needs one weight per row: none negative, and at least one that is not zero.")
    return weights
