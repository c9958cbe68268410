"""No model of a search gets more rows than its time can use, and no worker holds the whole table."""

import joblib
import numpy as np
import pandas as pd
import pytest

from automl.execution.fit_task import Folds
from automl.search.sizing import most_rows
from automl.tables.examples import Examples
from automl.tables.target_inference import target_for
from automl.tables.text_limit import readable_in
from automl.tables.thinning import rows_of_a_share
from automl.validation.folds import at_most, extra_splits
from game.dataset import Dataset, number_columns
from game.shape import Shape


def table(rows, columns=1, **roles):
    values = np.random.default_rng(0).normal(size=(rows, columns))
    return Dataset(values, number_columns("x", columns), np.arange(rows) % 2, 2, **roles)


def test_more_time_gives_a_model_more_rows_and_at_last_all():
    shape = Shape(1_000_000, 20, 4, 100, 2, 0)
    assert [most_rows(shape, seconds) for seconds in (3, 60, 100, 300, np.inf)] == [
        291_666,
        291_666,
        479_166,
        1_000_000,
        1_000_000,
    ]
    assert most_rows(Shape(300_000, 500, 0, 0, 2, 0), 3) == 300_000


def test_in_time_order_the_latest_rows_are_kept():
    assert at_most(3, np.arange(2, 10), table(10, times=-np.arange(10.0)), 0).tolist() == [2, 3, 4]


def test_extra_splits_learn_from_the_rows_passed_over_and_never_from_the_holdout():
    data, scored = table(1000), np.arange(100)
    train = at_most(400, np.arange(100, 1000), data, 0)
    extra = [own for own, _ in extra_splits(data, (train, scored), 400, 0)]
    assert [len(np.unique(own)) for own in (train, *extra)] == [400, 400, 400]
    assert np.unique([train, *extra]).tolist() == list(range(100, 1000))


def test_a_worker_reads_the_same_rows_from_a_mapped_file(tmp_path):
    rows = np.random.default_rng(0).permutation(110_000)
    folds = Folds(table(len(rows), 40), ((rows[:900], rows[900:1000]),))
    joblib.dump(folds, tmp_path / "workspace")
    ours, theirs = folds.dataset(0), joblib.load(tmp_path / "workspace", mmap_mode="r").dataset(0)
    np.testing.assert_array_equal(theirs.values, folds.data.values[rows[:900]])
    np.testing.assert_array_equal(theirs.eval_set.values, ours.eval_set.values)
    assert (theirs.row_key, theirs.columns) == (ours.row_key, ours.columns)


@pytest.mark.parametrize("role", ["times", "groups"])
def test_too_much_text_is_read_in_part_with_the_latest_rows_or_whole_groups_and_every_class(role):
    rows = np.arange(4000)
    frame = pd.DataFrame({"note": [f"note {row} " + "of many words " * 200 for row in rows]})
    examples = Examples(frame, True, pd.Series(rows == 3), **{role: pd.Series(rows // 4)})
    assert readable_in(100, examples, target_for(None)) is examples
    with pytest.warns(UserWarning, match="of 4,000 rows can be read in time"):
        is_read = readable_in(0.1, examples, target_for(None)).weighed
    groups = is_read[8:].reshape(-1, 4)
    assert is_read[3] and 0.45 < is_read.mean() < 0.6 and (groups == groups[:, :1]).all()
    assert is_read[-1500:].all() == (role == "times")


@pytest.mark.parametrize("task", [None, "regression"])
def test_a_share_of_skewed_counts_has_their_mean(task):
    counts = np.minimum(np.random.default_rng(0).pareto(1.2, 200_000), 900).astype(int)
    examples = Examples(pd.DataFrame(index=range(len(counts))), True, pd.Series(counts))
    chosen = counts[rows_of_a_share(0.05, examples, target_for(task))]
    assert abs(chosen.mean() - counts.mean()) < 3 * counts.std() / len(chosen) ** 0.5


def test_a_share_of_counts_is_not_mistaken_for_classes():
    counts = pd.Series(np.append(np.arange(30), np.arange(10_000) % 4))
    examples = Examples(pd.DataFrame(index=counts.index), True, counts)
    assert not target_for(None)(counts[rows_of_a_share(0.05, examples, target_for(None))]).classes
