"""Turning the project's objects into JSON values plus named arrays, and back.

Only classes marked `@storable` are rebuilt, through their constructors, so their own checks run on loading.
A function is stored as its name alone.
"""

import dataclasses
import datetime
import importlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

Class = TypeVar("Class", bound=type)

_CLASSES: dict[str, type] = {}
_TIMES: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}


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


class Encoder:
    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.needed: set[str] = set()  # The functions without which the model cannot run.
        self._names: dict[int, str] = {}

    def encode(self, value: Any) -> Any:
        """JSON scalars and lists stand for themselves; anything else becomes {kind: content}."""
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        kind, content = self._describe(value)
        return {kind: content}

    def _describe(self, value: Any) -> tuple[str, Any]:
        if isinstance(value, range):
            return "range", [value.start, value.stop, value.step]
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
        if hasattr(value, "__array__"):
            return self._describe_array(np.asarray(value))
        if hasattr(value, "adjacency"):
            return self._describe(importlib.import_module("networkx").to_scipy_sparse_array(value).T)
        for name, cls in _TIMES.items():
            if isinstance(value, cls):
                return name, value.isoformat()
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return "value", None  # The fitted settings hold the seed that it gave.
        if callable(value):
            return "function", self._name(value)
        raise TypeError(f"A model file cannot hold {value!r}, of type {type(value).__name__}.")

    def _describe_object(self, value: Any) -> list[Any]:
        fitted = {name: item for name, item in vars(value).items() if name.endswith("_") and name[0] != "_"}
        if dataclasses.is_dataclass(value):
            options = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
        else:
            options = value.get_params(deep=False)
        if not hasattr(value, "get_params"):  # A function among the user's options alone is only for fitting.
            names = (self._name(item) for item in options.values() if callable(item))
            self.needed.update(name for name in names if not name.startswith("numpy."))
        return [type(value).__name__, self.encode(options), self.encode(fitted)]

    def _describe_array(self, array: np.ndarray) -> tuple[str, Any]:
        if array.dtype.kind in "OU":
            return "labels", [self.encode(array.ravel().tolist()), array.shape, array.dtype.kind]
        name = str(len(self.arrays))
        self.arrays[name] = np.array(array.view(np.int64) if array.dtype.kind in "mM" else array, order="C")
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
    arrays: Mapping[str, np.ndarray]
    functions: Mapping[str, Callable[..., Any]]

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, raw),) = value.items()
        if kind == "object":
            return self._build(*raw)
        content = self.decode(raw)
        match kind:
            case "value":
                return content
            case "tuple":
                return tuple(content)
            case "range":
                return range(*content)
            case "dict":
                return dict(content)
            case "array":
                return np.array(self.arrays[content[0]]).view(_plain_dtype(content[1]))
            case "labels":
                items = np.fromiter(content[0], object)  # np.array would unpack tuples.
                return items.astype({"O": object, "U": str}[content[2]]).reshape(content[1])
            case "sparse":
                matrix = sparse.csr_array(tuple(content[:3]), shape=content[3])
                matrix.check_format(full_check=True)
                return matrix
            case "function":
                return self._function(content)
        return _TIMES[kind].fromisoformat(content)

    def _build(self, name: str, options: Any, fitted: Any) -> Any:
        # Public classes are imported on demand, and importing one registers the classes of its parts.
        getattr(importlib.import_module("millpond"), name, None)
        instance = _CLASSES[name](**self.decode(options))
        vars(instance).update({key: item for key, item in self.decode(fitted).items() if key.endswith("_")})
        return instance

    def _function(self, name: str) -> Callable[..., Any]:
        ufunc = vars(np).get(name.removeprefix("numpy.")) if name.startswith("numpy.") else None
        return self.functions.get(name, ufunc if isinstance(ufunc, np.ufunc) else AbsentFunction(name))


def _plain_dtype(name: str) -> np.dtype[Any]:
    dtype = np.dtype(name)
    if dtype.kind not in "biufmM":
        raise ValueError(f"arrays of {name} are not part of the format")
    return dtype
