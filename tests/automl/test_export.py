import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from generated import customers
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from automl import AutoMLClassifier, AutoMLRegressor, TemplateClassifier, TemplateRegressor, load
from automl.export import inputs, levels
from automl.export.backend import written
from automl.export.file import export_onnx
from automl.export.writer import Writer
from game import parse, register_estimator
from game.errors import InputError
from game.registry import all_nodes, node_named

DATED, Y = customers(200)
X = DATED.drop(columns="joined").assign(shop=np.char.add("s", (np.arange(200) * 7 % 23).astype(str)))
NEW = customers(200, 1)[0].assign(shop=np.char.add("s", (np.arange(200) % 30).astype(str)))
NEW.loc[::9, ["region", "balance", "shop"]] = None
RELEASED = Path(__file__).with_name("released")
MEMBERS = {"leaf": "", "ensemble": "{DecisionTree, GLM}", "feature": "{GBM(rounds=20)}", "adapter": "{GLM}"}
TEMPLATES = [
    *(
        node.name + MEMBERS[node.kind]
        for node in all_nodes()
        if node.exportable and node.name != "TreeEvolution"
    ),
    "GBM(one_hot=2, min_leaf=3, rounds=30)",
    "GBM(min_leaf=100, rounds=2)",
    "DecisionTree(min_leaf=200)",
    "NN(bins=6, scaling=quantile, activation=relu, width=8, waves=2, networks=2)",
    "Residual{NN(width=8), GBM(rounds=20)}",
    "SVM(kernel=laplace)",
    "SVM(distance=mixed, landmarks=100)",
    "TargetEncode(numbers=true, keep=true){GLM}",
]
pytestmark = pytest.mark.filterwarnings("ignore:The data has moved", "ignore:.*holds training rows")


def run(path, frame):
    """As a caller with none of our code would."""
    session = onnxruntime.InferenceSession(path)

    def column(each):
        own = frame[each.name]
        return (own.fillna("").to_numpy(object) if "string" in each.type else own.to_numpy(float))[:, None]

    outputs = session.run(None, {each.name: column(each) for each in session.get_inputs()})
    return {each.name: own for each, own in zip(session.get_outputs(), outputs, strict=True)}


def assert_same(model, path):
    model.export_onnx(path)
    found = run(path, NEW)
    if hasattr(model, "classes_"):
        np.testing.assert_allclose(found["probabilities"], model.predict_proba(NEW), atol=1e-5)
        assert np.mean(found["prediction"] == model.predict(NEW)) > 0.98
    else:
        np.testing.assert_allclose(found["prediction"], model.predict(NEW), atol=1e-4)


@pytest.mark.parametrize("template", TEMPLATES)
def test_every_node_is_exported(template, tmp_path):
    assert_same(TemplateClassifier(template, random_state=0).fit(X, Y["tier"]), tmp_path / "m.onnx")
    if "regression" in node_named(parse(template).name).tasks:
        assert_same(TemplateRegressor(template, random_state=0).fit(X, Y["spend"]), tmp_path / "m.onnx")


@pytest.mark.parametrize("name", ["v2-layer-numbers", "v2-layer-classes"])
def test_a_second_layer_is_exported(name, tmp_path):
    model = load(RELEASED / f"{name}.automl")
    assert model._model.corrections
    assert_same(model, tmp_path / "m.onnx")


def test_a_search_and_hard_votes_are_exported(tmp_path):
    search = AutoMLClassifier(max_trials=5, cv=2, metric="f1", exportable=True, n_jobs=1, random_state=0)
    search.fit(X, Y["churn"]).save(tmp_path / "m.automl")
    assert_same(load(tmp_path / "m.automl"), tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    assert [each.name for each in onnx.load(tmp_path / "m.onnx").graph.input] == list(X)
    assert_same(
        TemplateClassifier("GLM", chunks=3, vote="hard", n_jobs=1).fit(X, Y["churn"] == "yes"),
        tmp_path / "m.onnx",
    )


ORDERS_SEARCH = {"cv": 2, "n_jobs": 1, "nodes": ["GLM"], "random_state": 0}


@pytest.mark.filterwarnings("ignore:.*identifier", "ignore:.*duplicates")
@pytest.mark.parametrize("chunks", [None, 2])
def test_an_exportable_search_keeps_dates_and_texts(chunks, tmp_path):
    def fitted(**more):
        search = AutoMLRegressor(
            max_trials=2, chunks=chunks, column_types={"note": "text"}, **ORDERS_SEARCH, **more
        )
        return search.fit(RELEASED / "orders.csv", target="y")

    model = fitted(exportable=True, run_dir=tmp_path / "run")
    assert {"date", "text"} <= {field.kind for field in model._model.schema.fields}
    assert model._model.schema == fitted()._model.schema
    assert fitted(exportable=True, run_dir=tmp_path / "run")._model.schema == model._model.schema
    model.export_onnx(tmp_path / "m.onnx", RELEASED / "orders.csv")


@pytest.mark.filterwarnings("ignore:The run began", "ignore:.*identifier", "ignore:.*duplicates")
@pytest.mark.parametrize("version", [1, 2])
def test_an_exportable_run_of_an_earlier_release_resumes_without_its_dates_and_texts(version, tmp_path):
    shutil.unpack_archive(RELEASED / f"v{version}-exportable-run.zip", tmp_path)
    search = AutoMLRegressor(max_trials=4, exportable=True, run_dir=tmp_path, **ORDERS_SEARCH)
    with pytest.warns(UserWarning, match="left out, as it was when this run began"):
        search.fit(RELEASED / "orders.csv", target="y")
    assert not {"date", "text"} & {field.kind for field in search._model.schema.fields}
    assert len(search.leaderboard().query("origin != 'baseline'")) == 4


def test_given_rows_lend_their_spellings(tmp_path):
    spelled = X.assign(region=X["region"].replace("NA", "  \N{FULLWIDTH LATIN CAPITAL LETTER N}A"))
    model = TemplateRegressor("GLM").fit(spelled, Y["spend"])
    model.export_onnx(tmp_path / "m.onnx", spelled)
    np.testing.assert_allclose(
        run(tmp_path / "m.onnx", spelled)["prediction"], model.predict(spelled), atol=1e-4
    )


@pytest.mark.parametrize(
    ("template", "table", "named"),
    [
        ("Bagging{2x LocalPolynomial}", X, "node LocalPolynomial"),
        ("Ridge", X, "node Ridge"),
    ],
)
def test_what_cannot_be_exported_is_named(template, table, named, tmp_path):
    register_estimator("Ridge", Ridge())
    with pytest.raises(InputError, match=f"{named} cannot be exported.*exportable=True"):
        TemplateRegressor(template).fit(table, Y["spend"]).export_onnx(tmp_path / "m.onnx")


def test_the_notation_of_a_count_is_not_taken_for_a_node(tmp_path):
    with pytest.raises(InputError, match="The node LocalPolynomial cannot"):
        TemplateClassifier("LocalPolynomial").fit(X, Y["spend"] > Y["spend"].median()).export_onnx(
            tmp_path / "m"
        )


def test_an_exportable_search_refuses_a_template_that_is_not():
    with pytest.raises(InputError, match="LocalPolynomial cannot be exported"):
        AutoMLRegressor(template="LocalPolynomial", exportable=True).fit(X, Y["spend"])


class Inconsistent:
    def predict(self, values):
        return values[:, :1] + isinstance(values, np.ndarray)


def test_a_wrong_export_is_not_written(tmp_path):
    model = TemplateRegressor("GLM").fit(X, Y["spend"])._model
    with pytest.raises(InputError, match="disagrees"):
        export_onnx(replace(model, fitted=Inconsistent()), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_given_rows_leave_no_other_string_in_the_file(tmp_path):
    private = X.assign(shop=X["shop"].where(X.index >= 20, [f"person{each}@example.org" for each in X.index]))
    TemplateRegressor("GLM").fit(private, Y["spend"]).export_onnx(tmp_path / "m.onnx", private)
    assert b"example.org" not in (tmp_path / "m.onnx").read_bytes()


def test_the_export_says_when_rows_are_kept(tmp_path):
    with pytest.warns(UserWarning, match="m.onnx holds training rows"):
        TemplateRegressor("KNN").fit(X, Y["spend"]).export_onnx(tmp_path / "m.onnx")


def test_naive_bayes_is_exported_with_its_sentinels(tmp_path):
    coded = X[["balance"]].assign(balance=X["balance"].mask(X.index % 10 == 0, 999999999))
    model = TemplateClassifier("NaiveBayes").fit(coded, Y["churn"])
    model.export_onnx(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    [theirs] = session.run(["probabilities"], {"balance": coded.to_numpy()})
    np.testing.assert_allclose(theirs, model.predict_proba(coded), atol=1e-5)


def test_quantiles_and_the_least_costly_class_are_exported(tmp_path):
    ranged = AutoMLRegressor(template="GLM", quantiles=[0.9, 0.1], max_trials=5, cv=2, n_jobs=1).fit(
        X, Y["spend"]
    )
    ranged.export_onnx(tmp_path / "m.onnx")
    np.testing.assert_allclose(
        run(tmp_path / "m.onnx", NEW)["quantiles"], ranged.predict_quantiles(NEW), atol=1e-4
    )
    assert_same(TemplateClassifier("GLM", costs={(20, 10): 30}).fit(X, Y["tier"]), tmp_path / "m.onnx")


def encoded_by_onnx(model, feed):
    """Return the model's encoded columns as a graph of the inputs alone computes them."""
    fields, writer = model._model.schema.fields, Writer(list(feed))
    columns = [own for field in fields for own in inputs.encoded(writer, field, ())]
    [name] = written(writer, inputs.joined(columns))
    output = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, None)
    whole = writer.as_model([own for field in fields for own in inputs.declared(field)], [output])
    return onnxruntime.InferenceSession(whole.SerializeToString()).run(None, feed)[0]


def test_a_date_is_read_from_its_seconds_in_any_century(tmp_path):
    seconds = np.random.default_rng(0).integers(-(10**10), 10**10, 3000)
    seconds[:800] = pd.Timestamp("1999-12-01").timestamp() + 86_400 * np.arange(800)
    frame = pd.DataFrame({"at": pd.to_datetime(seconds.astype("datetime64[s]"))})
    model = TemplateRegressor("GBM(rounds=5)").fit(frame, frame["at"].dt.day)
    found, own = encoded_by_onnx(model, {"at": seconds[:, None].astype(float)}), frame["at"].dt
    expected = np.column_stack(
        [seconds / 86_400, own.month, own.day, own.day_of_week, own.hour + own.minute / 60]
    )
    np.testing.assert_array_equal(found, expected)
    zoned = DATED.assign(joined=DATED["joined"].dt.tz_localize("Asia/Tokyo"))
    TemplateRegressor("GBM(rounds=20)").fit(zoned, Y["spend"]).export_onnx(tmp_path / "m.onnx", zoned)


PIECES = [
    "good",
    "bad",
    "GOOD",
    "it's",
    "'",
    "\u2019",
    "a",
    "aaaaaaa",
    "!",
    " ",
    "  ",
    "\n",
    "\xdf",
    "\u597d",
    "\U0001f600",
    "\u0915\u093f",
    "7",
    "\0",
    "\ud83d",
    "\uff80\uff9e",
    "\U000e0067",
    "\U00030000",
]


@pytest.fixture(scope="module")
def reader():
    rng = np.random.default_rng(0)
    pieces = np.array([each for each in PIECES if each != "\ud83d"], dtype=object)
    notes = pd.Series([" ".join(each) for each in rng.choice(pieces, (300, 6))])
    frame = pd.DataFrame({"note": notes, "title": notes[rng.integers(40, size=300)].to_numpy()})
    y = frame["note"].str.count("good") - frame["title"].str.count("bad")
    return TemplateRegressor("GLM", column_types=dict.fromkeys(frame, "text")).fit(frame, y), frame


def test_a_model_of_texts_is_exported(reader, tmp_path):
    model, frame = reader
    assert all(field.scores for field in model._model.schema.fields)
    model.export_onnx(tmp_path / "m.onnx", frame)
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    rows, session = frame[:1], onnxruntime.InferenceSession(tmp_path / "m.onnx")
    [found] = session.run(None, model.onnx_inputs(rows))
    np.testing.assert_allclose(found, model.predict(rows), atol=1e-4)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), min_size=1, max_size=30))
def test_the_graph_reads_any_text_as_the_model_does(reader, texts):
    model, frame = (
        reader[0],
        pd.DataFrame({"note": texts, "title": reader[1]["title"][: len(texts)]}, dtype=object),
    )
    found = encoded_by_onnx(model, model.onnx_inputs(frame))
    np.testing.assert_allclose(found, model._model.schema.encode(frame), atol=1e-5)


def test_many_texts_at_once_are_read_to_the_last_bit(reader):
    model, frame = reader[0], pd.concat([reader[1]] * 10)
    found = encoded_by_onnx(model, model.onnx_inputs(frame))
    assert np.isclose(found, model._model.schema.encode(frame), 0, 1e-12, equal_nan=True).mean() > 0.99999


def predicted_by_onnx(model, path, rows):
    return onnxruntime.InferenceSession(path).run(["prediction"], model.onnx_inputs(rows))[0]


def fitted_on_levels(values):
    """Return a model that gives each value a prediction of its own."""
    column = pd.Series(values).repeat(6).reset_index(drop=True)
    # The noise keeps the rows of one level from being copies of each other.
    table = column.to_frame("c").assign(noise=np.random.default_rng(0).normal(size=len(column)))
    return TemplateRegressor("Effects", column_types={"c": "category"}).fit(table, np.sqrt(column.index // 6))


@pytest.fixture(scope="module")
def shops():
    return fitted_on_levels([f"Caf\xe9 Shop-{each}" for each in range(1500)])


def test_every_one_of_many_levels_is_known_in_other_spellings(shops, tmp_path):
    shops.export_onnx(path := tmp_path / "m.onnx")
    stored = pd.DataFrame({"c": [f"Caf\xe9 Shop-{each}" for each in range(1500)], "noise": 0.0})
    expected = shops.predict(stored)
    assert len(set(expected)) == 1500
    for spelling in ("CAF\xc9 SHOP-{}", "cafe_shop {}.", "\t\uff23afe\u0301 Shop-{}  "):
        rows = pd.DataFrame({"c": [spelling.format(each) for each in range(1500)], "noise": 0.0})
        np.testing.assert_allclose(predicted_by_onnx(shops, path, rows), expected)
    # A caller that converts nothing still has the usual letter cases.
    np.testing.assert_allclose(run(path, stored.assign(c=stored["c"].str.upper()))["prediction"], expected)


@pytest.mark.parametrize(
    ("learned", "later"),
    [
        ([0.1, 0.2, 1.5], np.array([0.1, 0.2, 1.5, 0.3, np.nan], np.float32)),
        ([2**25 + 1, 2**26 + 1, 5], np.array([2**25 + 1, 2**26 + 1, 5, 6], np.float32)),
        ([10**17 + 1, 2 * 10**17 + 1, 5], np.array([10**17 + 1, 2 * 10**17 + 1, 5, np.nan], float)),
        (["007", "010", "1.50"], [7, 10, 1.5, "7.00", "1e1", "+7"]),
        ([0, 1, 2], [True, False, "TRUE", None, 2.0]),
        (["ab", "AB", "c"], ["Ab", "ab", "AB ", "C", b"c", "n/A", ""]),
        (["2024-01-31", "2024-02-01", "x"], pd.to_datetime(["2024-01-31", "2024-02-01", None])),
        (["[1, 2]", "[3]", "x"], [(1, 2), np.array([3]), [4]]),
        (["a\0b", "a", "a level that training never saw"], ["a\0b", "A\0B", "a", "new", "\ud83d"]),
    ],
    ids=["float32", "rounded", "long", "zeros", "booleans", "cases", "dates", "lists", "odd characters"],
)
def test_a_level_in_any_type_gets_the_models_prediction(learned, later, tmp_path):
    model = fitted_on_levels(learned)
    model.export_onnx(tmp_path / "m.onnx")
    rows = pd.Series(later, dtype=object if isinstance(later, list) else None).to_frame("c").assign(noise=0.0)
    expected = model.predict(rows)
    assert len(set(expected)) >= 3
    np.testing.assert_allclose(predicted_by_onnx(model, tmp_path / "m.onnx", rows), expected)


def test_one_level_in_many_that_the_graph_misreads_stops_the_export(shops, tmp_path, monkeypatch):
    def only_that_one(column, field, seen):
        codes = levels.looked_up(column, field, seen)
        return codes + (codes == 1400)

    monkeypatch.setattr(inputs, "looked_up", only_that_one)
    with pytest.raises(InputError, match=r"disagrees with the model on 'Caf.*' in the column 'c'"):
        shops.export_onnx(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_inputs_that_are_not_matched_as_the_model_does_stop_the_export(shops, tmp_path, monkeypatch):
    def as_written(field, column):
        if field.kind != "category":
            return fed_column(field, column)
        return {field.name: np.array([["" if pd.isna(cell) else str(cell)] for cell in column], dtype=object)}

    fed_column = inputs.fed_column
    monkeypatch.setattr(inputs, "fed_column", as_written)
    with pytest.raises(InputError, match="in the column 'c'"):
        shops.export_onnx(tmp_path / "m.onnx")


@pytest.mark.parametrize("template", ["GLM", "GBM(rounds=20)"])
@pytest.mark.parametrize("monotone", [None, {"balance": 1}])
def test_huge_and_infinite_numbers_get_the_models_prediction(template, monotone, tmp_path):
    model = TemplateRegressor(template, monotone=monotone).fit(X, Y["spend"])
    model.export_onnx(path := tmp_path / "m.onnx")
    huge = np.array([1e30, 1e39, 1e150, 1e151, 1e300, np.inf])
    rows = NEW.iloc[[1] * 13].assign(balance=[*-huge, np.nan, *huge])
    np.testing.assert_allclose(predicted_by_onnx(model, path, rows), model.predict(rows), rtol=1e-5)
    np.testing.assert_allclose(run(path, rows)["prediction"], model.predict(rows), rtol=1e-5)
