import io
import json
import re
import shlex
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from generated import customers
from sklearn import metrics

from automl import __version__, load
from automl.cli.main import main
from automl.progress import Progress, progress_display
from game.registry import all_nodes

QUICK = "--max-trials 3 --folds 3 --jobs 1"


@pytest.fixture
def automl(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder with train.csv and test.csv; gives its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["train.csv", "test.csv"]):
        pd.concat(customers(seed=seed), axis=1).to_csv(name, index=False)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["automl", *shlex.split(line)])
        with pytest.raises(SystemExit) as end, warnings.catch_warnings():
            main()
        return end.value.code or 0, *capsys.readouterr()

    return run


def fit(automl, target, more=""):
    ignored = " ".join(f"--ignore {name}" for name in ("spend", "churn", "tier") if name != target)
    code, out, err = automl(f"fit train.csv --target {target} {ignored} {QUICK} --out m.automl {more}")
    assert code == 0, err
    return out, err


def test_the_summary_compares_with_a_constant_and_keeps_templates_behind_a_flag(automl):
    plain, _ = fit(automl, "spend")
    detailed, _ = fit(automl, "spend", "--details")
    share, constant = re.search(
        r"That is ([\d.]+)% less than a constant prediction's ([\d.]+)\.", plain
    ).groups()
    assert float(constant) == pytest.approx(pd.read_csv("train.csv")["spend"].std(ddof=0), rel=1e-3)
    assert float(share) == pytest.approx(
        100 - 100 * load("m.automl").estimated_loss_ / float(constant), abs=0.6
    )
    assert "Leaderboard" not in plain
    assert "Leaderboard" in detailed
    assert "Ensemble" in detailed


def test_the_summary_repeats_the_warnings(automl):
    table = pd.read_csv("train.csv")
    table.assign(spend=table["spend"].mask(table.index < 3)).to_csv("train.csv", index=False)
    out, _ = fit(automl, "spend")
    assert "Warnings:\n  3 rows have no value for the target" in out


@pytest.mark.parametrize(
    ("loss", "shown"), [(0.9, "best loss (rmse) 0.9"), (1.1, "nothing beats a constant yet")]
)
def test_progress_shows_no_best_that_is_worse_than_a_constant(capsys, loss, shown):
    with progress_display(1) as report:
        report(Progress(2, loss, "rmse", 5.0, 0.5, constant_loss=1.0))
    assert capsys.readouterr().err == f"5 s left, 2 trials, {shown}\n"


@pytest.mark.parametrize(
    ("target", "task", "columns"),
    [
        ("churn", "binary", ["prediction", "p_no", "p_yes"]),
        ("tier", "multiclass", ["prediction", "p_0", "p_10", "p_20"]),
        ("spend", "regression", ["prediction"]),
    ],
)
def test_fit_evaluate_and_predict(automl, target, task, columns):
    out, err = fit(automl, target)
    assert f"Task: {task}" in err and "\x1b" not in out + err
    assert out.startswith("Estimated loss")
    assert "automl predict m.automl" in out
    predictions, truth = (
        pd.read_csv(io.StringIO(automl("predict m.automl test.csv")[1])),
        pd.read_csv("test.csv")[target],
    )
    assert list(predictions.columns) == columns
    guess, shares = predictions["prediction"], predictions[columns[1:]]
    if task == "regression":
        scores = {
            "rmse": metrics.root_mean_squared_error,
            "mae": metrics.mean_absolute_error,
            "r2": metrics.r2_score,
        }
        expected = {name: score(truth, guess) for name, score in scores.items()}
    else:
        expected = {
            "accuracy": metrics.accuracy_score(truth, guess),
            "roc_auc": metrics.roc_auc_score(
                truth, shares.iloc[:, 1] if task == "binary" else shares, multi_class="ovr"
            ),
            "log_loss": metrics.log_loss(truth, shares),
        }
    assert json.loads(automl("evaluate m.automl test.csv --json")[1]) == pytest.approx(expected)
    assert expected.get("r2", expected.get("accuracy")) > 0.8


def test_kept_columns_stay_as_they_are_written(automl):
    fit(automl, "spend", "--template GLM")
    customers(2)[0].assign(id=["007", "1.50"]).to_csv("new.csv", index=False)
    assert automl("predict m.automl new.csv --keep id --out p.csv")[:2] == (0, "")
    assert [line.split(",")[0] for line in Path("p.csv").read_text().split()] == ["id", "007", "1.50"]


def test_a_row_alone_is_predicted_as_in_its_batch(automl):
    fit(automl, "spend")
    Path("one.csv").write_text("\n".join(Path("test.csv").read_text().split()[:2]))
    alone, batch = (automl(f"predict m.automl {name}")[1].split()[1] for name in ("one.csv", "test.csv"))
    assert float(alone) == pytest.approx(float(batch))


def test_refit_ignores_what_fit_ignored(automl):
    fit(automl, "churn", "--template GLM")
    assert automl("refit m.automl test.csv --out again.automl")[0] == 0
    first, second = load("m.automl"), load("again.automl")
    assert list(second.feature_names_in_) == list(first.feature_names_in_)
    assert not np.allclose(first.predict_proba("test.csv"), second.predict_proba("test.csv"))


def test_quiet_shows_no_progress_and_the_task_can_be_declared(automl):
    assert fit(automl, "tier", "--quiet --task regression --nodes GLM,GBM")[1] == ""
    assert not hasattr(load("m.automl"), "classes_")
    fit(automl, "churn", "--task multiclass --template GLM")
    assert list(load("m.automl").classes_) == ["no", "yes"]


def test_the_version_is_the_packages(automl):
    assert automl("--version") == (0, f"automl {__version__}\n", "")


@pytest.mark.parametrize("line", ["--version", "fit --help"])
def test_help_and_the_version_import_no_numerical_library(line):
    command = [sys.executable, "-X", "importtime", "-m", "automl", *line.split()]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "typer" in imports and not {"numpy", "pandas", "sklearn"} & set(imports)


def test_the_reading_flags_reach_every_command_that_reads_a_table(automl):
    fit(automl, "spend", "--template GLM --exportable")
    table = pd.concat(customers(seed=1), axis=1)
    table.to_csv("odd.csv", sep=";", decimal=",", encoding="utf-16", index=False)
    for line in (
        "fit odd.csv --target spend --template GLM --jobs 1 --out new.automl",
        "refit m.automl odd.csv --jobs 1 --out new.automl",
        "predict m.automl odd.csv",
        "evaluate m.automl odd.csv",
        "explain m.automl odd.csv",
        "report m.automl --data odd.csv --out r.html",
        "export m.automl --data odd.csv --onnx m.onnx",
        "inspect odd.csv --target spend",
    ):
        code, _, err = automl(f"{line} --encoding klingon")
        assert code == 2 and "no encoding 'klingon'" in err
    flags = "--sep ';' --decimal , --encoding utf-16"
    assert automl(f"evaluate m.automl odd.csv {flags}")[:2] == automl("evaluate m.automl test.csv")[:2]


def test_nodes_lists_every_node(automl):
    out = automl("nodes")[1]
    assert all(f"\n{node.name} (" in out for node in all_nodes())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit absent.csv --target churn", "absent.csv does not exist"),
        ("fit train.csv --target chrun", "no column 'chrun'; did you mean 'churn'"),
        ("fit same.csv --target y", "only one class"),
        ("fit header.csv --target y", "header.csv is empty"),
        ("fit blank.csv --target y", "blank.csv is empty"),
        ("fit binary.csv --target y", "is not UTF-8 text"),
        ("fit train.csv --target churn --template 'Baging{KNN}'", "did you mean 'Bagging'"),
        ("fit train.csv --target spend --template NaiveBayes", "NaiveBayes predicts classes"),
        ("fit train.csv --target churn --ignore agee", "did you mean 'age'"),
        ("fit train.csv --target churn --task regression", "should hold numbers"),
        ("fit train.csv --target tier --task binary", "3 classes"),
        ("fit train.csv --target churn --time 0", "--time"),
        ("fit train.csv --target churn --time soon", "--time"),
        ("fit train.csv", "--target"),
        ("refit m.automl train.csv", "m.automl is not a model file"),
        ("predict absent.automl test.csv", "absent.automl does not exist"),
    ],
)
def test_a_mistake_is_one_sentence_and_loses_nothing(automl, line, cause):
    files = {"same.csv": b"x,y\n1,a\n2,a\n", "header.csv": b"x,y\n", "blank.csv": b"", "m.automl": b"precious"}
    for name, content in (files | {"binary.csv": bytes(range(256)) * 9}).items():
        Path(name).write_bytes(content)
    code, out, err = automl(f"{line} --out m.automl")
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert cause in err
    assert Path("m.automl").read_bytes() == b"precious"


@pytest.mark.parametrize("out", ["train.csv", "absent/m.automl", "."])
def test_a_bad_output_is_refused_before_the_search(automl, out):
    code, _, err = automl(f"fit train.csv --target churn --time 600 --out {out}")
    assert code == 2 and "--out" in err


def test_a_template_found_on_one_table_is_fitted_on_another(automl):
    out, _ = fit(automl, "churn", "--template 'Bagging{?x GLM(alpha=?)}' --save-template best.txt")
    assert "Best general template:  Bagging{?x GLM(alpha=?)}" in out
    assert automl("fit test.csv --target tier --template best.txt --chunks 2 --out other.automl")[0] == 0
    assert load("other.automl").best_template_ == Path("best.txt").read_text().strip()


def test_weights_groups_time_and_validation_are_flags(automl):
    for name in ("train.csv", "test.csv"):
        pd.read_csv(name).assign(w=2, g=lambda frame: frame.index // 3).to_csv(name, index=False)
    assert "standard error" in fit(automl, "churn", "--weight W --group g --time-column joined")[0]
    assert automl("refit m.automl train.csv --out again.automl")[0] == 0
    line = "fit train.csv --target spend --ignore tier --ignore churn --template GLM --out v.automl"
    assert automl(f"{line} --validation test.csv --type age=category")[0] == 0
    scores = json.loads(automl("evaluate v.automl test.csv --json")[1])
    assert load("v.automl").estimated_loss_ == pytest.approx(scores["rmse"])


def test_names_cannot_steer_the_terminal(automl):
    table = pd.read_csv("train.csv").rename(columns={"age": "\x1b[2J[red]a"}).assign(**{"\x1b]0;x\a": 1})
    table.to_csv("train.csv", index=False)
    shown = [*fit(automl, "churn", "--template GLM"), *automl("inspect train.csv --target churn")[1:]]
    shown += automl("fit train.csv --target zzzzzzzz --out x")[1:]
    assert "\x1b" not in "".join(shown) and "\\x1b[2J[red]a" in shown[2]


@pytest.mark.parametrize(("target", "added"), [("spend", ["low", "high"]), ("churn", ["in_no", "in_yes"])])
def test_intervals_explanations_report_and_export(automl, target, added):
    fit(automl, target, "--exportable --max-latency-us 100000")
    predictions = pd.read_csv(io.StringIO(automl("predict m.automl test.csv --interval 0.8")[1]))
    model = load("m.automl")
    expected = (model.predict_interval if target == "spend" else model.predict_set)("test.csv", 0.8)
    np.testing.assert_allclose(predictions[added], expected)
    found = json.loads(automl("explain m.automl test.csv --json")[1])
    assert next(iter(found["importance"])) == "balance" and found["measure"].startswith("rise")
    values = [row["baseline"] + sum(row["columns"].values()) for row in found["contributions"]]
    np.testing.assert_allclose(values, predictions.iloc[:3, -3], atol=1e-6)
    assert "Partial dependence on balance" in automl("explain m.automl test.csv")[1]
    assert automl("report m.automl --out r.html --data test.csv")[0] == 0
    assert "300 rows that you gave" in Path("r.html").read_text("utf-8")
    assert "on 1,300 rows" in automl("export m.automl --onnx m.onnx --data test.csv")[1]
    assert (
        automl("predict m.automl test.csv --interval 90")[0]
        == automl("export m.automl --onnx m.automl")[0]
        == 2
    )
