import numpy as np
import pandas as pd
import pytest

from millpond.tables import frames
from millpond.tables.calendar import find_calendar
from millpond.tables.schema import find_schema


def laid_out(times, values=1.0):
    frame = frames.open_frame(pd.DataFrame({"when": times, "y": values}))
    schema = find_schema(frame, "when", None, "y", None, None)
    return schema, *schema.panel(frame, [])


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
