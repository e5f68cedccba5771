import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from table_samples import dated, shops

import millpond
from millpond import Deep, Range, Reservoir, TableForecaster
from millpond.datasets import mackey_glass

SHOPS = {"id": "shop", "target": "y", "covariates": ["promotion"], "past_covariates": ["weather"]}


def held_back(table, horizon):
    later = table.date > table.date.drop_duplicates().iloc[-horizon - 1]
    return table[~later], table[later]


def error(table, horizon, **settings):
    past, future = held_back(table, horizon)
    found = TableForecaster(horizon, target="y", **settings).fit(past).forecast(future=future.drop(columns="y"))
    return np.abs(found.y.to_numpy() - future.y.to_numpy()).mean()


@pytest.fixture(scope="module")
def fitted():
    past, future = held_back(shops(), 7)
    return TableForecaster(7, **SHOPS).fit(past), past, future


@pytest.mark.parametrize(
    ("freq", "period", "rows"), [("MS", 12, 36), ("D", 7, 100), ("h", 24, 400), ("QE", 4, 16), ("D", 10, 150)]
)
@pytest.mark.parametrize(("level", "slope", "swing"), [(7, 0, 0), (0, 0, 0), (3e9, 2e6, 0), (20, -1, 0), (100, 0.5, 9)])
def test_exact_patterns_are_continued(freq, period, rows, level, slope, swing):
    steps = np.arange(rows + 30)
    values = level + slope * steps + swing * np.resize(np.random.default_rng(1).normal(size=period), len(steps))
    found = TableForecaster(12).fit(dated(values[:rows], freq)).forecast(30)
    np.testing.assert_allclose(found.y, values[rows:], rtol=1e-4, atol=1e-4)


def test_a_season_that_grows_with_the_level():
    steps = np.arange(132)
    values = np.exp(0.02 * steps + 0.3 * np.sin(steps * np.pi / 6) + np.random.default_rng(0).normal(0, 0.01, 132))
    assert error(dated(values, "MS"), 12) < 0.03 * values[-12:].mean()


def test_two_seasons():
    times = pd.date_range("2021-03-01", periods=24 * 49, freq="h")
    values = (
        3 * np.sin(times.hour * np.pi / 12)
        - 4 * (times.day_of_week > 4)
        + np.random.default_rng(0).normal(0, 0.2, len(times))
    )
    assert error(dated(values, "h"), 72) < 0.3


def test_the_calendar_is_read():
    table = dated(np.random.default_rng(0).normal(size=500))
    table["y"] += 20 * (table.date.dt.day == 1)
    assert error(table, 35) < 1


def test_a_recursive_forecast_is_chosen_for_deterministic_dynamics():
    table = dated(mackey_glass(2020).ravel())
    past, future = held_back(table, 20)
    model = TableForecaster(20).fit(past)
    assert "Target y: recursive" in model.summary()
    assert np.abs(model.forecast().y.to_numpy() - future.y).mean() < error(table, 20, strategy="direct") / 2


def test_known_covariates_of_each_kind():
    rng = np.random.default_rng(0)
    heat, kind, closed = rng.normal(size=900), rng.choice(["a", "b", "c"], 900), rng.random(900) < 0.1
    values = 4 * np.abs(heat) + 5 * (kind == "b") - 8 * closed + rng.normal(0, 0.1, 900).cumsum()
    table = dated(values, heat=heat, kind=pd.Categorical(kind), closed=closed)
    assert error(table, 14, covariates=["heat", "kind", "closed"]) < 1 < error(table, 14) / 2


@pytest.mark.parametrize("roles", [{"past_covariates": "lead", "target": "y"}, {"target": ["y", "lead"]}])
def test_a_leading_indicator_is_used(roles):
    lead = np.random.default_rng(0).normal(size=603)
    scores = TableForecaster(3, **roles).backtest(dated(10 + 2 * lead[:-3], lead=lead[3:]), origins=20).scores
    assert scores.rmse[0] < 0.8  # Without it, 2.


def test_columns_and_nested_intervals(fitted):
    model, _, future = fitted
    found = model.forecast(future=future)
    assert list(found) == ["shop", "date", "y", "y_lo_80", "y_hi_80", "y_lo_95", "y_hi_95"]
    assert found[["shop", "date"]].equals(future[["shop", "date"]].reset_index(drop=True))
    assert (np.diff(found[["y_lo_95", "y_lo_80", "y", "y_hi_80", "y_hi_95"]]) > 0).all()
    assert list(model.forecast(2, future=future, levels=[99.5]))[3:] == ["y_lo_99.5", "y_hi_99.5"]


def test_polars_an_index_text_dates_and_row_order_change_nothing(fitted):
    model, past, future = fitted
    expected = model.forecast(future=future).y
    texts = past.assign(date=past.date.dt.strftime("%d %b %Y"))
    polars = pl.DataFrame(past.to_dict("list")).with_columns(pl.col("date").cast(pl.Date))
    for table in (
        past.set_index(["shop", "date"]),
        texts,
        past.sort_values(["date", "shop"], ascending=[False, True]),
        polars,
    ):
        found = clone(model).fit(table).forecast(future=future[::-1])
        np.testing.assert_allclose(found["y"], expected, rtol=1e-10)
    assert found["date"].dtype == pl.Date


def test_gaps_are_bridged_counted_and_not_learnt():
    values = 10 + np.arange(214) / 10 + np.resize([5.0, 0, 0, 1, -3, 2, 0], 214)
    table = dated(values[:200]).drop(index=range(120, 135))
    table.loc[[60, 61, 90, 170, 198, 199], "y"] = np.nan
    model = TableForecaster(14).fit(table)
    assert "15 absent rows; missing values: 6 in y" in model.summary()
    np.testing.assert_allclose(model.forecast().y, values[200:], atol=1e-3)


def test_short_and_new_series_are_forecast():
    table = shops()[["shop", "date", "y"]]
    short = dated([5.0, 6, 5], shop="short")
    model = TableForecaster(7, id="shop").fit(pd.concat([table, short, dated([9.0], shop="single")]))
    found = model.forecast().groupby("shop").y.mean()
    assert (found["short"], found["single"]) == (pytest.approx(5.4, abs=1), pytest.approx(9, abs=0.5))
    other = table[table.shop == "s0"].assign(shop="new", y=lambda frame: 1000 * frame.y)
    np.testing.assert_allclose(model.forecast(history=other).y, 1000 * model.forecast().y[:7])


def test_counts_are_never_negative():
    found = TableForecaster(14).fit(dated(np.random.default_rng(0).poisson(0.7, 200))).forecast()
    assert found.y_lo_95.min() == 0 < found.y_hi_95.min()


def test_newer_rows_may_come_alone_or_with_the_older_ones():
    table = shops()[["shop", "date", "y"]]
    past, newer = held_back(table, 5)
    model = TableForecaster(7, id="shop").fit(past)
    before, whole = model.forecast(), model.forecast(history=table)
    assert whole.date.min() == table.date.max() + pd.Timedelta(days=1)
    pd.testing.assert_frame_equal(model.forecast(history=newer), whole, check_exact=True)
    pd.testing.assert_frame_equal(model.forecast(history=past), before, check_exact=True)


@pytest.mark.parametrize("strategy", ["direct", "recursive"])
def test_a_loaded_model_continues_bit_for_bit(fitted, tmp_path, strategy):
    model, past, future = fitted
    model = clone(model).set_params(strategy=strategy).fit(past)
    model.save(tmp_path / "m.esn")
    loaded = millpond.load(tmp_path / "m.esn")
    pd.testing.assert_frame_equal(loaded.forecast(future=future), model.forecast(future=future), check_exact=True)
    assert loaded.summary() == model.summary()


@pytest.mark.parametrize(
    "option",
    [{"seasons": 5}, {"strategy": "recursive"}, {"random_state": 1}, {"past_covariates": None}, {"covariates": None}]
    + [{"reservoir": each} for each in (False, Reservoir(20), Reservoir(leak_rate=0.1), Deep(2, units=10))],
)
def test_every_option_changes_the_result(fitted, option):
    model, past, future = fitted
    assert not np.array_equal(
        clone(model).set_params(**option).fit(past).forecast(future=future).y, model.forecast(future=future).y
    )


@pytest.mark.parametrize(
    ("change", "option", "message"),
    [
        (lambda t: t.assign(y=t.y.mask(t.index == 3, np.inf)), {}, r"infinite.*\(row 3\)"),
        (lambda t: t.assign(y=t.y.astype(str).mask(t.index == 3, "lots")), {}, r"'lots'.*\(row 3\)"),
        (lambda t: t.assign(y=t.y.mask(t.shop == "s2")), {}, "no values in these series: s2"),
        (lambda t: t.assign(date=t.date.mask(t.index == 8)), {}, r"missing \(row 8\)"),
        (lambda t: t.head(4), {}, "Too few rows"),
        (lambda t: t, {"id": None}, "name the id column"),
        (lambda t: t, {"target": "sales"}, "no column 'sales'"),
        (lambda t: t, {"target": "weather"}, "named twice"),
        (lambda t: t, {"horizon": 10**9}, "horizon"),
        (lambda t: t, {"reservoir": Reservoir(leak_rate=Range(0.1, 1))}, "leak_rate one value"),
    ],
)
def test_a_failed_refit_names_the_cause_and_keeps_the_model(fitted, change, option, message):
    model, past, future = fitted
    before, settings = model.forecast(future=future), model.get_params()
    with pytest.raises(ValueError, match=message):
        model.set_params(**option).fit(change(past))
    assert model.set_params(**settings).forecast(future=future).equals(before)


def test_absent_future_covariates_are_named(fitted):
    model, _, future = fitted
    with pytest.raises(ValueError, match="lacks 1 of them: s0 2021-05-25"):
        model.forecast(future=future.drop(index=future.index[2]))
    with pytest.raises(ValueError, match=r"promotion.*lacks 28"):
        model.forecast()
    with pytest.raises(ValueError, match=r"repeated in the future table \(rows 0, 28\)"):
        model.forecast(future=pd.concat([future, future[:1]]))


def test_one_stray_value_does_not_move_the_level():
    values = 100 + np.random.default_rng(0).normal(size=300)
    values[-3] = 5000
    np.testing.assert_allclose(TableForecaster(7).fit(dated(values)).forecast().y, 100, atol=2)


def test_a_series_that_stood_still_gets_usable_intervals():
    moving = 10 + np.random.default_rng(0).normal(size=40)
    assert TableForecaster(7).fit(dated(np.append(np.zeros(200), moving))).forecast().y_hi_95.max() < 60
    assert TableForecaster(7).fit(dated(np.append(moving, np.zeros(200)))).forecast().y_hi_95.max() < 1e-6


def test_whole_numbers_that_spell_dates_are_dates():
    days = pd.date_range(end="2021-03-31", periods=60)
    table = pd.DataFrame({"date": days.strftime("%Y%m%d").astype(int), "y": np.arange(60.0)})
    found = TableForecaster(2, time="date").fit(table).forecast()
    assert found.date.tolist() == [pd.Timestamp("2021-04-01"), pd.Timestamp("2021-04-02")]
    counted = TableForecaster(1, time="date").fit(table.assign(date=199941 + np.arange(60)))
    assert counted.forecast(history=pd.DataFrame({"date": [200001], "y": [60.0]})).date.tolist() == [200002]


def test_newer_rows_are_joined_across_a_gap_or_a_revision_but_another_series_is_not():
    days = pd.date_range("2021-01-04", periods=100)
    table = pd.DataFrame({"date": days, "y": 100 + np.arange(100.0) + 10 * (days.day_of_week > 4)})
    model = TableForecaster(2).fit(table[:90])
    revised = table.assign(y=table.y + (table.index == 89))
    for newer, whole in ((table[97:], table.drop(range(90, 97))), (revised[89:], revised)):
        pd.testing.assert_frame_equal(model.forecast(history=newer), model.forecast(history=whole))
    other = table[80:].assign(y=5.0)
    assert model.forecast(history=other).y.tolist() == pytest.approx([5, 5])


@pytest.mark.parametrize(
    ("freq", "shift"), [("W-FRI", "-1D"), ("D", "-1h"), ("B", "20min"), ("bh", "1s"), ("h", "-5min")]
)
@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_a_few_times_that_just_miss_the_grid_are_rounded(freq, shift, zone):
    times = pd.Series(pd.date_range("2021-10-30", periods=62, freq=freq, tz=zone))
    moved = times.mask(times.index.isin([7, 30, 59]), times + pd.Timedelta(shift))
    found = TableForecaster(2).fit(pd.DataFrame({"date": moved[:60], "y": np.arange(60.0)})).forecast()
    assert found.date.tolist() == times[60:].tolist()
    assert found.y.tolist() == pytest.approx([60, 61])
