"""`millpond merge`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def merge(
    *,
    statistics: Annotated[list[Path], Argument(metavar="STATISTICS...", help="From `contribute`, one of each owner.")],
    model: Annotated[Path, Option("--model", "--output", "-o", metavar="FILE", help="Where to save the model.")],
    ridge: Annotated[float | None, Option(min=0, metavar="X", help="Default: chosen on owners held out.")] = None,
    agreement: Annotated[Path | None, Option(metavar="FILE", help="Accept only statistics made under this.")] = None,
) -> None:
    """Federation, step 4: make the model from the statistics."""
    from millpond import federated
    from millpond.cli import models, outputs

    outputs.check_saving(model, [*statistics, agreement])
    parts = [federated.Contribution.load(path) for path in statistics]
    fitted = federated.merge(parts, ridge=ridge, agreement=federated.Agreement.load(agreement) if agreement else None)
    fitted.save(model)
    rows = sum(part.rows for part in parts)
    outputs.say([models.describe(fitted), f"Wrote {model}, from {rows:,} rows of {len(parts)} owners."])
