"""A small SVG canvas. Colours are classes of page.css, so that they follow light and dark."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from html import escape

from millpond.builder.outline import Outline

_COLOURS = 8


class Canvas:
    def __init__(self, width: int) -> None:
        self.width = width
        self.parts: list[str] = []

    def box(self, x: float, y: float, width: float, height: float, style: str, radius: float = 0) -> None:
        place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.2f}" height="{height:.1f}"'
        self.parts.append(f'<rect class="{style}" {place} rx="{radius}"/>')

    def cells(self, places: Iterable[tuple[float, float, float, str]], height: float) -> None:
        """Boxes at (x, y, width, style) that do not overlap. A path for each style draws thousands quickly."""
        paths = defaultdict(list)
        for x, y, width, style in places:
            paths[style].append(f"M{x:.1f},{y:.1f}h{width:.2f}v{height:.1f}h{-width:.2f}z")
        for style, steps in paths.items():
            self.path("".join(steps), style)

    def dot(self, x: float, y: float, radius: float, style: str, text: str = "") -> None:
        self.parts.append(f'<circle class="{style}" cx="{x:.1f}" cy="{y:.1f}" r="{radius}"/>')
        if text:
            self.text(x, y, text)

    def text(self, x: float, y: float, text: str, style: str = "") -> None:
        """Centred on the point, unless the style has "start" or "end". What follows "_" is a subscript."""
        main, mark, below = text.partition("_") if "math" in style else (text, "", "")
        subscript = f'<tspan dy="4" font-size="75%">{escape(below)}</tspan>' * bool(mark)
        self.parts.append(f'<text class="{style}" x="{x:.1f}" y="{y:.1f}">{escape(main)}{subscript}</text>')

    def path(self, steps: str, style: str) -> None:
        self.parts.append(f'<path class="{style}" d="{steps}"/>')

    def arrow(self, steps: str, kind: str = "flow") -> None:
        """The markers are in index.html."""
        self.parts.append(f'<path class="line {kind}" d="{steps}" marker-end="url(#tip-{kind})"/>')

    def markup(self, height: float, description: str, key: Mapping[str, str]) -> str:
        """The drawing, and under it what each style in `key` means."""
        entries = "".join(
            f'<li><svg viewBox="0 0 16 12"><rect class="{style}" x="1" y="1" width="14" height="10"/></svg>{text}</li>'
            for style, text in key.items()
        )
        return (
            f'<svg class="drawing" viewBox="0 0 {self.width} {height:.0f}" role="img" '
            f'aria-label="{escape(description)}">'
            f'{"".join(self.parts)}</svg><ul class="key">{entries}</ul>'
        )


def patch_colour(outline: Outline, patch: int) -> str:
    """Independent patches have their own colours; shared ones alternate two shades of one."""
    return f"c{patch % _COLOURS}" if outline.task.independent else "c0 shade" if patch % 2 else "c0"


def site_styles(outline: Outline) -> tuple[list[str], list[str]]:
    """Of each site's input cell and output cell."""
    sites, observed = outline.framing.channels, set(outline.framing.observed.tolist())
    size = outline.model.patches.size if outline.model.patches else sites
    outputs = [f"cell {patch_colour(outline, site // size)}" for site in range(sites)]
    return [style if site in observed else "unobserved" for site, style in enumerate(outputs)], outputs
