"""With groups, nothing is judged on a group that it has learned from."""

import numpy as np
import pandas as pd
import pytest

from automl import AutoMLRegressor
from evolution.gain import blend_gain
from game.losses import SquaredError


def patients(count, seed):
    """Every input tells which patient a row is of, but only `dose` says anything of a new patient."""
    rng, patient = np.random.default_rng(seed), np.arange(count).repeat(8)
    words = rng.choice([f"w{a}{b}" for a in "abcdefghij" for b in "klmnopqrst"], (count, 4))
    frame = pd.DataFrame(
        {
            "patient": patient + 1000 * seed,
            "weight": rng.normal(size=count)[patient],
            "postcode": rng.integers(400, size=count)[patient],
            "doctor": [f"d{each}" for each in rng.integers(400, size=count)[patient]],
            "note": [" ".join([*words[each], rng.choice(["seen", "called", "sent"])]) for each in patient],
            "dose": rng.normal(size=len(patient)),
        }
    )
    return frame.assign(y=frame["dose"] + rng.normal(size=count)[patient] + rng.normal(0, 0.1, len(patient)))


@pytest.mark.filterwarnings("ignore:The data has moved")
def test_the_estimate_the_features_and_the_intervals_hold_for_new_groups():
    train, new = patients(250, 0), patients(1000, 1)
    model = AutoMLRegressor(max_trials=8, cv=3, n_jobs=1, random_state=0).fit(
        train, target="y", groups="patient"
    )
    low, high = model.predict_interval(new).T
    # The best that can be done leaves a patient's own effect, whose spread is one.
    assert np.sqrt(np.mean((model.predict(new) - new["y"]) ** 2)) < 1.08
    assert model.estimated_loss_ == pytest.approx(1, abs=0.12)
    # Counting rows in place of patients would give about a third of this standard error.
    by_patient = ((train["y"] - model.oof_predictions_) ** 2).groupby(train["patient"]).mean()
    by_delta_method = by_patient.sem() / (2 * np.sqrt(by_patient.mean()))
    assert model.estimated_loss_error_ == pytest.approx(by_delta_method, rel=0.25)
    assert 0.85 < new["y"].between(low, high).mean() < 0.95
    assert not model.features()["expression"].str.contains("target").any()


def test_copying_each_row_within_its_group_makes_a_gain_no_surer():
    target, old, new = np.random.default_rng(0).normal(size=(3, 50))
    once = blend_gain(SquaredError(), target, np.ones(50), old, new)
    rows = np.arange(50).repeat(9)
    often = blend_gain(SquaredError(), target[rows], np.ones(450), old[rows], new[rows], rows)
    assert (often.mean, often.error) == pytest.approx((once.mean, once.error), rel=0.02)
