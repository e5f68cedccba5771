"""Tables as CSV, TSV, Parquet, xlsx or .npy bytes. Text stays text in a spreadsheet."""

import io
import re

import numpy as np
import polars as pl

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[-+]?\d+(\.\d+)?$"
_SHEET_ROWS = 1_048_575


def table_bytes(frame: pl.DataFrame, suffix: str) -> bytes:
    """The file that a suffix calls for; an unknown one gives CSV."""
    buffer = io.BytesIO()
    match suffix.lower():
        case ".parquet":
            frame.write_parquet(buffer)
        case ".npy":
            np.save(buffer, frame.select(pl.selectors.numeric()).to_numpy())
        case ".xlsx":
            _write_workbook(frame, buffer)
        case other:
            _as_text(frame).write_csv(buffer, separator="\t" if other == ".tsv" else ",")
    return buffer.getvalue()


def time_text(times: pl.Series) -> pl.Series:
    """ISO dates, with a time of day and an offset only where there is one."""
    if not isinstance(times.dtype, pl.Datetime):
        return times.cast(pl.String)
    if times.dtype.time_zone:
        return times.dt.to_string("%Y-%m-%dT%H:%M:%S%.f%:z")
    return times.dt.to_string("%Y-%m-%d" if (times == times.dt.truncate("1d")).all() else "%Y-%m-%d %H:%M:%S%.f")


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    def guarded(text: pl.Series) -> pl.Series:
        risky = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
        return ("'" + text).zip_with(risky.fill_null(False), text)

    columns = [guarded(c) if c.dtype == pl.String else time_text(c) if c.dtype == pl.Datetime else c for c in frame]
    names = guarded(pl.Series(frame.columns))
    return pl.DataFrame([column.alias(name) for column, name in zip(columns, names, strict=True)])


def _write_workbook(frame: pl.DataFrame, buffer: io.BytesIO) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    if frame.height > _SHEET_ROWS:
        raise ValueError(f"A sheet holds {_SHEET_ROWS:,} rows, not {frame.height:,}. Write CSV or Parquet.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("millpond")

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "", value))
        text.data_type = "s"
        return text

    # Spreadsheets know no time zones.
    frame = frame.with_columns(time_text(c) for c in frame if getattr(c.dtype, "time_zone", None))
    for row in [frame.columns, *frame.iter_rows()]:
        sheet.append([cell(value) for value in row])
    book.save(buffer)
