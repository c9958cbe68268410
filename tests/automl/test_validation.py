"""Splits that keep groups and time, warnings of traps, thresholds, and the reported loss."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from generated import customers, dataset, fitted
from simulated import Simulated
from sklearn import metrics
from sklearn.model_selection import TimeSeriesSplit

from automl import AutoMLClassifier, AutoMLRegressor, load
from automl.ensemble.choice import Chooser
from automl.ensemble.estimate import EarlyTrials, estimated
from automl.ensemble.selection import Selection
from automl.fitting.fit import fit
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from automl.validation.scorer import Scorer
from game import Node, register
from game.errors import InputError
from game.fitted.linear import Constant
from game.metrics import metric_named
from game.splitting import forward_folds

X, Y = customers()
QUICK = {"template": "GLM", "n_jobs": 1, "random_state": 0}


@pytest.fixture
def seen():
    """Every dataset that the node Spy is fitted on, in this process."""
    datasets = []
    register(Node("Spy", "", lambda template, data, context: datasets.append(data) or Constant(data.prior)))
    return datasets


@pytest.mark.filterwarnings("ignore:Nothing beats", "ignore:.*(identifier|gives the target)")
@pytest.mark.parametrize(
    "options", [{"time_column": "t"}, {"cv": TimeSeriesSplit(3)}, {"time_column": "t", "chunks": 2}], ids=str
)
def test_no_model_is_scored_on_older_rows_and_weights_follow(seen, options):
    frame = pd.DataFrame({"t": np.arange(300.0)})
    frame = frame if "cv" in options else frame.sample(frac=1, random_state=0)
    settings = Settings(template="Spy", **options)
    fit(FitInputs.of(settings, frame, Y["spend"], weights=frame["t"] + 1), settings, backend=Simulated())
    scored = [data for data in seen if data.eval_set]
    assert scored and all(data.values.max() < data.eval_set.values.min() for data in scored)
    assert all(np.array_equal(data.weights, data.values[:, 0] + 1) and data.times is not None for data in seen)
    assert "chunks" in options or len(seen[-1]) == 300


def test_groups_that_last_through_time_still_give_folds():
    times, groups = np.repeat(np.arange(30.0), 12), np.tile(np.arange(12), 30)
    folds = forward_folds(times, groups, 3)
    assert len(folds) == 3
    for train, scored in folds:
        assert times[train].max() < times[scored].min() and not set(groups[train]) & set(groups[scored])


@pytest.mark.parametrize("chunks", [None, 2])
def test_the_users_validation_rows_score_and_are_not_learned(chunks):
    held, answers = customers(100, seed=1)
    model = AutoMLRegressor(chunks=chunks, **QUICK).fit(
        X, Y["spend"], validation_data=(held, answers["spend"] + 5)
    )
    assert model.score(X, Y["spend"]) > 0.9
    truth = metrics.root_mean_squared_error(answers["spend"] + 5, model.predict(held))
    assert model.estimated_loss_ == pytest.approx(truth)
    with pytest.raises(InputError, match="keep one"):
        AutoMLRegressor(cv=3, **QUICK).fit(X, Y["spend"], validation_data=(held, answers["spend"]))


@pytest.mark.parametrize(
    ("frame", "target", "warning"),
    [
        (X, "churn", None),
        (X, "spend", None),
        (X.assign(left=Y["churn"] == "yes"), "churn", "'left' gives the target 'churn' away"),
        (X.assign(spend=Y["spend"]), "tier", "'spend' gives the target 'tier' away"),
        (X.assign(taxed=np.exp(Y["spend"])), "spend", "'taxed' gives the target 'spend' away"),
        (X.assign(number=np.arange(300) + 1000), "churn", "'number' looks like an identifier"),
        (X.assign(code=[f"C{each}" for each in range(300)]), "churn", "'code' looks like an identifier"),
        (X.iloc[np.arange(300) % 250], "churn", "50 of 300 rows are duplicates"),
    ],
)
def test_a_trap_is_named_before_the_search(frame, target, warning):
    with warnings.catch_warnings(record=True, action="always") as caught:
        (AutoMLRegressor if target == "spend" else AutoMLClassifier)(cv=2, **QUICK).fit(
            frame, Y[target][frame.index]
        )
    assert [warning in str(each.message) for each in caught] == [True] * bool(warning)


def test_an_identifier_as_the_target_gets_advice():
    with pytest.raises(InputError, match="identifier"):
        AutoMLClassifier().fit(X, [f"C{each}" for each in range(300)])


def test_the_threshold_is_tuned_for_f1_and_saved(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8000, 1))
    y = np.where(x[:, 0] + rng.logistic(size=8000) > 3, "fraud", "fine")
    AutoMLClassifier(metric="f1", pos_label="fraud", **QUICK).fit(x[:3000], y[:3000]).save(tmp_path / "m")
    model = load(tmp_path / "m")
    chances, labels = model.predict_proba(x[3000:])[:, 1], model.predict(x[3000:])
    np.testing.assert_array_equal(labels == "fraud", chances > model.threshold_)
    tuned, plain = (metrics.f1_score(y[3000:] == "fraud", each) for each in (labels == "fraud", chances > 0.5))
    # For calibrated probabilities, the best threshold is half the best F1 (Lipton et al., 2014).
    assert tuned > plain + 0.1 and model.threshold_ == pytest.approx(tuned / 2, abs=0.07)
    assert 1 - model.estimated_loss_ == pytest.approx(tuned, abs=3 * model.estimated_loss_error_)


def test_the_best_of_many_guesses_is_estimated_at_chance():
    naive, corrected, errors = [], [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        scorer = Scorer(metric_named("roc_auc", "classification"), rng.integers(2, size=400), np.ones(400))
        library = [np.column_stack([1 - each, each]) for each in rng.uniform(0.4, 0.6, (40, 400))]
        choice = (chooser := Chooser(Selection(), seed)).chosen(scorer, library, lambda: False)
        estimate = estimated(scorer, library, chooser, choice, np.full(2, 0.5), lambda: False)
        naive.append(scorer.loss(choice.predictions(library)))
        corrected.append(estimate.loss)
        errors.append(estimate.error)
    assert np.mean(naive) < 0.43 and np.mean(corrected) == pytest.approx(0.5, abs=0.02)
    assert np.mean(errors) == pytest.approx((401 / (12 * 200 * 200)) ** 0.5, rel=0.15)  # Mann and Whitney's.


def test_noise_gets_a_warning():
    """The check is at two standard errors, so a table of noise may pass it now and then."""
    model = AutoMLClassifier(max_trials=6, cv=3, metric="roc_auc", n_jobs=1, random_state=0)
    with pytest.warns(UserWarning) as caught:
        for rng in map(np.random.default_rng, range(5)):
            model.fit(rng.normal(size=(200, 4)), rng.integers(2, size=200))
    assert sum("Nothing beats a constant" in str(each.message) for each in caught) >= 4


@pytest.mark.parametrize(
    "template", ["CascadeGenProb{4x NN(width=8)}", "Residual{GBM, GLM}", "StackingProb{NN(width=8), GLM}"]
)
def test_the_scored_rows_answers_reach_no_member_that_feeds_another(template):
    def fed(seed):
        scored = replace(dataset("binary", 60, 1), target=np.random.default_rng(seed).integers(2, size=60))
        model = fitted(template, replace(dataset("binary", 150), eval_set=scored))
        feeding = model.base if hasattr(model, "base") else model.step
        return getattr(feeding, "transform", getattr(feeding, "predict", None))(scored.values)

    np.testing.assert_array_equal(fed(0), fed(1))


def test_luck_that_all_survivors_share_is_taken_back():
    rng = np.random.default_rng(0)
    target = rng.integers(2, size=500)
    scorer, chooser = (
        Scorer(metric_named("roc_auc", "classification"), target, np.ones(500)),
        Chooser(Selection(), 0),
    )

    def trial(edge):
        chances = 0.5 + 0.05 * (rng.normal(size=500) + edge * (target - 0.5))
        return np.column_stack([1 - chances, chances])

    def estimate(survivor, early_trials):
        library = [survivor, survivor.copy()]
        choice = chooser.chosen(scorer, library, lambda: False)
        return (
            1 - estimated(scorer, library, chooser, choice, np.full(2, 0.5), lambda: False, early_trials).loss
        )

    lucky, skilled, early_trials = trial(0.45), trial(3), EarlyTrials([trial(0) for _ in range(6)], 500)
    assert estimate(lucky, None) > 0.57 and estimate(lucky, early_trials) < 0.54
    assert estimate(skilled, early_trials) > 0.95
