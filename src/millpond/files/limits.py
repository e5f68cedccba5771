"""How large a table's file may be. A small compressed file is held to what it expands to."""

from millpond.errors import TooLargeError
from millpond.runtime.memory import require_memory

MOST_BYTES = 10**9
MOST_CELLS = 10**8
MOST_COLUMNS = 20_000
_BYTES_PER_CELL = 40  # As text and as a number.
_REMEDY = "Leave out rows or columns, or pass the data to the library from Python."


def check_bytes(size: int, what: str = "The file") -> None:
    if size > MOST_BYTES:
        raise TooLargeError(f"{what} is over the limit of {MOST_BYTES / 1e9:g} GB. {_REMEDY}")


def check_shape(rows: int, columns: int, most: int = MOST_CELLS) -> None:
    if columns > MOST_COLUMNS:
        raise TooLargeError(f"The table has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. {_REMEDY}")
    if rows * columns > most:
        raise TooLargeError(f"{rows:,} rows of {columns:,} columns are over the limit of {most:,} cells. {_REMEDY}")
    require_memory(_BYTES_PER_CELL * rows * columns, "The table", _REMEDY)
