"""The reservoir alone, as a step of a pipeline."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from millpond.descriptions.readout import Readout
from millpond.engine import runs
from millpond.engine.record import Record
from millpond.errors import DivergenceError
from millpond.estimators.base import Estimator
from millpond.estimators.devices import on_its_device
from millpond.estimators.inputs import Form, read
from millpond.estimators.values import check_spread
from millpond.network import Circuit
from millpond.runtime.threads import count_jobs
from millpond.storage.tree import storable
from millpond.training.task import Task
from millpond.tuning.space import Space


@storable
@dataclass(frozen=True, eq=False)
class Transformation:
    circuit: Circuit
    inputs: Form


@storable
class ReservoirTransformer(TransformerMixin, Estimator):
    """Turns each row into the reservoir's state after it, starting each sequence from a zero state.

    Nothing can be validated here, so "auto" options take conventional values. The options are `ESNRegressor`'s.
    """

    def __init__(
        self,
        reservoir: Any = None,
        *,
        normalize: str | None = "std",
        dtype: Any = "float64",
        n_jobs: int | None = None,
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.reservoir = reservoir
        self.normalize = normalize
        self.dtype = dtype
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state

    @on_its_device
    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the reservoir and learn the normalisation."""
        data, recipe = read(X, "X").require_upright(), replace(self._recipe(), readout=Readout(skip=False))
        if searched := Space(recipe, 1).users:
            raise ValueError(f"A transformer has no target to search with; give {searched[0]} a value.")
        task = Task.mapping(Record.of(data.sequences))
        check_spread(task.moments.low, task.moments.high, "X")
        self.model_ = Transformation(task.circuit(recipe), data.form)
        return self

    @on_its_device
    def transform(self, X: Any) -> Any:
        """The states, (time, units), for each sequence."""
        model = self._fitted()
        data = read(X, "X").like(model.inputs, type(self).__name__)
        record, final = Record.of(data.sequences), model.circuit.rest(len(data.sequences))
        states = runs.features(model.circuit, record, count_jobs(self.n_jobs), final=final)[0]
        if not np.isfinite(final).all():
            raise DivergenceError("The states overflowed. With an unbounded activation, lower the spectral radius.")
        states = states.astype(model.circuit.dtype, copy=False)
        form = Form(data.form.container, states.shape[1:])
        if data.form.library in ("pandas", "polars"):
            form = replace(form, library=data.form.library, names=tuple(self.get_feature_names_out()))
        return form.restore(data.split(states), data.indexes)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        return np.array([f"state{index}" for index in range(self._fitted().circuit.features)], dtype=object)

    @property
    def network_(self) -> Any:
        """The drawn arrays, as a `millpond.network.Network`."""
        return self._fitted().circuit.networks[0]
