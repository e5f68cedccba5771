"""Seeded tables, saved as people save them or damaged. Raise CASES for a longer run."""

import contextlib
import datetime as dt
import io
import sys

import numpy as np
import openpyxl
import polars as pl
import pytest

from millpond.cli import main
from millpond.cli.dataset import read_dataset
from millpond.cli.options import Roles
from millpond.files.spelling import Spelling
from millpond.files.table import FileError, Table
from millpond.files.writing import table_bytes

CASES = 50
DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%d %b %Y", "%B %d, %Y", "%d-%b-%y"]
CLOCKS = [" %H:%M", " %H:%M:%S", " %I:%M %p", " %H:%M:%S.000"]
MARKS = [(".", ""), (".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", " "), (",", "\u00a0")]
TITLES = [["Monthly report"], ["Exported", "2024-03-01"], ["Sales, by day; in €"], ["# a remark"], [], ["2024 figures"]]
FOOTERS = [["Source: the meters"], ["(30 rows affected)"], ["* provisional"], ["Exported 2024-03-01 10:15"], []]


def clean_table(rng):
    step = dt.timedelta(hours=int(rng.choice([1, 24, 24, 168])))
    times = [dt.datetime(2023, int(rng.integers(1, 13)), 14)]
    times += [times[0] + k * step for k in range(1, rng.choice([8, 30, 30, 30, 320]))]
    sites = ["Nord", "Süd Ost"][: rng.integers(1, 3)]
    columns = {"site": np.repeat(sites, len(times))} if len(sites) > 1 else {}
    columns["date"] = times * len(sites)
    for name in ["load", "price", "größe"][: rng.integers(1, 4)]:
        values = rng.normal(rng.choice([0, 3]), size=len(columns["date"])) * rng.choice([1, 400, 1e6])
        columns[name] = np.where(rng.random(len(values)) < rng.choice([0, 0.03]), np.nan, values.round(2)) + 0.0
    return pl.DataFrame(columns).fill_nan(None)


def saved(table, rng):
    """The bytes of a file that a person would take for this table."""

    def pick(options):
        return options[rng.integers(len(options))]

    (point, group), blank = pick(MARKS), pick(["", "", "NA", "n/a", "-", "NULL"])
    day = pick(DAYS) + pick(CLOCKS) * (table["date"].dt.hour().max() > 0)
    case, separator = pick([str, str.upper, str.lower]), pick(",;\t|")
    is_workbook, quoted, padding = rng.random(3) < (0.1, 0.2, 0.15)

    def cell(value):
        if is_workbook or isinstance(value, str):
            return value
        if isinstance(value, float):
            return f"{value:,.2f}".translate(str.maketrans({",": group, ".": point}))
        return case(value.strftime(day)) if value else blank

    rows = [[cell(value) for value in row] for row in table.rows()]
    header = [pick([str, str.upper, str.title])(name) for name in table.columns]
    if rng.random() < 0.1:  # Two exports, joined.
        rows.insert(rng.integers(3, len(rows)), header)
    if rng.random() < 0.2:
        labels = table.columns.index("date") + 1
        rows.append(
            [pick(["Total", "TOTAL:", "Sum"]), *[""] * (labels - 1), *map(cell, table[:, labels:].sum().row(0))]
        )
    rows = [pick(TITLES) for _ in range(pick([0, 0, 1, 3]))] + [header, *rows] + [pick(FOOTERS)] * pick([0, 0, 1])
    for _ in range(pick([0, 0, 3])):
        rows.insert(rng.integers(len(rows) + 1), [])
    width = len(header) + pick([0, 0, 1, 3])
    if is_workbook or rng.random() < 0.5:  # A spreadsheet pads every row alike.
        rows = [row + [""] * (width - len(row)) for row in rows]
    elif rng.random() < 0.3:
        rows = [row[:-1] if row[-1:] == [""] else row for row in rows]
    if is_workbook:
        book, content = openpyxl.Workbook(), io.BytesIO()
        for row in rows:
            book.active.append(row)
        book.save(content)
        return content.getvalue()
    lines = [
        (separator + " " * int(padding)).join(f'"{c}"' if quoted or separator in c else c for c in row) for row in rows
    ]
    text = pick(["\n", "\r\n", "\r"]).join([*lines, *[""] * pick([0, 1, 3])])
    return text.encode(pick(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"]))


def damaged(data, rng):
    data, at = bytearray(data), rng.integers(len(data))
    patches = [bytes([data[at] ^ 1 << rng.integers(8)]), rng.bytes(8), b"\xff" * 4, b"\0" * 4, b'"\n,"', b""]
    patch = patches[rng.integers(len(patches))]
    data[at : at + (len(patch) or rng.choice([5, len(data)]))] = patch
    return bytes(data)


def read(path, content):
    path.write_bytes(content)
    return read_dataset(Table(path, Spelling()), Roles()).frame


@pytest.mark.parametrize("seed", range(CASES))
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, seed):
    rng = np.random.default_rng(seed)
    table = clean_table(rng)
    assert read(tmp_path / "in", saved(table, rng)).rows() == table.rows()


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".npy", ".parquet"])
def test_damage_gives_one_line_or_a_result(monkeypatch, capfd, suffix):
    rng = np.random.default_rng(0)
    clean = table_bytes(clean_table(rng).head(30), suffix)
    for _ in range(CASES // (10 if suffix == ".parquet" else 4)):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(damaged(clean, rng))))
        status, (out, err) = main(["info", "-"]), capfd.readouterr()
        if status:
            assert (out, err.count("\n")) == ("", 1)
            assert err.startswith("millpond: standard input: ")
        else:
            assert (out.startswith("Read standard input"), err) == (True, "")


def test_damage_to_a_workbook_never_changes_a_number(tmp_path):
    rng = np.random.default_rng(1)
    table = clean_table(rng).drop("site", strict=False).head(30)
    clean = table_bytes(table, ".xlsx")
    for _ in range(CASES):
        with contextlib.suppress(FileError):
            assert read(tmp_path / "in", damaged(clean, rng)).rows() == table.rows()
