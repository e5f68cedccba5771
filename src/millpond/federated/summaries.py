"""The first round: what each owner's data looks like, and its moments."""

import inspect
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from millpond.arrays import Floats, Ints
from millpond.descriptions.online import OnlineReadout
from millpond.descriptions.options import check_kind, is_auto
from millpond.engine.record import Record
from millpond.engine.stored import record_of
from millpond.estimators.classifier import ESNClassifier
from millpond.estimators.forecaster import ESNForecaster
from millpond.estimators.framing import Framing
from millpond.estimators.inputs import Form, read
from millpond.estimators.labels import Labels, distinct, example_weights, read_sequences
from millpond.estimators.preparing import framed, listed_differences, read_training
from millpond.estimators.regressor import ESNRegressor, mapping_task
from millpond.federated.messages import LEAST_ROWS, Message, too_few
from millpond.network import Wiring
from millpond.runtime.threads import count_jobs
from millpond.training.moments import Moments
from millpond.training.stored_moments import input_task
from millpond.training.task import Task

ESTIMATORS = (ESNRegressor, ESNForecaster, ESNClassifier)


def _chosen(moments: Moments, columns: Any) -> Moments:
    return Moments(*(each[columns] for each in vars(moments).values()))


@dataclass(eq=False)
class Summary(Message):
    """One owner's columns, the count, mean, spread and range of each, and a classifier's classes."""

    kind: ClassVar[str] = "summary"

    estimator: Any
    inputs: Form
    others: Form | None  # A regressor's outputs or a forecaster's covariates.
    wiring: Wiring
    moments: Moments
    rows: int
    sequences: int
    usual_length: int
    framing: Framing | None = None
    independent: bool = False
    increment_bases: Ints | None = None
    classes: Any = None
    class_totals: Floats | None = None
    per_step: bool = False

    @property
    def exposure(self) -> str | None:  # type: ignore[override]
        counts = self.moments.count
        return too_few(counts[counts > 0].min(initial=np.inf), LEAST_ROWS, "values of a column", "Gather more")

    @property
    def misses_targets(self) -> bool:
        """If so, they cannot be fed back."""
        return bool(self.moments.count.min() < self.rows)

    @property
    def columns(self) -> list[tuple[Any, ...]]:
        """For each column of the moments, its role and its name, or its position if it has none."""

        def names(form: Form | None) -> list[Any]:
            return [] if form is None else list((form.row_shape and form.names) or range(form.channels))

        if (framing := self.framing) is None:
            return [("X", name) for name in names(self.inputs)] + [("y", name) for name in names(self.others)]
        steps, series = range(framing.stride), names(self.inputs)
        return [
            *((f"X{f' at step {step}' * bool(step)}", name) for step in steps for name in names(self.others)),
            *(("parameters", name) for name in framing.parameter_names or range(framing.parameters)),
            *((f"y{f' at step {step}' * bool(step)}", name) for step in steps for name in series),
            *(("change of y", series[channel]) for channel in framing.differenced),
        ]

    def moments_like(self, first: "Summary", name: str, first_name: str) -> Moments:
        """The moments in the order of another's columns: by name where both have names."""
        own, wanted = ([(role, str(name).casefold()) for role, name in each.columns] for each in (self, first))
        if type(self.estimator) is not type(first.estimator) or self.per_step != first.per_step:
            raise ValueError(f"{name} and {first_name} are for different kinds of model.")
        if len(set(own)) == len(own) and sorted(own) == sorted(wanted):
            places = {column: place for place, column in enumerate(own)}
            order = [places[column] for column in wanted]
            return _chosen(self.moments, order)
        pairs = zip(self.columns, first.columns, strict=False)
        if len(own) != len(wanted) or any(
            a[0] != b[0] or (type(a[1]) is type(b[1]) and str(a[1]).casefold() != str(b[1]).casefold())
            for a, b in pairs
        ):
            alone = [f"{column!r} of {role}" for role, column in sorted({*own} ^ {*wanted})[:6]]
            raise ValueError(f"{name} and {first_name} have different columns; only one has {', '.join(alone)}.")
        return self.moments

    def as_read_by(self, estimator: Any) -> "Summary":
        """With only the changes that a forecaster reads. Nothing here can judge drift, so "auto" is none."""
        if self.framing is None or estimator.patches is not None:
            return self
        observed, levels = self.framing.observed, self.wiring.n_given + self.framing.width
        wanted = (
            observed[:0]
            if is_auto(estimator.difference)
            else listed_differences(estimator.difference, self.inputs, observed)
        )
        framing, kept = self.framing.differencing(wanted), np.r_[:levels, levels + np.searchsorted(observed, wanted)]
        moments, bases = _chosen(self.moments, kept), framing.bases(observed)
        return replace(self, moments=moments, framing=framing, wiring=framing.wiring(), increment_bases=bases)

    def task(self, record: Record, moments: Moments) -> Task:
        return Task(record, self.wiring, moments, self.framing is not None, self.independent, self.increment_bases)


def all_classes(lists: list[Any]) -> tuple[Any, Ints]:
    """The classes in any of the lists, and the place among them of each item of each list in turn."""
    alike = len({each.dtype.kind for each in lists}) == 1
    return distinct(np.concatenate([each if alike else each.astype(object) for each in lists]))


def summarize(estimator: Any, *data: Any, **options: Any) -> Summary:
    """One owner's summary. `data` and `options` are the arguments of the estimator's `fit`."""
    estimator = clone(check_kind("The estimator", estimator, *ESTIMATORS))
    inspect.signature(estimator.fit).bind(*data, **options)
    if isinstance(estimator.readout, OnlineReadout):
        raise ValueError("An OnlineReadout learns row by row, so it has no statistics to merge. Use a Readout.")
    if isinstance(estimator, ESNForecaster):
        return _of_series(estimator, *data, **options)
    return (_of_classes if isinstance(estimator, ESNClassifier) else _of_mapping)(estimator, *data, **options)


def _summary(estimator: Any, task: Task, inputs: Form, others: Form | None = None, **more: Any) -> Summary:
    lengths = task.record.lengths
    sizes = len(task.record), len(lengths), int(np.median(lengths))
    return Summary(estimator, inputs, others, task.wiring, task.moments, *sizes, **more)


def _of_mapping(estimator: ESNRegressor, X: Any, y: Any, sample_weight: Any = None) -> Summary:
    inputs, outputs = read(X, "X", lazily=True).require_upright(), read(y, "y", may_miss=True, lazily=True)
    task = mapping_task(inputs, outputs, sample_weight, count_jobs(estimator.n_jobs))
    return _summary(estimator, task, inputs.form, outputs.form)


def _of_series(estimator: ESNForecaster, y: Any, X: Any = None, *, parameters: Any = None) -> Summary:
    (data, covariates, series), probe = read_training(y, X, parameters, estimator.patches), clone(estimator)
    if estimator.patches is None:
        probe.difference = True  # The moments of every change, so that the agreement is free to take any.
    framing, task = framed(probe, data.form, series, probe._recipe(), count_jobs(estimator.n_jobs))
    summary = _summary(estimator, task, data.form, covariates, framing=framing)
    return replace(summary, independent=task.independent, increment_bases=task.increment_bases)


def _of_classes(estimator: ESNClassifier, X: Any, y: Any, sample_weight: Any = None) -> Summary:
    data = read_sequences(X, lazily=True)
    labels = Labels.of(y, data)
    totals = np.bincount(labels.codes, example_weights(sample_weight, data, labels))
    task = input_task(record_of(data.sequences), count_jobs(estimator.n_jobs))
    return _summary(estimator, task, data.form, classes=labels.classes, class_totals=totals, per_step=labels.per_step)
