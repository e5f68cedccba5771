"""Plots, as matplotlib figures. They need the "plot" extra."""

from millpond.plot.models import folds, search, spectrum, states
from millpond.plot.series import attractor, field, forecast

__all__ = ["attractor", "field", "folds", "forecast", "search", "spectrum", "states"]
