"""How a forecaster's series become the engine's rows, and come back.

One step of the network covers `stride` rows of data. Its row of outputs holds those rows side by side, then the
change since the step before for each differenced channel. Its given row holds the covariates of the rows that it
predicts, then the physical parameters. Strides, differences, partial observation and patches are thus all wiring.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.engine.record import Record, joined
from millpond.engine.stored import Passage, any_stored, beside_the_rows, cut, stored_record
from millpond.network import DATA, NOWHERE, PARAMETER, Wiring
from millpond.storage.tree import storable
from millpond.training.moments import Moments
from millpond.training.stored_moments import stored_moments
from millpond.training.task import Task


@dataclass(frozen=True, eq=False)
class Series:
    """Sequences with what goes with them. Row t of a sequence's covariates belongs to its row t."""

    values: list[Floats]
    covariates: list[Floats]
    parameters: Floats  # (sequences, parameters)
    parameter_names: tuple[str, ...] | None = None


@storable
@dataclass(frozen=True, eq=False)
class Framing:
    channels: int
    observed: Ints
    differenced: Ints
    stride: int = 1
    covariates: int = 0
    parameters: int = 0
    parameter_names: tuple[str, ...] | None = None

    @property
    def width(self) -> int:
        return self.stride * self.channels

    def _steps(self, rows: Floats) -> Floats:
        """Whole steps, ending on the last row."""
        if self.stride == 1:
            return rows
        return rows[len(rows) % self.stride :].reshape(len(rows) // self.stride, self.stride * rows.shape[1])

    def tape(self, values: Floats) -> Floats:
        """A row of outputs for each step. The first step's change is taken as zero."""
        steps = self._steps(values)
        if not len(self.differenced):
            return steps
        levels = steps[:, self.width - self.channels + self.differenced]
        return np.hstack([steps, np.diff(levels, axis=0, prepend=levels[:1])])

    def last_rows(self, sequences: list[Floats]) -> Floats:
        """The last row of each one's tape."""
        return beside_the_rows(
            lambda: np.array([self.tape(each[-2 * self.stride :])[-1] for each in sequences]), sequences
        )

    def given(self, covariates: Floats, parameters: Floats) -> Floats:
        steps = self._steps(covariates)
        return np.hstack([steps, np.tile(parameters, (len(steps), 1))]) if self.parameters else steps

    def values(self, tape: Floats) -> Floats:
        """The rows of data in rows of outputs; leading axes are kept."""
        return tape[..., : self.width].reshape(*tape.shape[:-2], -1, self.channels)

    def frame(self, series: Series) -> tuple[list[Floats], list[Floats]]:
        """Each sequence's tape and given rows."""
        given = [self.given(*pair) for pair in zip(series.covariates, series.parameters, strict=True)]
        return [self.tape(values) for values in series.values], given

    @staticmethod
    def record(tapes: list[Floats], given: list[Floats]) -> Record:
        """Each step but the first, predicted from the one before."""
        return Record.of([rows[1:] for rows in given], [tape[1:] for tape in tapes], [tape[:-1] for tape in tapes])

    def wiring(self, windows: tuple[Ints, Ints] | None = None) -> Wiring:
        """`windows` are the channels that each patch reads and predicts; without them there is one lane."""
        reads, owns = windows or (self.observed[None], np.arange(self.channels)[None])
        n_given, latest = self.stride * self.covariates + self.parameters, self.width - self.channels
        fed = latest + np.arange(self.channels)
        fed[self.differenced] = self.width + np.arange(len(self.differenced))
        columns = np.hstack(
            [np.where(reads < 0, NOWHERE, n_given + fed[reads]), np.tile(np.arange(n_given), (len(reads), 1))]
        )
        roles = np.repeat([DATA, PARAMETER], [columns.shape[1] - self.parameters, self.parameters])
        outputs = np.hstack(
            [owns + row * self.channels for row in range(self.stride)]
            + [np.tile(fed[self.differenced], (len(owns), 1))]
        )
        return Wiring(n_given, columns, roles, outputs, self.bases(self.differenced))

    def bases(self, channels: Ints) -> Ints:
        """Makes each of these channels an increment on its latest value."""
        bases = np.full(self.channels, NOWHERE)
        bases[channels] = self.width - self.channels + channels
        return np.concatenate([np.tile(bases, self.stride), np.full(len(self.differenced), NOWHERE)])

    def task(
        self, series: Series, windows: tuple[Ints, Ints] | None = None, shared_variables: int = 0, jobs: int = 1
    ) -> Task:
        """With `shared_variables` per site the patches share one network, and all sites one normalisation."""
        wiring, (record, moments) = self.wiring(windows), self._rows(series, jobs)
        if shared_variables:
            moments = moments.pooled(
                np.concatenate([np.arange(wiring.n_given), wiring.n_given + np.arange(self.width) % shared_variables])
            )
        independent = windows is not None and not shared_variables
        return Task(
            record,
            wiring,
            moments,
            True,
            independent,
            self.bases(self.observed),
            np.arange(self.width),
        )

    def _rows(self, series: Series, jobs: int) -> tuple[Record, Moments]:
        if any_stored(series.values, series.covariates):
            return self._stored(series, 1), stored_moments(self._stored(series, 0), jobs)
        tapes, given = self.frame(series)
        return self.record(tapes, given), Moments.of(joined(given)).beside(Moments.of(joined(tapes)))

    def _stored(self, series: Series, ahead: int) -> Record:
        """The record, framed as it is read; or with nothing `ahead`, the tapes as its targets."""

        def frame(parameters: Floats, values: Floats, covariates: Floats) -> Record:
            tapes, given = [self.tape(values)], [self.given(covariates, parameters)]
            return self.record(tapes, given) if ahead else Record.of(given, tapes)

        passages, back = [], min(len(self.differenced), 1)
        for *arrays, parameters in zip(series.values, series.covariates, series.parameters, strict=True):
            whole_steps = tuple(cut(rows, len(rows) % self.stride, len(rows)) for rows in arrays)
            passages.append(Passage(whole_steps, functools.partial(frame, parameters), self.stride, back, ahead))
        return stored_record(passages)

    def differencing(self, channels: Ints) -> "Framing":
        return replace(self, differenced=channels)
