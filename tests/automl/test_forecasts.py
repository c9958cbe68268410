"""Series and horizons, from a table to intervals."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from automl import AutoMLRegressor, TemplateRegressor, load
from automl.errors import InputError
from benchmarks.series import generated, simple_rules

pytestmark = pytest.mark.filterwarnings("ignore:This table is unlike", "ignore:.*latest targets")
RNG = np.random.default_rng(0)
DAYS, STORES, ITEMS = (each.ravel() for each in np.mgrid[:40, :3, :4])
SALES = pd.DataFrame(
    {
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(DAYS, "D"),
        "region": np.array(["north", "north", "south"])[STORES],
        "store": np.array(["a", "b", "c"])[STORES],
        "item": 100 + ITEMS,
        "offer": RNG.integers(2, size=len(DAYS)),
        "y": 10 * STORES + ITEMS + DAYS / 10 + RNG.normal(0, 0.1, len(DAYS)),
    }
)


def timeline(table=SALES, **options):
    return (
        TemplateRegressor("Naive", time_column="day", **options).fit(table, target="y")._model.schema.timeline
    )


def test_series_are_inferred_where_each_has_one_row_a_time():
    assert set(timeline().series) == {"store", "item"} and timeline().calendar.span == 10
    assert set(timeline(SALES.sample(frac=0.7, random_state=0)).series) == {"store", "item"}
    assert timeline(SALES.drop(columns="item")).series == () == timeline(series=[]).series
    assert timeline(series="Store").series == ("store",)


@pytest.mark.parametrize("horizon", [14, "14", "14D", "2 weeks", timedelta(days=14), np.timedelta64(336, "h")])
def test_a_horizon_may_be_a_number_or_a_span(horizon):
    assert timeline(horizon=horizon).calendar.span == 14


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"horizon": "3M"}, "a span such as"),
        ({"horizon": -1}, "a positive number"),
        ({"horizon": "1 year"}, "longer than the table"),
        ({"series": ["shop"]}, "shop"),
        ({"series": ["day"]}, "cannot name a series"),
    ],
)
def test_a_wrong_series_or_horizon_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        timeline(**options)
    with pytest.raises(InputError, match="need a time column"):
        TemplateRegressor(horizon=3).fit(SALES, target="y")


def test_folds_look_a_horizon_ahead_and_no_prediction_knows_a_later_target():
    def held_out(table):
        options = {"template": "Relative(trend=true){GLM}", "time_column": "day", "horizon": "7D", "cv": 3}
        return AutoMLRegressor(**options, n_jobs=1, random_state=0).fit(table, target="y").oof_predictions_

    one, two = held_out(SALES), held_out(SALES.assign(y=SALES["y"].where(DAYS < 26, SALES["y"] - 1)))
    assert np.array_equal(~np.isnan(one), DAYS >= 19)
    np.testing.assert_array_equal(one[DAYS < 33], two[DAYS < 33])
    assert (one != two)[DAYS >= 33].all()


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    train, test = generated("trend", 0)
    model = AutoMLRegressor(max_trials=14, time_column="month", nodes=["-Features"], n_jobs=1, random_state=0)
    with pytest.warns(UserWarning, match="each series' latest targets"):
        model.fit(train, target="y").save(path := tmp_path_factory.mktemp("series") / "m.automl")
    return load(path), train, test


def test_a_search_beats_the_simple_rules_and_says_so(searched, tmp_path):
    model, train, test = searched
    rules = [np.std(each - test["y"]) for each in simple_rules(train, test, "month", "y").values()]
    assert np.sqrt(np.mean((model.predict(test) - test["y"]) ** 2)) < min(rules)
    model.report(tmp_path / "r.html")
    assert all(
        each in (tmp_path / "r.html").read_text() for each in ("best simple rule", "Predictions over time")
    )


def test_a_refit_starts_from_the_new_rows(searched):
    model, train, test = searched
    raised = pd.concat([train, test.assign(y=test["y"] + 5)])
    future = test[test["month"] == test["month"].max()]
    ahead = model.refit(raised, target="y").predict(future.assign(month=pd.Timestamp("2020-01-01")))
    assert np.abs(ahead - future["y"] - 5).mean() < 2


def test_intervals_of_random_walks_widen_and_hold():
    days, walks = (each.ravel() for each in np.mgrid[:100, :400])
    table = pd.DataFrame({"day": days, "walk": walks, "y": RNG.normal(size=(100, 400)).cumsum(axis=0).ravel()})
    model = AutoMLRegressor(template="Naive", time_column="day", n_jobs=1).fit(table[days < 80], target="y")
    low, high = model.predict_interval(future := table[days >= 80]).T
    assert 0.85 < future["y"].between(low, high).mean() < 0.95
    assert np.mean((high - low)[-400:] / (high - low)[1600:2000]) == pytest.approx(2, rel=0.2)


def test_a_forecast_is_exported(tmp_path):
    """The export refuses a file whose predictions for these rows differ from the model's."""
    table = SALES.assign(day=DAYS)
    model = TemplateRegressor("Relative(level=seasonal, drift=0.5, trend=true){GLM}", time_column="day")
    model.fit(table[DAYS < 30], target="y").export_onnx(tmp_path / "m.onnx", table.drop(columns="y"))
    assert (tmp_path / "m.onnx").stat().st_size


def test_a_jump_that_no_fold_foresaw_is_not_carried_on():
    train, test = generated("jump", 5)
    model = AutoMLRegressor(max_trials=16, time_column="month", nodes=["-Features"], n_jobs=1, random_state=0)
    assert np.sqrt(np.mean((model.fit(train, target="y").predict(test) - test["y"]) ** 2)) < 1.7
