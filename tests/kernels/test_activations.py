import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from millpond import Reservoir, ReservoirTransformer
from millpond.kernels import activations
from millpond.kernels.activations import CODES

SIZES = np.concatenate([np.linspace(0, 25, 4001), np.logspace(-30, 4, 1000)])
POINTS = np.concatenate([SIZES, -SIZES])


def compiled(activation, points, dtype="float64"):
    """Five memoryless units pass the points through the kernel."""
    arrays = {"weights": np.zeros((5, 5)), "input_weights": np.ones((5, 1)), "bias": np.zeros(5)}
    reservoir = Reservoir(activation=activation, leak_rate=1.0, **arrays)
    return ReservoirTransformer(reservoir, normalize=None, dtype=dtype).fit_transform(points)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-15), ("float32", 5e-7)])
def test_each_name_matches_numpy_alone_and_mixed(dtype, tolerance):
    points = POINTS.astype(dtype).astype(float)
    mixed = compiled(list(CODES), points, dtype)
    for name, code in CODES.items():
        for values in (compiled(name, points, dtype)[:, 0], mixed[:, code]):
            assert_allclose(values, naive.FUNCTIONS[name](points), rtol=tolerance, atol=tolerance)


def test_tanh_keeps_its_relative_accuracy_near_zero_and_saturates_far_away():
    points = np.append(POINTS, [1e100, -1e100])
    assert_allclose(compiled("tanh", points)[:, 0], np.tanh(points), rtol=1e-15)


@pytest.mark.parametrize("name", CODES)
def test_the_formulas_work_on_plain_floats_and_keep_nan(name):
    points = POINTS[::50]
    values = [activations.activate(CODES[name], point) for point in points]
    assert_allclose(values, naive.FUNCTIONS[name](points), atol=1e-15)
    assert np.isnan(activations.activate(CODES[name], np.nan))
