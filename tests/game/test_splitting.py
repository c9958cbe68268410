from dataclasses import replace

import numpy as np
from generated import dataset
from hypothesis import given
from hypothesis import strategies as st

SEEDS = st.integers(0, 10**6)


@given(st.integers(2, 200), st.integers(2, 10), SEEDS)
def test_folds_hold_out_each_row_once_and_keep_class_shares(rows, count, seed):
    data = dataset("multiclass", rows, seed)
    folds = data.folds(count, np.random.default_rng(seed))
    assert sorted(np.concatenate([scored for _, scored in folds])) == list(range(rows))
    assert all(sorted([*train, *scored]) == list(range(rows)) for train, scored in folds)
    counts = np.array([np.bincount(data.target[scored], minlength=3) for _, scored in folds])
    assert np.ptp(counts, axis=0).max() <= 2


@given(SEEDS)
def test_folds_and_samples_keep_groups_whole(seed):
    rng = np.random.default_rng(seed)
    data = replace(dataset("binary", 100), groups=rng.integers(15, size=100))
    sample = data.subsample(30, rng)
    for first, second in [*data.folds(4, rng), (sample, np.setdiff1d(np.arange(100), sample))]:
        assert not set(data.groups[first]) & set(data.groups[second])


@given(SEEDS)
def test_no_fold_is_scored_on_rows_older_than_its_own(seed):
    rng = np.random.default_rng(seed)
    data = replace(dataset("binary", 100), times=rng.integers(20, size=100))
    folds = data.folds(4, rng)
    assert folds and all(data.times[train].max() < data.times[scored].min() for train, scored in folds)


@given(st.integers(3, 100), st.integers(0, 100), SEEDS)
def test_samples_are_nested_and_hold_every_class(size, more, seed):
    data = dataset("multiclass")
    small, large = (data.subsample(each, np.random.default_rng(seed)) for each in (size, size + more))
    assert len(small) == size and set(small) <= set(large)
    assert set(data.target[small]) == {0, 1, 2}
