"""`millpond contribute`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from millpond.cli.options import AllowFewRows, File, Names, Reading, Roles


def contribute(
    *,
    file: File,
    agreement: Annotated[Path, Option(metavar="FILE", help="From `agree`.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to save the statistics.")],
    time: Annotated[Names, Option(metavar="COL", help="What orders the rows. Default: found.")] = None,
    id: Annotated[Names, Option(metavar="COL", help="What tells one sequence from another.")] = None,
    allow_few_rows: AllowFewRows = False,
    reading: Reading,
) -> None:
    """Federation, step 3: each owner writes its statistics."""
    from millpond.cli import outputs, owners
    from millpond.federated import Agreement

    outputs.check_saving(output, [file, agreement], "statistics", ".stats")
    agreed = Agreement.load(agreement)
    roles = owners.roles_in(agreed.blank, Roles(time=time, id=id))
    data = owners.read(file, reading, roles)
    contribution = agreed.contribute(**owners.arguments(data, agreed.blank, roles))
    if not contribution.rows:
        raise ValueError(f"{file} has no rows left after the washout of {agreed.blank.washout_}.")
    contribution.save(output, allow_few_rows=allow_few_rows)
    told = f"statistics of {contribution.rows:,} rows, network {agreed.fingerprint[:12]}"
    outputs.say([*data.remarks(), f"Wrote {output}: {told}. They are not anonymous: send them only to whom you trust."])
