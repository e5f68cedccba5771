"""`millpond info`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from millpond.cli.options import Reading, Roles


def info(
    *, file: Annotated[Path, Argument(metavar="FILE", help="A model or a table.")], roles: Roles, reading: Reading
) -> None:
    """Describe a saved model, or show how a table would be read."""
    from millpond.cli import dataset, outputs
    from millpond.files.faults import listed

    if _is_model(file):
        from millpond import load
        from millpond.cli import models

        model = load(file)
        print(outputs.printable([type(model).__name__, models.describe(model)]))
        return
    from millpond.tables import frames, schema, summary

    data = dataset.read_dataset(dataset.open_table(file, reading), roles)
    dataset.split_trailing(data)
    with data.table.naming_file():
        frame = frames.open_frame(data.frame)
        found = schema.find_schema(frame, data.time, data.id, data.targets, data.known, data.past)
        panel, _, rows = found.panel(frame, [])
        counts = summary.count_gaps(panel, found, rows)
    kinds = listed([f"{name} ({kind})" for name, kind in data.table.kinds.items()], 50)
    lines = [*data.remarks(), f"Columns: {kinds}", *summary.describe_table(found, counts)]
    print(outputs.printable([*lines, f"Targets: {listed(data.targets, 50)}"]))


def _is_model(path: Path) -> bool:
    from millpond.storage.container import is_container

    if path.suffix.lower() == ".esn" or not path.is_file():
        return path.suffix.lower() == ".esn"
    with path.open("rb") as file:
        return is_container(file.read(64))
