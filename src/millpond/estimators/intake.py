"""Taking plain samples into a course in place, since reading them properly and making a new course costs 0.1 ms.

An intake takes only what is sure to be sound. It leaves all else untouched, for the general path to learn or refuse.
"""

import threading
from dataclasses import replace
from typing import Any

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.online import OnlineReadout
from millpond.descriptions.readout import Readout
from millpond.estimators.course import Course
from millpond.estimators.samples import emitter, plain_floats, plain_rows
from millpond.network import is_identity
from millpond.training.rules import settings_of
from millpond.training.tutor import Tutor

NOTHING = np.zeros(0)  # What a forecaster without covariates is given.
_BACKLOG_ROWS, _BACKLOG_VALUES = 2048, 2**20
_FAR = 1e7  # In units of the normalisation. Beyond it, float32 states or monomials might overflow.
_BOUNDED = ("tanh", "sigmoid", "sin")


class Intake:
    """The samples that have followed a course. Its lock lets other threads read the model meanwhile."""

    most_rows = 1  # In one call.
    predicts = False
    noted: dict[str, Any] | None = None  # Unless it equals `watched`, the estimator's options must be checked again.

    def __init__(self, course: Course, readouts: list[Any]) -> None:
        self.start, self.readouts, self.lock = course, readouts, threading.RLock()

    def watch(self, readout: Readout, readouts: list[Any]) -> None:
        """Note the estimator's `readout`, under which the pupils' `readouts` hold."""
        self.readouts, self.watched, self.noted = readouts, vars(readout), vars(readout).copy()

    @classmethod
    def rows_in(cls, course: Course, given: Any, target: Any) -> tuple[Floats, Floats] | None:
        """Both as rows, if they are plain and few."""
        targets = plain_rows(target, course.target_form, cls.most_rows)
        if targets is None or (course.given_form is None) != (given is NOTHING):
            return None
        rows = targets[:, :0] if given is NOTHING else plain_rows(given, course.given_form, cls.most_rows)
        if rows is None or len(rows) != len(targets):
            return None
        form = course.target_form
        if (form.library != "numpy" or form.axes) and course.is_block(given, target):
            return None  # A block's result, and the forecast after it, take their labels from it.
        return rows, targets

    def take(self, estimator: Any, given: Any, target: Any, weight: Any) -> Any:
        """None if the samples were not taken."""
        raise NotImplementedError

    def course(self, estimator: Any) -> Course:
        """The course after all that was taken."""
        raise NotImplementedError


class Lesson(Intake):
    """An online readout learns each sample at once, and `take` returns its prediction."""

    predicts = True

    def __init__(self, course: Course, readouts: list[Any]) -> None:
        super().__init__(course, readouts)
        pupils, framing = course.pupils, getattr(course.model, "framing", None)
        self._tutor = tutor = Tutor(
            [pupil.trained.circuit for pupil in pupils],
            [pupil.rule.opened(readout) for pupil, readout in zip(pupils, readouts, strict=True)],
            force=readouts[0].force,
            washout=pupils[0].trained.recipe.washout,
            parameters=framing.parameters if framing else 0,
            levels=framing.differenced if framing else (),
        )
        stepper, form = tutor.stepper, course.target_form
        stepper.units, stepper.steps = np.concatenate([each.states[-1] for each in pupils], axis=None), course.position
        tutor.last[:] = course.last
        stepper.latest[:] = [tutor.last if pupil.output is None else pupil.output for pupil in pupils]
        if framing:
            n_given = course.wiring.n_given
            stepper.row[n_given - framing.parameters : n_given] = course.model.origins.parameters[-1]
        self._emit = emitter(stepper.result[: form.channels], form.row_shape, pupils[0].states.dtype)

    @staticmethod
    def suits(course: Course) -> bool:
        trained = course.pupils[0].trained
        return not trained.recipe.noise and is_identity(trained.circuit.output_activation)

    def watch(self, readout: Readout, readouts: list[Any]) -> None:
        super().watch(readout, readouts)
        for work, own in zip(self._tutor.works, readouts, strict=True):
            settings = settings_of(own)
            work.settings[: len(settings)] = settings

    def take(self, estimator: Any, given: Any, target: Any, weight: Any) -> Any:
        if self._tutor.teach(given, target, 1.0 if weight is None else weight):
            return self._emit()
        rows, weights = self.rows_in(self.start, given, target), _weights(weight, 1)
        if rows is None or weights is None or not self._tutor.teach(rows[0][0], rows[1][0], weights):
            return None
        return self._emit()[None] if self.start.is_block(given, target) else self._emit()

    def course(self, estimator: Any) -> Course:
        start, tutor, stepper = self.start, self._tutor, self._tutor.stepper
        if stepper.steps == start.position:
            return start
        learnt = max(stepper.steps - max(start.position, start.pupils[0].trained.recipe.washout), 0)
        parts = start.pupils, tutor.works, stepper.units.reshape(len(start.pupils), 1, 1, -1), stepper.latest.copy()
        forced = learnt and self.readouts[0].force
        pupils = tuple(
            replace(pupil, rule=pupil.rule.closed(work), states=at, clean_states=at, output=own if forced else None)
            for pupil, work, at, own in zip(*parts, strict=True)
        )
        course = replace(start, pupils=pupils, position=stepper.steps, rows=start.rows + learnt, last=tutor.last.copy())
        self.start = estimator._moved_on(course, stepper.steps - start.position, tutor.extremes)
        return self.start


class Backlog(Intake):
    """A plain readout's rows wait until there are enough for a block, or until the model is needed."""

    most_rows = 256

    def __init__(self, course: Course, readouts: list[Readout]) -> None:
        super().__init__(course, readouts)
        self._given = course.given_form.channels if course.given_form else 0
        width = self._given + course.target_form.channels + 1
        self._rows = np.empty((max(self.most_rows, min(_BACKLOG_ROWS, _BACKLOG_VALUES // width)), width))
        self._count = 0
        circuit = course.pupils[0].trained.circuit
        columns = np.r_[: self._given, circuit.wiring.n_given + np.arange(course.target_form.channels)]
        self._usual, self._reach = np.append(circuit.shift[columns], 0), _FAR * np.append(circuit.scale[columns], 1)

    @staticmethod
    def suits(course: Course) -> bool:
        """An error must come with the row that causes it, so the states must be unable to overflow or raise."""
        networks = [network for pupil in course.pupils for network in pupil.trained.circuit.networks]
        return all(
            isinstance(block.activation, str)
            and (block.activation in _BOUNDED or not abs(block.recurrent).sum(axis=1).max() > 1)
            and not (callable(block.input_activation) or callable(block.state_activation))
            for network in networks
            for block in network.blocks
        )

    def take(self, estimator: Any, given: Any, target: Any, weight: Any) -> Any:
        rows = self.rows_in(self.start, given, target)
        if rows is None or (weights := _weights(weight, len(rows[1]))) is None:
            return None
        if self._count + len(rows[1]) > len(self._rows):
            self.course(estimator)
        block = self._rows[self._count : self._count + len(rows[1])]
        block[:, : self._given], block[:, self._given : -1], block[:, -1] = *rows, weights
        distances = (block - self._usual) / self._reach
        if not np.vdot(distances, distances) <= 1:
            return None
        self._count += len(block)
        return True

    def course(self, estimator: Any) -> Course:
        if self._count:
            given, targets, weights = np.split(self._rows[: self._count], [self._given, -1], axis=1)
            piece = estimator._sequel(self.start, given, targets, weights[:, 0])
            self.start, self._count = estimator._teach(self.start, piece, self.readouts)[0], 0
        return self.start


def _weights(weight: Any, count: int) -> Any:
    """None unless there is a plain weight for each row, and none is negative."""
    if weight is None:
        return 1.0
    weights = plain_floats(weight)
    return weights if weights is not None and len(weights) == count and weights.min() >= 0 else None


def intake_for(course: Course | None, given: Any, target: Any) -> type[Intake] | None:
    """The kind of intake that could take these samples, if any."""
    if course is None or course.opening or getattr(getattr(course.model, "framing", None), "stride", 1) > 1:
        return None
    kind = Lesson if isinstance(course.pupils[0].trained.recipe.readout, OnlineReadout) else Backlog
    return kind if kind.rows_in(course, given, target) is not None and kind.suits(course) else None
