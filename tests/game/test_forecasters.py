"""Global models on scaled windows, and the classical forecasting methods."""

import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from generated import fitted
from hypothesis import given, settings
from hypothesis import strategies as st

from game.context import FitContext
from game.dataset import Column, Dataset
from game.evaluation.series import history_of
from game.features.examples import Examples, drawn_examples, loss_weights
from game.fitted.base import parts_within, with_parts
from game.fitted.lowering import Program
from game.fitted.packing import pack, unpack
from game.fitted.windowed import Reader
from game.history import smoothing
from game.history.calendar import Calendar
from game.history.cycles import ISO_YEAR, Cycle, cycles_of, found_length
from game.history.frequency import infer_calendar
from game.history.input_effects import own_effects
from game.history.panel import Grid, Origins, Panel
from game.history.seasonal_smoothing import Rates, Seasons, Smoother, seasonal_smoothing
from game.history.summaries import Summaries
from game.losses import AbsoluteError, Pinball, SquaredError, TweedieDeviance

DAYS, SHOPS = (each.ravel().astype(float) for each in np.mgrid[:140, :4])
NOISE = np.random.default_rng(0).normal(size=len(DAYS))
WEEK = np.array([0, 3, 1, -2, 5, -4, -3])[DAYS.astype(int) % 7]
COLUMNS = Column("day", calendar=Calendar("day", horizon=14)), Column("shop", 9, names_series=True)
ROWS, IS_PAST = np.c_[DAYS, SHOPS], DAYS < 126
LINEAR = "Windows(examples=2000){GLM}"
BOOSTED = "Windows(examples=2000, log=true){GBM(rounds=30, rate=0.2)}"
RATIOS = "Ratios(examples=2000){GLM(family=poisson)}"
FORECASTERS = ["Smoothing", "Seasons", "Theta", LINEAR, BOOSTED, RATIOS]


def past(target, rows=ROWS, columns=COLUMNS, is_kept=IS_PAST):
    return Dataset(rows[is_kept], columns, target[is_kept], times=rows[is_kept, 0])


def errors(text, target, **table):
    """The absolute errors on the last two weeks."""
    rows = table.get("rows", ROWS)
    return np.abs(fitted(text, past(target, **table)).predict(rows[~IS_PAST])[:, 0] - target[~IS_PAST])


def days_of(dates):
    return np.asarray((dates - pd.Timestamp(0)) / pd.Timedelta(days=1))


def one_series(dates, target, horizon):
    """The dataset of all but the last horizon, and the rows of that horizon."""
    days = days_of(dates)[:, None]
    calendar = replace(infer_calendar(days[:, 0], True), horizon=horizon)
    columns = (Column("day", calendar=calendar),)
    return Dataset(days[:-horizon], columns, target[:-horizon], times=days[:-horizon, 0]), days[-horizon:]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 99), st.integers(1, 9), st.integers(0, 9), st.integers(1, 4), st.integers(0, 32))
def test_a_window_is_the_mean_of_its_calendar_periods(seed, count, skipped, stride, cutoff):
    rng = np.random.default_rng(seed)
    series, periods, target = rng.integers(3, size=50), rng.integers(30, size=50), rng.normal(size=50)
    panel = Panel.of(series, periods, target, np.ones(50), 3)
    found = panel.targets.mean(panel.before(np.array([1]), np.array([cutoff])), count, skipped, stride)
    points = pd.Series(target[series == 1]).groupby(periods[series == 1]).mean()
    known = points[points.index < cutoff]
    expected = known.reindex(known.index.max() - skipped - stride * np.arange(count)).mean()
    np.testing.assert_allclose(found, [expected], atol=1e-12)


@pytest.mark.parametrize("cutoff", [5, 40, 400])
def test_nothing_after_a_cutoff_changes_what_is_read_at_it(cutoff):
    rng = np.random.default_rng(0)
    rows = np.column_stack([*(each.ravel() for each in np.mgrid[:500, :3]), rng.random(1500)])
    is_later = rows[:, 0] >= cutoff
    data = Dataset(rows, (*COLUMNS, Column("price")), rng.gamma(2, size=1500))
    changed = replace(data, values=rows + np.outer(is_later, [0, 0, 5]), target=data.target + 99 * is_later)
    changed = changed.take(np.flatnonzero(~is_later | (rng.random(1500) < 0.7)))
    cycles = cycles_of(history_of(data, FitContext())[1], data.calendar)
    reader = Reader(cycles, 0.0, 1.0, 0.1, (2,), (True,))

    def read(own):
        index, panel = history_of(own, FitContext())
        summaries = reader.summaries(index, panel)
        at = panel.before(np.repeat([0, 1, 2], 14), np.full(42, cutoff))
        with np.errstate(all="ignore"):
            levels, *figures = reader.at_origins(summaries, at, own.values)
            figures += [summaries.aligned(at, np.tile(np.arange(1, 15), 3), cycle) for cycle in cycles]
        return np.column_stack([levels, *(column for each in figures for column in each.values())])

    np.testing.assert_array_equal(read(data), read(changed))


@pytest.mark.parametrize("text", ["Smoothing", "Seasons", BOOSTED])
def test_held_out_targets_change_no_forecast(text):
    target = 20 + WEEK + NOISE
    forecasts = [
        fitted(text, replace(past(target), eval_set=past(later, is_kept=~IS_PAST))).predict(ROWS[~IS_PAST])
        for later in (target, 100 - target)
    ]
    np.testing.assert_array_equal(*forecasts)


def test_examples_are_distinct_and_recent_ones_are_commonest():
    _, panel = history_of(past(NOISE), FitContext())
    examples = drawn_examples(panel, 14, 2000, 0.25, np.random.default_rng(0))
    assert len(set(zip(examples.rows, examples.steps, strict=True))) == len(examples.rows)
    assert set(examples.steps) == set(range(1, 15))
    assert np.median(panel.periods[examples.rows]) > 85


@pytest.mark.parametrize(
    ("loss", "ratio"),
    [(SquaredError(), 100), (AbsoluteError(), 10), (Pinball((0.1, 0.9)), 10), (TweedieDeviance(2), 1)],
)
def test_a_series_ten_times_as_large_weighs_as_the_loss_says(loss, ratio):
    examples = Examples(np.arange(2), Origins(np.arange(2), np.zeros(2, int)), np.ones(2), np.ones(2))
    small, large = loss_weights(loss, np.array([5.0, 50]), np.array([1.0, 10]), examples, emphasis=1)
    assert large / small == pytest.approx(ratio)


@pytest.mark.parametrize("text", FORECASTERS)
def test_small_and_large_series_are_forecast_alike(text):
    target = 30.0**SHOPS * (1 + WEEK / 10) * np.exp(0.03 * NOISE)
    shares = errors(text, target) / target[~IS_PAST]
    assert pd.Series(shares).groupby(SHOPS[~IS_PAST]).mean().max() < 0.06


@pytest.mark.parametrize(
    "text", ["Smoothing", "Seasons", "Theta", LINEAR, "Windows(examples=2000, scale=size){GLM}"]
)
def test_negative_zero_and_gappy_series_are_forecast(text):
    target = np.where(SHOPS == 3, 0, 10 * (SHOPS - 1) + WEEK + 0.1 * NOISE)
    is_kept = IS_PAST & (np.random.default_rng(1).random(len(DAYS)) < 0.8)
    assert errors(text, target, is_kept=is_kept).mean() < 0.4


@pytest.mark.parametrize("text", ["Smoothing", LINEAR, "Naive(drift=1)"])
def test_a_high_level_keeps_its_digits_and_its_trend(text):
    assert errors(text, 1_234_567_000 + 3 * DAYS + SHOPS).max() < 2


@pytest.mark.parametrize("text", ["Smoothing", LINEAR])
def test_a_fall_is_followed_as_far_as_zero(text):
    target = np.maximum(1060 - 8 * DAYS + NOISE, 0)
    assert errors(text, target).max() < 10


@pytest.mark.parametrize("text", [*FORECASTERS, "Naive", "Intermittent"])
def test_a_series_with_one_row_starts_from_it(text):
    rows = np.vstack([ROWS[IS_PAST], [125, 7]])
    target = np.append((100 + 30 * SHOPS + NOISE)[IS_PAST], 700)
    model = fitted(text, Dataset(rows, COLUMNS, target, times=rows[:, 0]), keep_rows=False)
    assert model.predict(np.array([[126.0, 7]]))[0, 0] == pytest.approx(700, rel=0.05)


@pytest.mark.parametrize("text", FORECASTERS)
def test_rows_outside_the_horizon_and_of_new_series_get_sensible_answers(text):
    model = fitted(text, past(100 + 50 * SHOPS + 30 * (DAYS < 40) + 3 * WEEK + NOISE))
    far, earlier, new = model.predict(np.array([[7004.0, 1], [18, 1], [130, 8]]))[:, 0]
    assert far == pytest.approx(165, abs=12)
    assert earlier == pytest.approx(195, abs=8)
    mean, geometric_mean = 190, 181
    assert new == pytest.approx(geometric_mean if text in (BOOSTED, RATIOS) else mean, abs=4)


@pytest.mark.parametrize("text", [*FORECASTERS, "Intermittent", "Features(lag(2), seasonal(2)){GLM}"])
def test_a_stored_model_in_machine_code_gives_the_same_forecasts(text):
    rows = np.c_[DAYS, SHOPS // 2, SHOPS % 2, NOISE]
    columns = (*COLUMNS, Column("item", names_series=True), Column("price"))
    model = fitted(text, past(20 + SHOPS + WEEK + NOISE, rows, columns))
    arrays = {}
    stored = unpack(json.loads(json.dumps(pack(model, arrays), allow_nan=False)), arrays.__getitem__, False)
    odd = np.vstack([rows, [[np.nan, 0, 0, 0], [1e30, 1, 1, np.nan], [130, np.nan, 5, 1e300], [-50, 0, 1, 0]]])
    np.testing.assert_allclose(Program(stored).predict(odd), model.predict(odd), rtol=1e-5)
    assert np.isfinite(model.predict(odd)).all()
    assert any(getattr(part, "holds_levels", False) for part in parts_within(stored))


@pytest.mark.parametrize("text", ["Smoothing", "Seasons", LINEAR, "Naive(level=seasonal)"])
def test_a_model_takes_on_the_history_of_other_series(text):
    target = 20 + 40 * SHOPS + WEEK + 0.1 * NOISE
    others = past(target, is_kept=IS_PAST & (SHOPS >= 2))

    def renewed(part):
        return part.with_history(others) if hasattr(part, "with_history") else with_parts(part, renewed)

    model = renewed(fitted(text, past(target, is_kept=IS_PAST & (SHOPS < 2))))
    later = ~IS_PAST & (SHOPS >= 2)
    assert np.abs(model.predict(ROWS[later])[:, 0] - target[later]).mean() < 1


def test_models_that_read_alike_store_the_windows_once():
    data, arrays = past(20 + WEEK + NOISE), {}
    one, other = (fitted(text, data) for text in (LINEAR, "Windows(examples=500, scale=size){GLM(alpha=9)}"))
    assert pack(one.latest, arrays) == pack(other.latest, arrays)


def test_a_price_counts_against_its_own_series_past():
    is_cheap = np.random.default_rng(2).random(len(DAYS)) < 0.2
    rows = np.c_[ROWS, 3.0**SHOPS * (1 - 0.2 * is_cheap)]
    target = 100 * (1 + is_cheap) + NOISE
    assert errors(RATIOS, target, rows=rows, columns=(*COLUMNS, Column("price"))).mean() < 6


@pytest.mark.parametrize(("text", "most_error"), [(LINEAR, 0.4), ("Smoothing", 1)])
def test_events_at_irregular_times_are_forecast_from_their_latest_level(text, most_error):
    rng = np.random.default_rng(0)
    times, sizes = np.sort(rng.uniform(0, 100, 800)).round(1), rng.normal(size=800)
    calendar = infer_calendar(times, False).with_span(10)
    rows, target = np.c_[times, sizes], 5 * (times > 60) + sizes + rng.normal(0, 0.1, 800)
    model = fitted(text, past(target, rows, (Column("time", calendar=calendar), Column("size")), times < 90))
    assert np.abs(model.predict(rows[times >= 90])[:, 0] - target[times >= 90]).mean() < most_error


@pytest.mark.parametrize("text", [LINEAR, "Seasons"])
def test_a_day_and_a_week_hold_at_once(text):
    dates = pd.date_range("2024-01-01", periods=24 * 35, freq="h")
    target = np.asarray(50 + 10 * np.sin(dates.hour / 24 * 2 * np.pi) - 20 * (dates.day_of_week >= 5))
    data, future = one_series(dates, target + np.random.default_rng(0).normal(0, 1, len(dates)), 72)
    assert np.abs(fitted(text, data).predict(future)[:, 0] - target[-72:]).mean() < 1.5


@pytest.mark.parametrize("peak", ["is_month_end", "is_quarter_end"])
def test_a_peak_on_a_last_day_is_found_in_short_months_too(peak):
    dates = pd.date_range("2021-01-01", "2023-07-10")
    is_peak = getattr(dates, peak)
    data, future = one_series(dates, 50 + 40 * is_peak + np.random.default_rng(0).normal(0, 1, len(dates)), 140)
    forecasts = fitted("Windows(examples=4000){GLM}", data).predict(future)[:, 0]
    np.testing.assert_array_equal(forecasts > 70, is_peak[-140:])


@pytest.mark.parametrize("first_monday", ["2021-01-04", "2018-01-01"])
def test_a_yearly_peak_in_weekly_rows_is_on_time(first_monday):
    dates = pd.date_range(first_monday, periods=260, freq="7D")
    weeks = dates.isocalendar().week.to_numpy(int)
    data, future = one_series(dates, 100 + 80 * (weeks == 47) + np.random.default_rng(0).normal(0, 2, 260), 26)
    assert weeks[-26:][fitted(LINEAR, data).predict(future).argmax()] == 47


def test_calendar_cycles_match_as_pandas_does():
    dates = pd.date_range("2019-01-07", periods=150, freq="7D")
    calendar = infer_calendar(days_of(dates), True)
    periods = calendar.period_of(days_of(dates)).astype(int)
    [distances] = Cycle(52, ISO_YEAR).distances(calendar, periods[104].repeat(40), np.arange(1, 41), 1)
    weeks = dates.isocalendar().week.to_numpy(int)
    np.testing.assert_array_equal(weeks[104 - distances], weeks[105:145])


@pytest.mark.parametrize("length", [1, 4, 12, 24])
def test_the_season_of_numbered_periods_is_found(length):
    rng = np.random.default_rng(length)
    season = rng.normal(size=(20, length))[:, np.arange(150) % length]
    assert found_length(Grid(season + rng.normal(0.1, 0.7, (20, 150)).cumsum(axis=1))) == length


@pytest.mark.parametrize("seasonality", ["none", "additive", "multiplicative"])
def test_the_recursions_are_those_of_statsmodels(seasonality):
    from statsmodels.tsa.exponential_smoothing.ets import ETSModel

    series = (50 + DAYS / 5 + WEEK + NOISE)[SHOPS == 0]
    season = {"none": None, "additive": np.linspace(-3, 3, 7), "multiplicative": np.linspace(0.9, 1.1, 7)}[
        seasonality
    ]
    start = smoothing.States(
        np.array([48.0]), np.array([0.3]), np.reshape(0 if season is None else season, (-1, 1, 1))
    )
    alpha, beta, phi = 0.3, 0.2, 0.9
    # statsmodels divides a multiplicative season's error by the new level, so that one is compared unsmoothed.
    gamma = 0.25 if seasonality == "additive" else 0.0
    parameters = smoothing.Parameters(*np.array([[alpha], [beta], [phi], [gamma]]))
    _, squares = smoothing.smoothed(series[None], start, parameters, seasonality, np.ones((1, len(series))))
    seasonal = (
        {} if season is None else {"seasonal": seasonality, "seasonal_periods": 7, "initial_seasonal": season}
    )
    model = ETSModel(
        series,
        trend="add",
        damped_trend=True,
        initialization_method="known",
        initial_level=48,
        initial_trend=0.3,
        **seasonal,
    )
    rates = [alpha, alpha * beta, *([] if season is None else [(1 - alpha) * gamma]), phi]
    assert squares[0, 0] == pytest.approx(np.square(model.smooth(rates).resid).sum())


def test_theta_is_that_of_statsmodels():
    from statsmodels.tsa.forecasting.theta import ThetaModel

    series = (50 + DAYS / 2 + NOISE)[SHOPS == 0]
    expected = ThetaModel(series, period=1, deseasonalize=False).fit().forecast(10)
    np.testing.assert_allclose(smoothing.theta(series[None], 1, 10)[0], expected, atol=0.3)


def test_intermittent_demand_gets_its_mean_or_under_absolute_error_its_median():
    demand = 6.0 * (np.random.default_rng(0).random(len(DAYS)) < 0.25)
    assert fitted("Intermittent", past(demand)).predict(ROWS[~IS_PAST]).mean() == pytest.approx(1.5, abs=0.4)
    assert not fitted("Intermittent", past(demand).with_loss(AbsoluteError())).predict(ROWS[~IS_PAST]).any()


def test_the_quantiles_of_a_random_walk_widen():
    walks = NOISE.reshape(-1, 4).cumsum(axis=0).ravel()
    data = past(walks).with_loss(Pinball((0.1, 0.9)))
    model = fitted("Windows(examples=2000){GBM(rounds=30, leaves=4)}", data)
    widths = np.diff(model.predict(ROWS[~IS_PAST])).reshape(14, 4).mean(axis=1)
    assert widths[-1] > 1.1 * widths[0]


def test_series_of_five_periods_are_not_sent_astray():
    rng = np.random.default_rng(0)
    steps, series = (each.ravel().astype(float) for each in np.mgrid[:7, :60])
    target = (rng.uniform(40, 70, 60) + rng.normal(2, 0.6, (7, 60)).cumsum(axis=0)).ravel()
    columns = Column("step", calendar=Calendar(horizon=2)), Column("series", 60, names_series=True)
    rows = np.c_[steps, series]
    model = fitted("Windows(by_step=true){GLM(alpha=0.1)}", past(target, rows, columns, steps < 5))
    assert np.abs(model.predict(rows[steps >= 5])[:, 0] - target[steps >= 5]).max() < 8


@pytest.mark.parametrize("text", [LINEAR, BOOSTED])
def test_a_lone_jump_is_not_learned_as_a_pattern(text):
    """Shop 0 jumps from the level that the others still have, so they look as it did just before."""
    target = 50 + 40 * ((SHOPS == 0) & (DAYS >= 90)) + WEEK + NOISE
    assert errors(text, target)[SHOPS[~IS_PAST] > 0].mean() < 1.1


def test_a_lone_jump_that_an_input_explains_is_learned():
    first_days = np.array([60, 80, 100, 130])[SHOPS.astype(int)]
    is_open_late = first_days <= DAYS
    table = {"rows": np.c_[ROWS, is_open_late], "columns": (*COLUMNS, Column("open late"))}
    assert errors(LINEAR, 50 + 40 * is_open_late + NOISE, **table)[SHOPS[~IS_PAST] == 3].mean() < 8


def test_a_robust_model_is_the_one_that_absolute_error_gives():
    data = past(20 + WEEK + np.exp(2 * NOISE))
    robust = fitted(f"Robust{{{BOOSTED}}}", data)
    for_absolute_error = fitted(BOOSTED, data.with_loss(AbsoluteError()))
    np.testing.assert_array_equal(robust.predict(ROWS[~IS_PAST]), for_absolute_error.predict(ROWS[~IS_PAST]))


def test_the_double_seasonal_recursions_are_those_of_a_plain_loop():
    history = np.sin(np.arange(60.0)) + 0.3 * NOISE[:60]
    history[[20, 41]], history[30] = np.nan, 9
    level_rate, short_rate, long_rate = 0.2, 0.3, 0.25
    rates = Rates(*np.array([level_rate, short_rate, long_rate], np.float32)[:, None, None])
    smoother = Smoother(history[None], Seasons(3, 6), rates)

    level = history[:6].mean()
    short = history[:6].reshape(2, 3).mean(axis=0) - level
    long = history[:6] - level - np.tile(short, 2)
    usual = np.nanmean(np.abs(history[3:] - history[:-3]))
    for column, value in enumerate(history):
        smoother.update(column, np.nan_to_num([value]), ~np.isnan([value]))
        if not np.isnan(value):
            error = value - level - short[column % 3] - long[column % 6]
            clipped = np.clip(error, -2.5 * usual, 2.5 * usual)
            usual += 0.05 * (abs(error) - usual)
            level += level_rate * clipped
            short[column % 3] += short_rate * (1 - level_rate) * clipped
            long[column % 6] += (
                max(long_rate, 1 / (column // 6 + 1)) * (1 - short_rate) * (1 - level_rate) * clipped
            )
    expected = level + np.tile(short, 2) + long
    np.testing.assert_allclose(smoother.expected(np.arange(60, 66))[:, 0, 0], expected, atol=1e-5)


@pytest.mark.parametrize("text", ["Seasons", f"Robust{{{LINEAR}}}"])
def test_a_day_of_closure_does_not_enter_the_forecast(text):
    is_closed = (DAYS == 123) | (np.random.default_rng(0).random(len(DAYS)) < 0.03)
    target = np.where(is_closed & IS_PAST, 0, 100 + 5 * WEEK + NOISE)
    assert errors(text, target).mean() < 2


def test_the_long_median_is_that_of_the_known_matching_periods():
    is_kept = IS_PAST & ((np.random.default_rng(1).random(len(DAYS)) < 0.8) | (DAYS == 125))
    index, panel = history_of(past(NOISE, is_kept=is_kept), FitContext())
    summaries, at = Summaries(panel, index.calendar, (Cycle(7),)), panel.latest()
    with np.errstate(all="ignore"):
        found = summaries.aligned(at, np.full(5, 3), Cycle(7))["seasonal long median of 7"] + summaries.level(
            at
        )
    is_matching = is_kept & np.isin(DAYS, 128 - 7 * np.arange(1, 8))
    expected = pd.Series(NOISE[is_matching]).groupby(SHOPS[is_matching]).median()
    np.testing.assert_allclose(found[:4], expected)


def test_each_series_gets_its_own_effect_of_an_input():
    is_promoted = (np.random.default_rng(2).random(len(DAYS)) < 0.2) & (SHOPS < 3)
    effects = np.array([10.0, -4, 0, 0])
    target = DAYS / 20 + WEEK + effects[SHOPS.astype(int)] * is_promoted + 0.3 * NOISE
    _, panel = history_of(past(target), FitContext())
    with np.errstate(all="ignore"):
        found = own_effects(panel, panel.grid_of(1.0 * is_promoted[IS_PAST]), panel.latest(), lag=7)
    np.testing.assert_allclose(found[:4], effects, atol=0.2)


def test_one_linear_model_follows_promotions_of_opposite_effects():
    is_promoted = np.random.default_rng(2).random(len(DAYS)) < 0.3
    target = 100 + np.where(SHOPS < 2, 20, -20) * is_promoted + NOISE
    table = {"rows": np.c_[ROWS, is_promoted], "columns": (*COLUMNS, Column("promotion"))}
    assert errors(LINEAR, target, **table).mean() < 2.5


def test_seasons_forecast_a_horizon_of_years_in_little_memory():
    week = np.array([5.0, 3, 4, 6, 9, 12, 8])
    tracemalloc.start()
    with np.errstate(invalid="ignore"):  # Every variant's error is zero.
        forecasts = seasonal_smoothing(np.tile(week, (20, 100)), Seasons(1, 7), horizon=2000, steps=7000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(forecasts, np.tile(week, (20, 1000)), rtol=1e-4)
    assert peak < 20e6
