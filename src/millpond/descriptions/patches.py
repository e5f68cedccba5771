"""Cutting a spatial field into patches (Pathak et al. 2018)."""

import math
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from millpond.arrays import Ints
from millpond.descriptions.options import Description, check_count, check_flag, description
from millpond.runtime.memory import require_memory


def patch_sizes(sites: int) -> list[int]:
    """The patch sizes that divide an axis."""
    return [size for size in range(1, sites + 1) if sites % size == 0]


def largest_halo(sites: int, size: int, periodic: bool) -> int:
    """A window may not meet itself around a periodic axis."""
    return (sites - size) // 2 if periodic else sites


@description
class Patches(Description):
    """Each patch predicts its own `size` sites and also reads `halo` sites on either side.

    Parameters
    ----------
    size, halo, periodic
        One value, or one per axis of the grid. Outside a grid that is not periodic, sites read zero after
        normalisation.
    shared
        One network and readout for all patches, or one each.
    grid
        The sites per axis, for data given as (time, channels). Data may also come as (time, *grid) or
        (time, *grid, variables), if `size` has a value per axis.
    variables
        Values per site. They are neighbouring channels.
    """

    size: Any = 4
    halo: Any = 2
    _: KW_ONLY
    periodic: Any = True
    shared: bool = True
    grid: Any = None
    variables: int = 1

    @property
    def axes(self) -> int:
        return max(np.size(option) for option in (self.size, self.halo, self.periodic, self.grid))

    def windows(self, field_shape: tuple[int, ...]) -> tuple[Ints, Ints]:
        """For rows of this shape, the channels that each patch reads (-1 outside the grid) and predicts."""
        grid, variables = self._grid(field_shape), self.variables
        channels = np.arange(math.prod(grid) * variables).reshape(*grid, variables)
        read = own = channels
        for axis, (sites, size, halo, periodic) in enumerate(zip(grid, *self._per_axis(), strict=True)):
            size, halo = check_count("A patch's size", size), check_count("A patch's halo", halo, 0, sites)
            if sites % size:
                raise ValueError(
                    f"A patch size of {size} does not divide {sites} sites; these do: {patch_sizes(sites)}."
                )
            if halo > (most := largest_halo(sites, size, check_flag("periodic", periodic))):
                raise ValueError(
                    f"A patch of {size} with a halo of {halo} on each side is wider than the {sites} periodic sites; "
                    f"the halo can be at most {most}."
                )
            require_memory(40.0 * read.size / size * (size + 2 * halo), "Wiring the patches", "Use a smaller halo.")
            # Each grid axis becomes two: the patch, and the site within its window.
            window = np.arange(0, sites, size)[:, None] + np.arange(-halo, size + halo)
            inside = (periodic | ((window >= 0) & (window < sites))).reshape(window.shape + (1,) * (len(grid) - axis))
            read = np.where(inside, read.take(window % sites, axis=2 * axis), -1)
            own = own.take(window[:, halo : halo + size], axis=2 * axis)
        order = (*range(0, 2 * len(grid), 2), *range(1, 2 * len(grid), 2), 2 * len(grid))
        count = math.prod(own.shape[:-1:2])
        return read.transpose(order).reshape(count, -1), own.transpose(order).reshape(count, -1)

    def _per_axis(self) -> list[list[Any]]:
        options = {"size": self.size, "halo": self.halo, "periodic": self.periodic}
        for name, value in options.items():
            if np.size(value) not in (1, self.axes):
                raise ValueError(f"The patches' {name} has {np.size(value)} values for a grid of {self.axes} axes.")
        return [np.broadcast_to(value, self.axes).tolist() for value in options.values()]

    def _grid(self, field_shape: tuple[int, ...]) -> tuple[int, ...]:
        variables, channels = check_count("variables", self.variables), math.prod(field_shape)
        if self.grid is not None:
            grid = tuple(check_count("Each length of the grid", sites) for sites in np.ravel(self.grid).tolist())
        else:
            grid = (channels // variables,) if len(field_shape) == 1 else field_shape[: self.axes]
        if len(grid) != self.axes or math.prod(grid) * variables != channels:
            raise ValueError(
                f"Rows of shape {field_shape} are not a grid of {self.axes} axes with {variables} variable(s) per "
                "site. Give Patches the right `grid` and `variables`."
            )
        return grid
