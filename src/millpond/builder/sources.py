"""Where the series comes from, both as data and as the code that gives that data."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from millpond import datasets
from millpond.arrays import Floats
from millpond.builder.calls import Call, defaults_of
from millpond.builder.uploads import Upload

_SPREAD = (0.9, 1.1)  # A parameter is also trained at these multiples of its usual value.


@dataclass(frozen=True)
class System:
    label: str
    generate: Callable[..., Floats]
    channels: str  # Their one-letter names, or the option that counts them.
    horizon: int  # Somewhat more rows than a good model can follow.

    @property
    def is_field(self) -> bool:
        return self.channels in defaults_of(self.generate)

    @property
    def constants(self) -> list[str]:
        return [name for name, value in defaults_of(self.generate).items() if name != "dt" and isinstance(value, float)]


SYSTEMS = {
    system.generate.__name__: system
    for system in (
        System("Lorenz-63", datasets.lorenz, "xyz", 2000),
        System("Rössler", datasets.rossler, "xyz", 3000),
        System("Mackey–Glass", datasets.mackey_glass, "x", 2000),
        System("Lorenz-96", datasets.lorenz96, "sites", 200),
        System("Kuramoto–Sivashinsky", datasets.kuramoto_sivashinsky, "points", 600),
    )
}


@dataclass(frozen=True, eq=False)
class Source:
    """The first `rows` of each sequence are trained on, and the next `horizon` of the last are forecast."""

    names: list[str]
    rows: int
    horizon: int

    @property
    def varied(self) -> dict[str, list[float]]:
        """Each physical parameter's value in each sequence."""
        return {}

    @property
    def parameters(self) -> list[list[float]]:
        """The same, with a row for each sequence."""
        return [list(row) for row in zip(*self.varied.values(), strict=True)]

    @property
    def sequences(self) -> int:
        return len(self.parameters) or 1

    def load(self) -> list[Any]:
        raise NotImplementedError

    def code(self) -> tuple[str, list[str]]:
        """An import, and the lines that set `series`."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Simulation(Source):
    system: System
    options: dict[str, Any]
    constants: list[str]  # Those that vary.

    @property
    def varied(self) -> dict[str, list[float]]:
        """One parameter moves at a time, and the last sequence has the usual values."""
        usual = defaults_of(self.system.generate) | self.options
        moves = [(name, factor) for name in self.constants for factor in _SPREAD] + [("", 1.0)]
        return {
            name: [round(usual[name] * (factor if moved == name else 1), 6) for moved, factor in moves]
            for name in self.constants
        }

    def load(self) -> list[Any]:
        each = [self.options | dict(zip(self.constants, row, strict=True)) for row in self.parameters or [[]]]
        return list(_simulated(self.system, self.rows + self.horizon, tuple(tuple(one.items()) for one in each)))

    def code(self) -> tuple[str, list[str]]:
        fixed = {name: value for name, value in self.options.items() if name not in self.constants}
        call = Call(self.system.generate, self.rows + self.horizon, **fixed).code()
        imported = f"from millpond.datasets import {self.system.generate.__name__}"
        if not self.constants:
            return imported, [f"series = {call}"]
        values = "".join(f", {name}=p[{place}]" for place, name in enumerate(self.constants))
        each = [f"    {call[:-1]}{values})", "    for p in parameters"]
        return imported, [f"parameters = {self.parameters}", "series = [", *each, "]"]


@functools.lru_cache(maxsize=2)
def _simulated(system: System, rows: int, options: tuple[tuple[tuple[str, Any], ...], ...]) -> Floats:
    return np.stack([system.generate(rows, **dict(each)) for each in options])


@dataclass(frozen=True, eq=False)
class File(Source):
    upload: Upload

    def load(self) -> list[Any]:
        return [self.upload.complete(self.names)]

    def code(self) -> tuple[str, list[str]]:
        columns = "" if self.names == self.upload.frame.columns else f", {self.names!r}"
        return "from millpond.builder import read_series", [f"series = read_series({self.upload.name!r}{columns})"]


def script(source: Source, model: Call) -> str:
    """A program that builds, trains and forecasts."""
    imported, data = source.code()
    rows, end = source.rows, source.rows + source.horizon
    if source.parameters:
        use = [
            f"model.fit([each[:{rows}] for each in series], parameters=parameters)",
            f"forecast = model.forecast({source.horizon})[-1]",
            f"truth = series[-1][{rows}:{end}]",
        ]
    else:
        use = [
            f"model.fit(series[:{rows}])",
            f"forecast = model.forecast({source.horizon})",
            f"truth = series[{rows}:{end}]",
        ]
    imports = [f"from millpond import {', '.join(sorted(set(model.names())))}", imported]
    return "\n".join([*imports, "", *data, "", f"model = {model.code(taken=8)}", *use, ""])
