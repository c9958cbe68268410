"""What every registered node has to do."""

import json
from dataclasses import replace

import numpy as np
import pytest
from generated import dataset, fitted

from game.fitted.lowering import Program
from game.fitted.packing import pack, unpack
from game.metrics import metric_named
from game.registry import all_nodes

MEMBERS = {"leaf": "", "ensemble": "{DecisionTree, GLM}", "feature": "{GLM}", "adapter": "{GLM}"}
CASES = [
    pytest.param(node.name + MEMBERS[node.kind], task, id=f"{node.name}-{task}")
    for node in all_nodes()
    for task in ("regression", "binary", "multiclass")
    if node.name not in ("Constant", "Naive", "Smoothing", "Seasons", "Theta", "Intermittent")
    and (task != "regression" or "regression" in node.tasks)
]
pytestmark = pytest.mark.parametrize(("text", "task"), CASES)


def assert_valid(predictions, data):
    assert predictions.shape == (len(data), data.classes or 1)
    assert np.isfinite(predictions).all()
    if data.classes:
        assert predictions.min() >= 0
        np.testing.assert_allclose(predictions.sum(axis=1), 1, atol=1e-6)


def with_huge_values(data):
    largest, values = np.finfo(float).max, data.values.copy()
    values[:4, :2] = [[largest, largest], [largest, -largest], [-1e155, 1e155], [1e39, 0]]
    return values


def test_it_learns_the_rule_and_answers_for_huge_values(text, task):
    train, test = dataset(task), dataset(task, seed=1)
    model = fitted(text, train)
    huge = with_huge_values(test)
    assert_valid(model.predict(huge), test)
    np.testing.assert_allclose(Program(model).predict(huge), model.predict(huge), rtol=1e-6, atol=1e-9)
    predictions = model.predict(test.values)
    assert_valid(predictions, test)
    loss = metric_named("accuracy" if train.classes else "rmse", train.shape.task).loss
    constant = np.tile(train.prior, (len(test), 1))
    assert loss(test.target, predictions, test.row_weights) < 0.7 * loss(
        test.target, constant, test.row_weights
    )


def test_it_repeats_survives_packing_and_ignores_the_batch(text, task):
    train, values = dataset(task, 120), dataset(task, 30, seed=1).values
    expected = fitted(text, train).predict(values)
    arrays = {}
    packed = json.loads(json.dumps(pack(fitted(text, dataset(task, 120)), arrays), allow_nan=False))
    model = unpack(packed, arrays.__getitem__, trust=False)
    np.testing.assert_array_equal(model.predict(values), expected)
    np.testing.assert_allclose(np.vstack([model.predict(row[None]) for row in values]), expected, atol=1e-9)


def test_it_follows_the_weights(text, task):
    data, test = dataset(task, 600), dataset(task, seed=1)
    misleading = np.arange(len(data)) % 3 > 0
    opposite = data.classes - 1 - data.target if data.classes else -data.target
    data = replace(
        data, target=np.where(misleading, opposite, data.target), weights=np.where(misleading, 1e-3, 1)
    )
    predictions = fitted(text, data).predict(test.values)
    assert np.corrcoef(predictions[:, -1], test.target)[0, 1] > 0.2


def test_it_answers_with_no_time_and_with_few_rows(text, task):
    data = dataset(task)
    assert_valid(fitted(text, data, deadline=0).predict(data.values), data)
    assert_valid(fitted(text, data.take(np.arange(4))).predict(data.values), data)
