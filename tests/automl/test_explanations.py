import math
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from generated import customers
from sklearn import inspection

from automl import AutoMLClassifier, DriftWarning, TemplateClassifier, TemplateRegressor
from automl.explaining.importance import importance
from game.errors import InputError

X, Y = customers(400)
PLAIN = X.drop(columns="joined")
WORDS = {"exp": math.exp, "tanh": math.tanh, "sin": math.sin, "sqrt": math.sqrt, "missing": pd.isna}


@pytest.fixture(scope="module")
def ensemble():
    return AutoMLClassifier(max_trials=4, cv=2, n_jobs=1, random_state=0).fit(X, Y["tier"])


def test_importance_is_scikit_learns():
    model, (new, answers) = TemplateRegressor("GLM").fit(X, Y["spend"]), customers(1000, 1)
    theirs = inspection.permutation_importance(
        model, new, answers["spend"], scoring="neg_root_mean_squared_error", random_state=0
    )
    ours = model.importance(new, answers["spend"])
    np.testing.assert_allclose(ours[new.columns], theirs.importances_mean, atol=0.08)
    assert list(ours.index[:3]) == list(model.importance(new).index[:3]) == ["balance", "region", "member"]
    pd.testing.assert_series_equal(model.importance(new.join(answers)), ours)


def test_a_wide_table_is_narrowed_down_to_the_columns_that_matter():
    values = np.random.default_rng(0).normal(size=(200, 300))
    model = TemplateRegressor("DecisionTree(depth=3)").fit(values, values[:, 7] + values[:, 250])
    assert set(importance(model._model, model._rows(values, None, 200, None), most=80).index[:2]) == {
        "x7",
        "x250",
    }


@pytest.mark.parametrize("column", ["balance", "region", "joined"])
@pytest.mark.filterwarnings("ignore:The data has moved")
def test_partial_dependence_is_the_mean_prediction(ensemble, column):
    curve, rows = ensemble.partial_dependence(column, X[:100]), X[:100]
    means = [ensemble.predict_proba(rows.assign(**{column: value})).mean(axis=0) for value in curve.index]
    np.testing.assert_allclose(curve[ensemble.classes_], means, atol=1e-6)


def test_contributions_add_up_and_depend_on_no_other_row(ensemble):
    found, chances = ensemble.contributions(X[5:15]), ensemble.predict_proba(X[5:15])
    assert list(found) == [*X, "(baseline)"] and list(found.index) == list(range(5, 15))
    np.testing.assert_allclose(found.sum(axis=1), chances.max(axis=1), atol=1e-9)
    np.testing.assert_allclose(ensemble.contributions(X[5:15], label=10).sum(axis=1), chances[:, 1], atol=1e-9)
    np.testing.assert_allclose(ensemble.contributions(X[7:8]), found[2:3], atol=1e-9)


def test_a_planes_contributions_are_its_terms():
    values = np.random.default_rng(0).uniform(-1, 1, (2000, 3))
    model = TemplateRegressor("GLM(alpha=0.01)").fit(values, values @ [2, -3, 0])
    np.testing.assert_allclose(model.contributions(values[:5]).iloc[:, :3], values[:5] * [2, -3, 0], atol=0.15)


def worked_out(text, row):
    """The text is Python, but for the names of probabilities."""
    names = WORDS | row
    exec(re.sub(r'P\("(\w+)"\)', r"p_\1", text), names)
    return names


@pytest.mark.parametrize(
    "template",
    [
        "Linear",
        "Polynomial",
        "Sigmoid",
        "Gauss",
        "GaussMulti",
        "Sin",
        "Exponential",
        "GAM(bins=3)",
        "CascadeGen{2x SinNorm}",
    ],
)
def test_a_formula_gives_the_predictions(template):
    model, rows = TemplateRegressor(template, random_state=0).fit(PLAIN, Y["spend"]), PLAIN.dropna()[:10]
    values = [worked_out(model.formula(), row)["spend"] for row in rows.to_dict("records")]
    np.testing.assert_allclose(values, model.predict(rows), atol=2e-3)


@pytest.mark.parametrize("template", ["GLM", "Bagging{2x SigmoidNorm}"])
@pytest.mark.parametrize("target", ["churn", "tier"])
def test_a_formula_gives_the_probabilities(template, target):
    model, rows = TemplateClassifier(template, random_state=0).fit(PLAIN, Y[target]), PLAIN.dropna()[:10]
    values = [worked_out(model.formula(), row)[f"p_{model.classes_[-1]}"] for row in rows.to_dict("records")]
    np.testing.assert_allclose(values, model.predict_proba(rows)[:, -1], atol=2e-3)


def test_a_trees_rules_give_its_predictions():
    answers = Y["spend"].mask(PLAIN["age"].fillna(99) > 60, Y["spend"] + 3)
    model = TemplateRegressor("DecisionTree(depth=6, min_leaf=3)").fit(PLAIN, answers)
    values = [worked_out(model.formula(), row)["spend"] for row in PLAIN.to_dict("records")]
    np.testing.assert_allclose(values, model.predict(PLAIN), atol=1e-4)


@pytest.mark.parametrize(
    "template", ["GLM", "GLM(scaling=robust)", "GAM(bins=3)", "Sigmoid", "DecisionTree(depth=6, min_leaf=3)"]
)
@pytest.mark.parametrize("codes", [[999999999], [-999, 99999999998, 99999999999], [-1e9]])
def test_formulas_and_rules_read_sentinels_as_the_model_does(template, codes):
    rng = np.random.default_rng(0)
    truth, picks = rng.random((300, 2)), rng.integers(len(codes), size=300)
    coded = np.arange(300) < (1 if codes == [-1e9] else 45)
    frame = pd.DataFrame({"a": truth[:, 0], "b": np.where(coded, np.take(codes, picks), truth[:, 1])})
    frame.loc[290:, "b"] = np.nan
    model = TemplateRegressor(template, random_state=0)
    model.fit(frame, pd.Series(np.where(coded, 3 + picks, truth.sum(axis=1)), name="y"))
    between = pd.DataFrame({"a": 0.5, "b": [-1e12, -50, 50, 1e12]})
    rows = pd.concat([frame if "Tree" in template else frame.dropna(), between])
    text = model.formula()
    values = [worked_out(text, row)["y"] for row in rows.to_dict("records")]
    with warnings.catch_warnings(action="ignore", category=DriftWarning):
        np.testing.assert_allclose(values, model.predict(rows), rtol=1e-4, atol=2e-3)


def test_what_has_no_formula_says_so():
    with pytest.raises(InputError, match="Only a small template"):
        TemplateRegressor("GBM").fit(X, Y["spend"]).formula()


def test_the_reasons_of_a_linear_regression_are_its_largest_contributions():
    X, Y = customers()
    model = TemplateRegressor("GLM").fit(X := X.drop(columns="joined"), Y["spend"])
    rows = X[:60].assign(balance=X["balance"] * 3)
    parts, found = model.contributions(rows).iloc[:, :-1], model.reasons(rows, n=9)
    assert found.shape == (60, 12) and (found["reason_1"] == parts.abs().idxmax(axis=1)).all()
    for row, (name, effect, cell) in zip(rows.index, found.iloc[:, 3:6].to_numpy(), strict=True):
        assert effect == pytest.approx(parts.loc[row, name], abs=1e-3)
        assert str(cell) == str(rows.loc[row, name])


@pytest.mark.parametrize("target", ["churn", "tier"])
def test_reasons_agree_with_contributions_and_depend_on_no_other_row(target):
    X, Y = customers(600)
    model = AutoMLClassifier(template="GBM", cv=2, n_jobs=1, random_state=0).fit(X, Y[target])
    found, sizes = model.reasons(X[:100]), model.contributions(X[:100]).iloc[:, :-1].abs()
    assert (found["reason_1"] == sizes.idxmax(axis=1)).mean() > 0.8
    pd.testing.assert_frame_equal(model.reasons(X[7:9]), found[7:9], check_dtype=False)
    with pytest.raises(InputError, match="number of reasons is 0"):
        model.reasons(X, n=0)


def test_a_date_can_be_the_reason():
    X, _ = customers()
    model = TemplateRegressor("GBM").fit(X, 100.0 * (X["joined"].dt.year > 2020) + X["balance"] / 100)
    assert (model.reasons(X[:30])["reason_1"] == "joined").all()
