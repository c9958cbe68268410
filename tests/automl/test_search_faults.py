"""A search survives an error in any part that only guides it. The errors are put in by the tests."""

import subprocess
import sys
import warnings
from itertools import count
from pkgutil import resolve_name

import numpy as np
import pytest

from automl import AutoMLRegressor, AutoMLWarning, FeatureEvolver, SearchFaultWarning, load
from automl.faults import faults_among
from ensemble_selection.second_layer import Layer
from evolution.evolve import Evolution
from game.errors import InputError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 3))
Y = X[:, 0] + 0.5 * X[:, 1] * X[:, 2] + 0.1 * RNG.normal(size=900)
TRAIN, TEST = slice(600), slice(600, None)
QUICK = {"max_trials": 8, "cv": 2, "n_jobs": 1, "random_state": 0, "nodes": ["GLM", "GAM"]}
WITH_FEATURES = {"nodes": ["GLM", "GAM", "Features"], "max_trials": 25}
WITHOUT_PORTFOLIO = {"knowledge": None}


def break_from_call(monkeypatch, name, first_broken=0, error=None):
    """Make the function of this dotted name raise an error, after so many calls that work."""
    original, calls = resolve_name(name), count()

    def broken(*arguments, **keywords):
        if next(calls) >= first_broken:
            raise error or ZeroDivisionError("a secret cell")
        return original(*arguments, **keywords)

    monkeypatch.setattr(name, broken)


def fitted(**options):
    return AutoMLRegressor(**QUICK | options).fit(X[TRAIN], Y[TRAIN])


@pytest.mark.parametrize(
    ("name", "first_broken", "options"),
    [
        ("evolution.proposers.Listed.ask", 8, {}),
        ("evolution.proposers.Listed.tell", 0, {}),
        ("evolution.evolve.Evolution.__init__", 0, {}),
        ("evolution.evolve.Evolution.ask", 3, WITHOUT_PORTFOLIO),
        ("evolution.evolve.Evolution.tell", 0, WITHOUT_PORTFOLIO),
        ("evolution.schemata.Schemata.best", 0, {}),
        ("evolution.tuning.tuner.Tuner.ask", 4, {"search": "tpe", **WITHOUT_PORTFOLIO}),
        ("evolution.tuning.tuner._Intensifying.promotes", 0, {"search": "roar", **WITHOUT_PORTFOLIO}),
        ("evolution.tuning.hyperband.Hyperband.tell", 0, {"search": "hyperband", **WITHOUT_PORTFOLIO}),
        ("evolution.tuning.hyperband._Bracket.promotes", 0, {"search": "hyperband", **WITHOUT_PORTFOLIO}),
        ("evolution.pruners.PortfolioPruner.can_decide", 0, {}),
        ("evolution.pruners.PortfolioPruner.promotes", 0, {}),
        ("evolution.pruners.SuccessiveHalving.promotes", 0, WITHOUT_PORTFOLIO),
        ("automl.ensemble.ensemble.blend_gain", 0, {}),
        ("evolution.features.search.FeatureSearch.__init__", 0, WITH_FEATURES),
        ("evolution.features.search.FeatureSearch.ask", 0, WITH_FEATURES),
        ("evolution.features.search.FeatureSearch.ask_round", 0, WITH_FEATURES),
        ("evolution.features.search.FeatureSearch.with_useful_features", 2, WITH_FEATURES),
        ("evolution.features.rounds.Breeder.tell", 0, WITH_FEATURES),
        ("evolution.features.round.Round.run", 0, WITH_FEATURES),
        ("automl.ensemble.choice.fit_layer", 0, {}),
        ("automl.ensemble.choice.fit_layer", 1, {}),
    ],
)
def test_an_error_in_a_part_of_the_search_loses_no_model(
    faults_are_survived, monkeypatch, name, first_broken, options
):
    break_from_call(monkeypatch, name, first_broken)
    with pytest.warns(SearchFaultWarning, match="ZeroDivisionError .*a secret cell.*please report it"):
        model = fitted(**options)
    assert model.score(X[TEST], Y[TEST]) > 0.6


def test_a_second_layer_that_predicts_nonsense_is_left_out(faults_are_survived, monkeypatch):
    def wild_layer(library, *rest):
        return Layer(np.full(len(library) + 1, np.nan), np.ones(len(library) + 1), 0.0)

    monkeypatch.setattr("automl.ensemble.choice.fit_layer", wild_layer)
    with pytest.warns(SearchFaultWarning, match="the second layer"):
        model = fitted()
    assert model.score(X[TEST], Y[TEST]) > 0.6


def test_one_error_does_not_end_the_search(faults_are_survived, monkeypatch):
    original, calls = Evolution.ask, count()

    def unlucky_once(self, run):
        if next(calls) == 0:
            raise ZeroDivisionError
        return original(self, run)

    monkeypatch.setattr(Evolution, "ask", unlucky_once)
    with pytest.warns(SearchFaultWarning):
        model = fitted(**WITHOUT_PORTFOLIO)
    assert len(model.leaderboard()) == QUICK["max_trials"] + 1  # The constant is listed too.


def test_the_model_keeps_each_fault_once_and_without_its_message(faults_are_survived, monkeypatch, tmp_path):
    break_from_call(monkeypatch, "evolution.pruners.PortfolioPruner.promotes")
    with warnings.catch_warnings(action="ignore"):
        fitted().save(tmp_path / "model.automl")
    [fault] = faults_among(load(tmp_path / "model.automl")._fitted.fit_history.warnings)
    assert "the pruner PortfolioPruner (ZeroDivisionError at test_search_faults.py:" in fault
    assert "secret" not in fault


def test_a_feature_evolver_keeps_what_it_had_confirmed(faults_are_survived, monkeypatch):
    break_from_call(monkeypatch, "evolution.features.round.Round.run", first_broken=1)
    with pytest.warns(SearchFaultWarning):
        features = FeatureEvolver(random_state=0).fit_transform(X, X[:, 1] * X[:, 2] + 0.1 * Y)
    assert features.shape[1] > 0


@pytest.mark.parametrize(
    "error", [InputError("Mend it."), KeyboardInterrupt(), AutoMLWarning("Made an error.")]
)
@pytest.mark.parametrize("name", ["evolution.proposers.Listed.tell", "automl.ensemble.choice.fit_layer"])
def test_what_is_no_fault_of_ours_passes_through(faults_are_survived, monkeypatch, name, error):
    break_from_call(monkeypatch, name, error=error)
    with pytest.raises(type(error)) as raised:
        fitted()
    assert raised.value is error


def test_an_error_in_the_users_metric_passes_through(faults_are_survived):
    calls = count()

    def metric(model, rows, target):
        if next(calls) > 4:
            raise KeyError("the user's own")
        return -np.abs(model.predict(rows) - target).mean()

    with pytest.raises(KeyError, match="the user's own"):
        fitted(metric=metric)


def test_no_filter_hides_a_fault_from_the_tests(monkeypatch):
    break_from_call(monkeypatch, "evolution.pruners.PortfolioPruner.promotes")
    with warnings.catch_warnings(action="ignore"), pytest.raises(SearchFaultWarning):
        fitted()


def test_nor_does_a_child_process():
    script = "from automl.faults import surviving\nwith surviving('a part'): 1 / 0"
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", script], capture_output=True, text=True)
    assert "SearchFaultWarning" in done.stderr
