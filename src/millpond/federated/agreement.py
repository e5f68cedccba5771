"""The second round: one network and one normalisation for all, and each owner's statistics under them."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.options import check_count, check_kind
from millpond.federated.blanks import blank_model
from millpond.federated.holdings import statistics_of
from millpond.federated.messages import Message, named, refuse_repeats
from millpond.federated.summaries import Summary
from millpond.storage.file import dump
from millpond.storage.tree import storable
from millpond.training.moments import Moments
from millpond.training.statistics import Statistics

_FRAMING_OPTIONS = ("observed", "stride", "patches")


@storable
@dataclass(eq=False)
class Agreement(Message):
    """The drawn networks and the normalisation that every owner must use."""

    kind: ClassVar[str] = "agreement"

    blank: Any  # The estimator, with readouts of zero.
    moments: Moments
    fingerprint: str

    def contribute(self, *data: Any, first_sequence: int = 0, **options: Any) -> "Contribution":
        """One owner's statistics. `data` and `options` are the arguments of the estimator's `fit`.

        Training noise is drawn by a sequence's number. To draw just what a pooled fit would, set `first_sequence`
        to the number of sequences that the owners before this one have.
        """
        first_sequence = check_count("first_sequence", first_sequence, 0, 2**26)
        with self.blank._progress():
            return Contribution(self, *statistics_of(self.blank, self.moments, first_sequence, data, options))


@dataclass(eq=False)
class Contribution(Message):
    """One owner's statistics, with the agreement that they were made under."""

    kind: ClassVar[str] = "statistics"

    agreement: Agreement
    statistics: list[Statistics]  # For each network of each member.
    exposure: str | None = None

    def __post_init__(self) -> None:
        wanted = [
            (weights.shape[1] - 1 + member.recipe.readout.intercept, len(weights))
            for member in self.agreement.blank.model_.members
            for weights in member.weights
        ]
        if [each.shape for each in self.statistics] != wanted:
            raise ValueError("The statistics do not have the shape of the network.")

    @property
    def rows(self) -> int:
        """How many rows the statistics hold, for the output that has most."""
        first = self.statistics[0]
        return first.complete.rows + max((factor.rows for factor in first.incomplete), default=0)

    @property
    def signature(self) -> Floats:
        """Sums of squares that tell one owner's rows from another's, however the work on them was cut."""
        columns, outputs = np.zeros(self.statistics[0].shape[0]), np.zeros(self.statistics[0].shape[1])
        for factor in (factor for each in self.statistics for factor in (each.complete, *each.incomplete)):
            columns += np.einsum("ij,ij->j", factor.triangle, factor.triangle)
            outputs[factor.outputs] += factor.residual + np.einsum("ij,ij->j", factor.projected, factor.projected)
        return np.concatenate([[self.rows], columns, outputs])


def agree(summaries: Sequence[Summary], estimator: Any = None) -> Agreement:
    """Merge the owners' moments and draw the networks: of `estimator`, or else of the one that the summaries name."""
    summaries = list(summaries)
    names, first = named(summaries, Summary), summaries[0]
    parts = [each.moments_like(first, name, names[0]) for each, name in zip(summaries, names, strict=True)]
    refuse_repeats([np.nan_to_num(np.concatenate([*vars(each).values()])) for each in parts], names)
    chosen = first.estimator if estimator is None else check_kind("The estimator", estimator, type(first.estimator))
    for summary, name in zip(summaries, names, strict=True):
        for option in summary.estimator.get_params(deep=False) if estimator is None else _FRAMING_OPTIONS:
            own, agreed = (getattr(each, option, None) for each in (summary.estimator, chosen))
            if option not in ("n_jobs", "search") and dump(own) != dump(agreed):
                raise ValueError(f"{name} was made with {option}={own!r}, and the agreement is for {agreed!r}.")
    # A fixed order of merging makes the result the same in any order of arrival.
    moments = functools.reduce(Moments.merged, sorted(parts, key=lambda each: (*each.count, *each.mean)))
    whole = replace(first, moments=moments).as_read_by(chosen)
    blank, moments = blank_model(chosen, [whole, *summaries[1:]], whole.moments), whole.moments
    return Agreement(blank, moments, hashlib.sha256(dump((blank.model_, moments))).hexdigest())


def checked(contributions: Sequence[Contribution], agreement: Agreement | None = None) -> list[Contribution]:
    """The contributions that hold rows, once they are known to belong together, in an order of their own."""
    contributions = list(contributions)
    names, first = named(contributions, Contribution), agreement or contributions[0].agreement
    for contribution, name in zip(contributions, names, strict=True):
        if contribution.agreement.fingerprint != first.fingerprint:
            other = names[0] if agreement is None else agreement.source or "the agreement"
            raise ValueError(
                f"{name} comes from another network or normalisation than {other}. "
                "Every owner must contribute under the same agreement."
            )
    signatures = [each.signature for each in contributions]
    refuse_repeats(signatures, names)
    order = sorted(range(len(names)), key=lambda index: tuple(-signatures[index]))
    if sum(each.rows for each in contributions) < 2:
        raise ValueError("Too few rows to train on: the owners have none left after the washout.")
    return [contributions[index] for index in order if contributions[index].rows]
