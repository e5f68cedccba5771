import numpy as np
import pandas as pd
from table_samples import dated

from millpond import plot


def test_a_forecast_is_drawn_after_its_history_inside_its_intervals():
    history = pd.concat([dated(np.arange(30.0) + k, shop=shop) for k, shop in enumerate(["$a$", "b"])])
    ahead = dated([31.0, 32], start="2021-03-31", y_lo_80=[29.0, 28], y_hi_80=[33.0, 36])
    (axis,) = plot.forecast(history, ahead.assign(shop="b")).axes
    past, future = axis.lines
    assert axis.get_title("left") == "b · y"
    assert (past.get_ydata().tolist(), future.get_ydata().tolist()) == (list(range(1, 31)), [31, 32])
    assert future.get_xdata()[0] - past.get_xdata()[-1] == np.timedelta64(1, "D")
    assert set(axis.collections[0].get_paths()[0].vertices[:, 1]) == {28, 29, 33, 36}


def test_arrays_get_a_panel_per_channel():
    axes = plot.forecast(np.zeros((50, 3)), np.ones((5, 3))).axes
    assert [axis.lines[1].get_xdata().tolist() for axis in axes] == [[50, 51, 52, 53, 54]] * 3
