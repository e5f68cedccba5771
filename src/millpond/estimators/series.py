"""Reading what a forecaster is given beside its series: histories, covariates and lists of channels."""

from dataclasses import replace
from typing import Any

import numpy as np

from millpond.arrays import Floats, Ints
from millpond.estimators.framing import Framing
from millpond.estimators.inputs import Data, Form, check_values, read


def channel_numbers(option: str, channels: Any, form: Form) -> Ints:
    """The positions, in rising order, of channels given by name, position or a flag each."""
    listed = [channels] if np.ndim(channels) == 0 else list(channels)
    if len(listed) == form.channels and all(isinstance(item, bool | np.bool_) for item in listed):
        listed = np.flatnonzero(listed).tolist()
    known: dict[Any, int] = {position: position for position in range(form.channels)}
    known |= {name: position for position, name in enumerate(form.names or ()) if isinstance(name, str)}
    if not listed or any(item not in known for item in listed):
        raise ValueError(
            f"{option} must list channels among {list(form.names or range(form.channels))[:20]}; got {channels!r}."
        )
    return np.unique([known[item] for item in listed])


def read_covariates(data: Data | None, lengths: list[int]) -> list[Floats]:
    return [np.zeros((length, 0)) for length in lengths] if data is None else data.sequences


def read_history(history: Any, name: str, fitted: Form, framing: Framing) -> Data:
    """Sequences with all of the model's channels. Only the observed ones need be given."""
    data, observed = (read(history, name, may_miss=True, row_axes=max(1, len(fitted.row_shape))), framing.observed)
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
    for sequence in data.sequences:
        check_values(sequence, name, ~np.isin(np.arange(framing.channels), observed), data.form.names)
    return data
