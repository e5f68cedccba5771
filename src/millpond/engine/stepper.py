"""Circuits that keep their state between calls, with everything for the next step laid out in advance."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np

from millpond.arrays import Floats, Ints
from millpond.engine.program import aligned_zeros, pack_readouts
from millpond.engine.runner import Runner, plan
from millpond.errors import DivergenceError
from millpond.kernels import stepping
from millpond.kernels.addresses import address_table, entry_point
from millpond.kernels.loop import FINISHED
from millpond.kernels.objects import ANY_OBJECT, known_addresses
from millpond.kernels.stepping import COLD, COPIES, DIVERGED, MEMBER, OWN, SAMPLE, SHARED, STEPS, TENTATIVE
from millpond.network import Circuit
from millpond.runtime.forks import cached_property
from millpond.runtime.progress import checkpoint

_COST_PER_CALL = 200_000_000
_FINITE = np.finfo(float).max


class Stepper:
    """An ensemble's running state, for one thread at a time.

    Value i of a sample goes to columns[i] of [given | fed], or nowhere. If any is among the fed columns, the members
    are fed the sample; otherwise each is fed its own latest output. The last fed columns are the changes of those at
    `levels`, and are not part of a result. `readouts` holds each member's readout and then its starter, if it has
    one; `bounds` holds the lowest and highest sound outputs, if not any finite ones. While `cold` counts down, a
    result that leaps by more than its range in `usual`, (middles, ranges), gives way to the sample.
    """

    def __init__(
        self,
        circuits: Sequence[Circuit],
        readouts: Sequence[Floats],
        columns: Ints,
        *,
        levels: Sequence[int] | Ints = (),
        starter_steps: Sequence[int] | None = None,
        bounds: Sequence[Floats | None] | None = None,
        usual: Floats | None = None,
    ) -> None:
        wiring, dtype, count = circuits[0].wiring, circuits[0].dtype, len(circuits)
        n_given, outputs = wiring.n_given, wiring.n_outputs
        self.width, self.runners = outputs - len(levels), [Runner(circuit) for circuit in circuits]
        self.readouts = [pack_readouts(*pair) for pair in zip(circuits, readouts, strict=True)]
        columns, levels = np.array(columns, np.int64), np.array(levels, np.int64)
        starters = np.array(starter_steps or [0] * count, np.int64)
        if not (
            all(
                (each.wiring.n_given, each.wiring.n_outputs, each.dtype) == (n_given, outputs, dtype)
                for each in circuits
            )
            and all(len(packed) > bool(steps) for packed, steps in zip(self.readouts, starters, strict=True))
            and np.isin(columns, range(-1, n_given + outputs)).all()
            and np.isin(levels, range(self.width)).all()
            and self.width > 0
            and (usual is None or (np.shape(usual) == (2, self.width) and len(columns) >= self.width))
        ):
            raise ValueError("The networks do not fit each other, or the samples.")
        self.row, self.previous = np.zeros(n_given + outputs), np.zeros(outputs)
        self.latest, out = np.zeros((count, outputs)), np.zeros((count, outputs))
        limits = np.tile([-_FINITE, _FINITE], (count, outputs, 1))
        for limit, own in zip(limits, bounds or (), strict=False):
            limit[:] = limit if own is None else own.T

        programs = [runner.program for runner in self.runners]
        starts = np.cumsum([0, *(len(program.state_layout) for program in programs)])
        firsts = np.cumsum([0, *(program.state_addresses.size for program in programs)])
        self._addresses = np.concatenate([each.state_addresses.ravel() + starts[i] for i, each in enumerate(programs)])
        self._layout = np.concatenate([each.state_layout + firsts[i] for i, each in enumerate(programs)])
        self._states, self._trial = aligned_zeros(starts[-1], dtype), aligned_zeros(starts[-1], dtype)
        self._counters, self._cursor, self.result = np.zeros(6, np.int64), np.zeros(3, np.int64), np.zeros(self.width)
        self._samples_per_call = 1 + _COST_PER_CALL // sum(program.step_cost for program in programs)

        taught = bool((columns >= n_given).any())
        self._shared = (
            *(self._counters, np.array(known_addresses()), self.result, self._cursor, columns, levels, starters),
            np.zeros(0) if usual is None else np.array(usual, float).ravel(),
            *(limits.ravel(), self.row, out.ravel(), self.latest.ravel(), self.previous, self._trial, self._states),
        )
        self._own = [
            (
                *(each.ops, each.indices, each.weights, each.affine, self.readouts[i], runner.memory, runner.features),
                *(plan(1, out=0), self._trial[None, starts[i] : starts[i + 1]], self.row[None, :n_given]),
                *(self.row[None, n_given:] if taught else self.latest[i, None], out[i, None], np.zeros((0, 0, 0))),
            )
            for i, (runner, each) in enumerate(zip(self.runners, programs, strict=True))
        ]
        self.table = address_table(sum(self._own, self._shared), SHARED + OWN * count, dtype)

    def sample_kernel(self, *, copies: bool = False, tentative: bool = False) -> Callable[[Floats, Any], Any]:
        """`feed_sample`, to be called with `table`. Any status but FINISHED that it returns must go to `finish`.

        A `tentative` step must be committed by another kernel, or be taken back with `rewind`.
        """
        self._counters[COPIES], self._counters[TENTATIVE] = copies, tentative
        return entry_point(stepping.feed_sample, self.table.dtype.name, ANY_OBJECT)

    @cached_property
    def _block_kernel(self) -> Callable[[Floats, Any, Floats], int]:
        return entry_point(stepping.feed_block, self.table.dtype.name, ANY_OBJECT, numba.float64[::1])

    def feed(self, samples: Floats | None, results: Floats) -> bool:
        """Step through flat samples into flat, contiguous results of float64; false if a sample is refused."""
        status = self._block_kernel(self.table, samples, results)
        return status == FINISHED or self.finish(status, samples, results)

    def __reduce__(self) -> Any:
        raise TypeError("A Stepper holds addresses, so it cannot be copied.")

    @property
    def units(self) -> Floats:
        """The states of all members and lanes, end to end."""
        return self._states[self._addresses]

    @units.setter
    def units(self, values: Floats) -> None:
        self._states[:] = self._trial[:] = values[self._layout]

    @property
    def steps(self) -> int:
        return int(self._counters[STEPS])

    @steps.setter
    def steps(self, count: int) -> None:
        self._counters[STEPS] = count

    @property
    def cold(self) -> int:
        return int(self._counters[COLD])

    @cold.setter
    def cold(self, count: int) -> None:
        self._counters[COLD] = count

    def rewind(self) -> None:
        """Forget a step that was begun and not committed."""
        self._counters[SAMPLE] = self._counters[MEMBER] = self._cursor[2] = 0
        self._trial[:] = self._states

    def finish(self, status: int, samples: Any, results: Floats) -> bool:
        """Follow up on a kernel's status; false if it refused a sample.

        Whatever stops a step, the state is left as it was before that step.
        """
        try:
            while status >= 0:
                runner = self.runners[self._counters[MEMBER]]
                runner.call(runner.program.calls[status])
                status = self._block_kernel(self.table, samples, results)
        finally:
            if status != FINISHED:
                self.rewind()
        if status == DIVERGED:
            raise DivergenceError(
                f"The output diverged at step {self.steps}. Check the scale of the samples, raise the ridge, add "
                "training noise, or lower the spectral radius."
            )
        return status == FINISHED

    def run(self, samples: Floats, results: Floats) -> None:
        """Fill a row of `results` for each of `samples`. Both are contiguous float64, and they may overlap."""
        for start in range(0, len(samples), self._samples_per_call):
            checkpoint()
            flat = [rows[start : start + self._samples_per_call].reshape(-1, copy=False) for rows in (samples, results)]
            assert flat[0].dtype == flat[1].dtype == np.float64
            if not self.feed(*flat):
                raise DivergenceError(f"The input at step {self.steps} is beyond the range of usable numbers.")
