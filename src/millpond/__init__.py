"""Fast, self-tuning echo state networks.

Names are imported on first use, so that `import millpond` and `millpond --help` do not wait for scikit-learn.
"""

import importlib
from typing import TYPE_CHECKING, Any

_HOMES = {
    "Choice": "descriptions.options",
    "Deep": "descriptions.reservoirs",
    "DivergenceError": "errors",
    "ESNClassifier": "estimators.classifier",
    "ESNForecaster": "estimators.forecaster",
    "ESNRegressor": "estimators.regressor",
    "ForecastStream": "estimators.forecast_stream",
    "LeakRates": "descriptions.reservoirs",
    "ModelFileError": "errors",
    "NVAR": "descriptions.reservoirs",
    "OnlineReadout": "descriptions.online",
    "Patches": "descriptions.patches",
    "Range": "descriptions.options",
    "Readout": "descriptions.readout",
    "Reservoir": "descriptions.reservoirs",
    "ReservoirTransformer": "estimators.transformer",
    "Search": "descriptions.search",
    "Stream": "estimators.stream",
    "TableForecaster": "tables.forecaster",
    "TooLargeError": "errors",
    "Validation": "descriptions.search",
    "Wide": "descriptions.reservoirs",
    "export_c": "export.source",
    "load": "storage.file",
    "place_folds": "tuning.folds",
    "save": "storage.file",
}
_MODULES = ("analysis", "datasets", "federated", "plot", "torch")

__all__ = list(_HOMES)

if TYPE_CHECKING:
    from millpond.descriptions.online import OnlineReadout as OnlineReadout
    from millpond.descriptions.options import Choice as Choice
    from millpond.descriptions.options import Range as Range
    from millpond.descriptions.patches import Patches as Patches
    from millpond.descriptions.readout import Readout as Readout
    from millpond.descriptions.reservoirs import NVAR as NVAR
    from millpond.descriptions.reservoirs import Deep as Deep
    from millpond.descriptions.reservoirs import LeakRates as LeakRates
    from millpond.descriptions.reservoirs import Reservoir as Reservoir
    from millpond.descriptions.reservoirs import Wide as Wide
    from millpond.descriptions.search import Search as Search
    from millpond.descriptions.search import Validation as Validation
    from millpond.errors import DivergenceError as DivergenceError
    from millpond.errors import ModelFileError as ModelFileError
    from millpond.errors import TooLargeError as TooLargeError
    from millpond.estimators.classifier import ESNClassifier as ESNClassifier
    from millpond.estimators.forecast_stream import ForecastStream as ForecastStream
    from millpond.estimators.forecaster import ESNForecaster as ESNForecaster
    from millpond.estimators.regressor import ESNRegressor as ESNRegressor
    from millpond.estimators.stream import Stream as Stream
    from millpond.estimators.transformer import ReservoirTransformer as ReservoirTransformer
    from millpond.export.source import export_c as export_c
    from millpond.storage.file import load as load
    from millpond.storage.file import save as save
    from millpond.tables.forecaster import TableForecaster as TableForecaster
    from millpond.tuning.folds import place_folds as place_folds


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"millpond.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'millpond' has no attribute {name!r}")
    return getattr(importlib.import_module(f"millpond.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, *_MODULES]
