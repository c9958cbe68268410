"""Gaps, sentinels and float32 in the learners' inputs."""

from dataclasses import replace

import numpy as np
import pytest
from generated import fitted, numeric

from game.thresholds import between_values


@pytest.mark.parametrize("text", ["GBM(rate=0.3)", "GBM(rate=0.3, leaves=100, min_leaf=2)"])
@pytest.mark.parametrize("sign", [1, -1])
def test_boosting_reads_a_new_gap_as_the_median(text, sign):
    rng = np.random.default_rng(0)
    values = np.column_stack([sign * rng.integers(1950, 2020, 801), rng.normal(size=801)])
    model = fitted(text, numeric(values, values.sum(axis=1)))
    gap, median = model.predict(np.array([[np.nan, 0], [np.median(values[:, 0]), 0]]))
    assert gap == pytest.approx(median, abs=1.5)


def test_early_stopping_reads_a_new_gap_as_the_model_does():
    years = np.arange(1950.0, 2250)[:, None]
    eval_set = numeric(np.vstack([years[::9], [[np.nan]]]), np.append(years[::9], 2100))
    model = fitted("GBM(rate=0.3)", replace(numeric(years, years[:, 0]), eval_set=eval_set))
    assert model.predict(eval_set.values)[-1] == pytest.approx(2100, abs=10)


@pytest.mark.parametrize("text", ["DecisionTree", "RandomForest(trees=5)", "ExtraTrees(trees=5)", "GLM", "SVM"])
@pytest.mark.parametrize(
    ("codes", "share"),
    [([999999999], 0.05), ([-999], 0.05), ([999999999], 0.7), ([-1e12, 9999, 999999999], 0.1), ([1e30], 0)],
)
def test_a_sentinel_leaves_its_column_usable(text, codes, share):
    rng = np.random.default_rng(0)
    truth = rng.random(400)
    coded = rng.random(400) < share
    coded[0] = True
    values = np.where(coded, rng.choice(codes, 400), truth)[:, None]
    model = fitted(text, numeric(values, np.where(coded, 0.5, truth)))
    new = np.append(grid := np.linspace(0.05, 0.95, 50), codes[-1])
    assert np.abs(model.predict(new[:, None])[:, 0] - [*grid, 0.5]).mean() < 0.04


@pytest.mark.parametrize("keep_rows", [True, False])
@pytest.mark.parametrize(
    ("codes", "share"),
    [([999999999], 0.05), ([-999], 0.05), ([999999999], 0.7), ([-1e12, 9999, 999999999], 0.1), ([1e30], 0)],
)
def test_naive_bayes_learns_from_a_column_and_from_its_sentinels(codes, share, keep_rows):
    rng = np.random.default_rng(0)
    truth, coded = rng.random((600, 2)), rng.random(600) < share
    coded[0] = True
    values = np.column_stack([truth[:, 0], np.where(coded, rng.choice(codes, 600), truth[:, 1])])
    target = (coded | (truth[:, 1] < 0.5)).astype(int)
    model = fitted("NaiveBayes", numeric(values, target, 2), keep_rows=keep_rows)
    is_right = model.predict(values).argmax(axis=1) == target
    assert is_right[~coded].mean() > 0.93 and (not share or is_right[coded].all())


def test_a_tree_tells_sentinels_apart_and_sees_past_a_far_cluster():
    rng = np.random.default_rng(0)
    flags = rng.choice([0, 1, 999999998, 999999999], 400)
    ages = np.where(rng.random(400) < 0.1, rng.uniform(1e9, 1e10, 400), rng.integers(18, 80, 400))
    for column, target in [(flags, flags % 2), (ages, ages > 40)]:
        values = column[:, None].astype(float)
        model = fitted("DecisionTree", numeric(values, target.astype(int), 2))
        np.testing.assert_array_equal(model.predict(values).argmax(axis=1), target)


@pytest.mark.parametrize(
    "text",
    [
        "TargetEncode(keep=true, numbers=true){GLM}",
        "Crosses{GLM}",
        "GBM(rate=0.3)",
        "RandomForest(trees=5)",
        "DecisionTree(min_leaf=1, depth=20)",
    ],
)
@pytest.mark.parametrize("fitted_as", [np.float64, np.float32])
def test_float32_gives_the_same_predictions(text, fitted_as):
    rng = np.random.default_rng(0)
    steps, new = rng.integers(30, size=(2, 600, 2))
    steps[:, 1] -= steps[:, 1] % 2  # New values then lie midway between known ones.
    target = rng.normal(size=30)[steps].sum(axis=1) + steps.prod(axis=1) % 3
    model = fitted(text, numeric((steps / 10 + 0.01).astype(fitted_as).astype(float), target))
    new = new / 10 + 0.01
    np.testing.assert_allclose(
        model.predict(new.astype(np.float32).astype(float)), model.predict(new), atol=1e-5
    )


def test_no_tree_splits_sums_that_differ_only_by_rounding():
    values = np.random.default_rng(0).integers(1, 60, (800, 2)) / 10 + 0.01
    model = fitted("Arithmetic(depth=1){GBM(rate=0.3)}", numeric(values, np.sin(3 * (values @ [1, -1]))))
    np.testing.assert_allclose(
        model.predict(values.astype(np.float32).astype(float)), model.predict(values), atol=1e-5
    )


def test_long_codes_stay_apart_in_a_lookup():
    codes = 10.0**9 + np.arange(400)[:, None] % 10
    model = fitted("TargetEncode(numbers=true, smoothing=1){GLM}", numeric(codes, codes[:, 0] % 2))
    np.testing.assert_allclose(model.predict(codes), codes % 2, atol=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_moving_a_threshold_moves_no_training_row(seed):
    rng = np.random.default_rng(seed)
    offered = np.array([-np.inf, -3, 0, 1e-35, 1, np.nextafter(1, 2), 2.5, 1e100, np.inf])
    matrix = rng.choice([*offered[1:-1], np.nan], (6, 3))
    thresholds, columns = rng.choice(offered, 40), rng.integers(3, size=40)
    moved = between_values(thresholds, columns, matrix)
    np.testing.assert_array_equal(matrix[:, columns] <= moved, matrix[:, columns] <= thresholds)


@pytest.mark.parametrize("seed", range(12))
def test_poisson_boosting_takes_one_positive_row(seed):
    values = np.random.default_rng(0).normal(size=(200, 2))
    model = fitted("GBM(loss=poisson, rate=0.3)", numeric(values, np.eye(200)[3]), seed)
    assert 0 < model.predict(values).mean() < 0.02
