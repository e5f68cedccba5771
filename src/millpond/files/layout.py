"""Finding the table among the lines of a file: its separator, its header and its last row."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import polars as pl

from millpond.files.dates import MONTHS, TIME_NAME
from millpond.files.spelling import BLANK

Row = tuple[int, list[str]]  # A line number and that line's cells.

HEAD = 300  # Rows that are examined to find the layout.
_BATCH = 500  # More rows at once would keep Python's garbage collector busy.
_COMMENT = re.compile(r"(#(?!n/a|nv\b|[a-z/0]+[!?])|//|```|sep=.?$)", re.IGNORECASE)
_VALUE = re.compile(rf"[-+−(]?[$€£¥]?\s?[-+]?[.,]?\d|(q[1-4]|({'|'.join(MONTHS)})[a-z]*)\W+\d", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean)\b", re.IGNORECASE)


@dataclass
class Cells:
    """A table's columns, the line that each row came from, and what was left out on the way."""

    frame: pl.DataFrame
    lines: pl.Series
    notes: list[str]
    separator: str | None = None
    is_array: bool = False  # Every column is a channel.


def split_text(text: Iterable[str], separator: str) -> Iterator[Row]:
    """Cut lines into cells."""
    lines = (_mended(line) if '"' in line else line for line in text)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        raise ValueError(f"Line {reader.line_num} is not valid CSV: {error}.") from None


def _mended(line: str) -> str:
    if line.startswith("#") and line.count('"') % 2:  # A stray mark in a comment would swallow the next lines.
        return line.replace('"', "")
    return "NA" if line.strip() == '""' else line  # A lone empty cell, as pandas writes it.


def find_separator(head: list[str]) -> str:
    """The separator that cuts most lines into the same number of cells."""
    head = [line for line in head if line.strip() and not _COMMENT.match(line)]
    if len(head) > 1 and "," not in head[0] and all(re.fullmatch(r"-?\d+(,\d+)?\s*", x) for x in head[1:]):
        return ";"  # One column with decimal commas.
    for separator in "\t;|, ":
        widths = Counter(len(cells) for _, cells in split_text(head, separator))
        if sum(count for width, count in widths.items() if width > 1) > len(head) / 2:
            return separator
    return ","


def find_table(rows: Iterator[Row]) -> Cells:
    """Drop titles, comments, units, empty rows and totals, and name the columns."""
    rows = (row for row in rows if "".join(row[1]).strip())
    head = [(line, [cell.strip() for cell in cells]) for line, cells in islice(rows, HEAD)]
    head = _without_comments(head)
    if not head:
        raise ValueError("The file is empty.")
    names, first = _find_header([cells for _, cells in head])
    body = chain(head[first:], rows)
    batches = []
    while batch := list(islice(body, _BATCH)):
        batches.append(_columns(batch, len(names)))
    if not batches:
        raise ValueError("The file has a header but no rows of data.")
    tidy = pl.col(pl.String).str.normalize("NFC").str.strip_chars(" \t\r\n\0\u00a0")
    frame, notes = _without_footer(pl.concat(batches, rechunk=True).with_columns(tidy))
    kept = [i for i, name in enumerate(names) if name or (frame[str(i)] != "").any()]
    named = _distinct([names[i] or f"column{place}" for place, i in enumerate(kept, 1)])
    columns = frame.select(pl.col(str(i)).alias(name) for i, name in zip(kept, named, strict=True))
    return Cells(columns, frame["line"], notes)


def _is_comment(cells: list[str]) -> bool:
    """Whether a row is a remark, rather than data whose id starts like one."""
    return bool(_COMMENT.match(cells[0])) and (cells[0].startswith("# ") or not any(map(_VALUE.match, cells[1:])))


def _without_comments(head: list[Row]) -> list[Row]:
    kept = [row for row in head if not _is_comment(row[1])]
    if kept and kept[0] is not head[0] and len(kept[0][1]) > 1:
        line, cells = head[head.index(kept[0]) - 1]
        if len(cells) == len(kept[0][1]) and any(map(_VALUE.match, kept[0][1])):
            return [(line, [cells[0].lstrip("# "), *cells[1:]]), *kept]  # numpy.savetxt's header.
    return kept


def _is_word(cell: str) -> bool:
    return not _VALUE.match(cell) and not re.match(BLANK, cell)


def _find_header(head: list[list[str]]) -> tuple[list[str], int]:
    """The column names, blank where there are none, and the index of the first row of data."""
    body = head[len(head) // 2 :]
    width = Counter(len(cells) for cells in body if any(map(_VALUE.match, cells))).most_common(1)
    usual = width[0][0] if width else len(head[0])
    head = [cells + [""] * (usual - len(cells)) for cells in head]
    body = head[len(head) // 2 :]
    valued = [i for i in range(usual) if sum(bool(_VALUE.match(row[i])) for row in body) > len(body) / 2]
    if not valued:
        return head[0], 1
    if usual > 1 and len(head) > 1 and head[0][0] == "" and head[0][1:] == [str(i) for i in range(usual - 1)]:
        return head[0], 1  # A pandas frame without column names.
    plain = [not any(_is_word(row[i]) for i in valued) and any(_VALUE.match(row[i]) for i in valued) for row in head]
    start = next((i for i in range(len(head)) if all(plain[i : i + 3])), len(head))

    def merit(index: int) -> tuple[int, int, bool, int]:
        cells = {cell for cell in head[index][:usual] if cell}
        words = [cell for cell in cells if _is_word(cell)]
        return len(words) + len(cells), len(words), any(map(TIME_NAME.search, words)), index

    # Past the first row that is plainly data, a word is a faulty cell and no header.
    above = [i for i in range(start) if not plain[i] and (i == 0 or not _follows_data(head, plain, i))]
    if not above:
        return [""] * usual, 0
    header = max(above, key=merit)
    first = header + 1
    while first < start and not any(_VALUE.match(head[first][i]) for i in valued) and len(valued) > 1:
        first += 1  # A row of units.
    return head[header], first


def _follows_data(head: list[list[str]], plain: list[bool], index: int) -> bool:
    return plain[index - 1] and any(map(_VALUE.match, head[index]))


def _columns(batch: list[Row], width: int) -> pl.DataFrame:
    batch = [row for row in batch if not (row[1][0].startswith(("#", "/", "`")) and _is_comment(row[1]))]
    for line, cells in batch:
        if len(cells) != width:
            if any(map(str.strip, cells[width:])):
                raise ValueError(
                    f"Line {line} has {len(cells)} cells, but the table has {width} columns. "
                    "Put quotes around values that hold the separator."
                )
            cells[width:] = [""] * (width - len(cells))
    columns = {str(i): pl.Series([cells[i] for _, cells in batch], dtype=pl.String) for i in range(width)}
    return pl.DataFrame(columns | {"line": pl.Series([line for line, _ in batch], dtype=pl.Int64)})


def _without_footer(frame: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    notes: list[str] = []
    while frame.height > 1 and len(notes) < 10:
        *cells, line = frame.row(-1)
        place, label = next((i, cell) for i, cell in enumerate([*cells, "?"]) if cell)
        remark = len(cells) > 1 and sum(map(bool, cells)) == 1 and _is_word(label)
        if not (remark or (_TOTAL.match(label) and (frame[str(place)] == label).sum() == 1)):
            break
        notes.append(f"Left out line {line} ({label[:40]!r}), which is not data.")
        frame = frame.head(-1)
    return frame, notes


def _distinct(names: list[str]) -> list[str]:
    names = [" ".join(name.split()) for name in names]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Two columns are named {repeated[0]!r}. Give each its own name.")
    return names
