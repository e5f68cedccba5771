"""A trained circuit as a module: its networks, how they meet the data, and its readout."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from millpond.network import NOWHERE
from millpond.torch.network import NetworkModule
from millpond.torch.parts import Curve, as_numpy
from millpond.training.trained import Trained

# From rows (batch, time, [given | fed]), states (batch, lanes, units) and the steps since rest, to outputs and states.
_Pass = Callable[[Tensor, Tensor, int], tuple[Tensor, Tensor]]


class Readout(nn.Module):
    """`weight` is (networks, outputs, features) and `bias` (networks, outputs)."""

    def __init__(self, weights: Any, intercept: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(weights[..., 1:].copy()))
        self.bias = nn.Parameter(torch.tensor(weights[..., 0].copy()), intercept)

    def forward(self, features: Tensor) -> Tensor:
        """(batch, lanes, time, features) to (batch, lanes, time, outputs)."""
        if len(self.weight) == 1:
            return nn.functional.linear(features, self.weight[0], self.bias[0])
        return torch.einsum("bltf,lof->blto", features, self.weight) + self.bias[:, None]

    def to_weights(self) -> Any:
        return as_numpy(torch.cat([self.bias[..., None], self.weight], 2))


class MemberModule(nn.Module):
    columns: Tensor
    shifts: Tensor
    gains: Tensor
    order: Tensor
    bases: Tensor

    def __init__(self, member: Trained, trainable: bool) -> None:
        super().__init__()
        circuit, wiring = member.circuit, member.circuit.wiring
        self.original, self.starter_steps = member, member.starter_steps
        intercept = bool(member.recipe.readout.intercept)
        self.networks: Any = nn.ModuleList(NetworkModule(network, trainable) for network in circuit.networks)
        self.readout = Readout(member.weights, intercept) if wiring.n_outputs else None
        self.starter = None if member.starter is None else Readout(member.starter, intercept)
        self.activation = Curve(circuit.output_activation)
        buffers = {
            "columns": wiring.columns,
            "shifts": circuit.shift[wiring.columns],
            "gains": (wiring.columns != NOWHERE) / circuit.scale[wiring.columns],
            "order": np.argsort(wiring.outputs, axis=None),
            "bases": wiring.bases,
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(np.array(values)))

    def bound(self) -> _Pass:
        """The open loop. Without a readout, its outputs are the features."""
        sweeps, wiring = [network.bound() for network in self.networks], self.original.circuit.wiring
        increments = bool((wiring.bases != NOWHERE).any())

        def run(rows: Tensor, states: Tensor, steps: int) -> tuple[Tensor, Tensor]:
            inputs = ((rows[..., self.columns] - self.shifts) * self.gains).transpose(1, 2)
            if len(sweeps) == 1:
                parts = sweeps[0](inputs.flatten(0, 1), states.flatten(0, 1))
                features, states = (part.unflatten(0, inputs.shape[:2]) for part in parts)
            else:
                lanes = [sweep(inputs[:, lane], states[:, lane]) for lane, sweep in enumerate(sweeps)]
                features, states = (torch.stack(parts, 1) for parts in zip(*lanes, strict=True))
            if self.readout is None:
                return features[:, 0], states
            cold = max(self.starter_steps - steps, 0)
            linear = self.readout(features[:, :, cold:])
            if cold and self.starter is not None:
                linear = torch.cat([self.starter(features[:, :, :cold]), linear], 2)
            outputs = self.activation(linear).transpose(1, 2).flatten(2).index_select(2, self.order)
            if increments:
                outputs = outputs + torch.where(self.bases == NOWHERE, 0.0, rows[..., wiring.n_given + self.bases])
            return outputs, states

        return run

    def closed_loop(self, given: Tensor, fed: Tensor, states: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        """The outputs for the rows of `given`, each fed back, and the last states. `fed` is the output before."""
        run, outputs, output = self.bound(), [], fed[:, None]
        for step, row in enumerate(given.split(1, 1), steps):
            output, states = run(torch.cat([row, output], 2), states, step)
            outputs.append(output)
        return torch.cat(outputs, 1), states

    def to_member(self) -> Trained:
        """The member with the weights as they are now."""
        member = self.original
        circuit = replace(member.circuit, networks=tuple(network.to_network() for network in self.networks))
        weights = member.weights if self.readout is None else self.readout.to_weights()
        starter = self.starter.to_weights() if self.starter is not None and self.starter_steps else None
        return replace(member, circuit=circuit, weights=weights, starter=starter, starter_steps=self.starter_steps)

    def adopt_readouts(self, member: Trained) -> None:
        """In place, so that an optimiser keeps its hold on the parameters."""
        self.starter_steps = 0 if self.starter is None else member.starter_steps
        for readout, weights in ((self.readout, member.weights), (self.starter, member.starter)):
            if readout is not None and weights is not None:
                with torch.no_grad():
                    readout.weight.copy_(torch.tensor(weights[..., 1:]))
                    readout.bias.copy_(torch.tensor(weights[..., 0]))

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.starter_steps)

    def set_extra_state(self, state: Tensor) -> None:
        self.starter_steps = int(state)
