"""What the kernel is handed: instructions, pools and packed readouts. `engine.assembler` writes the first two."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from millpond.arrays import Floats, Ints, VectorFunction
from millpond.engine.terms import padded
from millpond.kernels.tiles import TILE
from millpond.network import Circuit

_CACHE_LINE = 64


class Products(Enum):
    """Who multiplies by the matrices that `engine.dense` picks out."""

    KERNEL = auto()
    AHEAD = auto()  # The given rows hold the results.
    ALL_CORES = auto()


def aligned_zeros(size: int, dtype: Any) -> Floats:
    """Zeros that start on a cache line, so that no tile straddles two more than it must."""
    itemsize = np.dtype(dtype).itemsize
    spare = np.zeros(size + _CACHE_LINE // itemsize, dtype)
    start = -spare.ctypes.data % _CACHE_LINE // itemsize
    return spare[start : start + size]


@dataclass(frozen=True)
class Call:
    """A Python function to apply in place to a stretch of the memory, or of the features for an output."""

    function: VectorFunction
    where: slice
    on_output: bool


@dataclass(frozen=True, eq=False)
class Program:
    ops: Ints
    indices: Ints
    weights: Floats
    affine: Floats
    calls: tuple[Call, ...]
    given_size: int
    memory_size: int
    feature_size: int
    state_addresses: Ints  # Where each unit of each lane lies in the memory.
    state_layout: Ints  # For each element of the lanes' memory, the unit whose value it starts with.
    step_cost: int  # Multiplications, roughly.


def pack_readouts(circuit: Circuit, readouts: Floats) -> Floats:
    """(readouts, *circuit.readout_shape) in the layout of the READOUT instruction."""
    if readouts.shape[1:] != circuit.readout_shape:
        raise ValueError(f"The readout has shape {readouts.shape[1:]}; the network needs {circuit.readout_shape}.")
    shape = (*readouts.shape[:3], padded(circuit.features) + TILE)
    packed = aligned_zeros(int(np.prod(shape)), np.float64).reshape(shape)
    packed[..., : circuit.features] = readouts[..., 1:]
    packed[..., -TILE] = readouts[..., 0]
    return packed.reshape(len(readouts), -1)
