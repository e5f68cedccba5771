"""Options that are left open, and the checks of options that are not."""

import dataclasses
import math
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator

from millpond.storage.tree import storable

Auto: TypeAlias = Literal["auto"]
Class = TypeVar("Class", bound=type)


class Description(BaseEstimator):
    """Takes scikit-learn's nested parameter names, `clone` and short repr from its base."""


@dataclass_transform(eq_default=False)
def description(cls: Class) -> Class:
    dataclasses.dataclass(repr=False, eq=False)(cls)
    return storable(cls)


@storable
@dataclasses.dataclass(frozen=True)
class Range:
    """A value to search for between `low` and `high`, evenly in its logarithm if `log`."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        check_number("Range's low", self.low, -math.inf)
        check_number("Range's high", self.high, self.low, above=True)
        if self.log and self.low <= 0:
            raise ValueError(f"A Range with log=True must start above 0; got {self.low}.")

    def at(self, position: float) -> float:
        """The value at `position` in [0, 1]."""
        low, high = self.low, self.high
        value = low * (high / low) ** position if self.log else low + (high - low) * position
        return float(min(max(value, low), high))


@storable
@dataclasses.dataclass(frozen=True, init=False)
class Choice:
    """A value to search for among `options`: `Choice(0.1, 0.5)` or `Choice([0.1, 0.5])`."""

    options: tuple[Any, ...]

    def __init__(self, *values: Any, options: tuple[Any, ...] = ()) -> None:
        listed = values[0] if len(values) == 1 and isinstance(values[0], list | tuple | range | np.ndarray) else values
        object.__setattr__(self, "options", (*listed, *options))
        if not self.options:
            raise ValueError("A Choice needs at least one option.")

    def at(self, position: float) -> Any:
        return self.options[min(int(position * len(self.options)), len(self.options) - 1)]


Open: TypeAlias = Range | Choice


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def rewritten(value: Any, change: Callable[[str, Any], Any], path: str = "") -> Any:
    """A copy of a tree of descriptions and lists, with `change(path, node)` applied from the root down."""
    value = change(path, value)
    if isinstance(value, Description):
        prefix = f"{path}__" if path else ""
        return type(value)(**{name: rewritten(item, change, prefix + name) for name, item in vars(value).items()})
    if isinstance(value, list | tuple) and any(isinstance(item, Description | Open | list | tuple) for item in value):
        return [rewritten(item, change, f"{path}[{index}]") for index, item in enumerate(value)]
    return value


def check_number(name: str, value: Any, low: float = 0.0, high: float = math.inf, *, above: bool = False) -> float:
    """A finite number from `low`, or from just `above` it, to `high`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and (low < number if above else low <= number) and number <= high:
            return number
    wanted = f"in {'(' if above else '['}{low:g}, {high:g}{']' if math.isfinite(high) else ')'}"
    raise ValueError(f"{name} must be a finite number {wanted}; got {value!r}.")


def check_count(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high:
        return int(value)
    wanted = f"from {low} to {high:,}" if math.isfinite(high) else f"of at least {low}"
    raise ValueError(f"{name} must be a whole number {wanted}; got {value!r}.")


def check_among(name: str, value: Any, allowed: Collection[Any]) -> Any:
    if not (isinstance(value, str | bool | np.bool_ | None) and value in allowed):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}; got {value!r}.")
    return value


def check_flag(name: str, value: Any) -> bool:
    return bool(check_among(name, value, (True, False)))


def check_kind(name: str, value: Any, *kinds: type) -> Any:
    if not isinstance(value, kinds):
        raise TypeError(f"{name} must be a {' or '.join(kind.__name__ for kind in kinds)}; got {value!r}.")
    return value
