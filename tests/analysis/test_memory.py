import numpy as np
import pytest
from variants import FORECASTERS, SERIES, forecaster

from millpond import NVAR, Reservoir, analysis


def test_a_delay_line_recalls_exactly_its_length():
    capacity = analysis.memory_capacity(NVAR(8, 2), dt=0.5)
    np.testing.assert_allclose(capacity.by_delay, np.arange(1, 17) < 8, atol=1e-9)
    assert float(capacity) == pytest.approx(3.5)
    assert capacity.delays[-1] == 8


def test_one_linear_unit_has_the_closed_form():
    unit = Reservoir(1, weights=np.array([[0.8]]), input_weights=np.ones((1, 1)), activation="identity")
    by_delay = analysis.memory_capacity(unit, delays=5, steps=50_000).by_delay
    np.testing.assert_allclose(by_delay, 0.36 * 0.64 ** np.arange(1, 6), atol=0.01)


def test_a_fitted_model_is_bounded_by_its_units():
    model = forecaster(FORECASTERS["deep"]).fit(SERIES)
    assert 1 < analysis.memory_capacity(model, channel=3).total < 15
    with pytest.raises(ValueError, match="channel"):
        analysis.memory_capacity(model, channel=4)
