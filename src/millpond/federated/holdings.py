"""One owner's data as an agreed model sees it: its statistics, and whether they would give it away."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from millpond.arrays import Floats
from millpond.engine.record import Record
from millpond.estimators.classifier import ESNClassifier
from millpond.estimators.forecaster import ESNForecaster
from millpond.estimators.framing import Series
from millpond.estimators.inputs import read
from millpond.estimators.parameters import read_parameters
from millpond.estimators.regressor import mapping_task, with_feedback
from millpond.estimators.series import read_known
from millpond.federated.messages import LEAST_IN_A_CLASS, LEAST_ROWS, ROWS_PER_COLUMN, effective_rows, too_few
from millpond.runtime.threads import count_jobs
from millpond.training.classification import class_statistics
from millpond.training.moments import Moments
from millpond.training.rows import UNUSED, Regression, after_washout
from millpond.training.statistics import Statistics
from millpond.training.task import Task

_MORE_OR_SMALLER = "Gather more, or agree on a smaller reservoir"


def series_task(model: ESNForecaster, y: Any, X: Any = None, *, parameters: Any = None) -> Task:
    """The series in the channels and the wiring of a fitted forecaster."""
    fitted, owner = model.model_, "the federation"
    data = read(y, "y", row_axes=max(1, len(fitted.inputs.row_shape)), lazily=True).like(fitted.inputs, owner)
    if min(data.lengths) < fitted.framing.stride:
        raise ValueError(f"Each sequence of y needs at least {fitted.framing.stride} rows, the stride.")
    covariates = read_known(model.model_, X, "X", data.lengths, "one for each of y")
    series = Series(data.sequences, covariates, read_parameters(parameters, len(covariates), fitted.framing))
    task = fitted.framing.task(series, jobs=count_jobs(model.n_jobs))
    return replace(task, wiring=replace(fitted.members[0].circuit.wiring, bases=task.wiring.bases))


def _mapping_task(model: Any, moments: Moments, X: Any, y: Any, sample_weight: Any = None) -> Task:
    fitted, owner = model.model_, "the federation"
    inputs = read(X, "X", lazily=True).like(fitted.inputs, owner)
    outputs = read(y, "y", may_miss=True, lazily=True).like(fitted.outputs, owner)
    task = replace(mapping_task(inputs, outputs, sample_weight, count_jobs(model.n_jobs)), moments=moments)
    return with_feedback(task, inputs, outputs) if fitted.members[0].circuit.wiring.feeds_back else task


def statistics_of(
    model: Any, moments: Moments, first_sequence: int, data: tuple[Any, ...], options: dict[str, Any]
) -> tuple[list[Statistics], str | None]:
    """The statistics for each network of each member, and why they would reveal rows, if they would."""
    if isinstance(model, ESNClassifier):
        return _of_classes(model, *data, **options)
    if isinstance(model, ESNForecaster):
        task = replace(series_task(model, *data, **options), moments=moments)
    else:
        task = _mapping_task(model, moments, *data, **options)
    members, lengths = model.model_.members, task.record.lengths
    if short := np.count_nonzero(lengths <= (washout := members[0].recipe.washout)):
        message = f"{short} of {len(lengths)} sequences are no longer than the washout of {washout} and were left out."
        warnings.warn(message, stacklevel=3)
    task = replace(task, record=replace(task.record, origins=Record.origin(first_sequence + np.arange(len(lengths)))))
    labels, jobs = after_washout(task.record, washout), count_jobs(model.n_jobs)
    regressions = [task.regression(member.recipe, member.circuit, labels) for member in members]
    return [each for own in regressions for each in own.statistics(jobs)[0]], _exposure(regressions[0])


def _needed(columns: int) -> int:
    return max(LEAST_ROWS, ROWS_PER_COLUMN * columns)


def _exposure(regression: Regression) -> str | None:
    record, needed = regression.record, _needed(regression.size)
    if record.weights is None and not record.has_gaps:
        return too_few(regression.rows_per_network, needed, "rows", _MORE_OR_SMALLER)
    # Rows that miss the same targets are kept together, so each such group must be large enough on its own.
    sums: dict[bytes, Floats] = {}
    for start in range(0, len(record), step := max(1, 2**20 // regression.outputs)):
        rows = slice(start, start + step)
        missing = np.isnan(record.targets[rows])
        weights = (regression.labels[rows] != UNUSED) * ~missing.all(axis=1)
        weights = weights * (1.0 if record.weights is None else record.weights[rows])
        patterns, groups = np.unique(np.packbits(missing, axis=1), axis=0, return_inverse=True)
        powers = np.column_stack([np.bincount(groups.ravel(), weights**power) for power in (1, 2)])
        for pattern, own in zip(patterns, powers, strict=True):
            sums[pattern.tobytes()] = sums.get(pattern.tobytes(), 0.0) + own
    counts = {pattern: total**2 / squares for pattern, (total, squares) in sums.items() if squares}
    pattern = min(counts, key=counts.__getitem__, default=b"")
    if any(pattern):
        return too_few(counts[pattern], needed, "rows that miss the same targets", "Set all their targets to NaN")
    return too_few(counts.get(pattern, 0), needed, "rows, counted by their weight", _MORE_OR_SMALLER)


def _of_classes(model: Any, X: Any, y: Any, sample_weight: Any = None) -> tuple[list[Statistics], str | None]:
    fitted = model.model_
    examples, first = fitted.examples(X, y, sample_weight, model.class_weight), fitted.members[0].representation
    statistics = [class_statistics(each.representation, examples, count_jobs(model.n_jobs)) for each in fitted.members]
    weights, what = examples.after(first.washout).weights, "steps" if examples.per_step else "sequences"
    reasons = [too_few(effective_rows(weights), _needed(1 + first.width), what, _MORE_OR_SMALLER)]
    # The statistics hold each class's mean row.
    for code, label in enumerate(fitted.classes):
        count = effective_rows(weights[examples.codes == code])
        reasons.append(too_few(count, LEAST_IN_A_CLASS, f"{what} of the class {label}", "Leave them out"))
    return statistics, next(filter(None, reasons), None)
