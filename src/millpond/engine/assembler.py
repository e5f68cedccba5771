"""Translating a circuit into the instructions and pools of `kernels.loop`."""

import weakref
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from millpond.arrays import Floats, Ints, Matrix
from millpond.engine import dense
from millpond.engine.program import Call, Products, Program, aligned_zeros
from millpond.engine.terms import Terms, padded
from millpond.kernels import loop
from millpond.kernels.activations import CODES
from millpond.kernels.loop import MIXED, NONE, OPERANDS
from millpond.kernels.tiles import TILE
from millpond.network import NOWHERE, Activation, Block, Circuit, Network, is_identity

_LANES_TOGETHER = 4  # More would push a tile's weights out of the first-level cache.
_Op = tuple[int, ...]
_programs: "weakref.WeakKeyDictionary[Circuit, dict[Products, Program]]" = weakref.WeakKeyDictionary()


def program_for(circuit: Circuit, products: Products = Products.KERNEL) -> Program:
    """The circuit's program, which lives exactly as long as the circuit."""
    programs = _programs.setdefault(circuit, {})
    if products not in programs:
        programs[products] = _Assembler(circuit, products).assemble(_LANES_TOGETHER)
    return programs[products]


def lane_by_lane(circuit: Circuit) -> Program:
    """A program in which each lane has instructions of its own, one lane after another."""
    return _Assembler(circuit, Products.KERNEL).assemble(1)


class _InLane(int):
    """An operand that counts from the start of the lane's memory."""


class _InScratch(int):
    """An operand in the scratch, of which each of the lanes that are updated together has its own."""


class _Pool:
    def __init__(self) -> None:
        self.parts: list[Any] = []
        self.size = 0

    def add(self, *parts: Any) -> int:
        start = self.size
        self.parts += [np.ravel(part) for part in parts]
        self.size += sum(np.size(part) for part in parts)
        return start


def _stretches(products: Ints, shown: int) -> Ints:
    """Rows of (target, factor, source, count). Only products that are appended in order can be overshot."""
    appended = np.logical_and.accumulate(
        (products[:, 0] == shown + np.arange(len(products))) & (products[:, 2] < shown)
    )
    continues = (np.diff(products, axis=0) == [1, 0, 1]).all(axis=1) & appended[1:]
    firsts = np.flatnonzero(np.append(True, ~continues))
    return np.column_stack([products[firsts], np.diff(firsts, append=len(products))])


class _Assembler:
    """A lane's memory holds its inputs, a one for the bias, and each block's state followed by a spare tile."""

    def __init__(self, circuit: Circuit, products: Products) -> None:
        self.circuit, self.products, self.given_size = circuit, products, circuit.wiring.n_given
        network = circuit.networks[0]
        self.sizes = [block.units for block in network.blocks]
        starts = np.cumsum([padded(network.inputs + 1)] + [padded(size) + TILE for size in self.sizes]).tolist()
        self.block_starts, self.lane_size = starts[:-1], starts[-1]
        self.state_addresses = [start + np.arange(size) for start, size in zip(starts, self.sizes, strict=False)]
        self.signal_addresses = np.concatenate([np.arange(network.inputs), *self.state_addresses])
        self.spare = self.lane_size * circuit.wiring.lanes
        self.scratch, self.scratch_size = _InScratch(self.spare + TILE), padded(max(self.sizes)) + TILE
        self.output_start = padded(circuit.features) + 2 * TILE
        self.indices, self.weights, self.affine = _Pool(), _Pool(), _Pool()
        self.calls: list[Call] = []
        self.ops: list[_Op] = []

    def assemble(self, together: int) -> Program:
        """Up to `together` lanes that share a network are updated by one instruction."""
        circuit, lanes = self.circuit, self.circuit.wiring.lanes
        bodies = [self._network(network) for network in circuit.networks]
        together = min(together, lanes) if len(bodies) == 1 and not self.calls else 1
        rows, first = [], 0
        while first < lanes:
            count = max(1, min(together, lanes - first) // 2 * 2)
            rows += self._lanes(range(first, first + count), first % len(bodies), *bodies[first % len(bodies)])
            first += count
        weights = aligned_zeros(self.weights.size, circuit.dtype)
        np.concatenate(self.weights.parts, out=weights)
        layout = np.zeros(self.lane_size, np.intp)
        for start, size, first in zip(self.block_starts, self.sizes, np.cumsum([0, *self.sizes]), strict=False):
            layout[start : start + size + TILE] = first + np.arange(size + TILE) % size
        lane_numbers = np.arange(lanes)[:, None]
        return Program(
            ops=np.array(rows, np.int64),
            indices=np.concatenate(self.indices.parts).astype(np.int32),
            weights=weights,
            affine=np.concatenate(self.affine.parts),
            calls=tuple(self.calls),
            given_size=self.given_size,
            memory_size=self.scratch + together * self.scratch_size,
            feature_size=self.output_start + padded(circuit.readout_shape[1]),
            state_addresses=np.concatenate(self.state_addresses) + lane_numbers * self.lane_size,
            state_layout=(layout + lane_numbers * circuit.units).ravel(),
            step_cost=lanes * (len(weights) // len(bodies) + circuit.features * (8 + circuit.readout_shape[1])),
        )

    def _lanes(self, lanes: range, group: int, updates: list[_Op], shows: list[_Op]) -> list[list[int]]:
        """One step of some neighbouring lanes."""
        placed = [(self._read(lane), lane) for lane in lanes]
        for op in updates:
            if op[0] == loop.UPDATE and len(lanes) > 1:
                placed.append(((*op, len(lanes), self.lane_size, self.scratch_size), lanes[0]))
            else:
                placed += [(op, lane) for lane in lanes]
        placed += [(op, lane) for lane in lanes for op in (*shows, *self._emit(lane, group))]
        rows = []
        for op, lane in placed:
            offsets = {_InLane: lane * self.lane_size, _InScratch: (lane - lanes[0]) * self.scratch_size}
            rows.append([value + offsets.get(type(value), 0) for value in op] + [0] * (OPERANDS - len(op)))
        return rows

    def _read(self, lane: int) -> _Op:
        columns = self.circuit.wiring.columns[lane]
        wired = columns != NOWHERE
        # The last input reads nothing and is shifted to one: the bias is its weight.
        affine = np.array([[0.0, 0.0]] * len(columns) + [[-1.0, 1.0]])
        affine[:-1][wired] = np.column_stack(
            [self.circuit.shift[columns[wired]], 1 / self.circuit.scale[columns[wired]]]
        )
        columns = columns + (columns >= self.circuit.wiring.n_given) * (self.given_size - self.circuit.wiring.n_given)
        return (loop.READ, _InLane(0), len(columns) + 1, self.indices.add(columns, NONE), self.affine.add(affine))

    def _emit(self, lane: int, group: int) -> list[_Op]:
        circuit, start = self.circuit, self.output_start
        outputs, activation = circuit.wiring.outputs[lane], circuit.output_activation
        first_weight = group * len(outputs) * (padded(circuit.features) + TILE)
        code = CODES["identity" if callable(activation) else activation]
        readout: _Op = (loop.READOUT, start, len(outputs), circuit.features, first_weight, code)
        if self.products is Products.ALL_CORES and dense.has_large_readout(circuit):
            shape, stride = (len(outputs), circuit.features), padded(circuit.features) + TILE
            readout += (*self._gemv("float64", shape, stride), self.affine.add([1.0, 1.0]))
        ops = [(loop.RECORD, lane, circuit.features), readout]
        if callable(activation):
            ops.append(self._call(Call(activation, slice(start, start + len(outputs)), on_output=True)))
        pairs = self.indices.add(np.column_stack([outputs, circuit.wiring.bases[outputs]]))
        return [*ops, (loop.WRITE, start, len(outputs), pairs)]

    def _gemv(self, dtype: str, shape: tuple[int, int], stride: int) -> tuple[int, int]:
        """The routine's address, and its integer arguments for a matrix with contiguous rows."""
        address = get_cython_function_address("scipy.linalg.cython_blas", "dgemv" if dtype == "float64" else "sgemv")
        return address, self.indices.add([int.from_bytes(b"TTTT"), shape[1], shape[0], stride, 1])

    def _call(self, call: Call) -> _Op:
        self.calls.append(call)
        return loop.CALL, len(self.calls) - 1, call.on_output

    def _network(self, network: Network) -> tuple[list[_Op], list[_Op]]:
        """The instructions that update the states, and those that make features of them."""
        self.ops = []
        for index, block in enumerate(network.blocks):
            self._block(network, index, block)
        updates, self.ops = self.ops, []
        self._show(network)
        if len(network.products):
            stretches = _stretches(network.products, len(network.shown))
            self.ops.append((loop.MULTIPLY, len(stretches), self.indices.add(stretches)))
        return updates, self.ops

    def _block(self, network: Network, index: int, block: Block) -> None:
        terms, start, state = Terms(block.units), NONE, _InLane(self.block_starts[index])
        addresses = self.signal_addresses[block.sources]
        if self.products is Products.AHEAD and dense.is_projected(self.circuit, block):
            self.ops.append((loop.TAKE, self.scratch, block.units, self.given_size))
            start, self.given_size = self.scratch, self.given_size + padded(block.units)
        else:
            start = self._add(terms, start, block.drive, addresses)
        if not is_identity(block.input_activation):
            self._activate(terms, start, block.input_activation)
            terms, start = Terms(block.units), self.scratch
        terms.add(block.bias[:, None], np.array([network.inputs]), wraps=False)
        start = self._add(terms, start, block.recurrent, self.state_addresses[index])
        self._activate(terms, start, block.activation, None if (block.leak == 1).all() else block.leak, state)
        self.ops.append((loop.COMMIT, state, block.units, self.scratch))

    def _add(self, terms: Terms, start: int, matrix: Matrix, addresses: Ints) -> int:
        """Add a product to the terms, or else to the scratch, and return where the sum now starts from."""
        if not (self.products is Products.ALL_CORES and dense.is_for_all_cores(matrix, addresses)):
            terms.add(matrix, addresses, wraps=any(np.array_equal(addresses, own) for own in self.state_addresses))
            return start
        factors = self.weights.add(np.pad([1.0, float(start != NONE)], (0, TILE - 2)))
        rows = self.weights.add(np.pad(matrix, ((0, 0), (0, padded(len(addresses)) - len(addresses)))))
        routine = self._gemv(self.circuit.dtype, matrix.shape, padded(len(addresses)))
        self.ops.append((loop.PRODUCT, self.scratch, 0, _InLane(addresses[0]), factors, rows, *routine))
        return self.scratch

    def _show(self, network: Network) -> None:
        """Copy each run of neighbouring features, in rising order since a copy may overshoot."""
        owners = np.searchsorted(network.offsets, network.shown, side="right") - 1
        breaks = np.flatnonzero((np.diff(network.shown) != 1) | (np.diff(owners) != 0)) + 1
        for first, stop in zip([0, *breaks], [*breaks, len(owners)], strict=True):
            owner, source = owners[first], int(self.signal_addresses[network.shown[first]])
            if owner < 0 or is_identity(network.blocks[owner].state_activation):
                self.ops.append((loop.SHOW, first, stop - first, _InLane(source)))
                continue
            block, state = network.blocks[owner], self.block_starts[owner]
            self._activate(Terms(block.units), _InLane(state), block.state_activation)
            self.ops.append((loop.SHOW, first, stop - first, _InScratch(self.scratch + source - state)))

    def _activate(
        self, terms: Terms, start: int, activation: Activation, leak: Floats | None = None, state: int = NONE
    ) -> None:
        """Leave f(start + terms), mixed with the old state by `leak`, in the scratch."""
        if terms.scattered or callable(activation):
            self._update(terms, start, "identity", None, NONE)
            if terms.scattered:
                indices, weights = terms.gather_pools()
                pools = self.indices.add(indices), self.weights.add(weights)
                self.ops.append(
                    (loop.GATHER, self.scratch, padded(terms.units) // TILE, _InLane(0), *pools, self.spare)
                )
            terms, start = Terms(terms.units), self.scratch
        if callable(activation):
            self.ops.append(self._call(Call(activation, slice(start, start + terms.units), on_output=False)))
            activation = "identity"
        self._update(terms, start, activation, leak, state)

    def _update(self, terms: Terms, start: int, activation: str | Ints, leak: Floats | None, state: int) -> None:
        units, size = terms.units, padded(terms.units)
        codes = np.full(units, CODES[activation]) if isinstance(activation, str) else activation
        by_tile = codes[np.minimum(np.arange(size), units - 1)].reshape(-1, TILE)
        mixed = (by_tile != by_tile[:, :1]).any(axis=1)
        lines = [*terms.column_weights, *terms.diagonal_weights, codes[None], *([] if leak is None else [leak[None]])]
        weights = np.zeros((sum(map(len, lines)), size))
        np.concatenate(lines, out=weights[:, :units])
        columns, diagonals = sum(map(len, terms.column_weights)), sum(map(len, terms.diagonal_weights))
        # Only a tile of mixed activations carries its line of codes.
        kept = np.ones((size // TILE, len(weights)), bool)
        kept[:, columns + diagonals] = mixed
        per_tile = np.vstack([*terms.diagonal_addresses, np.where(mixed, MIXED, by_tile[:, 0])])
        pools = (
            self.indices.add(*terms.column_addresses, per_tile.T),
            self.weights.add(weights.reshape(len(weights), -1, TILE).swapaxes(0, 1)[kept]),
        )
        old = NONE if leak is None else state
        self.ops.append((loop.UPDATE, self.scratch, units, _InLane(0), *pools, start, old, columns, diagonals))
