"""`millpond agree`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_LEAST_UNITS = 10


def agree(
    *,
    summaries: Annotated[list[Path], Argument(metavar="SUMMARY...", help="From `summarize`, one of each owner.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to save the agreement.")],
    like: Annotated[
        Path | None, Option(metavar="MODEL", help="Take this model's settings. Default: the largest owner's.")
    ] = None,
    units: Annotated[
        int | None, Option(min=1, metavar="N", help="Default: no more than the smallest owner can share.")
    ] = None,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="The seed of the reservoir.")] = None,
) -> None:
    """Federation, step 2: make one network for all owners."""
    from dataclasses import replace

    from millpond import Reservoir, federated, load
    from millpond.cli import outputs
    from millpond.federated.messages import ROWS_PER_COLUMN

    outputs.check_saving(output, [*summaries, like], "an agreement", ".agreement")
    read = sorted(map(federated.Summary.load, summaries), key=lambda each: (-each.rows, each.moments.mean.tolist()))
    estimator = read[0].estimator
    if like:
        if type(model := load(like)) is not type(estimator):
            raise ValueError(f"{like} does not hold an {type(estimator).__name__}, as the summaries need.")
        estimator = federated.settings_of(model)
    estimator.set_params(n_jobs=None, **{} if seed is None else {"random_state": seed})
    if not like and any(each.misses_targets for each in read):
        estimator.feedback = False
    reservoir = estimator._option("reservoir")
    if units and not isinstance(reservoir, Reservoir):
        raise ValueError(f"--units sizes one reservoir, and these settings have a {type(reservoir).__name__}.")
    if units:
        estimator.reservoir = replace(reservoir, units=units)
    agreement = federated.agree(read, estimator)
    if not (units or like) and isinstance(reservoir, Reservoir) and read[0].classes is None:
        circuit = agreement.blank.model_.members[0].circuit
        rows = min(each.rows - each.sequences * agreement.blank.washout_ for each in read)
        if (spare := rows // ROWS_PER_COLUMN - 1 - circuit.features) < 0:
            smaller = replace(reservoir, units=max(_LEAST_UNITS, circuit.units + spare))
            agreement = federated.agree(read, estimator.set_params(reservoir=smaller, washout=agreement.blank.washout_))
    agreement.save(output)
    size = f"{agreement.blank.model_.members[0].circuit.units:,} units"
    outputs.say([f"Wrote {output}: {size} for {len(read)} owners, network {agreement.fingerprint[:12]}."])
