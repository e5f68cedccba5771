import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from millpond.training import moments
from millpond.training.moments import Moments
from millpond.training.ridge import RidgePath, solve
from millpond.training.statistics import Statistics, merged


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.integers(0, 999), st.integers(1, 40), st.lists(st.integers(0, 30), max_size=4), st.floats(0, 0.5), st.booleans()
)
def test_merged_statistics_solve_like_the_pooled_rows(seed, features, cuts, missing, intercept):
    rng, ridges = np.random.default_rng(seed), [0, 1e-6, 3.0]
    rows, targets, weights = rng.normal(size=(30, features)), rng.normal(size=(30, 4)), rng.uniform(0.1, 2, 30)
    targets[2:][rng.random((28, 4)) < missing] = np.nan
    design, parts = np.column_stack([np.ones(30), rows])[:, 1 - intercept :], []
    for chosen in np.split(np.arange(30), sorted(cuts)):
        parts.append(Statistics.empty(design.shape[1], 4))
        parts[-1].add(design[chosen], targets[chosen], weights[chosen])
    total = merged(parts)
    for ridge, from_path in zip(ridges, RidgePath(total, intercept).weights(ridges), strict=True):
        slopes, constants = naive.ridge(rows, targets, ridge, intercept, weights)
        for readout in (from_path, solve(total, ridge, intercept)):
            assert_allclose(readout, np.column_stack([constants, slopes.T]), atol=1e-7)
    assert_array_equal(solve(merged(parts), 1.0, intercept), solve(total, 1.0, intercept))


def test_statistics_of_another_shape_or_without_rows_are_refused():
    with pytest.raises(ValueError, match="cannot be merged"):
        Statistics.empty(3, 1).absorb(Statistics.empty(4, 1))
    with pytest.raises(ValueError, match="no target"):
        solve(Statistics.empty(3, 1), 1.0)


def test_moments_merge_accurately_far_from_zero(monkeypatch):
    monkeypatch.setattr(moments, "_BLOCK_VALUES", 50)
    rows = 1e9 + np.random.default_rng(0).normal(size=(300, 3))
    rows[:100, 1], rows[:, 2] = np.nan, 0.1
    shift, scale = Moments.of(rows).normalization("std")
    assert_allclose(shift, np.nanmean(rows, axis=0), rtol=1e-14)
    assert_allclose(scale, [*np.nanstd(rows[:, :2], axis=0), 1], rtol=1e-6)
