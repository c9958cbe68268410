"""How a fit finds crossed keys, and what becomes of a model of them."""

import warnings
from dataclasses import replace
from functools import cache, partial

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from generated import numeric

from automl import AutoMLRegressor, AutoMLWarning, DriftWarning
from automl.validation.crossed_keys import shape_with_keys
from benchmarks.databases import engine_for
from game.dataset import Column, Dataset

RNG = np.random.default_rng(0)
ROWS = 12_000
USERS, ITEMS = RNG.integers(200, size=ROWS), RNG.integers(160, size=ROWS)
PRODUCTS = (RNG.normal(size=(200, 2))[USERS] * RNG.normal(size=(160, 2))[ITEMS]).sum(axis=1)
NOISE = RNG.normal(0, 0.5, ROWS)
FRAME = pd.DataFrame({"user_id": USERS, "item": np.char.add("i", ITEMS.astype(str))})
NEW = pd.DataFrame({"user_id": [3, 4, 300, np.nan, 5, 6], "item": ["i1", "i2", "i1", "i1", "new", None]})


def categories(*keys):
    columns = tuple(Column(f"key {place}", own.max() + 2) for place, own in enumerate(keys))
    return Dataset(np.column_stack(keys).astype(float), columns, NOISE)


def whole_numbers(target, names="ab"):
    return replace(numeric(np.c_[USERS, ITEMS].astype(float), target), columns=tuple(map(Column, names)))


def codes_from(draw):
    """Return two unnamed columns of whole numbers, each of whose values has an effect of its own."""
    keys = draw(size=(ROWS, 2)).astype(int)
    return numeric(keys.astype(float), NOISE + NOISE[keys].sum(axis=1))


@pytest.mark.parametrize(
    ("data", "is_crossed"),
    [
        pytest.param(categories(USERS, ITEMS), True, id="categories"),
        pytest.param(whole_numbers(NOISE, ["userId", "movie_id"]), True, id="named numbers"),
        pytest.param(whole_numbers(NOISE + NOISE[USERS] + NOISE[ITEMS]), True, id="numbers that act as codes"),
        pytest.param(whole_numbers(NOISE + USERS / 100 + ITEMS / 100), False, id="quantities"),
        pytest.param(codes_from(partial(RNG.exponential, 80)), True, id="numbered by popularity"),
        pytest.param(codes_from(partial(RNG.normal, 500, 60)), False, id="measurements"),
        pytest.param(categories(USERS, USERS // 3), False, id="nested"),
        pytest.param(categories(USERS, ITEMS % 10), False, id="one small key"),
        pytest.param(categories(np.arange(ROWS) // 2, ITEMS), False, id="too few rows a level"),
    ],
)
def test_crossed_keys_are_told_from_other_columns(data, is_crossed):
    assert shape_with_keys(data).has_crossed_keys == is_crossed


def test_a_sample_needs_fewer_rows_of_each_level():
    assert shape_with_keys(categories(np.arange(ROWS) // 3, ITEMS), table_rows=10 * ROWS).has_crossed_keys


@cache
def searched():
    estimator = AutoMLRegressor(max_trials=2, cv=2, n_jobs=1, search="portfolio", random_state=0)
    return estimator.fit(FRAME, PRODUCTS + NOISE)


def test_a_search_tries_factors_first_though_a_subsample_cannot_show_their_worth():
    assert searched().estimated_loss_ < 0.5 * np.std(PRODUCTS)


def test_a_table_of_two_keys_alone_gets_no_warning():
    with warnings.catch_warnings(action="error", category=AutoMLWarning):
        AutoMLRegressor(max_trials=1, cv=2, n_jobs=1, random_state=0).fit(FRAME, PRODUCTS + NOISE)


def test_scoring_the_items_of_one_user_is_no_drift():
    with warnings.catch_warnings(action="error", category=DriftWarning):
        searched().predict(pd.DataFrame({"user_id": 7, "item": FRAME["item"].unique()[:100]}))


def test_items_that_are_all_new_are_drift():
    with pytest.warns(DriftWarning, match="'item'"):
        searched().predict(pd.DataFrame({"user_id": 7, "item": [f"new {number}" for number in range(100)]}))


@pytest.mark.filterwarnings("ignore::automl.DriftWarning")
def test_a_number_far_beyond_the_known_keys_is_a_new_key():
    predictions = searched().predict(pd.DataFrame({"user_id": [210, 10**7], "item": "i1"}))
    assert predictions[0] == pytest.approx(predictions[1], abs=0.02)


def test_onnx_gives_the_same_predictions(tmp_path):
    searched().export_onnx(tmp_path / "m.onnx")
    inputs = {"user_id": NEW[["user_id"]].to_numpy(), "item": NEW[["item"]].fillna("").to_numpy(object)}
    [found] = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["prediction"], inputs)
    np.testing.assert_allclose(found, searched().predict(NEW), atol=1e-5)


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_sql_gives_the_same_predictions(dialect):
    with engine_for(dialect) as engine:
        engine.store("scored", NEW)
        found = engine.result(searched().to_sql("scored", dialect))["prediction"]
    np.testing.assert_allclose(found, searched().predict(NEW), atol=1e-5)
