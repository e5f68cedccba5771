"""Where results go. Nothing is written until everything has been computed."""

import io
import sys
import warnings
from pathlib import Path
from typing import Any

import polars as pl

from millpond.extras import require
from millpond.files.writing import table_bytes
from millpond.storage.atomic import write_atomically


def check_paths(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Refuse, before the work, a result that could not be written or would replace an input."""
    taken = [path for path in inputs if path and str(path) != "-"]
    for path in (path for path in outputs if path and str(path) != "-"):
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(
                f"Cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}."
            )
        for other in taken:
            if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise ValueError(f"{path} is also another of this command's files. Write to a different one.")
        taken.append(path)


def check_saving(path: Path, inputs: list[Path | None], what: str = "a model", suffix: str = ".esn") -> None:
    """`check_paths` for a model or another of millpond's own files, which must not take a table's name."""
    if path.suffix.lower() in (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".npy") or str(path) == "-":
        raise ValueError(f"Cannot save {what} as {path}. Use a name such as {path.stem}{suffix}.")
    check_paths([path], inputs)


def check_table_name(path: Path | None) -> None:
    if path and path.suffix.lower() in (".esn", ".png", ".pdf", ".svg", ".xls", ".json", ".py"):
        raise ValueError(f"Cannot write a table to {path}. Use .csv, .tsv, .parquet, .xlsx or .npy.")


def check_plot_name(path: Path | None) -> None:
    if path:
        if path.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg"):
            raise ValueError(f"Cannot draw into {path}. Use .png, .svg, .pdf or .jpg.")
        require("matplotlib", "plot")


def picture_bytes(figure: Any, path: Path) -> bytes:
    picture = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # About letters that the font lacks.
        figure.savefig(picture, format=path.suffix[1:].lower(), dpi=110)
    return picture.getvalue()


def deliver(
    frame: pl.DataFrame, output: Path | None, remarks: list[str], others: dict[Path, bytes] | None = None
) -> None:
    """Write the table to its file or stdout, any other files, and the remarks to stderr."""
    files = dict(others or {})
    if output and str(output) != "-":
        files[output] = table_bytes(frame, output.suffix)
    write_atomically({path: [content] for path, content in files.items()})
    say(remarks + [f"Wrote {path}." for path in files])
    if output not in files:
        sys.stdout.buffer.write(table_bytes(frame, ".csv"))
        sys.stdout.buffer.flush()


def say(remarks: list[str]) -> None:
    print(printable(remarks), file=sys.stderr)


def printable(lines: list[str]) -> str:
    """Without the control characters that a file's text may hold."""
    return "".join(each if each.isprintable() or each == "\n" else " " for each in "\n".join(lines))
