"""Options that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

FILE_HELP = "CSV, TSV, Parquet, xlsx or .npy; - for standard input."
File = Annotated[Path, Argument(metavar="FILE", help=FILE_HELP)]
Output = Annotated[
    Path | None, Option("--output", "-o", help="Write a .csv, .tsv, .parquet, .xlsx or .npy file, not CSV on stdout.")
]
Levels = Annotated[str | None, Option(metavar="80,95", help="The intervals' levels in percent, or none.")]
Names = list[str] | None
AllowFewRows = Annotated[bool, Option("--allow-few-rows", help="Write the file even if it reveals the rows.")]


def _columns(help: str) -> Any:
    return Option(metavar="COL", help=help)


@dataclass
class Roles:
    """A flag may be repeated, or name several columns with commas."""

    target: Annotated[Names, _columns("Columns to forecast. Default: every numeric one.")] = None
    time: Annotated[Names, _columns("The time, its parts as in year,month, or none. Default: found.")] = None
    id: Annotated[Names, _columns("What tells one series from another. Default: found.")] = None
    covariates: Annotated[Names, _columns("Columns that are known ahead.")] = None
    past_covariates: Annotated[Names, _columns("Columns that are known only up to the present.")] = None


@dataclass
class Reading:
    date_order: Annotated[str | None, Option(metavar="dmy|mdy|ymd", help="How to read a date like 01/02/2024.")] = None
    decimal: Annotated[str | None, Option(metavar=".|,", help="The decimal mark.")] = None
    missing: Annotated[Names, Option(metavar="MARK", help="A value that means no value, such as -200.")] = None
    timezone: Annotated[str | None, Option(metavar="ZONE", help="Where the rows are from, as Europe/Paris.")] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="The text's encoding, such as cp1252.")] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")] = None


@dataclass
class Settings:
    season: Annotated[list[int] | None, Option(metavar="ROWS", help="A season's length; may be repeated.")] = None
    units: Annotated[int | None, Option(min=1, metavar="N", help="The size of each reservoir.")] = None
    seed: Annotated[int, Option(min=0, metavar="N", help="The seed of the reservoirs.")] = 0
    jobs: Annotated[int | None, Option(min=1, metavar="N", help="The most cores to use. Default: all.")] = None


def parse_levels(text: str | None) -> list[float]:
    try:
        return [] if text in ("none", "") else [float(part.strip("% ")) for part in (text or "80,95").split(",")]
    except ValueError:
        raise ValueError(f"--levels takes percentages such as 80,95, or none; got {text!r}.") from None


def with_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command one option for each field of those parameters that are dataclasses."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in parameters.items() if dataclasses.is_dataclass(each.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def run(**options: Any) -> Any:
        grouped = {
            name: group(**{field: options.pop(field) for field in fields[name]}) for name, group in groups.items()
        }
        return command(**options, **grouped)

    flat = [each for name in parameters for each in fields.get(name, {name: parameters[name]}).values()]
    run.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in flat}
    return run
