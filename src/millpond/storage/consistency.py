"""What the parts of a stored object must agree on, beyond their types and their constructor's checks.

A rule has its class's name and yields conditions; an object's parts have already passed their own. The rules run on
loading only, so that constructors which run at every step of training do not pay for them.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

Conditions = Iterator[Any]
RULES: dict[str, Callable[[Any], Conditions]] = {}
_MOST_COUNT = 2**53
_TIME_UNITS = ("s", "ms", "us", "ns")


def require_consistent(instance: Any) -> None:
    name = type(instance).__name__
    if name in RULES and not all(RULES[name](instance)):
        raise ValueError(f"the parts of its {name} do not fit each other")


def _rule(*names: str) -> Callable[[Callable[[Any], Conditions]], None]:
    return lambda conditions: RULES.update(dict.fromkeys(names, conditions))


def _is(value: Any, *names: str) -> bool:
    return type(value).__name__ in names


def _count(value: Any, low: float = 0, high: float = _MOST_COUNT) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and low <= value <= high


def _finite(array: Any, *shape: int) -> bool:
    return array.shape == shape and array.dtype.kind == "f" and bool(np.isfinite(array).all())


def _labels(values: Any) -> bool:
    return all(isinstance(each, Hashable) for each in values)


def _places(array: Any, count: int) -> bool:
    """Distinct indices into `count` things."""
    return array.ndim == 1 and len(np.unique(array)) == len(array) and bool(((array >= 0) & (array < count)).all())


def _split(parts: list[Any], count: int) -> bool:
    """The parts' outputs, each rising, are all the outputs between them."""
    rising = all(part.outputs.ndim == 1 and part.outputs.size and (np.diff(part.outputs) > 0).all() for part in parts)
    return rising and np.array_equal(np.sort(np.concatenate([part.outputs for part in parts])), np.arange(count))


def _spans(circuit: Any, given: int, outputs: int) -> bool:
    return (circuit.wiring.n_given, circuit.wiring.n_outputs) == (given, outputs)


def _is_architecture(tree: Any) -> bool:
    if isinstance(tree, list) or _is(tree, "Deep", "Wide"):
        return all(map(_is_architecture, tree if isinstance(tree, list) else tree.members()))
    return _is(tree, "Reservoir", "NVAR")


# Networks and their training.


@_rule("Wiring")
def _wiring(wiring: Any) -> Conditions:
    yield _count(wiring.n_given, 0, 2**31)
    yield len(np.unique(wiring.outputs)) == wiring.n_outputs


@_rule("Circuit")
def _circuit(circuit: Any) -> Conditions:
    yield (np.abs(circuit.shift) < 1e160).all()  # Data is refused well below this.


@_rule("Trained", "ClassReadout")
def _member(member: Any) -> Conditions:
    recipe = member.recipe
    yield _count(recipe.washout) and _count(getattr(member, "starter_steps", 0))
    yield _is_architecture(recipe.reservoir) and _is(recipe.readout, "Readout", "OnlineReadout")
    yield recipe.readout.intercept in (True, False) and isinstance(recipe.random_state, int)


@_rule("Representation")
def _representation(representation: Any) -> Conditions:
    yield _count(representation.washout) and representation.circuit.wiring.lanes == 1


@_rule("Moments")
def _moments(moments: Any) -> Conditions:
    yield all(_finite(each, len(moments.count)) for each in (moments.count, moments.mean, moments.squares))
    yield moments.low.shape == moments.high.shape == moments.count.shape
    yield (moments.count >= 0).all() and (moments.squares >= 0).all()
    yield np.isfinite([moments.low, moments.high])[:, moments.count > 0].all()


@_rule("Factor")
def _factor(factor: Any) -> Conditions:
    yield _count(factor.rows) and (factor.residual >= 0).all()


@_rule("Statistics")
def _statistics(statistics: Any) -> Conditions:
    columns, outputs = statistics.shape
    yield _split([statistics.complete], outputs)
    yield not statistics.incomplete or _split(statistics.incomplete, outputs)
    yield all(len(factor.triangle) == columns for factor in statistics.incomplete)


@_rule("RecursiveLeastSquares")
def _least_squares(rule: Any) -> Conditions:
    groups, size, width = rule.factors.shape
    yield groups and width > size and (groups == 1 or width == size + 1) and _finite(rule.factors, groups, size, width)
    yield _finite(rule.pivots, groups, size) and _finite(rule.penalties, groups)
    yield (rule.pivots >= 0).all() and (rule.penalties >= 0).all()
    yield rule.factors.dtype == rule.pivots.dtype == rule.penalties.dtype == np.float64


@_rule("LeastMeanSquares")
def _mean_squares(rule: Any) -> Conditions:
    yield _finite(rule.weights, *rule.shape)


@_rule("Pupil")
def _pupil(pupil: Any) -> Conditions:
    circuit, readout = pupil.trained.circuit, pupil.trained.recipe.readout
    (networks, outputs, _), columns = circuit.readout_shape, circuit.features + readout.intercept
    yield len(pupil.states) and all(
        _finite(states, len(pupil.states), *circuit.rest().shape[1:]) for states in (pupil.states, pupil.clean_states)
    )
    yield pupil.output is None or _finite(pupil.output, outputs)
    if _is(readout, "Readout"):
        yield [each.shape for each in pupil.rule.statistics] == [(columns, outputs)] * networks
    else:
        kind = {"rls": "RecursiveLeastSquares", "lms": "LeastMeanSquares"}[readout.rule]
        yield _is(pupil.rule, kind) and pupil.rule.shape == (outputs, columns) and circuit.wiring.lanes == 1
    yield readout.ridge >= 0


@_rule("Course")
def _course(course: Any) -> Conditions:
    model, wiring = course.model, course.wiring
    yield _fits(model, [pupil.trained for pupil in course.pupils]) and not model.members
    yield _spans(course.pupils[0].trained.circuit, wiring.n_given, wiring.n_outputs)
    yield len(course.moments.count) == wiring.n_given + wiring.n_outputs
    yield course.last.shape == (wiring.n_outputs,)
    yield _count(course.sequences, 1, 2**31) and _count(course.position) and _count(course.rows)
    forecasts = _is(model, "Dynamics")
    yield not (course.opening and course.opening[0].continues)
    for piece in course.opening:
        yield piece.sequences and len(piece.forms) == 2 + forecasts and _same_form(piece.forms[0], model.inputs)
        yield _same_form(piece.forms[1], model.covariates if forecasts else model.outputs)
        for rows, others, last in piece.sequences:
            yield len(rows) and _finite(rows, len(rows), model.inputs.channels)
            yield others.shape == (len(rows), model.framing.covariates if forecasts else wiring.n_outputs)
            yield _finite(last, *((max(len(last), 1), model.framing.parameters) if forecasts else (len(rows),)))


# What a fitted estimator holds.


@_rule("Form")
def _form(form: Any) -> Conditions:
    yield form.container in ("single", "list", "stack") and all(_count(size, 0, 2**31) for size in form.row_shape)
    yield form.library == "numpy" or (form.library in ("pandas", "polars", "dict") and form.names is not None)
    yield form.names is None or (len(form.names) == form.channels and _labels(form.names))
    yield form.axes is None or len(form.axes.row_dims) == len(form.row_shape)


def _same_form(form: Any, other: Any) -> bool:
    return form is other is None or (_is(form, "Form") and form.channels == other.channels)


@_rule("Axes")
def _axes(axes: Any) -> Conditions:
    yield axes.time in {*axes.dims}
    yield all(len({*dims}) == values.ndim and isinstance(attrs, dict) for dims, values, attrs in axes.coords.values())


@_rule("IndexEnd")
def _index_end(end: Any) -> Conditions:
    last, step = {"number": (int | float, int | float), "period": (int, str)}.get(end.kind, (str, str))
    yield end.kind in ("number", "period", "date", "duration", "calendar") and _labels([end.name])
    yield isinstance(end.last, last) and isinstance(end.step, step)
    yield end.kind not in ("date", "duration") or end.unit in _TIME_UNITS


@_rule("Framing")
def _framing(framing: Any) -> Conditions:
    yield all(_count(each, 1, 2**31) for each in (framing.channels, framing.stride))
    yield _count(framing.covariates) and _count(framing.parameters) and len(framing.observed)
    yield _places(framing.observed, framing.channels) and _places(framing.differenced, framing.channels)
    yield framing.parameter_names is None or len(framing.parameter_names) == framing.parameters


def _fits(model: Any, members: Any) -> bool:
    """Whether these networks read and write the columns of a regressor's `Mapping` or a forecaster's `Dynamics`."""
    if _is(model, "Mapping"):
        widths = model.inputs.channels, model.outputs.channels
    else:
        framing, origins = model.framing, model.origins
        widths = framing.stride * framing.covariates + framing.parameters, model.bounds.shape[1]
        pairs = zip(members, origins.states, strict=True)
        if not all(_finite(own, len(origins.last), *member.circuit.rest().shape[1:]) for member, own in pairs):
            return False
    return len({member.circuit.dtype for member in members}) == 1 and all(
        _spans(member.circuit, *widths) for member in members
    )


@_rule("Mapping")
def _mapping(model: Any) -> Conditions:
    yield _finite(model.reach, 2, model.outputs.channels) and (model.reach[0] <= model.reach[1]).all()
    yield not model.members or _fits(model, model.members)


@_rule("Dynamics")
def _dynamics(model: Any) -> Conditions:
    framing, origins = model.framing, model.origins
    count, width = len(origins.ends), framing.width + len(framing.differenced)
    yield model.inputs.channels == origins.form.channels == framing.channels
    yield (model.covariates.channels if model.covariates else 0) == framing.covariates
    yield _finite(model.bounds, 2, width) and (model.bounds[0] <= model.bounds[1]).all()
    yield count and _finite(origins.last, count, width) and _finite(origins.parameters, count, framing.parameters)
    yield origins.fallback is None or _finite(origins.fallback, width)
    yield not model.members or _fits(model, model.members)


@_rule("Classification")
def _classification(model: Any) -> Conditions:
    yield isinstance(model.classes, np.ndarray) and model.classes.ndim == 1
    yield len({bool(member.representation.pools) for member in model.members}) == 1
    for wiring in (member.circuit.wiring for member in model.members):
        yield wiring.n_given == model.inputs.channels and not wiring.feeds_back


@_rule("Transformation")
def _transformation(model: Any) -> Conditions:
    yield model.circuit.wiring.n_given == model.inputs.channels and not model.circuit.wiring.feeds_back


_MODELS = {"ESNRegressor": "Mapping", "ESNForecaster": "Dynamics", "ESNClassifier": "Classification"}


@_rule(*_MODELS)
def _estimator(estimator: Any) -> Conditions:
    held, kind = vars(estimator), _MODELS[type(estimator).__name__]
    if any(name.endswith("_") for name in held):
        yield "model_" in held or "course_" in held
        yield "model_" not in held or (_is(held["model_"], kind) and held["model_"].members)
        yield "course_" not in held or (_is(held["course_"], "Course") and _is(held["course_"].model, kind))
        yield isinstance(estimator.trials_, list) and isinstance(estimator.validation_score_, int | float | None)


@_rule("ReservoirTransformer")
def _transformer(estimator: Any) -> Conditions:
    yield "model_" not in vars(estimator) or _is(estimator.model_, "Transformation")


# Federation.


@_rule("Summary")
def _summary(summary: Any) -> Conditions:
    wiring, framing, others = summary.wiring, summary.framing, summary.others.channels if summary.others else 0
    yield _count(summary.rows, 1) and _count(summary.sequences, 1) and _count(summary.usual_length)
    yield len(summary.moments.count) == wiring.n_given + wiring.n_outputs
    if _is(summary.estimator, "ESNForecaster"):
        yield (framing.channels, framing.covariates) == (summary.inputs.channels, others)
        yield wiring.n_given == framing.stride * others + framing.parameters
        yield wiring.n_outputs == framing.width + len(framing.differenced)
        yield summary.increment_bases.shape == wiring.bases.shape
    else:
        yield framing is None and (wiring.n_given, wiring.n_outputs) == (summary.inputs.channels, others)
        yield _is(summary.estimator, "ESNRegressor" if others else "ESNClassifier")
        yield others or (summary.classes.ndim == 1 and _finite(summary.class_totals, len(summary.classes)))


@_rule("Agreement")
def _agreement(agreement: Any) -> Conditions:
    yield _is(agreement.blank, *_MODELS) and "course_" not in vars(agreement.blank)
    yield len(agreement.moments.count) == len(agreement.blank.model_.members[0].circuit.shift)


# Tables.


@_rule("Frequency")
def _frequency(frequency: Any) -> Conditions:
    yield frequency.kind in ("number", "month", "clock", "elapsed") and _count(frequency.step, 1, 2**62)
    yield (0 if frequency.kind == "number" else 0.5) < frequency.grain < math.inf and math.isfinite(frequency.offset)
    yield frequency.days and all(_count(day, 1, 31) for day in frequency.days)
    yield frequency.roll in (None, "forward", "backward")
    yield frequency.open.ndim == 1 and (np.diff(frequency.open) > 0).all()


@_rule("Schema")
def _schema(schema: Any) -> Conditions:
    yield schema.library in ("pandas", "polars", "pyarrow", "modin", "cudf")  # A forecast imports it.
    yield schema.time_type.kind in ("number", "date", "datetime") and schema.time_type.unit in _TIME_UNITS


@_rule("Covariate")
def _covariate(covariate: Any) -> Conditions:
    yield math.isfinite(covariate.shift) and 0 < covariate.scale < math.inf
    yield covariate.categories is None or _finite(covariate.shares, max(len(covariate.categories), 1))


@_rule("Calendar")
def _calendar(calendar: Any) -> Conditions:
    yield all(_count(season, 2, 10**8) for season in calendar.seasons) and (np.diff(calendar.seasons) > 0).all()


@_rule("Panel")
def _panel(panel: Any) -> Conditions:
    yield all(each.ndim == 2 and len(each) == len(panel.ticks) for each in (panel.targets, panel.known, panel.past))
    yield panel.ticks.ndim == panel.series.ndim == 1 and panel.bounds.shape == (len(panel.series) + 1,)
    yield panel.bounds[0] == panel.room == 0 and panel.bounds[-1] == len(panel.ticks) and panel.lengths.min() > 0


@_rule("Traits")
def _traits(traits: Any) -> Conditions:
    count = len(traits.floor)
    yield _finite(traits.floor, count) and _finite(traits.gain, count) and _finite(traits.norms, count, 3)
    yield traits.lowest.shape == (count,)


@_rule("Effect")
def _effect(effect: Any) -> Conditions:
    yield _finite(effect.weights, effect.circuit.features) and effect.span > 0


@_rule("Loops")
def _loops(loops: Any) -> Conditions:
    pairs = zip(loops.circuits, loops.readouts, strict=True)
    yield loops.circuits and all(_finite(own, 1, *each.readout_shape) and _spans(each, 0, 1) for each, own in pairs)


@_rule("Intervals")
def _intervals(intervals: Any) -> Conditions:
    yield all(np.isfinite(each).all() and each.size for each in (intervals.quantiles, intervals.by_phase))
    yield intervals.half_widths(np.ones((1, 1)), np.zeros(1, int), np.zeros((1, 1), int), 50).shape == (1, 1)


@_rule("TableModel")
def _table_model(model: Any) -> Conditions:
    count, leads = len(model.targets), model.setup.leads
    yield count == len(model.traits) == len(model.held_out) and _count(leads, 1)
    for column, target in enumerate(model.targets):
        yield target.column == column and all(_count(other, 0, count - 1) for other in target.others)
        yield _finite(target.readouts, len(target.readouts), leads) and _count(target.lags, 0, len(target.readouts))


@_rule("TableForecaster")
def _table_forecaster(estimator: Any) -> Conditions:
    if any(name.endswith("_") for name in vars(estimator)):
        schema, history, ids = estimator.schema_, estimator.history_, estimator.ids_
        yield _is(schema, "Schema") and _is(history, "Panel") and _is(estimator.model_, "TableModel")
        yield history.targets.shape[1] == len(schema.targets) == len(estimator.model_.targets)
        for covariates, values in ((schema.known, history.known), (schema.past, history.past)):
            yield values.shape[1] == sum(len(each.categories or [0]) for each in covariates)
        yield isinstance(ids, list) and all(isinstance(key, tuple) and len(key) == len(schema.id) for key in ids)
        yield _places(history.series, len(ids)) and all(len(each.floor) == len(ids) for each in estimator.model_.traits)
        yield history.step == schema.frequency.step == estimator.model_.setup.calendar.frequency.step
        yield len(schema.frequency.wall(history.ticks[:1])) and estimator.summary()
