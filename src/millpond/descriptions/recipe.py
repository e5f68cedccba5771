"""Everything that decides one trained network, given the data."""

import math
from collections.abc import Callable
from dataclasses import field, replace
from typing import Any

from millpond.descriptions.options import Choice, Description, check_kind, description, is_auto
from millpond.descriptions.readout import Readout
from millpond.descriptions.reservoirs import Deep, Reservoir, Wide, check_layers

CONVENTIONAL_RIDGE = 1e-6
_CONVENTIONAL_UNITS = 300


@description
class Recipe(Description):
    """The names are those of the estimators' options. `reservoir` may be a list with one per independent patch."""

    reservoir: Any = field(default_factory=Reservoir)
    readout: Readout = field(default_factory=Readout)
    washout: Any = "auto"
    normalize: Any = "std"
    noise: Any = 0.0
    feedback: Any = False
    dtype: Any = "float64"
    random_state: int = 0

    def __post_init__(self) -> None:
        check_kind("readout", self.readout, Readout, Choice)
        check_layers(self.reservoir)

    def with_ridge(self, ridge: float) -> "Recipe":
        return replace(self, readout=replace(self.readout, ridge=ridge))


def is_own_array(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str) and getattr(value, "ndim", 1) > 0


def own_arrays(reservoir: Reservoir) -> list[Any]:
    """The user's arrays that have a row per unit."""
    options = (reservoir.weights, reservoir.input_weights, reservoir.bias, reservoir.topology, reservoir.leak_rate)
    return [option for option in options if is_own_array(option)]


def _left_to_choose(reservoir: Reservoir, reads_data: bool) -> dict[str, str]:
    """The options at "auto", bar those that the user's arrays settle, each with the name that it is chosen under."""
    settled = {
        "units": bool(own_arrays(reservoir)),
        "spectral_radius": reservoir.weights is not None,
        "input_scaling": is_own_array(reservoir.input_weights),
        "leak_rate": False,
    }
    names = {} if reads_data else {"input_scaling": "layer_scaling"}
    return {name: names.get(name, name) for name in settled if is_auto(getattr(reservoir, name)) and not settled[name]}


def mapped(tree: Any, change: Callable[[Reservoir, bool], Reservoir], reads_data: bool = True) -> Any:
    """The architecture with `change(reservoir, whether it reads the data)` in place of each reservoir."""
    if isinstance(tree, list):
        return [mapped(part, change, reads_data) for part in tree]
    if isinstance(tree, Deep | Wide):
        parts = enumerate(tree.members())
        return type(tree)(
            [mapped(part, change, reads_data and (i == 0 or isinstance(tree, Wide))) for i, part in parts]
        )
    return change(tree, reads_data) if isinstance(tree, Reservoir) else tree


def reservoirs_in(tree: Any) -> list[tuple[Reservoir, bool]]:
    """Each reservoir, and whether it reads the data."""
    found = []

    def collect(reservoir: Reservoir, reads_data: bool) -> Reservoir:
        found.append((reservoir, reads_data))
        return reservoir

    mapped(tree, collect)
    return found


def auto_options(tree: Any) -> set[str]:
    """The keys that `filled` would look for."""
    return {key for found in reservoirs_in(tree) for key in _left_to_choose(*found).values()}


def filled(tree: Any, values: dict[str, Any]) -> Any:
    """The architecture with its "auto" options taken from `values`, where it has them.

    A layer that reads another takes "layer_scaling" as its input scaling.
    """

    def fill(reservoir: Reservoir, reads_data: bool) -> Reservoir:
        keys = _left_to_choose(reservoir, reads_data)
        return replace(reservoir, **{name: values[key] for name, key in keys.items() if key in values})

    return mapped(tree, fill)


def conventional(tree: Any, inputs: int) -> Any:
    """The architecture with usual values for "auto", for when nothing can be validated."""
    scalings = {"input_scaling": 1 / math.sqrt(max(inputs, 1)), "layer_scaling": 0.5}
    return filled(tree, {"units": _CONVENTIONAL_UNITS, "spectral_radius": 0.9, "leak_rate": 1.0, **scalings})
