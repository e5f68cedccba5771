"""Reading what a forecaster is given beside its series: histories, covariates and lists of channels."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.estimators.dynamics import Dynamics
from millpond.estimators.framing import Framing, Series
from millpond.estimators.inputs import Data, Form, read
from millpond.estimators.parameters import read_parameters


def channel_numbers(option: str, channels: Any, form: Form) -> Ints:
    """The positions, in rising order, of channels given by name, position or a flag each."""
    listed = [channels] if np.ndim(channels) == 0 else list(channels)
    flags = sum(isinstance(item, bool | np.bool_) for item in listed)
    if flags:
        listed = np.flatnonzero(listed).tolist() if flags == len(listed) == form.channels else []
    known: dict[Any, int] = {position: position for position in range(form.channels)}
    known |= {name: position for position, name in enumerate(form.names or ()) if isinstance(name, str)}
    if not listed or not all(isinstance(item, str | Integral) and item in known for item in listed):
        raise ValueError(
            f"{option} must list channels among {list(form.names or range(form.channels))[:20]}; got {channels!r}."
        )
    return np.unique([known[item] for item in listed])


def read_covariates(data: Data | None, lengths: list[int]) -> list[Floats]:
    return [np.zeros((length, 0)) for length in lengths] if data is None else data.sequences


def read_known(model: Dynamics, X: Any, name: str, lengths: list[int], reason: str) -> list[Floats]:
    """The covariates that a fitted model needs for sequences of these lengths."""
    if (X is None) != (model.covariates is None):
        fault = "without covariates, so it takes no" if model.covariates is None else "with covariates, so it needs"
        raise ValueError(f"The model was fitted {fault} {name}.")
    if model.covariates is None:
        return read_covariates(None, lengths)
    return read(X, name).like(model.covariates, "ESNForecaster").require_lengths(lengths, reason).sequences


def read_future(model: Dynamics, X_future: Any, horizon: int, sequences: int = 1) -> list[Floats]:
    return read_known(model, X_future, "X_future", [horizon] * sequences, "one for each row of the horizon")


def read_history(
    model: Dynamics, values: Any, name: str, X: Any, X_name: str, parameters: Any, extra_rows: int = 0
) -> tuple[Data, Series]:
    """A series as it came, and with its covariates, which run on for `extra_rows`, and its parameters."""
    data = _read_channels(values, name, model.inputs, model.framing)
    reason = f"one for each of {name}" + f", and {extra_rows} for the step after it" * bool(extra_rows)
    covariates = read_known(model, X, X_name, [length + extra_rows for length in data.lengths], reason)
    return data, Series(data.sequences, covariates, read_parameters(parameters, len(data.lengths), model.framing))


def _read_channels(history: Any, name: str, fitted: Form, framing: Framing) -> Data:
    """Sequences with all of the model's channels. Only the observed ones need be given."""
    data = read(history, name, may_miss=True, row_axes=max(1, len(fitted.row_shape))).require_forwards()
    observed = framing.observed
    if min(data.lengths) < framing.stride:
        raise ValueError(f"{name} needs at least {framing.stride} rows, the stride.")
    if not data.form.row_shape and framing.channels > 1 and set(data.form.names or ()) & set(fitted.names or ()):
        data = replace(data, form=replace(data.form, row_shape=(1,)))  # A series that bears a column's name is it.
    named = bool(fitted.names and data.form.names and data.form.row_shape)
    if len(observed) < framing.channels and (named or data.form.channels == len(observed)):
        names = tuple(fitted.names[channel] for channel in observed) if fitted.names else None
        data = data.like(Form("single", (len(observed),), names=names), "ESNForecaster")
        sequences: list[Floats] = [np.zeros((length, framing.channels)) for length in data.lengths]
        for whole, part in zip(sequences, data.sequences, strict=True):
            whole[:, observed] = part
        library = data.form.library if fitted.names else "numpy"
        data = replace(data, sequences=sequences, form=replace(fitted, container=data.form.container, library=library))
    data = data.like(fitted, "ESNForecaster")
    unobserved = np.bincount(observed, minlength=framing.channels) == 0
    return data.require_numbers(unobserved)
