"""`forecast`, which makes its own rows."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from automl import AutoMLClassifier, AutoMLRegressor, TemplateRegressor, load
from automl.cli.main import app
from automl.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:This table is unlike", "ignore:.* holds each series")
RNG = np.random.default_rng(0)
STORES, ITEMS, DAYS = np.mgrid[:3, :2, :67].reshape(3, -1)
SALES = pd.DataFrame(
    {
        "store": pd.Categorical(np.array(["007", " B", "=C"])[STORES]),
        "item": (10**17 + ITEMS).astype("int64"),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(DAYS, "D"),
        "area": np.array([1.5, 4.5, 1.5])[STORES],
        "offer": RNG.integers(2, size=len(DAYS)),
    }
)
SALES["y"] = 10 * STORES + ITEMS + 5 * SALES["offer"] + RNG.normal(0, 0.1, len(DAYS))
PAST, FUTURE = SALES[DAYS < 60], SALES[DAYS >= 60].reset_index(drop=True)
KEYS = ["store", "item", "day"]


def fitted(table, template="Relative(level=mean){GLM}", horizon=7):
    return TemplateRegressor(template, time_column="day", horizon=horizon).fit(table, target="y")


@pytest.fixture(scope="module")
def with_offers():
    return fitted(PAST)


def test_a_forecast_has_the_users_keys_and_what_predict_gives(tmp_path):
    options = {
        "template": "Relative{GLM}",
        "time_column": "day",
        "horizon": 7,
        "quantiles": [0.8],
        "max_trials": 2,
    }
    model = AutoMLRegressor(**options, cv=2, n_jobs=1).fit(PAST.drop(columns="offer"), target="y")
    with pytest.warns(UserWarning, match="never change within it"):
        model.save(tmp_path / "m")
    low, high = model.predict_interval(FUTURE, 0.8).T
    expected = FUTURE[KEYS].assign(prediction=model.predict(FUTURE), low=low, high=high)
    expected["q_0.8"] = model.predict_quantiles(FUTURE)[:, 0]
    pd.testing.assert_frame_equal(load(tmp_path / "m").forecast(interval=0.8), expected)
    with pytest.raises(InputError, match="cannot be distilled"):
        model.distill()


def test_inputs_known_ahead_are_matched_by_key_and_time(with_offers):
    shuffled = SALES.drop(columns=["y", "area"]).sample(frac=1, random_state=0)
    np.testing.assert_allclose(with_offers.forecast(shuffled)["prediction"], with_offers.predict(FUTURE))


def test_inputs_that_all_series_share_need_no_key(with_offers):
    offers = pd.DataFrame({"offer": [0, 1, 0, 0, 1, 1, 0]}, index=FUTURE["day"][:7])
    expected = with_offers.predict(FUTURE.assign(offer=np.tile(offers["offer"], 6)))
    np.testing.assert_allclose(with_offers.forecast(offers)["prediction"], expected)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (None, "needs 'offer'.* from 2024-03-01 to 2024-03-07"),
        (FUTURE[KEYS], "X lacks 'offer'"),
        (FUTURE[:-1], "no row for store =C, item 100000000000000001, day 2024-03-07"),
        (FUTURE[["day", "offer"]], "different rows for day"),
        (FUTURE[["offer"]], "lacks 'day'"),
    ],
)
def test_what_a_forecast_lacks_is_named(with_offers, table, cause):
    with pytest.raises(InputError, match=cause):
        with_offers.forecast(table)


def test_the_summary_compares_with_a_simple_rule_and_names_what_must_be_known_ahead(tmp_path):
    PAST.to_parquet(tmp_path / "past.parquet")
    flags = ["--target=y", "--time-column=day", "--horizon=7", "--max-trials=2", "--jobs=1"]
    command = ["fit", str(tmp_path / "past.parquet"), *flags, f"--out={tmp_path / 'm'}"]
    summary = CliRunner().invoke(app, command).output
    assert "the best simple rule" in summary and "constant prediction" not in summary
    assert "take 'offer' to be known ahead" in summary


def test_the_command_writes_the_same_forecast(with_offers, tmp_path):
    with_offers.save(tmp_path / "m")
    FUTURE.to_csv(tmp_path / "offers.csv", index=False)
    flags = ["--out", tmp_path / "f.parquet", "--data", tmp_path / "offers.csv", "--horizon", 3]
    assert CliRunner().invoke(app, list(map(str, ["forecast", tmp_path / "m", *flags]))).exit_code == 0
    expected = with_offers.forecast(FUTURE, horizon="3 days")
    assert len(expected) == 18
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "f.parquet"), expected, check_categorical=False)


def test_a_series_that_ended_long_ago_is_forecast_from_its_own_end():
    table = PAST.drop(columns="offer")
    table = table[(table["store"] != "007") | (table["day"] < "2024-01-21")]
    table = table[(table["store"] != " B") | (table["day"] < "2024-02-27")]
    with pytest.warns(UserWarning, match="2 of 6 series ended"):
        starts = fitted(table, "Naive").forecast().groupby("store", observed=True)["day"].min()
    assert starts.astype(str).to_dict() == {"007": "2024-01-21", " B": "2024-03-01", "=C": "2024-03-01"}


def test_days_on_which_the_shops_are_always_closed_are_not_forecast():
    table = PAST[PAST["day"].dt.day_of_week != 6].drop(columns="offer")
    assert set(fitted(table, "Naive").forecast()["day"].dt.day_of_week) == set(range(6))


def test_a_longer_horizon_than_was_tested_is_warned_of():
    with pytest.warns(UserWarning, match="tested 7 days ahead"):
        assert len(fitted(PAST.drop(columns="offer"), "Naive").forecast(horizon="2 weeks")) == 84


def test_classes_are_forecast_if_series_are_named():
    table = PAST[KEYS].assign(y=PAST["day"].dt.day_of_week > 4)
    model = AutoMLClassifier(template="DecisionTree", time_column="day", horizon=7, n_jobs=1).fit(
        table, target="y"
    )
    forecast = model.forecast()
    np.testing.assert_array_equal(forecast["prediction"], forecast["day"].dt.day_of_week > 4)


def test_a_model_without_periods_says_why_it_cannot_forecast():
    events = pd.DataFrame({"day": RNG.uniform(0, 100, 80), "y": RNG.normal(size=80)})
    with pytest.raises(InputError, match="no regular periods"):
        fitted(events, "GLM").forecast()
    with pytest.raises(InputError, match="no time column"):
        TemplateRegressor("GLM").fit(events, target="y").forecast()


def test_months_that_never_have_a_row_are_not_forecast():
    months = pd.period_range("2015-01", "2020-12", freq="M")
    summers = pd.DataFrame({"day": months[(months.month >= 5) & (months.month <= 9)], "y": np.arange(30.0)})
    model = fitted(summers[:25], "Naive", horizon=12)
    assert model.forecast()["day"].tolist() == summers["day"][25:].tolist()
    assert model.forecast(horizon=2)["day"].tolist() == summers["day"][25:27].tolist()


def test_a_horizon_in_the_place_of_the_table_is_named(with_offers):
    with pytest.raises(InputError, match="give horizon=7"):
        with_offers.forecast(7)


def test_a_time_that_only_orders_the_rows_is_named():
    options = {"time_column": "day", "column_types": {"day": "category"}}
    model = TemplateRegressor("GLM", **options).fit(PAST, target="y")
    with pytest.raises(InputError, match="only ordered its rows by 'day'"):
        model.forecast()
