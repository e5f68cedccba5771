"""The panels that follow the controls, as HTML. Any text that goes into them is escaped on the way."""

from html import escape

from millpond.builder.controls import Setup
from millpond.builder.outline import Outline
from millpond.builder.panels import equations, folded, record, tiles, unfolded
from millpond.builder.sources import script


def draw(setup: Setup, outline: Outline) -> dict[str, str]:
    """The contents of the page's elements, by their ids."""
    drawn = {
        panel.__name__.split(".")[-1]: panel.draw(outline) for panel in (tiles, folded, unfolded, record, equations)
    }
    return drawn | {"code": escape(script(setup.source, setup.model))}
