from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from generated import dataset, fitted
from hypothesis import given, settings
from hypothesis import strategies as st

from game.fitted.booster import Booster
from game.fitted.composite import Average
from game.fitted.lowering import Program
from game.fitted.pooling import pooled
from game.fitted.steps import Lookup


def mixed(rng, rows, levels):
    """Numbers with and without gaps, and two categories."""
    values = np.column_stack([rng.normal(size=(rows, 3)), rng.integers(levels, size=(rows, 2))])
    values[:, 1:4][rng.random((rows, 3)) < 0.1] = np.nan
    return values


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.sampled_from([2, 9, 33, 300]),
    st.sampled_from([1, 3]),
    st.sampled_from([3, 70]),
    st.sampled_from([1, 40, 500]),
)
def test_boosters_score_as_lightgbm_does(leaves, outputs, levels, least_rows):
    rng = np.random.default_rng(leaves)
    values = mixed(rng, 600, levels)
    target = (np.nansum(values, axis=1) + 2 * np.isnan(values[:, 1])).astype(int) % 3
    how = {"num_leaves": leaves, "min_data_in_leaf": least_rows, "min_data_per_group": 1, "cat_smooth": 1}
    how |= {"verbose": -1, "num_threads": 1, "feature_pre_filter": False}
    how |= {"objective": "multiclass", "num_class": 3} if outputs > 1 else {}
    booster = lightgbm.train(how, lightgbm.Dataset(values, target, categorical_feature=[3, 4]), 5)
    model = Booster(Booster.text_of(booster.model_to_string()), "identity", np.zeros(outputs), 1.0)
    asked = mixed(rng, 300, levels + 40)
    asked[:20] = np.nan
    splits = booster.trees_to_dataframe().query("decision_type == '<='")
    splits = splits[splits["threshold"].astype(float).abs() > 1e-30].head(50)  # Less is zero to LightGBM.
    columns = [int(name.removeprefix("Column_")) for name in splits["split_feature"]]
    asked[20 + np.arange(len(splits)), columns] = splits["threshold"].astype(float)
    expected = booster.predict(asked, raw_score=True).reshape(len(asked), -1)
    np.testing.assert_allclose(model.predict(asked), expected, atol=1e-6)
    np.testing.assert_allclose(Program(model).predict(asked), expected, atol=1e-6)
    np.testing.assert_allclose(Program(model).predict(asked[-1:]), expected[-1:], atol=1e-6)


def fold_models(template, data, folds):
    places, sharing_encoders = np.arange(len(data)) % folds, replace(data, whole=data)
    return [fitted(template, sharing_encoders.take(np.flatnonzero(places != fold))) for fold in range(folds)]


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_pooled_neighbours_are_those_of_the_whole_table(task):
    data, new = dataset(task).take(np.arange(400) % 300), dataset(task, seed=1).values
    [model] = pooled(fold_models("KNN(k=12)", data, 5)).members
    distinct = pooled(fold_models("KNN(k=12)", dataset(task), 5))
    assert model.model.k == 15 and len(model.model.rows) == 400
    expected = fitted("KNN(k=15)", dataset(task)).predict(new)
    np.testing.assert_allclose(distinct.predict(new), expected, atol=1e-9)


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_pooled_forests_keep_each_folds_first_trees(task):
    data, new = dataset(task), dataset(task, seed=1).values
    model = pooled(folds := fold_models("RandomForest(trees=20)", data, 5))
    expected = Average.of(
        [replace(each, model=replace(each.model, roots=each.model.roots[:12])) for each in folds]
    )
    np.testing.assert_allclose(model.predict(new), expected.predict(new))
    assert len(model.members[0].model.leaves) < 0.7 * len(folds[0].model.leaves)


@pytest.mark.parametrize("seed", range(5))
def test_a_lookup_agrees_with_a_dictionary(seed):
    rng = np.random.default_rng(seed)
    keys = tuple(np.unique(rng.choice([-2.5, 0, 1, 3, np.inf], size)) for size in (1, 4, 9))
    tables = tuple(rng.normal(size=(len(own) + 1, 2)) for own in keys)
    values = rng.choice([-9, -2.5, 0, 1, 2, 3, 7, np.nan], (50, 4))

    def looked_up(row):
        for value, own, table in zip(row[[3, 0, 2]], keys, tables, strict=True):
            yield from dict(zip(own, table, strict=False)).get(np.inf if np.isnan(value) else value, table[-1])

    step, expected = Lookup(np.array([1]), np.array([3, 0, 2]), keys, tables), []
    for row in values:
        expected.append([row[1], *looked_up(row)])
    np.testing.assert_array_equal(step.transform(values), expected)
    np.testing.assert_array_equal(Program(step, Lookup.transform).predict(values), expected)
