"""What the rest of the project asks of the engine. States are (runs, lanes, units)."""

from typing import Any

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.engine import dense
from millpond.engine.assembler import program_for
from millpond.engine.lanes import run_by_lanes, threads_for_lanes
from millpond.engine.program import Products, pack_readouts
from millpond.engine.record import Record
from millpond.engine.runner import Runner, plan
from millpond.engine.spreading import is_for_cluster, sweep_on_cluster
from millpond.engine.sweep import COST_PER_THREAD, Share, agree, sweep
from millpond.kernels.loop import STEPS
from millpond.network import Circuit, is_identity
from millpond.runtime import progress
from millpond.runtime.memory import require_memory
from millpond.runtime.threads import blas_threads, in_threads

_BLOCK_VALUES = 2**18
_OUTPUTS_WORTH_A_GEMM = 12


def block_rows(circuit: Circuit) -> int:
    """How many steps' features make a block that stays in the processor's cache."""
    return max(1, _BLOCK_VALUES // (circuit.wiring.lanes * circuit.features))


def features(
    circuit: Circuit, record: Record, jobs: int = 1, *, initial: Floats | None = None, final: Floats | None = None
) -> Floats:
    """Every row's features, (lanes, rows, features). Use `sweep` to see them a block at a time."""
    shape = (circuit.wiring.lanes, len(record), circuit.features)
    require_memory(
        8.0 * np.prod(shape, dtype=float), f"Holding {shape[1]:,} rows of states", "Pass fewer rows at a time."
    )
    result = np.empty(shape)

    def work(share: Share) -> None:
        share.advance(share.start, share.stop, into=result, at=share.start)

    sweep(circuit, record, work, jobs, initial=initial, final=final)
    return result


def last_states(circuit: Circuit, record: Record, jobs: int = 1, *, initial: Floats | None = None) -> Floats:
    """The state after each sequence of the record."""
    final = circuit.rest(len(record.lengths)) if initial is None else initial.copy()
    if not record.is_stored and circuit.wiring.lanes > 1:  # A history is too short to be cut in time.
        starts = record.bounds[:-1]
        return _run_all(circuit, plan(record.lengths, starts, starts), final, record.given, record.fed, jobs)
    if record.is_stored and is_for_cluster(circuit, record):
        list(sweep_on_cluster(circuit, record, lambda *_: Share.run_through, initial=initial, final=final))
    else:
        sweep(circuit, record, Share.run_through, jobs, initial=initial, final=final)
    return final


def open_loop(
    circuit: Circuit,
    readouts: Floats,
    record: Record,
    jobs: int = 1,
    *,
    initial: Floats | None = None,
    final: Floats | None = None,
) -> Floats:
    """The outputs (readouts, rows, outputs) of several readouts, with the record's true values fed back."""
    wiring = circuit.wiring
    require_memory(8.0 * len(readouts) * len(record) * wiring.n_outputs, "The prediction", "Pass fewer rows at a time.")
    out = np.zeros((len(readouts), len(record), wiring.n_outputs))
    plain = is_identity(circuit.output_activation) and np.array_equal(wiring.outputs, [np.arange(wiring.n_outputs)])
    if plain and len(readouts) * wiring.n_outputs >= _OUTPUTS_WORTH_A_GEMM:
        weights = readouts.reshape(-1, 1 + circuit.features).T

        def multiply(share: Share) -> None:
            block = np.ones((1, min(dense.ROWS_AHEAD, block_rows(circuit), len(record)), len(weights)))
            for start, stop in share.blocks(block.shape[1]):
                share.advance(start, stop, into=block, column=1)
                product = block[0, : stop - start] @ weights
                out[:, start:stop] = product.reshape(stop - start, len(out), -1).swapaxes(0, 1)
                if len(increments := wiring.increments):
                    out[:, start:stop, increments] += share.inputs(start, stop)[1][:, wiring.bases[increments]]

        with blas_threads(1), np.errstate(all="ignore"):
            sweep(circuit, record, multiply, jobs, initial=initial, final=final)
        return out
    for packed, rows in zip(pack_readouts(circuit, readouts)[:, None], out, strict=True):

        def emit(share: Share, packed: Floats = packed, rows: Floats = rows) -> None:
            share.advance(share.start, share.stop, readouts=packed, into=rows, at=share.start)

        sweep(circuit, record, emit, jobs, initial=initial, final=final)
    return out


def _run_all(
    circuit: Circuit, runs: Ints, states: Floats, given: Floats, fed: Floats, jobs: int, readouts: Floats | None = None
) -> Floats:
    """`Runner.run` on all cores, by runs, by lanes or by the BLAS. With `readouts` the loop is closed through `fed`."""
    program, steps = program_for(circuit), int(runs[:, STEPS].sum())
    packed = None if readouts is None else pack_readouts(circuit, readouts)
    outputs: dict[str, Any] = {} if packed is None else {"readouts": packed, "out": fed}
    threads = 1 if program.calls else max(1, min(jobs, len(runs), steps * program.step_cost // COST_PER_THREAD))
    with progress.stage("Running", steps) as advance:
        if (by_lanes := threads_for_lanes(circuit, steps, jobs, closed=packed is not None)) > threads:
            return run_by_lanes(circuit, runs, states, (given, fed), packed, by_lanes, advance)
        if threads == 1 and jobs > 1 and dense.needs_all_cores(circuit):
            with blas_threads(jobs):
                return Runner(circuit, Products.ALL_CORES).run(runs, states, given, fed, on_steps=advance, **outputs)

        def work(part: slice) -> Floats:
            return Runner(circuit).run(runs[part], states[part], given, fed, on_steps=advance, **outputs)

        parts = [slice(len(runs) * i // threads, len(runs) * (i + 1) // threads) for i in range(threads)]
        return np.concatenate(in_threads(work, parts, threads))


def warm(circuit: Circuit, record: Record, starts: Ints, stops: Ints, jobs: int = 1) -> Floats:
    """The states after running each stretch of rows from zero."""
    if record.is_stored:
        return last_states(circuit, record.excerpt(starts, stops), jobs)
    return _run_all(
        circuit, plan(stops - starts, starts, starts), circuit.rest(len(starts)), record.given, record.fed, jobs
    )


def closed_loop(
    circuit: Circuit,
    readouts: Floats,
    states: Floats,
    tape: Floats,
    given: Floats,
    given_rows: Ints,
    jobs: int = 1,
    *,
    steps: Ints | None = None,
    which: Ints | int = 0,
) -> Floats:
    """Fill `tape` (runs, 1 + steps, outputs) from its first rows, feeding each row back; return the last states.

    Run i uses readouts[which[i]] and reads `given` from given_rows[i] on. A column that no lane writes keeps what
    the tape holds, which is how one patch runs between true neighbours.
    """
    first = np.arange(len(tape)) * tape.shape[1]
    runs = plan(tape.shape[1] - 1 if steps is None else steps, given_rows, first, first + 1, readout=which)
    rows = tape.reshape(-1, tape.shape[2], copy=False)
    return _run_all(circuit, runs, states, given, rows, jobs, readouts)


def forgetting_steps(circuit: Circuit, record: Record, limit: int) -> int:
    """After how many rows two different starting states agree to rounding; `limit` if it takes longer."""
    start = int(record.bounds[np.argmax(record.lengths)])
    limit = min(limit, int(record.lengths.max()))
    runner, states, done = Runner(circuit), circuit.rest(2), 0
    states[1] = np.random.default_rng(0).uniform(-1, 1, states.shape[1:])
    while done < limit and not agree(states[0], states[1]):
        steps = min(max(2 if done < 10 else 10, done // 50 * 10), limit - done)
        rows = slice(start + done, start + done + steps)
        states = runner.run(plan([steps, steps]), states, record.given[rows], record.fed[rows])
        done += steps
    return done


def simulate(
    circuit: Circuit,
    readouts: Floats,
    record: Record,
    jobs: int = 1,
    *,
    initial: Floats | None = None,
    last: Floats | None = None,
    final: Floats | None = None,
) -> Floats:
    """The outputs (readouts, rows, outputs) from the given columns alone: any feedback is the circuit's own.

    `last` is the output before each sequence; it defaults to the value that is normalised to zero.
    """
    if not circuit.wiring.feeds_back:
        return open_loop(circuit, readouts, record, jobs, initial=initial, final=final)
    count, sequences, starts = len(readouts), len(record.lengths), record.bounds[:-1]
    leads = starts + np.arange(sequences)  # Each sequence's outputs follow one row with the output before it.
    tape = np.zeros((count, len(record) + sequences, circuit.wiring.n_outputs))
    tape[:, leads] = circuit.shift[circuit.wiring.n_given :] if last is None else last
    which = np.repeat(np.arange(count), sequences)
    first = which * tape.shape[1] + np.tile(leads, count)
    runs = plan(np.tile(record.lengths, count), np.tile(starts, count), first, first + 1, readout=which)
    states = circuit.rest(len(runs)) if initial is None else np.tile(initial, (count, 1, 1))
    rows = tape.reshape(-1, tape.shape[2])
    states = _run_all(circuit, runs, states, record.given, rows, jobs, readouts)
    if final is not None:
        final[:] = states[-sequences:]
    return np.delete(tape, leads, axis=1)
