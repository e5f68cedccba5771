import io
import sys
import zipfile

import numpy as np
import openpyxl
import polars as pl
import pytest

from millpond.cli import main
from millpond.files import limits, workbook
from millpond.files.writing import table_bytes


@pytest.fixture
def refusal(tmp_path, capfd):
    def run(content):
        if isinstance(content, bytes):
            (tmp_path / "in").write_bytes(content)
        assert main(["info", str(tmp_path / "in" if isinstance(content, bytes) else content)]) == 1
        out, err = capfd.readouterr()
        assert (out, err.count("\n")) == ("", 1)
        return err

    return run


def test_a_file_or_a_pipe_past_the_limit(refusal, tmp_path, monkeypatch):
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(limits.MOST_BYTES + 1)
    assert "over the limit of 1 GB" in refusal(tmp_path / "large.csv")
    monkeypatch.setattr(limits, "MOST_BYTES", 1000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"1\n" * 501)))
    assert "standard input: The file is over the limit" in refusal("-")


def test_text_that_would_be_padded_or_cut_into_too_many_cells(refusal):
    header = ",".join(f"c{k}" for k in range(150)).encode() + b"\n"
    assert "100,000,000 cells" in refusal(header + (b"1," * 149 + b"1\n") * 300 + b"1\n" * 700_000)
    assert "the limit is 20,000" in refusal(b"1," * 30_000)
    assert "1,000,000 characters" in refusal(b"1," * 600_000)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pl.repeat(None, 10**8 + 1, dtype=pl.Null), "100,000,000 cells"),
        (pl.repeat("x" * 10**6, 1100, dtype=pl.Enum(["x" * 10**6])), "text is over the limit"),
    ],
)
def test_a_small_parquet_file_that_expands(refusal, column, message):
    assert message in refusal(table_bytes(pl.select(y=column), ".parquet"))


def test_a_small_workbook_that_expands(refusal, monkeypatch):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in range(1, 2001):
        book.active.cell(row, 16_000 if row == 1 else 1, 1)
    book.save(content)
    assert "25,000,000 cells" in refusal(content.getvalue())
    monkeypatch.setattr(workbook, "_MOST_CELLS", 17_000)
    assert "Name one --sheet" in refusal(content.getvalue())
    with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding.xml", b" " * 10**6)
    monkeypatch.setattr(limits, "MOST_BYTES", 10**6)
    assert "unpacked file is over the limit" in refusal(content.getvalue())


@pytest.mark.parametrize("shape", [(10**15,), (10**8, 3), (-1,), (9,)])
def test_an_array_whose_header_misstates_its_shape(refusal, shape):
    content = io.BytesIO()
    np.lib.format.write_array_header_1_0(content, {"descr": "<f8", "fortran_order": False, "shape": shape})
    assert ".npy file is damaged" in refusal(content.getvalue() + np.arange(10.0).tobytes())


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([*(f"2024-01-01 00:00:{k:02}" for k in range(30)), "9024-01-01 00:00:00"], "widest gap"),
        ([*range(30), 10**12], "widest gap"),
        ([*np.arange(30) / 4, 1e300], "beyond"),
    ],
)
def test_a_gap_of_billions_of_rows(capfd, tmp_path, times, message):
    (tmp_path / "in").write_text("t,y\n" + "".join(f"{time},1\n" for time in times))
    assert main(["forecast", str(tmp_path / "in"), "--time", "t", "--horizon", "1"]) == 1
    assert message in capfd.readouterr().err
