"""One row takes a short path, which has to end where the long one does."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from generated import customers
from hypothesis import given, settings
from hypothesis import strategies as st

from automl import TemplateRegressor

pytestmark = pytest.mark.filterwarnings("ignore::automl.AutoMLWarning")
X, Y = customers()
X = X.assign(
    joined=X["joined"] + pd.to_timedelta(X.index * 77, "min"),
    code=(X.index % 5).astype(str),
    note=[f"order {each} was {'late' if each % 2 else 'on time'} again" for each in X.index],
)
GAPS = [None, np.nan]
CELLS = {
    "age": st.sampled_from([*GAPS, 30, 30.5, np.float32(0.1), np.int64(3), True, "41", np.inf, 10**40]),
    "balance": st.floats(-1e3, 1e3),
    "region": st.sampled_from([*GAPS, "EU", " eu ", "NA", "null", "", "Mars", 3]),
    "member": st.sampled_from([*GAPS, True, np.False_, "true", 0]),
    "joined": st.one_of(
        st.sampled_from(
            [*GAPS, pd.NaT, "2021-02-03", "2021-02-03 04:05", "2021-02-03T04:05:06.5", "3 Feb 2021"]
        ),
        st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1)).map(
            lambda each: pd.Timestamp(each).floor("s")
        ),
    ),
    "code": st.sampled_from([*GAPS, 1, 1.0, "1", "01", 9]),
    "note": st.sampled_from([*GAPS, "", "NA", "order 3 was late again", " Late! "]),
}


@pytest.fixture(scope="module")
def model():
    return TemplateRegressor("GLM", column_types={"code": "category"}).fit(X, Y["spend"] + X.index % 2)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.fixed_dictionaries(CELLS))
def test_a_dict_and_a_frame_of_one_row_give_what_a_batch_gives(model, row):
    expected = model.predict(pd.DataFrame([row, row]))[:1]
    np.testing.assert_allclose(model.predict(row), expected, rtol=1e-9)
    np.testing.assert_allclose(model.predict(pd.DataFrame([row])), expected, rtol=1e-9)


def test_a_usual_row_builds_no_frame(model, monkeypatch):
    row, expected = X.iloc[3].to_dict(), model.predict(X[:5])[3]
    monkeypatch.setattr(pd.DataFrame, "__init__", None)
    assert model.predict(row) == pytest.approx([expected])


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y %H:%M", "%d %b %Y"])
def test_a_date_in_the_training_tables_spelling_builds_no_frame(spelling, monkeypatch):
    spelled = X[["joined"]].assign(joined=X["joined"].dt.strftime(spelling))
    model = TemplateRegressor("GLM").fit(spelled, X["joined"].dt.month + 0.1 * X["joined"].dt.day)
    rows, expected = spelled[:40].to_dict("records"), model.predict(spelled[:40])
    monkeypatch.setattr(pd.DataFrame, "__init__", None)
    np.testing.assert_array_equal([model.predict(row)[0] for row in rows], expected)


def test_one_date_is_read_in_the_order_that_the_user_gives():
    spelled = X[["joined"]].assign(joined=X["joined"].dt.strftime("%d/%m/%Y"))
    model = TemplateRegressor("GLM").fit(spelled, X["joined"].dt.month + 0.5)
    expected = model.predict({"joined": "2021-02-11"})
    model.set_params(column_types={"Joined": "date-mdy"})
    np.testing.assert_array_equal(model.predict({"joined": "02/11/2021"}), expected)


def test_a_dict_is_matched_and_refused_as_a_table_is(model):
    row = X.iloc[0].to_dict()
    assert model.predict({name.upper(): cell for name, cell in row.items()}) == pytest.approx(
        model.predict(row)
    )
    assert model.reasons(row).shape == (1, 9)
    with pytest.raises(ValueError, match="lacks 'age'"):
        model.predict({name: cell for name, cell in row.items() if name != "age"})
    with pytest.raises(ValueError, match="'age'"):
        model.predict(row | {"age": "old"})
