"""Rolling forecasts from past origins, scored beside the seasonal naive forecast."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from millpond.arrays import Ints
from millpond.runtime.memory import require_memory
from millpond.tables import frames
from millpond.tables.model import TableModel
from millpond.tables.panel import windows
from millpond.tables.scaling import naive_errors
from millpond.tables.schema import Schema, id_text
from millpond.tables.scores import mean, scores, seasonal_naive


@dataclass(frozen=True, eq=False)
class Backtest:
    """`scores` has a row per target. `forecasts` has one per series, origin and lead time, with the actual values.

    `left_out` lists the series that no origin could score: they start after the first or end before it. `fitted` is the
    forecaster that was fitted up to the first origin.
    """

    scores: Any
    forecasts: Any
    left_out: list[str]
    fitted: Any

    def __str__(self) -> str:
        return f"{self.scores}" + f"\n{len(self.left_out):,} series lie outside the backtest." * bool(self.left_out)


def steps_back(steps: int, horizon: int, origins: int | None, step: int) -> Ints:
    """How far each origin lies before the last of a table's `steps` times."""
    origins = origins or int(np.clip((steps // 3 - horizon) // step + 1, 1, 5))
    if steps < (span := horizon + (origins - 1) * step) + 6:
        raise ValueError(
            f"The backtest covers {span:,} of the table's {steps:,} steps, which leaves too few to fit on. "
            "Use fewer origins, a smaller step or a shorter horizon."
        )
    return horizon + step * np.arange(origins)[::-1]


def split(frame: frames.Frame, schema: Schema, horizon: int, origins: int | None, step: int) -> tuple[Any, Ints]:
    """The table up to the first origin, and `steps_back`."""
    panel = schema.panel(frame, [])[0]  # Faults are named by their rows in the whole table.
    ticks = schema.frequency.ticks(schema.times(frame, frames.read_ids(frame, schema.id)[1]))
    back = steps_back(int(np.ptp(panel.ticks) // panel.step) + 1, horizon, origins, step)
    return frame[np.flatnonzero(ticks <= panel.ticks.max() - back[0] * panel.step)].to_native(), back


def run(fitted: Any, frame: frames.Frame, back: Ints, levels: Sequence[float], jobs: int) -> Backtest:
    """Forecast from `back` steps before the table's last time; the last of them is the horizon."""
    model: TableModel = fitted.model_
    schema: Schema = fitted.schema_
    panel, ids, _ = schema.panel(frame, fitted.ids_)
    horizon, season = int(back[-1]), model.setup.calendar.cycle
    cells = len(panel.series) * len(back) * horizon * len(schema.targets) * (4 + 2 * len(levels))
    require_memory(32.0 * cells, "The backtest", "Use fewer origins.")
    cuts = panel.ticks.max() - back * panel.step
    rows = (cuts - panel.ticks[panel.starts, None]) // panel.step
    usable = (panel.series < len(model.traits[0].floor))[:, None] & (rows < panel.lengths[:, None] - 1)
    kept = usable.any(axis=1)
    if not kept.any():
        raise ValueError("No series has rows both before and after the backtest's first origin.")
    left_out = [id_text(ids[series]) for series in panel.series[~kept]]
    panel, rows, usable = panel.excerpt(panel.starts[kept], panel.ends[kept], horizon), rows[kept], usable[kept]
    origins = (panel.starts[:, None] + rows)[usable]
    bands = model.forecast(panel, [each[panel.series] for each in model.traits], origins, horizon, levels, jobs)
    training, owners = panel.excerpt(panel.starts, panel.starts + rows[:, 0] + 1), panel.owner(origins)
    columns, table = schema.band_columns(bands, levels), []
    for place, (name, own) in enumerate(zip(schema.targets, bands, strict=True)):
        values = panel.targets[:, place]
        truth, naive = windows(values, origins, horizon), seasonal_naive(values, panel, origins, horizon, season)
        found = scores(own[0], naive, truth, naive_errors(training.targets[:, place], training, season)[owners])
        for level, low, high in zip(levels, own[1::2], own[2::2], strict=True):
            found[f"coverage_{level:g}"] = 100 * mean(((low <= truth) & (truth <= high))[~np.isnan(truth)])
        columns[f"{name}_actual"] = truth.ravel()
        table.append({"target": name, **found})
    ticks = {
        "origin": np.repeat(panel.ticks[origins], horizon),
        schema.time or "step": windows(panel.ticks, origins, horizon).ravel(),
    }
    forecasts = schema.frame(ids, np.repeat(panel.series[owners], horizon), ticks, columns, schema.library)
    return Backtest(
        frames.make_frame({key: [row[key] for row in table] for key in table[0]}, schema.library, {}),
        forecasts,
        left_out,
        fitted,
    )
