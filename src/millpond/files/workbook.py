"""The table in an xlsx workbook."""

import datetime as dt
import io
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import openpyxl

from millpond.errors import TooLargeError
from millpond.files.faults import listed
from millpond.files.layout import Cells, Row, find_table
from millpond.files.limits import check_bytes, check_shape

_MOST_CELLS = 25_000_000  # In all sheets, with the empty ones that lie between others.
_MOST_LINES = 2**20  # The format's own limit.


def read_workbook(data: bytes, name: str | None) -> Cells:
    """The sheet of this name, or else the first that holds a fair share of the numbers."""
    try:
        check_bytes(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()), "The unpacked file")
        with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            sheets: dict[str, list[Row]] = {}
            for title, row in _rows([sheet for sheet in book if name in (None, sheet.title)]):
                sheets.setdefault(title, []).append(row)
    except TooLargeError:
        raise
    except Exception as error:  # openpyxl lets its zip and XML readers' errors through.
        raise ValueError(f"The file is not a readable xlsx workbook: {error}") from None
    if name not in (None, *book.sheetnames):
        raise ValueError(f"There is no sheet {name!r}; the workbook has {listed(book.sheetnames)}.")
    if not sheets:
        raise ValueError("The sheet is empty.")
    digits = {title: sum(cell[:1].isdigit() for _, row in rows for cell in row) for title, rows in sheets.items()}
    least = max(digits.values()) / 5
    title, rows = next((title, rows) for title, rows in sheets.items() if digits[title] >= least)
    width = max(len(row) for _, row in rows)
    check_shape(len(rows), width, _MOST_CELLS)
    cells = find_table(((line, row + [""] * (width - len(row))) for line, row in rows), len(rows))
    if len(sheets) > 1:
        cells.notes.append(f"Read the sheet {title!r}; --sheet names another.")
    return cells


def _rows(sheets: list[Any]) -> Iterator[tuple[str, Row]]:
    """The rows that hold anything. A few bytes can stand for many cells or a long text, so both are counted."""
    cells = letters = 0
    for sheet in sheets:
        sheet.reset_dimensions()  # Some writers state the wrong size.
        for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
            cells += len(values) or 1
            if cells > _MOST_CELLS or line > _MOST_LINES:
                raise TooLargeError(
                    f"The workbook is over the limit of {_MOST_CELLS:,} cells, or {_MOST_LINES:,} rows in a sheet. "
                    "Name one --sheet, or save the table as CSV."
                )
            row = ["" if value is None else _text(value) for value in values]
            if length := sum(map(len, row)):
                check_bytes(letters := letters + length, "The file's text")
                yield sheet.title, (line, row)


def _text(value: object) -> str:
    if isinstance(value, dt.datetime):  # Stored as a fraction of a day, so a millisecond may be off.
        value += dt.timedelta(milliseconds=5)
        return value.replace(microsecond=value.microsecond // 10_000 * 10_000).isoformat(" ")
    return str(value)
