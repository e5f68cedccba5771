import datetime as dt
import io
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

from millpond.cli.dataset import read_dataset
from millpond.cli.options import Roles
from millpond.files.spelling import Spelling
from millpond.files.table import FileError, Table

DAYS = [dt.datetime(2023, 1, 5) + dt.timedelta(days=k) for k in range(40)]
VALUES = [980.25 + 7.5 * k for k in range(40)]


def text(day="%Y-%m-%d", number=str, separator=",", header=("date", "load")):
    rows = [header, *((each.strftime(day), number(value)) for each, value in zip(DAYS, VALUES, strict=True))]
    return "".join(separator.join(row) + "\n" for row in rows if row)


@pytest.fixture
def read(tmp_path):
    def reader(content, roles=None, **spelling):
        (tmp_path / "in.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dataset(Table(tmp_path / "in.csv", Spelling(**spelling)), roles or Roles())

    return reader


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


SAVED = {
    "semicolons": text(separator=";"),
    "tabs": text(separator="\t"),
    "spaces": text(separator="   "),
    "german": text("%d.%m.%Y", german, ";"),
    "french": text("%d/%m/%Y", lambda value: german(value).replace(".", "\u202f"), ";"),
    "dollars": text("%m/%d/%y", lambda value: f'"${value:,.2f}"'),
    "units": text(number=lambda value: f"{value} kW"),
    "month names": text('"%A, %B %d, %Y"'),
    "short month names": text("%d-%b-%y"),
    "compact": text("%Y%m%d"),
    "compact, under any name": text("%Y%m%d", header=("tag", "load")),
    "compact with the hour": text("%Y%m%d%H", header=("OrderDate", "load")),
    "named zone": text("%Y-%m-%d %H:%M CET"),
    "year last": text("%a %b %d %H:%M:%S PST %Y"),
    "spans": text("%d.%m.%Y 00:00 - %d.%m.%Y 23:59"),
    "day of the year": text("%Y,%j", header=("YEAR", "DOY", "load")),
    "chinese": text("%Y年%m月%d日"),
    "midnight with offset": text("%Y-%m-%dT00:00:00+01:00"),
    "twelve hours": text("%m/%d/%Y 12:00 AM"),
    "serial days": "date,load\n" + "".join(f"{44931 + k},{value}\n" for k, value in enumerate(VALUES)),
    "three columns": text("%Y,%m,%d", header=("Year", "Month", "Day", "load")),
    "utf-16": text().encode("utf-16"),
    "byte order mark": text().encode("utf-8-sig"),
    "old mac": text().replace("\n", "\r"),
    "title": 'Load in 2023\nExported,2023-03-01\n\n# a "remark\n' + text(),
    "units row": text().replace("load\n", "load\n,kW\n"),
    "no units": text().replace("load\n", "load\n,-\n"),
    "group row": "Site A,\n" + text(),
    "empty rows": text().replace("\n", ",\n\n,,\n"),
    "total": text() + "Total,45060\nSource: the meter\n",
    "fence": "```csv\n" + text() + "```\n",
    "separator line": "sep=;\n" + text(separator=";"),
    "no header": text(header=None),
    "header as a comment": "# " + text(),
    "joined exports": text().replace("2023-01-20", "date,load\n2023-01-20"),
    "count of rows": text() + "(40 rows affected)\n",
    "row numbers, as R writes them": "date load\n"
    + "".join(f'"{k}" {line}\n' for k, line in enumerate(text(separator=" ", header=None).splitlines(), 1)),
    "row numbers": "".join(f"{k - 1 if k else ''},{line}\n" for k, line in enumerate(text().splitlines())),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(read, name):
    assert read(SAVED[name]).frame.rows() == list(zip(DAYS, VALUES, strict=True))


@pytest.mark.parametrize(
    ("name", "encoding", "flag"),
    [("Beë Güté", "utf-8", None), ("Größe °C", "cp1252", None), ("Нагрузка", "cp1251", "cp1251")],
)
def test_encodings(read, name, encoding, flag):
    assert read(text(header=("date", name)).encode(encoding), encoding=flag).targets == [name]


def test_a_workbook_with_notes_and_a_margin(read):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes on the load"])
    sheet = book.create_sheet("data")
    for row in [[], ["date", "load"], *zip(DAYS, VALUES, strict=True)]:
        sheet.append([None, *row])
    book.save(content)
    assert read(content.getvalue()).frame.rows() == list(zip(DAYS, VALUES, strict=True))
    with pytest.raises(FileError, match="no sheet 'Data2'"):
        read(content.getvalue(), sheet="Data2")


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["1749-01", "1749-02"], (1749, 1, 1)),
        (["Mar-99", "Apr-99"], (1999, 3, 1)),
        (["03/2020", "04/2020"], (2020, 3, 1)),
        ([f"{month:02}.2020" for month in range(3, 13)], (2020, 3, 1)),
        ([f"2020.{month:02}" for month in range(3, 13)], (2020, 3, 1)),
        (["1701010800", "1701010801"], (2023, 11, 26, 15, 0, 0, 0, dt.UTC)),
        (["2020Q2", "Q3 2020"], (2020, 4, 1)),
        (["2020-W02", "2020-W03"], (2020, 1, 6)),
        (["202003", "202004"], (2020, 3, 1)),
        (["1st March 2020 1:05 pm", "2nd March 2020"], (2020, 3, 1, 13, 5)),
        (["13/03/2004 18.30.00", "13/03/2004 24:00"], (2004, 3, 13, 18, 30)),
        (["20200301T063000", "20200301T070000"], (2020, 3, 1, 6, 30)),
        (["2020-03-01T06:30:00.25-0130", "2020-03-01T09:00Z"], (2020, 3, 1, 8, 0, 0, 250000, dt.UTC)),
        (["45303.041667", "45303.083333"], (2024, 1, 12, 1)),
        (["1700000000", "1700000060"], (2023, 11, 14, 22, 13, 20, 0, dt.UTC)),
    ],
)
def test_spellings_of_time(read, cells, first):
    assert read("time,y\n" + "".join(f"{cell},1\n" for cell in cells)).frame["time"][0] == dt.datetime(*first)


def test_an_ambiguous_date_or_number_needs_its_flag(read):
    monthly = "date,y\n" + "".join(f"01/{month:02}/2024,1\n" for month in range(1, 13))
    with pytest.raises(FileError, match=r"'01/02/2024'\. Say which with --date-order dmy or --date-order mdy"):
        read(monthly)
    assert read(monthly, date_order="dmy").frame["date"][1] == dt.datetime(2024, 2, 1)
    points = text(number=lambda value: "1.234", separator=";")
    with pytest.raises(FileError, match="--decimal"):
        read(points)
    assert (read(points, decimal=",").frame["load"][0], read(points, decimal=".").frame["load"][0]) == (1234, 1.234)


@pytest.mark.parametrize(("name", "day"), [("jour", "%d févr. %Y"), ("date", "%d/%m")])
def test_dates_that_cannot_be_read_are_not_ignored(read, name, day):
    content = text(day, header=(name, "load"))
    with pytest.raises(FileError, match=r"cannot be read as a date \(lines? 2\b.*--time none"):
        read(content)
    assert read(content, Roles(time=["none"])).frame["load"].to_list() == VALUES


def test_local_times_through_a_clock_change(read):
    content = "date;time;y\n" + "".join(f"31.10.2021;{hour:02}:00;1\n" for hour in (1, 2, 2, 3))
    assert read(content, timezone="Europe/Berlin").frame["time"].diff()[1:].to_list() == [dt.timedelta(hours=1)] * 3


def test_negative_numbers_as_accountants_write_them(read):
    assert read("y\n(1.5)\n2.5-\n3.5-\n4\n").frame["y"].to_list() == [-1.5, -2.5, -3.5, 4]


def test_missing_values(read):
    content = (
        text().replace("987.75", "n/a").replace("995.25", "#DIV/0!").replace("1002.75", "").replace("1010.25", "-9999")
    )
    assert read(content).frame["load"][:6].to_list() == [980.25, None, None, None, None, 1017.75]
    assert read(content, missing=("none",)).frame["load"][4] == -9999
    assert read(text().replace("987.75", "-5.0"), missing=("-5",)).frame["load"][1] is None


def test_an_undated_column_keeps_its_empty_cells_and_reports_its_empty_lines(read):
    data = read('y\n1\n""\n3\n\n4\n')
    assert data.frame["y"].to_list() == [1, None, 3, 4]
    assert "Skipped 1 empty" in data.remarks()[1]


def test_a_repeated_negative_value_is_kept_and_pointed_out(read):
    data = read(text(number=lambda value: "-500" if value < 1010 else str(value)))
    assert data.frame["load"][0] == -500
    assert "--missing=-500" in data.table.notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text().replace("980.25", "about 980"), r"'about 980', which is not a number \(line 2\)"),
        (text().replace("987.75", "about 980"), r"'about 980', which is not a number \(line 3\)"),
        ("title\n\n" + text().replace("2023-01-07", "2023-02-30"), r"'2023-02-30'.*\(line 6\)"),
        (text().replace("2023-01-17", ""), r"is empty \(line 14\)"),
        (text().replace("1002.75", "1,002.75"), "Line 5 has 3 cells"),
        (text(header=("load", "load")), "Two columns are named"),
        (text(number=lambda value: str(value).replace(".", ",")), "2 names, but the rows have 3 cells"),
        (text().replace("995.25", "0.99 k"), r"'0.99 k', which is not a number \(line 4\)"),
        (text().replace("995.25", "99\0\0\0\0"), "not a number|not Parquet"),
        (text().replace("\n", ",a\n").replace("995.25,a", '995.25,"a'), "Line 4 opens a quote"),
        (text("%Y-%m-%d 00:00").replace("07 00:00", "07 00:75"), "cannot be read as a date"),
        (text(header=("date", "^load$")), "would be read as a pattern"),
        ("date,load\n", "no rows"),
        ("", "The file is empty"),
        (b"PK\x03\x04junk", "not a readable xlsx"),
        (b"PAR1junk", "Parquet file is damaged"),
        (np.random.default_rng(0).bytes(2000), "not Parquet, xlsx, .npy or text"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(FileError, match=message):
        read(content)


def test_text_that_is_padded_with_nul(read):
    rows = [f"{site},{line}" for site in ("North", "South") for line in text().splitlines()[1:]]
    content = "site,date,load\n" + "\n".join(rows).replace("North", "North\0", 1)
    assert read(content).frame["site"].n_unique() == 2


def test_a_total_without_a_label_is_left_out(read):
    assert read("\n".join(map(str, ["y", *VALUES, sum(VALUES)]))).frame["y"].to_list() == VALUES


def test_facts_above_the_header_are_not_data(read):
    rows = [f"a,{day:%Y-%m-%d},{value},1" for day, value in zip(DAYS, VALUES, strict=True)]
    facts = ["Latitude,48.2", "Longitude,16.4", "Height,198", "site,date,load,count"]
    assert read("\n".join(facts + rows)).frame["load"].to_list() == VALUES


def test_a_fault_in_an_unused_column_stops_nothing(read):
    content = text(number=lambda value: f"{value},{value}", header=("date", "a", "b")).replace("987.75\n", "?!\n")
    assert read(content, Roles(target=["A"])).frame["a"].to_list() == VALUES


@pytest.mark.parametrize(
    ("header", "row", "roles"),
    [
        ("store,date,note,sales", "00{s},2020-01-{k:02},x,{v}", ("date", ["store"], ["sales"])),
        ("region,item,date,sales", "r{a},i{b},2020-01-{k:02},{v}", ("date", ["region", "item"], ["sales"])),
        ("store,dept,date,sales", "{a},{b},2020-01-{k:02},{v}", ("date", ["store", "dept"], ["sales"])),
        ("id,x", "c{s},{v}", (None, ["id"], ["x"])),
        ("till,hall,date,x", "#{s},a,2020-01-{k:02},{v}", ("date", ["till"], ["x"])),
        ("run,t,x", "{s},{k},{v}", ("t", ["run"], ["x"])),
        ("t,x,y", "{t},{v},{v}", ("t", [], ["x", "y"])),
        ("response time,x", "{v},{v}", (None, [], ["response time", "x"])),
        ("date,hour,x", "2020-01-2{s},{k},{v}", ("time", [], ["x"])),
        ("date,Hour Ending,x", "2020-01-2{s},{k},{v}", ("time", [], ["x"])),
        ("Month,x", "{n}-0{q},{v}", (None, [], ["x"])),
        (",run,t,x", "{q}{n},{s},{k},{v}", ("t", ["run"], ["x"])),
        ("x,__index_level_0__", "{v},{k}", (None, [], ["x"])),
        ("Year,Qtr,x", "19{n:02},{q},{v}", ("date", [], ["x"])),
        ("year,quarter,x", "19{n:02},{q},{v}", ("date", [], ["x"])),
    ],
)
def test_roles_are_found(read, header, row, roles):
    rng, lines = np.random.default_rng(0), [header]
    for i in range(80):
        s, k = divmod(i, 20)
        lines.append(
            row.format(s=s, a=s // 2, b=s % 2, k=k + 1, t=round(i * 0.02, 2), n=i // 4, q=i % 4 + 1, v=rng.random())
        )
    data = read("\n".join(lines))
    assert (data.time, data.id, data.targets) == roles


def test_an_id_with_two_spellings_is_refused(read):
    rows = [f"{site},{line}" for site in ("North", "South") for line in text().splitlines()[1:]]
    with pytest.raises(FileError, match=r"both 'North' and 'NORTH' \(line 2\)"):
        read("site,date,load\n" + "\n".join(rows).replace("North", "NORTH", 1))


def test_typed_files(tmp_path: Path):
    pl.DataFrame({"date": [day.date() for day in DAYS], "load": VALUES}).write_parquet(tmp_path / "a.parquet")
    np.save(tmp_path / "a.npy", np.column_stack([np.arange(40), VALUES]))
    for name, targets in (("a.parquet", ["load"]), ("a.npy", ["column1", "column2"])):
        data = read_dataset(Table(tmp_path / name, Spelling()), Roles())
        assert (data.targets, data.frame[:, -1].to_list()) == (targets, VALUES)
