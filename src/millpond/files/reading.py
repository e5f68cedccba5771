"""Opening a CSV, TSV, Parquet, xlsx or .npy file, or standard input. The contents tell the format."""

import io
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from millpond.files.layout import Cells
from millpond.files.limits import check_bytes, check_shape
from millpond.files.parquet import read_parquet
from millpond.files.spelling import Spelling
from millpond.files.text import read_text


def read_cells(path: Path, spelling: Spelling) -> Cells:
    """The table in a file, or in standard input if the path is "-"."""
    if str(path) == "-":
        data = _bytes(sys.stdin.buffer)
    else:
        check_bytes(path.stat().st_size)
        with path.open("rb") as file:
            data = _bytes(file)
    if data.startswith(b"PAR1"):
        return _typed(read_parquet(data))
    if data.startswith(b"\x93NUMPY"):
        return replace(_typed(_array(data)), is_array=True)
    if data.startswith(b"PK\x03\x04"):
        from millpond.files.workbook import read_workbook  # openpyxl is slow to import.

        return read_workbook(data, spelling.sheet)
    return read_text(data, spelling.encoding)


def _bytes(stream: BinaryIO) -> bytes:
    """In pieces, as a pipe has no size and may have no end."""
    data = io.BytesIO()
    while data.write(stream.read(2**22)):
        check_bytes(data.tell())
    return data.getvalue()


def _typed(frame: pl.DataFrame) -> Cells:
    if frame.is_empty():
        raise ValueError("The file has no rows of data.")
    return Cells(frame, pl.int_range(1, frame.height + 1, eager=True), [])


def _array(data: bytes) -> pl.DataFrame:
    stream = io.BytesIO(data)
    try:
        with warnings.catch_warnings(action="ignore"):
            array = np.load(stream, allow_pickle=False)
    except Exception as error:  # NumPy lets its parser's errors through.
        raise ValueError(f"The .npy file is damaged or holds no numbers: {str(error)[:200]}") from None
    if stream.read(1):
        raise ValueError(f"The .npy file is damaged: it holds more than its array of shape {array.shape}.")
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf" or not array.size:
        raise ValueError(f"Expected numbers of shape (time,) or (time, channels), not {array.dtype} {array.shape}.")
    array = array.reshape(len(array), -1)
    check_shape(*array.shape)
    return pl.DataFrame(array.astype(float), schema=[f"column{i + 1}" for i in range(array.shape[1])], orient="row")
