"""The counts. Where training makes a choice, such as the washout or the size, a tile gives its bounds."""

import math
from html import escape
from typing import NamedTuple

from millpond.builder.outline import Outline


class Tile(NamedTuple):
    label: str
    note: str
    low: float
    high: float


def count(outline: Outline) -> dict[str, Tile]:
    plan, record, seeds = outline.plan, outline.task.record, outline.search.seeds
    steps, data = len(record) - len(record.lengths) * outline.washout, _data_bytes(outline)
    rows, runs = steps * outline.task.wiring.lanes, [run for fold in plan.folds for run in fold.runs]
    networks, columns = outline.networks * (seeds if outline.search.combine == "mean" else 1), 1 + outline.features
    searched = ", ".join(name.split("__")[-1].replace("_", " ") for name in plan.dimensions) or "no search"
    dimensions, (least, most) = len(plan.dimensions), (seeds * each for each in plan.evaluations)
    longest = max(map(len, runs), default=0)

    def by_washout(value: int) -> tuple[float, float]:
        return value, math.inf if outline.washout_is_bound else value

    def by_units(value: int) -> tuple[float, float]:
        return 0 if outline.units_are_bound else value, value

    features = "≤ " * outline.units_are_bound + f"{outline.features:,}"
    shape = f"{networks} × " * (networks > 1) + f"{outline.outputs:,} outputs × {columns:,}"
    return {
        "washout": Tile(
            "Washout", "steps of each sequence", 0 if outline.washout_is_bound else outline.washout, outline.washout
        ),
        "training": Tile("Training steps", "after the washout", *by_washout(steps)),
        "validation": Tile("Validation steps", "in each run" if runs else "nothing to choose", longest, longest),
        "rows": Tile("State rows", f"of {features} features", *by_washout(rows)),
        "weights": Tile("Trained weights", shape, *by_units(networks * outline.outputs * columns)),
        "dimensions": Tile(
            "Search dimension",
            "; perhaps ".join([searched, *plan.optional]),
            dimensions,
            dimensions + len(plan.optional),
        ),
        "budget": Tile("Search budget", "evaluations" + f" over {seeds} seeds" * (seeds > 1), least, most),
        "runs": Tile("Validation runs", "per evaluation and ridge", plan.runs, plan.runs),
        "all_runs": Tile("Runs in all", "per ridge, before the finals", least * plan.runs, most * plan.runs),
        "memory": Tile("Memory", f"statistics; data {_bytes(data)}", *by_units(outline.statistics_bytes)),
    }


def _data_bytes(outline: Outline) -> int:
    return 8 * outline.source.sequences * outline.source.rows * len(outline.source.names)


def _bytes(size: float) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB" if size >= 1e3 else f"{size} B"


def _shown(name: str, tile: Tile) -> str:
    low, high = map(_bytes if name == "memory" else "{:,}".format, (tile.low, tile.high))
    if tile.low == tile.high:
        return low
    return f"≤ {high}" if not tile.low else f"≥ {low}" if tile.high == math.inf else f"{low}–{high}"


def draw(outline: Outline) -> str:
    return "".join(
        f'<div id="tile-{name}"><dt>{tile.label}</dt><dd>{_shown(name, tile)}</dd>'
        f'<dd class="remark">{escape(tile.note)}</dd></div>'
        for name, tile in count(outline).items()
    )
