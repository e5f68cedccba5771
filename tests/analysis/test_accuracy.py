import numpy as np
import pytest

from millpond import analysis

TRUTH = np.tile([[2.0, 10.0], [-2.0, -10.0]], (50, 1))


def test_errors_are_in_standard_deviations():
    forecast = TRUTH + np.array([0.2, -1.0])
    assert analysis.nrmse(TRUTH, forecast) == pytest.approx(0.1)
    assert analysis.log_mae(TRUTH, forecast) == pytest.approx(-1)
    assert analysis.nrmse(TRUTH, forecast, scale=[0.2, 1.0]) == pytest.approx(1)


def test_valid_time_ends_at_the_first_crossing_in_physical_units():
    forecast = TRUTH.copy()
    forecast[30] += [1.0, 5.0]
    assert analysis.valid_time(TRUTH, forecast) == 30
    assert analysis.valid_time(TRUTH, forecast, dt=0.02, lyapunov_exponent=0.9) == pytest.approx(0.54)
    assert analysis.valid_time(TRUTH, forecast, threshold=0.6) == 100
    np.testing.assert_array_equal(analysis.valid_time([TRUTH, TRUTH[:40]], [forecast, TRUTH[:40]]), [30, 40])


def test_a_missing_truth_is_skipped_and_a_missing_forecast_is_wrong():
    gappy = TRUTH.copy()
    gappy[20, 0] = np.nan
    assert analysis.nrmse(gappy, TRUTH) == 0
    assert analysis.valid_time(TRUTH, gappy) == 20
    assert analysis.nrmse(TRUTH, gappy) == np.inf


def test_columns_are_matched_by_name():
    frame = pytest.importorskip("pandas").DataFrame(TRUTH, columns=["a", "b"])
    assert analysis.nrmse(frame, frame[["b", "a"]]) == 0


@pytest.mark.parametrize(
    ("forecast", "options", "message"),
    [
        (TRUTH[:5], {}, "5 rows"),
        (TRUTH[:, 0], {}, "1 channel"),
        (TRUTH, {"scale": 0}, "scale"),
        (TRUTH, {"dt": 0}, "dt"),
    ],
)
def test_bad_input_is_named(forecast, options, message):
    with pytest.raises(ValueError, match=message):
        analysis.valid_time(TRUTH, forecast, **options)


def test_a_scale_with_names_is_matched_by_name():
    truth = {"a": np.zeros(4), "b": np.zeros(4)}
    assert analysis.nrmse(truth, {"a": np.full(4, 2), "b": np.full(4, 5)}, scale={"b": 5, "a": 2}) == 1
