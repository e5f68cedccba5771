"""How a model's predictions depend on its inputs.

A forecaster's inputs are its channels, then its covariates, then its parameters.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from millpond.analysis.driving import Driven, members_of, showing_states
from millpond.analysis.jets import jet
from millpond.arrays import Floats, Ints
from millpond.descriptions.options import check_count, check_kind, check_number
from millpond.engine import runs
from millpond.errors import DivergenceError
from millpond.estimators.forecaster import ESNForecaster
from millpond.estimators.regressor import ESNRegressor
from millpond.runtime.memory import require_memory
from millpond.runtime.progress import checkpoint

_VALUES_AT_ONCE = 2**18
_SAMPLED_ROWS = 128
_LONGEST_LAG = 1000
_FADED = 1e-4  # Of the largest change that a nudge has made to the state.


class _Nudges:
    """What a unit change of each input, in one row of data, does to the engine's rows [given | fed]."""

    def __init__(self, model: ESNForecaster | ESNRegressor) -> None:
        wiring = members_of(model)[0].circuit.wiring
        columns = np.eye(wiring.n_given + wiring.n_outputs)
        if isinstance(model, ESNRegressor):
            self.direct, self.outputs = columns[: wiring.n_given], slice(None)
            self.change = np.zeros_like(self.direct)
            return
        framing = model.model_.framing
        self.outputs = slice(framing.width - framing.channels, framing.width)
        given, fed = np.split(columns, [wiring.n_given])
        covariates, parameters = np.split(given, [framing.stride * framing.covariates])
        covariates = covariates.reshape(framing.stride, framing.covariates, len(columns)).sum(axis=0)
        self.direct = np.vstack([fed[self.outputs], covariates, parameters])
        # A differenced channel is also read as a change, which rises in this row and falls in the next.
        self.change = np.zeros_like(self.direct)
        self.change[framing.differenced] = fed[framing.width :]

    def batch(self, driven: Driven) -> int:
        circuit = driven.member.circuit
        return max(1, _VALUES_AT_ONCE // (len(self.direct) * driven.wiring.lanes * circuit.features))

    def responses(self, driven: Driven, rows: Ints, states: Floats) -> Iterator[tuple[Floats, Floats, float]]:
        """For each lag from 0: the outputs that many rows after `rows`, their gradients (rows, outputs, inputs) by
        the inputs of `rows`, and the largest change in the states. Past a sequence's end the gradients are zero.
        """
        record, step, n_given = driven.record, driven.step(), driven.wiring.n_given
        sequences = record.sequence_of(rows)
        firsts, ends = record.bounds[sequences], record.bounds[sequences + 1]
        states, outputs = jet(states, len(self.direct)), None
        for lag in range(int((ends - rows).max())):
            checkpoint()
            inputs = jet(driven.rows(np.minimum(rows + lag, ends - 1)), len(self.direct))
            if lag == 0:
                inputs[1:] = self.direct[:, None] + self.change[:, None] * (rows > firsts)[:, None]
            elif lag == 1:
                inputs[1:] = -self.change[:, None]
            if outputs is not None and driven.own_feedback:
                inputs[1:, :, n_given:] = outputs[1:]
            states, outputs = step(states, inputs, rows + lag - firsts < driven.member.starter_steps)
            outputs[1:, rows + lag >= ends] = 0.0
            if not np.isfinite(outputs).all():
                raise DivergenceError("The gradients overflowed: the model is unstable on this data.")
            yield outputs[0, :, self.outputs], outputs[1:, :, self.outputs].transpose(1, 2, 0), np.abs(states[1:]).max()


def _each_member(model: Any, data: Any, X: Any, parameters: Any) -> list[Driven]:
    members = members_of(check_kind("model", model, ESNRegressor, ESNForecaster))
    return [Driven.of(model, member, data, X, parameters) for member in members]


def input_gradients(model: Any, data: Any, X: Any = None, *, lag: int = 0, parameters: Any = None) -> Any:
    """∂ predict(data)[t] / ∂ data[t - lag], as (time, outputs, inputs), in the data's own units; a list for several.

    `data`, `X` and `parameters` are what `predict` takes. The first `lag` rows are zero.
    """
    members, nudges, lag = _each_member(model, data, X, parameters), _Nudges(model), check_count("lag", lag, 0)
    record, size = members[0].record, nudges.batch(members[0])
    shape = (len(record), len(range(members[0].wiring.n_outputs)[nudges.outputs]), len(nudges.direct))
    require_memory(8.0 * np.prod(shape, dtype=float), "The gradients", "Pass fewer rows at a time.")
    gradients = np.zeros(shape)
    for driven in members:
        circuit = showing_states(driven.member.circuit)
        for first, end in zip(record.bounds[:-1], record.bounds[1:], strict=True):
            state = circuit.rest()
            for start in range(first, end - lag, size):
                rows = np.arange(start, min(start + size, end - lag))
                after = runs.features(circuit, driven.record.excerpt(rows[:1], rows[-1:] + 1), initial=state)
                before, state = np.split(np.concatenate([state, after.swapaxes(0, 1)]), [-1])
                responses = nudges.responses(driven, rows, before)
                gradients[rows + lag] += next(each for at, (_, each, _) in enumerate(responses) if at == lag)
    parts = np.split(gradients / len(members), record.bounds[1:-1])
    container = members[0].form.container
    return parts[0] if container == "single" else np.stack(parts) if container == "stack" else parts


def input_importance(model: Any, data: Any, X: Any = None, *, parameters: Any = None) -> Floats:
    """Each input's share of the influence on the predictions; the shares sum to one.

    The influence is the root mean square of the gradients, in standard deviations of input and output, summed in
    quadrature over all lags. It is measured at 128 rows spread over `data`, after the washout.
    """
    members, nudges = _each_member(model, data, X, parameters), _Nudges(model)
    record, size = members[0].record, nudges.batch(members[0])
    skipped = np.minimum(members[0].member.recipe.washout, record.lengths // 2)
    usable = np.flatnonzero(np.arange(len(record)) >= np.repeat(record.bounds[:-1] + skipped, record.lengths))
    rows = np.sort(np.random.default_rng(0).choice(usable, min(len(usable), _SAMPLED_ROWS), replace=False))
    states, squares, predictions = [driven.states_before(rows) for driven in members], np.zeros(()), []
    for part in (np.s_[first : first + size] for first in range(0, len(rows), size)):
        walks = [nudges.responses(driven, rows[part], own[part]) for driven, own in zip(members, states, strict=True)]
        peak = 0.0
        for lag, steps in zip(range(_LONGEST_LAG), zip(*walks, strict=True), strict=False):
            outputs, gradients, change = (np.mean(each, axis=0) for each in zip(*steps, strict=True))
            predictions += [] if lag else [outputs]
            squares, peak = squares + (gradients**2).sum(axis=0), max(peak, change)
            if lag and change <= _FADED * peak:
                break
    variances = np.concatenate(predictions).var(axis=0)
    deviations = np.nan_to_num(np.r_[record.given.std(axis=0), record.fed.std(axis=0)])[nudges.direct.argmax(axis=1)]
    influence = np.sqrt((squares / np.where(variances > 0, variances, np.inf)[:, None]).sum(axis=0)) * deviations
    return np.asarray(influence / (influence.sum() or 1.0))


def inputs_in_use(model: Any, data: Any, X: Any = None, *, parameters: Any = None, threshold: float = 0.05) -> Any:
    """For each input, whether its importance exceeds `threshold` times the largest."""
    threshold = check_number("threshold", threshold, high=1)
    importance = input_importance(model, data, X, parameters=parameters)
    return importance > threshold * importance.max()
