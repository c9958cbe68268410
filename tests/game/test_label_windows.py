"""No split, and no learned feature, lets a row use a target whose label window reaches past its cut-off."""

from dataclasses import replace

import numpy as np
import pytest

from automl.tables.scoring import ScoreBlocks
from automl.validation.folds import own_folds, without_overlaps
from game.cross_fitting import CrossFitting, SourceTotals
from game.dataset import Column, Dataset
from game.errors import InputError
from game.history.calendar import Calendar
from game.stopping import with_eval_set

RNG = np.random.default_rng(0)


def examples(window, cutoffs=30, spacing=7.0):
    times = RNG.permutation(np.repeat(19_000.1 + spacing * np.arange(cutoffs), 10))
    target = RNG.normal(size=len(times))
    columns = (Column("cutoff", calendar=Calendar("day", horizon=1)),)
    return Dataset(times[:, None], columns, target, times=times, label_window=window)


@pytest.mark.parametrize(("window", "gap"), [(7.0, 7), (28.0, 28), (29.0, 35)])
def test_training_ends_one_window_before_the_scored_period(window, gap):
    data = examples(window)
    given = without_overlaps(replace(data, label_window=0).folds(3, RNG), data)
    for train, scored in [*data.folds(3, RNG), data.holdout(0.2, RNG), *own_folds(data, 3, 0), *given]:
        assert data.times[scored].min() - data.times[train].max() == pytest.approx(gap)
    stopped = with_eval_set(data, RNG)
    assert stopped.eval_set.times.min() - stopped.times.max() == pytest.approx(gap)


def test_a_long_window_scores_the_last_cutoff_alone_and_a_longer_one_is_refused():
    data = examples(29 * 7.0)
    [(train, scored)] = own_folds(data, 3, 0)
    assert (len(train), len(scored)) == (10, 10)
    with pytest.raises(InputError, match="label window"):
        own_folds(examples(30 * 7.0), 3, 0)


def test_a_target_encoding_waits_for_the_windows_to_end():
    data = examples(28.0, cutoffs=15)
    rule = CrossFitting.of(data, 15).in_folds(data, 10, RNG)
    is_known = data.times + 27.9 < data.times[:, None]
    totals = SourceTotals(rule, np.zeros(len(data), dtype=int), 1).of(data.target)
    np.testing.assert_allclose(totals, is_known @ data.target, atol=1e-9)


def test_a_texts_score_waits_for_the_windows_to_end():
    data = examples(14.0, cutoffs=9)
    blocks = ScoreBlocks.of(data)
    numbers = blocks.numbers(data.times, np.arange(len(data)))
    for block in range(len(blocks)):
        expected = np.flatnonzero(data.times + 13.9 < data.times[numbers == block].min())
        np.testing.assert_array_equal(blocks.sources(block, numbers), expected)


def test_examples_with_label_windows_are_not_series():
    assert examples(0.0).shape.has_series
    assert not examples(7.0).shape.has_series
