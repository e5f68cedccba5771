"""Opening a CSV, TSV, Parquet, xlsx or .npy file, or standard input. The contents tell the format."""

import datetime as dt
import io
import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import polars as pl

from millpond.files.faults import listed
from millpond.files.layout import HEAD, Cells, Row, find_separator, find_table, split_text
from millpond.files.spelling import Spelling

# A table has too few letters to tell one old code page from another.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def read_cells(path: Path, spelling: Spelling) -> Cells:
    """The table in a file, or in standard input if the path is "-"."""
    data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    if data.startswith(b"PAR1"):
        return _typed(_parquet(data))
    if data.startswith(b"\x93NUMPY"):
        return replace(_typed(_array(data)), is_array=True)
    if data.startswith(b"PK\x03\x04"):
        return _workbook(data, spelling.sheet)
    encoding = (
        spelling.encoding or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    )
    try:
        text = io.StringIO(data.decode(encoding or "utf-8").removeprefix("\ufeff"), newline=None)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"The file is not Parquet, xlsx, .npy or text ({error}). If it is text, name its --encoding."
        ) from None
    separator = find_separator(list(islice(text, HEAD)))
    text.seek(0)
    cells = find_table(split_text(text, separator))
    cells.separator = separator
    if not spelling.encoding and "1252" in str(encoding) and not data.isascii():
        cells.notes.append("Read the text as Windows-1252; if names look wrong, give its --encoding.")
    return cells


def _typed(frame: pl.DataFrame) -> Cells:
    if frame.is_empty():
        raise ValueError("The file has no rows of data.")
    return Cells(frame, pl.int_range(1, frame.height + 1, eager=True), [])


def _parquet(data: bytes) -> pl.DataFrame:
    try:
        frame = pl.read_parquet(data)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"The Parquet file is damaged: {error}") from None
    return frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))


def _array(data: bytes) -> pl.DataFrame:
    array = np.load(io.BytesIO(data), allow_pickle=False)
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf" or not array.size:
        raise ValueError(f"Expected numbers of shape (time,) or (time, channels), not {array.dtype} {array.shape}.")
    array = array.reshape(len(array), -1).astype(float)
    return pl.DataFrame(array, schema=[f"column{i + 1}" for i in range(array.shape[1])], orient="row")


def _workbook(data: bytes, name: str | None) -> Cells:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = {sheet.title: list(_sheet_rows(sheet)) for sheet in book if name in (None, sheet.title)}
    except Exception as error:  # openpyxl lets its zip and XML readers' errors through.
        raise ValueError(f"The file is not a readable xlsx workbook: {error}") from None
    if not sheets:
        raise ValueError(f"There is no sheet {name!r}; the workbook has {listed(book.sheetnames)}.")
    digits = {title: sum(cell[:1].isdigit() for _, row in rows for cell in row) for title, rows in sheets.items()}
    title = next(title for title in sheets if 5 * digits[title] >= max(digits.values()))
    cells = find_table(iter(sheets[title]))
    if len(sheets) > 1:
        cells.notes.append(f"Read the sheet {title!r}; --sheet names another.")
    return cells


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some writers state the wrong size.
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        yield line, [_cell_text(value) for value in values]


def _cell_text(value: object) -> str:
    if isinstance(value, dt.datetime):  # Stored as a fraction of a day, so a millisecond may be off.
        value += dt.timedelta(milliseconds=5)
        return value.replace(microsecond=value.microsecond // 10_000 * 10_000).isoformat(" ")
    return "" if value is None else str(value)
