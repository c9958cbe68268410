"""Whole models as SQL, on real DuckDB, SQLite and PostgreSQL."""

import datetime
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from generated import customers
from typer.testing import CliRunner

from automl import AutoMLClassifier, AutoMLRegressor, TemplateClassifier, TemplateRegressor, load
from automl.cli.main import app
from automl.ensemble import sql_budget
from automl.export.sql import arithmetic, checking, query
from automl.export.sql.categories import code_in
from automl.export.sql.cells import number_in
from automl.export.sql.dates import seconds_in
from automl.export.sql.dialects import dialect_named
from automl.export.sql.model_terms import outputs_of, traced_model
from automl.export.sql.steps import Output, Source, query_for
from automl.export.sql.terms import Writer
from automl.tables.fields import Field
from automl.tables.zones import local_times
from benchmarks.databases import engine_for
from game.errors import InputError
from game.fitted.sql_size import sql_bytes
from game.program.calendar import DATE_PARTS
from game.registry import all_nodes, unexportable_nodes

X, Y = customers(200)
X = X.assign(shop=np.char.add("s", (np.arange(200) * 7 % 23).astype(str)))
NEW = customers(60, 1)[0].assign(shop=np.char.add("S", (np.arange(60) % 30).astype(str)))
NEW.loc[::9, ["region", "balance", "shop", "joined"]] = None
NEW = pd.concat([NEW, NEW[:3]], ignore_index=True)
RELEASED = Path(__file__).with_name("released")
MEMBERS = {"leaf": "", "ensemble": "{DecisionTree(min_leaf=30), GLM}", "feature": "{GLM}", "adapter": "{GLM}"}
SMALL = {"GBM": "(rounds=10)", "NN": "(width=8)", "RandomForest": "(trees=3)", "ExtraTrees": "(trees=3)"}
FEATURES = (
    "Features(balance / age, log(balance), target(shop, region), mean(balance | shop), count(age),"
    " year(joined), mod(age, 10), rank(balance | region)){GBM(rounds=20, one_hot=2, min_leaf=3)}"
)
MIXED = f"Stacking{{{FEATURES}, NN(bins=4, scaling=quantile, width=8, waves=1), SVM(landmarks=20), GLM}}"
pytestmark = pytest.mark.filterwarnings("ignore:The data has moved", "ignore:.*holds training rows")


@cache
def mixed(target):
    kind = TemplateRegressor if target == "spend" else TemplateClassifier
    return kind(MIXED, random_state=0).fit(X, Y[target])


def unchecked(estimator, dialect):
    """The query without its own check, which the test makes on the real engine."""
    model, dialect = estimator._model, dialect_named(dialect)
    return query_for(dialect, Source.of("scored"), outputs_of(model, traced_model(model), Writer(dialect), {}))


def assert_as_predict(engine, estimator, text, rows=NEW, table="scored"):
    engine.store(table, rows)
    found = engine.result(text)
    assert list(found)[: rows.shape[1]] == list(rows)
    added = found.iloc[:, rows.shape[1] :]
    if hasattr(estimator, "classes_"):
        assert list(added) == ["prediction", *(f"p_{label}" for label in estimator.classes_)]
        assert added["prediction"].tolist() == estimator.predict(rows).tolist()
        np.testing.assert_allclose(added.iloc[:, 1:], estimator.predict_proba(rows), rtol=1e-6)
    else:
        np.testing.assert_allclose(added["prediction"], estimator.predict(rows), rtol=1e-6)
    return added


def read(engine, term_of, field, cells):
    """Return what the query makes of each cell of one column."""
    dialect = dialect_named(engine.dialect)
    engine.store("cells", pd.DataFrame({field.name: cells}))
    text = query_for(dialect, Source.of("cells"), [Output("found", term_of(Writer(dialect), field))])
    return engine.result(text)["found"].to_numpy(float)


@pytest.mark.parametrize("target", ["spend", "tier"])
def test_a_mixed_ensemble_with_features(engine, target):
    assert_as_predict(engine, mixed(target), unchecked(mixed(target), engine.dialect))


NODES = [each for each in all_nodes() if each.name not in [*unexportable_nodes("sql"), "TreeEvolution"]]


@pytest.mark.parametrize("node", NODES, ids=lambda node: node.name)
def test_every_node_has_sql(node):
    template = node.name + SMALL.get(node.name, "") + MEMBERS[node.kind]
    kind, target = (TemplateRegressor, "spend") if "regression" in node.tasks else (TemplateClassifier, "tier")
    columns = ["age", "balance", "region"]
    estimator = kind(template, random_state=0).fit(X[columns][:80], Y[target][:80])
    with engine_for("sqlite") as engine:
        assert_as_predict(engine, estimator, unchecked(estimator, "sqlite"), NEW[columns])


def test_a_second_layer_of_an_earlier_release():
    estimator = load(RELEASED / "v2-layer-classes.automl")
    assert estimator._model.corrections
    with engine_for("sqlite") as engine:
        assert_as_predict(engine, estimator, unchecked(estimator, "sqlite"))


def test_names_and_values_stay_text(engine):
    words = np.array(
        ["it's", 'a "b"', "c\\", "'); DROP TABLE x; --", "{0} %s ?", "line\nbreak", "*/"], dtype=object
    )
    names = {
        "age": 'a"; --',
        "balance": "v1",
        "region": "automl_row's {0}",
        "member": "step1",
        "shop": "Größe\\",
    }
    rows = X.assign(shop=words[np.arange(200) % 7]).rename(columns=names)
    labels = np.where((np.arange(200) % 7 < 3) ^ (Y["spend"] > 2), "it's \\", 'n"o')
    estimator = TemplateClassifier("GLM").fit(rows, labels)
    text = estimator.to_sql('"step1.it""s"', engine.dialect)
    assert_as_predict(engine, estimator, text, rows.assign(value=1, key="k"), 'step1.it"s')


def test_a_query_serves_as_a_view_and_reads_one(engine):
    estimator = TemplateRegressor("GLM").fit(X[["balance"]], Y["spend"])
    engine.store("base", NEW[["balance"]])
    engine.connection.execute("CREATE VIEW rows AS SELECT * FROM base")
    engine.connection.execute(f"CREATE VIEW scores AS {estimator.to_sql(dialect=engine.dialect)}")
    found = engine.result("SELECT prediction FROM scores WHERE balance > 0")["prediction"]
    for view in ("scores", "rows"):
        engine.connection.execute(f"DROP VIEW {view}")
    np.testing.assert_allclose(found, estimator.predict(NEW[NEW["balance"] > 0][["balance"]]))


@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
def test_postgres_sees_no_cost_that_would_start_its_compiler(engine):
    engine.store("scored", pd.concat([NEW] * 40))
    [[plan]] = engine.connection.execute(
        f"EXPLAIN (FORMAT JSON) {unchecked(mixed('tier'), 'postgres')}"
    ).fetchone()
    assert plan["Plan"]["Total Cost"] < 1000


LEVELS = (
    *("Red", "red", "dark blue", "Café", "ПЛЯЖ", "straße", "A+", "A-", "N/A", "m2", "ガス", "ABC"),
    *("7", "007", "12", "0.1", "true", "2020-01-31", "12345678901234567890"),
)
SPELLINGS = [
    *LEVELS,
    *("RED", " red\t", "Dark_Blue", "dark-blue", "dark  blue.", "'dark blue'", "dark--blue", "dark\xa0blue"),
    *("CAFÉ", "cafe", "Cafe\u0301", "пляж", "STRASSE", "a+", "A", "n/a", "NULL", "?", "", " ", None, "m²"),
    *("ｶﾞｽ", "\uff21\uff22\uff23", "ÀBC", "7.0", "07", "12.00", "012", "1.2e1", ".10", "TRUE", "1", "false"),
    *("2020-01-31 00:00:00", "12345678901234567891", "12e456", "12abc", "new"),
]


@pytest.mark.parametrize(
    ("levels", "cells"),
    [
        (LEVELS, pd.Series(SPELLINGS, dtype=object)),
        (LEVELS, pd.Series([7, 12, 1, 0, 0.1, np.nan])),
        (LEVELS, pd.Series([7, 12, 0.1], dtype=np.float32)),
        (LEVELS, pd.Series([7, 12, 5, None], dtype="Int64")),
        (LEVELS, pd.Series([True, False, None], dtype="boolean")),
        (tuple(f"k{each}" for each in range(500)), pd.Series([f"K{each}" for each in range(520)])),
    ],
    ids=["texts", "doubles", "singles", "integers", "booleans", "many"],
)
def test_levels_are_matched_as_predict_matches_them(engine, levels, cells):
    field = Field("x", "category", levels)
    np.testing.assert_array_equal(read(engine, code_in, field, cells), field.encode(cells)[0])


@pytest.mark.parametrize("engine", ["duckdb", "postgres"], indirect=True)
def test_yes_and_no_may_have_been_loaded_as_booleans(engine):
    found = read(engine, code_in, Field("x", "category", ("No", "Yes")), pd.Series([True, False, None]))
    np.testing.assert_array_equal(found, [1, 0, np.nan])


NAIVE = pd.Series(
    pd.to_datetime(["2024-03-31 00:59:59.5", "2024-03-31 01:00", "1961-07-01", None], format="ISO8601")
)
OFFSETS = pd.Series(
    ["2024-01-31T14:30:00+01:00", "2024-07-01 14:30+02", "2024-01-31T14:30Z", "2024-01-31 14-0530"]
)


@pytest.mark.parametrize(
    ("zone", "cells"),
    [
        ("none", NAIVE),
        ("none", pd.Series([datetime.date(2024, 2, 29), None])),
        ("none", pd.Series(["2024-02-29", " 2024-02-29T10", "20240229", "2024-02-29 10:30", "n/a", ""])),
        ("Europe/Prague", NAIVE),
        ("Europe/Prague", NAIVE.dt.tz_localize("UTC")),
        ("Australia/Lord_Howe", OFFSETS),
        ("UTC", OFFSETS),
        ("+01:00", OFFSETS),
        ("+01:00,+02:00", OFFSETS[:2]),
    ],
)
def test_dates_are_read_in_the_training_zone(engine, zone, cells):
    found = read(engine, seconds_in, Field("x", "date", parts=DATE_PARTS, zone=zone), cells)
    expected = (local_times(cells, zone, True) - pd.Timestamp(0, tz="UTC")).total_seconds()
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


def plain_number(writer, field):
    return number_in(writer, field, False)


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("number", pd.Series([0.1, -3e38], dtype=np.float32)),
        ("number", pd.Series([True, False, None], dtype="boolean")),
        ("number", pd.Series([" 1.5", "-2E3", "TRUE", "n/a", "", "NaN", "-", None])),
        ("duration", pd.Series(pd.to_timedelta([1.5, -3600, 4e7, None], unit="s"))),
        ("duration", pd.Series([datetime.time(14, 30), datetime.time(0, 0, 1, 500_000)])),
        ("duration", pd.Series(["14:30", "90", "100:00:30", "NA"])),
    ],
)
def test_numbers_and_durations_of_any_type(engine, kind, cells):
    field = Field("x", kind)
    np.testing.assert_allclose(read(engine, plain_number, field, cells), field.encode(cells)[0], rtol=1e-14)


@pytest.mark.parametrize(
    ("order", "cells"),
    [
        ("mdy", ["5/28/2011", "12-01-1999 9:05", "1/2/68", "1/2/69 23:59:30", "2024-03-04", None]),
        ("dmy", ["28/5/2011", "01.12.1999 9:05", "2/1/68", "2-1-69 23:59:30", "2024-03-04", None]),
    ],
)
def test_dates_are_read_in_the_order_of_training(engine, order, cells):
    field = Field("x", "date", parts=DATE_PARTS, zone="none", habit=order)
    moments = ["2011-05-28", "1999-12-01 09:05", "2068-01-02", "1969-01-02 23:59:30", "2024-03-04"]
    expected = [*(pd.Timestamp(each).timestamp() for each in moments), np.nan]
    np.testing.assert_array_equal(read(engine, seconds_in, field, cells), expected)


@pytest.mark.parametrize(
    ("term_of", "field", "cell"),
    [
        (seconds_in, Field("x", "date", parts=DATE_PARTS, zone="none", habit="mdy"), "1/2/2024 3:00 PM"),
        (plain_number, Field("x", "number"), "12abc"),
        (plain_number, Field("x", "number", strays=True), "1,234"),
        (lambda writer, field: number_in(writer, field, True), Field("x", "number"), "1.234"),
        (seconds_in, Field("x", "date", parts=DATE_PARTS, zone="none"), "31/01/2024"),
        (seconds_in, Field("x", "date", parts=DATE_PARTS, zone="none"), "2024-01-31 10:00Z"),
    ],
)
def test_a_cell_that_cannot_be_read_stops_the_query(engine, term_of, field, cell):
    with pytest.raises(Exception, match=r"The column '+x'+ should hold"):
        read(engine, term_of, field, [cell])


SEARCH = {"cv": 2, "n_jobs": 1, "random_state": 0, "exportable": "sql"}


@cache
def with_costs():
    search = AutoMLClassifier(max_trials=3, nodes=["GLM", "GAM"], costs={("yes", "no"): 9}, **SEARCH)
    return search.fit(X[["balance", "age"]], Y["churn"])


@cache
def with_quantiles():
    search = AutoMLRegressor(max_trials=2, template="GLM", quantiles=[0.9, 0.1], **SEARCH)
    return search.fit(X[["balance", "age"]], Y["spend"])


def test_labels_follow_the_costs(engine):
    added = assert_as_predict(engine, with_costs(), unchecked(with_costs(), engine.dialect))
    assert ((added["prediction"] == "yes") & (added["p_yes"] < 0.5)).any()


def test_quantiles_and_bounds(engine):
    wild = NEW.assign(balance=NEW["balance"] * 100)
    added = assert_as_predict(engine, with_quantiles(), unchecked(with_quantiles(), engine.dialect), wild)
    np.testing.assert_allclose(added[["q_0.9", "q_0.1"]], with_quantiles().predict_quantiles(wild), rtol=1e-6)


def test_a_search_keeps_to_its_budget(monkeypatch):
    monkeypatch.setattr(sql_budget, "MOST_SQL_BYTES", 60_000)
    rows, targets = customers(1200)
    search = AutoMLRegressor(max_trials=6, nodes=["GBM", "GLM", "KNN"], **SEARCH)
    free = AutoMLRegressor(**search.get_params() | {"exportable": False})
    sizes = [
        sql_bytes(each.fit(rows[["balance", "age"]], targets["spend"])._model.fitted, 2)
        for each in (search, free)
    ]
    assert sizes[1] > 60_000
    assert len(search.to_sql(dialect="sqlite")) < 60_000


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres"])
def test_the_estimated_size_is_not_too_low(dialect):
    model = mixed("tier")._model
    reading = sql_budget.MOST_SQL_BYTES - sql_budget.bytes_for_members(model.schema)
    assert len(unchecked(mixed("tier"), dialect)) < reading + sql_bytes(model.fitted, len(model.columns))


@pytest.mark.filterwarnings("ignore:.*identifier", "ignore:.*duplicates")
def test_a_text_is_refused_unless_the_search_was_told_of_sql():
    settings = SEARCH | {"max_trials": 1, "nodes": ["GLM"], "column_types": {"note": "text"}}
    plain = AutoMLRegressor(**settings | {"exportable": False}).fit(RELEASED / "orders.csv", target="y")
    with pytest.raises(InputError, match=r"words of the text 'note'.*--exportable-to sql"):
        plain.to_sql()
    with pytest.warns(UserWarning, match="SQL cannot read the words of the text 'note'"):
        search = AutoMLRegressor(**settings).fit(RELEASED / "orders.csv", target="y")
    assert "date" in {field.kind for field in search._model.schema.fields}
    search.to_sql(dialect="sqlite", X=RELEASED / "orders.csv")


@pytest.mark.parametrize(
    ("template", "columns", "arguments", "message"),
    [
        ("Bagging{2x KNN}", "ab", {}, 'KNN cannot be exported; fit with exportable="sql"'),
        ("LocalPolynomial", "ab", {}, "LocalPolynomial cannot be exported"),
        ("GLM", "aA", {}, "'a' and 'A', which are one name to DuckDB"),
        ("GLM", ["a", "Prediction"], {"dialect": "sqlite"}, "one name to SQLite"),
        ("GLM", ["a" * 63 + "1", "a" * 63 + "2"], {"dialect": "postgres"}, "one name to PostgreSQL"),
        ("GLM", ["a", "b\0"], {}, "cannot have the name"),
        ("GLM", "ab", {"dialect": "postgre"}, "no dialect 'postgre'"),
        ("GLM", "ab", {"table": X}, "name of a table"),
    ],
)
def test_refusals(template, columns, arguments, message):
    estimator = TemplateRegressor(template).fit(
        X[["age", "balance"]].set_axis(list(columns), axis=1), Y["spend"]
    )
    with pytest.raises(InputError, match=message):
        estimator.to_sql(**arguments)


def test_a_model_that_is_too_large_is_refused(monkeypatch):
    monkeypatch.setattr(query, "MOST_BYTES", 50_000)
    with pytest.raises(InputError, match=r'MB of SQL.*exportable="sql"'):
        mixed("spend").to_sql()


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres"])
def test_a_wrong_query_is_not_handed_out(dialect, monkeypatch):
    monkeypatch.setattr(arithmetic, "_MOST_LOG", 1)
    with pytest.raises(InputError, match="disagrees with the model"):
        with_costs().to_sql(dialect=dialect)


def test_a_wrong_label_is_a_disagreement():
    model = with_costs()._model
    values = model.made_up(50)
    probabilities = model.predicted(values)
    likeliest = replace(model, setup=model.setup.with_threshold(0.5)).decided(probabilities)
    found = [(label, *row) for label, row in zip(likeliest, probabilities, strict=True)]
    assert (
        checking.agreement(model, values, found).tolist()
        == (likeliest == model.decided(probabilities)).tolist()
    )


def test_the_command_line(engine, tmp_path):
    rows = X[["balance", "region"]].assign(y=Y["churn"])
    rows.to_csv(tmp_path / "t.csv", index=False)
    model, out = tmp_path / "m.automl", tmp_path / "m.sql"
    for words in (
        f"fit {tmp_path}/t.csv --target y --template GLM --folds 2 --jobs 1 --exportable-to sql --out {model}",
        f"export {model} --sql {out} --dialect {engine.dialect} --table scored --data {tmp_path}/t.csv",
    ):
        assert CliRunner().invoke(app, words.split(), catch_exceptions=False).exit_code == 0
    assert load(model).exportable == "sql"
    assert_as_predict(engine, load(model), out.read_text("utf-8"), rows)
