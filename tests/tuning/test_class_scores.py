import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from millpond.tuning.class_scores import leave_folds_out, leave_one_out, loss, temperature

RIDGES = [1e-3, 5.0]


@pytest.mark.parametrize("columns", [4, 40])
@pytest.mark.parametrize("folds", [3, 15])
def test_held_out_scores_equal_refitting(columns, folds):
    rng = np.random.default_rng(0)
    rows, targets, weights = rng.normal(size=(15, columns)), np.eye(3)[rng.integers(3, size=15)], rng.uniform(1, 3, 15)
    rows -= np.average(rows, axis=0, weights=weights)
    labels, wanted = np.arange(15) % folds, np.empty((2, 15, 3))
    for index, fold in np.ndindex(2, folds):
        out = labels == fold
        slopes, constants = naive.ridge(rows[~out], targets[~out], RIDGES[index], weights=weights[~out])
        wanted[index, out] = rows[out] @ slopes + constants
    assert_allclose(leave_folds_out(rows, targets, weights, RIDGES, labels), wanted, atol=1e-9)
    if folds == 15:
        assert_allclose(leave_one_out(rows, targets, weights, RIDGES), wanted, atol=1e-8)


@pytest.mark.parametrize("truth", [0.05, 0.5])
def test_the_temperature_that_made_the_labels_is_found(truth):
    rng = np.random.default_rng(0)
    scores = rng.uniform(size=(5000, 3))
    targets = rng.multinomial(1, softmax(scores / truth, axis=1)).astype(float)
    assert temperature(scores, targets, np.ones(5000)) == pytest.approx(truth, rel=0.1)


def test_metrics():
    scores, targets, weights = np.array([[0.8, 0.2], [0.6, 0.4]]), np.eye(2), np.array([3.0, 1.0])
    assert loss("auto", scores, targets, weights) == pytest.approx(0.75 * 0.08 + 0.25 * 0.72)
    assert loss("error_rate", scores, targets, weights) == 0.25
    assert loss(lambda truth, chances: truth.sum() + chances.sum(), scores, targets, weights) == pytest.approx(3)
