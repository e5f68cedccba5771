"""The regressor's methods for data that arrives over time."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.options import check_flag, is_auto
from millpond.descriptions.recipe import Recipe
from millpond.engine.record import Record, joined
from millpond.estimators.adjustable import Adjustable
from millpond.estimators.course import Course, Piece
from millpond.estimators.inputs import Data, read
from millpond.estimators.mapping import Mapping, fed_back, row_weights
from millpond.estimators.samples import as_block, blocked, is_sample, shape_of
from millpond.estimators.stream import Stream
from millpond.estimators.values import check_values
from millpond.runtime.threads import count_jobs
from millpond.training.starter import with_starter
from millpond.training.task import Task


class LiveRegressor(Adjustable):
    def _starts_softly(self, recipe: Recipe) -> bool:
        raise NotImplementedError

    def _in_form(self, outputs: Floats, data: Data) -> Any:
        """Rows of outputs in the form that goes with the inputs `data`."""
        sequences = np.split(outputs, np.cumsum(data.lengths)[:-1])
        form = (self.course_.model if self._in_pieces else self.model_).outputs
        if form.axes:
            form = replace(form, axes=form.axes.stacked_like(data.form.axes))
        if data.form.library in ("pandas", "polars") and form.library != "dict":
            names = form.names or tuple(f"y{i}" for i in range(form.channels))
            form = replace(form, library=data.form.library, names=names)
        library = "numpy" if data.form.container == "stack" else form.library
        return replace(form, container=data.form.container, library=library).restore(sequences, data.indexes)

    def stream(self, *, continuing: bool = False) -> Stream:
        """A running state of its own, from a cold start; if `continuing`, from where training ended."""
        stream = Stream(self)
        if check_flag("continuing", continuing):
            if self._in_pieces:
                course, states = self.course_, [pupil.clean_states for pupil in self.course_.pupils]
            elif "_ending" in vars(self):
                course, states = self._ending.course, self._ending.states
            else:
                raise ValueError("A saved fit does not hold its last state. Step a stream through the latest rows.")
            own = [pupil.output for pupil in course.pupils if pupil.output is not None]
            stream._start_at([each[-1] for each in states], own or np.nan_to_num(course.last), course.position)
        return stream

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, new_sequence: bool = False) -> Self:
        """Add a sample or a block of rows to the training, going on from the last row unless `new_sequence`.

        Each sequence of a list is a new one. Nothing is validated: on a first call, "auto" takes conventional values.
        """
        if new_sequence is not False or self._take(X, y, sample_weight, False) is None:
            course = self._course()
            self._learn(course, self._piece(course and course.model, X, y, sample_weight, new_sequence)[0])
        return self

    def learn(self, X: Any, y: Any, sample_weight: Any = None, *, new_sequence: bool = False) -> Any:
        """`partial_fit` for an `OnlineReadout`, returning what it predicted for each row before learning from it."""
        if new_sequence is False and (outputs := self._take(X, y, sample_weight, True)) is not None:
            return outputs
        course = self._course()
        piece, data, single = self._piece(course and course.model, X, y, sample_weight, new_sequence)
        outputs = self._learn(course, piece, predicting=True).astype(self.course_.pupils[0].states.dtype, copy=False)
        return outputs.reshape(self.course_.model.outputs.row_shape)[()] if single else self._in_form(outputs, data)

    def loss_gradient(self, X: Any, y: Any, loss: Any = "squared") -> tuple[float, Floats]:
        """The mean loss over the rows after the washout, and its gradient with respect to `get_weights()`.

        `loss` is "squared", "absolute", "cross_entropy", or a function of (outputs, targets) that returns the loss and
        its derivative by the outputs. Any feedback is the true output, as in training.
        """
        model = self._fitted()
        piece, circuits = self._piece(model, X, y, None, True)[0], [member.circuit for member in model.members]
        feeds_back = any(circuit.wiring.feeds_back for circuit in circuits)
        record = _steps(piece, circuits[0].shift[model.inputs.channels :], None, feeds_back)
        return self._loss_gradient(record, model.outputs.channels, loss)

    def _fit_online(self, X: Any, y: Any, sample_weight: Any) -> Self:
        read(X, "X").require_upright()
        piece = self._piece(None, X, y, sample_weight, True)[0]
        if (blank := np.isnan(joined(piece.column(1))).all(axis=0)).any():
            raise ValueError(f"Column {np.argmax(blank)} of y contains only NaN, so there is nothing to learn it from.")
        self._learn(None, piece, whole=True)
        return self

    def _piece(self, model: Any, X: Any, y: Any, sample_weight: Any, new_sequence: bool) -> tuple[Piece, Data, bool]:
        """The piece, its inputs as read, and whether it is a single sample."""
        if model is None:
            single = shape_of(y) in ((), (1,)) and shape_of(X) is not None and len(shape_of(X) or ()) <= 1
        else:
            single = is_sample(X, model.inputs)
        if single:
            X, y = as_block(X), as_block(y) if model is None else blocked(y, model.outputs)
            sample_weight = None if sample_weight is None else np.ravel(sample_weight)
        inputs, outputs = read(X, "X"), read(y, "y", may_miss=True)
        if model is not None:
            name = type(self).__name__
            inputs, outputs = inputs.like(model.inputs, name), outputs.like(model.outputs, name)
        outputs.require_lengths(inputs.lengths, "one for each of X")
        weights = [np.ones(length) for length in inputs.lengths]
        if (given := row_weights(sample_weight, inputs, may_be_zero=model is not None)) is not None:
            weights = np.split(given, np.cumsum(inputs.lengths)[:-1])
        continues = not check_flag("new_sequence", new_sequence) and inputs.form.container == "single"
        sequences = [list(each) for each in zip(inputs.sequences, outputs.sequences, weights, strict=True)]
        return Piece(sequences, (inputs.form, outputs.form), continues and model is not None), inputs, single

    def _sequel(self, course: Course, given: Floats, targets: Floats, weights: Floats) -> Piece:
        return Piece([[given, targets, weights]], (course.given_form, course.target_form), True)

    def _enrol(self, piece: Piece, recipe: Recipe, settled: bool) -> tuple[Task, Recipe, Any]:
        if getattr(recipe.readout, "force", False):
            if not (is_auto(recipe.feedback) or recipe.feedback):
                raise ValueError("FORCE feeds the network its own outputs, so it cannot go with feedback=False.")
            recipe = replace(recipe, feedback=True)
        task, (inputs, outputs) = Task.mapping(Record.of(piece.column(0), piece.column(1))), piece.forms
        feeds_back = (not is_auto(recipe.feedback) and recipe.feedback) or recipe.readout.increments
        record = _steps(piece, task.moments.mean[inputs.channels :], None, bool(feeds_back))
        return replace(task, record=record), recipe, Mapping.of((), task.moments, inputs, outputs)

    def _record(self, course: Course, piece: Piece) -> tuple[Record, Floats]:
        feeds_back = any(pupil.trained.circuit.wiring.feeds_back for pupil in course.pupils)
        rest = course.moments.mean[course.wiring.n_given :]
        record = _steps(piece, rest, course.last if piece.continues else None, feeds_back)
        return record, record.targets[-1:]

    def _finished(self, course: Course, task: Task) -> Course:
        recipe, jobs = self._recipe(), count_jobs(self.n_jobs)
        enough = course.rows > 1 and task.moments.count.all()
        if not self._starts_softly(recipe) or not enough or getattr(recipe.readout, "force", False):
            return course
        pairs = zip(course.pupils, self._readouts(course), strict=True)
        pupils = [
            replace(each, trained=with_starter(task, each.solved(readout, jobs), jobs)) for each, readout in pairs
        ]
        return replace(course, pupils=tuple(pupils))


def _steps(piece: Piece, rest: Floats, last: Floats | None, feeds_back: bool) -> Record:
    """A sequence's first row is fed `rest`; the first of all is fed `last`, if it goes on from there."""
    targets, weights = piece.column(1), joined(piece.column(2))
    fed = fed_back(targets, rest) if feeds_back else [np.zeros(sequence.shape) for sequence in targets]
    record = Record.of(piece.column(0), targets, fed)
    if feeds_back:
        check_values(record.targets, "y, which is fed back,")
        record.fed[0] = rest if last is None else last
    return record if (weights == 1).all() else record.weighted(weights)
