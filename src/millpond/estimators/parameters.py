"""Reading a forecaster's physical parameters, by name where they have names."""

from typing import Any

import numpy as np

from millpond.arrays import Floats
from millpond.estimators.framing import Framing
from millpond.estimators.values import as_numbers, check_values


def _by_name(parameters: Any, sequences: int, fitted: Framing | None) -> dict[str, Any] | None:
    """Each name's value, or its values for the sequences; None if there are no names."""
    if isinstance(parameters, list | tuple):
        rows = [_by_name(row, 1, fitted) for row in parameters if hasattr(row, "items")]
        named = [row for row in rows if row]
        if named and (len(named) < len(parameters) or any(row.keys() != named[0].keys() for row in named)):
            raise ValueError("Every sequence's parameters must have the same names.")
        return {name: [row[name] for row in named] for name in named[0]} if named else None
    if hasattr(parameters, "columns"):
        columns = {name: parameters[name] for name in parameters.columns}
    elif _is_column(parameters, sequences, fitted):
        columns = {parameters.name: parameters}
    else:
        columns = dict(parameters.items()) if hasattr(parameters, "items") else {}
    return columns if columns and all(name and isinstance(name, str) for name in columns) else None


def _is_column(series: Any, sequences: int, fitted: Framing | None) -> bool:
    """Whether it is a series of one parameter over the sequences, rather than a row with a label for each parameter."""
    if not hasattr(series, "name") or np.size(series) != sequences or (fitted and fitted.parameters > 1):
        return False
    labels = list(getattr(series, "index", ()))
    if fitted is None:
        return sequences > 1 or not isinstance(next(iter(labels), None), str)
    return tuple(labels) != fitted.parameter_names


def parameter_names(parameters: Any, sequences: int) -> tuple[str, ...] | None:
    """The names that a model takes from the parameters that it is first given."""
    return tuple(_by_name(parameters, sequences, None) or ()) or None


def _in_order(columns: dict[str, Any], sequences: int, names: tuple[str, ...] | None) -> Floats:
    if names and set(names) != set(columns):
        raise ValueError(f"parameters has the names {list(columns)}, and the model was fitted with {list(names)}.")
    table = np.empty((sequences, len(columns)))
    for place, name in enumerate(names or columns):
        values = as_numbers(columns[name], f"The parameter {name!r}")
        if values.size not in (1, sequences):
            raise ValueError(f"The parameter {name!r} has {values.size} values for {sequences} sequence(s).")
        table[:, place] = values.ravel()
    return table


def read_parameters(parameters: Any, sequences: int, fitted: Framing | None = None) -> Floats:
    """(sequences, parameters), from a value or vector for each sequence, or once fitted, from one for all."""
    expected = None if fitted is None else fitted.parameters
    if parameters is None:
        if expected:
            raise ValueError(f"The model was fitted with {expected} physical parameter(s), so it needs parameters=.")
        return np.zeros((sequences, 0))
    if expected == 0:
        raise ValueError("The model was fitted without physical parameters, so it takes none.")
    if not isinstance(parameters, np.ndarray | float | int) and (columns := _by_name(parameters, sequences, fitted)):
        parameters = _in_order(columns, sequences, None if fitted is None else fitted.parameter_names)
    values = as_numbers(parameters, "parameters").copy()
    if values.ndim < 2:
        one_each = values.size == sequences and expected in (None, 1)
        values = (
            values.reshape(-1, 1)
            if one_each
            else np.tile(values.ravel(), (sequences if expected or not values.ndim else 1, 1))
        )
    if (
        values.ndim != 2
        or len(values) != sequences
        or not values.size
        or values.shape[1] != (expected or values.shape[1])
    ):
        raise ValueError(
            f"parameters has shape {np.shape(parameters)}; expected {expected or 'some'} value(s) for each of "
            f"{sequences} sequence(s)."
        )
    check_values(values, "parameters")
    return values
