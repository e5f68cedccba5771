"""Fitted estimators as modules, in the data's own units, and the way back."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from sklearn.base import clone
from torch import Tensor, nn

from millpond.analysis.driving import ESTIMATORS, members_of
from millpond.descriptions.options import check_count, check_flag, check_kind
from millpond.estimators.forecaster import ESNForecaster
from millpond.estimators.inputs import read
from millpond.estimators.parameters import read_parameters
from millpond.estimators.regressor import ESNRegressor, mapping_task, with_feedback
from millpond.estimators.series import read_history
from millpond.network import Network
from millpond.runtime.threads import count_jobs
from millpond.torch.member import MemberModule
from millpond.torch.network import NetworkModule, batch_of, in_precision_of
from millpond.torch.parts import as_numpy
from millpond.training.fitting import choose_ridge, fit_readout, require_rows
from millpond.training.rows import after_washout
from millpond.training.starter import with_starter
from millpond.training.task import Task


class State(NamedTuple):
    """Where a batch of sequences has got to."""

    reservoir: Tensor  # (batch, units), over all members, patches and layers.
    last: Tensor  # (batch, members, outputs): a regressor's last outputs, or the last step that a forecaster read.
    steps: int  # Since the zero state.

    def detach(self) -> "State":
        """The same state without its history of gradients, for truncated backpropagation."""
        return State(self.reservoir.detach(), self.last.detach(), self.steps)


def _untensored(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_untensored(item) for item in value]
    return as_numpy(value) if isinstance(value, Tensor) else value


def _together(runs: list[tuple[Tensor, Tensor]], at: int) -> tuple[Tensor, Tensor, Tensor]:
    """From each member's outputs and states: the mean outputs, `State.reservoir`, and the outputs of step `at`."""
    outputs, states = zip(*runs, strict=True)
    mean = outputs[0] if len(runs) == 1 else torch.stack(outputs).mean(0)
    return mean, torch.cat([each.flatten(1) for each in states], 1), torch.stack([each[:, at] for each in outputs], 1)


class ESNModule(nn.Module):
    """`outputs, state = module(inputs, state)` on (batch, time, channels); without a state, from a cold start."""

    def __init__(self, model: Any, trainable: bool = False) -> None:
        super().__init__()
        self.fitted, self.unfitted = model._fitted(), clone(model)
        self.members: Any = nn.ModuleList(MemberModule(member, trainable) for member in members_of(model))

    def forward(self, inputs: Any, state: State | None = None) -> tuple[Tensor, State]:
        given = batch_of(inputs, "inputs", self.fitted.inputs.channels, self.members[0].gains)
        state, runs = self._checked(state, len(given)), []
        for member, states, last in zip(self.members, self._apart(state), state.last.unbind(1), strict=True):
            if member.original.circuit.wiring.feeds_back:
                runs.append(member.closed_loop(given, last, states, state.steps))
            else:
                runs.append(member.bound()(given, states, state.steps))
        outputs, reservoir, last = _together(runs, -1)
        state = State(reservoir, last[..., : state.last.shape[2]], state.steps + given.shape[1])
        return in_precision_of(inputs, outputs), state

    def _checked(self, state: State | None, count: int) -> State:
        circuits, like = [member.original.circuit for member in self.members], self.members[0].gains
        shape = (count, sum(circuit.wiring.lanes * circuit.units for circuit in circuits))
        if state is None:
            rest = like.new_tensor(np.array([circuit.shift[circuit.wiring.n_given :] for circuit in circuits]))
            return State(like.new_zeros(shape), rest.expand(count, -1, -1), 0)
        if check_kind("state", state, State).reservoir.shape != shape:
            raise ValueError(f"state.reservoir has shape {tuple(state.reservoir.shape)}; this batch needs {shape}.")
        return state

    def _apart(self, state: State) -> list[Tensor]:
        shapes = [(member.original.circuit.wiring.lanes, member.original.circuit.units) for member in self.members]
        parts = state.reservoir.split([lanes * units for lanes, units in shapes], 1)
        return [part.unflatten(1, shape) for part, shape in zip(parts, shapes, strict=True)]

    def to_model(self) -> Any:
        """An ordinary estimator with the weights as they are now."""
        members, model = tuple(member.to_member() for member in self.members), clone(self.unfitted)
        if not hasattr(self.fitted, "members"):
            model.model_ = replace(self.fitted, circuit=members[0].circuit)
        else:
            vars(model).update(
                model_=replace(self.fitted, members=members), trials_=[], validation_score_=None, folds_=[]
            )
        return model

    def _fit_readouts(self, task: Task, ridge: float | None, washout: int | None) -> Self:
        jobs, fitted = count_jobs(self.unfitted.n_jobs), []
        for module in self.members:
            member = module.to_member()
            recipe = member.recipe if ridge is None else member.recipe.with_ridge(choose_ridge(ridge))
            recipe = recipe if washout is None else replace(recipe, washout=check_count("washout", washout, 0))
            require_rows(task.record, recipe.washout, 2, "to train on")
            regression = task.regression(recipe, member.circuit, after_washout(task.record, recipe.washout))
            weights = fit_readout(regression, recipe.readout.ridge, recipe.readout.solver, jobs)
            member = replace(member, weights=weights, recipe=recipe, starter=None, starter_steps=0)
            fitted.append(member if module.starter is None else with_starter(task, member, jobs))
        for module, member in zip(self.members, fitted, strict=True):
            module.original = member
            module.adopt_readouts(member)
        return self


class RegressorModule(ESNModule):
    def fit_readout(
        self, X: Any, y: Any, sample_weight: Any = None, *, ridge: float | None = None, washout: int | None = None
    ) -> Self:
        """Solve the readout for the present reservoir as `ESNRegressor.fit` would, by default with its settings."""
        inputs = read(_untensored(X), "X").like(self.fitted.inputs, "the module")
        outputs = read(_untensored(y), "y", may_miss=True).like(self.fitted.outputs, "the module")
        task = mapping_task(inputs, outputs, _untensored(sample_weight), 1)
        if any(member.circuit.wiring.feeds_back for member in self.fitted.members):
            task = with_feedback(task, inputs, outputs)
        return self._fit_readouts(task, ridge, washout)


class ForecasterModule(ESNModule):
    """`forward` gives one-step predictions from true values, and `forecast` closes the loop."""

    def forward(
        self, inputs: Any, state: State | None = None, *, X: Any = None, parameters: Any = None
    ) -> tuple[Tensor, State]:
        """Output t predicts the row after inputs[:, t], or `stride` rows after; X[:, t] holds that row's covariates."""
        tape, state = self._tape(inputs, "inputs", state)
        cold = self.fitted.cold_steps - state.steps
        outputs, state = self._read(self._given(X, "X", parameters, *tape.shape[:2]), tape, state)
        return self._values(inputs, self._tamed(outputs, tape, cold) if cold > 0 else outputs), state

    def _tamed(self, outputs: Tensor, tape: Tensor, cold: int) -> Tensor:
        """As in `predict`, the naive forecast stands in for wild outputs in the first `cold` steps."""
        framing, outputs = self.fitted.framing, outputs[..., : self.fitted.framing.width]
        first, fed = outputs[:, :cold], tape[:, :cold, : framing.width]
        wild = self.fitted.leaps(*(as_numpy(each.flatten(0, 1)) for each in (first, fed)))[0]
        observed = fed.new_tensor(np.isin(np.arange(framing.width), framing.observed)).bool()
        naive = torch.where(observed, fed, fed.new_tensor(self.fitted.usual[0]))
        first = torch.where(fed.new_tensor(wild).bool().view(len(fed), -1, 1), naive, first)
        return torch.cat([first, outputs[:, cold:]], 1)

    def forecast(
        self,
        horizon: int,
        history: Any,
        state: State | None = None,
        *,
        X_history: Any = None,
        X_future: Any = None,
        parameters: Any = None,
    ) -> tuple[Tensor, State]:
        """The `horizon` rows after `history`, which is read from `state` on. The options are `ESNForecaster`'s.

        The state that is returned has yet to read the forecast's last step, which can be the next call's history.
        """
        framing, (tape, state) = self.fitted.framing, self._tape(history, "history", state)
        steps = -(-check_count("horizon", horizon) // framing.stride)
        if tape.shape[1] > 1:
            known = self._given(X_history, "X_history", parameters, *tape.shape[:2])
            state = self._read(known[:, 1:], tape[:, :-1], state)[1]
        given, fed = self._given(X_future, "X_future", parameters, len(tape), steps), tape[:, -1]
        pairs = zip(self.members, self._apart(state), strict=True)
        runs = [member.closed_loop(given, fed, own, state.steps) for member, own in pairs]
        outputs, reservoir, last = _together(runs, max(steps - 2, 0))
        last = last if steps > 1 else fed[:, None].expand_as(state.last)
        return self._values(history, outputs)[:, :horizon], State(reservoir, last, state.steps + steps)

    def _read(self, given: Tensor, tape: Tensor, state: State) -> tuple[Tensor, State]:
        rows, pairs = torch.cat([given, tape], 2), zip(self.members, self._apart(state), strict=True)
        outputs, reservoir, _ = _together([member.bound()(rows, own, state.steps) for member, own in pairs], -1)
        return outputs, State(reservoir, tape[:, -1:].expand_as(state.last), state.steps + tape.shape[1])

    def _tape(self, values: Any, name: str, state: State | None) -> tuple[Tensor, State]:
        """As `Framing.tape`, but going on from a state."""
        framing = self.fitted.framing
        rows = batch_of(values, name, framing.channels, self.members[0].gains)
        if rows.shape[1] % framing.stride:
            raise ValueError(
                f"{name} has {rows.shape[1]} rows, which is not a multiple of the stride, {framing.stride}."
            )
        steps, state = rows.reshape(len(rows), -1, framing.width), self._checked(state, len(rows))
        levels = (framing.width - framing.channels + framing.differenced).tolist()
        before = state.last.mean(1, keepdim=True) if state.steps else steps[:, :1]
        return torch.cat([steps, steps[..., levels].diff(dim=1, prepend=before[..., levels])], 2), state

    def _given(self, X: Any, name: str, parameters: Any, count: int, steps: int) -> Tensor:
        framing, like = self.fitted.framing, self.members[0].gains
        if (X is None) != (not framing.covariates):
            raise ValueError(f"The model was fitted with {framing.covariates} covariate(s), and {name} must match.")
        shape = (count, steps * framing.stride, framing.covariates)
        covariates = like.new_zeros(shape) if X is None else batch_of(X, name, framing.covariates, like)
        if covariates.shape != shape:
            raise ValueError(f"{name} has shape {tuple(covariates.shape)}; expected {shape}.")
        values = like.new_tensor(read_parameters(_untensored(parameters), count, framing))
        if isinstance(parameters, Tensor):  # Checked above, and taken again here with its gradient.
            values = parameters.to(like).reshape(-1, framing.parameters if parameters.ndim else 1).expand_as(values)
        covariates = covariates.reshape(count, steps, framing.stride * framing.covariates)
        return torch.cat([covariates, values[:, None].expand(-1, steps, -1)], 2)

    def _values(self, inputs: Any, outputs: Tensor) -> Tensor:
        rows = outputs[..., : self.fitted.framing.width]
        return in_precision_of(inputs, rows.reshape(len(rows), -1, *np.shape(inputs)[2:]))

    def fit_readout(
        self, y: Any, X: Any = None, *, parameters: Any = None, ridge: float | None = None, washout: int | None = None
    ) -> Self:
        """Solve the readout for the present reservoir as `ESNForecaster.fit` would, by default with its settings."""
        y, X, parameters = map(_untensored, (y, X, parameters))
        series = read_history(self.fitted, y, "y", X, "X", parameters)[1]
        return self._fit_readouts(self.fitted.framing.task(series), ridge, washout)

    def to_model(self, history: Any = None, *, X_history: Any = None, parameters: Any = None) -> Any:
        """An ordinary forecaster with the weights as they are now, whose `forecast` goes on from `history`.

        A changed reservoir needs one, since the states that it had at the end of training no longer hold.
        """
        model = super().to_model()
        if history is not None:
            history, X_history, parameters = map(_untensored, (history, X_history, parameters))
            origins = model.origins(history=history, X_history=X_history, parameters=parameters)
            model.model_ = replace(model.model_, origins=origins)
        elif not all(map(_same_reservoirs, self.fitted.members, model.model_.members)):
            raise ValueError("The reservoir has changed, so to_model needs history: the rows to forecast on from.")
        return model


def _same_reservoirs(*members: Any) -> bool:
    blocks = ([block for network in member.circuit.networks for block in network.blocks] for member in members)
    return not any(
        (getattr(first, name) != getattr(second, name)).sum()
        for first, second in zip(*blocks, strict=True)
        for name in ("drive", "recurrent", "bias", "leak")
    )


def to_module(model: Any, *, trainable: bool = False) -> Any:
    """A fitted regressor, forecaster or transformer, or a bare `Network`, as a module with copies of its weights.

    The readout takes gradients. With `trainable`, so do the reservoir's input weights, recurrent weights and bias.
    """
    trainable = check_flag("trainable", trainable)
    if isinstance(check_kind("model", model, *ESTIMATORS, Network), Network):
        return NetworkModule(model, trainable)
    if isinstance(model, ESNForecaster):
        return ForecasterModule(model, trainable)
    return (RegressorModule if isinstance(model, ESNRegressor) else ESNModule)(model, trainable)
