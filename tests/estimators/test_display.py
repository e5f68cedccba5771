from html import escape

import numpy as np
import polars as pl
import pytest

from millpond import ESNClassifier, ESNForecaster, ESNRegressor, Readout, Reservoir, TableForecaster

RESERVOIR = Reservoir(10, spectral_radius=0.5, input_scaling=0.5, leak_rate=1.0)
FIXED = {"reservoir": RESERVOIR, "readout": Readout(1e-3), "washout": 5}
WAVE = pl.DataFrame({"<i>wave": np.sin(np.arange(80) / 3)})


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (ESNForecaster(**FIXED), [WAVE]),
        (ESNRegressor(**FIXED), [WAVE, WAVE]),
        (ESNClassifier(**FIXED), [WAVE, np.arange(80) % 2]),
        (TableForecaster(horizon=2, reservoir=RESERVOIR), [WAVE]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_model_shows_its_options_and_once_fitted_its_summary_as_text(model, data):
    assert model._repr_mimebundle_()["text/plain"] == repr(model)
    shown = model.fit(*data)._repr_mimebundle_()
    assert shown["text/plain"] == model.summary()
    assert shown["text/html"] == model._repr_html_()
    assert escape("<i>wave") in shown["text/html"]
    assert "<i>" not in shown["text/html"]
