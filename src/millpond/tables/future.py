"""Matching the table of future covariates to the rows of a forecast."""

import numpy as np

from millpond.arrays import Ints
from millpond.files.faults import RowError, listed
from millpond.tables.frames import Frame
from millpond.tables.panel import Panel
from millpond.tables.schema import Ids, Schema, encoded, id_text


class FutureRowError(RowError):
    """The rows are those of the table of future covariates."""


def fill_future(schema: Schema, panel: Panel, ids: Ids, future: Frame | None) -> np.ndarray:
    """Write the known covariates into the panel's room, and say which of its rows are to be forecast.

    That is all but the holidays: business days or opening hours that the future table passes over for every series.
    """
    ahead = (panel.ends[:, None] + np.arange(panel.room)).ravel()
    wanted = np.ones(len(ahead), bool)
    if schema.known and future is not None:
        try:
            rows, places, ticks = _match(schema, panel, ids, future)
            if len(repeated := rows[np.bincount(places)[places] > 1]):
                raise RowError("A time is repeated", np.unique(repeated).tolist())
            panel.known[places] = encoded(future, schema.known)[rows]
        except RowError as error:
            raise FutureRowError(f"{error.problem} in the future table", error.rows, error.remedy) from None
        if len(schema.frequency.open) and len(rows):
            wanted = np.isin(panel.ticks[ahead], ticks) | (panel.ticks[ahead] > ticks.max())
    if len(absent := ahead[wanted & np.isnan(panel.known[ahead]).any(axis=1)]):
        shown = zip(panel.series[panel.owner(absent[:5])], panel.ticks[absent[:5]], strict=True)
        where = ", ".join(f"{id_text(ids[key])} {schema.frequency.text(tick)}".strip() for key, tick in shown)
        raise ValueError(
            f"The future table must give {listed([covariate.name for covariate in schema.known])} for every row of "
            f"the forecast, and lacks {len(absent):,} of them: {where}{', ...' * (len(absent) > 5)}. "
            "A covariate that is not known ahead belongs among the past covariates."
        )
    return wanted


def _match(schema: Schema, panel: Panel, ids: Ids, future: Frame) -> tuple[Ints, Ints, Ints]:
    """The future table's rows that fall in the panel's room, where they fall, and the ticks of all its rows."""
    if schema.id and not set(schema.id) & set(future.columns):  # One table for every series.
        owners, rows = np.divmod(np.arange(len(panel.series) * len(future)), len(future))
        times = schema.times(future, np.zeros(len(future), int))[rows]
    else:
        series, every = schema.series(future, ids)
        lookup = np.full(len(every), -1)
        lookup[panel.series] = np.arange(len(panel.series))
        owners, rows, times = lookup[series], np.arange(len(future)), schema.times(future, series)
    ticks, is_open = schema.frequency.ticks(times), ~schema.frequency.is_closed(times)
    leads, rest = np.divmod(ticks - (0 if schema.time is None else panel.ticks[panel.ends][owners]), panel.step)
    wanted = is_open & (owners >= 0) & (rest == 0) & (leads >= 0) & (leads < panel.room)
    return rows[wanted], (panel.ends[owners] + leads)[wanted], ticks[is_open]
