"""The network step after step, from the washout to the closed loop."""

from millpond.builder.outline import Outline
from millpond.builder.panels.svg import Canvas, site_styles

_WIDTH, _FIRST, _PITCH, _GAP = 640, 94, 80, 10
_PHASES = (
    ("washout", "Washout", "outputs unused", 2),
    ("train", "Training", "outputs fitted", 2),
    ("run", "Closed loop", "outputs fed back", 3),
)
_MOST_CELLS, _INPUT, _STATE, _LAYER_PITCH = 8, 62, 132, 48


def draw(outline: Outline) -> str:
    canvas, layers = Canvas(_WIDTH), len(outline.layers)
    last = _STATE + (layers - 1) * _LAYER_PITCH
    output = last + 58
    inputs, outputs = (_some(styles) for styles in site_styles(outline))
    columns: list[tuple[float, str]] = []
    for place, (phase, title, note, steps) in enumerate(_PHASES):
        first = _FIRST + len(columns) * _PITCH + place * _GAP
        canvas.box(first - _PITCH / 2 - 2, 0, steps * _PITCH + 4, output + 32, f"band {phase}", 8)
        canvas.text(first + (steps - 1) * _PITCH / 2, 16, title, "strong")
        canvas.text(first + (steps - 1) * _PITCH / 2, 34, note, "small note")
        columns += [(first + step * _PITCH, phase) for step in range(steps)]
    for y, label in ((_INPUT + 7, "input"), ((_STATE + last) / 2, "state"), (output + 7, "output")):
        canvas.text(0, y, label, "start small note")
    for step, (x, phase) in enumerate(columns):
        following = columns[step + 1][0] if step + 1 < len(columns) else None
        _draw_cells(canvas, x, _INPUT, inputs + ["parameter"] * bool(outline.framing.parameters))
        _draw_cells(canvas, x, output, ["unused"] * len(outputs) if phase == "washout" else outputs)
        _draw_state(canvas, outline, x, following)
        if phase == "washout":
            continue
        canvas.arrow(f"M{x},{last + 14}V{output - 1}")
        for layer in range(layers - 1):  # The readout reads every layer.
            y = _STATE + layer * _LAYER_PITCH + 10
            canvas.path(f"M{x + 10},{y}q9,8 9,24V{last + 14}q0,16 -19,22", "line faint")
        if outline.skips_data or outline.skips_parameters:
            canvas.arrow(f"M{x - 20},{_INPUT + 14}q-9,14 -9,34V{output - 30}q0,16 9,29", "skip")
        if phase == "run" and following:
            turn = x + _PITCH / 2
            canvas.arrow(f"M{x + 27},{output + 7}H{turn - 2}V{_INPUT + 7}H{following - 27}", "loop")
    key = {"swatch flow": "weights"} | ({"swatch leak": "leak"} if outline.leaks else {})
    key |= {"swatch skip": "skip"} if outline.skips_data or outline.skips_parameters else {}
    key |= {"swatch loop": "the forecast is the next input"}
    key |= {"bias": "bias"} if outline.layers[0].bias_scaling else {}
    return canvas.markup(output + 34, "The network over seven steps: washout, training and closed loop.", key)


def _some(styles: list[str]) -> list[str]:
    """A few cells stand for all: the first ones where some are unobserved, and otherwise an even sample."""
    every = 1 if "unobserved" in styles else -(-len(styles) // _MOST_CELLS)
    return styles[::every][:_MOST_CELLS]


def _draw_cells(canvas: Canvas, x: float, y: float, styles: list[str]) -> None:
    width = min(16, 52 / len(styles))
    canvas.cells(((x + (cell - len(styles) / 2) * width, y, width, style) for cell, style in enumerate(styles)), 14)


def _draw_state(canvas: Canvas, outline: Outline, x: float, following: float | None) -> None:
    for layer in range(len(outline.layers)):
        y = _STATE + layer * _LAYER_PITCH
        canvas.arrow(f"M{x},{y - _LAYER_PITCH + 14 if layer else _INPUT + 14}V{y - 15}")
        for patch in reversed(range(min(outline.networks, 3))):
            canvas.dot(x + 2 * patch, y + 2 * patch, 14, f"layer c{patch}", "" if patch else "r")
        if outline.layers[0].bias_scaling:
            canvas.path(f"M{x - 16},{y - 20}l7,9", "line flow")
            canvas.dot(x - 17, y - 21, 3.5, "bias")
        if following:
            canvas.arrow(f"M{x + 14},{y}H{following - 15}")
        if following and outline.leaks:
            canvas.arrow(f"M{x + 13},{y + 6}Q{(x + following) / 2},{y + 22} {following - 14},{y + 7}", "leak")
