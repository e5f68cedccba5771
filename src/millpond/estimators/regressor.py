"""Mapping input sequences to output sequences."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from millpond.arrays import Floats
from millpond.descriptions.options import check_among, is_auto
from millpond.descriptions.recipe import Recipe
from millpond.engine import runs
from millpond.engine.record import Record, joined, rows_of
from millpond.engine.stored import Passage, any_stored, stored_record
from millpond.errors import DivergenceError
from millpond.estimators.devices import on_its_device
from millpond.estimators.inputs import Data, read
from millpond.estimators.live_regressor import LiveRegressor
from millpond.estimators.mapping import Mapping, fed_back, row_weights
from millpond.estimators.values import check_spread, check_values
from millpond.runtime.threads import count_jobs
from millpond.storage.tree import storable
from millpond.training.kept import keeping
from millpond.training.starter import with_starter
from millpond.training.stored_moments import stored_moments
from millpond.training.task import Task
from millpond.training.trained import Trained
from millpond.tuning.selection import needs_validation, select
from millpond.tuning.space import Space


def _stored(inputs: Data, outputs: Data, rest: Floats | None = None) -> Record:
    """The record, framed as it is read, with the targets fed back after `rest` if that is given."""

    def frame(given: Floats, targets: Floats) -> Record:
        return Record.of([given], [targets], None if rest is None else fed_back([targets], rest))

    pairs = zip(inputs.sequences, outputs.sequences, strict=True)
    return stored_record([Passage(pair, frame, back=int(rest is not None)) for pair in pairs])


def mapping_task(inputs: Data, outputs: Data, sample_weight: Any, jobs: int) -> Task:
    outputs.require_lengths(inputs.lengths, "one for each of X")
    weights = row_weights(sample_weight, inputs)
    if not any_stored(inputs.sequences, outputs.sequences):
        return Task.mapping(Record.of(inputs.sequences, outputs.sequences).weighted(weights))
    record = _stored(inputs, outputs)
    moments = stored_moments(record, jobs)
    return Task.mapping(replace(record, weights=weights, known_gaps=bool(moments.count.min() < len(record))), moments)


def with_feedback(task: Task, inputs: Data, outputs: Data) -> Task:
    """The task with each step fed the target of the step before, and the first their mean."""
    record, rest = task.record, task.moments.mean[inputs.form.channels :]
    if record.has_gaps:
        check_values(record.targets, "y, which is fed back,")
    if record.is_stored:
        return replace(task, record=_stored(inputs, outputs, rest).weighted(record.weights))
    return replace(task, record=replace(record, fed=joined(fed_back(outputs.sequences, rest))))


@storable
class ESNRegressor(RegressorMixin, LiveRegressor):
    """An echo state network that maps inputs to outputs, row by row. What is left at "auto" is chosen by validation.

    Parameters
    ----------
    reservoir
        A `Reservoir`, `Deep`, `Wide` or `NVAR`.
    readout, search
        A `Readout` and a `Search`.
    washout
        The rows at the start of each sequence that are not trained on. "auto" is how long the reservoir takes to
        forget its start, and at most a fifth of the usual sequence.
    normalize
        Scale each input channel by its "std", by its "range", or not at all (None).
    noise
        Gaussian noise on the training inputs, relative to each channel's standard deviation.
    feedback
        Let the reservoir and the readout read the previous output: the true one in training. "auto" is searched
        whenever a reservoir option is, and is otherwise off.
    soft_start
        Cover the first rows from a cold start with a second readout trained on cold starts. "auto" does so unless
        every setting, washout included, is fixed.
    ensemble
        Average this many networks that differ in their seed.
    dtype
        "float64" or "float32", for the states.
    n_jobs
        The most cores to use; all by default.
    device
        "cpu", or "cuda" to fit and predict on an NVIDIA GPU. It may be changed after fitting.
    random_state
        The seed.

    Attributes
    ----------
    best_params_, trials_, validation_score_, folds_
        The chosen options, a dict per evaluation, the winner's score, and the folds that it was scored on.
    """

    def __init__(
        self,
        reservoir: Any = None,
        *,
        readout: Any = None,
        search: Any = None,
        washout: Any = "auto",
        normalize: Any = "std",
        noise: Any = 0.0,
        feedback: Any = "auto",
        soft_start: Any = "auto",
        ensemble: int = 1,
        dtype: Any = "float64",
        n_jobs: int | None = None,
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.reservoir = reservoir
        self.readout = readout
        self.search = search
        self.washout = washout
        self.normalize = normalize
        self.noise = noise
        self.feedback = feedback
        self.soft_start = soft_start
        self.ensemble = ensemble
        self.dtype = dtype
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @on_its_device
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on one sequence or several. A NaN in `y` is left out, for that output alone."""
        if self._learns_online:
            return self._fit_online(X, y, sample_weight)
        inputs, outputs = read(X, "X", lazily=True).require_upright(), read(y, "y", may_miss=True, lazily=True)
        task, recipe = self._task(inputs, outputs, sample_weight)
        search, jobs = self._search(), count_jobs(self.n_jobs)
        soft_start = self._starts_softly(recipe)
        with self._progress(), keeping() as kept:
            selection = select(task, recipe, search, self.ensemble, jobs)
            members = tuple(with_starter(task, member, jobs) if soft_start else member for member in selection.members)
        last = task.record.targets[-1:][0]
        self._adopt(Mapping.of(members, task.moments, inputs.form, outputs.form), selection, inputs.lengths)
        return self._note_ending(task, selection, kept, last)

    def _starts_softly(self, recipe: Recipe) -> bool:
        if is_auto(check_among("soft_start", self.soft_start, ("auto", True, False))):
            return is_auto(recipe.washout) or needs_validation(recipe, self._search())
        return bool(self.soft_start)

    def _task(self, inputs: Data, outputs: Data, sample_weight: Any) -> tuple[Task, Recipe]:
        recipe, task = self._recipe(), mapping_task(inputs, outputs, sample_weight, count_jobs(self.n_jobs))
        for name, columns in (("X", np.s_[: inputs.form.channels]), ("y", np.s_[inputs.form.channels :])):
            check_spread(task.moments.low[columns], task.moments.high[columns], name)
        counts = task.moments.count[inputs.form.channels :]
        if not counts.all():
            raise ValueError(
                f"Column {np.argmin(counts)} of y contains only NaN, so there is nothing to learn it from."
            )
        if (counts < len(task.record)).any() and is_auto(recipe.feedback):
            recipe = replace(recipe, feedback=False)
        space = Space(recipe, 1)
        if (
            {"feedback", "readout__increments"} & space.dimensions.keys()
            or (usual := space.middle()).feedback
            or usual.readout.increments
        ):
            task = with_feedback(task, inputs, outputs)
        return task, recipe

    def _settled(self, member: Trained) -> dict[str, Any]:
        return {"soft_start": member.starter is not None}

    @on_its_device
    def predict(self, X: Any, *, history: Any = None, y_history: Any = None) -> Any:
        """One output row per input row, from a cold start.

        `history` holds the inputs just before `X` and removes the transient. With output feedback, `y_history` may
        give the true outputs for those rows.
        """
        model, name, jobs = self._fitted(), type(self).__name__, count_jobs(self.n_jobs)
        data = read(X, "X").like(model.inputs, name)
        outputs = [self._simulate(model, member, data, history, y_history, jobs) for member in model.members]
        mean = outputs[0] if len(outputs) == 1 else np.mean(outputs, axis=0)
        return self._in_form(mean.astype(model.members[0].circuit.dtype, copy=False), data)

    def _simulate(self, model: Mapping, member: Trained, data: Data, history: Any, y_history: Any, jobs: int) -> Floats:
        circuit = member.circuit
        if history is None:
            if y_history is not None:
                raise ValueError("y_history needs history, the inputs of the same rows.")
            outputs = member.simulate(Record.of(data.sequences), jobs)
        else:
            before = read(history, "history").like(model.inputs, type(self).__name__)
            if len(before.lengths) != len(data.lengths):
                raise ValueError(f"history has {len(before.lengths)} sequence(s) and X has {len(data.lengths)}.")
            if y_history is None or not circuit.wiring.feeds_back:
                record = Record.of([np.vstack(pair) for pair in zip(before.sequences, data.sequences, strict=True)])
                outputs = member.simulate(record, jobs)[rows_of(record.bounds[:-1] + before.lengths, record.bounds[1:])]
            else:
                known = read(y_history, "y_history").like(model.outputs, type(self).__name__)
                known.require_lengths(before.lengths, "one for each of history")
                fed = fed_back(known.sequences, circuit.shift[circuit.wiring.n_given :])
                states = runs.last_states(circuit, Record.of(before.sequences, fed=fed), jobs)
                last = np.array([sequence[-1] for sequence in known.sequences])
                outputs = runs.simulate(
                    circuit, member.weights[None], Record.of(data.sequences), jobs, initial=states, last=last
                )[0]
        if not np.isfinite(outputs.sum()) or circuit.wiring.feeds_back:
            sane = (
                (model.reach[0] <= outputs) & (outputs <= model.reach[1])
                if circuit.wiring.feeds_back
                else np.isfinite(outputs)
            )
            if not sane.all():
                raise DivergenceError(
                    f"The prediction diverged at step {np.argmin(sane.all(axis=1))}. Raise the ridge, add training "
                    "noise, or lower the spectral radius."
                )
        return outputs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² over all rows of all sequences, averaged over the outputs. Missing targets are left out."""
        truth = read(y, "y", may_miss=True).like(self._fitted().outputs, type(self).__name__)
        predicted = read(self.predict(X), "X").require_lengths(truth.lengths, "one for each of y")
        weights, scores = row_weights(sample_weight, truth), []
        for wanted, given in zip(joined(truth.sequences).T, joined(predicted.sequences).T, strict=True):
            if (known := ~np.isnan(wanted)).any():
                own = None if weights is None else weights[known]
                scores.append(r2_score(wanted[known], given[known], sample_weight=own))
        if not scores:
            raise ValueError("y contains only NaN, so there is nothing to score.")
        return float(np.mean(scores))
