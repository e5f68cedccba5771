"""A short run of a model that serves as its test vectors, and how far rounding in C will move the results.

No compiler is needed for that. The engine repeats the run with states and weights of the export's precision, and
with each intercept moved by the error that summing the readout term by term would make.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.signal import lfilter

from millpond.arrays import Floats
from millpond.engine import runs
from millpond.engine.record import Record
from millpond.errors import DivergenceError
from millpond.estimators.classifier import Classification
from millpond.estimators.dynamics import Dynamics, Origins
from millpond.estimators.framing import Series
from millpond.estimators.inputs import Form, read
from millpond.estimators.mapping import Mapping
from millpond.network import Circuit

CLOSED_LOOP_STEPS = 20
_OPEN_LOOP_STEPS = 100
_LONGEST_START = 10_000  # The most steps of a washout that the test vectors go through.
_SEQUENCE_LENGTHS = (7, 30, 63)
_SMOOTHING = 0.9
_DRAWS = 4
_DIVERGES_AT_ONCE = "The model diverges at once on the test inputs. Pass some real inputs as the sample."


@dataclass(frozen=True, eq=False)
class Trial:
    inputs: dict[str, Any]  # The arrays that the test program reads.
    scale: Floats  # The usual size of a change in each column of the results.
    run: Callable[[tuple[Any, ...]], Floats]  # From members to results.
    rows: Callable[[Any], Floats]  # From a member to rows that its readout sees, (lanes, rows, columns).
    level: Floats | float = 0.0  # The size of each output.
    summed: int = 1  # How many steps are added up in a row.


def _signal(circuit: Circuit, rows: int, columns: int) -> Floats:
    """Smooth noise in the middle of the training data's range, for the first given columns."""
    noise = np.random.default_rng(0).normal(size=(rows, columns))
    smooth = lfilter([np.sqrt(1 - _SMOOTHING**2)], [1, -_SMOOTHING], noise, axis=0) if columns else noise
    return circuit.shift[:columns] + 0.5 * circuit.scale[:columns] * smooth


def _regressor(model: Mapping, sample: Any) -> Trial:
    circuit, feeds_back = model.members[0].circuit, any(each.circuit.wiring.feeds_back for each in model.members)
    start = min(max(each.starter_steps for each in model.members), _LONGEST_START)
    length = start + (CLOSED_LOOP_STEPS if feeds_back else _OPEN_LOOP_STEPS)
    rows = _signal(circuit, length, model.inputs.channels) if sample is None else sample[0][:length]
    outputs = np.array([member.simulate(Record.of([rows])) for member in model.members])
    sane = (model.reach[0] <= outputs) & (outputs <= model.reach[1]) if feeds_back else np.isfinite(outputs)
    # Made-up inputs may upset a model with feedback; the half before that still makes a test.
    rows = rows if sane.all() else rows[: np.argmin(sane.all(axis=(0, 2))) // 2]
    if not len(rows):
        raise DivergenceError(_DIVERGES_AT_ONCE)
    record = Record.of([rows], fed=[outputs[0, : len(rows)]])
    return Trial(
        {"inputs": rows},
        model.deviation,
        lambda members: np.mean([member.simulate(record) for member in members], axis=0),
        lambda member: runs.features(member.circuit, record),
        np.abs(record.fed).mean(axis=0),
    )


def _after_history(model: Dynamics, values: Floats | None) -> tuple[Origins, dict[str, Any]]:
    """A start for a model that cannot resume, and the history that leads to it from a reset."""
    framing, members = model.framing, model.members
    washout = min(max(member.recipe.washout for member in members), _LONGEST_START)
    rows = framing.stride * (1 + max(_OPEN_LOOP_STEPS, washout))
    if values is None:  # The middle of the range throughout, as a readout with a tiny ridge blows up on noise.
        values = np.tile(model.bounds.mean(axis=0)[: framing.channels], (rows, 1))
    elif len(values) < framing.stride:
        raise ValueError(f"sample needs at least {framing.stride} rows, the stride.")
    rows = min(rows, len(values) - len(values) % framing.stride)
    values, covariates = values[-rows:], _signal(members[0].circuit, rows, framing.covariates)
    states, last = model.warm_up(Series([values], [covariates], model.origins.parameters), 1)
    inputs = {"history_rows": np.array([rows]), "history": values, "history_covariates": covariates}
    return replace(model.origins, states=states, last=last), inputs


def _forecaster(model: Dynamics, sample: Any) -> Trial:
    framing, origins = model.framing, model.origins
    history: dict[str, Any] = {}
    if origins.withheld:
        rows, sample = (sample[0], None) if sample and not framing.covariates else (None, sample)
        origins, history = _after_history(model, rows)
    states = tuple(each[-1:] for each in origins.states)
    origins = replace(origins, states=states, last=origins.last[-1:], parameters=origins.parameters[-1:])
    horizon = framing.stride * CLOSED_LOOP_STEPS
    future = _signal(model.members[0].circuit, horizon, framing.covariates) if sample is None else sample[0][:horizon]

    def run(members: tuple[Any, ...]) -> Floats:
        own = tuple(each.astype(member.circuit.dtype) for each, member in zip(states, members, strict=True))
        return replace(model, members=members).run(replace(origins, states=own), [future], len(future), 1)[0]

    while True:
        with contextlib.suppress(DivergenceError):
            run(model.members)
            break
        if len(future) == 1:
            raise DivergenceError(_DIVERGES_AT_ONCE)
        future = future[: len(future) // 3 + 1]
    given = framing.given(np.repeat(future[:1], framing.stride, axis=0), origins.parameters[0])
    first = Record.of([given], fed=[origins.last])
    return Trial(
        {"covariates": future, "parameters": origins.parameters} | history,
        model.spread[: framing.channels] / 4,  # A range spans about four standard deviations.
        run,
        lambda member: runs.features(member.circuit, first, initial=states[model.members.index(member)]),
        np.abs(origins.last[0]),
    )


def _classifier(model: Classification, sample: Any) -> Trial:
    signal = _signal(model.members[0].circuit, sum(_SEQUENCE_LENGTHS), model.inputs.channels)
    sequences = np.split(signal, np.cumsum(_SEQUENCE_LENGTHS)[:-1]) if sample is None else sample[:3]
    record = Record.of([np.vstack(sequences)[:_OPEN_LOOP_STEPS]] if model.per_step else sequences)
    return Trial(
        {"inputs": record.given} | ({} if model.per_step else {"bounds": record.bounds}),
        np.ones(len(model.classes)),
        lambda members: np.mean([member.scores(record) for member in members], axis=0),
        lambda member: np.vstack([rows.copy() for _, rows in member.representation.blocks(record)])[None],
        summed=1 if model.per_step else int(record.lengths.max()),
    )


def plan_trial(model: Mapping | Dynamics | Classification, sample: Any = None) -> Trial:
    """`sample` holds real inputs, or a forecaster's next covariates, to use instead of made-up ones."""
    if sample is not None:
        form: Form | None = model.inputs
        if isinstance(model, Dynamics) and (model.covariates or not model.origins.withheld):
            form = model.covariates
        if form is None:
            raise ValueError("A forecaster without covariates is tested on its own forecast, so it takes no sample.")
        sample = read(sample, "sample").like(form, "the model").sequences
    if isinstance(model, Mapping):
        return _regressor(model, sample)
    return _forecaster(model, sample) if isinstance(model, Dynamics) else _classifier(model, sample)


def _summing_error(member: Any, trial: Trial, dtype: str) -> Floats:
    """(networks, outputs). Each addition rounds in proportion to the sum so far."""
    rows, errors = trial.rows(member), np.zeros(member.weights.shape[:2])
    for network, output in np.ndindex(errors.shape):
        terms = rows[network, :: 1 + len(rows[0]) // 20] * member.weights[network, output, 1:]
        errors[network, output] = np.sqrt((terms.cumsum(axis=1) ** 2 + trial.summed * terms**2).sum(axis=1).mean())
    level = trial.level[member.circuit.wiring.outputs[: len(errors)]] if isinstance(trial.level, np.ndarray) else 0
    return 0.3 * np.finfo(dtype).eps * (errors + np.abs(member.weights[..., 0]) + level)


def _rounded(member: Any, dtype: str, offsets: Floats) -> Any:
    def rounded(values: Floats) -> Floats:
        return values.astype(dtype).astype(float)

    circuit, weights = (
        replace(member.circuit, dtype=dtype, shift=rounded(member.circuit.shift)),
        rounded(member.weights),
    )
    weights[..., 0] += offsets
    if hasattr(member, "representation"):
        return replace(member, representation=replace(member.representation, circuit=circuit), weights=weights)
    return replace(member, circuit=circuit, weights=weights)


def rounding_error(members: tuple[Any, ...], trial: Trial, expected: Floats, dtype: str) -> float:
    """The largest error to expect of the C code in the trial, as a share of the trial's scale."""
    rng, sizes = np.random.default_rng(0), [_summing_error(member, trial, dtype) for member in members]
    worst = 0.0
    for _ in range(_DRAWS):
        twins = [
            _rounded(m, dtype, size * rng.choice([-2, 2], size.shape)) for m, size in zip(members, sizes, strict=True)
        ]
        try:
            worst = np.maximum(worst, (np.abs(trial.run(tuple(twins)) - expected) / trial.scale).max())
        except DivergenceError:
            return np.inf
    return float(np.nan_to_num(worst, nan=np.inf))
