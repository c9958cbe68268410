"""What docs/privacy.md says that every file holds, and the README's limits, where no other test holds them."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from automl import AutoMLClassifier, AutoMLRegressor, TemplateClassifier, TemplateRegressor, load
from game.fitted.base import parts_within
from game.fitted.computed import Featured

pytestmark = pytest.mark.filterwarnings("ignore::automl.AutoMLWarning")
QUICK = {"template": "GLM(alpha=?)", "max_trials": 1, "cv": 2, "n_jobs": 1, "random_state": 0}
ROWS = 300


def stored_bytes(model, tmp_path):
    model.save(tmp_path / "m.automl")
    with zipfile.ZipFile(tmp_path / "m.automl") as archive:
        return b"".join(map(archive.read, archive.namelist()))


def test_a_file_has_the_levels_of_two_rows_and_not_those_of_one(tmp_path):
    towns = ["north", "south"] * 148 + ["two-rows", "two-rows", "one-row", "another-row"]
    X = pd.DataFrame({"town": towns, "x": np.random.default_rng(0).normal(size=ROWS)})
    content = stored_bytes(AutoMLRegressor(**QUICK).fit(X, X["x"] ** 2), tmp_path)
    assert b"two-rows" in content
    assert b"one-row" not in content


@pytest.mark.parametrize("way", ["frame", "chunks of a frame", "chunks of a file"])
@pytest.mark.parametrize("spelling", ["patient{}@example.org", "Mr patient{} of Baker Street"])
def test_a_level_that_only_one_group_has_is_stored_nowhere(way, spelling, tmp_path):
    rng, person = np.random.default_rng(0), np.append(np.arange(ROWS - 9) // 3, 1000 + np.arange(9))
    table = pd.DataFrame({"person": person, "contact": [spelling.format(each) for each in person]})
    table.loc[:5, "contact"] = spelling.format("-of-two-people")
    table = table.assign(ward=[f"ward{each % 4}" for each in person], dose=rng.normal(size=ROWS))
    table = table.assign(y=table["dose"] + person % 4 + rng.normal(size=ROWS))
    table.to_csv(tmp_path / "t.csv", index=False)
    model = AutoMLRegressor(**QUICK, chunks=None if way == "frame" else 2)
    model.fit(tmp_path / "t.csv" if way.endswith("file") else table, target="y", groups="person")
    model.export_onnx(tmp_path / "m.onnx")
    model.report(tmp_path / "r.html")
    contents = [
        stored_bytes(model, tmp_path),
        *((tmp_path / name).read_bytes() for name in ("m.onnx", "r.html")),
    ]
    assert b"ward3" in contents[0]
    for content in contents:
        assert not [each for each in np.unique(person) if f"patient{each}".encode() in content]
    assert model.score(table, table["y"]) > 0.5


def test_a_word_of_one_row_predicts_as_one_that_was_never_seen():
    rng, words = np.random.default_rng(0), ["red", "green", "blue", "river", "house", "stone", "cloud", "field"]
    texts = [" ".join(rng.choice(words, 6)) for _ in range(ROWS)]
    target = np.array([text.count("red") for text in texts]) + rng.normal(0, 0.1, ROWS)
    texts[0], texts[1], texts[2] = f"{texts[0]} жжж", f"{texts[1]} щщщ", f"{texts[2]} щщщ"
    target[:3] += 10
    model = AutoMLRegressor(**QUICK).fit(pd.DataFrame({"note": texts}), target)
    once, twice, never = model.predict(
        pd.DataFrame({"note": [f"red house {word}" for word in ("жжж", "щщщ", "ююю")]})
    )
    assert once == pytest.approx(never)
    assert twice > never + 0.1


def test_a_sparse_column_of_one_row_predicts_as_an_empty_one():
    matrix = sparse.random(ROWS, 30_000, density=0.001, format="lil", random_state=0)
    target = np.arange(ROWS) % 2
    matrix[:, :3] = 0
    matrix[1, 0] = 1
    matrix[np.flatnonzero(target), 1] = 1
    model = AutoMLClassifier(max_trials=2, cv=2, n_jobs=1, random_state=0).fit(matrix.tocsr(), target)
    once, often, never = model.predict_proba(sparse.eye(3, 30_000, format="csr"))[:, 1]
    assert once == pytest.approx(never)
    assert often > never + 0.1


def test_stored_values_of_columns_have_no_tie_to_each_other(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 3)), columns=list("abc"))
    TemplateRegressor("Features(a * b){GLM}").fit(X, X["a"] * X["b"]).save(tmp_path / "m.automl")
    model = load(tmp_path / "m.automl")._model
    assert model.profile.quantiles.shape == (64, 3)
    assert (np.diff(model.profile.quantiles, axis=0) >= 0).all()
    [features] = [part for part in parts_within(model.fitted) if isinstance(part, Featured)]
    assert features.quantiles.size == 12


def test_a_file_has_at_most_eight_slices_of_thirty_rows_or_more():
    rng = np.random.default_rng(0)
    is_noisy = rng.random((2000, 12)) < np.append(np.full(11, 0.06), 0.005)
    noise = rng.normal(size=2000) * np.where(is_noisy.any(axis=1), 10, 1) * np.where(is_noisy[:, -1], 3, 1)
    X = np.column_stack([is_noisy, rng.normal(size=2000)])
    slices = AutoMLRegressor(**QUICK).fit(X, 20 * X[:, -1] + noise)._model.slices
    assert 1 <= len(slices) <= 8
    assert min(each.share for each in slices) * 2000 >= 30


def test_a_target_has_one_column_and_a_thousand_classes_at_most():
    X = np.arange(4004.0)[:, None] / 3
    labels = np.array([f"class {each}" for each in np.arange(4004) // 4])
    assert len(TemplateClassifier("Constant").fit(X[:4000], labels[:4000]).classes_) == 1000
    with pytest.raises(ValueError, match="1,000"):
        TemplateClassifier("Constant").fit(X, labels)
    with pytest.raises(ValueError, match="one value per row"):
        TemplateRegressor("Constant").fit(X, np.hstack([X, X]))


def test_series_keep_their_names_under_groups_and_may_be_given_by_position():
    days, shops = np.divmod(np.arange(ROWS), 10)
    X = pd.DataFrame({"day": days, "shop": [f"shop{each}" for each in shops]})
    target = shops + np.random.default_rng(0).normal(size=ROWS)
    model = AutoMLRegressor(**QUICK, time_column="day", series=[1]).fit(X, target, groups=shops)
    assert model._model.schema.timeline.series == ("shop",)


def test_a_formula_tests_the_repeated_values_of_a_text():
    notes = [f"paid by order number {each} today" if each % 3 else "left at the door" for each in range(ROWS)]
    X = pd.DataFrame({"note": notes})
    assert "rare(`note (value)`)" in TemplateRegressor("GLM").fit(X, X["note"].str.len()).formula()
