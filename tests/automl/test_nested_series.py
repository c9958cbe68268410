"""Series that lie within groups, as items do in stores."""

import numpy as np
import pandas as pd
import pytest

from automl import AutoMLRegressor, TemplateRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.* holds each series")
STORES, ITEMS, DAYS = np.mgrid[:4, :3, :47].reshape(3, -1)
LEVELS = 100.0 * STORES + 20 * ITEMS
SALES = pd.DataFrame(
    {
        "store": np.char.add("s", STORES.astype(str)),
        "item": np.char.add("i", (3 * STORES + ITEMS).astype(str)),
        "day": DAYS,
        "y": LEVELS + np.random.default_rng(0).normal(size=len(DAYS)),
    }
)
IS_PAST = DAYS < 40
OPTIONS = {"template": "Theta", "time_column": "day", "horizon": 7}


@pytest.mark.parametrize("series", [["item"], None], ids=["named", "inferred"])
@pytest.mark.parametrize("items", [SALES["item"], 3 * STORES + ITEMS], ids=["labels", "numbers"])
def test_each_series_within_a_group_has_its_own_forecast_and_a_true_estimate(series, items):
    table = SALES.assign(item=items)
    model = AutoMLRegressor(**OPTIONS, series=series, n_jobs=1).fit(table[IS_PAST], target="y", groups="store")
    np.testing.assert_allclose(model.forecast()["prediction"], LEVELS[~IS_PAST], atol=2)
    assert model.estimated_loss_ == pytest.approx(1, rel=0.3)


@pytest.mark.filterwarnings("ignore:.*belongs to one group")
def test_another_name_for_the_group_is_not_stored_as_a_series():
    table = SALES[ITEMS == 0].rename(columns={"item": "email"})
    model = TemplateRegressor(**OPTIONS).fit(table, target="y", groups="store")
    assert "email" not in model._model.schema.places
    assert model._model.schema.timeline.known is None


def test_groups_that_tell_series_apart_are_pointed_out():
    with pytest.warns(UserWarning, match="Each group has series of its own"):
        TemplateRegressor(**OPTIONS, series="item").fit(SALES.assign(item=ITEMS), target="y", groups="store")
