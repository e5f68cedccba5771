"""What the regressor and the forecaster share for training in pieces."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from millpond.arrays import Floats
from millpond.descriptions.online import OnlineReadout
from millpond.descriptions.options import Choice, Range, check_count, check_kind, is_auto, rewritten
from millpond.descriptions.readout import Readout
from millpond.descriptions.recipe import Recipe, filled
from millpond.engine.record import Record
from millpond.estimators.base import TunedEstimator
from millpond.estimators.course import Course, Piece, first_change
from millpond.estimators.devices import on_its_device
from millpond.estimators.intake import Intake, intake_for
from millpond.runtime.threads import count_jobs
from millpond.storage.file import save
from millpond.training.fitting import choose_ridge, require_room, require_rows
from millpond.training.kept import Kept
from millpond.training.pupil import Pupil
from millpond.training.rules import Sums
from millpond.training.task import Task
from millpond.tuning.exploration import MAX_MEMBERS
from millpond.tuning.selection import Selection
from millpond.tuning.space import Space

OPENING_ROWS = 256
_MOST_IDLE_ROWS, _MOST_IDLE_PIECES = 2**16, 2**10
_FORCE_RIDGE = 1e-2
_FORCE_RESERVOIR = {"spectral_radius": 1.5, "leak_rate": 0.1}  # The readout must learn faster than the state moves.
# These may change between pieces.
_FREE = ("n_jobs", "device", "search", "readout__forgetting", "readout__learning_rate")


@dataclass(frozen=True, eq=False)
class _Ending:
    """Where a `fit` left off."""

    course: Course  # Without pupils.
    kept: Kept
    states: list[Floats]


class _UnlessSet:
    """A property that gives way to an attribute of the same name."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, owner: type) -> Any:
        return self if instance is None else self.compute(instance)


def _leaves_ridge_open(readout: Readout) -> bool:
    return isinstance(readout.ridge, Range | Choice | list | tuple | np.ndarray)


def _settles(pieces: tuple[Piece, ...]) -> bool:
    """Whether the rows show the signal's spread. While it has hardly left one value, they do not."""
    rows = sum(each.rows for each in pieces)
    if not OPENING_ROWS <= rows < _MOST_IDLE_ROWS or len(pieces) >= _MOST_IDLE_PIECES:
        return rows >= OPENING_ROWS
    values = np.vstack([np.hstack(sequence[:2]) for each in pieces for sequence in each.sequences])
    return bool((values != np.median(values, axis=0)).any(axis=1).sum() >= OPENING_ROWS // 4)


class Incremental(TunedEstimator):
    """`course_` holds the training in progress, and `model_` is solved from it when it is next needed.

    While plain samples arrive, an `_intake` takes them in place, and `course_` too is made when it is next needed.
    """

    ensemble: int
    n_jobs: int | None
    device: str
    _intake: Any = None

    def __setattr__(self, name: str, value: Any) -> None:
        self._doubt_options()
        super().__setattr__(name, value)

    def set_params(self, **params: Any) -> Self:
        self._doubt_options()
        return super().set_params(**params)

    def _doubt_options(self) -> None:
        """Comparing all the options at each sample would add a fifth to its cost, so an intake is told of changes."""
        if self._intake:
            self._intake.noted = None

    def _enrol(self, piece: Piece, recipe: Recipe, settled: bool) -> tuple[Task, Recipe, Any]:
        """The task of a first piece, the recipe for it, and `model_` without members."""
        raise NotImplementedError

    def _record(self, course: Course, piece: Piece) -> tuple[Record, Floats]:
        """The piece's steps, and the row of targets that each of its sequences ends on."""
        raise NotImplementedError

    def _updated(self, course: Course, piece: Piece, record: Record, last: Floats) -> Any:
        """`course.model` after a piece."""
        return course.model

    def _sequel(self, course: Course, given: Floats, targets: Floats, weights: Floats) -> Piece:
        """Plain rows that go on from the course."""
        raise NotImplementedError

    def _moved_on(self, course: Course, count: int, extremes: Floats) -> Course:
        """The course with its `model` up to date, after `count` samples whose targets lay within `extremes`."""
        return course

    def _finished(self, course: Course, task: Task) -> Course:
        """The course once its normalisation is settled on `task`."""
        return course

    @property
    def _learns_online(self) -> bool:
        return isinstance(self._option("readout"), OnlineReadout)

    def _options(self) -> dict[str, Any]:
        return {name: self._option(name) for name in _option_names(type(self).__init__)}

    def _copy_of_options(self) -> dict[str, Any]:
        return {name: rewritten(value, lambda _, node: node) for name, value in self._options().items()}

    def _readouts(self, course: Course) -> list[Readout]:
        """Each pupil's readout under the options as they are now, which must still fit what was learnt."""
        options = self._options()
        readout = options["readout"]
        online = isinstance(readout, OnlineReadout)
        if change := first_change(course.options, options, _FREE if online else (*_FREE, "readout__ridge")):
            raise NotFittedError(
                f"{change} was changed after training began, and what was learnt does not hold for the new value. "
                "Set it back, or train again with fit or on a clone()."
            )
        chosen: list[Any] = [pupil.trained.recipe.readout for pupil in course.pupils]
        if online:
            readout.check()
            return [
                replace(each, forgetting=readout.forgetting, learning_rate=readout.learning_rate) for each in chosen
            ]
        if is_auto(readout.ridge) or _leaves_ridge_open(readout):
            return chosen
        return [replace(each, ridge=choose_ridge(readout.ridge)) for each in chosen]

    @property
    def _in_pieces(self) -> bool:
        return "course_" in vars(self) or "_intake" in vars(self)

    @_UnlessSet
    def course_(self) -> Course:
        if not self._intake:
            raise AttributeError("course_")
        with self._intake.lock:
            return self._intake.course(self)

    @_UnlessSet
    def model_(self) -> Any:
        if not self._in_pieces:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        attributes = self.__dict__
        with self._intake.lock if self._intake else contextlib.nullcontext():
            course = self.course_
            pairs = zip(course.pupils, self._readouts(course), strict=True)
            members = tuple(pupil.solved(readout, count_jobs(self.n_jobs)) for pupil, readout in pairs)
            attributes["model_"] = model = replace(course.model, members=members)
        return model

    def _fitted(self) -> Any:
        if self._in_pieces:
            ridge = self._readouts(self.course_)[0].ridge
            if ridge != self.model_.members[0].recipe.readout.ridge:
                self.__dict__.pop("model_", None)
        return self.model_

    def _input_form(self) -> Any:
        return (self.course_.model if self._in_pieces else self.model_).inputs

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which `millpond.load` reads. Training in pieces can go on from there."""
        if self._in_pieces:
            self._readouts(self.course_)
        else:
            self._fitted()
        save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        course = {"course_": self.course_} if self._in_pieces else {}
        return {name: value for name, value in dict(super().__getstate__()).items() if name != "_intake"} | course

    def _note_ending(self, task: Task, selection: Selection, kept: Kept, last: Floats) -> Self:
        """To be called by `fit`, once it has set `model_`."""
        lengths, model = task.record.lengths, replace(self.model_, members=())
        rows = int(np.maximum(lengths - selection.members[0].recipe.washout, 0).sum())
        course = Course((), model, self._copy_of_options(), task.wiring, task.moments, last.copy())
        course = replace(course, sequences=len(lengths), position=int(lengths[-1]), rows=rows)
        for name in ("_intake", "course_"):
            self.__dict__.pop(name, None)
        self._ending = _Ending(course, kept, selection.states)
        return self

    def _course(self) -> Course | None:
        """The training so far, in pieces or by `fit`."""
        if self._in_pieces:
            return self.course_
        if "model_" not in vars(self):
            return None
        ending, members = vars(self).get("_ending"), self.model_.members
        sums: list[Any] = [ending and ending.kept.statistics(member.circuit) for member in members]
        if not all(sums):
            raise ValueError(
                "This model no longer has the sums behind its fit. They are saved only if solve() is called before "
                "save(), and are not kept for very large readouts. Give the earlier data to "
                "model.clone(chosen=True).partial_fit, which keeps and saves them."
            )
        parts = zip(members, sums, self._ending.states, strict=True)
        return replace(
            self._ending.course, pupils=tuple(Pupil(member, Sums(own), *[at] * 2) for member, own, at in parts)
        )

    def _begin(self, piece: Piece, settled: bool) -> tuple[Course, Task]:
        recipe = self._recipe()
        readout = check_kind("readout", recipe.readout, Readout)
        searched = (
            Space(recipe, 1).users + ["ridge"] * _leaves_ridge_open(readout) + ["seeds"] * (self._search().seeds != 1)
        )
        if searched:
            raise ValueError(
                f"Training in pieces and online validates nothing, so it cannot search {searched[0]}. Give it a "
                "value, or fit a Readout first and take clone(chosen=True)."
            )
        ridge = choose_ridge(readout.ridge)
        if isinstance(readout, OnlineReadout):
            readout.check()
            ridge = 0.0 if readout.rule == "lms" else ridge
            if readout.force:
                ridge = _FORCE_RIDGE if ridge and is_auto(readout.ridge) else ridge
                recipe = replace(recipe, reservoir=filled(recipe.reservoir, _FORCE_RESERVOIR))
        task, recipe, model = self._enrol(piece, recipe, settled)
        recipe = replace(Space(recipe, 1).recipe({}), reservoir=recipe.reservoir).with_ridge(ridge)
        if getattr(readout, "rule", None) != "lms":
            require_room(recipe)
        pupils = [Pupil.enrolled(task, recipe)]
        for index in range(1, check_count("ensemble", self.ensemble, high=MAX_MEMBERS)):
            pupils.append(
                Pupil.enrolled(task, replace(pupils[0].trained.recipe, random_state=recipe.random_state + index))
            )
        return Course(tuple(pupils), model, self._copy_of_options(), task.wiring, task.moments), task

    def _take(self, given: Any, target: Any, weight: Any, predicting: bool) -> Any:
        """The quick way for plain samples that go on from the last. None if they need `_learn`."""
        intake = self._intake
        try:
            current = intake and intake.watched == intake.noted
        except ValueError:  # An option has become an array.
            current = False
        if not (current or (intake := self._renew_intake(given, target))) or predicting > intake.predicts:
            return None
        with intake.lock:
            outputs = intake.take(self, given, target, weight)
            if "model_" in self.__dict__ and outputs is not None:
                del self.model_
        return outputs

    def _renew_intake(self, given: Any, target: Any) -> Intake | None:
        intake = self._intake
        course = intake.start if intake else vars(self).get("course_")
        kind = type(intake) if intake else intake_for(course, given, target)
        if kind is None or course is None or self.device != "cpu":
            return None
        readouts = self._readouts(course)
        intake = intake or kind(course, readouts)
        intake.watch(self._option("readout"), readouts)
        self.__dict__["_intake"] = intake
        self.__dict__.pop("course_", None)
        return intake

    def _teach(
        self, course: Course, piece: Piece, readouts: list[Readout], predicting: bool = False
    ) -> tuple[Course, Floats | None]:
        record, last = self._record(course, piece)
        course, outputs = course.after(record, piece.continues, readouts, count_jobs(self.n_jobs), predicting)
        return replace(course, last=last[-1].copy(), model=self._updated(course, piece, record, last)), outputs

    @on_its_device
    def _learn(self, course: Course | None, piece: Piece, *, predicting: bool = False, whole: bool = False) -> Any:
        """Add a piece to `course`, or begin one. The estimator changes in one step or not at all."""
        if self.device != "cpu" and self._learns_online:
            raise ValueError('An OnlineReadout learns row by row, which a GPU does not speed up. Use device="cpu".')
        if predicting and not self._learns_online:
            raise ValueError("Predicting while learning needs readout=OnlineReadout(...).")
        if course is not None and not course.opening:
            course, outputs = self._teach(course, piece, self._readouts(course), predicting)
        else:
            # One sample has no spread. So the first rows are kept, and training restarts as their number doubles.
            earlier, task = () if course is None else course.opening, None
            before = sum(each.rows for each in earlier)
            restarts = course is None or (before + piece.rows).bit_length() > before.bit_length()
            settled = restarts and (whole or _settles((*earlier, piece)))
            if course is None or restarts:
                if course is not None:
                    self._readouts(course)
                course, task = self._begin(functools.reduce(Piece.followed_by, (*earlier, piece)), settled)
                if whole:
                    require_rows(task.record, course.pupils[0].trained.recipe.washout, 1, "to train on")
                for each in earlier:
                    course = self._teach(course, each, self._readouts(course))[0]
            with self._progress():
                course, outputs = self._teach(course, piece, self._readouts(course), predicting)
            course = (
                self._finished(course, task) if task and settled else replace(course, opening=(*earlier, piece.copy()))
            )
        self._enter(course, searched=not whole)
        if whole:
            self._fitted()
        return outputs

    def _enter(self, course: Course, searched: bool = True) -> None:
        state = {name: value for name, value in vars(self).items() if name not in ("model_", "_ending", "_intake")}
        blank: dict[str, Any] = {"trials_": [], "validation_score_": None, "folds_": []}
        self.__dict__ = (blank | state if searched else state | blank) | {"course_": course}

    @on_its_device
    def solve(self, ridge: float | None = None) -> Self:
        """Solve the readout from the rows so far, with another `ridge` if one is given. The data is not needed.

        Predicting does this by itself after `partial_fit`.
        """
        if (course := self._course()) is None:
            raise NotFittedError(f"This {type(self).__name__} has no rows to solve from; call partial_fit first.")
        solved = object.__new__(type(self))
        solved.__dict__.update(vars(self))
        if ridge is not None:
            if self._learns_online:
                raise ValueError("An OnlineReadout's ridge is part of what it has learnt, and cannot be changed.")
            solved.readout = replace(self._option("readout"), ridge=choose_ridge(ridge))
        solved._enter(course)
        solved._fitted()
        self.__dict__ = solved.__dict__
        return self


@functools.cache
def _option_names(constructor: Any) -> list[str]:
    """As `get_params` finds them, but once: it would take longer than learning a sample."""
    return list(inspect.signature(constructor).parameters)[1:]
