"""What is searched: the user's ranges and choices, and ranges of ours for options at "auto"."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.options import Choice, Open, Range, is_auto, rewritten
from millpond.descriptions.recipe import Recipe, auto_options, filled, is_own_array, reservoirs_in
from millpond.descriptions.reservoirs import Reservoir
from millpond.training.task import Task

_RIDGES_IN_A_RANGE = 12
_WHOLE = re.compile(r"(units|connections|pca|levels|delays|degree|spacing)(\[\d+\])?$")


@dataclass(frozen=True)
class _Radii(Range):
    """Even in the square root: chaos wants a radius near 0, and long memory one near 1."""

    def at(self, position: float) -> float:
        return super().at(position**2)


@dataclass(frozen=True)
class _Leaks(Range):
    """Gives exactly 1, which is often best, a share of its own."""

    def at(self, position: float) -> float:
        return super().at(position * 1.1)


@dataclass(frozen=True)
class _NoiseLevels(Range):
    """Gives no noise at all a share of its own."""

    def at(self, position: float) -> float:
        return 0.0 if position < 0.15 else super().at((position - 0.15) / 0.85)


# Dimensions that join a forecaster's search only on inexact data, each with the positions to try first. Noise teaches
# the way back to the attractor. Units that read one input each suit dynamics that are sharp in single variables.
LATE_DIMENSIONS: dict[str, tuple[Open, tuple[float, ...]]] = {
    "noise": (_NoiseLevels(1e-4, 0.3, log=True), (0.45, 0.8)),
    "input_weights": (Choice("auto", "sparse_dense_bias"), (0.75,)),
}


def _usual_ranges(inputs: int) -> dict[str, Open]:
    # Independent inputs add up as the square root of their number, and correlated ones faster.
    inputs = max(inputs, 1)
    return {
        "spectral_radius": _Radii(0.01, 1.5),
        "input_scaling": Range(0.02 / inputs**0.8, 4 / math.sqrt(inputs), log=True),
        "leak_rate": _Leaks(0.05, 1.0, log=True),
        "layer_scaling": Range(0.02, 2.0, log=True),
    }


def _is_dimension(path: str, node: Any) -> bool:
    return isinstance(node, Range | Choice) and not path.endswith("ridge")


def is_open(ridge: Any) -> bool:
    return is_auto(ridge) or isinstance(ridge, Range | Choice | list | tuple | np.ndarray)


def listed_ridges(ridge: Any) -> list[Any]:
    """The values that a `Range`, a `Choice`, a list or a number allows, unchecked."""
    if isinstance(ridge, Range):
        return [replace(ridge, log=ridge.low > 0).at(at) for at in np.linspace(0, 1, _RIDGES_IN_A_RANGE)]
    return list((ridge if isinstance(ridge, Choice) else Choice(ridge)).options)


class Space:
    """Maps the unit cube to recipes. All layers share each "auto" dimension. The ridge and "auto" size have none."""

    def __init__(self, recipe: Recipe, inputs: int) -> None:
        self.template = recipe
        self.dimensions: dict[str, Open] = {}
        variants = [rewritten(recipe, self._collect).reservoir]
        self.users = list(self.dimensions)  # The dimensions that the user asked for.
        if self.users:  # Each option of a Choice may be an architecture with "auto" options of its own.
            widest = max(len(each.options) if isinstance(each, Choice) else 1 for each in self.dimensions.values())
            points = ([(index + 0.5) / widest] * len(self.users) for index in range(widest))
            variants = [self._with(self.values(point)).reservoir for point in points]
        wanted = auto_options(variants)
        self.chooses_units = "units" in wanted
        if wanted:
            self.dimensions |= {name: each for name, each in _usual_ranges(inputs).items() if name in wanted}
        # The user's own input matrix, or a scaling per channel, fixes what the reservoir reads.
        fixed_inputs = any(
            is_own_array(each.input_weights) or is_own_array(each.input_scaling) for each, _ in reservoirs_in(variants)
        )
        if is_auto(recipe.feedback) and self.is_open and not fixed_inputs:
            self.dimensions["feedback"] = Choice(False, True)

    @property
    def is_open(self) -> bool:
        """Whether anything but the ridge is left to choose."""
        return bool(self.dimensions) or self.chooses_units

    @property
    def compares_sizes(self) -> bool:
        """Whether the user searches the units, so that candidates cannot be shrunk."""
        return any("units" in name for name in self.users)

    def _collect(self, path: str, node: Any) -> Any:
        if _is_dimension(path, node):
            if path in self.dimensions or any(path.startswith((f"{name}__", f"{name}[")) for name in self.dimensions):
                raise ValueError(f"{path} is a Range or Choice inside a Choice. Move it out, or list the values.")
            self.dimensions[path] = node
            for option in node.options if isinstance(node, Choice) else ():
                rewritten(option, self._collect, path)
        return node

    def values(self, point: Sequence[float] | Floats) -> dict[str, Any]:
        """The value of each dimension at a point of the unit cube."""
        values = {name: each.at(float(at)) for (name, each), at in zip(self.dimensions.items(), point, strict=True)}
        whole = [name for name, each in self.dimensions.items() if isinstance(each, Range) and _WHOLE.search(name)]
        return values | {name: round(values[name]) for name in whole}

    def _with(self, values: dict[str, Any]) -> Recipe:
        return cast(
            Recipe,
            rewritten(self.template, lambda path, node: values[path] if _is_dimension(path, node) else node),
        )

    def recipe(self, values: dict[str, Any]) -> Recipe:
        """The recipe with these values. Noise and feedback that are still "auto" are off; the size stays open."""
        recipe = self._with(values)
        noise = values.get("noise", 0.0) if is_auto(recipe.noise) else recipe.noise
        feedback = values.get("feedback", False) if is_auto(recipe.feedback) else recipe.feedback
        reservoir = filled(recipe.reservoir, values)
        if "input_weights" in values:
            reservoir = replace(reservoir, input_weights=values["input_weights"])
        return replace(recipe, reservoir=reservoir, noise=noise, feedback=feedback)

    def recipe_at(self, point: Floats) -> Recipe:
        return self.recipe(self.values(point))

    def late_dimensions(self, task: Task) -> list[str]:
        """Which of `LATE_DIMENSIONS` may join."""
        if not (task.forecasting and self.dimensions and is_auto(self.template.noise)):
            return []
        reservoir, wiring = self.template.reservoir, task.wiring
        plain = isinstance(reservoir, Reservoir) and wiring.lanes == 1 and len(wiring.roles) > 1
        free = plain and is_auto(reservoir.input_weights) and is_auto(reservoir.input_scaling)
        return list(LATE_DIMENSIONS) if free else ["noise"]

    def middle(self, **values: Any) -> Recipe:
        """The recipe in the middle of the space, but for `values`."""
        return self.recipe(self.values([0.5] * len(self.dimensions)) | values)
