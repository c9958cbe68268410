"""Panels that are searched on a sample of their series, and then given the history of all."""

import numpy as np
import pandas as pd
import pytest

from automl import AutoMLRegressor, TemplateRegressor, load
from automl.chunks import panel
from automl.errors import InputError
from automl.fitting import large_panels
from automl.settings import Settings
from automl.tables.known_series import joined_series
from game import FitContext, parse
from game.dataset import Column, Dataset
from game.fitted.merging import Holders, merged
from game.history.calendar import Calendar
from game.templates.concrete import concrete

pytestmark = pytest.mark.filterwarnings("ignore:This table is unlike", "ignore:.* holds each series")
RNG = np.random.default_rng(0)
STORES, ITEMS, DAYS = np.mgrid[:4, :15, :77].reshape(3, -1)
LEVELS = np.exp(RNG.uniform(1, 7, 60))[15 * STORES + ITEMS]
SALES = pd.DataFrame(
    {
        "store": np.char.add("s", STORES.astype(str)),
        "item": 1000 * ITEMS**2,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(DAYS, "D"),
        "area": 1.5 * STORES,
        "y": LEVELS * (1 + 0.3 * (DAYS % 7 == 5) + RNG.normal(0, 0.02, len(DAYS))),
    }
)
PAST, FUTURE = SALES[DAYS < 70], SALES[DAYS >= 70]
OPTIONS = {"time_column": "day", "horizon": 7, "chunks": 5, "n_jobs": 1, "random_state": 0}


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(large_panels, "_FEWEST_ROWS", 1200)
    monkeypatch.setattr(large_panels, "_MOST_ROWS", 1200)
    monkeypatch.setattr(panel, "_BATCH_ROWS", 1)
    monkeypatch.setattr(panel, "_HEAD_ROWS", 1000)  # Its rows are all of the first store.


@pytest.mark.parametrize("text", ["Theta", "Naive(level=seasonal)", "Windows(examples=2000){GLM}"])
def test_merged_histories_predict_as_the_history_of_all_series_does(text):
    columns = (
        Column("a", names_series=True),
        Column("b", names_series=True),
        Column("t", calendar=Calendar("day", horizon=7)),
    )
    rows = Dataset(np.column_stack([STORES, ITEMS, DAYS]).astype(float), columns, SALES["y"].to_numpy())
    past = rows.take(np.flatnonzero(DAYS < 70 - ITEMS % 3))
    fitted = FitContext().fit_child(concrete(parse(text), past.shape, RNG), past)
    chunk_of_row = (past.values[:, 0] + past.values[:, 1]) % 3
    chunks = [past.take(np.flatnonzero(chunk_of_row == chunk)) for chunk in range(3)]
    holders = Holders(fitted)
    again = holders.replaced_by([merged([part.with_history(own) for own in chunks]) for part in holders.parts])
    future = rows.values[DAYS >= 70]
    np.testing.assert_allclose(again.predict(future), fitted.predict(future), rtol=1e-6)


@pytest.mark.parametrize("source", ["frame", "file"])
def test_every_series_is_forecast_as_without_chunks(source, tmp_path):
    table = pd.concat([PAST, PAST.tail(1).assign(store="new", y=5.0)])
    table.to_csv(tmp_path / "past.csv", index=False)
    whole = TemplateRegressor("Smoothing", **OPTIONS | {"chunks": None}).fit(table, target="y")
    given = table if source == "frame" else tmp_path / "past.csv"
    model = TemplateRegressor("Smoothing", **OPTIONS).fit(given, target="y")
    assert len(model._model.training_rows.data) < len(table) / 2
    found, expected = (each.forecast().sort_values(["store", "item", "day"]) for each in (model, whole))
    assert found[["store", "item"]].to_numpy().tolist() == expected[["store", "item"]].to_numpy().tolist()
    np.testing.assert_allclose(found["prediction"], expected["prediction"], rtol=1e-6)


def test_a_search_gives_all_series_their_own_intervals_and_can_be_refitted(tmp_path):
    nodes = ["Theta", "Naive", "Windows", "GLM"]
    search = AutoMLRegressor(
        max_trials=3, cv=2, metric="mase", nodes=nodes, run_dir=tmp_path / "run", **OPTIONS
    )
    search.fit(PAST, target="y").save(tmp_path / "m")
    for model in (load(tmp_path / "m"), search.refit(PAST), search.fit(PAST, target="y")):
        low, high = model.predict_interval(FUTURE).T
        assert np.abs(model.predict(FUTURE) / FUTURE["y"] - 1).max() < 0.15
        assert ((high - low) / FUTURE["y"]).max() < 0.3
        assert FUTURE["y"].between(low, high).mean() > 0.8


def test_the_estimate_allows_for_large_series_that_the_sample_lacks():
    search = AutoMLRegressor(template="Smoothing", cv=2, **OPTIONS)
    sample = search.fit(PAST, target="y")._model.training_rows.data.target
    is_sampled = SALES["y"].isin(sample).groupby([STORES, ITEMS]).transform("any")
    table = SALES.assign(y=SALES["y"] * np.where(is_sampled, 1, 30))
    model = search.fit(table[DAYS < 70], target="y")
    loss = np.sqrt(np.mean((model.predict(FUTURE) - table["y"][DAYS >= 70]) ** 2))
    assert model.estimated_loss_ == pytest.approx(loss, rel=0.4)


def test_a_robust_forecaster_serves_all_series_and_may_be_searched():
    model = TemplateRegressor("Robust{Windows(examples=1000){GLM}}", **OPTIONS).fit(PAST, target="y")
    assert np.abs(model.predict(FUTURE) / FUTURE["y"] - 1).max() < 0.15
    assert "-Robust" not in large_panels.for_a_sample_of_series(Settings()).nodes


@pytest.mark.parametrize("template", ["GBM", "Robust{GBM}"])
def test_a_learner_that_needs_the_keys_is_refused(template):
    with pytest.raises(InputError, match="a forecaster such as"):
        TemplateRegressor(template, **OPTIONS).fit(PAST, target="y")


def test_chunks_with_long_and_short_histories_agree_on_the_open_hours():
    hours = pd.date_range("2024-01-01", periods=24 * 28, freq="h")
    hours = hours[hours.hour >= 8]
    lengths = [len(hours), *[5 * 16] * 11]
    table = pd.concat(
        pd.DataFrame({"shop": f"s{shop}", "hour": hours[-length:], "y": shop + np.arange(length) % 16.0})
        for shop, length in enumerate(lengths)
    )
    options = {"time_column": "hour", "series": "shop", "horizon": 1}
    whole, short = (
        AutoMLRegressor(template="Theta", n_jobs=1, **options).fit(rows, target="y")._model.schema
        for rows in (table, table[table["shop"] != "s0"])
    )
    joined = joined_series([whole.timeline.known, short.timeline.known], whole)
    np.testing.assert_array_equal(joined.is_open, whole.timeline.known.is_open)
