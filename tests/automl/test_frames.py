"""Frames as people build them."""

import random
import re
import warnings
from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from generated import customers
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import sparse

from automl import AutoMLClassifier, AutoMLRegressor, TemplateClassifier, TemplateRegressor, load
from game.errors import InputError

X, Y = customers()
CONTAINERS = {
    "polars": polars.from_pandas,
    "arrow": pyarrow.table,
    "nullable": pd.DataFrame.convert_dtypes,
    "arrow dtypes": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "records": lambda frame: frame.to_dict("records"),
    "dict": lambda frame: frame.to_dict("list"),
    "lists": lambda frame: frame.to_numpy().tolist(),
    "zoned": lambda frame: frame.assign(
        joined=frame["joined"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    ),
    "periods": lambda frame: frame.assign(joined=frame["joined"].dt.to_period("D")),
    "sparse": lambda frame: frame.astype({"age": "Sparse[float]"}),
    "repeated index": lambda frame: frame.set_axis([7] * len(frame)),
    "two levels of names": lambda frame: pd.concat({"a": frame}, axis=1),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_model(name):
    table = CONTAINERS[name](X)
    expected = TemplateRegressor("GLM").fit(X, Y["spend"]).predict(X)
    np.testing.assert_allclose(
        TemplateRegressor("GLM").fit(table, Y["spend"]).predict(table), expected, atol=1e-6
    )


def test_a_sparse_matrix_past_the_limit_is_refused():
    with pytest.raises(InputError, match="limit is 250,000,000"):
        TemplateRegressor().fit(sparse.eye(50_000), np.arange(50_000))


def test_free_text_is_learned_from_by_words_and_pairs(tmp_path):
    rng = np.random.default_rng(0)
    verdicts = rng.choice(["good", "not good", "bad", "not bad"], 600)
    texts = [f"{' '.join(rng.choice(list('abcdefghij'), 5))} {verdict} thing" for verdict in verdicts]
    frame, liked = pd.DataFrame({"review": texts}), np.isin(verdicts, ["good", "not bad"])
    TemplateClassifier("GLM").fit(frame[:400], liked[:400]).save(tmp_path / "m")
    assert load(tmp_path / "m").score(frame[400:].map(str.upper), liked[400:]) == 1


def test_many_levels_get_effects_and_mean_targets():
    rng = np.random.default_rng(0)
    shops, effects = rng.integers(400, size=6000), rng.normal(size=400)
    frame = pd.DataFrame({"shop": shops.astype(str), "x": rng.normal(size=6000)}).astype({"shop": "category"})
    model = AutoMLRegressor(max_trials=7, cv=2, n_jobs=1).fit(frame[:5000], effects[shops[:5000]])
    assert {re.split("[({]", each)[0] for each in model.leaderboard()["template"]} >= {
        "TargetEncode",
        "Effects",
    }
    assert model.score(frame[5000:], effects[shops[5000:]]) > 0.85


def test_the_callers_data_and_global_state_stay():
    frame = X.assign(price=X["balance"].map("${:,.2f}".format))
    weights = np.linspace(1, 2, len(X))

    def state():
        return random.getstate(), np.random.get_state()[1].tolist(), np.geterr(), list(warnings.filters)  # noqa: NPY002

    AutoMLClassifier(max_trials=1).fit(X, Y["churn"])  # Imports add filters of warnings.
    before, copies = state(), (frame.copy(), weights.copy())
    AutoMLClassifier(max_trials=14, knowledge=None, nodes=["GLM", "Bagging"], cv=2).fit(
        frame, Y["churn"], weights
    ).predict(frame)
    assert state() == before and frame.equals(copies[0]) and np.array_equal(weights, copies[1])


ANY = st.one_of(
    st.text(max_size=6), st.integers(), st.floats(), st.binary(max_size=3), st.lists(st.integers(), max_size=2)
)
NEAR_NUMBERS = st.text("0123456789.,-/$% e:", max_size=10)
CELLS = [
    *[(st.floats(width=32), dtype) for dtype in ("float32", "Float64", "Sparse[float]", "double[pyarrow]")],
    *[(st.integers(0, 2**64 - 1), "UInt64"), (st.integers(-99, 99), "Int8"), (st.floats(), "float64")],
    *[(st.booleans(), dtype) for dtype in ("boolean", "category", object)],
    *[
        (cells, dtype)
        for cells in (st.text(max_size=5), NEAR_NUMBERS)
        for dtype in ("string", "category", object)
    ],
    *[(st.dates(date(1700, 1, 1), date(2200, 1, 1)), dtype) for dtype in ("datetime64[ns, UTC]", "period[M]")],
    *[(st.datetimes(), "datetime64[us]"), (st.dates(), object), (st.dates(), "date32[pyarrow]")],
    *[(st.integers(-(10**12), 10**12), "timedelta64[ns]"), (st.sampled_from([time(1), time(2)]), object)],
    *[
        (st.decimals(allow_nan=False), object),
        (st.just(Decimal(1)), object),
        (st.just(pd.Interval(0, 1)), "interval"),
    ],
    *[(st.complex_numbers(), object), (ANY, object)],
]


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 12))

    def column():
        cells, dtype = draw(st.sampled_from(CELLS))
        return pd.Series(draw(st.lists(st.none() | cells, min_size=rows, max_size=rows)), dtype=dtype)

    names = draw(st.lists(st.text(max_size=3) | st.integers(), min_size=1, max_size=3, unique=True))
    return pd.DataFrame({name: column() for name in names}), column() if draw(st.booleans()) else np.arange(
        rows
    ) % 2


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=40, phases=[Phase.generate])
@given(tables(), st.sampled_from([AutoMLClassifier, AutoMLRegressor]))
def test_any_frame_gives_a_model_or_a_clear_error(tmp_path_factory, table, kind):
    frame, answers = table
    try:
        model = kind(max_trials=2, nodes=["GLM", "GBM"], cv=2, n_jobs=1, random_state=0).fit(frame, answers)
    except InputError:
        return
    model.save(path := tmp_path_factory.getbasetemp() / "any.automl")
    outputs = model._outputs(frame, model._reading)
    assert np.isfinite(outputs).all()
    np.testing.assert_array_equal(load(path)._outputs(frame, model._reading), outputs)
