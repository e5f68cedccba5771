"""Sharing the lanes of one run among threads. In closed loop they meet after each step, to exchange their halos."""

import threading
import weakref
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.engine.assembler import program_for
from millpond.engine.runner import Runner
from millpond.engine.sweep import COST_PER_THREAD
from millpond.network import Circuit
from millpond.runtime.progress import ignore
from millpond.runtime.threads import in_threads

COST_PER_MEETING = 1_200_000  # Multiplications in a thread's step below which waiting costs more than it saves.
_parts: "weakref.WeakKeyDictionary[Circuit, dict[tuple[int, int], Circuit]]" = weakref.WeakKeyDictionary()


def threads_for_lanes(circuit: Circuit, steps: int, jobs: int, *, closed: bool) -> int:
    program = program_for(circuit)
    worthwhile = program.step_cost // COST_PER_MEETING if closed else steps * program.step_cost // COST_PER_THREAD
    return 1 if program.calls else max(1, min(jobs, circuit.wiring.lanes // 2, worthwhile))


def _part(circuit: Circuit, first: int, stop: int) -> Circuit:
    """Some of the lanes, kept so that their program is assembled once."""
    parts, wiring = _parts.setdefault(circuit, {}), circuit.wiring
    if (first, stop) not in parts:
        parts[first, stop] = replace(
            circuit,
            networks=circuit.networks if len(circuit.networks) == 1 else circuit.networks[first:stop],
            wiring=replace(wiring, columns=wiring.columns[first:stop], outputs=wiring.outputs[first:stop]),
        )
    return parts[first, stop]


def run_by_lanes(
    circuit: Circuit,
    runs: Ints,
    states: Floats,
    rows: tuple[Floats, Floats],
    readouts: Floats | None,
    threads: int,
    on_steps: Callable[[float], None],
) -> Floats:
    """`Runner.run` on `rows` (given, fed). With packed `readouts` the loop is closed through `fed`."""
    meeting, networks = threading.Barrier(threads), len(circuit.networks)

    def work(span: tuple[int, int]) -> Floats:
        runner, own_states = Runner(_part(circuit, *span)), states[:, slice(*span)]
        count = on_steps if span[0] == 0 else ignore
        if readouts is None:
            return runner.run(runs, own_states, *rows, on_steps=count)

        def meet(steps: float) -> None:
            count(steps)
            meeting.wait()

        own = readouts.reshape(len(readouts), networks, -1)[:, slice(*span) if networks > 1 else slice(1)]
        own = np.ascontiguousarray(own).reshape(len(readouts), -1)
        return runner.run(runs, own_states, *rows, readouts=own, out=rows[1], on_steps=meet, steps_at_once=1)

    spans = list(pairwise(circuit.wiring.lanes * part // threads for part in range(threads + 1)))
    try:
        return np.concatenate(in_threads(work, spans, threads), axis=1)
    finally:
        meeting.abort()  # After an error or Ctrl-C, no thread is left waiting.
