"""Free text: its vectors, its scores, and what those may not know."""

import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import PredefinedSplit

from automl import AutoMLClassifier, TemplateClassifier, load
from automl.chunks.partitioning import partitioned
from automl.tables.inputs import FitInputs
from automl.tables.text.ridge import RidgeProblem
from automl.tables.text.tfidf import LETTER, Counts, Vectoriser, _words_in
from automl.validation.folds import with_given_folds
from automl.validation.text_scores import with_text_scores
from game.chunks import BUCKETS

RNG = np.random.default_rng(0)
WORDS = np.array(["".join(RNG.choice(list("abcdefgh"), RNG.integers(4, 9))) for _ in range(1500)])
SHARES = (odds := 1 / np.arange(5, 1505)) / odds.sum()
ROWS = 600


def reviews(rows, seed=0):
    """Each of 1,500 words moves the target a little."""
    drawn = np.random.default_rng(seed).choice(len(WORDS), (rows, 8), p=SHARES)
    merit = np.random.default_rng(9).normal(size=len(WORDS))[drawn].sum(axis=1)
    return pd.DataFrame({"review": list(map(" ".join, WORDS[drawn])), "y": (merit > 0).astype(int)})


TABLE = reviews(ROWS)
TEXTS = TABLE["review"].tolist()


def test_terms_are_those_of_scikit_learn():
    counts = Counts.of(TEXTS)
    ours = Vectoriser.of(counts, 10**6).matrix(counts).terms
    theirs = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit_transform(TEXTS)
    assert ours.shape == theirs.shape
    np.testing.assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-5)


@settings(max_examples=300)
@given(
    st.lists(st.text("ab'\u2019 ,\t\x00\x1c\xa0\xdf\u597d\U0001f600") | st.text("a' ") | st.text(), max_size=4)
)
def test_words_are_those_of_a_regular_expression(texts):
    word = re.compile(rf"{LETTER}+(?:'{LETTER}+)?|\S")
    folded = [text.casefold().replace("\u2019", "'") for text in texts]
    expected = [(row, each) for row, text in enumerate(folded) for each in word.findall(text)]
    rows, codes, words = _words_in(texts)
    assert [(row, words[code]) for row, code in zip(rows, codes, strict=True)] == expected


def test_the_parts_of_words_are_those_of_scikit_learn():
    words = [*dict.fromkeys(WORDS[:200].tolist()), "a", "ab", "naïve", "अच्छा"]
    ours = Counts.of([" ".join(words)]).grams
    ours = type(ours)((ours.data, np.unique(ours.indices, return_inverse=True)[1], ours.indptr))
    theirs = CountVectorizer(analyzer="char_wb", ngram_range=(2, 5), binary=True).fit_transform(words)
    np.testing.assert_array_equal((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray())


def test_the_plain_score_is_scikit_learns_ridge():
    counts, y, weights = Counts.of(TEXTS), TABLE[["y"]].to_numpy(np.float32), RNG.uniform(0.5, 2, ROWS)
    matrix, rows = Vectoriser.of(counts, 10**6).matrix(counts), np.arange(ROWS)
    found, bias = RidgeProblem(matrix, rows, np.zeros((ROWS, 0), np.float32), y, weights).solved(rows)
    ridge = Ridge(1.5, tol=1e-8).fit(whole := matrix.whole().astype(float), y[:, 0], weights / weights.mean())
    expected = ridge.predict(whole) - np.average(y[:, 0], weights=weights)
    np.testing.assert_allclose((matrix.times(found) + bias)[:, 1], expected, atol=2e-3)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text(st.characters(), max_size=12), min_size=1, max_size=6))
def test_any_text_has_a_finite_vector_that_does_not_depend_on_the_others(texts):
    vectoriser = Vectoriser.of(counts := Counts.of(texts * 2), 100)
    together = vectoriser.matrix(counts).whole().toarray()
    assert np.isfinite(together).all()
    alone = vectoriser.matrix(Counts.of(texts[:1])).whole().toarray()
    np.testing.assert_allclose(alone, together[:1], atol=1e-6)


@pytest.mark.filterwarnings("ignore:The column 'review' gives")
@pytest.mark.parametrize(
    ("filler", "pair", "space"),
    [
        ("यह वह फिल्म आज बहुत कहानी लोग शहर", ("काम", "कीम"), " "),
        ("วันนี้ อาหาร ร้าน มาก คน เมือง ที่ และ", ("ดี", "แย่"), ""),
        ("今天 我们 这个 电影 非常 故事 城市 朋友", ("好", "差"), ""),
    ],
    ids=["vowel signs", "no spaces", "characters"],
)
def test_text_in_any_script_is_learned(filler, pair, space):
    y = RNG.integers(2, size=ROWS)
    texts = [space.join(RNG.permutation([*RNG.choice(filler.split(), 6), pair[each]])) for each in y]
    X = pd.DataFrame({"review": pd.Categorical(texts)})
    assert TemplateClassifier("GLM").fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.97


def test_more_rows_give_a_better_model_though_texts_then_repeat():
    test, losses = reviews(1000, 1), []
    for table in (TABLE, pd.concat([reviews(3000), TABLE[:10].sample(10_000, replace=True, random_state=0)])):
        model = TemplateClassifier("GLM").fit(table, target="y")
        losses.append(log_loss(test["y"], model.predict_proba(test[["review"]])))
    assert losses[1] < 0.8 * losses[0] < 0.8 * np.log(2)


def test_short_strings_that_repeat_are_a_category_too():
    titles = np.array([" ".join(RNG.choice(WORDS[:6], 4)) for _ in range(150)])
    picks = RNG.integers(150, size=600)
    X, y = pd.DataFrame({"title": titles[picks]}), RNG.integers(2, size=150)[picks]
    model = TemplateClassifier("TargetEncode(smoothing=1){GLM}").fit(X[:450], y[:450])
    assert model.score(X[450:], y[450:]) > 0.8


def in_memory(table, tmp_path, cv=None, **roles):
    inputs = FitInputs(table, target="y", **roles)
    prepared = (examples := inputs.whole()).prepared(inputs.target_for)
    held_out = inputs.held_out(prepared.schema)
    whole = with_text_scores(with_given_folds(examples, prepared, None, cv, held_out), examples, held_out, 1)
    return whole.prepared.data


def in_shards(table, tmp_path, **roles):
    table.to_parquet(path := tmp_path / f"{table['y'].sum()}.parquet")
    (folder := path.with_suffix("")).mkdir()
    return partitioned(FitInputs(path, target="y", **roles), 0, folder, np.inf, 1).rows.between(range(BUCKETS))


def moved(read, table, flipped, *arguments, **roles):
    """Mark the rows whose scores change when some targets do."""
    other = table.assign(y=np.where(flipped, 1 - table["y"], table["y"]))
    one, two = (read(each, *arguments, **roles) for each in (table, other))
    scores = ["score" in each.part for each in one.columns]
    return (np.abs(one.values - two.values)[:, scores] > 0).any(axis=1)


@pytest.mark.parametrize("read", [in_memory, in_shards])
def test_no_score_knows_its_own_target_its_groups_or_a_later_one(read, tmp_path_factory):
    rows, new = np.arange(ROWS), tmp_path_factory.mktemp
    changes = moved(read, TABLE, rows == 7, new("own"))
    assert not changes[7] and changes.mean() > 0.5
    changes = moved(read, TABLE.assign(author=rows % 40), rows % 40 == 3, new("groups"), groups="author")
    assert not changes[rows % 40 == 3].any() and changes.mean() > 0.5
    for cut in (30, 250):
        changes = moved(read, TABLE.assign(day=rows / 2), rows >= cut, new("time"), time_column="day")
        assert not changes[: cut + 1].any() and changes[-1]


def test_no_score_knows_the_targets_of_the_users_own_fold(tmp_path):
    folds = np.arange(ROWS) * 7 % 3
    changes = moved(in_memory, TABLE, (folds == 1) & (np.arange(ROWS) < 60), tmp_path, PredefinedSplit(folds))
    assert changes.tolist() == (folds != 1).tolist()
    one, two = (in_memory(TABLE, tmp_path, validation=reviews(50, 1).assign(y=y)) for y in (0, 1))
    assert "score" in one.columns[-1].part
    np.testing.assert_array_equal(one.values, two.values)


def test_text_that_says_nothing_seldom_gets_scores_and_never_backward_ones(tmp_path):
    kept = []
    for seed in range(12):
        data = in_memory(TABLE.assign(y=np.random.default_rng(seed).integers(2, size=ROWS)), tmp_path)
        if "score" in data.columns[-1].part:
            kept.append(np.corrcoef(data.values[:, -2:].sum(axis=1), data.target)[0, 1])
    assert len(kept) <= 4 and all(0 < each < 0.25 for each in kept)


def test_a_saved_model_predicts_the_same_and_holds_no_word(tmp_path):
    table = TABLE.assign(review=TABLE["review"] + np.where(np.arange(ROWS) == 5, " zzyzx", ""))
    (model := TemplateClassifier("GLM").fit(table, target="y")).save(tmp_path / "m.automl")
    X, again = table[["review"]], load(tmp_path / "m.automl")
    np.testing.assert_array_equal(again.predict_proba(X), model.predict_proba(X))
    np.testing.assert_allclose(again.predict_proba(X[3:4]), model.predict_proba(X)[3:4], atol=1e-6)
    with zipfile.ZipFile(tmp_path / "m.automl") as archive:
        assert not any(WORDS[0].encode() in archive.read(name) for name in archive.namelist())
    # A word of one row is as unknown as one of none.
    once, never = model.predict_proba(pd.DataFrame({"review": [f"{TEXTS[0]} {x}" for x in ("zzyzx", "qqwqv")]}))
    np.testing.assert_array_equal(once, never)


@pytest.mark.filterwarnings("ignore:This table is unlike")
def test_a_run_goes_on_under_another_time_limit(tmp_path):
    table, options = reviews(5000), {"run_dir": tmp_path, "n_jobs": 1, "cv": 2, "template": "GLM(alpha=?)"}
    first = AutoMLClassifier(time_budget=0.9, max_trials=1, **options).fit(table, target="y")
    again = AutoMLClassifier(max_trials=2, **options).fit(table, target="y")
    weights = [each._model.schema.fields[0].scores.projection.weights for each in (first, again)]
    np.testing.assert_array_equal(*weights)
