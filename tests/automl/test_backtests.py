"""Rolling origins, the estimate for the next period, and intervals and quantiles of series."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from simulated import Simulated

from automl import AutoMLClassifier, AutoMLRegressor, load
from automl.ensemble.selection import shrunk
from automl.errors import InputError
from automl.fitting.fit import fit
from automl.search.refit_check import RefitCheck
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from automl.validation.origins import RollingOrigins, rolling_origins
from automl.validation.scorer import Scorer
from game.dataset import Column, Dataset
from game.history.calendar import Calendar
from game.metrics import metric_named

pytestmark = pytest.mark.filterwarnings("ignore::automl.notes.AutoMLWarning")


def long_table(y):
    """Return a table of the matrix `y`, which has a row for each day and a column for each series."""
    day, shop = (each.ravel() for each in np.indices(y.shape))
    return pd.DataFrame({"day": day, "shop": np.char.add("s", shop.astype(str)), "y": y.ravel()})


def fitted(table, horizon, template="Naive(level=last)", **options):
    """Fit on all but the last horizon, and return the model with the rows of that horizon."""
    is_past = table["day"] <= table["day"].max() - horizon
    series = ["shop"] if table["shop"].nunique() > 1 else []
    model = AutoMLRegressor(
        template=template,
        time_column="day",
        series=series,
        horizon=horizon,
        n_jobs=1,
        random_state=0,
        **options,
    )
    return model.fit(table[is_past], target="y"), table[~is_past]


def panel(spans, calendar):
    """Return series that each have a row in every period of their span."""
    periods = np.concatenate([np.arange(*span) for span in spans])
    series = np.concatenate([np.full(end - start, number) for number, (start, end) in enumerate(spans)])
    times = calendar.time_of(periods.astype(float))
    columns = (Column("time", calendar=calendar), Column("series", len(spans), names_series=True))
    return Dataset(np.column_stack([times, series]), columns, np.zeros(len(times)), times=times), periods


def test_a_fold_is_one_horizon_of_months_however_long_they_are():
    data, periods = panel([(600, 640)] * 120, Calendar("month", at_end=True))
    for number, (train, scored) in enumerate(rolling_origins(data, 4, may_add_folds=True)):
        assert set(periods[scored]) == {639 - number}
        assert set(periods[train]) == set(range(600, 639 - number))


def test_a_single_series_gets_more_folds_and_not_longer_ones():
    data, _ = panel([(0, 200)], Calendar(horizon=6))
    assert [len(scored) for _, scored in rolling_origins(data, 4, may_add_folds=True)] == [6] * 8


def test_one_series_that_runs_on_alone_does_not_make_the_latest_fold():
    data, periods = panel([(0, 60)] * 50 + [(0, 75)], Calendar(horizon=6))
    [(_, scored)] = rolling_origins(data, 1, may_add_folds=False)
    assert set(periods[scored]) == set(range(54, 60))


def test_a_short_series_is_not_scored_where_it_had_only_just_begun():
    data, _ = panel([(0, 40)] * 30 + [(26, 40)] * 10, Calendar(horizon=6))
    assert [len(scored) for _, scored in rolling_origins(data, 3, may_add_folds=False)] == [240, 180, 180]


def test_weights_move_towards_good_forecasts_that_differ():
    first, second, third = np.random.default_rng(0).normal(size=(3, 2000, 1))
    scorer = Scorer(metric_named("rmse", "regression"), np.zeros(2000), np.ones(2000))
    best, clone, good, bad = shrunk(scorer, [first, 1.01 * first, 1.02 * second, 3 * third], np.eye(4)[0])
    assert best > good > 0.2
    assert (clone, bad) == (0, 0)


def test_the_estimate_allows_for_growth():
    rng = np.random.default_rng(0)
    y = rng.uniform(20, 60, 200) * np.exp(0.12 * np.arange(18)[:, None] + rng.normal(0, 0.02, (18, 200)))
    model, future = fitted(long_table(y), 3)
    loss = np.sqrt(np.mean((model.predict(future) - future["y"]) ** 2))
    assert model.backtest()["loss"].max() < 0.75 * loss
    assert model.estimated_loss_ == pytest.approx(loss, rel=0.1)


def test_a_rise_with_steady_noise_is_not_taken_for_growing_errors():
    y = 100 + 0.5 * np.arange(100)[:, None] + np.random.default_rng(0).normal(0, 3, (100, 100))
    model, future = fitted(long_table(y), 5)
    loss = np.sqrt(np.mean((model.predict(future) - future["y"]) ** 2))
    assert model.estimated_loss_ == pytest.approx(loss, rel=0.1)


def test_the_standard_error_of_classes_includes_how_periods_differ():
    def error(flipped_shares):
        rng = np.random.default_rng(0)
        day, x = np.arange(12_000) // 200, rng.normal(size=12_000)
        y = (x > 0) ^ (rng.random(12_000) < np.array(flipped_shares)[day // 10])
        model = AutoMLClassifier(template="GLM", metric="accuracy", time_column="day", n_jobs=1)
        model.fit(pd.DataFrame({"day": day, "x": x}), y)
        assert set(model.backtest()["baseline"]) == {"constant"}
        return model.estimated_loss_error_

    shares = [0.15, 0.05, 0.3, 0.05, 0.3, 0.1]
    assert error(shares) > 0.6 * np.std(shares[1:])
    assert error([0.15] * 6) < 0.02


@pytest.fixture(scope="module")
def walks(tmp_path_factory):
    """Random walks whose sizes and, apart from those, whose noise differ a hundredfold; saved and loaded."""
    rng = np.random.default_rng(1)
    noise = np.tile([0.01, 1.0], 150) * np.repeat([1, 100, 10_000], 100)
    y = np.repeat([1, 100, 10_000], 100) * 500 + noise * rng.normal(size=(72, 300)).cumsum(axis=0)
    model, future = fitted(long_table(y), 12, quantiles=[0.95, 0.05], max_trials=2)
    model.save(path := tmp_path_factory.mktemp("walks") / "m.automl")
    return load(path), future.assign(noise=np.tile(noise, 12), ahead=future["day"] - 59), y


@pytest.mark.parametrize("kind", ["intervals", "quantiles"])
def test_a_band_has_the_true_width_for_every_series_and_step(walks, kind):
    model, future, _ = walks
    if kind == "intervals":
        low, high = model.predict_interval(future).T
    else:
        high, low = model.predict_quantiles(future).T
    ratios = (high - low) / (2 * 1.645 * future["noise"] * np.sqrt(future["ahead"]))
    for key in ("noise", "ahead"):
        np.testing.assert_allclose(ratios.groupby(future[key]).mean(), 1, atol=0.2)


def test_intervals_go_on_widening_beyond_the_horizon_and_are_wide_for_a_new_series(walks):
    model, _, _ = walks
    rows = pd.DataFrame({"day": [71, 107, 71], "shop": ["s1", "s1", "new"]})
    horizon, four_horizons, new = np.ptp(model.predict_interval(rows), axis=1)
    assert four_horizons / horizon == pytest.approx(2, rel=0.15)
    assert new > 1e6


def test_the_backtest_of_a_loaded_model_equals_a_loop_over_the_origins(walks):
    model, _, y = walks
    frame = model.backtest()
    assert frame["start"].tolist() == [24, 36, 48]
    by_hand = [np.sqrt(np.mean((y[start : start + 12] - y[start - 1]) ** 2)) for start in (24, 36, 48)]
    np.testing.assert_allclose(frame["baseline_loss"], by_hand)
    np.testing.assert_allclose(frame["loss"], by_hand, rtol=1e-6)


def test_quantiles_of_series_are_exported(walks, tmp_path):
    """The export refuses a file whose quantiles for these rows differ from the model's."""
    model, future, _ = walks
    model.export_onnx(tmp_path / "m.onnx", future[["day", "shop"]])
    assert (tmp_path / "m.onnx").stat().st_size


def test_the_report_draws_single_series_with_bands_and_the_loss_by_step(walks, tmp_path):
    walks[0].report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert page.count('band">') == 6
    assert "Loss by step ahead" in page


def test_counts_with_many_zeros_are_covered_and_never_below_zero():
    rng = np.random.default_rng(0)
    y = rng.poisson(np.append(np.zeros(10), rng.lognormal(-1, 1, 190)), (60, 200)).astype(float)
    model, future = fitted(long_table(y), 6, "Naive(level=mean, window=0.5)")
    low, high = model.predict_interval(future).T
    assert low.min() >= 0
    assert 0.86 < future["y"].between(low, high).mean() < 0.95


def test_intervals_of_single_short_series_hold_on_average():
    rng, covered = np.random.default_rng(0), []
    for _ in range(25):
        model, future = fitted(long_table(100 + rng.normal(size=(30, 1)).cumsum(axis=0)), 4)
        covered.append(future["y"].between(*model.predict_interval(future, 0.8).T).mean())
    assert 0.72 < np.mean(covered) < 0.95


def test_a_backtest_needs_time_order():
    model = AutoMLRegressor(template="GLM", n_jobs=1).fit(np.arange(40.0)[:, None] ** 0.5, np.arange(40.0))
    with pytest.raises(InputError, match="time order"):
        model.backtest()


@pytest.mark.parametrize(("offset", "passes"), [(0.0, True), (30.0, False)])
def test_a_refit_that_strays_far_from_its_series_is_not_trusted(offset, passes):
    data, periods = panel([(0, 30)] * 20, Calendar(horizon=3))
    data = replace(data, target=periods + np.random.default_rng(0).normal(size=len(data)))
    origins = RollingOrigins(data, rolling_origins(data, 2, may_add_folds=False), len(data))
    refit = SimpleNamespace(predict=lambda values: values[:, [0]] + offset)
    assert RefitCheck(origins).passes(refit, periods[origins.folds[0][1], None]) == passes


def test_a_trial_that_hangs_does_not_take_the_time_of_a_members_refit():
    """The one trial that finishes needs longer for its refit than the share that is always kept."""
    table = long_table(100 + np.random.default_rng(0).normal(size=(60, 30)).cumsum(axis=0))
    settings = Settings(time_budget=100, random_state=0, time_column="day", horizon=6, cv=2, search="portfolio")
    backend = Simulated(1, lambda task: 20.0 if task.trial == 1 else "hangs", grace=1000)
    fit(FitInputs.of(settings, table, target="y"), settings, backend=backend)
    assert [task.trial for task in backend.cancelled] == [2]
    assert (backend.started[-1].trial, backend.started[-1].split) == (1, 2)
    assert backend.now <= 100


def test_without_a_horizon_the_standard_error_allows_for_a_longer_forecast():
    rng = np.random.default_rng(0)
    table = long_table(100 + np.arange(36)[:, None] * rng.normal(size=200) + rng.normal(0, 0.1, (36, 200)))
    past, future = table[table["day"] < 24], table[table["day"] >= 24]
    model = AutoMLRegressor(template="Naive(level=last)", time_column="day", n_jobs=1).fit(past, target="y")
    loss = np.sqrt(np.mean((model.predict(future) - future["y"]) ** 2))
    assert 1.7 * model.estimated_loss_ < loss < model.estimated_loss_ + 2 * model.estimated_loss_error_


def test_a_panel_of_two_periods_has_true_intervals_and_a_true_mase():
    walks = np.arange(1, 201) * (50 + np.random.default_rng(0).normal(size=(3, 200)).cumsum(axis=0))
    model, later = fitted(long_table(walks), 1, metric="mase")
    low, high = model.predict_interval(later, 0.9).T
    assert later["y"].between(low, high).mean() > 0.7
    assert 0.5 < model.estimated_loss_ < 3


def growing_claims(first_day, last_day, seed):
    rng = np.random.default_rng(seed)
    days, x = np.sort(rng.integers(first_day, last_day, 2000)), rng.normal(size=2000)
    table = pd.DataFrame({"day": pd.Timestamp("2020") + pd.to_timedelta(days, "D"), "x": x})
    return table, rng.gamma(3 * rng.poisson(1.5 * np.exp(0.7 * x + days / 400)), 10)


@pytest.mark.parametrize("time_column", ["day", None])
def test_the_estimate_and_the_intervals_of_single_amounts_allow_for_their_growth(time_column):
    model = AutoMLRegressor(
        template="GBM(rounds=30, leaves=8, rate=0.3)", time_column=time_column, cv=3, n_jobs=1, random_state=0
    ).fit(*growing_claims(0, 1000, 0))
    later, amounts = growing_claims(1000, 1250, 1)
    loss = np.sqrt(np.mean((model.predict(later) - amounts) ** 2))
    low, high = model.predict_interval(later).T
    assert (model.estimated_loss_ if time_column else model.forward_loss_) == pytest.approx(loss, rel=0.3)
    assert np.mean((low <= amounts) & (amounts <= high)) > 0.86


def test_the_estimate_allows_for_a_time_of_year_that_has_always_been_hard():
    days = pd.date_range("2019-01-01", "2022-12-31")
    noise = np.where((days.month == 12) & (days.day > 17), 4, 1)[:, None]
    table = long_table(100 + noise * np.random.default_rng(0).normal(size=(len(days), 5)))
    table["day"] = days[table["day"]]
    past, future = table[table["day"] < "2022-12-18"], table[table["day"] >= "2022-12-18"]
    model = AutoMLRegressor(template="Naive(level=mean)", time_column="day", horizon=14, n_jobs=1)
    model.fit(past, target="y")
    loss = np.sqrt(np.mean((model.predict(future) - future["y"]) ** 2))
    assert 1.7 * model.backtest()["loss"].max() < model.estimated_loss_ < loss


@pytest.mark.parametrize(("slope", "widening"), [(0, 1), (1, 4)], ids=["noise", "lines"])
def test_beyond_a_horizon_of_one_step_intervals_widen_as_the_series_wander(slope, widening):
    rng = np.random.default_rng(0)
    y = 100 + slope * np.arange(20)[:, None] * rng.normal(size=50) + rng.normal(0, 0.02, (20, 50))
    model, _ = fitted(long_table(y), 1)
    near, far = np.ptp(model.predict_interval(pd.DataFrame({"day": [19, 22], "shop": "s1"})), axis=1)
    assert far / near == pytest.approx(widening, rel=0.2)


def test_a_series_that_began_nearly_flat_does_not_decide_the_mase():
    y = 100 + np.random.default_rng(0).normal(size=(9, 40)).cumsum(axis=0)
    y[:6, 0] = 100 + 1e-6 * np.arange(6)
    model, _ = fitted(long_table(y), 1, metric="mase")
    assert model.estimated_loss_ < 3
