"""Numbers, arrays and text as C constants."""

import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np

PRECISIONS = {"double": "float64", "float": "float32"}
_PER_LINE = 6
_PLAIN = frozenset(range(32, 127)) - frozenset(b'"\\?*/')


def string(text: Any) -> str:
    """Octal escapes end after three digits, and leave nothing to start a trigraph, a comment or a new line."""
    content = str(text).encode(errors="backslashreplace")
    return '"' + "".join(chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in content) + '"'


def braces(*items: Any) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


class Tables:
    """Constant definitions in the order of their use. Equal arrays are written once."""

    def __init__(self, real: str) -> None:
        self.real, self.real_type = real, PRECISIONS[real]
        self.definitions: list[str] = []
        self._names: dict[tuple[str, bytes], str] = {}

    def _spelt(self, values: Any, kind: str) -> list[str]:
        if kind not in ("real", "double"):
            return list(map(str, np.ravel(values).astype(np.int64).tolist()))
        if "double" in (kind, self.real):
            return list(map(repr, np.ravel(values).astype(float).tolist()))
        with np.errstate(over="ignore", under="ignore"):
            rounded = np.ravel(values).astype(np.float32)
        if not np.isfinite(rounded).all():
            raise ValueError("The model holds numbers that are too large for float. Export it in double.")
        return [f"{value:.8e}f" for value in rounded.tolist()]

    def define(self, declaration: str, items: Iterable[str], per_line: int = 1) -> None:
        listed = list(items)
        lines = ",\n".join(", ".join(listed[at : at + per_line]) for at in range(0, len(listed), per_line))
        self.definitions.append(f"{declaration} = {{\n{textwrap.indent(lines, '    ')}\n}};")

    def named(self, name: str, values: Any, kind: str = "real") -> str:
        """C has no empty arrays, so one of no values holds a zero."""
        spelt = self._spelt(values, kind) or ["0"]
        self.define(f"static const {kind} {name}[]", spelt, _PER_LINE if kind in ("real", "double") else 20)
        return name

    def array(self, role: str, values: Any, kind: str = "real") -> str:
        """The name of an array of these values."""
        key = (kind, np.asarray(values, float).tobytes())
        if key not in self._names:
            self._names[key] = self.named(f"{role}{len(self.definitions)}", values, kind)
        return self._names[key]

    def structures(self, kind: str, items: Iterable[str]) -> str:
        name = f"{kind.lower()}s{len(self.definitions)}"
        self.define(f"static const {kind} {name}[]", items)
        return name

    def scalar(self, name: str, value: float) -> None:
        self.definitions.append(f"static const real {name} = {self._spelt(value, 'real')[0]};")

    def constants(self, **values: int) -> None:
        self.definitions += [f"#define {name} {int(value)}" for name, value in values.items()]

    def __str__(self) -> str:
        return "\n".join(self.definitions)
