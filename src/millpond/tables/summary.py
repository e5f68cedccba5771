"""A fitted table model in words."""

from typing import Any

import numpy as np

from millpond.files.faults import listed
from millpond.tables.model import TableModel
from millpond.tables.panel import Panel
from millpond.tables.schema import Schema
from millpond.tables.scores import compared

_STRATEGIES = {0.0: "direct", 0.5: "mean of direct and recursive", 1.0: "recursive"}


def count_gaps(panel: Panel, schema: Schema, rows: dict[str, int]) -> dict[str, Any]:
    """`lay_out`'s counts, the rows read, and each column's missing values in the rows that exist."""
    missing = dict(zip(schema.targets, np.isnan(panel.targets).sum(axis=0), strict=True))
    for covariates, values in ((schema.known, panel.known), (schema.past, panel.past)):
        firsts = np.cumsum([0, *(len(covariate.categories or [0]) for covariate in covariates)])
        missing |= {c.name: np.isnan(values[:, first]).sum() for c, first in zip(covariates, firsts[:-1], strict=True)}
    missing = {name: int(count) - rows["absent"] for name, count in missing.items()}
    read = len(panel.ticks) - rows["absent"] + rows["closed"] + rows["averaged"]
    return {**rows, "rows": read, "series": len(panel.series), "missing_values": missing}


def describe_table(schema: Schema, counts: dict[str, Any]) -> list[str]:
    missing = [f"{count:,} in {name}" for name, count in counts["missing_values"].items() if count]
    lines = {
        "Time": f"{schema.time}, {schema.frequency}" if schema.time else "the order of the rows",
        "Rows": f"{counts['rows']:,}" + f" in {counts['series']:,} series by {listed(schema.id)}" * bool(schema.id),
        "Known ahead": listed([covariate.name for covariate in schema.known], 20),
        "Known in the past": listed([covariate.name for covariate in schema.past], 20),
        "Gaps bridged": f"{counts['absent']:,} absent rows; missing values: {listed(missing, 20) or 'none'}",
        "Left out": f"{counts['closed']:,} rows on weekdays that are otherwise closed" * bool(counts["closed"]),
        "Averaged": f"{counts['averaged']:,} rows with another of nearly the same time" * bool(counts["averaged"]),
    }
    return [f"{label}: {text}" for label, text in lines.items() if text]


def describe(schema: Schema, model: TableModel, counts: dict[str, Any]) -> str:
    seasons = " and ".join(map(str, model.setup.calendar.seasons))
    lines = [*describe_table(schema, counts), f"Seasons: {seasons} rows" if seasons else "Seasons: none"]
    for name, target, traits, held in zip(schema.targets, model.targets, model.traits, model.held_out, strict=True):
        logged = int((traits.floor > 0).sum())
        choices = [
            _STRATEGIES[target.recursive_share],
            "in logarithms" + f" for {logged:,} series" * bool(schema.id) if logged else "",
            "reads the calendar" if target.effect and model.setup.calendar.rows_per_day else "",
            "reads the other targets" if target.others else "",
        ]
        lines.append(f"Target {name}: {', '.join(filter(None, choices))}; {compared(held)}")
    return "\n".join(lines)
