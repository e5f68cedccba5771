"""Training in progress: all that is needed to take the next piece of data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from millpond.arrays import Floats
from millpond.descriptions.options import Description
from millpond.descriptions.readout import Readout
from millpond.engine.record import Record
from millpond.estimators.dynamics import Dynamics
from millpond.estimators.inputs import Form
from millpond.estimators.samples import is_sample
from millpond.network import Wiring
from millpond.runtime.forks import cached_property
from millpond.storage.tree import storable
from millpond.training.moments import Moments
from millpond.training.pupil import Pupil
from millpond.training.rows import UNUSED, after_washout
from millpond.training.task import Task


@storable
@dataclass(frozen=True, eq=False)
class Piece:
    """The data of one call. A sequence is a list of arrays with a row for each of its rows."""

    sequences: list[list[Floats]]
    forms: tuple[Any, ...]
    continues: bool  # Whether its first sequence goes on from the last one before it.
    ends: tuple[Any, ...] = ()

    @property
    def rows(self) -> int:
        return sum(len(sequence[0]) for sequence in self.sequences)

    def column(self, index: int) -> list[Floats]:
        return [sequence[index] for sequence in self.sequences]

    def copy(self) -> "Piece":
        return replace(self, sequences=[[array.copy() for array in sequence] for sequence in self.sequences])

    def followed_by(self, other: "Piece") -> "Piece":
        if not other.continues:
            return replace(self, sequences=self.sequences + other.sequences)
        seam = [np.concatenate(pair) for pair in zip(self.sequences[-1], other.sequences[0], strict=True)]
        return replace(self, sequences=[*self.sequences[:-1], seam, *other.sequences[1:]])


@storable
@dataclass(frozen=True, eq=False)
class Course:
    pupils: tuple[Pupil, ...]
    model: Any  # The estimator's `model_`, without members.
    options: dict[str, Any]  # The estimator's, when training began.
    wiring: Wiring
    moments: Moments
    last: Floats | None = None  # The latest row of targets, which the next row is fed.
    sequences: int = 0
    position: int = 0  # The steps taken in the last sequence.
    rows: int = 0  # The steps that were trained on.
    opening: tuple[Piece, ...] = ()  # All the data so far, while it is too little to settle the normalisation.

    @cached_property
    def given_form(self) -> Any:
        """Of a regressor's inputs, or of a forecaster's covariates if it has any."""
        return self.model.covariates if self.forecasts else self.model.inputs

    @cached_property
    def target_form(self) -> Form:
        return self.model.inputs if self.forecasts else self.model.outputs

    @property
    def forecasts(self) -> bool:
        return isinstance(self.model, Dynamics)

    def is_block(self, given: Any, target: Any) -> bool:
        """Whether plain data came as rows, as opposed to a single sample."""
        return not is_sample(target if self.forecasts else given, self.model.inputs)

    def after(
        self, record: Record, continues: bool, readouts: list[Readout], jobs: int, predicting: bool
    ) -> tuple["Course", Floats | None]:
        """The course once `record` is learnt, and if `predicting`, the output for each row before it was learnt."""
        count, position = len(record.bounds) - 1, self.position * continues
        origins = Record.origin(self.sequences - continues + np.arange(count))
        origins[0] += position
        task, pupils = Task(replace(record, origins=origins), self.wiring, self.moments), []
        outputs = np.empty((len(self.pupils), *record.targets.shape)) if predicting else None
        for index, (pupil, readout) in enumerate(zip(self.pupils, readouts, strict=True)):
            washout = pupil.trained.recipe.washout
            labels = np.zeros(len(record), np.int16) if count == 1 else after_washout(record, washout)
            labels[: record.bounds[1]] = 0
            labels[: min(max(washout - position, 0), record.bounds[1])] = UNUSED
            pupils.append(
                pupil.after(task, labels, continues, readout, jobs, None if outputs is None else outputs[index])
            )
        course = replace(
            self,
            pupils=tuple(pupils),
            sequences=self.sequences + count - continues,
            position=int(len(record) - record.bounds[-2]) + position * (count == 1),
            rows=self.rows + int(np.count_nonzero(labels != UNUSED)),
        )
        return course, None if outputs is None else outputs.sum(axis=0) / len(outputs)


def first_change(old: Any, new: Any, free: tuple[str, ...], path: str = "") -> str | None:
    """The name of an option that differs between two trees of options, but for those named in `free`."""
    if isinstance(old, Description) and type(old) is type(new):
        old, new, path = vars(old), vars(new), f"{path}__"
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        pairs = [(path + name, old[name], item) for name, item in new.items() if item is not old[name]]
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        pairs = [(path, *pair) for pair in zip(old, new, strict=True) if pair[0] is not pair[1]]
    elif sparse.issparse(old) and sparse.issparse(new):
        return None if old.shape == new.shape and not (old != new).nnz else path
    else:
        same = old == new if isinstance(old, str | int | float) and type(old) is type(new) else np.array_equal(old, new)
        return None if same else path
    for name, before, now in pairs:
        if name not in free and (change := first_change(before, now, free, name)):
            return change
    return None
