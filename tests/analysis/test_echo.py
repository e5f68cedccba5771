import numpy as np
import pytest
from variants import FORECASTERS, SERIES, forecaster

from millpond import Reservoir, ReservoirTransformer, analysis

ONES = np.ones(1500)


def unit(weight, activation="tanh"):
    weights = {"weights": np.array([[weight]]), "input_weights": np.ones((1, 1)), "bias": np.zeros(1)}
    return ReservoirTransformer(Reservoir(1, activation=activation, **weights), normalize=None).fit(ONES)


def test_a_linear_unit_forgets_at_its_own_rate():
    result = analysis.echo_state_test(unit(0.9, "identity"), ONES, dt=0.1)
    assert result
    assert result.forgetting_time == pytest.approx(0.1 * np.log(1e-8) / np.log(0.9), rel=0.06)
    np.testing.assert_allclose(result.distances[1:50] / result.distances[:49], 0.9)


def test_the_verdict_depends_on_the_input_and_covers_all_of_it():
    bistable = unit(2.0)
    assert analysis.echo_state_test(bistable, 3 * ONES, starts=16)
    assert not analysis.echo_state_test(bistable, 0 * ONES, starts=16)
    assert analysis.echo_state_test(bistable, np.r_[3 * ONES, 0 * ONES], starts=16).forgetting_time == np.inf


def test_states_that_blow_up_fail():
    assert not analysis.echo_state_test(unit(3.0, "identity"), ONES)


def test_patches_and_several_sequences():
    model = forecaster(FORECASTERS["independent"]).fit(SERIES)
    assert analysis.echo_state_test(model, [SERIES, SERIES[:5]])
    assert not analysis.echo_state_test(model, SERIES[:5])
