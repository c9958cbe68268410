"""Reading a table in time order: periods, series, the horizon, and the parts of a date."""

import warnings
from datetime import date, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from automl import AutoMLClassifier, AutoMLRegressor, TemplateRegressor, load
from automl.errors import InputError
from automl.export.sql.dialects import DIALECTS
from automl.export.sql.engines import rows_of
from automl.serving.scoring import answer
from automl.tables.inputs import FitInputs
from automl.tables.spelling.periods import DIGITS, from_digits, period_in
from automl.tables.target_inference import target_for
from automl.tables.time_format import written_as
from automl.validation.date_check import with_idle_dates
from automl.validation.preparing import checked_rows

pytestmark = pytest.mark.filterwarnings("ignore:This table is unlike", "ignore:.* holds each series")
MONTHS = pd.period_range("2015-01", periods=44, freq="M")
QUARTERS = pd.period_range("2015Q1", periods=44, freq="Q")
WEEKS = pd.period_range("2020-09-07", periods=44, freq="W")
DAYS = pd.date_range("2022-01-05", periods=44)
SPELLINGS = {
    "2015-01": MONTHS.astype(str),
    "Jan 2015": MONTHS.strftime("%b %Y"),
    "2015 January": MONTHS.strftime("%Y %B"),
    "Jan-15": MONTHS.strftime("%b-%y"),
    "1/2015": pd.Index([f"{each.month}/{each.year}" for each in MONTHS]),
    "2015M01": MONTHS.strftime("%YM%m"),
    "201501": MONTHS.strftime("%Y%m").astype(int),
    "monthly periods": MONTHS,
    "month ends": MONTHS.to_timestamp(how="end").normalize(),
    "the 1st and the 15th": pd.date_range("2015-01-01", periods=44, freq="SMS"),
    "the 15th and the end": pd.date_range("2015-01-15", periods=44, freq="SME"),
    "2015Q1": QUARTERS.astype(str),
    "Q1 2015": QUARTERS.strftime("Q%q %Y"),
    "quarterly periods": QUARTERS,
    "2020-W37": WEEKS.start_time.strftime("%G-W%V"),
    "202037": WEEKS.start_time.strftime("%G%V").astype(int),
    "2020-37": WEEKS.start_time.strftime("%G-%V"),
    "pandas' weeks": WEEKS.astype(str),
    "weekly periods": WEEKS,
    "20220105": DAYS.strftime("%Y%m%d").astype(int),
    "05/01/2022": DAYS.strftime("%d/%m/%Y"),
    "2022-01-05T00:00:00Z": DAYS.strftime("%Y-%m-%dT%H:%M:%SZ"),
    "2022-01-05 09:00+02:00": DAYS.strftime("%Y-%m-%d 09:00+02:00"),
    "Python's dates": pd.Index(DAYS.date),
    "business days": pd.bdate_range("2022-01-05", periods=44),
    "hours in a zone": pd.date_range("2022-01-05", periods=44, freq="h", tz="Europe/Prague"),
    "years": pd.Index(np.arange(1970, 2014)),
    "years as text": pd.Index(np.arange(1970, 2014)).astype(str),
    "1970-71": pd.Index([f"{year}-{(year + 1) % 100:02}" for year in range(1970, 2014)]),
    "2/1/2015": pd.Index([f"{each.month}/1/{each.year}" for each in MONTHS]),
    "01/02/2015": MONTHS.strftime("01/%m/%Y"),
    "a fixed offset": DAYS.tz_localize(timezone(timedelta(hours=-3))),
}


def fitted(table, template="Naive", **options):
    return TemplateRegressor(template, **{"time_column": "day"} | options).fit(table, target="y")


def timeline(table, **options):
    return fitted(table, **options)._model.schema.timeline


def panel(days=150, shops=20, seed=0):
    rng = np.random.default_rng(seed)
    shop, day = np.mgrid[:shops, :days].reshape(2, -1)
    table = pd.DataFrame({"day": pd.Timestamp("2025-01-01") + pd.to_timedelta(day, "D")})
    return table.assign(
        visitors=rng.poisson(300, len(day)),
        shop=[f"s{each}" for each in shop],
        offer=rng.integers(2, size=len(day)),
        y=30 * shop + rng.normal(size=len(day)),
    )


@pytest.mark.parametrize("times", SPELLINGS.values(), ids=SPELLINGS)
def test_a_forecast_continues_the_times_as_they_were_written(times, tmp_path):
    table = pd.DataFrame({"day": times, "y": np.arange(44.0)})
    fitted(table[:40], "Theta(drift=1)", horizon="4 periods").save(tmp_path / "m")
    model = load(tmp_path / "m")
    forecast = model.forecast()
    pd.testing.assert_series_equal(forecast["day"], table["day"][40:].reset_index(drop=True))
    np.testing.assert_allclose(forecast["prediction"], model.predict(table[40:]))
    np.testing.assert_allclose(model.predict({"day": times[42]}), forecast["prediction"][2])
    assert (np.diff(forecast["prediction"]) > 0).all()


@pytest.mark.filterwarnings("ignore:A horizon of 4 days")
@pytest.mark.parametrize(
    "name", ["Jan 2015", "201501", "2015Q1", "2020-W37", "2020-37", "2/1/2015", "20220105"]
)
def test_periods_are_read_alike_from_files_and_by_the_server(name, tmp_path):
    table = pd.DataFrame({"day": SPELLINGS[name], "y": np.arange(44.0)})
    table[:40].to_csv(tmp_path / "past.csv", index=False)
    table[40:].to_csv(tmp_path / "future.csv", index=False)
    expected = fitted(table[:40], "Theta", horizon=4).predict(table[40:])
    model = fitted(tmp_path / "past.csv", "Theta", horizon=4)
    np.testing.assert_allclose(model.predict(tmp_path / "future.csv"), expected)
    served = answer(model._model, table[["day"]][40:].to_dict("records"), {})
    np.testing.assert_allclose(served["predictions"], expected)


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
@pytest.mark.parametrize(
    "name", ["Jan 2015", "201501", "2015Q1", "2020-W37", "2020-37", "1970-71", "pandas' weeks", "05/01/2022"]
)
def test_a_query_reads_periods_as_they_were_written(name, dialect):
    table = pd.DataFrame({"day": SPELLINGS[name], "y": np.arange(44.0)})
    model = fitted(table[:40], "GLM")
    cells = {"day": table["day"].astype(str).to_numpy(object)}
    rows = rows_of(model.to_sql(dialect=dialect), DIALECTS[dialect](), {"rows": cells})
    np.testing.assert_allclose([row[1] for row in rows], model.predict(table), atol=1e-3)


@settings(derandomize=True, deadline=None)
@given(
    st.dates(date(1970, 1, 5), date(2067, 1, 1)),
    st.sampled_from(["%Y-%m", "%b %Y", "%B-%y", "%m/%Y", "%Y Q%q", "Q%q-%y", "%YH%h", "%G-W%V", "week %V, %G"]),
)
def test_a_period_is_written_back_as_it_was_read(day, pattern):
    text = written_as(pd.Timestamp(day), pattern)
    period = period_in(text)
    assert 0 <= (day - period.start).days < 184
    assert written_as(pd.Timestamp(period.start), period.pattern) == text


@settings(derandomize=True, deadline=None)
@given(st.text("0123456789-/ QWMJanq", max_size=14), st.sampled_from(list(DIGITS)))
def test_any_text_is_a_period_or_is_none(text, layout):
    assert period_in(text) is None or isinstance(period_in(text).start, date)
    assert from_digits(text, layout) is None or pd.Timestamp(from_digits(text, layout)).year < 10_000


def test_fiscal_years_that_look_like_months_are_years():
    table = pd.DataFrame({"day": SPELLINGS["1970-71"][30:42], "y": np.arange(12.0)})
    assert fitted(table, horizon=2).forecast()["day"].tolist() == ["2012-13", "2013-14"]


def test_the_months_or_days_of_one_year_stay_ambiguous():
    with pytest.raises(InputError, match="the day or the month first"):
        fitted(pd.DataFrame({"day": SPELLINGS["2/1/2015"][:12], "y": np.arange(12.0)}))


def test_years_that_are_typed_as_categories_are_times():
    table = pd.DataFrame({"day": pd.Categorical(SPELLINGS["years"]), "y": np.arange(44.0)})
    model = fitted(table[:40], "Theta", horizon=4)
    assert model.forecast()["day"].tolist() == [2010, 2011, 2012, 2013]
    np.testing.assert_allclose(model.predict(table[40:]), model.forecast()["prediction"])


def test_a_zone_of_dateutil_is_forecast_in_local_time():
    table = pd.DataFrame({"day": DAYS.tz_localize("dateutil/Europe/Prague"), "y": np.arange(44.0)})
    assert fitted(table[:40], horizon=4).forecast()["day"].dt.tz_localize(None).tolist() == list(DAYS[40:])


def test_a_running_number_is_no_date():
    assert not timeline(pd.DataFrame({"day": 200_001 + np.arange(50), "y": np.arange(50.0)})).calendar.is_date


@pytest.mark.parametrize("index", [["day"], ["shop", "day"]])
def test_the_time_may_be_in_the_index(index):
    table = panel(30, 3)[["day", "shop", "y"]]
    model = fitted(table.set_index(index))
    assert model._model.schema.timeline.series == ("shop",)
    np.testing.assert_array_equal(model.predict(table.set_index(index)), fitted(table).predict(table))


def test_an_index_of_dates_needs_no_name():
    table = pd.DataFrame({"y": np.arange(44.0)}, index=DAYS)
    np.testing.assert_allclose(fitted(table[:40]).predict(table[40:].drop(columns="y")), 39)


@pytest.mark.parametrize("template", ["GLM", "Naive(level=seasonal, drift=1)", "Windows{GLM}"])
def test_a_month_is_the_same_by_its_first_day_and_its_last(template, tmp_path):
    table = pd.DataFrame({"day": SPELLINGS["month ends"], "y": np.arange(44) + 9 * np.sin(MONTHS.month)})
    model = fitted(table[:38], template, horizon="6 months")
    starts = table.assign(day=MONTHS.to_timestamp())
    np.testing.assert_array_equal(model.predict(starts[38:]), model.predict(table[38:]))
    model.export_onnx(tmp_path / "m.onnx", starts[["day"]])  # It compares the graph with `predict`.


@pytest.mark.parametrize(
    ("name", "horizon", "periods"),
    [
        ("2015-01", 6, 6),
        ("monthly periods", 30, 30),
        ("201501", "1 year", 12),
        ("2015Q1", 8, 8),
        ("2020-W37", 14, 14),
        ("month ends", 180, 6),
        ("month ends", 28, 1),
        ("the 1st and the 15th", "6 months", 12),
        ("the 15th and the end", "3 half months", 3),
        ("20220105", 14, 14),
        ("business days", "2 weeks", 10),
        ("hours in a zone", 1, 24),
        ("years", "5 years", 5),
        ("years", None, 11),
    ],
)
def test_a_bare_horizon_counts_periods_or_days(name, horizon, periods):
    table = pd.DataFrame({"day": SPELLINGS[name], "y": np.arange(44.0)})
    assert timeline(table, horizon=horizon).calendar.horizon == periods


@pytest.mark.parametrize(("horizon", "periods"), [("6 months", 6), ("1 quarter", 3), ("6 periods", 6), (1, 12)])
def test_decimal_years_take_months_and_print_the_periods(horizon, periods):
    table = pd.DataFrame({"day": 2000 + np.arange(60) / 12, "y": np.arange(60.0)})
    found = timeline(table, horizon=horizon)
    assert found.calendar.horizon == periods
    assert found.description.endswith(f"which is {periods} periods")


def test_a_running_number_of_days_takes_no_months():
    with pytest.raises(ValueError, match="has no dates"):
        timeline(pd.DataFrame({"day": 2000 + np.arange(60), "y": np.arange(60.0)}), horizon="12 months")


def test_a_step_that_has_no_name_is_printed():
    table = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=44, freq="5min"), "y": np.arange(44.0)})
    assert timeline(table).description.startswith("'day', every 5 minutes; one series")


def test_days_that_end_before_the_next_month_mean_months():
    with pytest.warns(UserWarning, match="read as 6 months"):
        found = timeline(pd.DataFrame({"day": SPELLINGS["month ends"], "y": np.arange(44.0)}), horizon=6)
    assert found.calendar.horizon == 6


def stamped(table, seconds):
    return table.assign(
        day=table["day"] + pd.to_timedelta(np.random.default_rng(0).integers(*seconds, len(table)), "s")
    )


@pytest.mark.parametrize(
    "spoil",
    [
        lambda table: pd.concat([table, table.sample(frac=0.08, random_state=0)]),
        lambda table: stamped(table, (0, 7200)),
        lambda table: stamped(table, (-600, 600)),
        lambda table: stamped(table, (0, 86_400)).sample(frac=0.7, random_state=0),
        lambda table: table.sample(frac=0.15, random_state=0),
        lambda table: table.assign(shop=table["shop"] + " of the chain, in the town with a rather long name"),
    ],
    ids=["repeats", "late", "around midnight", "any hour", "sparse", "long names"],
)
def test_series_are_found_in_an_untidy_panel(spoil):
    found = timeline(spoil(panel()))
    assert found.series == ("shop",)
    assert found.calendar.period_name == "day"


def test_events_of_customers_are_no_series():
    table = panel().assign(shop=np.random.default_rng(1).integers(200, size=3000))
    assert timeline(table).series == ()


def test_departures_by_a_timetable_are_no_series():
    rng = np.random.default_rng(0)
    hour, route = np.nonzero(rng.random((400, 150)) < 0.05)
    hours = pd.Timestamp("2025-01-01") + pd.to_timedelta(hour, "h")
    flights = pd.DataFrame(
        {"day": hours, "route": [f"r{each}" for each in route], "y": rng.normal(size=len(hour))}
    )
    assert timeline(flights).series == ()


def test_every_key_is_kept_and_no_row_is_a_copy():
    singles = pd.DataFrame(
        {"day": pd.Timestamp("2025-01-03"), "id": [f"new{each}" for each in range(900)], "y": 7.0}
    )
    table = panel(3, 40).rename(columns={"shop": "id"})[["day", "id", "y"]]
    with warnings.catch_warnings(action="error"):
        model = fitted(pd.concat([table.assign(y=table["y"].round(-2)), singles]), series="id", horizon=1)
    forecast = model.forecast().set_index("id")["prediction"]
    assert len(forecast) == 940
    np.testing.assert_allclose(forecast[singles["id"]], 7)


@pytest.mark.parametrize("typed", ["2026-01-08", "2015-01-08"])
def test_a_mistyped_year_is_named_and_changes_nothing_else(typed):
    table = panel()[["day", "shop", "y"]]
    table.loc[7, "day"] = pd.Timestamp(typed)
    with pytest.warns(UserWarning, match=f"{typed} in row 8"):
        model = fitted(table, "Theta")
    pd.testing.assert_frame_equal(model.forecast(), fitted(table.drop(index=7), "Theta").forecast())


def test_a_full_period_after_a_long_pause_is_kept():
    table = panel()[["day", "shop", "y"]]
    table.loc[table["day"] == table["day"].max(), "day"] = pd.Timestamp("2026-01-08")
    assert fitted(table).forecast()["day"].min() == pd.Timestamp("2026-01-09")


@pytest.mark.parametrize("start", ["2022-07-01", "2022-01-01"])
def test_growth_within_a_year_goes_on_in_january(start):
    days = pd.date_range(start, "2023-01-30")
    table = pd.DataFrame({"day": days, "y": np.arange(len(days)) / 6})
    model = fitted(table[:-30], "GLM(alpha=0.1)", horizon=30)
    assert np.abs(model.predict(table[-30:]) - table["y"][-30:]).max() < 2


def test_a_fold_does_not_use_a_cycle_that_only_the_whole_table_covers():
    days = pd.date_range("2022-01-01", "2023-06-30")
    table = pd.DataFrame({"day": days, "y": np.arange(len(days)) / 6})
    january = np.arange(365), np.arange(365, 396)
    search = AutoMLRegressor(template="GLM(alpha=0.1)", time_column="day", horizon=30, cv=[january], n_jobs=1)
    model = search.fit(table, target="y")
    assert "month" in model._model.schema.fields[0].parts
    assert np.abs(model.oof_predictions_ - table["y"])[365:396].max() < 2


@pytest.mark.parametrize(("frequency", "ends"), [("D", "ME"), ("D", "QE"), ("B", "BME")])
def test_a_peak_on_the_last_day_is_found(frequency, ends):
    days = pd.date_range("2019-01-01", "2023-06-30", freq=frequency)
    table = pd.DataFrame({"day": days, "y": 50.0 * days.isin(pd.date_range("2019", "2024", freq=ends))})
    past, future = table[days < "2023"], table[days >= "2023"]
    model = fitted(past, "DecisionTree(min_leaf=2)", horizon=180)
    np.testing.assert_allclose(model.predict(future), future["y"], atol=5)


def snapshots(trend):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"cutoff": pd.date_range("2017-03-26", periods=8, freq="28D").repeat(500)})
    table["trips"] = rng.normal(size=len(table))
    odds = np.exp(table["trips"] - 1 + trend * np.arange(8).repeat(500))
    return table.assign(churn=rng.random(len(table)) < odds / (1 + odds))


@pytest.mark.parametrize(("trend", "date_counts"), [(0, False), (0.3, True)])
def test_the_date_counts_only_if_it_pays_on_later_periods(trend, date_counts):
    table = snapshots(trend)
    search = AutoMLClassifier(max_trials=2, nodes=["GLM"], time_column="cutoff", cv=2, n_jobs=1, random_state=0)
    model = search.fit(table, target="churn")
    early, late = (
        model.predict_proba(table.assign(cutoff=each))[:, 1] for each in table["cutoff"].iloc[[0, -1]]
    )
    assert (early != late).any() == date_counts


@pytest.mark.parametrize(("values", "classes"), [([0, 1, 2, 3], 0), ([0, 1], 2)])
def test_whole_numbers_are_counts_in_a_forecast(values, classes):
    assert target_for(None, is_forecast=True)(pd.Series(values * 20, name="sold")).classes == classes


def test_a_smooth_trend_and_one_known_series_raise_no_alarm():
    table = panel(100, 8)[["day", "shop", "y"]].assign(size=lambda rows: rows["shop"].str[1:].astype(int) * 1.5)
    table["y"] = (table["day"] - table["day"].min()).dt.days + table["y"] / 1e4
    with warnings.catch_warnings(action="error"):
        model = AutoMLRegressor(template="Theta", time_column="day", n_jobs=1).fit(table, target="y")
        model.predict(table[table["shop"] == "s0"])


def test_a_group_cannot_name_a_series():
    with pytest.raises(InputError, match="cannot both name a series and be the groups"):
        TemplateRegressor("Naive", time_column="day", series="shop").fit(panel(), target="y", groups="shop")


def test_a_date_of_no_use_is_hidden_beside_a_few_strong_inputs():
    hidden = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(600, 2)), columns=["a", "b"]).assign(day=np.arange(600) // 8)
        table["y"] = table["a"] + table["b"] + rng.normal(0, 0.3, 600)
        given = FitInputs(table, target="y", time_column="day", target_for=target_for("regression"))
        _, prepared, _ = checked_rows(given, 1.0)
        hidden.append(with_idle_dates(prepared.schema, prepared.data, "day", 1.0).fields[-1].idle_parts)
    assert hidden == [("time",)] * 6
