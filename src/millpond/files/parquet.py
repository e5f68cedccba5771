"""Parquet files. They are unpacked in a child process, since damage can make polars panic, abort or fill the memory."""

import io
import os
import subprocess
import sys
import threading
import time

import polars as pl
import psutil

from millpond.errors import TooLargeError
from millpond.files.limits import MOST_BYTES, check_bytes, check_shape

_MOST_MEMORY = 4 * MOST_BYTES  # The file, its text, and 16 bytes for each cell.
_DAMAGED, _TOO_LARGE = 65, 66  # Exit statuses, with a message on stdout.


def read_parquet(data: bytes) -> pl.DataFrame:
    done = subprocess.run([sys.executable, "-P", "-m", __name__], input=data, capture_output=True)
    if done.returncode == _TOO_LARGE:
        raise TooLargeError(done.stdout.decode())
    if done.returncode == _DAMAGED:
        raise ValueError(f"The Parquet file is damaged: {done.stdout.decode()}")
    if done.returncode:
        raise ValueError("The Parquet file is damaged, or expands to more than the memory holds.")
    return pl.read_ipc_stream(io.BytesIO(done.stdout))


def _unpacked(data: bytes) -> pl.DataFrame:
    """The columns of single values. Lists and bytes can play no role."""
    table = pl.scan_parquet(data)
    names = [name for name, kind in table.collect_schema().items() if not kind.is_nested() and kind != pl.Binary]
    check_shape(table.select(pl.len()).collect().item(), len(names))
    frame = table.select(pl.selectors.by_name(names)).collect()
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    text = sum(column.str.len_bytes().cast(pl.Int64).sum() for column in frame if column.dtype == pl.String)
    check_bytes(int(text), "The file's text")
    for column in frame.select(pl.selectors.date() | pl.selectors.datetime()):
        if (column.dt.year().is_between(1, 9999).fill_null(False) != column.is_not_null()).any():
            raise ValueError(f"column {column.name!r} holds dates outside the years 1 to 9999.")
    return frame


def _stop(status: int, message: object) -> None:
    os.write(1, str(message).encode()[:300].decode(errors="ignore").encode())
    os._exit(status)


def _watch_memory() -> None:
    while psutil.Process().memory_info().rss < _MOST_MEMORY:
        time.sleep(0.02)
    _stop(_TOO_LARGE, f"The file expands to over the limit of {MOST_BYTES / 1e9:g} GB.")


if __name__ == "__main__":
    threading.Thread(target=_watch_memory, daemon=True).start()
    try:
        _unpacked(sys.stdin.buffer.read()).write_ipc_stream(sys.stdout.buffer)
    except (ValueError, pl.exceptions.PolarsError) as error:
        _stop(_TOO_LARGE if isinstance(error, TooLargeError) else _DAMAGED, error)
