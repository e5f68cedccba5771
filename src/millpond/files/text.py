"""The table in a text file: its encoding, its separator and its quoting."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import chardet

from millpond.errors import TooLargeError
from millpond.files.layout import COMMENT, HEAD, VALUE, Cells, Row, find_table

# A table has too few letters to tell one old code page from another.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_LONGEST_LINE = 10**6


def read_text(data: bytes, encoding: str | None) -> Cells:
    used = encoding or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    try:
        lines = _lines(io.TextIOWrapper(io.BytesIO(data), used or "utf-8"))
        head = list(islice(lines, HEAD))
        separator = _find_separator(head)
        rows = _split(chain(head, lines), separator)
        cells = find_table(rows, max(data.count(b"\n"), data.count(b"\r")), separator)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"The file is not Parquet, xlsx, .npy or text ({error}). If it is text, name its --encoding."
        ) from None
    _check_quoting(cells, separator)
    if not encoding and "1252" in str(used) and not data.isascii():
        cells.notes.append("Read the text as Windows-1252; if names look wrong, give its --encoding.")
    return cells


def _lines(text: io.TextIOWrapper) -> Iterator[str]:
    while line := text.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise TooLargeError(f"A line is over the limit of {_LONGEST_LINE:,} characters. Give each time its row.")
        line = line.removeprefix("\ufeff")
        yield _mended(line) if '"' in line else line


def _mended(line: str) -> str:
    if line.startswith("#") and line.count('"') % 2:  # A stray mark in a comment would swallow the next lines.
        return line.replace('"', "")
    return "NA" if line.strip() == '""' else line  # A lone empty cell, as pandas writes it.


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"Line {line} is not valid CSV: {error}. Look for a quote that is not closed.") from None


def _find_separator(head: list[str]) -> str:
    """The first separator that cuts most lines."""
    head = [line for line in head if line.strip() and not COMMENT.match(line)]
    if len(head) > 1 and "," not in head[0] and all(re.fullmatch(r"-?\d+(,\d+)?\s*", x) for x in head[1:]):
        return ";"  # One column with decimal commas.
    for separator in "\t;|, ":
        widths = Counter(len(cells) > 1 for _, cells in _split(head, separator))
        if widths[True] > widths[False]:
            return separator
    return ","


def _check_quoting(cells: Cells, separator: str) -> None:
    """Refuse a cell that has swallowed the rows after it."""
    for column in cells.frame:
        for row in column.str.contains("\n", literal=True).arg_true():
            parts = column[row].split("\n")[1].split(separator)
            if len(parts) >= cells.frame.width and any(map(VALUE.match, parts)):
                raise ValueError(f"Line {cells.lines[row]} opens a quote that takes in the next row. Close it.")
