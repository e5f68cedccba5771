"""Every round of a federation, played in one process."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from millpond.descriptions.options import check_among, check_kind, is_auto
from millpond.estimators.base import draw_seed
from millpond.estimators.forecaster import ESNForecaster
from millpond.federated.agreement import agree
from millpond.federated.averaging import fedavg
from millpond.federated.ensembles import ensemble
from millpond.federated.merging import merge
from millpond.federated.rehearsal import choose, rehearse, shortlist
from millpond.federated.summaries import ESTIMATORS, Summary, summarize
from millpond.federated.tuning import tune
from millpond.tuning.space import Space, is_open

_LEAST_ROWS_TO_TUNE = 100
_Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def _arguments(owner: Any) -> _Arguments:
    if isinstance(owner, Mapping) and "y" in owner:
        return (), dict(owner)
    return owner if isinstance(owner, tuple) else (owner,), {}


def fit(estimator: Any, owners: Iterable[Any], *, strategy: str = "exact", **options: Any) -> Any:
    """A fitted copy of `estimator`, by the strategy "exact", "fedavg" or "ensemble".

    Each owner is the arguments of the estimator's `fit`: a tuple such as `(X, y)`, a dict by name, or for a
    forecaster the series alone. `options` go to `merge` or `fedavg`. Open reservoir options are searched by the
    owner with the most rows.
    """
    check_among("strategy", strategy, ("exact", "fedavg", "ensemble"))
    estimator = clone(check_kind("The estimator", estimator, *ESTIMATORS))
    estimator.random_state, held = draw_seed(estimator.random_state), [_arguments(owner) for owner in owners]
    if strategy == "ensemble":
        return ensemble(_own_models(estimator, held, **options))
    summaries = [summarize(estimator, *data, **named) for data, named in held]
    firsts = np.cumsum([0, *(each.sequences for each in summaries)]).tolist()
    if any(each.misses_targets for each in summaries) and is_auto(estimator.feedback):
        estimator.feedback = False
    if summaries and _needs_rows_to_choose(estimator):
        leader = max(range(len(held)), key=lambda index: _fitness_to_tune(summaries[index]))
        if _fitness_to_tune(summaries[leader]) >= _LEAST_ROWS_TO_TUNE:
            estimator = tune(estimator, *held[leader][0], **held[leader][1])
            summaries.insert(0, summaries.pop(leader))  # The settings may name columns by their place in its data.
    agreement = agree(summaries, estimator)
    contributions = [
        agreement.contribute(*data, first_sequence=first, **named)
        for (data, named), first in zip(held, firsts, strict=False)
    ]
    if strategy == "fedavg":
        return fedavg(contributions, **options)
    if options or not (isinstance(estimator, ESNForecaster) and is_open(estimator._recipe().readout.ridge)):
        return merge(contributions, **options)
    models = shortlist(contributions)
    return choose(models, [rehearse(models, *data, **named) for data, named in held])


def _needs_rows_to_choose(estimator: Any) -> bool:
    recipe = estimator._recipe()
    may_drift = is_auto(getattr(estimator, "difference", None)) and estimator.patches is None
    return Space(recipe, 1).is_open or estimator._search().seeds != 1 or (may_drift and is_open(recipe.readout.ridge))


def _fitness_to_tune(summary: Summary) -> int:
    """Its rows, unless it lacks an output or has a single class."""
    return summary.rows * bool(summary.moments.count.all() and (summary.classes is None or len(summary.classes) > 1))


def _in_order_of(first: Any, value: Any) -> Any:
    """Frames or dicts with the columns in the order of the first owner's."""
    first = first[0] if isinstance(first, list) and first else first
    if isinstance(value, list):
        return [_in_order_of(first, each) for each in value]
    own, wanted = (list(each if isinstance(each, dict) else getattr(each, "columns", ())) for each in (value, first))
    if own == wanted or set(own) != set(wanted):
        return value
    return {name: value[name] for name in wanted} if isinstance(value, dict) else value[wanted]


def _own_models(estimator: Any, held: list[_Arguments]) -> list[Any]:
    models, seeds = [], estimator.ensemble * estimator._search().seeds
    owners = [inspect.signature(estimator.fit).bind(*data, **named).arguments for data, named in held]
    for index, owner in enumerate(owners):
        own = clone(estimator).set_params(random_state=estimator.random_state + index * seeds)
        models.append(own.fit(**{name: _in_order_of(owners[0].get(name), each) for name, each in owner.items()}))
        if is_auto(getattr(estimator, "difference", None)):  # All must read the series alike.
            estimator.difference = own.best_params_["difference"]
    return models
