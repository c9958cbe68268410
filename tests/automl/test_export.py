from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from generated import customers
from sklearn.linear_model import Ridge

from automl import AutoMLClassifier, AutoMLRegressor, TemplateClassifier, TemplateRegressor, load
from automl.export.file import export_onnx
from game import parse, register_estimator
from game.errors import InputError
from game.registry import all_nodes, node_named

DATED, Y = customers(200)
X = DATED.drop(columns="joined").assign(shop=np.char.add("s", (np.arange(200) * 7 % 23).astype(str)))
NEW = customers(200, 1)[0].assign(shop=np.char.add("s", (np.arange(200) % 30).astype(str)))
NEW.loc[::9, ["region", "balance", "shop"]] = None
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
    "NN(bins=6, scaling=quantile, activation=relu, width=8)",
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
    model = load(Path(__file__).with_name("released") / f"{name}.automl")
    assert model._model.corrections
    assert_same(model, tmp_path / "m.onnx")


def test_a_search_and_hard_votes_are_exported(tmp_path):
    search = AutoMLClassifier(max_trials=5, cv=2, metric="f1", exportable=True, n_jobs=1, random_state=0)
    with pytest.warns(UserWarning, match="'joined' is left out"):
        search.fit(DATED, Y["churn"]).save(tmp_path / "m.automl")
    assert_same(load(tmp_path / "m.automl"), tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    assert [each.name for each in onnx.load(tmp_path / "m.onnx").graph.input] == list(DATED)[:-1]
    assert_same(
        TemplateClassifier("GLM", chunks=3, vote="hard", n_jobs=1).fit(X, Y["churn"] == "yes"),
        tmp_path / "m.onnx",
    )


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
        ("GLM", DATED, "date column 'joined'"),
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
