import csv
import datetime as dt
import io

import openpyxl
import polars as pl

from millpond.files.writing import table_bytes

FRAME = pl.DataFrame({"=id()": ["=1+1", "@a", "-2+3", "-5", "plain"], "y": [-1.5] * 5})


def test_formulas_stay_text_in_csv():
    rows = list(csv.reader(io.StringIO(table_bytes(FRAME, ".csv").decode())))
    assert [row[0] for row in rows] == ["'=id()", "'=1+1", "'@a", "'-2+3", "-5", "plain"]
    assert rows[1][1] == "-1.5"


def test_formulas_stay_text_in_a_workbook():
    sheet = openpyxl.load_workbook(io.BytesIO(table_bytes(FRAME, ".XLSX"))).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [(text, "s") for text in ["=id()", *FRAME[:, 0]]]
    assert sheet["B2"].value == -1.5


def test_times_show_only_what_they_hold():
    midnight = pl.Series([dt.datetime(2021, 7, 1)])
    frame = pl.DataFrame(
        {"a": midnight, "b": midnight.dt.offset_by("90m"), "c": midnight.dt.replace_time_zone("Asia/Tokyo")}
    )
    assert table_bytes(frame, ".tsv").splitlines()[1] == b"2021-07-01\t2021-07-01 01:30:00\t2021-07-01T00:00:00+09:00"
