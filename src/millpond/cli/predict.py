"""`millpond predict`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from millpond.cli.options import File, Names, Output, Reading, Roles


def predict(
    *,
    file: File,
    model: Annotated[Path, Option(metavar="FILE", help="A model from `fit --inputs`.")],
    inputs: Annotated[Names, Option(metavar="COL", help="The input columns. Default: the model's.")] = None,
    time: Annotated[Names, Option(metavar="COL", help="What orders the rows. Default: found.")] = None,
    id: Annotated[Names, Option(metavar="COL", help="What tells one sequence from another.")] = None,
    output: Output = None,
    reading: Reading,
) -> None:
    """Map each row of inputs to outputs."""
    from millpond import ESNRegressor
    from millpond.cli import dataset, models, outputs

    outputs.check_paths([output], [file, model])
    outputs.check_table_name(output)
    fitted = models.load_fitted(model)
    if not isinstance(fitted, ESNRegressor):
        raise ValueError(f"{model} holds a {type(fitted).__name__}, and `predict` needs a model from `fit --inputs`.")
    table = dataset.open_table(file, reading)
    roles = Roles(time=time, id=id, covariates=inputs or models.input_names(fitted) or table.named("number"))
    data = dataset.read_dataset(table, roles, with_targets=False)
    outputs.deliver(models.predict(fitted, data), output, data.remarks())
