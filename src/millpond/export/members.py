"""Circuits and their readouts as the constant structures of `templates/network.c.in`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from millpond.arrays import Ints, Matrix
from millpond.export.literals import Tables, braces
from millpond.kernels.activations import CODES
from millpond.network import Activation, Block, Network

ACTIVATIONS = ", ".join(f"{name.upper()} = {code}" for name, code in CODES.items())


def _code(activation: Any) -> str:
    if callable(activation):
        name = getattr(activation, "__name__", getattr(activation, "name", activation))
        raise ValueError(
            f"The model cannot be exported: its activation {name!r} is a Python function. "
            f"Use one of the named activations: {', '.join(CODES)}."
        )
    return str(activation).upper()


def _activation(tables: Tables, activation: Activation) -> str:
    if isinstance(activation, np.ndarray):
        return braces(tables.array("codes", activation, "uint8_t"), 0)
    return braces("NULL", _code(activation))


def _matrix(tables: Tables, matrix: Matrix, sources: Ints) -> str:
    """`sources` are the signals that the columns read."""
    rows = sparse.csr_array(matrix)
    if 4 * rows.nnz > 3 * np.prod(rows.shape) and (np.diff(sources) == 1).all():
        return braces(tables.array("dense", rows.toarray()), "NULL", "NULL", sources[0], len(sources))
    columns, starts = (
        tables.array("columns", sources[rows.indices], "Place"),
        tables.array("starts", rows.indptr, "int32_t"),
    )
    return braces(tables.array("values", rows.data), columns, starts, 0, 0)


def _block(tables: Tables, block: Block, offset: int) -> str:
    return braces(
        block.units,
        _matrix(tables, block.drive, block.sources),
        _matrix(tables, block.recurrent, offset + np.arange(block.units)),
        tables.array("bias", block.bias),
        tables.array("leak", block.leak),
        *(_activation(tables, each) for each in (block.activation, block.input_activation, block.state_activation)),
    )


def _network(tables: Tables, network: Network) -> str:
    blocks = [_block(tables, *pair) for pair in zip(network.blocks, network.offsets, strict=False)]
    return braces(
        tables.structures("Block", blocks),
        tables.array("shown", network.shown, "Place"),
        tables.array("products", network.products, "Place"),
        *map(len, (network.blocks, network.shown, network.products)),
    )


def _member(tables: Tables, member: Any) -> str:
    circuit, wiring, starter = member.circuit, member.circuit.wiring, getattr(member, "starter", None)
    return braces(
        tables.structures("Network", [_network(tables, network) for network in circuit.networks]),
        *(len(circuit.networks), wiring.lanes, len(wiring.roles), circuit.units, circuit.features),
        *(wiring.n_given, wiring.outputs.shape[1], int(wiring.feeds_back)),
        *(tables.array("wiring", each, "int32_t") for each in (wiring.columns, wiring.outputs, wiring.bases)),
        tables.array("shift", circuit.shift),
        tables.array("scale", circuit.scale),
        tables.array("readout", member.weights),
        *(("NULL", 0) if starter is None else (tables.array("starter", starter), member.starter_steps)),
        _code(circuit.output_activation),
    )


def define_members(tables: Tables, members: Sequence[Any]) -> None:
    """Define `members` and N_MEMBERS, from `Trained` networks or a classifier's readouts."""
    tables.define("static const Member members[]", [_member(tables, member) for member in members])
    tables.constants(N_MEMBERS=len(members))
