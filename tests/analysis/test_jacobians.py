import math

import numpy as np
import pytest
from variants import CALLABLE, FORECASTERS, SERIES, TARGETS, forecaster, regressor, reservoir

from millpond import Reservoir, ReservoirTransformer, analysis
from millpond.engine import runs

VARIANTS = FORECASTERS | {"callable": CALLABLE, "stride": (reservoir(), {}, {"stride": 3})}


def differences_of_the_engine(member, found):
    def step(point):
        state, given, fed = np.split(point, np.cumsum([len(found.state), len(found.given)]))
        tape, state = np.array([[fed, fed]]), state.reshape(member.circuit.rest().shape)
        state = runs.closed_loop(member.circuit, member.weights[None], state, tape, given[None], np.array([0]))
        return np.concatenate([state.ravel(), tape[0, 1]])

    point = np.concatenate([found.state, found.given, found.fed])
    nudges = 1e-6 * np.eye(len(point))
    return step(point), np.array([step(point + nudge) - step(point - nudge) for nudge in nudges]).T / 2e-6


@pytest.mark.parametrize("name", VARIANTS)
def test_a_forecasters_jacobians_equal_finite_differences(name):
    model = forecaster(VARIANTS[name]).fit(SERIES)
    found = analysis.jacobians(model)
    following, expected = differences_of_the_engine(model.model_.members[0], found)
    np.testing.assert_allclose(found.closed_loop, expected, atol=1e-7)
    np.testing.assert_allclose(following[len(found.state) :][:4], model.forecast(1)[0], atol=1e-12)
    np.testing.assert_allclose(analysis.jacobians(model, SERIES).matrix, found.matrix, atol=1e-8)


def test_covariates_and_parameters_are_inputs_but_not_part_of_the_closed_loop():
    model = forecaster(FORECASTERS["plain"]).fit(SERIES, TARGETS, parameters=2.0)
    found = analysis.jacobians(model, SERIES[:50], TARGETS[:51], parameters=2.5)
    np.testing.assert_allclose(found.matrix, differences_of_the_engine(model.model_.members[0], found)[1], atol=1e-7)
    np.testing.assert_array_equal(found.given, [*TARGETS[50], 2.5])
    assert (found.open_loop.shape, found.by_input.shape, found.closed_loop.shape) == ((9, 9), (9, 7), (13, 13))
    with pytest.raises(ValueError, match="need data"):
        analysis.jacobians(model)


def test_a_regressor_with_feedback_is_differentiated_on_its_own_outputs():
    model = regressor(FORECASTERS["deep"], feedback=True, ensemble=2).fit(SERIES, TARGETS)
    found = analysis.jacobians(model, SERIES, member=1)
    np.testing.assert_allclose(found.matrix, differences_of_the_engine(model.model_.members[1], found)[1], atol=1e-7)


def test_a_plain_reservoir_has_the_textbook_jacobian():
    rng = np.random.default_rng(1)
    weights, drive = rng.normal(size=(5, 5)) / 3, rng.normal(size=(5, 4))
    own = Reservoir(5, weights=weights, input_weights=drive, bias=np.zeros(5), leak_rate=0.3)
    model = ReservoirTransformer(own, normalize=None).fit(SERIES)
    slopes = 0.3 / np.cosh(weights @ model.transform(SERIES)[-2] + drive @ SERIES[-1])[:, None] ** 2
    found = analysis.jacobians(model, SERIES)
    np.testing.assert_allclose(found.open_loop, 0.7 * np.eye(5) + slopes * weights, atol=1e-12)
    np.testing.assert_allclose(found.by_input, slopes * drive, atol=1e-12)


def test_an_activation_may_take_one_number_at_a_time():
    own, named = (
        analysis.jacobians(ReservoirTransformer(Reservoir(8, activation=each)).fit(SERIES), SERIES).matrix
        for each in (math.tanh, "tanh")
    )
    np.testing.assert_allclose(own, named, atol=1e-8)
