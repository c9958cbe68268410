import warnings
from unittest.mock import patch

import numpy as np
import pytest
from generated import customers

from automl import AutoMLClassifier, AutoMLRegressor, TemplateRegressor, load
from automl.model.conformal import ConformalScores
from automl.model.held_out import HeldOut
from automl.model.model import Model
from game.errors import InputError

(X, Y), (NEW, TRUTH) = customers(1500), customers(3000, 1)


def fitted(kind, target, **more):
    return kind(template="GLM", cv=3, n_jobs=1, random_state=0, **more).fit(X, target)


def test_a_worked_example():
    held = ConformalScores.of(HeldOut(np.arange(1.0, 20), np.zeros((19, 1)), np.ones(19)))
    np.testing.assert_allclose(held.region(np.array([[5.0]]), 0.9), [[5 - 18, 5 + 18]], rtol=1e-3)
    with pytest.raises(InputError, match=r"give 0\.95 at most"):
        held.region(np.zeros((1, 1)), 0.96)


@pytest.mark.parametrize("chunks", [None, 2])
def test_intervals_cover_and_widen_with_the_noise(tmp_path, chunks):
    def noisy(frame, seed):
        level = frame["balance"] + 400
        return level * np.random.default_rng(seed).normal(1, 0.1, len(frame))

    fitted(AutoMLRegressor, noisy(X, 2), chunks=chunks).save(tmp_path / "m.automl")
    low, high = load(tmp_path / "m.automl").predict_interval(NEW, level=0.8).T
    assert np.mean(noisy(NEW, 3).between(low, high)) == pytest.approx(0.8, abs=0.1 if chunks else 0.03)
    assert chunks or np.corrcoef(high - low, NEW["balance"])[0, 1] > 0.8


def test_sets_cover_and_are_never_empty():
    model = fitted(AutoMLClassifier, Y["tier"])
    sets = model.predict_set(NEW, 0.98)
    assert sets[np.arange(len(NEW)), TRUTH["tier"] // 10].mean() == pytest.approx(0.98, abs=0.015)
    assert (model.predict_set(NEW, 0.2).sum(axis=1) == 1).all() and sets.sum(axis=1).mean() < 1.5


def test_a_model_with_no_held_out_rows_has_no_intervals():
    with pytest.raises(InputError, match="AutoML estimator"):
        TemplateRegressor("GLM").fit(X, Y["spend"]).predict_interval(X)


@pytest.mark.parametrize(
    ("change", "rows"),
    [
        ({"balance": NEW["balance"] + 200}, 500),
        ({"region": "Mars"}, 100),
        ({"age": np.nan}, 100),
        ({"age": 7000}, 1),
    ],
)
def test_moved_data_is_named(change, rows):
    with pytest.warns(UserWarning, match=f"moved far from the training data in '{next(iter(change))}',"):
        fitted(AutoMLRegressor, Y["spend"]).predict(NEW.assign(**change)[:rows])


def test_data_like_the_training_rows_gives_no_warning():
    model, later = (
        fitted(AutoMLRegressor, Y["spend"]),
        NEW.assign(joined=NEW["joined"] + np.timedelta64(9000, "D")),
    )
    with warnings.catch_warnings(action="error"):
        for size in (1, 10, 30, 1000):
            for first in range(0, 3000, max(size, 100)):
                model.predict(later[first : first + size])


def test_sets_cover_after_a_search_that_has_fitted_the_luck_of_few_rows():
    covered = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        inputs, labels = rng.normal(size=(2100, 12)), rng.integers(2, size=2100)
        model = AutoMLClassifier(max_trials=25, metric="roc_auc", n_jobs=1, random_state=seed)
        with warnings.catch_warnings(action="ignore"):
            model.fit(inputs[:100], labels[:100])
        covered.append(model.predict_set(inputs[100:], 0.9)[np.arange(2000), labels[100:]].mean())
    assert np.mean(covered) > 0.88


def test_luck_widens_an_interval_by_its_share_of_a_blind_prediction_s_extra_error():
    held = HeldOut(np.arange(1.0, 20), np.zeros((19, 1)), np.ones(19))
    blind = HeldOut(3 * held.target, held.outputs, held.weights)
    scores = ConformalScores.of(held).with_luck(held, blind, 0.25)
    np.testing.assert_allclose(scores.region(np.zeros((1, 1)), 0.9), [[-27, 27]], rtol=1e-3)


def test_calibrating_sets_leaves_the_model_uncompiled_since_the_time_is_nearly_up():
    rng = np.random.default_rng(0)
    model = AutoMLClassifier(max_trials=25, metric="roc_auc", n_jobs=1, random_state=0)
    with warnings.catch_warnings(action="ignore"), patch.object(Model, "predicted") as predicted:
        model.fit(rng.normal(size=(100, 12)), rng.integers(2, size=100))
    predicted.assert_not_called()
