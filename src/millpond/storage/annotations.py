"""Whether a value from a file has the type that its field is annotated with."""

import functools
import types
import typing
from collections.abc import Callable
from typing import Any

import numpy as np

from millpond.arrays import Floats, Ints

_ARRAYS = {Floats: (np.float64, np.float32), Ints: (np.int64, np.int32)}
_LOOSE: dict[Any, Any] = {float: (int, float), bool: int, list: (list, tuple), tuple: (list, tuple)}


@functools.cache
def test_for(hint: Any) -> Callable[[Any], bool]:
    kind, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint in _ARRAYS:
        return lambda value: isinstance(value, np.ndarray) and value.dtype in _ARRAYS[hint]
    if kind in (typing.Union, types.UnionType):
        options = [test_for(part) for part in parts]
        return lambda value: any(test(value) for test in options)
    if kind is Any or not isinstance(kind, type):
        return lambda value: True
    kinds = _LOOSE.get(kind, kind)
    if kind is dict and parts:
        keys, items = map(test_for, parts)
        return lambda value: isinstance(value, dict) and all(map(keys, value)) and all(map(items, value.values()))
    if (kind is list and parts) or (kind is tuple and parts[1:] == (...,)):
        items = test_for(parts[0])
        return lambda value: isinstance(value, kinds) and all(map(items, value))
    return lambda value: isinstance(value, kinds)
