import numpy as np
import pandas as pd
import pytest
from table_samples import dated, shops

from millpond import TableForecaster


@pytest.mark.parametrize("seed", range(6))
def test_rows_after_an_origin_leave_its_forecast_the_same(seed):
    rng = np.random.default_rng(seed)
    table = shops(3, int(rng.integers(60, 200)), seed).assign(other=lambda t: np.exp(t.y / 9))
    table = table[(rng.random(len(table)) > 0.05) | (table.date > table.date.max() - pd.Timedelta(days=6))]
    table = table[(table.shop != "s1") | (table.date < table.date.max() - pd.Timedelta(days=2))]
    roles = {"id": "shop", "target": ["y", "other"], "covariates": "promotion", "past_covariates": "weather"}
    model = TableForecaster(5, **roles, strategy=["auto", "recursive"][seed % 2])
    before = model.backtest(table, origins=3, step=4).forecasts
    origin = before.origin.unique()[seed // 2]
    changed, later = table.copy(), table.date > origin
    for name in ("y", "other", "weather"):
        changed.loc[later, name] = rng.choice([-1e4, 0, 1e6, np.nan], later.sum())
    after = model.backtest(changed, origins=3, step=4).forecasts
    columns = [name for name in before if not name.endswith("_actual")]
    unchanged = before.origin <= origin
    pd.testing.assert_frame_equal(after.loc[unchanged, columns], before.loc[unchanged, columns], rtol=1e-9)


@pytest.mark.parametrize("horizon", [6, 30])
def test_a_backtest_is_one_fit_and_a_forecast_from_each_history(horizon):
    table = shops(1, 120)[["date", "y"]]
    found = TableForecaster(horizon).backtest(table, origins=3, step=10)
    stops = [100 - horizon, 110 - horizon, 120 - horizon]
    model = TableForecaster(horizon).fit(table[: stops[0]])
    expected = pd.concat([model.forecast(history=table[:stop]) for stop in stops], ignore_index=True)
    pd.testing.assert_frame_equal(found.forecasts[list(expected)], expected)

    values = table.y.to_numpy()
    truth = np.concatenate([values[stop : stop + horizon] for stop in stops])
    naive = np.concatenate([np.resize(values[stop - 7 : stop], horizon) for stop in stops])
    unit = np.abs(values[7 : stops[0]] - values[: stops[0] - 7]).mean()
    scores = found.scores.iloc[0]
    assert scores.mase == pytest.approx(np.abs(expected.y - truth).mean() / unit)
    assert scores.naive_rmse == pytest.approx(np.sqrt(np.mean((naive - truth) ** 2)))
    assert scores.coverage_80 == pytest.approx(100 * ((expected.y_lo_80 <= truth) & (truth <= expected.y_hi_80)).mean())


@pytest.mark.parametrize("memory", [0, 1])
def test_intervals_have_the_width_that_theory_gives(memory):
    """White noise has the same error at every lead, and a random walk's grows as the root of the lead."""
    noise = np.random.default_rng(0).normal(size=(150, 140))
    series = noise.cumsum(axis=1) if memory else noise
    table = pd.concat(dated(values, "YS", "1850", key=key) for key, values in enumerate(series))
    found = TableForecaster(9, id="key").backtest(table, origins=4)
    assert (found.scores.coverage_80[0], found.scores.coverage_95[0]) == (
        pytest.approx(80, abs=3),
        pytest.approx(95, abs=2),
    )
    widths = (found.forecasts.y_hi_80 - found.forecasts.y_lo_80).to_numpy().reshape(-1, 9).mean(axis=0)
    np.testing.assert_allclose(widths, 2 * 1.2816 * np.arange(1, 10) ** (memory / 2), rtol=0.15)


def test_intervals_cover_one_short_trending_series():
    rng, inside = np.random.default_rng(0), []
    for _ in range(50):
        values = 100 + rng.normal(rng.uniform(0.2, 1.5), 1, 26).cumsum()
        found = TableForecaster(6, reservoir=False, strategy="direct").fit(dated(values[:20], "YS")).forecast()
        inside.append([(found[f"y_lo_{k}"] <= values[20:]) & (values[20:] <= found[f"y_hi_{k}"]) for k in (80, 95)])
    assert np.mean(inside, axis=(0, 2)).tolist() == [pytest.approx(0.83, abs=0.08), pytest.approx(0.96, abs=0.035)]


def test_series_outside_the_backtest_are_reported():
    table = shops()[["shop", "date", "y"]]
    table = table[(table.shop != "s1") | (table.date > "2021-05-25")]
    assert TableForecaster(7, id="shop").backtest(table, origins=2).left_out == ["s1"]
    with pytest.raises(ValueError, match="fewer origins"):
        TableForecaster(7, id="shop").backtest(table, origins=20)
