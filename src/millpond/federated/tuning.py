"""A federation can choose its ridge, but trying reservoirs takes rows. One owner does that for all."""

from dataclasses import replace
from typing import Any

from sklearn.base import clone

from millpond.descriptions.options import check_kind, is_auto
from millpond.descriptions.readout import Readout
from millpond.estimators.classifier import ESNClassifier
from millpond.estimators.labels import Labels, read_sequences
from millpond.federated.blanks import NARROWEST_REPRESENTATION
from millpond.federated.summaries import ESTIMATORS


def _per_step(X: Any, y: Any, sample_weight: Any = None) -> bool:
    return Labels.of(y, read_sequences(X, lazily=True)).per_step


def tune(estimator: Any, *data: Any, **options: Any) -> Any:
    """An unfitted estimator with the settings that a search on one owner's data chose, and none of that data.

    The ridge stays as it was given, as the right one depends on all the owners' rows.
    """
    own = clone(check_kind("The estimator", estimator, *ESTIMATORS))
    if isinstance(own, ESNClassifier) and is_auto(own.representation) and not _per_step(*data, **options):
        own.representation = NARROWEST_REPRESENTATION
    return settings_of(own.fit(*data, **options))


def settings_of(model: Any) -> Any:
    """An unfitted estimator with a fitted one's chosen settings, but for those that a federation chooses itself."""
    chosen, given = model.best_params_, model._option("readout")
    readout = replace(chosen["readout"], ridge=given.ridge if isinstance(given, Readout) else "auto")
    kept = {name: getattr(model, name) for name in ("temperature", "soft_start") if name in chosen}
    return type(model)(**chosen | kept | {"readout": readout})
