"""The counts. A sign marks one that training may settle either way: it chooses the washout and the size."""

from html import escape
from typing import NamedTuple

from millpond.builder.outline import Outline


class Tile(NamedTuple):
    label: str
    value: int
    note: str
    bound: str = ""


def count(outline: Outline) -> dict[str, Tile]:
    plan, record, lanes = outline.plan, outline.task.record, outline.task.wiring.lanes
    steps, seeds = len(record) - len(record.lengths) * outline.washout, outline.search.seeds
    at_most, at_least = ("≤", "≥") if outline.washout_is_bound else ("", "")
    sized = "≤" * outline.units_are_bound
    runs = [run for fold in plan.folds for run in fold.runs]
    members = seeds if outline.search.combine == "mean" else 1
    networks, columns = members * outline.networks, 1 + outline.features
    data = 8 * outline.source.sequences * outline.source.rows * len(outline.source.names)
    searched = [name.split("__")[-1].replace("_", " ") for name in plan.dimensions]
    longest = max(map(len, runs), default=0)
    return {
        "washout": Tile("Washout", outline.washout, "steps of each sequence", at_most),
        "training": Tile("Training steps", steps, "after the washout", at_least),
        "validation": Tile("Validation steps", longest, "in each run" if runs else "nothing to choose"),
        "rows": Tile("State rows", steps * lanes, f"of {sized} {outline.features:,} features each", at_least),
        "weights": Tile(
            "Trained weights",
            networks * outline.outputs * columns,
            f"{networks} × " * (networks > 1) + f"{outline.outputs:,} outputs × {columns:,}",
            sized,
        ),
        "dimensions": Tile("Search dimension", len(searched), ", ".join(searched) or "no search"),
        "budget": Tile("Search budget", seeds * plan.evaluations, f"evaluations, {seeds} seed{'s' * (seeds > 1)}"),
        "runs": Tile("Validation runs", plan.runs, "per evaluation and ridge"),
        "all_runs": Tile("Runs in all", seeds * plan.evaluations * plan.runs, "per ridge, before the finals"),
        "memory": Tile("Memory", outline.statistics_bytes, f"per set of statistics; data {_bytes(data)}", sized),
    }


def _bytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB" if size >= 1e3 else f"{size} B"


def draw(outline: Outline) -> str:
    return "".join(
        f'<div id="tile-{name}"><dt>{tile.label}</dt>'
        f"<dd>{tile.bound} {_bytes(tile.value) if name == 'memory' else f'{tile.value:,}'}</dd>"
        f'<dd class="remark">{escape(tile.note)}</dd></div>'
        for name, tile in count(outline).items()
    )
