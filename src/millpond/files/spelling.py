"""What a user can say about how a file is written."""

from collections.abc import Sequence
from dataclasses import dataclass

# Compared in lower case. "#" starts a spreadsheet's error codes, such as #N/A and #DIV/0!.
BLANK = r"(?i)^(|-+|–|—|\.+|\?|na|n/a|n\.a\.|nan|nat|null|none|missing|#n/a|#nv|#[a-z/0]+[!?])$"


@dataclass(frozen=True)
class Spelling:
    """Each setting that is left out is found from the file, or asked for where the file is ambiguous."""

    date_order: str | None = None
    decimal: str | None = None
    missing: Sequence[str] | None = None
    timezone: str | None = None
    encoding: str | None = None
    sheet: str | None = None


class RowError(ValueError):
    """A fault in certain rows, counted from 0. A reader of files restates them as line numbers."""

    def __init__(self, problem: str, rows: list[int], remedy: str = "") -> None:
        super().__init__(problem, rows, remedy)
        self.problem, self.rows, self.remedy = problem, rows, remedy

    def __str__(self) -> str:
        return self.restated("row", self.rows)

    def restated(self, noun: str, numbers: list[int]) -> str:
        place = f"{noun}{'s' * (len(numbers) > 1)} {listed(numbers)}"
        return f"{self.problem} ({place}). {self.remedy}".strip()


def listed(items: list, most: int = 8) -> str:
    """The first few items, and how many follow."""
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
