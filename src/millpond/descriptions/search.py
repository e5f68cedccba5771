"""How settings are chosen."""

from dataclasses import KW_ONLY
from typing import Any

from millpond.descriptions.options import Auto, Description, description


@description
class Validation(Description):
    """How a candidate is scored on the training record. `millpond.place_folds` shows where the folds fall.

    Parameters
    ----------
    strategy
        "auto" holds out stretches all over the record, and searches on a reduced problem where the full one is slow.
        "recycle", "single_shot", "walk_forward" and "k_fold" are those of Racca & Magri (2021), at full size.
    folds, length, step
        The number of folds, the rows that each scores, and the rows from one fold to the next.
    train_length
        The most rows that a fold trains on; it takes the latest.
    metric
        "log_mae", "nrmse", "valid_time", or a function `(truth, forecast)` of two (steps, channels) arrays for
        which lower is better. "auto" averages log_mae over several horizons, so that early accuracy counts.
    """

    strategy: str = "auto"
    _: KW_ONLY
    folds: int | Auto = "auto"
    length: int | Auto = "auto"
    step: int | Auto = "auto"
    train_length: int | None = None
    metric: Any = "auto"


@description
class Search(Description):
    """The search for whatever was left open: an initial design, then Bayesian optimisation.

    Parameters
    ----------
    evaluations, seconds
        The budget for each seed; the search stops at whichever ends first.
    initial, design
        The size of the initial design, and its kind: "sobol" or "grid".
    seeds, combine
        The number of reservoirs, each with its own search, and whether to keep the "best" or take their "mean".
    validation
        A `Validation`, or the name of a strategy.
    stability
        Reject candidates that fail a long free run.
    per_patch
        Give each independent patch a search of its own.
    progress
        Draw a bar on a terminal or in a notebook.
    """

    evaluations: int | Auto = "auto"
    _: KW_ONLY
    seconds: float | None = None
    initial: int | Auto = "auto"
    design: str = "sobol"
    seeds: int = 1
    combine: str = "best"
    validation: Validation | str = "auto"
    stability: bool = True
    per_patch: bool = False
    progress: bool = True
