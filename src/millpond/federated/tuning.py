"""A federation can choose its ridge, but trying reservoirs takes rows. One owner does that for all."""

import math
from dataclasses import replace
from typing import Any

from sklearn.base import clone

from millpond.descriptions.options import check_kind, is_auto
from millpond.descriptions.readout import Readout
from millpond.estimators.classifier import ESNClassifier
from millpond.estimators.forecaster import ESNForecaster
from millpond.estimators.labels import Labels, read_sequences
from millpond.federated.blanks import NARROWEST_REPRESENTATION
from millpond.federated.summaries import ESTIMATORS

_DECADES_ABOVE = 24


def _per_step(X: Any, y: Any, sample_weight: Any = None) -> bool:
    return Labels.of(y, read_sequences(X, lazily=True)).per_step


def tune(estimator: Any, *data: Any, **options: Any) -> Any:
    """An unfitted estimator with the settings that a search on one owner's data chose, and none of that data.

    The ridge stays open, as the right one depends on all the owners' rows; a forecaster's, from this owner's upwards.
    """
    own = clone(check_kind("The estimator", estimator, *ESTIMATORS))
    if isinstance(own, ESNClassifier) and is_auto(own.representation) and not _per_step(*data, **options):
        own.representation = NARROWEST_REPRESENTATION
    return settings_of(own.fit(*data, **options))


def settings_of(model: Any) -> Any:
    """An unfitted estimator with a fitted one's chosen settings, but for those that a federation chooses itself."""
    chosen, given = model.best_params_, model._option("readout")
    ridge = given.ridge if isinstance(given, Readout) else "auto"
    if isinstance(model, ESNForecaster) and is_auto(ridge) and model.ridge_ < math.inf:
        # One-step errors, which are all that statistics show, would pick ridges at which the closed loop blows up.
        ridge = [model.ridge_ * 10.0**decade for decade in range(_DECADES_ABOVE)]
    readout = replace(chosen["readout"], ridge=ridge)
    kept = {name: getattr(model, name) for name in ("temperature", "soft_start") if name in chosen}
    return type(model)(**chosen | kept | {"readout": readout})
