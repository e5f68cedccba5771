"""What owners send each other, as files, and the check that one does not give its rows away."""

import os
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from millpond.arrays import Floats
from millpond.storage import file
from millpond.storage.tree import build

LEAST_ROWS = 30
LEAST_IN_A_CLASS = 5
ROWS_PER_COLUMN = 2  # With no more rows than columns, statistics give the very space that the rows span.


class Message:
    """A dataclass that is saved as its fields. One that may reveal rows is not `storable`, so only `save` writes it."""

    kind: ClassVar[str]
    exposure: str | None = None  # Why the file would reveal rows.
    source: str | None = None  # The file that it came from.

    def save(self, path: str | os.PathLike[str], *, allow_few_rows: bool = False) -> None:
        """Write the file. One that would reveal its rows is refused, unless `allow_few_rows`."""
        if self.exposure and not allow_few_rows:
            raise ValueError(
                f"The {self.kind} file was not written, as it would reveal the data: {self.exposure}. "
                "To share it all the same, pass allow_few_rows=True, or --allow-few-rows to the command."
            )
        file.write({name: value for name, value in vars(self).items() if name != "source"}, path, self.kind)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, functions: file.Functions | None = None) -> Self:
        """Read the file. No code is run; `functions` is as for `millpond.load`."""
        message = file.read(path, cls.kind, functions, lambda fields: build(cls, fields))
        message.source = os.fspath(path)
        return message


def named(messages: Sequence[Message], kind: type[Message]) -> list[str]:
    """What to call each in an error, once all are known to be of this kind."""
    if not len(messages):
        raise ValueError(f"At least one owner's {kind.__name__} is needed.")
    for index, message in enumerate(messages):
        if not isinstance(message, kind):
            raise TypeError(f"Item {index} is a {type(message).__name__}, not a {kind.__name__}.")
    return [message.source or f"{kind.__name__} {index}" for index, message in enumerate(messages)]


def refuse_repeats(signatures: Sequence[Floats], names: list[str]) -> None:
    """A copy of a file and a second run on the same data are both caught, as they agree but for rounding."""
    table = np.array(signatures)
    for later, signature in enumerate(table):
        for earlier in np.flatnonzero(np.isclose(table[:later], signature, rtol=1e-9, atol=0).all(axis=1))[:1]:
            if signature.any():
                raise ValueError(
                    f"{names[earlier]} and {names[later]} come from the same data, which would count twice."
                )


def effective_rows(weights: Floats) -> float:
    """Kish's count: a few heavy rows stand out from any number of light ones."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def too_few(count: float, needed: int, what: str, remedy: str) -> str | None:
    return (
        f"it rests on {count:,.0f} {what}, and {needed:,} are needed. {remedy}" if 0 < count < needed - 1e-6 else None
    )
