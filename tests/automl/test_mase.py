"""The mean absolute scaled error, from training to the score of a loaded model."""

import numpy as np
import pandas as pd
import pytest

from automl import AutoMLRegressor, load
from automl.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::automl.notes.AutoMLWarning")
OPTIONS = {"metric": "mase", "time_column": "month", "series": ["shop"], "horizon": "6 months", "n_jobs": 1}


def sales(levels, months=54):
    rng = np.random.default_rng(0)
    month, shop = (each.ravel() for each in np.mgrid[:months, : len(levels)])
    dates = pd.date_range("2015-01-01", periods=months, freq="MS")[month]
    y = np.array(levels)[shop] * (1 + 0.3 * (month % 12 == 11) + rng.normal(0, 0.05, len(month)))
    table = pd.DataFrame({"month": dates, "shop": [f"s{each}" for each in shop], "y": y})
    return table[month < months - 6], table[month >= months - 6]


def mase_by_hand(train, test, predictions):
    errors = (test["y"] - predictions).abs().groupby(test["shop"]).mean()
    scales = train.groupby("shop")["y"].apply(lambda own: own.diff(12).abs().mean())
    return (errors / scales).mean()


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    train, test = sales([3, 40, 500, 6000, 70_000])
    model = AutoMLRegressor(template="Naive(level=seasonal)", **OPTIONS).fit(train, target="y")
    model.save(path := tmp_path_factory.mktemp("mase") / "m.automl")
    return load(path), train, test


def test_a_loaded_model_scores_the_mean_over_series_however_many_rows_each_has(fitted):
    model, train, test = fitted
    test = test.iloc[:17]
    assert -model.score(test, test["y"]) == pytest.approx(mase_by_hand(train, test, model.predict(test)))


def test_the_estimate_is_a_mase(fitted):
    model, _, _ = fitted
    assert model.estimated_loss_ == pytest.approx(1, abs=0.2)


def test_a_refit_keeps_the_metric_and_takes_the_new_scales(fitted):
    model, train, test = fitted
    train, test = (each.assign(y=10 * each["y"]) for each in (train, test))
    refitted = model.refit(train, target="y")
    assert -refitted.score(test, test["y"]) == pytest.approx(mase_by_hand(train, test, refitted.predict(test)))


def test_flat_and_new_series_are_scaled_by_their_size():
    train, test = sales([10, 100, 1000])
    train = train.assign(y=train["y"].where(train["shop"] != "s2", 1000.0))
    model = AutoMLRegressor(template="Naive(level=seasonal)", **OPTIONS).fit(train, target="y")
    flat = test[test["shop"] == "s2"]
    assert 0.3 < -model.score(flat, flat["y"]) < 3
    new = flat.assign(shop="new", y=1e6)
    assert -model.score(new, new["y"]) == pytest.approx(1 / 0.056, rel=0.3)


def test_training_follows_the_small_series_as_much_as_the_large():
    """One number for all series: the weighted median lies at the small one, and the plain median would not."""
    train, test = sales([1, 100, 110])
    model = AutoMLRegressor(template="Constant", **OPTIONS).fit(train, target="y")
    assert model.predict(test)[0] < 2


def test_a_table_without_series_is_refused():
    train, _ = sales([1, 2])
    with pytest.raises(InputError, match="no series; give time_column"):
        AutoMLRegressor(metric="mase", max_trials=1).fit(train, target="y")
