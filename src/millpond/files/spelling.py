"""What a user can say about how a file is written."""

from collections.abc import Sequence
from dataclasses import dataclass

# Compared in lower case. "#" starts a spreadsheet's error codes, such as #N/A and #DIV/0!.
BLANK = r"(?i)^(\x00*|-+|–|—|\.+|\?|na|n/a|n\.a\.|nan|nat|null|none|missing|#n/a|#nv|#[a-z/0]+[!?])$"
ORDERS = ("ymd", "dmy", "mdy")


@dataclass(frozen=True)
class Spelling:
    """Each setting that is left out is found from the file, or asked for where the file is ambiguous."""

    date_order: str | None = None
    decimal: str | None = None
    missing: Sequence[str] | None = None
    timezone: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal takes . or , and not {self.decimal!r}.")
        if self.date_order not in (None, *ORDERS):
            raise ValueError(f"--date-order takes one of {', '.join(ORDERS)}, and not {self.date_order!r}.")
