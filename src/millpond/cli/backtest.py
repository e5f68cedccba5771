"""`millpond backtest`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from millpond.cli.options import File, Levels, Output, Reading, Roles, Settings, parse_levels


def backtest(
    *,
    file: File,
    horizon: Annotated[int, Option(min=1, metavar="ROWS", help="How far ahead to forecast.")],
    origins: Annotated[int | None, Option(min=1, metavar="N", help="How many forecasts to make. Default: 5.")] = None,
    step: Annotated[int | None, Option(min=1, metavar="ROWS", help="Between origins. Default: the horizon.")] = None,
    roles: Roles,
    output: Output = None,
    forecasts: Annotated[Path | None, Option(metavar="FILE", help="Write every forecast and its actual value.")] = None,
    levels: Levels = None,
    reading: Reading,
    settings: Settings,
) -> None:
    """Score forecasts of the file's last rows beside naive ones."""
    percentages = parse_levels(levels)
    from millpond.cli import dataset, holdout, models, outputs
    from millpond.files.faults import listed
    from millpond.files.writing import table_bytes
    from millpond.tables.backtesting import steps_back

    outputs.check_paths([output, forecasts], [file])
    for path in (output, forecasts):
        outputs.check_table_name(path)
    data = dataset.read_dataset(dataset.open_table(file, reading), roles)
    dataset.split_trailing(data)
    with data.table.naming_file():
        if model := models.array_forecaster(data, settings, levels):
            rows = len(data.frame) - 1 - steps_back(len(data.frame), horizon, origins, step or horizon)
            scores, paths = holdout.backtest(model, data.frame.select(data.targets), rows, horizon)
            remarks = [models.describe(model)]
        else:
            model = models.table_forecaster(data, horizon, settings)
            found = model.backtest(data.frame, origins=origins, step=step, levels=percentages)
            scores, paths, remarks = found.scores, found.forecasts, [found.fitted.summary()]
            remarks += [f"Series outside the backtest: {listed(found.left_out)}"] * bool(found.left_out)
    remarks = [*data.remarks(), *remarks, f"Scored {paths['origin'].n_unique():,} origins."]
    others = {forecasts: table_bytes(paths, forecasts.suffix)} if forecasts else {}
    outputs.deliver(scores, output, remarks, others)
