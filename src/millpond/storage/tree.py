"""Turning the project's objects into JSON values plus named arrays, and back.

Only classes marked `@storable` are rebuilt, through their constructors, so their own checks run on loading,
between those of their fields' types and those in `consistency`. A function is stored as its name alone.
"""

import dataclasses
import datetime
import decimal
import functools
import importlib
import typing
import uuid
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from millpond.runtime.memory import require_memory
from millpond.storage.annotations import test_for
from millpond.storage.consistency import require_consistent

Class = TypeVar("Class", bound=type)

_CLASSES: dict[str, type] = {}
# Values that labels and ids may be, each with how it is written as plain JSON and read back.
_SPELT: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, lambda v: [v.days, v.seconds, v.microseconds], lambda v: datetime.timedelta(*v)),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "range": (range, lambda v: [v.start, v.stop, v.step], lambda v: range(*v)),
}
# pandas labels, such as `cut` gives, each with the arguments that rebuild it.
_PANDAS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "Interval": lambda v: {"left": v.left, "right": v.right, "closed": v.closed},
    "Period": lambda v: {"ordinal": v.ordinal, "freq": v.freqstr},
}
_LABELS = {"O": object, "U": str, "S": bytes}


def storable(cls: Class) -> Class:
    """Admit a dataclass, or an estimator with its attributes ending in "_", to the model file."""
    if _CLASSES.setdefault(cls.__name__, cls).__module__ != cls.__module__:
        raise TypeError(f"Two storable classes are named {cls.__name__}.")
    return cls


@dataclasses.dataclass(frozen=True)
class AbsentFunction:
    """Stands for a function that the model used and that `load` was not given."""

    name: str

    def __call__(self, *arguments: Any) -> Any:
        raise ValueError(
            f"The model uses the Python function {self.name!r}, and a model file holds no code. "
            f"Load it with load(path, functions={{{self.name!r}: ...}})."
        )


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


class Encoder:
    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.needed: set[str] = set()  # The functions without which the model cannot run.
        self._names: dict[int, str] = {}

    def encode(self, value: Any) -> Any:
        """JSON scalars and lists stand for themselves; anything else becomes {kind: content}."""
        if isinstance(value, np.generic) and value.dtype.kind in "biufUS":
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        kind, content = self._describe(value)
        return {kind: content}

    def _describe(self, value: Any) -> tuple[str, Any]:
        if isinstance(value, tuple):
            return "tuple", self.encode(list(value))
        if isinstance(value, Mapping):
            return "dict", self.encode([list(pair) for pair in value.items()])
        if _CLASSES.get(type(value).__name__) is type(value):
            return "object", self._describe_object(value)
        if sparse.issparse(value):
            matrix = sparse.csr_array(value)
            return "sparse", self.encode([matrix.data, matrix.indices, matrix.indptr, matrix.shape])
        if isinstance(value, np.dtype | type):
            return "value", np.dtype(value).name
        if isinstance(value, np.datetime64 | np.timedelta64):
            return "scalar", self.encode(np.asarray(value))
        if hasattr(value, "__array__"):
            return self._describe_array(np.asarray(value))
        if hasattr(value, "adjacency"):
            return self._describe(importlib.import_module("networkx").to_scipy_sparse_array(value).T)
        for name, (cls, spell, _) in _SPELT.items():
            if isinstance(value, cls):
                return name, spell(value)
        if type(value).__module__.startswith("pandas") and (name := type(value).__name__) in _PANDAS:
            return "pandas", self.encode([name, _PANDAS[name](value)])
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return "value", None  # The fitted settings hold the seed that it gave.
        if callable(value):
            return "function", self._name(value)
        raise TypeError(f"A model file cannot hold {value!r:.80}, of type {type(value).__name__}.")

    def _describe_object(self, value: Any) -> list[Any]:
        fitted = {name: item for name, item in (value.__getstate__() or {}).items() if _is_fitted_name(name)}
        if dataclasses.is_dataclass(value):
            options = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
        else:
            options = value.get_params(deep=False)
        if not hasattr(value, "get_params"):  # A function among the user's options alone is only for fitting.
            names = (self._name(item) for item in options.values() if callable(item))
            self.needed.update(name for name in names if not name.startswith("numpy."))
        return [type(value).__name__, self.encode(options), self.encode(fitted)]

    def _describe_array(self, array: np.ndarray) -> tuple[str, Any]:
        if array.dtype.kind in _LABELS:
            return "labels", [self.encode(array.ravel().tolist()), array.shape, array.dtype.kind]
        if np.isfortran(array):  # As a large factor is. Reordering it would take longer than writing it.
            return "transposed", self.encode(array.T)
        name = str(len(self.arrays))
        self.arrays[name] = array.astype(np.int64) if array.dtype.kind in "mM" else array
        return "array", [name, array.dtype.name]

    def _name(self, function: Callable[..., Any]) -> str:
        if id(function) not in self._names:
            name = function.name if isinstance(function, AbsentFunction) else getattr(function, "__name__", None)
            name = name or type(function).__name__
            if isinstance(function, np.ufunc) and vars(np).get(name) is function:
                name = f"numpy.{name}"
            self._names[id(function)] = f"{name}#{len(self._names)}" if name in self._names.values() else name
        return self._names[id(function)]


@dataclasses.dataclass
class Decoder:
    arrays: dict[str, np.ndarray]  # Each is taken when it is used, so that no two values share one.
    functions: Mapping[str, Callable[..., Any]]

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, raw),) = value.items()
        if kind == "object" and raw[0] not in _CLASSES:
            # Public classes are imported on demand, and importing one registers the classes of its parts.
            getattr(importlib.import_module("millpond"), raw[0], None)
        content = self.decode(raw)
        match kind, content:
            case "object", [str(name), dict(options), dict(fitted)]:
                return build(_class_named(name), options, fitted)
            case "value", _:
                return content
            case "tuple", list():
                return tuple(content)
            case "dict", list() if all(isinstance(pair, list) for pair in content):
                return dict(content)
            case "array", [str(name), str(dtype)]:
                return _typed(self.arrays.pop(name), np.dtype(dtype))
            case "transposed", np.ndarray():
                return content.T
            case "scalar", np.ndarray():
                return content[()]
            case "labels", [list(items), list(shape), str(letter)]:
                return _labels(items, shape, letter)
            case "sparse", list():
                return _sparse(*content)
            case "pandas", [str(name), dict(arguments)] if name in _PANDAS:
                return getattr(importlib.import_module("pandas"), name)(**arguments)
            case "function", str():
                return self._function(content)
            case _, str() | list() if kind in _SPELT:
                return _SPELT[kind][2](content)
        raise ValueError(f"it holds a malformed {kind}")

    def _function(self, name: str) -> Callable[..., Any]:
        ufunc = vars(np).get(name.removeprefix("numpy.")) if name.startswith("numpy.") else None
        return self.functions.get(name, ufunc if isinstance(ufunc, np.ufunc) else AbsentFunction(name))


def build(cls: type, options: dict[str, Any], fitted: Mapping[str, Any] | None = None) -> Any:
    """An instance from what a file holds, once its parts are known to fit each other."""
    for name, test in _field_tests(cls).items():
        if name in options and not test(options[name]):
            raise ValueError(f"the {name} of a {cls.__name__} has the wrong type")
    instance = cls(**options)
    if fitted and (dataclasses.is_dataclass(cls) or not all(map(_is_fitted_name, fitted))):
        raise ValueError(f"a {cls.__name__} has attributes that are not its own")
    vars(instance).update(fitted or {})
    require_consistent(instance)
    return instance


@functools.cache
def _field_tests(cls: type) -> dict[str, Callable[[Any], bool]]:
    if hasattr(cls, "get_params"):  # The user's options may be set to anything, and are checked where they are used.
        return {}
    return {name: test_for(hint) for name, hint in typing.get_type_hints(cls).items()}


def _class_named(name: str) -> type:
    if name not in _CLASSES:
        raise ValueError(f"it holds a {name}, which this millpond does not know")
    return _CLASSES[name]


def _typed(array: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    if array.dtype != (np.int64 if dtype.kind in "mM" else dtype):
        raise ValueError(f"an array of {array.dtype} is given as one of {dtype}")
    return array.view(dtype) if dtype.kind in "mM" else array


def _labels(items: list[Any], shape: list[int], kind: str) -> np.ndarray:
    if kind != "O":
        require_memory(4 * len(items) * max(map(len, items), default=0), "its text", "Use a larger machine")
    return np.fromiter(items, object).astype(_LABELS[kind]).reshape(shape)  # np.array would unpack tuples.


def _sparse(values: np.ndarray, columns: np.ndarray, starts: np.ndarray, shape: tuple[int, int]) -> Any:
    # SciPy's own check passes any row starts in a matrix that ends with no values.
    if not (columns.dtype.kind == starts.dtype.kind == "i" and (starts[:-1] <= starts[1:]).all()):
        raise ValueError("a sparse matrix has bad indices")
    matrix = sparse.csr_array((values, columns, starts), shape=shape)
    matrix.check_format(full_check=True)
    return matrix
