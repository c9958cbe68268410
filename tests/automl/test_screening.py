"""Copies become groups, identifiers are left out, and a drift is found."""

import numpy as np
import pandas as pd
import pytest
from generated import customers
from scipy import sparse
from sklearn.model_selection import KFold, RepeatedKFold

from automl import AutoMLRegressor, TemplateRegressor, load
from automl.chunks.partitioning import partitioned
from automl.tables.inputs import FitInputs
from automl.tables.reading import Reading
from automl.tables.target_inference import infer_target
from automl.validation.codes import has_codes
from automl.validation.copies import copies_among, merged_groups
from automl.validation.forward_check import drift_in
from automl.validation.table_checks import checked_table
from game.chunks import BUCKETS, chunk_buckets
from game.dataset import Column, Dataset

pytestmark = pytest.mark.filterwarnings("ignore::automl.notes.AutoMLWarning")
QUICK = {"n_jobs": 1, "random_state": 0}


def table(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    return frame.assign(y=frame["a"] + rng.normal(size=rows))


def tripled(frame, change=None):
    """The index is each row's original."""
    rng = np.random.default_rng(1)
    frame = frame.iloc[rng.permutation(np.repeat(np.arange(len(frame)), 3))]
    if change == "jitter":
        return frame + rng.normal(0, 0.01, frame.shape)
    stamps = {
        "load time": pd.date_range("2024-01-01", periods=len(frame), freq="min"),
        "batch": frame.groupby(level=0).cumcount().map("batch {}".format).to_numpy(),
        "id": np.arange(len(frame)),
        "saved": pd.date_range("2023-01-01", periods=len(frame), freq="h"),
        "epoch": 1.7e9 + np.cumsum(rng.random(len(frame))),
    }
    return frame.assign(**{name: stamps[name] for name in change.split(", ")}) if change else frame


def regression(answers):
    return infer_target(answers, "regression")


def read(frame, **options):
    examples = (given := FitInputs(frame, target="y", **options)).whole()
    return checked_table(examples, examples.prepared(regression), given.like)[0]


def same_partition(one, other):
    return np.array_equal(pd.factorize(np.asarray(one))[0], pd.factorize(np.asarray(other))[0])


@pytest.mark.parametrize(
    "change", [None, "jitter", "load time", "batch", "id", "load time, saved", "epoch, batch"]
)
def test_the_copies_of_a_row_are_its_group(change):
    frame = tripled(table(1500), change)
    groups = pd.Series(read(frame).data.groups)
    assert (groups.groupby(frame.index.to_numpy()).nunique() == 1).mean() > 0.99
    assert groups.value_counts().max() <= 6


@pytest.mark.parametrize(("columns", "levels", "noise"), [(3, 4, 1), (6, 4, 0), (8, 4, 1), (10, 3, 0)])
def test_rows_that_repeat_by_nature_are_no_copies(columns, levels, noise):
    rng = np.random.default_rng(0)
    codes = np.minimum(rng.geometric(0.4, (3000, columns)), levels)
    frame = pd.DataFrame(codes).add_prefix("c").map("v{}".format)
    frame["y"] = (codes[:, 0] - codes[:, 1] + noise * rng.normal(size=3000) > 0) * 1.0
    assert frame.duplicated().mean() > 0.02 and read(frame).data.groups is None


def test_copies_of_rows_that_also_repeat_by_nature_are_groups_of_three():
    frame = pd.DataFrame(np.random.default_rng(0).integers(5, size=(600, 4)), columns=list("abcy"))
    assert set(pd.Series(read(tripled(frame)).data.groups).value_counts()) == {3}


def test_a_few_values_that_settle_the_target_are_no_copies():
    codes = np.random.default_rng(0).integers(6, size=120)
    assert read(pd.DataFrame({"a": codes, "y": codes * 1.5})).data.groups is None


def test_the_commonest_rows_repeat_by_nature():
    """Small things have few shapes, and their measures all follow from the shape."""
    rng = np.random.default_rng(0)
    size = rng.geometric(0.08, 1500)
    shape = size * 1000 + rng.integers(size**2 * 3)
    measures = {f"m{k}": shape * (2 * k + 1) % 997 % (size + 1) for k in range(10)}
    frame = pd.DataFrame(measures | {"y": size > 10}).astype(float)
    assert frame.duplicated().mean() > 0.1 and read(frame).data.groups is None


def test_a_smooth_path_is_not_chained_into_a_group():
    steps = np.cumsum(np.random.default_rng(0).normal(size=(3000, 4)), axis=0)
    assert read(pd.DataFrame(steps, columns=list("abcy"))).data.groups is None


def test_groups_that_share_copies_are_joined_unless_they_chain():
    groups, originals = np.arange(100) // 5, np.arange(100)
    originals[7] = 0
    assert same_partition(merged_groups(groups, originals), np.maximum(groups, 1))
    originals[5::5] -= 1
    merged = merged_groups(groups, originals)
    assert np.array_equal(merged, merged[originals]) and np.bincount(merged).max() <= 8


@pytest.mark.parametrize("options", [{"cv": 3}, {"cv": KFold(3)}, {"chunks": 2}], ids=str)
def test_a_model_that_memorises_copies_is_estimated_at_its_true_loss(options):
    frame, test = tripled(table()), table(2000, seed=2)
    model = AutoMLRegressor(template="KNN(k=2)", **options, **QUICK).fit(frame, target="y")
    truth = np.sqrt(np.mean((model.predict(test) - test["y"]) ** 2))
    assert model.estimated_loss_ == pytest.approx(truth, abs=3 * model.estimated_loss_error_) and truth > 1.1


@pytest.mark.parametrize("chunks", [None, 2])
def test_copies_of_validation_rows_are_not_learned(chunks):
    frame = table(600)
    model = AutoMLRegressor(template="KNN(k=1)", chunks=chunks, **QUICK)
    assert model.fit(frame, target="y", validation_data=frame[:200]).estimated_loss_ > 1.1


def test_a_few_validation_rows_find_their_copies_in_a_large_table():
    prepared = read(table(20_000))
    held_out = prepared.data.take(np.arange(50))
    assert np.flatnonzero(copies_among(prepared.data, held_out, prepared.schema)).tolist() == list(range(50))


@pytest.mark.parametrize("change", ["load time", "jitter"])
def test_a_streamed_file_keeps_copies_in_one_chunk_and_loses_its_identifier(tmp_path, change):
    frame = tripled(table(1500), change)
    frame.assign(row_id=frame.index, w=frame.index + 1).to_parquet(tmp_path / "t.parquet", index=False)
    found = partitioned(FitInputs(tmp_path / "t.parquet", target="y", weights="w"), 0, tmp_path / "s", np.inf)
    chunks = [found.rows.between(buckets) for buckets in chunk_buckets(range(BUCKETS), 4)]
    assert sum(map(len, chunks)) == 4500 and sum(len(set(chunk.weights)) for chunk in chunks) <= 1505
    assert "row_id" not in found.schema.places


def test_without_time_to_group_a_files_copies_a_grouped_sample_is_kept(tmp_path):
    frame = tripled(table(3000))
    frame.assign(w=frame.index + 1).to_parquet(tmp_path / "t.parquet", index=False)
    with pytest.warns(UserWarning, match="of 9,000 rows could be checked in time"):
        found = partitioned(FitInputs(tmp_path / "t.parquet", target="y", weights="w"), 0, tmp_path / "s", 0)
    data = found.rows.between(range(BUCKETS))
    assert len(data) == found.shape.rows < 4000 and same_partition(data.groups, data.weights)


def test_the_copies_in_a_sparse_matrix_are_groups(tmp_path):
    rows, matrix = np.arange(900) % 300, sparse.random(300, 200, 0.05, "csr", rng=0)
    found = partitioned(FitInputs(matrix[rows], table()["y"].to_numpy()[rows]), 0, tmp_path, np.inf)
    assert same_partition(found.rows.between(range(BUCKETS)).groups, rows)


RNG = np.random.default_rng(3)
RUNNING = 100_000 + np.cumsum(RNG.integers(1, 9, 300))


@pytest.mark.parametrize(
    ("name", "values", "options", "stays"),
    [
        ("kunde", RUNNING, {}, False),
        ("kunde", np.where(RNG.random(300) < 0.05, np.nan, RUNNING), {}, False),
        ("customer", RNG.permutation(RUNNING), {}, False),
        ("customerId", RNG.choice(10**9, 300), {}, False),
        ("kunde", RUNNING, {"reading": Reading.of(None, {"kunde": "number"})}, True),
        ("kunde", RUNNING, {"time_column": "kunde"}, True),
        ("kunde", np.arange(300) * 10, {}, False),
        ("kunde", np.argsort(np.arange(300) + RNG.normal(0, 5, 300)), {}, False),
        ("id", np.arange(300) / 10, {}, False),
        ("id", np.where(RNG.random(300) < 0.3, np.nan, RUNNING), {}, False),
        ("paid", np.sort(RNG.choice(10**6, 300, replace=False)), {}, True),
        ("shop_id", RNG.integers(40, size=300), {}, True),
        ("year", np.arange(1700, 2000), {}, True),
        ("v", np.sort(RNG.choice(10**6, 300, replace=False)), {}, True),
        ("v", (table()["a"] + RNG.normal(0, 0.3, 300)).rank(), {}, True),
    ],
)
def test_only_an_identifier_is_left_out(name, values, options, stays):
    prepared = read(table().assign(**{name: values}), **options)
    assert name in prepared.schema.names and (name in prepared.schema.places) == stays
    assert prepared.data.values.shape[1] == 5 + stays


@pytest.mark.parametrize("values", [RUNNING, [f"C{each}" for each in RUNNING]], ids=["numbers", "text"])
def test_an_identifier_that_copies_repeat_is_left_out(values):
    assert "kunde" not in read(tripled(table().assign(kunde=values))).schema.places


def test_a_refit_keeps_its_inputs_and_brings_no_identifier_back():
    first = table().assign(kunde=RUNNING, shop_id=np.arange(300) % 50)
    later = table(40, seed=1).assign(kunde=np.arange(40) // 2, shop_id=np.arange(40))
    model = TemplateRegressor("GLM").fit(first, target="y").refit(later, target="y")
    assert set(model._model.schema.places) == {*"abcde", "shop_id"}


def dated(rows, slope, seed=0):
    frame = table(rows, seed).assign(day=pd.date_range("2020-01-01", periods=rows))
    return frame.assign(y=frame["y"] + slope * np.arange(rows))


def test_later_rows_get_the_forward_estimate_and_intervals(tmp_path):
    past, future = (frame := dated(1000, 0.03))[:800], frame[800:]
    with pytest.warns(UserWarning, match="drifts along 'day'"):
        AutoMLRegressor(template="GBM(rate=0.2)", cv=3, **QUICK).fit(past, target="y").save(tmp_path / "m")
    model = load(tmp_path / "m")
    truth = np.sqrt(np.mean((model.predict(future) - future["y"]) ** 2))
    assert truth > 2 * model.estimated_loss_ and model.forward_loss_ == pytest.approx(truth, rel=0.35)
    low, high = model.predict_interval(future).T
    assert future["y"].between(low, high).mean() > 0.85
    assert np.ptp(model.predict_interval(past), axis=1).mean() < (high - low).mean() / 2


@pytest.mark.parametrize("seed", range(4))
def test_stationary_rows_have_no_drift(seed):
    prepared = read(dated(600, 0, seed))
    assert drift_in(prepared.data, prepared.schema, None, seed) is None


@pytest.mark.parametrize("seed", range(3))
def test_one_fits_bad_luck_on_a_clean_target_is_no_drift(seed):
    frame, answers = customers(21_000, seed)
    prepared = read(frame.assign(y=answers["spend"]))
    assert drift_in(prepared.data, prepared.schema, None, seed) is None


def test_a_drift_within_many_series_is_found():
    rng, (month, series) = np.random.default_rng(0), np.divmod(np.arange(9000), 150)
    y = rng.normal(0, 20, 150)[series] + rng.normal(0, 0.02, 150)[series] * month + rng.normal(0, 0.02, 9000)
    days = pd.date_range("2020-01-01", periods=60, freq="MS")[month]
    prepared = read(pd.DataFrame({"day": days, "series": [f"s{each}" for each in series], "y": y}))
    assert drift_in(prepared.data, prepared.schema, None, 0).date.name == "day"


def test_the_forward_loss_falls_as_far_as_a_model_follows_the_trend():
    prepared = read(dated(800, 0.05))
    drift = drift_in(prepared.data, prepared.schema, None, 0)
    lines = [lambda values, slope=slope: slope * values[:, [drift.date.place]] for slope in (0, 0.025, 0.05)]
    flat, half, whole = (drift.followed_by(line).rise()[0] for line in lines)
    assert flat > 2 * half > 4 * whole


def test_a_line_that_follows_the_trend_has_no_drift():
    model = AutoMLRegressor(template="GLM", cv=3, **QUICK).fit(dated(1500, 0.01), target="y")
    assert model._model.forward is None


def test_repeated_folds_leave_the_error_as_it_is():
    cv = RepeatedKFold(n_splits=2, n_repeats=6, random_state=0)
    model = AutoMLRegressor(template="GLM", cv=cv, **QUICK).fit(table(1500), target="y")
    assert model.estimated_loss_error_ == pytest.approx(3000**-0.5, rel=0.25)  # Of the RMSE of normal errors.


@pytest.mark.parametrize("from_file", [False, True])
def test_a_splitter_sees_the_users_groups(tmp_path, from_file):
    class Latest:
        def split(self, X, y, groups):
            yield np.flatnonzero(groups < 11), np.flatnonzero(groups == 11)

    (frame := table().assign(month=np.arange(300) % 4 + 8)).to_csv(path := tmp_path / "t.csv", index=False)
    model = AutoMLRegressor(template="GLM", cv=Latest(), **QUICK)
    model.fit(path if from_file else frame, target="y", groups="month")
    np.testing.assert_array_equal(~np.isnan(model._model.out_of_fold[:, 0]), frame["month"] == 11)


def test_a_leak_is_named_in_chunks_with_a_template():
    frame = table()
    with pytest.warns(UserWarning, match="'leak' gives the target 'y' away"):
        AutoMLRegressor(template="GLM", chunks=2, **QUICK).fit(frame.assign(leak=frame["y"]), target="y")


@pytest.mark.parametrize("classes", [0, 2])
def test_whole_numbers_are_codes_if_the_target_jumps_between_them_and_not_if_it_follows_them(classes):
    rng = np.random.default_rng(0)
    values = rng.integers(600, size=6000)

    def found(signal):
        target = signal + rng.normal(size=len(values))
        target = (target > 0).astype(int) if classes else target
        return has_codes(Dataset(values[:, None].astype(float), (Column("x"),), target, classes))

    assert found(rng.normal(0, 0.6, 600)[values])
    assert not found(0) and not found(3 * np.sin(values / 50))
