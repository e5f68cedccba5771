"""`millpond summarize`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from millpond.cli.options import AllowFewRows, File, Names, Reading, Roles


def summarize(
    *,
    file: File,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to save the summary.")],
    target: Annotated[Names, Option(metavar="COL", help="Columns to learn. Default: every numeric one.")] = None,
    inputs: Annotated[Names, Option(metavar="COL", help="Map these to the targets, and do not forecast.")] = None,
    time: Annotated[Names, Option(metavar="COL", help="What orders the rows. Default: found.")] = None,
    id: Annotated[Names, Option(metavar="COL", help="What tells one sequence from another.")] = None,
    allow_few_rows: AllowFewRows = False,
    reading: Reading,
) -> None:
    """Federation, step 1: each owner sums up its file."""
    from dataclasses import replace

    from millpond import ESNForecaster, ESNRegressor, federated
    from millpond.cli import outputs, owners

    outputs.check_saving(output, [file], "a summary", ".summary")
    data = owners.read(file, reading, Roles(target, time, id, inputs))
    model = ESNRegressor() if inputs else ESNForecaster()
    arguments = owners.arguments(data, model)
    summary = federated.summarize(model, **arguments)
    if not summary.exposure:
        summary = replace(summary, estimator=federated.tune(model, **arguments))
    summary.save(output, allow_few_rows=allow_few_rows)
    told = "It holds each column's name, count, mean, spread, least and greatest value, and the settings that suit it."
    outputs.say([*data.remarks(), f"Wrote {output}. {told}"])
