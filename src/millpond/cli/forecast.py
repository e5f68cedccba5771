"""`millpond forecast`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from millpond.cli.options import FILE_HELP, Levels, Output, Reading, Roles, Settings, parse_levels


def forecast(
    *,
    file: Annotated[Path | None, Argument(metavar="FILE", help=f"{FILE_HELP} Optional with --model.")] = None,
    horizon: Annotated[int | None, Option(min=1, metavar="ROWS", help="How far ahead to forecast.")] = None,
    roles: Roles,
    future: Annotated[Path | None, Option(metavar="FILE", help="The covariates of the rows to forecast.")] = None,
    model: Annotated[Path | None, Option(metavar="FILE", help="Use a model from `fit`, without refitting.")] = None,
    output: Output = None,
    plot: Annotated[Path | None, Option(metavar="PNG", help="Draw the forecast, as .png, .svg or .pdf.")] = None,
    levels: Levels = None,
    reading: Reading,
    settings: Settings,
) -> None:
    """Forecast the rows that follow a file."""
    if model is None and file is None:
        raise ValueError("Name a FILE to forecast, or a --model. See --help.")
    if model is None and horizon is None:
        raise ValueError("Say how many rows to forecast with --horizon.")
    if model and (settings.season or settings.units or settings.seed):
        raise ValueError("--season, --units and --seed apply to fitting, and --model names a fitted model.")
    percentages = parse_levels(levels)
    from millpond.cli import forecasting, outputs

    outputs.check_paths([output, plot], [file, future, model])
    outputs.check_table_name(output)
    outputs.check_plot_name(plot)
    job = forecasting.Job(horizon, future, percentages, reading)
    if model is None:
        assert file is not None
        result = job.from_file(file, roles, settings, levels)
    else:
        result = job.from_model(model, file, roles, settings.jobs)
    picture = {plot: outputs.picture_bytes(result.figure(), plot)} if plot else {}
    outputs.deliver(result.forecast, output, result.remarks, picture)
