"""`millpond fit`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from millpond.cli.options import File, Names, Reading, Roles, Settings


def fit(
    *,
    file: File,
    model: Annotated[Path, Option("--model", "--output", "-o", metavar="FILE", help="Where to save the model.")],
    horizon: Annotated[int, Option(min=1, metavar="ROWS", help="How far ahead a dated table will be forecast.")] = 12,
    inputs: Annotated[Names, Option(metavar="COL", help="Learn the targets from these, for `predict`.")] = None,
    roles: Roles,
    reading: Reading,
    settings: Settings,
) -> None:
    """Fit and save a forecaster, or a map from --inputs to outputs."""
    if inputs and (roles.covariates or roles.past_covariates or settings.season):
        raise ValueError("--inputs fits a map from inputs to outputs, which takes no covariates or seasons.")
    from millpond.cli import dataset, models, outputs

    outputs.check_saving(model, [file])
    data = dataset.read_dataset(
        dataset.open_table(file, reading), replace(roles, covariates=inputs or roles.covariates)
    )
    if inputs:
        fitted, remarks = models.fit_regressor(data, settings)
    else:
        dataset.split_trailing(data)
        fitted, remarks = models.fit_forecaster(data, horizon, settings)
    fitted.save(model)
    outputs.say([*data.remarks(), *remarks, f"Wrote {model}."])
