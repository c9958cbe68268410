import json
import re
from dataclasses import replace

import numpy as np
import pytest
from generated import customers
from sklearn import metrics
from typer.testing import CliRunner

from automl import AutoMLClassifier, TemplateRegressor
from automl.cli.main import app
from automl.model.file import load_model, save_model
from automl.model.forward import Forward
from automl.report.page import write_report


def table(rows, seed):
    (frame, targets), rng = customers(rows, seed), np.random.default_rng(seed)
    labels = np.where(targets["spend"] + rng.normal(0, 2, rows) > 2, "fraud", "ok")
    return frame.drop(columns="joined").assign(
        y=labels, w=rng.integers(0, 3, rows) * (1 + 4 * (labels == "ok"))
    )


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    model = AutoMLClassifier(template="GLM", cv=2, keep_rows=True, n_jobs=1, random_state=0)
    model.fit(table(400, 0), target="y", sample_weight="w").threshold_ = 0.2
    model.save(path := tmp_path_factory.mktemp("evaluation") / "m.automl")
    stored = load_model(path, trust=False)  # A fit for recall would spend seconds on tuning its threshold.
    setup = replace(stored.setup, settings=stored.settings | {"metric": "recall"})
    save_model(replace(stored, setup=setup), path)
    return model, path


@pytest.mark.parametrize("weighted", [True, False])
def test_evaluate_and_the_report_score_all_rows_as_the_model_was_made(fitted, tmp_path, weighted):
    (model, path), rows = fitted, table(4000, 1)
    (rows if weighted else rows.drop(columns="w")).to_csv(data := tmp_path / "test.csv", index=False)
    chances, weights = model.predict_proba(rows)[:, 0], {"sample_weight": rows["w"] if weighted else None}
    is_fraud = rows["y"] == "fraud"
    expected = {
        "accuracy": metrics.accuracy_score(is_fraud, chances > 0.2, **weights),
        "roc_auc": metrics.roc_auc_score(is_fraud, chances, **weights),
        "log_loss": metrics.log_loss(is_fraud, chances, **weights),
        "recall": metrics.recall_score(is_fraud, chances > 0.2, **weights),
    }
    assert json.loads(run("evaluate", path, data, "--json")) == pytest.approx(expected)
    run("report", path, "--data", data, "--out", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    shown = re.findall(r'<tr><td>[\w ]+</td><td class="number">([\d.]+)<', page)
    if np.average(is_fraud, weights=weights["sample_weight"]) < 0.15:  # A rare class leads with this.
        expected = {"first": metrics.average_precision_score(is_fraud, chances, **weights)} | expected
    assert list(map(float, shown)) == pytest.approx(list(expected.values()), rel=1e-3)
    assert "The positive class is <b>fraud</b>" in page and "--keep-rows" in page and "--weight=w" in page


def test_an_unknown_class_counts_as_wrong_in_both(fitted, tmp_path):
    (model, path), rows = fitted, table(200, 1).drop(columns="w")
    rows.loc[:49, "y"] = "disputed"
    rows.to_csv(data := tmp_path / "test.csv", index=False)
    with pytest.warns(UserWarning, match="count as wrong: 50"):
        scores = json.loads(run("evaluate", path, data, "--json"))
        model.report(tmp_path / "r.html", rows)
    assert scores["accuracy"] == pytest.approx(np.mean(model.predict(rows) == rows["y"]))
    assert f"<b>{scores['accuracy']:.1%}</b>" in (tmp_path / "r.html").read_text("utf-8")


def test_a_repeated_header_and_totals_are_not_scored(tmp_path):
    rows = table(60, 0)[["region", "balance"]].assign(y=np.arange(60) % 7 + 10)
    TemplateRegressor("GLM", n_jobs=1).fit(rows, target="y").save(model := tmp_path / "m.automl")
    rows.to_csv(clean := tmp_path / "clean.csv", index=False)
    lines = clean.read_text().splitlines()
    total = f"Total,{rows['balance'].sum():.2f},{rows['y'].sum()}"
    (untidy := tmp_path / "untidy.csv").write_text("\n".join([*lines[:30], lines[0], *lines[30:], total]))
    with pytest.warns(UserWarning, match="header comes again|totals"):
        assert run("evaluate", model, untidy) == run("evaluate", model, clean)


def test_the_report_gives_the_forward_estimate_and_no_training_cell(fitted, tmp_path):
    model = load_model(fitted[1], trust=False)
    forward = Forward("ordered", 0, 0.0, 0.625, 0.125, model.conformal_scores)
    write_report(replace(model, forward=forward), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert re.search(r"<b>ordered</b>[^<]*<b>0.625</b>, with a standard error of 0.125", page)
    balances, words = table(400, 0)["balance"].sort_values()[1:-1], set(re.findall(r"-?\d+\.\d\d\b", page))
    assert balances.map("{:.2f}".format).isin(words).mean() < 0.05


def test_explanations_are_about_the_positive_class(fitted, tmp_path):
    table(100, 1).to_csv(data := tmp_path / "test.csv", index=False)
    assert "p_ok" not in (text := run("explain", fitted[1], data)) and "p_fraud" in text
    assert fitted[0].distill(template="GLM").formula().count('P("fraud")') == 1


def test_rows_of_weight_zero_do_not_count_in_importance():
    rows = table(600, 0).assign(y=lambda frame: frame["balance"])
    model = TemplateRegressor("GLM", n_jobs=1).fit(rows, target="y", sample_weight="w")
    spoilt = rows.assign(y=rows["y"].where(rows["w"] > 0, 1e6))
    assert model.importance(spoilt)["balance"] == pytest.approx(2**0.5 * rows["balance"].std(), rel=0.15)
