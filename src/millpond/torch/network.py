"""A `Network` as a module: normalised inputs in, features out. The equations are in `millpond.network`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual

from millpond.engine import runs
from millpond.engine.record import Record
from millpond.network import Block, Circuit, Network, Wiring
from millpond.torch.parts import Curve, Weights, as_numpy
from millpond.torch.recurrence import TanhRecurrence

# From inputs (batch, time, inputs) and a state (batch, units) to outputs for each step and the last state.
Sweep = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

_STEPS_WORTH_THE_ENGINE = 100


def batch_of(values: Any, name: str, channels: int, like: Tensor) -> Tensor:
    """`values` as (batch, time, channels), in the precision of `like`."""
    batch = values if isinstance(values, Tensor) else torch.tensor(np.array(values), device=like.device)
    if batch.ndim < 3 or not batch.shape[1] or batch.shape[2:].numel() != channels:
        hint = f" For one sequence, pass {name}[None]." if batch.ndim == 2 and batch.shape[1] == channels else ""
        raise ValueError(f"{name} has shape {tuple(batch.shape)}; expected (batch, time, {channels}).{hint}")
    return batch.flatten(2).to(like.dtype)


def in_precision_of(values: Any, result: Tensor) -> Tensor:
    return result.to(values.dtype) if isinstance(values, Tensor) and values.is_floating_point() else result


def _is_eager(*tensors: Tensor) -> bool:
    """Whether no compiler, autocast, function transform or forward derivative needs to see each operation on them."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.is_autocast_enabled(tensors[0].device.type):
        return False
    return all(torch.func.debug_unwrap(each) is each and unpack_dual(each).tangent is None for each in tensors)


class BlockModule(nn.Module):
    sources: Tensor
    leak: Tensor

    def __init__(self, block: Block, trainable: bool) -> None:
        super().__init__()
        self.drive, self.recurrent = Weights(block.drive, trainable), Weights(block.recurrent, trainable)
        self.bias = nn.Parameter(torch.tensor(block.bias.copy()), trainable)
        self.register_buffer("sources", torch.tensor(block.sources.astype(np.int64)))
        self.register_buffer("leak", torch.tensor(block.leak.copy()))
        self.is_tanh = isinstance(block.activation, str) and block.activation == "tanh"
        self.activation, self.input_activation, self.state_activation = (
            Curve(each) for each in (block.activation, block.input_activation, block.state_activation)
        )

    def bound(self) -> Sweep:
        """The sweep from the signal so far to this block's states."""
        drive, recurrent = self.drive.bound(), self.recurrent.bound()
        leak, activate = self.leak, self.activation.forward

        def sweep(signal: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
            read = signal.transpose(0, 1).index_select(2, self.sources)
            rows = read.flatten(0, 1)
            driven = self.input_activation(drive(rows.new_zeros(len(rows), len(leak)), rows)) + self.bias
            driven = driven.unflatten(0, read.shape[:2])
            fuses = self.is_tanh and len(driven) > 1 and _is_eager(driven, state, self.recurrent.values)
            if fuses and (dense := self.recurrent.dense()) is not None:
                fused = TanhRecurrence.apply(driven, state, dense, None if bool((leak == 1).all()) else leak)
                return fused.transpose(0, 1), fused[-1]
            states = []
            for row in driven.unbind():
                states.append(state := torch.lerp(state, activate(recurrent(row, state)), leak))
            return torch.stack(states, 1), state

        return sweep

    def to_block(self, block: Block) -> Block:
        matrices = {"drive": self.drive.to_matrix(), "recurrent": self.recurrent.to_matrix()}
        return replace(block, bias=as_numpy(self.bias), leak=as_numpy(self.leak), **matrices)


class NetworkModule(nn.Module):
    """`features, state = module(inputs, state)`, on (batch, time, inputs) and (batch, units)."""

    shown: Tensor
    products: Tensor

    def __init__(self, network: Network, trainable: bool = False) -> None:
        super().__init__()
        self.original, self.round_sizes = network, [each.shape[1] for each in network.product_rounds]
        self.blocks: Any = nn.ModuleList(BlockModule(block, trainable) for block in network.blocks)
        self.register_buffer("shown", torch.tensor(network.shown.astype(np.int64)))
        self.register_buffer("products", torch.tensor(np.hstack([np.zeros((3, 0), np.int64), *network.product_rounds])))

    def forward(self, inputs: Any, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        batch, units = batch_of(inputs, "inputs", self.original.inputs, self.blocks[0].bias), self.original.units
        if state is not None and state.shape != (len(batch), units):
            raise ValueError(f"state has shape {tuple(state.shape)}; expected {(len(batch), units)}.")
        features, state = self.bound()(batch, batch.new_zeros(len(batch), units) if state is None else state.to(batch))
        return in_precision_of(inputs, features), state

    def bound(self) -> Sweep:
        """`forward` without its checks, for the weights as they are now."""
        sweeps, network = [block.bound() for block in self.blocks], self.original
        sizes, spare = [block.units for block in network.blocks], network.features - len(network.shown)

        def sweep(inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
            if self._suits_engine(inputs, state):
                return self._run_engine(inputs, state)
            signal, seen, ends = [inputs], [inputs], []
            for block, own, start in zip(self.blocks, sweeps, state.split(sizes, 1), strict=True):
                states, end = own(torch.cat(signal, 2), start)
                signal.append(states)
                seen.append(block.state_activation(states))
                ends.append(end)
            features = torch.cat(seen, 2).index_select(2, self.shown)
            features = nn.functional.pad(features, (0, spare)) if spare else features
            for targets, first, second in self.products.split(self.round_sizes, 1) if self.round_sizes else ():
                features = features.index_copy(2, targets, features[..., first] * features[..., second])
            return features, torch.cat(ends, 1)

        return sweep

    def _suits_engine(self, inputs: Tensor, state: Tensor) -> bool:
        if inputs.shape[1] < _STEPS_WORTH_THE_ENGINE or not inputs.is_cpu or not inputs.numel():
            return False
        tensors = (inputs, state, *self.parameters())
        followed = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
        return not followed and _is_eager(*tensors)

    def _run_engine(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Where no gradient passes through the reservoir, the compiled loop does the same many times faster."""
        count, steps, width = inputs.shape
        circuit = Circuit((self.to_network(),), Wiring.direct(width, 0), np.zeros(width), np.ones(width))
        record, states = Record.of(list(as_numpy(inputs))), as_numpy(state)[:, None]
        features = runs.features(circuit, record, torch.get_num_threads(), initial=states.copy(), final=states)
        return torch.from_numpy(features).view(count, steps, -1).to(inputs), torch.from_numpy(states[:, 0]).to(inputs)

    def to_network(self) -> Network:
        """The network with the weights as they are now."""
        pairs = zip(self.blocks, self.original.blocks, strict=True)
        return replace(self.original, blocks=tuple(module.to_block(block) for module, block in pairs))
