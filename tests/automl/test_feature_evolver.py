"""What `FeatureEvolver` hands to another library's model: finite columns, each of which adds something."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from automl import FeatureEvolver
from evolution.features.redundancy import RedundancyTest
from game import parse
from game.context import FitContext
from game.dataset import Column, Dataset

NO_HURRY = 600


def features_of(text):
    return [parse(f"Features({each}){{GLM}}").features[0] for each in text.split("; ")]


def ratio_table(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(1, 5, size=(rows, 4)), columns=list("abcd"))
    return frame, frame["a"] / frame["b"] + rng.normal(0, 0.05, rows)


def test_a_ratio_is_listed_alone_and_serves_a_linear_model():
    pipeline = make_pipeline(FeatureEvolver(NO_HURRY, random_state=0), Ridge()).fit(*ratio_table(600))
    assert list(pipeline[0].get_feature_names_out()) == ["a / b"]
    assert pipeline.score(*ratio_table(300, seed=1)) > 0.99


@pytest.mark.parametrize(
    ("second_term", "offered", "expected"),
    [
        (0, "a / b; c / log(a - b); a / b + c / 50; target(bins(a, 4), bins(b, 8))", "a / b"),
        (0, "a / b + c; b / a", "a / b"),
        (0.3, "a / b; min(a, c) / b; (c - 3) * (d - 3); square(a / b)", "a / b; (c - 3) * (d - 3)"),
    ],
)
def test_only_the_features_that_make_the_target_are_needed(second_term, offered, expected):
    frame, y = ratio_table(800)
    y += second_term * (frame["c"] - 3) * (frame["d"] - 3)
    data = Dataset(frame.to_numpy(), tuple(map(Column, frame.columns)), y.to_numpy(), 0)
    searched = replace(data.take(np.arange(600)), eval_set=data.take(np.arange(600, 800)))
    needed = RedundancyTest(searched, FitContext()).needed(features_of(offered))
    assert list(needed) == features_of(expected)


@pytest.fixture
def undefined_in_places(monkeypatch):
    """A fitted evolver whose features are undefined on some rows, the table, and its training values."""
    found = features_of("a / b; log(a - b); sqrt(c); mean(a | city); std(a | city); target(city); a * b * c")
    monkeypatch.setattr("automl.fitting.evolving._confirmed", lambda data, context: tuple(found))
    frame, y = ratio_table(200)
    frame["city"] = ["Lone", *np.resize(["Oslo", "Rome", "Lima"], 199)]
    evolver = FeatureEvolver(random_state=0)
    return evolver, frame, evolver.fit_transform(frame, y)


def test_complete_training_rows_give_finite_features(undefined_in_places):
    *_, values = undefined_in_places
    assert np.isfinite(values).all()


def test_complete_new_rows_give_finite_features(undefined_in_places):
    evolver, *_ = undefined_in_places
    odd = [0.0, -1.0, 1e-320, 1e40, -1e140]
    rows = pd.MultiIndex.from_product(
        [odd, odd, odd, [2.0], ["Oslo", "Lone", "Unseen"]], names=[*"abcd", "city"]
    )
    assert np.isfinite(evolver.transform(rows.to_frame(index=False))).all()


def test_a_feature_is_itself_where_it_is_defined_and_its_median_elsewhere(undefined_in_places):
    _, frame, values = undefined_in_places
    truth = np.log((frame["a"] - frame["b"]).where(frame["a"] > frame["b"]))
    np.testing.assert_allclose(values[:, 1], truth.fillna(truth.median()), rtol=1e-6)


def test_a_missing_number_gives_a_missing_feature(undefined_in_places):
    evolver, frame, _ = undefined_in_places
    assert np.isnan(evolver.transform(frame.assign(b=np.nan))[:, 0]).all()
