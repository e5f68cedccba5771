"""A fitted forecaster's networks, and running them on from a history."""

import warnings
from dataclasses import dataclass

import numpy as np

from millpond.arrays import Flags, Floats
from millpond.engine import runs
from millpond.engine.record import Record, joined, rows_of
from millpond.errors import DivergenceError
from millpond.estimators.frames import IndexEnd
from millpond.estimators.framing import Framing, Series
from millpond.estimators.inputs import Form
from millpond.runtime.memory import require_memory
from millpond.storage.tree import storable
from millpond.training.trained import Trained

_OUT_OF_RANGE = 100  # Times the data's range.
_LOST = 1.0  # How far outside the data's range a bounded series' forecast is lost, as a share of that range.
_UNSETTLED = 0.5  # How far a first forecast may depend on the state before its history, as a share of the data's range.


@storable
@dataclass(frozen=True, eq=False)
class Origins:
    """Where forecasts start, one per sequence."""

    states: tuple[Floats, ...]  # Per member, (sequences, lanes, units), before reading `last`.
    last: Floats  # The last row of each tape.
    parameters: Floats
    form: Form
    ends: tuple[IndexEnd | None, ...]
    withheld: bool = False  # A federated model has only a made-up origin, as the true ones are its owners' rows.
    fallback: Floats | None = None  # The mean row, where the series is known to be bounded. A lost forecast takes it.


@storable
@dataclass(frozen=True, eq=False)
class Dynamics:
    members: tuple[Trained, ...]
    framing: Framing
    inputs: Form
    covariates: Form | None
    bounds: Floats  # (2, outputs): the lowest and highest values in training.
    origins: Origins  # The ends of the training sequences.

    @property
    def spread(self) -> Floats:
        """The range of each column of the tape, or its size where it is constant."""
        low, high = self.bounds
        return np.where(high - low > 1e-9 * np.abs(high), high - low, 1 + np.abs(high))

    @property
    def reach(self) -> Floats:
        """How far past the data's range each column of the tape may go before a forecast has diverged."""
        framing, reach = self.framing, _OUT_OF_RANGE * self.spread
        # A differenced channel may go anywhere, as long as its steps stay sane.
        levels = np.isin(np.arange(framing.width) % framing.channels, framing.differenced)
        reach[np.flatnonzero(levels)] = np.finfo(float).max / 4
        return reach

    def fallback_after(self, histories: list[Floats]) -> Floats | None:
        """A history that itself lies far outside the training range may rightly be continued out there."""
        if self.origins.fallback is None:
            return None
        channels = self.framing.observed
        (low, high), margin, rows = self.bounds[:, channels], _LOST / 2 * self.spread[channels], joined(histories)
        inside = (rows.min(axis=0)[channels] >= low - margin) & (rows.max(axis=0)[channels] <= high + margin)
        return self.origins.fallback if inside.all() else None

    def warm_up(self, series: Series, jobs: int) -> tuple[tuple[Floats, ...], Floats]:
        """Each member's states after the histories, and the histories' last rows."""
        tapes, given = self.framing.frame(series)
        record, last = self.framing.record(tapes, given), np.array([tape[-1] for tape in tapes])
        states = tuple(runs.last_states(member.circuit, record, jobs) for member in self.members)
        if record.lengths.min() + 1 < self.members[0].recipe.washout:  # The forecast itself reads the last row.
            self._require_settled(record, states[0], last, np.array([rows[-1] for rows in given]), jobs)
        return states, last

    def _require_settled(self, record: Record, states: Floats, last: Floats, given: Floats, jobs: int) -> None:
        """A history shorter than the washout is fine, unless the forecast still depends on what came before it."""
        member, count = self.members[0], len(last)
        other = runs.last_states(
            member.circuit, record, jobs, initial=np.repeat(self.origins.states[0][-1:], count, axis=0)
        )
        tape = np.repeat(np.vstack([last, last])[:, None], 2, axis=1)
        runs.closed_loop(
            member.circuit, member.weights[None], np.vstack([states, other]), tape, given, np.tile(np.arange(count), 2)
        )
        gaps = np.abs(tape[:count, 1] - tape[count:, 1]) / self.spread
        if not gaps.max() <= _UNSETTLED:
            rows = self.framing.stride * (
                1 + np.array([record.lengths[np.argmax(gaps.max(axis=1))], member.recipe.washout])
            )
            raise ValueError(
                f"A history of {rows[0]} rows is too short for this model: the forecast would depend on the unknown "
                f"rows before it. Give about {rows[1]}, or fit with a shorter washout."
            )

    @property
    def usual(self) -> Floats:
        """(2, width): the middle and the range of each predicted value."""
        return np.array([self.bounds.mean(axis=0), self.spread])[:, : self.framing.width]

    @property
    def cold_steps(self) -> int:
        """For how many steps from a zero state the one-step predictions are tamed."""
        return max(member.recipe.washout for member in self.members) if self.framing.stride == 1 else 0

    def leaps(self, predictions: Floats, fed: Floats) -> tuple[Flags, Floats]:
        """Which rows are further from the naive forecast than the data's range, and that forecast."""
        (middle, spread), observed = self.usual, self.framing.observed
        naive = np.tile(middle, (len(fed), 1))
        naive[:, observed] = fed[:, observed]
        return (np.abs(predictions[:, : len(middle)] - naive) > spread).any(axis=1), naive

    def tame_cold_start(self, predictions: Floats, record: Record) -> None:
        """Put the naive forecast in place of wild one-step predictions from states that the readout never saw."""
        starts = record.bounds[:-1]
        cold = rows_of(starts, starts + np.minimum(record.lengths, self.cold_steps))
        wild, naive = self.leaps(predictions[cold], record.fed[cold])
        predictions[cold[wild]] = naive[wild]

    def run(self, origins: Origins, future: list[Floats], horizon: int, jobs: int) -> Floats:
        """The members' mean forecast, (sequences, horizon, channels). `future` holds each sequence's covariates."""
        framing, count = self.framing, len(origins.last)
        steps = -(-horizon // framing.stride)
        require_memory(
            24.0 * count * steps * origins.last.shape[1], f"A forecast of {horizon:,} rows", "Shorten the horizon."
        )
        # A last step that reaches past the horizon is given the last covariates again.
        covariates = np.array(future)[:, np.minimum(np.arange(steps * framing.stride), horizon - 1)]
        given = np.hstack([covariates.reshape(count * steps, -1), np.repeat(origins.parameters, steps, axis=0)])
        forecasts = []
        for member, states in zip(self.members, origins.states, strict=True):
            tape = np.empty((count, 1 + steps, origins.last.shape[1]))
            tape[:, 0] = origins.last
            runs.closed_loop(member.circuit, member.weights[None], states, tape, given, np.arange(count) * steps, jobs)
            if origins.fallback is None:
                self._require_sane(tape)
            else:
                self._replace_lost(tape[:, 1:], origins.fallback)
            forecasts.append(framing.values(tape[:, 1:])[:, :horizon])
        return forecasts[0] if len(forecasts) == 1 else np.mean(forecasts, axis=0)

    def _replace_lost(self, tape: Floats, mean: Floats) -> None:
        """A run that has left a bounded series' range says no more about it than the mean does."""
        low, high = self.bounds + np.outer([-_LOST, _LOST], self.spread)
        if tape.min() >= low.max() and tape.max() <= high.min():
            return
        lost = np.logical_or.accumulate(~((tape >= low) & (tape <= high)).all(axis=2), axis=1)
        tape[lost] = mean
        for sequence, step in np.argwhere(lost)[:1]:
            count = f" ({lost[:, -1].sum()} of {len(tape)} did so)" * (len(tape) > 1)
            warnings.warn(
                f"The forecast{f' of sequence {sequence}' * (len(tape) > 1)} left the series' range at step "
                f"{step * self.framing.stride + 1}{count}, and is the training mean from there on.",
                stacklevel=5,
            )

    def _require_sane(self, tape: Floats) -> None:
        framing, start, reach = self.framing, tape[:, :1], self.reach
        low, high = np.fmin(self.bounds[0], start) - reach, np.fmax(self.bounds[1], start) + reach
        later = tape[:, 1:]
        if later.min() >= low.max() and later.max() <= high.min():
            return
        for sequence, step in np.argwhere(~((later >= low) & (later <= high)).all(axis=2))[:1]:
            which = f" of sequence {sequence}" if len(tape) > 1 else ""
            raise DivergenceError(
                f"The forecast{which} diverged at step {step * framing.stride + 1}. "
                'Raise the ridge, add training noise, or leave the settings at "auto", which rejects unstable models.'
            )
