"""The calendar, against pandas' own date ranges."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from game.fitted.packing import pack, unpack
from game.history.calendar import Calendar
from game.history.frequency import infer_calendar
from game.program.calendar import days_to_month_end, first_day_of_month

FIXED = ["s", "7min", "30min", "h", "6h", "D", "3D", "B", "W-SUN", "W-WED", "2W", "4W"]
MONTHLY = ["SMS", "SME", "SMS-16", "MS", "ME", "2MS", "QS", "QE", "QE-JAN", "QS-FEB", "YS", "YE", "YE-JUN"]


def days(dates):
    return np.asarray((pd.DatetimeIndex(dates) - pd.Timestamp(0)) / pd.Timedelta("1D"))


@pytest.mark.parametrize("frequency", FIXED + MONTHLY)
def test_later_times_continue_the_training_times(frequency):
    times = days(pd.date_range("1968-11-03", periods=70, freq=frequency))
    calendar = infer_calendar(np.delete(times[:40], [5, 17]), is_date=True)
    periods = calendar.period_of(times)
    assert calendar.is_regular
    assert (np.diff(periods) == 1).all()
    np.testing.assert_allclose(calendar.time_of(periods), times, rtol=0, atol=1e-8)


@pytest.mark.parametrize(("fitted", "later"), [("ME", "MS"), ("QE", "QS"), ("YS", "YE"), ("BME", "MS")])
def test_a_period_is_the_same_by_its_start_and_its_end(fitted, later):
    times, others = (days(pd.date_range("2020-01-01", periods=20, freq=each)) for each in (fitted, later))
    calendar = infer_calendar(times, is_date=True)
    np.testing.assert_array_equal(calendar.period_of(others), calendar.period_of(times))


@pytest.mark.parametrize(("earliest", "latest"), [(-0.02, 0.02), (0.3, 0.8), (0, 0.999)])
def test_stamps_that_vary_within_a_day_come_daily(earliest, latest):
    day, shop = np.mgrid[19_000:19_060, :20].reshape(2, -1)
    times = day + np.random.default_rng(0).uniform(earliest, latest, len(day))
    calendar = infer_calendar(times, is_date=True, series=shop)
    assert calendar.period_name == "day"
    assert np.ptp(calendar.period_of(times) - day) == 0


@pytest.mark.parametrize("times", [np.arange(1990.0, 2020, 5), np.round(2001 + np.arange(90) / 12, 3)])
def test_plain_numbers_have_a_step(times):
    assert (np.diff(infer_calendar(times, is_date=False).period_of(times)) == 1).all()


@pytest.mark.parametrize("frequency", ["SMS", "SME"])
@pytest.mark.parametrize("roll", ["preceding", "following"])
def test_paydays_that_move_off_weekends_come_each_half_month(frequency, roll):
    dates = pd.date_range("2018-01-01", periods=96, freq=frequency)
    paid = days(pd.DatetimeIndex(np.busday_offset(dates.to_numpy("datetime64[D]"), 0, roll)))
    calendar = infer_calendar(paid, is_date=True)
    np.testing.assert_array_equal(calendar.time_of(calendar.period_of(paid)), days(dates))


def test_fortnights_that_are_sometimes_a_day_late_stay_fortnights():
    times = 19_000.0 + 14 * np.arange(40) + (np.random.default_rng(0).random(40) < 0.3)
    assert infer_calendar(times, is_date=True).period_length == 14


def test_events_at_random_times_are_irregular():
    assert not infer_calendar(np.random.default_rng(0).uniform(0, 300, 500), is_date=True).is_regular


def test_weekly_rows_have_a_year_of_its_true_length():
    [year] = Calendar("day", 7).seasons
    assert [year.lag(cycles) for cycles in (1, 3, 6)] == [52, 157, 313]


@settings(derandomize=True, deadline=None)
@given(st.dates(pd.Timestamp("1700-01-01").date(), pd.Timestamp("2200-01-01").date()))
def test_months_start_and_end_where_pandas_says(date):
    stamp = pd.Timestamp(date)
    assert days_to_month_end(days([stamp])[0]) == stamp.days_in_month - stamp.day
    assert first_day_of_month(12 * (stamp.year - 1970) + stamp.month - 1) == days([stamp.replace(day=1)])[0]


def test_a_calendar_is_stored_without_a_pickle():
    calendar = Calendar("month", 3, 1, at_end=True, horizon=4)
    assert unpack(pack(calendar, {}), {}.get, trust=False) == calendar
