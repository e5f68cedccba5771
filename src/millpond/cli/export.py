"""`millpond export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def export(
    *,
    model: Annotated[Path, Argument(metavar="MODEL", help="A saved regressor, forecaster or classifier.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="PATH", help="A .c file, or a folder for one named after the model.")
    ] = Path(),
    precision: Annotated[str, Option(metavar="double|float", help="The type of the numbers.")] = "double",
    name: Annotated[
        str | None, Option(metavar="WORD", help="What the C names start with. Default: the file's.")
    ] = None,
    tolerance: Annotated[
        float | None,
        Option(help="Refuse float if rounding would move the outputs by more than this share of their spread."),
    ] = None,
) -> None:
    """Write a model as C99: a source file, its header, and test vectors."""
    from millpond import load
    from millpond.cli import outputs
    from millpond.export.source import export_c, identifier

    path = output / f"{identifier(name or model.stem)}.c" if output.is_dir() else output
    outputs.check_paths([path], [model])
    written = export_c(load(model), path, precision=precision, name=name, tolerance=tolerance)
    wrote = [f"Wrote {each}." for each in (written.source, written.header, written.test)]
    outputs.say([*wrote, f"Rounding moves the outputs by about {written.error:.1g} of their spread."])
