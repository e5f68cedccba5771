"""Controls that read their values from the page's address as they are declared."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from millpond.descriptions.options import check_count, check_number


@dataclass
class Control:
    """What the page's script needs to show one control."""

    kind: str
    name: str
    label: str
    hint: str
    group: str
    value: str
    default: str
    options: list[tuple[str, str]] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    resets: Sequence[str] = ()  # Controls whose values mean nothing once this one has changed.
    error: str = ""


class Form:
    """A choice that is not on offer becomes the nearest that is. A bad number is reported, and stays as typed."""

    def __init__(self, query: Mapping[str, str]) -> None:
        self.given, self.group = query, ""
        self.controls: list[Control] = []

    @property
    def query(self) -> dict[str, str]:
        """The address: only what differs from the defaults."""
        return {control.name: control.value for control in self.controls if control.value != control.default}

    def add(self, kind: str, name: str, label: str, hint: str, value: Any, default: Any, **more: Any) -> Control:
        self.controls.append(Control(kind, name, label, hint, self.group, str(value), str(default), **more))
        return self.controls[-1]

    def choice(
        self, name: str, label: str, hint: str, options: Iterable[Any], default: Any, resets: Sequence[str] = ()
    ) -> Any:
        """`options` may map each value to its label."""
        labels = options if isinstance(options, dict) else {each: str(each).replace("_", " ") for each in options}
        values = {str(value): value for value in labels}

        def offered(text: str, otherwise: Any) -> Any:
            if text.isdecimal() and len(text) < 10 and all(map(str.isdecimal, values)):
                return min(labels, key=lambda value: abs(value - int(text)))
            return values.get(text, otherwise)

        default = offered(str(default), next(iter(labels)))
        value = offered(self.given.get(name, ""), default)
        listed = [(str(each), text) for each, text in labels.items()]
        self.add("choice", name, label, hint, value, default, options=listed, resets=resets)
        return value

    def flag(self, name: str, label: str, hint: str, default: bool) -> bool:
        value = {"true": True, "false": False}.get(self.given.get(name, ""), default)
        self.add("flag", name, label, hint, str(value).lower(), str(default).lower())
        return value

    def several(
        self, name: str, label: str, hint: str, labels: Sequence[str], everything: bool, resets: Sequence[str] = ()
    ) -> list[int]:
        """The ticked positions. If `everything` is ticked by default, at least one must be."""
        options = [(str(place), text) for place, text in enumerate(labels)]
        default = ",".join(value for value, _ in options if everything)
        ticked = self.given.get(name, default).split(",")
        places = [place for place in range(len(labels)) if str(place) in ticked]
        control = self.add(
            "several", name, label, hint, ",".join(map(str, places)), default, options=options, resets=resets
        )
        if everything and not places:
            control.error = f"{label}: tick at least one."
            return list(range(len(labels)))
        return places

    def count(self, name: str, label: str, hint: str, default: Any, low: int, high: int) -> Any:
        return self._number(name, label, hint, default, low, high, whole=True)

    def number(self, name: str, label: str, hint: str, default: Any, low: float = 0, high: float = math.inf) -> Any:
        return self._number(name, label, hint, default, low, high, whole=False)

    def _number(self, name: str, label: str, hint: str, default: Any, low: float, high: float, whole: bool) -> Any:
        """An empty field means the default, which it shows in grey."""
        text = self.given.get(name, "").strip()
        attributes = {
            "placeholder": f"{default:.3g}" if isinstance(default, float) else default,
            "min": low,
            "max": high if math.isfinite(high) else "",
            "step": 1 if whole else "any",
        }
        control = self.add("number", name, label, hint, text, "", attributes=attributes)
        if not text:
            return default
        try:
            value = _parsed(text)
            return check_count(label, value, int(low), high) if whole else check_number(label, value, low, high)
        except ValueError as error:
            control.error = str(error)
            return default


def _parsed(text: str) -> Any:
    try:
        number = float(text)
    except ValueError:
        return text
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
