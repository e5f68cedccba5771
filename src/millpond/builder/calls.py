"""A call that can be both made and written down, so that the code on the page is what is trained."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

_WIDTH = 60


@functools.cache
def defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in inspect.signature(function).parameters.items()}


class Call:
    """Options that equal their defaults are dropped, and so are options that are calls with nothing in them."""

    def __init__(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> None:
        defaults = defaults_of(function)
        self.function, self.arguments = function, arguments
        self.options = {
            name: value
            for name, value in options.items()
            if not (value == defaults[name] or (isinstance(value, Call) and value.is_usual))
        }

    @property
    def is_usual(self) -> bool:
        """Whether leaving it out gives the same. `Patches()` and `LeakRates()` change a model by being there."""
        optional = ("Reservoir", "Readout", "Search", "Validation")
        return self.function.__name__ in optional and not (self.arguments or self.options)

    def make(self, **more: Any) -> Any:
        return self.function(*map(_made, self.arguments), **{k: _made(v) for k, v in self.options.items()} | more)

    def names(self) -> Iterator[str]:
        """What the code must import."""
        yield self.function.__name__
        for value in (*self.arguments, *self.options.values()):
            for item in value if isinstance(value, list) else [value]:
                yield from item.names() if isinstance(item, Call) else ()

    def code(self, indent: str = "", taken: int = 0) -> str:
        """On one line if it fits after `taken` characters."""
        labelled = [*(("", value) for value in self.arguments), *((f"{k}=", v) for k, v in self.options.items())]
        inner = indent + "    "
        parts = [label + _written(value, inner, len(label)) for label, value in labelled]
        line = f"{self.function.__name__}({', '.join(parts)})"
        if "\n" not in line and len(indent) + taken + len(line) <= _WIDTH:
            return line
        return f"{self.function.__name__}(\n" + "".join(f"{inner}{part},\n" for part in parts) + f"{indent})"


def _made(value: Any) -> Any:
    if isinstance(value, list):
        return [_made(item) for item in value]
    return value.make() if isinstance(value, Call) else value


def _written(value: Any, indent: str, taken: int) -> str:
    if isinstance(value, Call):
        return value.code(indent, taken)
    if isinstance(value, list) and isinstance(value[0], Call):  # Layers, which are all alike.
        return f"[{value[0].code(indent, taken)}] * {len(value)}"
    return f'"{value}"' if isinstance(value, str) and value.isidentifier() else repr(value)
