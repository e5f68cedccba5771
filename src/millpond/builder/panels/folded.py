"""One step of the network, from the input cells at the top to the output cells at the bottom."""

import math
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from millpond.builder.outline import Outline
from millpond.builder.panels.svg import Canvas, patch_colour, site_styles
from millpond.descriptions.options import is_auto

_WIDTH, _LEFT, _RIGHT = 640, 80, 576
_MIDDLE = (_LEFT + _RIGHT) / 2
_CELL_HEIGHT, _WIDEST_CELL, _LAYER_HEIGHT = 20, 64, 88
_KEY = {
    "unobserved": "unobserved: predicted, never read",
    "halo c0": "halo",
    "wrapped c0": "halo, wrapped around",
    "zero": "outside the domain: zero",
    "parameter": "parameter",
}


@dataclass(frozen=True)
class _Row:
    """Cells centred on the drawing, with room for `margin` more on each side."""

    cells: int
    margin: int = 0

    @property
    def width(self) -> float:
        return min(_WIDEST_CELL, (_RIGHT - _LEFT) / (self.cells + 2 * self.margin))

    def x(self, cell: float) -> float:
        return _MIDDLE + (cell - self.cells / 2) * self.width

    def draw(self, canvas: Canvas, y: float, styles: list[str], names: list[str]) -> None:
        thin, letters = " thin" * (self.width < 5), int(self.width / 7.5)
        canvas.cells(((self.x(cell), y, self.width, style + thin) for cell, style in enumerate(styles)), _CELL_HEIGHT)
        if letters > 4 or all(len(name) <= letters for name in names):
            for cell, name in enumerate(names):
                shown = name if len(name) <= letters else name[: letters - 1] + "…"
                canvas.text(self.x(cell + 0.5), y + 10, shown, "small")


def draw(outline: Outline) -> str:
    canvas, patches, names = Canvas(_WIDTH), outline.model.patches, outline.source.names
    sites = _Row(len(names), patches.halo if patches and not patches.periodic else 0)
    inputs, outputs = site_styles(outline)
    canvas.text(_MIDDLE, 10, f"Input at t: {len(outline.framing.observed)} of {len(names)} sites observed", "note")
    sites.draw(canvas, 24, inputs, names)
    windows = _windows(outline)
    read = _draw_windows(canvas, outline, sites, windows, 52) if patches else 44
    styles, top = _draw_input_vector(canvas, outline, sites, windows[0], read)
    bottom = _draw_network(canvas, outline, top, _Row(len(styles))) + 30
    own = patches.size if patches else len(names)
    canvas.path(f"M{_MIDDLE - 110},{bottom - 30}h220L{sites.x(own)},{bottom}H{sites.x(0)}z", "funnel c0")
    sites.draw(canvas, bottom, outputs, names)
    stride = outline.framing.stride
    canvas.text(_MIDDLE, bottom + 34, "Output for t + 1" + f" … t + {stride}" * (stride > 1), "note")
    canvas.arrow(f"M{sites.x(0) - 4},{bottom + 10}H22q-10,0 -10,-10V44q0,-10 10,-10H{sites.x(0) - 5}", "loop")
    canvas.text(12, bottom + 32, "closed loop", "start small loop")
    used = {*inputs, *styles, *(f"{kind} c0" for window in windows for _, kind in window)}
    used |= {"zero"} if "zero c0" in used else set()
    description = f"{len(windows)} patches" if patches else "One reservoir"
    description += f" of {len(outline.layers)} layer(s), reading {len(styles)} inputs and predicting {own} sites."
    return canvas.markup(bottom + 46, description, {style: text for style, text in _KEY.items() if style in used})


def _windows(outline: Outline) -> list[list[tuple[int, str]]]:
    """For each patch, the cell and the kind of each place that it reads. Cells outside the domain read zero."""
    patches = outline.model.patches
    if patches is None:
        return [[(site, "cell") for site in outline.framing.observed.tolist()]]

    def placed(site: int, place: int, own: list[int]) -> tuple[int, str]:
        if site < 0:
            return place, "zero"
        return site, "wrapped" if site != place else "cell" if own[0] <= site <= own[-1] else "halo"

    reads, owns = (each.tolist() for each in patches.windows((outline.framing.channels,)))
    return [
        [placed(site, place, own) for place, site in enumerate(read, own[0] - patches.halo)]
        for read, own in zip(reads, owns, strict=True)
    ]


def _draw_windows(
    canvas: Canvas, outline: Outline, sites: _Row, windows: list[list[tuple[int, str]]], y: float
) -> float:
    """Each window goes in the first row that has room for it, with a gap. Returns where they end."""
    taken: list[set[int]] = []
    rows = []
    for window in windows:
        cells = {cell for cell, _ in window}
        rows.append(next((row for row, full in enumerate(taken) if full.isdisjoint(cells)), len(taken)))
        taken += [set()] * (rows[-1] == len(taken))
        taken[rows[-1]] |= cells | {window[0][0] - 1, window[-1][0] + 1}
    pitch, strips = min(13, 130 / len(taken)), []
    for patch, (window, row) in enumerate(zip(windows, rows, strict=True)):
        for kind, group in groupby(window, key=lambda place: place[1]):
            run = [cell for cell, _ in group]
            style = f"{kind} {patch_colour(outline, patch)}" + " thin" * (min(pitch, sites.width) < 5)
            strips.append((sites.x(run[0]), y + row * pitch, len(run) * sites.width, style))
    canvas.cells(strips, 0.75 * pitch)
    canvas.text(_RIGHT + 6, y + 5, "windows", "start small note")
    return y + len(taken) * pitch


def _draw_input_vector(
    canvas: Canvas, outline: Outline, sites: _Row, window: list[tuple[int, str]], above: float
) -> tuple[list[str], float]:
    """Returns the styles of its cells, and where it ends."""
    varied, names, y = list(outline.source.varied), outline.source.names, above + 34
    styles = [f"{kind} c0" for _, kind in window] + ["parameter"] * len(varied)
    row, lanes = _Row(len(styles)), outline.task.wiring.lanes
    row.draw(canvas, y, styles, ["" if kind == "zero" else names[cell] for cell, kind in window] + varied)
    canvas.text(row.x(0) - 8, y + 10, "u", "end math")
    if outline.model.patches:
        how = "each with its own network" if outline.task.independent else "which share one network"
        canvas.text(_MIDDLE, y - 13, f"The first of {lanes} patches, {how}" if lanes > 1 else "The one patch", "note")
    else:
        ends = ((sites.x(cell + 0.5), row.x(place + 0.5)) for place, (cell, _) in enumerate(window))
        canvas.path("".join(f"M{top:.1f},{above}L{low:.1f},{y}" for top, low in ends), "line faint")
    return styles, y + _CELL_HEIGHT


def _draw_network(canvas: Canvas, outline: Outline, above: float, inputs: _Row) -> float:
    """The layers from left to right, and the readout under them. Returns where it ends."""
    count, y = len(outline.layers), above + 62
    width = min(220, (_RIGHT - _LEFT - 24 * (count - 1)) / count)
    first, below = _MIDDLE - (count * width + 24 * (count - 1)) / 2, y + _LAYER_HEIGHT
    for layer in range(count):
        x = first + layer * (width + 24)
        _draw_layer(canvas, outline, x, y, width, layer)
        canvas.arrow(f"M{x + width / 2},{below}v29")
        if layer:
            canvas.arrow(f"M{x - 24},{y + _LAYER_HEIGHT / 2}h23")
    sites = inputs.cells - outline.framing.parameters
    start, entry = inputs.x(inputs.cells / 2 if outline.feeds_parameters else sites / 2), first - 1
    brace = f"M{inputs.x(0)},{above + 3}v3H{inputs.x(inputs.cells if outline.feeds_parameters else sites)}v-3"
    canvas.path(brace, "line flow")
    canvas.arrow(f"M{start},{above + 6}v10H{entry - 22}V{y + _LAYER_HEIGHT / 2}H{entry}")
    canvas.text(entry - 26, y + 14, "W_in", "end math")
    left, right = min(first, _MIDDLE - 110), max(2 * _MIDDLE - first, _MIDDLE + 110)
    canvas.box(left, below + 30, right - left, 28, "readout", 6)
    activation = outline.recipe.readout.activation
    canvas.text(_MIDDLE, below + 44, "Readout, trained" + f" · {activation}" * (activation != "identity"))
    if outline.skips_data or outline.skips_parameters:
        what = "skip" if outline.recipe.readout.skip is True else f"skip: {outline.recipe.readout.skip}"
        canvas.arrow(
            f"M{inputs.x(inputs.cells) + 4},{above - 10}H618q10,0 10,10V{below + 34}q0,10 -10,10H{right + 1}", "skip"
        )
        canvas.text(622, above + 12, what, "end small skip")
    return below + 58


def _draw_layer(canvas: Canvas, outline: Outline, x: float, y: float, width: float, place: int) -> None:
    layer, middle, roomy = outline.layers[place], x + width / 2, width > 100
    for patch in reversed(range(min(outline.networks, 4))):
        canvas.box(x + 3 * patch, y + 3 * patch, width, _LAYER_HEIGHT, f"layer {patch_colour(outline, patch)}", 10)
    turns = [(2.4 * unit, math.sqrt((unit + 0.5) / 13)) for unit in range(13)]  # A sunflower spreads them evenly.
    units = [(middle + 0.42 * width * far * math.cos(turn), y + 27 + 20 * far * math.sin(turn)) for turn, far in turns]
    pairs = ((units[unit], units[(unit + shift) % 13]) for unit in range(13) for shift in (3, 5))
    canvas.path("".join(f"M{a[0]:.0f},{a[1]:.0f}L{b[0]:.0f},{b[1]:.0f}" for a, b in pairs), "line faint")
    for unit in units:
        canvas.dot(*unit, 3, "unit c0")
    size = "≤ " * outline.units_are_bound + f"{outline.units // len(outline.layers):,}"
    canvas.text(middle, y + 61, size + " units" * roomy, "" if roomy else "small")
    canvas.text(
        middle,
        y + 77,
        layer.activation + f" · {_leak(layer.leak_rate)}" * (width > 160 and outline.leaks),
        "small note",
    )
    spacing = min(width / 3, 46)
    canvas.arrow(f"M{middle - 8},{y}c-9,-26 25,-26 16,-1")
    canvas.text(middle, y - 29, "W", "math")
    if outline.leaks:
        canvas.arrow(f"M{middle + spacing - 6},{y}c-6,-20 18,-20 12,-1", "leak")
        canvas.text(middle + spacing + 2, y - 24, "leak" if roomy else "a", "small leak")
    if layer.bias_scaling:
        canvas.dot(middle - spacing, y - 26, 8, "bias", "b")
        canvas.arrow(f"M{middle - spacing},{y - 18}v17")


def _leak(rate: Any) -> str:
    if isinstance(rate, int | float):
        return f"leak {rate:g}"
    return "leak searched" if is_auto(rate) or not hasattr(rate, "kind") else f"leaks {rate.low:g}–{rate.high:g}"
