"""The forecaster's methods for data that arrives over time."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.online import OnlineReadout
from millpond.descriptions.options import check_count, check_flag
from millpond.descriptions.recipe import Recipe, conventional
from millpond.engine.record import Record
from millpond.estimators.adjustable import Adjustable
from millpond.estimators.course import Course, Piece
from millpond.estimators.dynamics import Dynamics, Origins
from millpond.estimators.forecast_stream import ForecastStream
from millpond.estimators.frames import IndexEnd
from millpond.estimators.framing import Series
from millpond.estimators.inputs import Data, read
from millpond.estimators.intake import NOTHING
from millpond.estimators.parameters import parameter_names, read_parameters
from millpond.estimators.preparing import framed, row_axes
from millpond.estimators.samples import as_block, is_sample, shape_of
from millpond.estimators.series import read_covariates
from millpond.runtime.threads import count_jobs
from millpond.training.task import Task
from millpond.tuning.space import Space

_LEAST_STEPS_TO_FRAME = 3
_ROWS_TO_SHOW_A_STEP = 3  # An index of fewer may not say how it goes on, so the earlier one is continued.


class LiveForecaster(Adjustable):
    stride: int
    patches: Any

    def stream(self, *, X_next: Any = None, parameters: Any = None) -> ForecastStream:
        """A running state of its own, at the end of the training data; `reset` gives a cold start.

        It starts cold after several sequences or owners, or if there are covariates and `X_next`, their next row, is
        not given. `parameters` default to those of the only training sequence.
        """
        stream, model = ForecastStream(self, parameters=parameters), self._fitted()
        if len(model.origins.last) > 1 and X_next is not None:
            raise ValueError("The model was trained on several sequences, so X_next follows no one of them.")
        known = len(model.origins.last) == 1 and not model.origins.withheld
        if known and (X_next is not None or model.covariates is None):
            stream._follow_training(X_next)
        return stream

    def partial_fit(self, y: Any, X: Any = None, *, parameters: Any = None, new_sequence: bool = False) -> Self:
        """Add a sample or a block of rows to the training, going on from the last row unless `new_sequence`.

        Each sequence of a list is a new one. Nothing is validated: on a first call, "auto" takes conventional values.
        """
        goes_on = new_sequence is False and parameters is None
        if not goes_on or self._take(NOTHING if X is None else X, y, None, False) is None:
            course = self._course()
            self._learn(course, self._piece(course and course.model, y, X, parameters, new_sequence)[0])
        return self

    def learn(self, y: Any, X: Any = None, *, parameters: Any = None, new_sequence: bool = False) -> Any:
        """`partial_fit` for an `OnlineReadout`, returning what it predicted for each row before seeing it.

        Nothing comes before a sequence's first step, so its prediction is NaN.
        """
        goes_on = new_sequence is False and parameters is None
        if goes_on and (outputs := self._take(NOTHING if X is None else X, y, None, True)) is not None:
            return outputs
        course = self._course()
        piece, data, single = self._piece(course and course.model, y, X, parameters, new_sequence)
        outputs, model = self._learn(course, piece, predicting=True), self.course_.model
        stride, sequences = model.framing.stride, []
        for index, length in enumerate(data.lengths):
            steps = length // stride - (index > 0 or not piece.continues)
            sequences.append(np.full((length, model.framing.channels), np.nan, self.course_.pupils[0].states.dtype))
            sequences[-1][length - steps * stride :] = outputs[:steps, : model.framing.width].reshape(
                -1, data.form.channels
            )
            outputs = outputs[steps:]
        return (
            sequences[0].reshape(model.inputs.row_shape)[()] if single else data.form.restore(sequences, data.indexes)
        )

    def loss_gradient(
        self, y: Any, X: Any = None, loss: Any = "squared", *, parameters: Any = None
    ) -> tuple[float, Floats]:
        """The mean loss of the one-step predictions after the washout, and its gradient. See `ESNRegressor`'s."""
        model = self._fitted()
        piece = self._piece(model, y, X, parameters, True)[0]
        record = model.framing.record(*model.framing.frame(_series(piece)))
        return self._loss_gradient(record, model.framing.width, loss)

    def _fit_online(self, y: Any, X: Any, parameters: Any) -> Self:
        piece, data, _ = self._piece(None, y, X, parameters, True)
        if row_axes(y, self.patches) == 1:
            data.require_upright()
        self._learn(None, piece, whole=True)
        return self

    def _piece(self, model: Any, y: Any, X: Any, parameters: Any, new_sequence: bool) -> tuple[Piece, Data, bool]:
        """The piece, its series as read, and whether it is a single sample."""
        single = (
            shape_of(y) == () or (isinstance(y, dict) and bool(shape_of(y)))
            if model is None
            else is_sample(y, model.inputs)
        )
        if single:
            y, X = as_block(y), None if X is None else as_block(X)
        data = read(y, "y", row_axes=row_axes(y, self.patches))
        covariates = None if X is None else read(X, "X").require_lengths(data.lengths, "one for each of y")
        continues = (
            not check_flag("new_sequence", new_sequence) and data.form.container == "single" and model is not None
        )
        if model is not None:
            if (X is None) != (model.covariates is None):
                raise ValueError(
                    f"The model was trained with{'out' * (X is not None)} covariates X, and must go on so."
                )
            data = data.like(model.inputs, type(self).__name__)
            covariates = covariates and covariates.like(model.covariates, type(self).__name__)
            if continues and parameters is None and model.framing.parameters:
                parameters = model.origins.parameters[-1:]
        stride = check_count("stride", self.stride)
        if min(data.lengths) < stride or (continues and data.lengths[0] % stride):
            raise ValueError(f"The model takes {stride} rows at a step, so y needs a multiple of {stride} rows.")
        values = read_parameters(parameters, len(data.lengths), model and model.framing)
        names = model.framing.parameter_names if model else parameter_names(parameters, len(values))
        parts = zip(data.sequences, read_covariates(covariates, data.lengths), values[:, None], strict=True)
        form = replace(model.inputs, container="single") if single and model is not None else data.form
        ends = tuple(map(IndexEnd.of, data.indexes))
        if continues and (rows := data.lengths[0]) < _ROWS_TO_SHOW_A_STEP and (end := model.origins.ends[-1]):
            own = ends[0]
            if single or (own and own.kind == "number" and (rows == 1 or end.kind != "number")):
                ends = (end.moved(rows),)
        return (
            Piece([list(part) for part in parts], (form, covariates and covariates.form, names), continues, ends),
            data,
            single,
        )

    def _enrol(self, piece: Piece, recipe: Recipe, settled: bool) -> tuple[Task, Recipe, Any]:
        series, (form, covariates, _), least = _series(piece), piece.forms, _LEAST_STEPS_TO_FRAME * self.stride
        if piece.rows < least:
            repeated = [[np.tile(rows, (least, 1)) for rows in part] for part in (series.values, series.covariates)]
            series = replace(series, values=repeated[0], covariates=repeated[1])
        # Whether to take differences is judged as `fit` does, but not from a handful of rows.
        judged = (
            replace(recipe, readout=recipe.readout.offline()) if isinstance(recipe.readout, OnlineReadout) else recipe
        )
        if not settled:
            judged = Space(judged.with_ridge(1.0), 1).middle()
            judged = replace(judged, reservoir=conventional(judged.reservoir, 1))
        framing, task = framed(self, form, series, judged, count_jobs(self.n_jobs))
        bounds = np.array([task.moments.low, task.moments.high])[:, task.wiring.n_given :]
        return (
            task,
            recipe,
            Dynamics((), framing, form, covariates, bounds, Origins((), bounds[:0], bounds[:0], form, ())),
        )

    def _record(self, course: Course, piece: Piece) -> tuple[Record, Floats]:
        framing = course.model.framing
        tapes, given = framing.frame(_series(piece))
        if piece.continues:
            assert course.last is not None
            tapes[0] = framing.tape(np.vstack([framing.values(course.last[None]), piece.sequences[0][0]]))
            tapes[0][0], given[0] = course.last, np.vstack([given[0][:1], given[0]])
        return framing.record(tapes, given), np.array([tape[-1] for tape in tapes])

    def _updated(self, course: Course, piece: Piece, record: Record, last: Floats) -> Any:
        origins = Origins((), last, _series(piece).parameters, piece.forms[0], piece.ends)
        return _standing_at(course, origins, record.targets)

    def _sequel(self, course: Course, given: Floats, targets: Floats, weights: Floats) -> Piece:
        model, origins = course.model, _origins_after(course, len(targets))
        forms = origins.form, model.covariates, model.framing.parameter_names
        return Piece([[targets, given, origins.parameters]], forms, True, origins.ends)

    def _moved_on(self, course: Course, count: int, extremes: Floats) -> Course:
        return replace(course, model=_standing_at(course, _origins_after(course, count), extremes))


def _origins_after(course: Course, count: int) -> Origins:
    """Without states, once plain rows have continued the last sequence up to `course.last`."""
    origins, form = course.model.origins, replace(course.model.inputs, container="single")
    end = origins.ends[-1]
    return Origins((), np.array([course.last]), origins.parameters[-1:], form, (end and end.moved(count),))


def _standing_at(course: Course, origins: Origins, targets: Floats) -> Dynamics:
    """The course's model at the pupils' states, with bounds that cover `targets`."""
    rows = np.vstack([course.model.bounds, targets, origins.last])
    origins = replace(origins, states=tuple(pupil.clean_states for pupil in course.pupils))
    return replace(course.model, bounds=np.array([rows.min(axis=0), rows.max(axis=0)]), origins=origins)


def _series(piece: Piece) -> Series:
    return Series(piece.column(0), piece.column(1), np.array([rows[-1] for rows in piece.column(2)]), piece.forms[2])
