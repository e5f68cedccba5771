"""Owners who keep different reservoirs: one model that averages theirs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from millpond.descriptions.options import check_kind
from millpond.estimators.classifier import Classification
from millpond.estimators.dynamics import Dynamics
from millpond.federated.blanks import fitted_as, made_up_origins
from millpond.federated.summaries import ESTIMATORS, all_classes
from millpond.storage.file import dump


def _layout(model: Any) -> dict[str, Any]:
    forms = {name: getattr(model, name, None) for name in ("inputs", "outputs", "covariates")}
    layout = {name: form and (form.channels, form.row_shape and form.names) for name, form in forms.items()}
    framing = vars(model.framing) if isinstance(model, Dynamics) else {}
    return layout | framing | {"labels per step": getattr(model, "per_step", None)}


def ensemble(models: Sequence[Any]) -> Any:
    """An ordinary fitted estimator that averages all the models' networks; a classifier, their class scores.

    A forecaster loses the last rows of its training data, so an owner may send `ensemble([model])` in its place.
    """
    if not (models := list(models)):
        raise ValueError("An ensemble needs at least one model.")
    kind = type(check_kind("Each model", models[0], *ESTIMATORS))
    first, *_ = fitted = [check_kind("Each model", model, kind)._fitted() for model in models]
    for index, model in enumerate(fitted):
        for (name, own), wanted in zip(_layout(model).items(), _layout(first).values(), strict=True):
            if dump(own) != dump(wanted):
                raise ValueError(f"Models 0 and {index} differ in their {name}: {wanted} and {own}.")
    whole: Any
    members = tuple(member for model in fitted for member in model.members)
    if isinstance(first, Classification):
        whole = _over_all_classes(fitted)
    elif isinstance(first, Dynamics):
        bounds = _widest([model.bounds for model in fitted])
        origins = made_up_origins([each.circuit for each in members], bounds, first.framing.parameters, first.inputs)
        whole = replace(first, members=members, bounds=bounds, origins=origins)
    else:
        whole = replace(first, members=members, reach=_widest([model.reach for model in fitted]))
    return fitted_as(models[0], whole)


def _widest(bounds: list[Any]) -> Any:
    return np.array([np.min(bounds, axis=0)[0], np.max(bounds, axis=0)[1]])


def _over_all_classes(models: list[Classification]) -> Classification:
    """An owner scores a class that it has never seen as zero, just as its readout would."""
    classes, codes = all_classes([model.classes for model in models])
    members = []
    for model, own in zip(models, np.split(codes, np.cumsum([len(each.classes) for each in models])), strict=False):
        for member in model.members:
            weights = np.zeros((1, len(classes), member.weights.shape[2]))
            weights[:, own] = member.weights
            members.append(replace(member, weights=weights))
    temperature = float(np.mean([model.temperature for model in models]))
    return Classification(tuple(members), models[0].inputs, classes, temperature)
