"""The one place that calls the kernel, after checking that every row it will touch exists."""

from collections.abc import Callable
from typing import Any

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.engine.assembler import program_for
from millpond.engine.program import Call, Products, aligned_zeros
from millpond.kernels import loop
from millpond.kernels.loop import NONE
from millpond.network import Circuit
from millpond.runtime.device import current_device
from millpond.runtime.progress import checkpoint, ignore

_COST_PER_CALL = 200_000_000  # Multiplications between two looks at Ctrl-C: some tens of milliseconds.
_NO_ROWS = np.zeros((0, 0))
_NO_RECORD = np.zeros((0, 0, 0))


def plan(steps: Any, given: Any = 0, fed: Any = 0, out: Any = NONE, record: Any = NONE, readout: Any = 0) -> Ints:
    """A table of runs from each one's number of steps, its first row in each array, and its readout."""
    columns = (given, fed, out, record, steps, readout)
    runs = np.empty((np.broadcast(*columns).size, len(columns)), np.int64)
    for index, column in enumerate(columns):
        runs[:, index] = column
    return runs


def _read_only(rows: Floats) -> Floats:
    """Numba compiles apart for read-only arrays, so all inputs are made so."""
    view = np.require(rows, np.float64, ("C", "A")).view()
    view.flags.writeable = False
    return view


def applied(function: Callable[[Any], Any], values: Floats) -> Floats:
    """A Python activation on a vector."""
    try:
        result = function(values.copy())
    except (TypeError, ValueError):  # Such as `math.erf`, which takes one number at a time.
        result = [function(value) for value in values.tolist()]
    if np.shape(result) != values.shape:
        raise ValueError(
            f"The activation {function!r} turned shape {values.shape} into {np.shape(result)}; "
            "it must return one value for each that it is given."
        )
    return np.asarray(result)


class Runner:
    """A circuit with working memory of its own, for one thread at a time."""

    def __init__(self, circuit: Circuit, products: Products = Products.KERNEL) -> None:
        self.circuit, self.products = circuit, products if current_device() is None else Products.KERNEL
        self.program = program_for(circuit, self.products)
        self.memory = aligned_zeros(self.program.memory_size, circuit.dtype)
        self.features = aligned_zeros(self.program.feature_size, np.float64)

    def run(
        self,
        runs: Ints,
        states: Floats,
        given: Floats,
        fed: Floats,
        *,
        readouts: Floats = _NO_ROWS,
        out: Floats = _NO_ROWS,
        record: Floats = _NO_RECORD,
        record_column: int = 0,
        on_steps: Callable[[float], None] = ignore,
        steps_at_once: int = 0,
    ) -> Floats:
        """Carry out `runs` from `states` (runs, lanes, units) and return their last states.

        `readouts` come from `pack_readouts`. `record` is (lanes, rows, columns) and receives the features from
        `record_column` on. `on_steps` is called after every `steps_at_once`, by default some milliseconds' worth.
        """
        program = self.program
        self._check(runs, states, given, fed, readouts, out, record, record_column)
        if (device := current_device()) is not None:
            arrays = readouts, given, fed, out
            return device.run(self.circuit, runs, states, arrays, record, record_column, on_steps)
        packed = states.reshape(len(runs), program.state_addresses.size).take(program.state_layout, axis=1)
        packed = packed.astype(self.circuit.dtype, copy=False)
        cursor, budget = np.zeros(3, np.int64), steps_at_once or 1 + _COST_PER_CALL // program.step_cost
        arguments = (
            *(program.ops, program.indices, program.weights, program.affine, readouts, self.memory, self.features),
            *(runs, packed, _read_only(given), _read_only(fed), out, record, record_column, cursor, budget),
        )
        while (status := loop.advance(*arguments)) != loop.FINISHED:
            checkpoint()
            if status == loop.PAUSED:
                on_steps(budget)
            else:
                self.call(program.calls[status])
        return packed.take(program.state_addresses, axis=1)

    def call(self, call: Call) -> None:
        """Apply the Python function for which the kernel has paused."""
        values = (self.features if call.on_output else self.memory)[call.where]
        values[:] = applied(call.function, values)

    def _check(
        self,
        runs: Ints,
        states: Floats,
        given: Floats,
        fed: Floats,
        readouts: Floats,
        out: Floats,
        record: Floats,
        column: int,
    ) -> None:
        circuit, wiring = self.circuit, self.circuit.wiring
        if states.shape != (len(runs), wiring.lanes, circuit.units):
            raise ValueError(f"The states have shape {states.shape}, not {(len(runs), wiring.lanes, circuit.units)}.")
        first = runs.min(axis=0, initial=0).tolist()
        highest = runs.max(axis=0, initial=NONE).tolist()
        stops = np.where(runs == NONE, 0, runs + runs[:, loop.STEPS, None]).max(axis=0, initial=0).tolist()
        sound = first[loop.GIVEN_ROW] == first[loop.FED_ROW] == first[loop.STEPS] == first[loop.READOUT_INDEX] == 0
        sound &= min(first) >= NONE and given.shape[1] == self.program.given_size
        sound &= given.shape[1] == 0 or stops[loop.GIVEN_ROW] <= len(given)
        if wiring.feeds_back:
            sound &= fed.shape[1] == wiring.n_outputs and stops[loop.FED_ROW] <= len(fed)
        if highest[loop.OUT_ROW] != NONE:
            sound &= out.shape[1] == wiring.n_outputs and stops[loop.OUT_ROW] <= len(out) and out.flags.c_contiguous
            sound &= highest[loop.READOUT_INDEX] < len(readouts)
        if highest[loop.RECORD_ROW] != NONE:
            sound &= len(record) == wiring.lanes and stops[loop.RECORD_ROW] <= record.shape[1]
            sound &= 0 <= column <= record.shape[2] - circuit.features
            sound &= not isinstance(record, np.ndarray) or record.flags.c_contiguous  # It may be on the GPU.
        if not sound:
            raise ValueError("The rows and columns given do not fit the network.")
