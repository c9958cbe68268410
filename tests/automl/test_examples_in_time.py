"""Examples at cut-offs have times and no calendar. Recent ones count more all the same."""

import numpy as np
import pytest

from automl.validation.scorer import Scorer
from evolution.aggregates.learners import example_templates
from evolution.space import ANYTHING, Space, chosen_nodes
from game.dataset import Column, Dataset
from game.metrics import metric_named


def examples(rows, label_window=7.0):
    values = np.random.default_rng(0).normal(size=(rows, 1))
    times = np.arange(rows, dtype=float)
    return Dataset(values, (Column("x"),), np.arange(rows) % 2, 2, times=times, label_window=label_window)


def templates_for(data):
    return example_templates(Space(data.shape, chosen_nodes(None, data.shape), ANYTHING))


def test_a_held_out_example_counts_half_for_each_sixth_that_is_later():
    data = examples(600)
    weights = Scorer.on(data, metric_named("log_loss", data.shape.task)).weights
    assert weights[-101] / weights[-1] == pytest.approx(0.5)


def test_the_first_learners_of_many_examples_weigh_the_recent_ones_more():
    assert {each.name for each in templates_for(examples(3000))} == {"Recent"}


def test_those_of_few_examples_weigh_all_alike():
    assert {each.name for each in templates_for(examples(300))} == {"GBM", "GLM", "GAM"}


def test_other_tables_keep_their_portfolio():
    assert templates_for(examples(3000, label_window=0.0)) == []
