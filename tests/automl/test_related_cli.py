"""The commands with --related, as a newcomer uses them."""

import io
import json
import shlex
import sys
import warnings
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from generated_shop import churn, shop, write_folder
from sklearn.metrics import log_loss

from automl import AutoMLClassifier, AutoMLWarning, Database, load
from automl.cli.main import main

TABLES = shop()
QUESTION = "--for customers --target 'count(orders[next 28D]) == 0' --where 'count(orders[56D]) > 0'"
QUICK = "--max-trials 2 --folds 3 --jobs 1 --nodes GLM"
NAMED = f"--template 'Features(count(orders[84D])){{GLM}}' {QUICK}"


@pytest.fixture(scope="module")
def automl(tmp_path_factory):
    """Runs a command line in a folder with the shop's tables; gives its exit code, output and errors."""

    def run(line):
        out, err = io.StringIO(), io.StringIO()
        with (
            patch.object(sys, "argv", ["automl", *shlex.split(line)]),
            redirect_stdout(out),
            redirect_stderr(err),
            warnings.catch_warnings(),
            pytest.raises(SystemExit) as end,
        ):
            main()
        return end.value.code or 0, out.getvalue(), err.getvalue()

    with chdir(tmp_path_factory.mktemp("related")):
        write_folder(TABLES, Path("shop"))
        pd.concat(churn(TABLES), axis=1).to_csv("train.csv", index=False)
        pd.concat(churn(TABLES, [11]), axis=1).to_csv("test.csv", index=False)
        yield run


def succeeded(result):
    code, out, err = result
    assert code == 0, err
    return out


@pytest.fixture(scope="module")
def asked(automl):
    return automl(f"fit --related shop {QUESTION} {QUICK} --run-dir run --out asked.automl")


@pytest.fixture(scope="module")
def fitted(automl):
    return succeeded(automl(f"fit train.csv --target churn --related shop {NAMED} --out m.automl"))


def test_one_command_prints_the_schema_and_says_what_comes_next(asked):
    _, out, err = asked
    assert "placed" in err
    assert "automl predict asked.automl --related shop" in out


def test_a_warning_about_the_tables_is_kept_for_the_report(automl):
    customers = TABLES["customers"]
    write_folder(TABLES | {"customers": customers.head(len(customers) * 3 // 4)}, Path("fewer"))
    succeeded(automl(f"fit --related fewer {QUESTION} {NAMED} --out fewer.automl"))
    succeeded(automl("report fewer.automl --out fewer.html"))
    assert "The link orders.customer_id matches no key" in Path("fewer.html").read_text()


def test_a_model_keeps_the_warnings_of_a_database_that_was_opened_in_python(tmp_path):
    customers = TABLES["customers"]
    write_folder(TABLES | {"customers": customers.head(len(customers) * 3 // 4)}, tmp_path / "fewer")
    with pytest.warns(AutoMLWarning, match="matches no key"):
        database = Database(tmp_path / "fewer", verbose=False)
    examples = database.examples("customers", "count(orders[next 28D]) == 0")
    model = AutoMLClassifier(template="GLM", n_jobs=1).fit(examples, target="target", related=database)
    model.report(tmp_path / "fewer.html")
    assert "The link orders.customer_id matches no key" in (tmp_path / "fewer.html").read_text()


def test_predict_scores_every_such_customer_as_of_now(automl, asked):
    scores = pd.read_csv(io.StringIO(succeeded(automl("predict asked.automl --related shop --keep email"))))
    orders = TABLES["orders"]
    recent = orders[orders["placed"] >= Database("shop").now - pd.Timedelta(days=56)]
    emails = TABLES["customers"].set_index("customer_id")["email"]
    assert sorted(scores["customer_id"]) == sorted(recent["customer_id"].unique())
    assert scores["email"].tolist() == emails[scores["customer_id"]].tolist()


def test_a_run_from_a_question_resumes_to_the_same_model(automl, asked):
    succeeded(automl("resume run --out resumed.automl"))
    first, second = (load(name) for name in ("asked.automl", "resumed.automl"))
    assert second.estimated_loss_ == pytest.approx(first.estimated_loss_)


def test_a_refit_asks_the_question_again(automl, asked):
    succeeded(automl("refit asked.automl --related shop --jobs 1 --out again.automl"))
    first, second = (load(name)._model.schema.related for name in ("asked.automl", "again.automl"))
    assert (second.question, second.aggregates) == (first.question, first.aggregates)


def test_a_question_may_read_a_column_that_the_model_ignores(automl):
    question = "--for customers --target 'count(orders[next 28D]) == 0' --where \"country == 'DE'\""
    succeeded(automl(f"fit --related shop {question} --ignore customers.country {NAMED} --out german.automl"))
    scores = pd.read_csv(io.StringIO(succeeded(automl("predict german.automl --related shop --keep country"))))
    assert set(scores["country"]) == {"DE"}


def test_a_column_of_tables_without_times_is_learned_as_classes_and_can_be_refitted(automl):
    orders = TABLES["orders"].drop(columns="placed")
    counts = TABLES["customers"]["customer_id"].map(orders["customer_id"].value_counts())
    customers = TABLES["customers"].assign(is_loyal=(counts > 10).astype(int))
    write_folder({"customers": customers, "orders": orders}, Path("undated"))
    template = NAMED.replace("84D", "all")
    succeeded(automl(f"fit --related undated --for customers --target is_loyal {template} --out loyal.automl"))
    succeeded(automl("refit loyal.automl --related undated --jobs 1 --out loyal.automl"))
    assert load("loyal.automl").classes_.tolist() == [0, 1]


def test_examples_are_written_for_a_question(automl):
    examples = pd.read_csv(io.StringIO(succeeded(automl(f"examples --related shop {QUESTION}"))))
    assert examples.columns.tolist() == ["customer_id", "cutoff", "target"]


def test_evaluate_scores_the_predictions(automl, fitted):
    scores = json.loads(succeeded(automl("evaluate m.automl test.csv --related shop --json")))
    predicted = pd.read_csv(io.StringIO(succeeded(automl("predict m.automl test.csv --related shop"))))
    expected = log_loss(pd.read_csv("test.csv")["churn"], predicted.filter(like="p_"))
    assert scores["log_loss"] == pytest.approx(expected)


def test_written_aggregates_are_enough_to_predict_from(automl, fitted):
    succeeded(automl("features m.automl test.csv --related shop --out values.csv"))
    alone, joined = (
        pd.read_csv(io.StringIO(succeeded(automl(f"predict m.automl {rows}")))).filter(like="p_")
        for rows in ("values.csv", "test.csv --related shop")
    )
    np.testing.assert_allclose(alone, joined)


def test_the_report_and_the_explanation_name_the_aggregates(automl, fitted):
    succeeded(automl("report m.automl --data test.csv --related shop --out report.html"))
    assert "count(orders[84D])" in Path("report.html").read_text(encoding="utf-8")
    assert "count(orders[84D])" in succeeded(automl("explain m.automl test.csv --related shop"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"fit shop {QUESTION} --out x.automl", "give shop as --related"),
        ("fit shop --target 'count(orders[next 7D])' --out x.automl", "give them as --related"),
        ("fit --related shop --target churn --out x.automl", "give --for"),
        ("fit --related shop --for customer --target 'count(orders[next 7D])' --out x.automl", "'customers'"),
        ("fit train.csv --target churn --related shop --out shop/orders.csv", "would be overwritten"),
        ("predict m.automl test.csv", "give the database as related= (--related)"),
        ("predict m.automl --related shop", "give DATA with the columns 'customer_id', 'cutoff'"),
        ("predict asked.automl", "Give --related"),
        ("predict asked.automl shop", "--related shop"),
    ],
)
def test_a_mistake_gets_its_cure(automl, asked, fitted, line, message):
    code, _, err = automl(line)
    assert code == 2
    assert message in err
