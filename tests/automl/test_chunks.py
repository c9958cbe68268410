import re

import numpy as np
import pandas as pd
import pytest
from generated import customers

from automl import AutoMLClassifier, AutoMLRegressor, TemplateClassifier, load
from automl.chunks.partitioning import partitioned
from automl.chunks.shards import Shards
from automl.tables.inputs import FitInputs
from automl.tables.reading import Reading
from game.chunks import BUCKETS, chunk_buckets
from game.errors import InputError

X, Y = customers(5000)
X_NEW, Y_NEW = customers(seed=1)
SMALL_BATCHES = Reading(batch_cells=1)


def written(table, folder, kind):
    """As one file, or as a folder of three."""
    form, _, many = kind.partition(" ")
    parts = np.array_split(np.arange(len(table)), 3 if many else 1)
    for number, rows in enumerate(parts):
        getattr(table.iloc[rows], f"to_{form}")(folder / f"{number}.{form}", index=False)
    return folder if many else folder / f"0.{form}"


@pytest.mark.parametrize(
    ("kind", "target"),
    [("csv", "churn"), ("parquet", "spend"), ("csv folder", "spend"), ("parquet folder", "churn")],
)
def test_streamed_chunks_are_those_of_the_frame(tmp_path, kind, target):
    table = X.join(Y[target])
    expected, streamed = (
        partitioned(FitInputs(each, target=target, reading=SMALL_BATCHES), 0, tmp_path / "shards", np.inf)
        for each in (table, written(table, tmp_path, kind))
    )
    assert isinstance(streamed.rows, Shards) and streamed.schema == expected.schema
    for buckets in chunk_buckets(range(BUCKETS), 4):
        one, other = expected.rows.between(buckets), streamed.rows.between(buckets)
        np.testing.assert_allclose(np.c_[other.values, other.target], np.c_[one.values, one.target], atol=1e-9)


def test_every_row_is_in_one_chunk_with_its_group_and_weight(tmp_path):
    rows = np.arange(5000)
    table = pd.DataFrame(
        {"row": rows, "family": [f"f{row % 97}" for row in rows], "w": rows + 1, "y": 2.0 * rows}
    )
    given = FitInputs(
        written(table, tmp_path, "csv"), target="y", weights="w", groups="family", reading=SMALL_BATCHES
    )
    found = partitioned(given, 0, tmp_path / "shards", np.inf)
    chunks = [found.rows.between(buckets) for buckets in chunk_buckets(range(BUCKETS), 5)]
    assert sorted(row for chunk in chunks for row in chunk.values[:, 0]) == rows.tolist()
    assert sum(len(set(chunk.values[:, 0] % 97)) for chunk in chunks) == 97
    for chunk in chunks:
        np.testing.assert_array_equal([chunk.target / 2, chunk.weights - 1], [chunk.values[:, 0]] * 2)


@pytest.mark.filterwarnings("ignore:.*(copies|duplicate)")
def test_chunks_are_the_same_with_any_number_of_threads(tmp_path):
    # DuckDB gives a second thread work only beyond 100,000 rows. Duplicates make it sort and write them again.
    distinct = pd.DataFrame(np.random.default_rng(0).normal(size=(125_000, 4)), columns=[*"abcy"])
    path = written(pd.concat([distinct, distinct]), tmp_path, "parquet")
    one, several = (
        partitioned(
            FitInputs(path, target="y", threads=threads), 0, tmp_path / str(threads), np.inf
        ).rows.between(range(BUCKETS // 2))
        for threads in (1, 3)
    )
    assert len(np.unique(one.groups)) == len(one) / 2
    np.testing.assert_array_equal(np.c_[several.values, several.groups], np.c_[one.values, one.groups])


def test_a_file_sorted_by_class_works(tmp_path):
    path = written(X.join(Y["tier"]).sort_values("tier"), tmp_path, "csv")
    assert TemplateClassifier("GLM", chunks=8).fit(path, target="tier").score(X_NEW, Y_NEW["tier"]) > 0.85


@pytest.mark.parametrize(
    "template", ["GBM", "GLM", "SigmoidNorm", "NN", "DecisionTree", "NaiveBayes", "SVM", "KNN"]
)
def test_a_chunk_may_lack_a_class_and_have_a_constant_column(template):
    frame = X[:800].assign(rare=np.arange(800) < 2)
    labels = ["maybe", "maybe", *Y["churn"][2:800]]
    model = TemplateClassifier(template, chunks=4, random_state=0).fit(frame, labels)
    assert model.predict_proba(frame).shape == (800, 3)
    assert model.score(X_NEW.assign(rare=False), Y_NEW["churn"]) > 0.75


def test_a_hard_vote_is_a_share_of_the_chunks():
    shares = TemplateClassifier("KNN(k=2)", chunks=4, vote="hard").fit(X, Y["churn"]).predict_proba(X_NEW)
    assert set(shares.ravel()) == {0, 0.25, 0.5, 0.75, 1}


def test_a_search_turns_to_chunks_when_memory_is_short(tmp_path):
    frame, answers = customers(100_000 // X.shape[1] + 1000)
    path = written(frame.join(answers["spend"]), tmp_path, "parquet")
    model = AutoMLRegressor(max_trials=2, nodes=["GLM"], n_jobs=1, memory_limit="1MB", random_state=0).fit(
        path, target="spend"
    )
    board = model.leaderboard()
    assert re.fullmatch(r"across (\d) of \1 chunks", board["cause"][0]) and board[
        "weight"
    ].sum() == pytest.approx(1)
    assert model.estimated_loss_ == pytest.approx(0.3, abs=0.04)  # The noise in the table.
    model.save(tmp_path / "m.automl")
    np.testing.assert_array_equal(load(tmp_path / "m.automl").predict(X_NEW), model.predict(X_NEW))


def test_a_model_is_refitted_across_chunks():
    model = AutoMLClassifier(max_trials=2, chunks=2, random_state=0).fit(X[:1000], Y["churn"][:1000])
    assert model.refit(X, Y["churn"]).score(X_NEW, Y_NEW["churn"]) > 0.9


def test_files_with_other_columns_are_refused(tmp_path):
    X.join(Y).to_csv(tmp_path / "a.csv", index=False)
    X.join(Y).drop(columns="age").to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(InputError, match="has the column 'age'"):
        TemplateClassifier(chunks=2).fit(tmp_path, target="churn")


@pytest.mark.parametrize(("chunks", "message"), [(0, "from 1 to"), ("few", "auto"), (6000, "cannot fill")])
def test_a_bad_number_of_chunks_is_refused(chunks, message):
    with pytest.raises(InputError, match=message):
        TemplateClassifier(chunks=chunks).fit(X, Y["churn"])
