import numpy as np
import pytest
from generated import dataset, numeric
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from game.dataset import Column, Dataset
from metafeatures.extraction import STATISTICS, metafeatures
from metafeatures.filtering import Filter

NAMES = list(metafeatures(dataset("binary")))
TRUTH = dict(
    zip(STATISTICS, (np.sum, np.mean, np.std, np.min, np.max, stats.kurtosis, stats.skew), strict=True)
)


def test_statistics_of_statistics_match_scipy():
    rng = np.random.default_rng(0)
    values = rng.gamma([1, 2, 3, 9], [1, 5, 2, 3], (200, 4))
    values[:20, 0] = values[10:40, 1] = np.nan
    found = metafeatures(numeric(values, np.repeat([0, 1, 2], [100, 50, 50]), 3))
    for inner, per_column in TRUTH.items():
        by_column = [per_column(column[~np.isnan(column)]) for column in values.T]
        for outer, over_columns in TRUTH.items():
            assert found[f"{outer}_of_{inner}"] == pytest.approx(over_columns(by_column))
    counts = (
        "missing_values",
        "rows_with_missing",
        "columns_with_missing",
        "class_entropy",
        "max_class_probability",
    )
    assert [found[name] for name in counts] == [50, 40, 2, 1.5, 0.5]


def test_components_match_scikit_learn():
    rng = np.random.default_rng(0)
    values = rng.exponential(size=(300, 3)) @ rng.normal(size=(3, 10)) + rng.normal(0, 0.01, (300, 10))
    found, components = metafeatures(numeric(values, values[:, 0])), PCA(0.95).fit_transform(scale(values))
    assert found["share_of_components_for_95"] == components.shape[1] / 10
    assert found["first_component_kurtosis"] == pytest.approx(stats.kurtosis(components[:, 0]), rel=1e-3)


def test_landmarks_tell_a_plane_from_a_checkerboard():
    values = np.random.default_rng(0).uniform(-1, 1, (900, 2))
    plane, board = (
        metafeatures(numeric(values, rule)) for rule in (values.sum(axis=1), np.sign(values.prod(axis=1)))
    )
    assert plane["landmark_linear"] < -4 and abs(board["landmark_linear"]) < 0.1
    assert board["landmark_one_neighbour"] < -1


def test_counts_of_a_large_table_are_scaled_up_from_its_sample():
    values = np.ones((50_000, 2))
    values[::5, 1] = np.nan
    found = metafeatures(numeric(values, np.arange(50_000.0)))
    assert (found["rows"], found["max_of_sum"]) == (50_000, pytest.approx(50_000))
    assert found["missing_values"] == pytest.approx(10_000, rel=0.1)


@pytest.mark.filterwarnings("error")
@given(
    st.sampled_from([2, 5, 60]),
    st.lists(st.sampled_from(["number", "category", "constant", "empty", "huge", "tiny"]), max_size=4),
    st.sampled_from([0, 2, 7]),
)
def test_every_table_has_the_same_finite_metafeatures(rows, kinds, classes):
    rng = np.random.default_rng(0)
    scales = {"number": 1, "constant": 0, "empty": np.nan, "huge": 1e300, "tiny": 1e-300}
    columns = [
        rng.normal(size=rows) * scales[kind] if kind in scales else rng.integers(3, size=rows) for kind in kinds
    ]
    data = Dataset(
        np.array(columns, dtype=float).reshape(-1, rows).T,
        tuple(Column(kind, 4 * (kind == "category")) for kind in kinds),
        rng.integers(classes, size=rows) if classes else np.full(rows, 1e200),
        classes,
    )
    found = metafeatures(data)
    assert list(found) == NAMES and np.isfinite(list(found.values())).all()


def test_the_filter_drops_the_constant_and_the_correlated():
    draws = np.random.default_rng(0).normal(0, 0.3, (50, 2))
    assert Filter.fitted([{"a": a, "twin": -2 * a, "same": 1, "b": b} for a, b in draws]).names == ("a", "b")
