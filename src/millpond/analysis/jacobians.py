"""The derivatives of one step."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from millpond.analysis.driving import ESTIMATORS, Driven, members_of
from millpond.analysis.jets import JetStep, jet
from millpond.arrays import Floats
from millpond.descriptions.options import check_count, check_kind
from millpond.estimators.forecaster import ESNForecaster
from millpond.runtime.memory import require_memory

_VALUES_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Jacobians:
    """A step maps (state, given, fed) to (state', output), and `matrix` is its derivative, in the data's own units.

    `state` holds every unit, patch after patch and layer after layer. `given` is what is read and never predicted,
    and `fed` the previous output.
    """

    matrix: Floats
    state: Floats
    given: Floats
    fed: Floats

    @property
    def open_loop(self) -> Floats:
        """∂state' / ∂state, with the inputs held fixed."""
        return self.matrix[: len(self.state), : len(self.state)]

    @property
    def by_input(self) -> Floats:
        """∂state' / ∂(given, fed)."""
        return self.matrix[: len(self.state), len(self.state) :]

    @property
    def closed_loop(self) -> Floats:
        """∂(state', output) / ∂(state, fed): the square Jacobian of the map that a forecast repeats."""
        return np.delete(self.matrix, np.s_[len(self.state) : len(self.state) + len(self.given)], axis=1)


def jacobians(model: Any, data: Any = None, X: Any = None, *, parameters: Any = None, member: int = 0) -> Jacobians:
    """The Jacobians of the step that reads the last row of `data`, after the rows before it.

    `data`, `X` and `parameters` are what `predict` takes. For a forecaster without covariates, `data` defaults to
    the training series. `member` picks one network of an ensemble.
    """
    members = members_of(check_kind("model", model, *ESTIMATORS))
    trained = members[check_count("member", member, 0, len(members) - 1)]
    cold = False
    if data is not None:
        driven = Driven.of(model, trained, data, X, parameters)
        last = np.array([len(driven.record) - 1])
        state, row = driven.states_before(last), driven.rows(last)
        cold = driven.record.lengths[-1] <= trained.starter_steps
    elif isinstance(model, ESNForecaster) and model.model_.covariates is None and X is None:
        origins = model.origins(parameters=parameters)
        state, row = origins.states[member][-1:], np.hstack([origins.parameters, origins.last])[-1:]
    else:
        raise ValueError("This model's Jacobians need data: the rows up to the step to differentiate.")
    circuit, units, size = trained.circuit, state.size, state.size + row.size
    require_memory(16.0 * size**2, f"A Jacobian of {units:,} units", "lyapunov_spectrum works without the matrix.")
    step, matrix = JetStep(circuit, trained.weights, trained.starter), np.empty((size - circuit.wiring.n_given, size))
    width = max(1, _VALUES_AT_ONCE // max(size, circuit.wiring.lanes * circuit.features))
    for first in range(0, size, width):
        count = min(width, size - first)
        point = jet(np.concatenate([state.ravel(), row.ravel()]), count)
        point[1:] = np.eye(count, size, first)
        states, outputs = step(point[:, :units].reshape(-1, *state.shape), point[:, None, units:], np.array([cold]))
        matrix[:, first : first + count] = np.hstack([states[1:].reshape(count, -1), outputs[1:, 0]]).T
    return Jacobians(matrix, state.ravel().astype(float), *np.split(row[0], [circuit.wiring.n_given]))
