"""Aggregates of related tables as SQL, against NumPy, on real DuckDB, SQLite and PostgreSQL."""

from dataclasses import replace
from functools import cache

import generated_shop
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from automl import AutoMLWarning, Database, TemplateClassifier
from automl.cli.main import app
from automl.export.sql.dialects import dialect_named
from automl.export.sql.related import history
from automl.export.sql.related.features import FeatureQuery
from automl.related.aggregating import aggregate_values
from automl.related.implied import with_implied_table
from game.errors import InputError
from game.related.schema import EXAMPLES, Schema, TableSchema
from tests.game.test_related_evaluation import FEATURES, SCHEMA, computed, listed, shop


def store(engine, frames, schema=SCHEMA):
    for name, frame in frames.items():
        dates = [column for column in frame if schema[name].columns[column] == "date"]
        engine.store(
            name or "asked", frame.assign(**{each: pd.to_datetime(frame[each], unit="D") for each in dates})
        )


def in_sql(engine, texts, schema=SCHEMA):
    query = FeatureQuery(dialect_named(engine.dialect), schema, texts, "asked").alone()
    return [column for _, column in engine.result(query).iloc[:, -len(texts) :].items()]


def assert_same(found, expected, text):
    if not isinstance(expected, list) and expected.dtype.kind == "f":
        np.testing.assert_allclose(found.to_numpy(float), expected, rtol=1e-9, atol=1e-9, err_msg=text)
    else:
        assert listed(found) == [None if each is None else str(each) for each in listed(expected)], text


def assert_as_numpy(engine, texts, frames, schema=SCHEMA):
    texts = list(dict.fromkeys(texts))
    for text, found, expected in zip(
        texts, in_sql(engine, texts, schema), computed(texts, frames, schema), strict=True
    ):
        assert_same(found, expected, text)


def test_the_expressions_of_the_naive_loop(engine):
    frames = shop(0)
    frames[EXAMPLES].loc[3, "customer"] = None
    frames[EXAMPLES] = pd.concat([frames[EXAMPLES], frames[EXAMPLES][:2]], ignore_index=True)
    store(engine, frames)
    assert_as_numpy(engine, FEATURES, frames)


PATHS = {
    "orders": (
        [
            "amount",
            "(shipped - placed)",
            "age(due)",
            "log(amount - 8)",
            "sum(lines[all].units)",
            "hour(placed)",
        ],
        ["channel == 'web'", "amount > 9", "shipped is null", "weekday(due) < 3 or channel != 'shop'"],
    ),
    "customers.lines": (
        ["units", "products.price", "(units / orders.amount)", "mod(month(orders.shipped), 2)"],
        ["product == example.product", "units > 0.5", "orders.channel in ('web', 'phone')"],
    ),
    "products.lines": (
        ["units", "min(units, orders.amount / 20)", "count(orders.customers.calls[9D, by caller])"],
        ["orders.customers.country == example.customers.country", "not units > 0.3"],
    ),
    "customers.referrer.orders": (["amount", "sqrt(amount - 9)"], ["amount > example.products.price * 15"]),
    "calls": (["minutes", "age(day)", "day(day)"], ["topic != 'bill'", "callee.country == 'UK'"]),
}
FUNCTIONS = ("count", "sum", "mean", "min", "max", "std", "first", "last", "distinct", "trend", "recency")


@st.composite
def aggregates(draw):
    path = draw(st.sampled_from(sorted(PATHS)))
    values, conditions = PATHS[path]
    function = draw(st.sampled_from(FUNCTIONS))
    spans = ["all", "10D", "36h", "20D, skip 4D", "last 1", "last 3", "25D, last 2"]
    spans += ["decay 5D", "12D, decay 6h", "last 2, decay 1h"] * (function in ("count", "sum", "mean"))
    selectors = [
        draw(st.sampled_from(spans)),
        *draw(st.lists(st.sampled_from(conditions), max_size=2, unique=True)),
    ]
    rows = f"{path}[{', '.join(selectors + ['by caller'] * (path == 'calls'))}]"
    if function == "recency":
        return f"recency({rows})"
    if draw(st.integers(0, 5)) == 3:
        return f"{function}(pauses({rows}))"
    return f"{function}({rows}.{draw(st.sampled_from(values))})"


@settings(max_examples=8, phases=["generate"])
@given(st.integers(1, 100), st.lists(aggregates(), min_size=15, max_size=15))
def test_drawn_aggregates(engine, seed, texts):
    frames = shop(seed)
    store(engine, frames)
    assert_as_numpy(engine, texts, frames)


def test_weights_that_underflow(engine):
    frames = shop(1)
    store(engine, frames)
    decayed = "count(orders[decay 1h])"
    texts = [f"square({decayed})", f"{decayed} * {decayed}", "mean(orders[decay 1h].amount)", f"{decayed} + 1"]
    assert_as_numpy(engine, texts, frames)


def test_without_cut_offs(engine):
    examples = replace(SCHEMA.examples, time=None, columns={"customer": "category", "product": "category"})
    schema, frames = replace(SCHEMA, examples=examples), shop(2)
    frames[EXAMPLES] = frames[EXAMPLES].drop(columns="cutoff")
    store(engine, frames, schema)
    texts = [
        "count(customers.lines[all])",
        "last(orders[all].shipped)",
        "mean(orders[last 2].amount)",
        "country",
    ]
    assert_as_numpy(engine, texts, frames, schema)


MOMENTS = pd.date_range("2023-10-28 22:00", periods=16, freq="30min", tz="UTC")
"""The clocks of Europe go back in the midst of these."""


@pytest.mark.parametrize(
    "times",
    [
        MOMENTS.tz_convert("Europe/Prague"),
        MOMENTS.strftime("%Y-%m-%dT%H:%M:%S.250+02:00"),
        MOMENTS.as_unit("ms").asi8,
        20231020 + np.arange(16) // 2,
        45227.9 + np.arange(16) / 48,
    ],
    ids=["zone", "offset", "unix", "compact", "serial"],
)
def test_raw_columns_are_read_as_the_database_reads_them(engine, times):
    tables = {
        "it's": pd.DataFrame({"id": [1, 2], "area": ["NA", "EU"]}),
        'the "log"': pd.DataFrame(
            {
                "id": np.resize([1.0, 2.0, np.nan], 16),
                "at": times,
                "kind": np.resize([" o'k\\ ", "NA", "m²", "n/a", "other"], 16),
                "paid": np.resize([True, False, False, True], 16),
            }
        ),
    }
    links = {'the "log".id': "it's"}
    database = Database(tables, keys={"it's": "id", 'the "log"': None}, times={'the "log"': "at"}, links=links)
    examples = TableSchema({"id": "category", "cutoff": "date"}, time="cutoff", links={"id": "it's"})
    schema = Schema(database.structure, examples)
    cutoffs = pd.date_range("2023-10-29", periods=6, freq="45min")
    asked = pd.DataFrame({"id": np.resize(["1", "2"], 12), "cutoff": cutoffs.repeat(2)})
    log = '`the "log"`'
    texts = [f"count({log}[all, kind == {text}])" for text in ("'m2'", r"'o\'k\\'")]
    texts += [f"recency({log}[all])", f"distinct({log}[all].kind)", f"sum({log}[all].paid)", "area"]
    for name, frame in (tables | {"asked": asked}).items():
        engine.store(name, frame)
    if engine.dialect == "sqlite" and getattr(times, "tz", None):
        with pytest.raises(InputError, match="Europe/Prague, which SQLite does not know"):
            in_sql(engine, texts, schema)
        return
    expected = aggregate_values(database, schema, texts, asked)
    for text, found in zip(texts, in_sql(engine, texts, schema), strict=True):
        assert_same(found, expected[text], text)


@pytest.mark.parametrize(
    ("times", "declared"),
    [
        ([2022, 2023], {"column_types": {"orders.at": "year"}}),
        (pd.to_datetime(["2022-12-31", "2023-12-31"], utc=True), {"zone": "+01:00"}),
    ],
    ids=["years", "midnights of another zone"],
)
def test_whole_days_in_other_forms_count_from_their_end(engine, times, declared):
    orders = pd.DataFrame({"customer_id": 1, "at": times})
    database = Database({"orders": orders}, times={"orders": "at"}, verbose=False, **declared)
    examples = TableSchema(
        {"customer_id": "category", "cutoff": "date"}, None, "cutoff", {"customer_id": "customer_id"}
    )
    schema = Schema(with_implied_table(database.structure, "customer_id"), examples)
    engine.store("orders", orders)
    engine.store(
        "asked",
        pd.DataFrame({"customer_id": 1, "cutoff": pd.to_datetime(["2023-12-31 18:00", "2024-01-01 00:00"])}),
    )
    [found] = in_sql(engine, ["count(orders[all])"], schema)
    assert list(found) == [1, 2]


@pytest.mark.parametrize(
    ("channels", "count"),
    [(["Web", "Web", "shop"], 2), (["web", "WEB", "shop"], 1), (["Web", "WEB", "shop"], 0)],
)
def test_a_filter_finds_its_text_if_the_column_has_it_in_one_other_letter_case(engine, channels, count):
    tables = {
        "customers": pd.DataFrame({"customer_id": [1]}),
        "orders": pd.DataFrame({"customer_id": 1, "channel": channels}),
    }
    database = Database(tables, verbose=False)
    examples = TableSchema({"customer_id": "category"}, links={"customer_id": "customers"})
    schema, texts = Schema(database.structure, examples), ["count(orders[all, channel == 'web'])"]
    for name, frame in (tables | {"asked": tables["customers"]}).items():
        engine.store(name, frame)
    assert aggregate_values(database, schema, texts, tables["customers"]).iloc[0, 0] == count
    assert in_sql(engine, texts, schema)[0].tolist() == [count]


TABLES = generated_shop.shop()
X, Y = generated_shop.churn(TABLES)
LONG = "mean(orders[84D, amount > 1.123456 and amount < 100000.123456 and amount != 77].{})"


@cache
def fitted():
    features = (
        f"count(orders[84D]), recency(orders[all]), {LONG.format('amount')}, {LONG.format('log(amount)')}"
    )
    return TemplateClassifier(f"Features({features}){{GLM}}", n_jobs=1).fit(X, Y, related=Database(TABLES))


@pytest.fixture
def rows(engine):
    for name, frame in TABLES.items():
        engine.store(name, frame)
    rows = X.sample(80, replace=True, random_state=0).assign(note="kept")
    engine.store("asked", rows)
    return rows


def test_a_whole_model_over_the_raw_tables(engine, rows):
    found = engine.result(fitted().to_sql("asked", engine.dialect, features=False))
    assert list(found) == [*rows, "prediction", *(f"p_{label}" for label in fitted().classes_)]
    np.testing.assert_allclose(found.iloc[:, -2:], fitted().predict_proba(rows, related=TABLES), rtol=1e-6)


def test_a_model_that_was_not_fitted_for_sql_gives_its_aggregates(engine, rows):
    with pytest.warns(AutoMLWarning, match="gives the model's aggregates"):
        found = engine.result(fitted().to_sql("asked", engine.dialect))
    assert found.columns.nunique() == rows.shape[1] + 4
    assert found["count(orders[84D])"].sum() > 0


@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
def test_postgres_sees_no_cost_that_would_start_its_compiler(engine, rows):
    query = fitted().to_sql("asked", "postgres", features=False)
    [[plan]] = engine.connection.execute(f"EXPLAIN (FORMAT JSON) {query}").fetchone()
    assert plan["Plan"]["Total Cost"] < 1


def test_wrong_aggregates_are_not_handed_out(monkeypatch):
    monkeypatch.setattr(history, "before", lambda cutoff, seconds, is_whole: f"({cutoff} + 864000 - {seconds})")
    with pytest.raises(InputError, match="DuckDB disagrees with the model on"):
        fitted().to_sql(features=True)


def test_the_command_writes_either_query(tmp_path):
    fitted().save(tmp_path / "m.automl")
    for flag in ("features", "predictions"):
        words = ["export", f"{tmp_path}/m.automl", "--sql", f"{tmp_path}/{flag}.sql", f"--{flag}"]
        assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
        assert ('"prediction"' in (tmp_path / f"{flag}.sql").read_text("utf-8")) == (flag == "predictions")
