"""Forecasters as SQL, on real DuckDB, SQLite and PostgreSQL."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from automl import TemplateRegressor

pytestmark = pytest.mark.filterwarnings("ignore::automl.notes.AutoMLWarning")
CASES = {
    "D": "Windows(examples=500, by_step=true){GLM}",
    "W-SUN": "Windows(examples=500, log=true, scale=size){GBM(rounds=8)}",
    "SME": "Ratios(examples=500){GLM(family=poisson)}",
    "ME": "Smoothing",
}


@cache
def forecaster(frequency):
    """Return a model of six series, and rows from their past to beyond two horizons, some of them odd."""
    rng = np.random.default_rng(0)
    step, store, item = np.mgrid[:100, :3, :2].reshape(3, -1)
    table = pd.DataFrame(
        {
            "day": pd.date_range("2015-01-01", periods=100, freq=frequency)[step],
            "store": np.array(["a", "it's", "c"])[store],
            "item": item,
            "price": rng.uniform(1, 2, len(step)),
        }
    )
    sold = 10.0**store * (5 + item + step % 7 / 2 + step / 20) / table["price"]
    is_past = (step < 80) & ((store > 0) | (step < 77))
    model = TemplateRegressor(CASES[frequency], time_column="day", horizon="6 periods", random_state=0)
    model.fit(table[is_past], sold[is_past])
    rows = table[(step >= 78) | (step == 20)][::5].reset_index(drop=True)
    rows.loc[3, "store"], rows.loc[5, "item"], rows.loc[7, "price"], rows.loc[9, "day"] = "new", 7, None, None
    return model, rows


@pytest.mark.parametrize("frequency", CASES)
def test_a_query_forecasts_as_the_model_does(engine, frequency):
    model, rows = forecaster(frequency)
    engine.store("rows", rows)
    found = engine.result(model.to_sql(dialect=engine.dialect))
    np.testing.assert_allclose(found["prediction"], model.predict(rows), rtol=1e-5)
