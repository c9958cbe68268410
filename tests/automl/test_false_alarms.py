"""Row order changes nothing that the checks decide, and events that share a key are no copies."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from automl.chunks.partitioning import partitioned
from automl.tables.inputs import FitInputs
from automl.tables.target_inference import infer_target
from automl.validation.copies import copies_among
from automl.validation.table_checks import checked_table
from game.chunks import BUCKETS

pytestmark = pytest.mark.filterwarnings("ignore::automl.notes.AutoMLWarning")


def checked(frame, as_version_2=False):
    """Return the table after the checks, and each row's first copy. Numbers are a regression's target."""
    examples = FitInputs(frame.reset_index(drop=True), target="y").whole()
    task = "regression" if frame["y"].dtype.kind in "fi" else "classification"
    return checked_table(
        examples, examples.prepared(lambda answers: infer_target(answers, task)), None, as_version_2
    )


def inputs_of(frame):
    return set(checked(frame)[0].schema.places)


def copy_count(frame):
    originals = checked(frame)[1]
    return 0 if originals is None else len(frame) - len(np.unique(originals))


def houses(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    sqft = np.sort(rng.choice(np.arange(400, 400 + 6 * rows), rows, replace=False))
    frame = pd.DataFrame({"sqft": sqft, "baths": rng.integers(1, 4, rows), "slope": rng.normal(size=rows)})
    frame["town"] = rng.choice(["Ash", "Elm", "Oak", "Yew"], rows)
    return frame.assign(y=100 * sqft + 3e4 * frame["slope"] + rng.normal(0, 2e4, rows))


NOISE = np.random.default_rng(5).normal(size=400)
TARGETS_OF_SQFT = {
    "noisy": lambda frame: frame["y"],
    "exact": lambda frame: 100.0 * frame["sqft"],
    "nearly exact": lambda frame: 100 * frame["sqft"] + 60 * NOISE,
    "curved": lambda frame: np.log(frame["sqft"]),
    "a hump": lambda frame: NOISE - ((frame["sqft"] - 1600) / 600) ** 2,
    "hidden by a stronger input": lambda frame: 100 * frame["slope"] + frame["sqft"] / 1000 + NOISE,
    "only in a product": lambda frame: frame["slope"] * (frame["sqft"] - 1600),
    "classes": lambda frame: np.where(frame["y"] > 1.5e5, "dear", "cheap"),
    "exact classes": lambda frame: np.where(frame["sqft"] > 1500, "large", "small"),
}


@pytest.mark.parametrize("target", TARGETS_OF_SQFT)
def test_an_input_that_the_table_is_sorted_by_stays(target):
    frame = houses()
    assert "sqft" in inputs_of(frame.assign(y=TARGETS_OF_SQFT[target](frame), band=frame["sqft"] // 500))


@pytest.mark.parametrize("noise", [0, 30])
def test_consecutive_numbers_that_the_target_follows_stay(noise):
    frame = houses().assign(sqft=np.random.default_rng(0).permutation(400))
    frame = frame.assign(y=frame["sqft"] + noise * NOISE, band=frame["sqft"] // 100)
    assert "sqft" in inputs_of(frame.sort_values("sqft"))


def classes_of(frame):
    return frame.assign(y=pd.qcut(frame["y"], 3, labels=["low", "middle", "high"]).astype(str))


@pytest.mark.parametrize("name", ["lfd", "rank", "x", "customer"])
@pytest.mark.parametrize("ascending", [True, False])
@pytest.mark.parametrize("kind", ["numbers", "rounded", "classes"])
def test_the_row_numbers_of_a_file_sorted_by_its_target_are_left_out(name, ascending, kind):
    frame = {"numbers": houses(), "rounded": houses().round({"y": -4}), "classes": classes_of(houses())}[kind]
    frame = frame.sample(frac=1, random_state=0).sort_values("y", ascending=ascending, kind="stable")
    assert inputs_of(frame.assign(**{name: np.arange(1, 401)})) == {"sqft", "baths", "slope", "town"}


def test_the_row_numbers_of_a_file_sorted_by_a_very_rare_class_are_left_out():
    assert "lfd" not in inputs_of(
        houses().sample(frac=1, random_state=0).assign(lfd=np.arange(400), y=["no"] * 397 + ["yes"] * 3)
    )


@pytest.mark.parametrize("keys", [["sqft"], ["slope"], ["town"], ["town", "y"], ["baths", "slope"]], ids=str)
def test_the_row_numbers_of_a_file_sorted_by_its_inputs_are_left_out(keys):
    frame = houses().sample(frac=1, random_state=0)
    frame["y"] += 5e4 * frame["town"].rank(method="dense")
    frame = frame.sort_values(keys, kind="stable").assign(lfd=np.arange(400))
    assert inputs_of(frame) == {"sqft", "baths", "slope", "town"}


@pytest.mark.parametrize("has_classes", [False, True])
def test_row_numbers_are_left_out_after_most_rows_were_removed(has_classes):
    frame = houses(1600).sample(frac=1, random_state=0)
    frame = (classes_of(frame) if has_classes else frame).sort_values("y", kind="stable")
    assert "lfd" not in inputs_of(frame.assign(lfd=np.arange(1600)).sample(400, random_state=1))


def test_a_streamed_file_keeps_its_sorted_input_and_loses_its_row_numbers(tmp_path):
    houses(30_000).sort_values("y").assign(lfd=np.arange(30_000)).to_parquet(
        tmp_path / "t.parquet", index=False
    )
    found = partitioned(FitInputs(tmp_path / "t.parquet", target="y"), 0, tmp_path / "shards", np.inf)
    assert set(found.schema.places) == {"sqft", "baths", "slope", "town"}


def decisions(frame):
    """Return each input's kind, and the sets of copies by the frame's index."""
    prepared, originals = checked(frame)
    sets = set() if originals is None else set(map(frozenset, frame.index.groupby(originals).values()))
    return {field.name: field.kind for field in prepared.schema.fields}, sets


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from(["sqft", "town", "y"]), st.booleans(), st.sampled_from([0, 1, 2]))
def test_no_order_of_the_rows_changes_a_decision(seed, numbered_by, has_classes, copying):
    rng, frame = np.random.default_rng(seed), houses(120, seed)
    frame = (classes_of(frame) if has_classes else frame).sort_values(numbered_by)
    frame = frame.assign(lfd=np.arange(120), customer=rng.choice(10**7, 120), depth=rng.normal(size=120))
    if copying:
        again = frame.sample(50, random_state=seed)
        again[["slope", "depth"]] += rng.normal(0, 0.005, (50, 2)) if copying == 2 else 0
        frame = pd.concat([frame, again], ignore_index=True).assign(epoch=1.7e9 + np.cumsum(rng.random(170)))
    orders = [frame.sort_values(name, ascending=way) for name in frame for way in (True, False)]
    expected = decisions(frame.sample(frac=1, random_state=seed))
    assert [decisions(each) for each in orders] == [expected] * len(orders)


def moments(rng, rows):
    return pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**8, size=rows), "s")


def ratings(rows=8000, items=800):
    rng = np.random.default_rng(0)
    catalogue = pd.DataFrame({"item": [f"i{each}" for each in range(items)]})
    catalogue["price"] = rng.lognormal(3, 1, items).round(2)
    catalogue["brand"] = rng.choice([f"b{each}" for each in range(80)], items)
    catalogue["year"] = rng.integers(1980, 2020, items)
    item, user = (items * rng.random(rows) ** 2).astype(int), rng.integers(400, size=rows)
    frame = catalogue.iloc[item].assign(user=[f"u{each}" for each in user], at=moments(rng, rows))
    stars = np.clip(np.round(3.3 + rng.normal(0, 1, items)[item] + rng.normal(0, 0.5, rows)), 1, 5)
    return frame.assign(y=stars).reset_index(drop=True)


def incidents(scatter, rows=2000, places=300):
    """Incidents recur at the same places, whose coordinates are measured with some `scatter`."""
    rng = np.random.default_rng(0)
    place = (places * rng.random(rows) ** 3).astype(int)
    spots = rng.normal([41.8, -87.6], 0.05, (places, 2))[place] + rng.normal(0, scatter, (rows, 2))
    kind = np.minimum(rng.geometric(0.45, rows), 6) - 1
    frame = pd.DataFrame(spots, columns=["lat", "lon"]).assign(at=moments(rng, rows))
    frame["district"] = rng.choice(list("ABCDEFGHIJKL"), places)[place]
    frame["kind"] = np.array(["theft", "fraud", "drugs", "arson", "assault", "other"])[kind]
    is_arrest = rng.random(rows) < np.array([0.03, 0.1, 0.95, 0.05, 0.5, 0.1])[kind]
    return frame.assign(y=np.where(is_arrest, "arrest", "none"))


EVENTS = {
    "ratings": ratings,
    "ratings without a time": lambda: ratings().drop(columns="at"),
    "ratings without a user or a time": lambda: ratings().drop(columns=["user", "at"]),
    "ratings without the item's key": lambda: ratings().drop(columns="item"),
    "a rare class": lambda: ratings().assign(y=lambda frame: frame["y"] == 1),
    "a target that the item settles": lambda: ratings().assign(y=lambda frame: frame["year"] % 3),
    "incidents at addresses": lambda: incidents(0),
    "incidents near addresses": lambda: incidents(1e-5),
    "incidents on a grid": lambda: incidents(1e-5).round({"lat": 3, "lon": 3}),
}


@pytest.mark.parametrize("name", EVENTS)
def test_events_that_share_a_key_are_no_copies(name):
    assert copy_count(EVENTS[name]()) == 0


def loaded_twice(frame, rows, stamps):
    both = pd.concat([frame.assign(batch="first"), frame.sample(rows, random_state=0).assign(batch="second")])
    both = both.assign(loaded=pd.date_range("2025-01-01", periods=len(both), freq="s"), id=np.arange(len(both)))
    return both[[*frame, *stamps]]


@pytest.mark.parametrize("stamps", [[], ["id"], ["loaded"], ["batch"], ["batch", "loaded"]], ids=str)
@pytest.mark.parametrize("name", ["ratings", "incidents near addresses"])
def test_true_copies_of_events_are_found(name, stamps):
    frame = loaded_twice(EVENTS[name](), 1000, stamps)
    originals = checked(frame)[1]
    assert np.array_equal(originals, frame.index)


def test_other_events_of_an_item_are_no_copies_of_validation_rows():
    prepared = checked(ratings())[0]
    training, held_out = prepared.data.take(np.arange(7000)), prepared.data.take(np.arange(7000, 8000))
    assert not copies_among(training, held_out, prepared.schema).any()


def test_the_events_of_a_streamed_file_are_no_copies(tmp_path):
    ratings().to_parquet(tmp_path / "t.parquet")
    found = partitioned(FitInputs(tmp_path / "t.parquet", target="y"), 0, tmp_path / "shards", np.inf)
    assert found.rows.between(range(BUCKETS)).groups is None


def test_a_run_of_table_version_2_keeps_its_columns():
    with pytest.warns(UserWarning, match="begin again in a new run folder"):
        assert "sqft" not in checked(houses(), as_version_2=True)[0].schema.places


def test_a_run_of_table_version_2_keeps_its_groups():
    """The release that wrote such runs gave this count."""
    assert len(np.unique(checked(ratings(), as_version_2=True)[1])) == 1831
