"""Finding the table among the lines of a file: its header and its last row."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import polars as pl

from millpond.files.dates import TIME_NAME
from millpond.files.days import MONTHS
from millpond.files.limits import check_shape
from millpond.files.spelling import BLANK

Row = tuple[int, list[str]]  # A line number and that line's cells.

HEAD = 300  # Rows that are examined to find the layout.
COMMENT = re.compile(r"(#(?!n/a|nv\b|[a-z/0]+[!?])|//|```|sep=.?$)", re.IGNORECASE)
VALUE = re.compile(rf"[-+−(]?[$€£¥]?\s?[-+]?[.,]?\d|(q[1-4]|({'|'.join(MONTHS)})[a-z]*)\W+\d", re.IGNORECASE)
_BATCH = 500  # More rows at once would keep Python's garbage collector busy.
_COUNT = re.compile(r"\d (rows?|records?)\b", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean)\b", re.IGNORECASE)


@dataclass
class Cells:
    """A table's columns, the line that each row came from, and what was left out on the way."""

    frame: pl.DataFrame
    lines: pl.Series
    notes: list[str]
    separator: str | None = None
    is_array: bool = False  # Every column is a channel.

    def __post_init__(self) -> None:
        for name in self.frame.columns:
            if name == "*" or (name.startswith("^") and name.endswith("$")):  # Polars would select by it.
                raise ValueError(f"The column name {name!r} would be read as a pattern. Rename the column.")


def find_table(rows: Iterator[Row], most_rows: int, separator: str | None = None) -> Cells:
    """Drop titles, comments, units, empty rows, repeated headers and totals, and name the columns."""
    rows = (row for row in rows if "".join(row[1]).strip().strip("\0\x1a"))
    head = _without_comments([(line, [cell.strip() for cell in cells]) for line, cells in islice(rows, HEAD)])
    if not head:
        raise ValueError("The file is empty.")
    check_shape(len(head), max(len(cells) for _, cells in head))
    names, first = _find_header([cells for _, cells in head])
    check_shape(most_rows, len(names))
    body = chain(head[first:], rows)
    batches = [_columns([], len(names))]
    while batch := list(islice(body, _BATCH)):
        batches.append(_columns(batch, len(names)))
    # Fixed-width exports pad text with NUL. After a digit, it is more likely damage.
    tidy = pl.col(pl.String).str.normalize("NFC").str.replace(r"([^\d.,\x00])\x00+$", "$1").str.strip_chars()
    frame = pl.concat(batches, rechunk=True).with_columns(tidy)
    if any(map(_is_word, names)):
        frame = frame.filter(pl.any_horizontal(pl.nth(i) != name for i, name in enumerate(names[:10])))
    frame, notes = _without_footer(frame)
    kept = [i for i, name in enumerate(names) if name or (frame[str(i)] != "").any()]
    named = _distinct([names[i] or f"column{place}" for place, i in enumerate(kept, 1)])
    columns = frame.select(pl.col(str(i)).alias(name) for i, name in zip(kept, named, strict=True))
    if columns.is_empty():
        raise ValueError("The file has a header but no rows of data.")
    return Cells(columns, frame["line"], notes, separator)


def _is_comment(cells: list[str]) -> bool:
    """Whether a row is a remark, rather than data whose id starts like one."""
    return bool(COMMENT.match(cells[0])) and (cells[0].startswith("# ") or not any(map(VALUE.match, cells[1:])))


def _without_comments(head: list[Row]) -> list[Row]:
    kept = [row for row in head if not _is_comment(row[1])]
    if kept and kept[0] is not head[0] and len(kept[0][1]) > 1:
        line, cells = head[head.index(kept[0]) - 1]
        if len(cells) == len(kept[0][1]) and any(map(VALUE.match, kept[0][1])):
            return [(line, [cells[0].lstrip("# "), *cells[1:]]), *kept]  # numpy.savetxt's header.
    return kept


def _is_word(cell: str) -> bool:
    return not VALUE.match(cell) and not re.match(BLANK, cell)


def _find_header(head: list[list[str]]) -> tuple[list[str], int]:
    """The column names, blank where there are none, and the index of the first row of data."""
    body = head[len(head) // 2 :]
    width = Counter(len(cells) for cells in body if any(map(VALUE.match, cells))).most_common(1)
    usual = width[0][0] if width else len(head[0])
    lengths = [len(cells) for cells in head]
    head = [cells + [""] * (usual - len(cells)) for cells in head]
    body = head[len(head) // 2 :]
    valued = [i for i in range(usual) if sum(bool(VALUE.match(row[i])) for row in body) > len(body) / 2]
    if not valued:
        return head[0], 1
    if usual > 1 and len(head) > 1 and head[0][0] == "" and head[0][1:] == [str(i) for i in range(usual - 1)]:
        return head[0], 1  # A pandas frame without column names.
    plain = [not any(_is_word(row[i]) for i in valued) and any(VALUE.match(row[i]) for i in valued) for row in head]
    # Rows that fill few of the columns may be facts about the file, such as "Latitude, 48.2".
    full = next((i for i, row in enumerate(head) if 2 * sum(bool(row[k]) for k in valued) > len(valued)), 0)
    start = next((i for i in range(full, len(head)) if all(plain[i : i + 3])), len(head))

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
    while first < start and not any(VALUE.match(head[first][i]) for i in valued) and len(valued) > 1:
        first += 1  # A row of units.
    if 1 < lengths[header] <= valued[-1]:
        return _with_row_numbers(head[header][: lengths[header]], head[first:], usual), first
    return head[header], first


def _with_row_numbers(names: list[str], rows: list[list[str]], width: int) -> list[str]:
    """R writes no cell above its row numbers. Any other short header leaves open which column has which name."""
    if len(names) + 1 == width and all(row[0].isdigit() for row in rows) and len({row[0] for row in rows}) == len(rows):
        return ["", *names]
    raise ValueError(
        f"The header has {len(names)} names, but the rows have {width} cells. "
        "Name every column, and put quotes around values that hold the separator, such as decimal commas."
    )


def _follows_data(head: list[list[str]], plain: list[bool], index: int) -> bool:
    return plain[index - 1] and any(map(VALUE.match, head[index]))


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
        remark = len(cells) > 1 and sum(map(bool, cells)) == 1 and (_is_word(label) or _COUNT.search(label))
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
