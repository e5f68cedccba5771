"""Any fitted estimator, driven by the user's data, in the engine's terms."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from millpond.analysis.jets import JetStep
from millpond.arrays import Floats
from millpond.engine import runs
from millpond.engine.record import Record, joined
from millpond.estimators.base import Estimator
from millpond.estimators.forecaster import ESNForecaster
from millpond.estimators.inputs import Form, read
from millpond.estimators.mapping import fed_back
from millpond.estimators.regressor import ESNRegressor
from millpond.estimators.series import read_history
from millpond.estimators.transformer import ReservoirTransformer
from millpond.network import Circuit, Wiring
from millpond.training.trained import Trained

ESTIMATORS = (ESNForecaster, ESNRegressor, ReservoirTransformer)


def members_of(model: Estimator) -> tuple[Trained, ...]:
    """A transformer counts as one member with no outputs."""
    fitted = model._fitted()
    if isinstance(model, ReservoirTransformer):
        return (Trained(fitted.circuit, np.zeros(fitted.circuit.readout_shape), model._recipe()),)
    return tuple(fitted.members)


def showing_states(circuit: Circuit) -> Circuit:
    """A circuit in double precision whose features are the states themselves."""
    networks = tuple(
        replace(
            network,
            blocks=tuple(replace(block, state_activation="identity") for block in network.blocks),
            shown=np.arange(network.inputs, network.offsets[-1]),
            products=network.products[:0],
        )
        for network in circuit.networks
    )
    return replace(circuit, networks=networks, dtype="float64")


@dataclass(frozen=True, eq=False)
class Driven:
    """One member, with a step for each row that `predict` would return."""

    member: Trained
    record: Record
    form: Form
    own_feedback: bool  # Whether the fed rows are the member's own outputs, as opposed to data.

    @classmethod
    def of(cls, model: Estimator, member: Trained, data: Any, X: Any, parameters: Any) -> "Driven":
        fitted, wiring = model._fitted(), member.circuit.wiring
        if isinstance(model, ESNForecaster):
            known, series = read_history(fitted, data, "data", X, "X", parameters, extra_rows=fitted.framing.stride)
            tapes, given = fitted.framing.frame(series)
            return cls(member, Record.of([rows[1:] for rows in given], fed=tapes), known.form, False)
        if X is not None or parameters is not None:
            raise ValueError(f"X and parameters are a forecaster's; give a {type(model).__name__} its inputs as data.")
        known = read(data, "data").like(fitted.inputs, type(model).__name__)
        record = Record.of(known.sequences)
        outputs = member.simulate(record) if wiring.feeds_back else np.zeros((len(record), wiring.n_outputs))
        fed = fed_back(np.split(outputs, record.bounds[1:-1]), member.circuit.shift[wiring.n_given :])
        return cls(member, replace(record, fed=joined(fed)), known.form, True)

    @property
    def wiring(self) -> Wiring:
        return self.member.circuit.wiring

    def step(self) -> JetStep:
        return JetStep(self.member.circuit, self.member.weights, self.member.starter)

    def rows(self, which: Any) -> Floats:
        return np.hstack([self.record.given[which], self.record.fed[which]])

    def states_before(self, rows: Any) -> Floats:
        """(rows, lanes, units), for rising row numbers, in one pass that holds no other states."""
        circuit, record = self.member.circuit, self.record
        states, state, done = circuit.rest(len(rows)), circuit.rest(), 0
        for index, (row, first) in enumerate(zip(rows, record.bounds[record.sequence_of(rows)], strict=True)):
            if first >= done:
                state, done = circuit.rest(), first
            if row > done:
                state = runs.last_states(circuit, record.excerpt(np.array([done]), np.array([row])), initial=state)
            states[index], done = state[0], row
        return states.astype(float)
