"""Comparing two models, against scikit-learn's metrics and the textbook standard errors."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from generated import customers
from sklearn import metrics

from automl import AutoMLRegressor, AutoMLWarning, TemplateClassifier, TemplateRegressor, compare, load
from automl.comparing.jackknife import standard_error
from automl.comparing.paired_rows import PairedRows
from game.metrics import all_metrics

ROOT = Path(__file__).parents[2]


def shops(count, seed):
    """In the shop `c` alone, sales rise with `x`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"shop": rng.choice(list("abcd"), count), "x": rng.normal(size=count)})
    table["z"] = rng.normal(size=count)
    table["sales"] = table["z"] + 3 * table["x"] * (table["shop"] == "c") + rng.normal(0, 0.3, count)
    return table


@pytest.fixture(scope="module")
def regressors():
    table = shops(2000, 0)
    old = TemplateRegressor("GLM").fit(table[["z", "sales"]], target="sales")
    return old, TemplateRegressor("GBM", random_state=0).fit(table, target="sales")


def test_losses_are_scikit_learns_and_the_error_is_the_paired_one(regressors):
    test = shops(3000, 1)
    found = compare(*regressors, test, metric="mae")
    old, new = (np.abs(each.predict(test) - test["sales"]) for each in regressors)
    assert found["old_loss"] == pytest.approx(old.mean())
    assert found["new_loss"] == pytest.approx(new.mean())
    assert found["difference"] == pytest.approx((new - old).mean())
    assert found["standard_error"] == pytest.approx((new - old).sem(), rel=0.2)
    assert found["verdict"] == "better"


def test_the_first_slice_is_where_the_models_differ(regressors):
    test = shops(3000, 1)
    first = compare(*regressors, test)["slices"][0]
    inside = test[test["shop"] == "c"]
    assert first["slice"] == "shop is c"
    assert first["rows"] == len(inside)
    rmse = metrics.root_mean_squared_error(inside["sales"], regressors[0].predict(inside))
    assert first["old_loss"] == pytest.approx(rmse)


def test_a_model_does_not_differ_from_itself(regressors):
    found = compare(regressors[1], regressors[1], shops(300, 1))
    assert (found["difference"], found["verdict"], found["slices"]) == (0, "unclear", [])


@pytest.mark.parametrize("metric", ["roc_auc", "f1", "accuracy"])
def test_scores_of_classes_are_scikit_learns_under_each_models_threshold(metric):
    X, Y = customers(600)
    old = TemplateClassifier("GLM").fit(X[:300], Y["churn"][:300])
    new = TemplateClassifier("GBM", random_state=0).fit(X[:300], Y["churn"][:300])
    old.threshold_ = 0.3
    found = compare(old, new, X[300:], Y["churn"][300:], metric=metric)
    truth = Y["churn"][300:] == "yes"
    for model, key in ((old, "old_loss"), (new, "new_loss")):
        said = model.predict_proba(X[300:])[:, 1] if metric == "roc_auc" else model.predict(X[300:]) == "yes"
        assert 1 - found[key] == pytest.approx(getattr(metrics, f"{metric}_score")(truth, said))


def test_models_with_different_classes_are_matched_by_label():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(0, 4, 800)})
    y = pd.Series(np.array(list("abcd"))[X["x"].astype(int)])
    old = TemplateClassifier("GLM").fit(X[y.isin(list("abc"))], y[y.isin(list("abc"))])
    new = TemplateClassifier("GLM").fit(X[y.isin(list("bcd"))], y[y.isin(list("bcd"))])
    found = compare(old, new, X, y, metric="accuracy")
    assert found["old_loss"] == pytest.approx(np.mean(old.predict(X) != y))
    assert found["new_loss"] == pytest.approx(np.mean(new.predict(X) != y))


def test_a_scikit_learn_metric_counts_classes_that_a_model_lacks():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(0, 4, 200)})
    y = pd.Series(np.array(list("abcd"))[X["x"].astype(int)])
    old = TemplateClassifier("GLM").fit(X[y.isin(list("abc"))], y[y.isin(list("abc"))])
    new = TemplateClassifier("GLM").fit(X[y.isin(list("bc"))], y[y.isin(list("bc"))])
    with pytest.warns(AutoMLWarning, match="neither model has seen"):
        found = compare(old, new, X[:60], y[:60], metric="f1_macro")
    for model, key in ((old, "old_loss"), (new, "new_loss")):
        assert 1 - found[key] == pytest.approx(metrics.f1_score(y[:60], model.predict(X[:60]), average="macro"))


def test_the_new_models_own_scorer_is_used_or_its_absence_is_said(regressors, tmp_path):
    test = shops(25, 1)
    scorer = metrics.make_scorer(metrics.max_error, greater_is_better=False)
    new = AutoMLRegressor(template="GLM", metric=scorer, cv=2, n_jobs=1).fit(shops(200, 0), target="sales")
    worst = np.abs(new.predict(test) - test["sales"]).max()
    assert compare(regressors[0], new, test)["new_loss"] == pytest.approx(worst)
    new.save(tmp_path / "new.automl")
    with pytest.warns(AutoMLWarning, match="max_error.* not saved"):
        compare(regressors[0], tmp_path / "new.automl", test)


def clustered(seed, clusters=30):
    """Each model is biased in each cluster, but neither is better over all clusters."""
    rng = np.random.default_rng(seed)
    codes = np.arange(clusters).repeat(20)
    old, new = rng.normal(size=(2, clusters))[:, codes, None]
    truth = rng.normal(0, 0.3, len(codes))
    return PairedRows(all_metrics()["mae"], truth, np.ones(len(codes)), old, new), codes


@pytest.mark.parametrize("clusters", [5, 30])
def test_the_error_by_group_is_exceeded_as_rarely_as_it_says(clusters):
    exceeded = []
    for seed in range(60):
        rows, codes = clustered(seed, clusters)
        exceeded.append(abs(rows.difference()) > 2 * standard_error(rows, {"group": codes})[0])
    assert np.mean(exceeded) <= 0.1


def test_the_jackknife_by_group_is_the_textbook_error_of_the_groups_means():
    rows, codes = clustered(0, 80)
    means = pd.Series(rows.row_differences()).groupby(codes).mean()
    assert standard_error(rows, {"group": codes}) == (pytest.approx(means.sem(), rel=0.02), "group")


def shifted(seed):
    """Rows of 20 days and 20 farms, where the effect of `x` changes with each day, and that of `z` by farm."""
    rng = np.random.default_rng(seed)
    day, farm = rng.integers(20, size=(2, 4000))
    x, z = rng.normal(size=(2, 4000))
    table = pd.DataFrame({"day": pd.Timestamp("2025-01-01") + pd.to_timedelta(day + 20 * seed, "D"), "x": x})
    by_day, by_farm = rng.normal(1, 2, size=(2, 20))
    return table.assign(z=z, farm=[f"f{seed}-{each}" for each in farm], a=x * by_day[day], b=z * by_farm[farm])


def test_the_models_time_column_and_groups_cluster_the_error(tmp_path):
    train, test = shifted(0), shifted(1)
    test.to_csv(tmp_path / "test.csv", index=False)
    timed = [
        TemplateRegressor(each, time_column="day").fit(train[["day", "x", "a"]], target="a")
        for each in ("Constant", "GLM")
    ]
    assert compare(*timed, tmp_path / "test.csv")["clustered_by"] == "period"
    grouped = [
        TemplateRegressor(each).fit(train[["farm", "z", "b"]], target="b", groups="farm")
        for each in ("Constant", "GLM")
    ]
    by_group = compare(*grouped, tmp_path / "test.csv")
    with pytest.warns(AutoMLWarning, match="groups that these rows do not name"):
        by_row = compare(*grouped, test.drop(columns="farm"))
    assert by_group["standard_error"] > 2 * by_row["standard_error"]
    given = compare(*grouped, test.drop(columns="farm"), groups=test["farm"].to_numpy())
    assert given["standard_error"] == pytest.approx(by_group["standard_error"])


def test_models_of_different_targets_are_refused(regressors):
    table = shops(200, 0)
    with pytest.raises(ValueError, match="'sales', and the new one 'z'"):
        compare(regressors[0], TemplateRegressor("GLM").fit(table, target="z"), table)
    with pytest.raises(ValueError, match="same task"):
        compare(regressors[0], TemplateClassifier("GLM").fit(table, target="shop"), table)


def run(script, folder, **options):
    path = f"{folder}{os.pathsep}{os.environ['PATH']}"
    command = folder / "automl"
    command.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m automl "$@"\n')
    command.chmod(0o755)
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)}
    return subprocess.run(
        ["sh", "-c", script], cwd=folder, env=environment, capture_output=True, text=True, **options
    )


def test_the_command_reads_standard_input_and_exits_with_1_for_a_worse_model(regressors, tmp_path):
    regressors[0].save(tmp_path / "weak.automl")
    regressors[1].save(tmp_path / "strong.automl")
    done = run("automl compare strong.automl weak.automl -", tmp_path, input=shops(500, 1).to_csv(index=False))
    assert done.returncode == 1, done.stderr
    assert done.stdout.startswith("The new model is worse")
    assert "shop is c" in done.stdout


@pytest.mark.parametrize(("template", "is_replaced"), [("GBM", True), ("Constant", False)])
def test_the_documented_monthly_retrain(regressors, tmp_path, template, is_replaced):
    [script] = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/retraining.md").read_text("utf-8"), re.S)
    history, month = shops(600, 2), shops(600, 3)
    for name, table in {
        "history": history,
        "last_month": month,
        "everything": pd.concat([history, month]),
    }.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    regressors[0].save(tmp_path / "production.automl")
    script = script.replace("--target spend --time 300", f"--target sales --template {template} --jobs 1")
    done = run(script, tmp_path)
    assert done.returncode == 0, done.stderr
    verdict = json.loads((tmp_path / "comparison.json").read_text())["verdict"]
    assert verdict == ("better" if is_replaced else "worse")
    assert load(tmp_path / "production.automl").best_template_.startswith("GBM" if is_replaced else "GLM")
