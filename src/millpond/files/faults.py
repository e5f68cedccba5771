"""Naming the rows at fault."""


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
