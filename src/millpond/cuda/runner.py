"""`engine.runner.Runner.run` on the GPU. The runner has checked every row.

One block of threads follows one lane, so a long open-loop run would leave the other multiprocessors idle. It is cut
into pieces that run side by side, and a piece is run again until it starts where the one before it ended. A reservoir
that forgets needs a few rounds. One that does not needs a round per piece, which takes as long as the uncut run.
"""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from millpond.arrays import Floats, Ints
from millpond.cuda.gpu import Gpu
from millpond.cuda.loop import APART, TOGETHER
from millpond.cuda.program import LaneProgram, lane_program
from millpond.engine.record import rows_of
from millpond.engine.sweep import SEAM_ROUNDINGS
from millpond.kernels.loop import FED_ROW, GIVEN_ROW, NONE, OUT_ROW, RECORD_ROW, STEPS
from millpond.network import Circuit
from millpond.runtime.progress import checkpoint, ignore

SHORTEST_PIECE = 128
COST_PER_LAUNCH = 500_000_000  # Multiplications on one multiprocessor between two looks at Ctrl-C.
_COST_OF_BARRIERS = 20_000  # Per step, in the same unit.
_loaded: "weakref.WeakKeyDictionary[Circuit, tuple[LaneProgram, list[Any]]]" = weakref.WeakKeyDictionary()


def _window(runs: Ints, columns: list[int]) -> slice:
    """The rows that these columns of `runs` touch. The columns are changed to count from the first of them."""
    firsts = runs[:, columns]
    used = firsts != NONE
    if not used.any():
        return slice(0)
    low, high = firsts[used].min(), (firsts + runs[:, STEPS, None])[used].max()
    runs[:, columns] = np.where(used, firsts - low, NONE)
    return slice(low, high)


def _pieces(runs: Ints, most: int) -> tuple[Ints, Ints]:
    """About `most` pieces of the runs, and the run that each belongs to."""
    steps = runs[:, STEPS]
    counts = np.maximum(np.minimum(steps // SHORTEST_PIECE, most * steps // max(steps.sum(), 1)), 1)
    owners, numbers = np.repeat(np.arange(len(runs)), counts), rows_of(np.zeros_like(counts), counts)
    starts, stops = (steps[owners] * each // counts[owners] for each in (numbers, numbers + 1))
    pieces, rows = runs[owners], [GIVEN_ROW, FED_ROW, OUT_ROW, RECORD_ROW]
    pieces[:, rows] += np.where(pieces[:, rows] == NONE, 0, starts[:, None])
    pieces[:, STEPS] = stops - starts
    return pieces, owners


@dataclass(frozen=True, eq=False)
class _Job:
    """A circuit with its data on the device."""

    gpu: Gpu
    circuit: Circuit
    data: tuple[Any, ...]  # Readouts, given, fed, out, record.
    record_column: int
    together: bool

    def advance(self, runs: Ints, states: Any, on_steps: Callable[[float], None] = ignore) -> Any:
        """The states after the runs."""
        gpu, circuit, wiring = self.gpu, self.circuit, self.circuit.wiring
        if circuit not in _loaded:
            own = lane_program(circuit)
            arrays = own.ops, own.lane_starts, own.indices, own.shared.weights, own.shared.affine
            _loaded[circuit] = own, [*map(gpu.put, (*arrays, own.state_layout, own.shared.state_addresses[0]))]
        program, (*pools, layout, addresses) = _loaded[circuit]
        readouts, record, feature_size = self.data[0], self.data[-1], program.shared.feature_size
        threads = gpu.threads(max(circuit.units, circuit.features))
        # A whole warp on an output at least, so that its weights are read contiguously.
        group_bits = max(threads // max(wiring.outputs.shape[1], 1), min(threads, 32)).bit_length() - 1
        layout_sizes = (wiring.lanes, program.memory_size, feature_size, readouts.shape[1], group_bits)
        sizes = tuple(
            map(int, (*layout_sizes, wiring.n_given, wiring.n_outputs, *record.shape[1:], self.record_column))
        )
        batch, ends = max(1, gpu.block_values // (wiring.lanes * (program.memory_size + feature_size))), []
        for start in range(0, len(runs), batch):
            own_runs, own_states = runs[start : start + batch], states[start : start + batch]
            memory = own_states.new_zeros((len(own_runs), wiring.lanes, program.memory_size))
            memory[..., : len(layout)] = own_states[..., layout]
            count, steps, resident = len(own_runs) * wiring.lanes, own_runs[:, STEPS], gpu.resident_blocks(threads)
            tasks = gpu.put(np.ascontiguousarray(own_runs)), memory, gpu.empty((count, feature_size))
            kernel, blocks = (TOGETHER, min(count, resident)) if self.together else (APART, count)
            cost = (program.shared.step_cost // wiring.lanes + _COST_OF_BARRIERS) * -(-count // gpu.multiprocessors)
            budget, longest = 1 + COST_PER_LAUNCH // cost, int(steps.max())
            for first in range(0, longest, budget):
                checkpoint()
                stop = min(first + budget, longest)
                gpu.launch(kernel, blocks, threads, (pools, self.data, tasks), sizes, count, first, stop)
                on_steps(int(np.clip(steps - first, 0, budget).sum()))
            ends.append(memory[..., addresses])
        return torch.cat(ends) if ends else states

    def advance_in_pieces(self, runs: Ints, states: Any, on_steps: Callable[[float], None]) -> Any:
        gpu = self.gpu
        pieces, owners = _pieces(runs, gpu.multiprocessors // self.circuit.wiring.lanes)
        if len(pieces) == len(runs):
            return self.advance(runs, states, on_steps)
        seams = gpu.put(1 + np.flatnonzero(owners[1:] == owners[:-1]))
        starts = states[gpu.put(owners)]
        ends = self.advance(pieces, starts)
        # Each round settles at least one more piece of every run, which also ends a run that has turned to NaN.
        for _ in range(np.bincount(owners).max() - 1):
            before, after = ends[seams - 1].flatten(1), starts[seams].flatten(1)
            allowed = SEAM_ROUNDINGS * torch.finfo(before.dtype).eps * before.abs().amax(dim=1).clamp(min=1)
            again = seams[~(((before - after).abs().amax(dim=1) <= allowed) & allowed.isfinite())]
            if not len(again):
                break
            starts[again] = ends[again - 1]
            ends[again] = self.advance(pieces[gpu.get(again)], starts[again])
        on_steps(int(runs[:, STEPS].sum()))
        return ends[gpu.put(np.cumsum(np.bincount(owners)) - 1)]


def run(
    gpu: Gpu,
    circuit: Circuit,
    runs: Ints,
    states: Floats,
    arrays: tuple[Floats, Floats, Floats, Floats],
    record: Any,
    record_column: int,
    on_steps: Callable[[float], None],
) -> Floats:
    """`arrays` are the readouts, `given`, `fed` and `out`. A `record` that is a tensor is filled in place."""
    (readouts, given, fed, out), runs, closed = arrays, runs.copy(), arrays[2] is arrays[3]
    if not closed and np.may_share_memory(fed, out):
        raise ValueError("On the GPU, a closed loop must give the same array as fed and as out.")
    written = _window(runs, [FED_ROW, OUT_ROW] if closed else [OUT_ROW])
    windows = (
        readouts,
        given[_window(runs, [GIVEN_ROW])],
        out[written],
        fed[:0] if closed else fed[_window(runs, [FED_ROW])],
    )
    own_readouts, own_given, own_out, own_fed = (gpu.put(np.ascontiguousarray(each, float)) for each in windows)
    own_record, own_column = record, record_column
    recorded: Ints = np.arange(0)
    if isinstance(record, np.ndarray):
        recording = runs[:, RECORD_ROW] != NONE
        firsts, steps = runs[recording, RECORD_ROW], runs[recording, STEPS]
        recorded, runs[recording, RECORD_ROW] = rows_of(firsts, firsts + steps), np.cumsum(steps) - steps
        own_record, own_column = gpu.empty((circuit.wiring.lanes, len(recorded), circuit.features)), 0
    data = own_readouts, own_given, own_out if closed else own_fed, own_out, own_record
    job = _Job(gpu, circuit, data, own_column, together=closed and circuit.wiring.lanes > 1)
    ends = (job.advance if closed else job.advance_in_pieces)(runs, gpu.put(states.astype(circuit.dtype)), on_steps)
    if own_out.numel():
        out[written] = gpu.get(own_out)
    if len(recorded):
        record[:, recorded, record_column : record_column + circuit.features] = gpu.get(own_record)
    return gpu.get(ends)
