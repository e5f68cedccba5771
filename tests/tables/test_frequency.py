import numpy as np
import pandas as pd
import pytest

from millpond import TableForecaster
from millpond.tables import frames
from millpond.tables.calendar import find_calendar
from millpond.tables.schema import find_schema


def laid_out(times, values=1.0):
    frame = frames.open_frame(pd.DataFrame({"when": times, "y": values}))
    schema = find_schema(frame, "when", None, "y", None, None)
    return schema, *schema.panel(frame, [])[:2]


def continued(times, count):
    schema, panel, ids = laid_out(times)
    ticks = panel.ticks[-1] + panel.step * np.arange(1, count + 1)
    return list(schema.frame(ids, np.zeros(count, int), {"when": ticks}, {}, "pandas").when)


@pytest.mark.parametrize("zone", [None, "America/New_York", "Australia/Lord_Howe"])
@pytest.mark.parametrize(
    "freq",
    [
        "250ms",
        "s",
        "7min",
        "30min",
        "h",
        "D",
        "2D",
        "B",
        "W",
        "2W-WED",
        "28D",
        "MS",
        "ME",
        "BME",
        "BMS",
        "SMS",
        "SME",
        "SMS-16",
        "2ME",
        "QS",
        "QE",
        "YS",
        "YE-JUN",
        "bh",
    ],
)
@pytest.mark.parametrize("gappy", [False, True])
def test_times_continue_as_pandas_continues_them(freq, zone, gappy):
    rows = 200 if freq == "bh" else 40
    times = pd.date_range(
        "2021-03-13 09:00" if freq[0] not in "BY" else "2001-03-01", periods=rows + 30, freq=freq, tz=zone
    )
    given = times[:rows].delete([3, 11, 12, 25]) if gappy else times[:rows]
    assert continued(given, 30) == list(times[rows:])


def test_midnight_in_utc_stays_so_across_a_clock_change():
    times = pd.date_range("2021-03-01", periods=300, freq="D", tz="UTC").tz_convert("Europe/Paris")
    assert continued(times[:60], 240) == list(times[60:])


def test_a_day_that_some_months_lack():
    times = [pd.Timestamp("2020-01-30") + pd.DateOffset(months=k) for k in range(30)]
    assert continued(times[:14], 16) == times[14:]


def test_a_week_from_sunday_to_thursday():
    times = pd.bdate_range("2022-01-02", periods=40, freq="C", weekmask="Sun Mon Tue Wed Thu")
    assert continued(times[:28], 12) == list(times[28:])


def test_readings_stamped_a_little_late():
    times = pd.date_range("2022-01-02", periods=60, freq="10min")
    late = times[:50] + pd.to_timedelta(np.random.default_rng(0).integers(0, 40, 50), unit="s")
    assert continued(late, 10) == list(times[50:])


@pytest.mark.parametrize("first", [1, 15])
def test_paydays_that_move_off_weekends(first):
    due = pd.date_range("2019-01-01", periods=90, freq="SMS" if first == 1 else "SME")
    paid = pd.to_datetime(np.busday_offset(due.to_numpy("M8[D]"), 0, "backward"))
    assert continued(paid[:60], 30) == list(paid[60:])


@pytest.mark.parametrize("freq", ["MS", "ME", "QS", "SMS"])
def test_readings_around_the_turn_of_the_month(freq):
    due = pd.date_range("2010", periods=62, freq=freq)
    taken = due[:60] + pd.to_timedelta(np.random.default_rng(0).choice([-2, -1, 0, 0, 1, 2], 60), unit="D")
    assert np.abs(pd.DatetimeIndex(continued(taken, 2)) - due[60:]).max() <= pd.Timedelta(days=2)
    assert len(laid_out(taken)[1].ticks) == 60


def test_a_season_of_half_months_is_continued():
    times, values = pd.date_range("2019", periods=96, freq="SMS"), np.resize(np.arange(24.0) % 7, 96)
    found = TableForecaster(12).fit(pd.DataFrame({"date": times, "y": values})[:84]).forecast()
    np.testing.assert_allclose(found.y, values[84:], atol=1e-3)


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("freq", ["20ms", "s", "45s", "7min", "h", "8h", "12h", "D", "7D"])
def test_jittered_times_keep_their_step_and_their_values(freq, zone):
    rng, times = (
        np.random.default_rng(0),
        pd.date_range("2022-04-04", periods=25 if freq == "7D" else 150, freq=freq, tz=zone),
    )
    step, kept = times[1] - times[0], np.delete(np.arange(len(times)), [5, 17])
    moved = times + pd.to_timedelta(rng.uniform(-0.2, 0.2, len(times)) * step.total_seconds(), unit="s")
    _, panel, _ = laid_out(moved[kept], 1.0 * kept)
    assert np.flatnonzero(~np.isnan(panel.targets)).tolist() == kept.tolist()
    assert np.diff(continued(moved[kept], 2))[0] == step


@pytest.mark.parametrize("gaps", [np.full(600, 60.4), np.full(600, 59.3), np.where(np.arange(600) == 300, 87, 60.0)])
def test_a_clock_that_drifts_or_restarts_is_followed(gaps):
    seconds = (gaps + np.random.default_rng(0).normal(0, 0.2, 600) * (gaps[0] != 60)).cumsum()
    schema, panel, _ = laid_out(pd.to_datetime(seconds, unit="s"), seconds)
    assert str(schema.frequency) == "every minute"
    assert np.nanmax(np.abs(panel.targets[:, 0] - panel.ticks / 1e6)) <= 30


def test_a_rare_saturday_is_left_out_and_counted():
    days = pd.bdate_range("2022-01-03", periods=50)
    table = pd.DataFrame({"date": days, "y": np.arange(50.0)})[:40]
    odd = pd.concat([table, pd.DataFrame({"date": [pd.Timestamp("2022-01-22")], "y": [3.0]})])
    model = TableForecaster(10).fit(odd)
    assert "Left out: 1 rows" in model.summary()
    for found in (model.forecast(), model.forecast(history=odd)):
        assert (found.date.tolist(), found.y.tolist()) == (days[40:].tolist(), pytest.approx(range(40, 50)))
    with pytest.raises(ValueError, match="without this weekday"):
        model.forecast(history=table.assign(date=pd.date_range("2022-03-01", periods=40)))


def test_saturdays_that_have_lately_opened_are_kept():
    times = pd.bdate_range("2022-01-03", periods=200).union(pd.date_range(end="2022-10-08", periods=4, freq="W-SAT"))
    assert str(laid_out(times)[0].frequency) == "business days, 6 a week"


def test_a_holiday_that_the_future_table_skips_is_not_forecast():
    days = pd.bdate_range("2022-01-03", periods=110).delete([10, 35, 74, 104])
    table = pd.DataFrame({"date": days, "rate": np.random.default_rng(0).normal(size=106)}).eval("y = 3 * rate")
    found = TableForecaster(10, covariates="rate").fit(table[:97]).forecast(future=table[97:])
    assert found.date.tolist() == days[97:].tolist()
    np.testing.assert_allclose(found.y, table.y[97:], atol=0.3)


@pytest.mark.parametrize(
    ("fine", "coarse", "names"),
    [
        ("D", "MS", "daily.*monthly"),
        ("h", "D", "hourly.*daily"),
        ("B", "W", "business.*weekly"),
        ("MS", "QS", "monthly.*quarterly"),
    ],
)
def test_mixed_frequencies_are_named(fine, coarse, names):
    parts = [
        pd.DataFrame({"key": f, "date": pd.date_range("2020", periods=30, freq=f), "y": 1.0}) for f in (coarse, fine)
    ]
    with pytest.raises(ValueError, match=f"different frequencies, as do {fine} .{names}"):
        TableForecaster(id="key").fit(pd.concat(parts))


def test_series_that_lack_most_days_are_still_daily():
    rng = np.random.default_rng(0)
    keys, days = np.nonzero(rng.random((3000, 60)) < rng.uniform(0.05, 0.9, (3000, 1)))
    frame = frames.open_frame(pd.DataFrame({"key": keys, "when": days.astype("M8[D]"), "y": 1.0}))
    assert str(find_schema(frame, "when", "key", "y", None, None).frequency) == "daily"


def test_numbers_and_periods_keep_their_type():
    assert continued([1990, 1995, 2005, 2010], 2) == [2015, 2020]
    assert continued(np.arange(50) * 0.02, 2) == [1.0, 1.02]
    quarters = pd.period_range("2001Q2", periods=12, freq="Q")
    assert continued(quarters[:9], 3) == list(quarters[9:])


@pytest.mark.parametrize(
    ("stray", "message"),
    [
        ("2021-01-05", r"2021-01-05 is repeated \(rows 4, 40\)"),
        ("2021-01-07 06:00", r"daily \(row 40\)"),
        ("2201-01-01", "widest gap"),
    ],
)
def test_faulty_times_are_named(stray, message):
    with pytest.raises(ValueError, match=message):
        laid_out([*pd.date_range("2021-01-01", periods=40), pd.Timestamp(stray)])


def test_events_at_random_times_are_refused():
    seconds = np.random.default_rng(0).exponential(600, 200).cumsum().astype(int)
    with pytest.raises(ValueError, match="regular frequency"):
        laid_out(pd.to_datetime(seconds, unit="s"))


@pytest.mark.parametrize(
    ("freq", "rows", "period", "seasons"),
    [
        ("h", 400, 24, (24, 168)),
        ("h", 100, 24, (24,)),
        ("B", 100, 5, (5,)),
        ("D", 800, 7, (7, 365)),
        ("QS", 30, 4, (4,)),
        ("D", 200, 10, (10,)),
    ],
)
def test_seasons(freq, rows, period, seasons):
    rng = np.random.default_rng(0)
    values = np.resize(rng.normal(size=period), rows) + 0.1 * rng.normal(size=rows)
    schema, panel, _ = laid_out(pd.date_range("2021-01-01", periods=rows, freq=freq), values)
    assert find_calendar(schema.frequency, panel, None).seasons == seasons


def test_the_daily_season_follows_the_wall_clock():
    times = pd.date_range("2021-10-29", periods=100, freq="h", tz="Europe/Paris")
    schema, panel, _ = laid_out(times)
    assert find_calendar(schema.frequency, panel, None).phases(panel.ticks)[0].tolist() == list(times.hour)
