"""The budget by itself: what trials cost, and which of them there is time for."""

import math

import numpy as np
import pytest
from generated import numeric
from simulated import Simulated

from automl.search.budget import Budget
from evolution.pruners import PortfolioPruner, SuccessiveHalving
from evolution.schedule import Ladder, Schedule
from evolution.trial import Trial
from game.templates.concrete import concrete
from game.templates.notation import parse

RNG = np.random.default_rng(0)
DATA = numeric(RNG.normal(size=(500, 2)), RNG.normal(size=500))
FOLDS = DATA.folds(5, RNG)
SEARCHED = SuccessiveHalving()


def template(text):
    return concrete(parse(text), DATA.shape, RNG)


def budget_of(seconds=100, folds=FOLDS, capped=True):
    """Return a budget of one core, and the backend whose clock it reads."""
    backend, schedule = Simulated(), Schedule.over(folds, DATA, 0, Ladder())
    return Budget(DATA.shape, schedule, 1, backend.clock, seconds, capped, min(seconds, 100)), backend


def trial_after_one_fold(seconds, text="GBM"):
    trial = Trial(template(text), "evolved", cost=seconds)
    trial.close_stage(1, 1)
    return trial


def test_a_timed_fit_corrects_the_cost_of_its_kind_of_learner_only():
    budget, _ = budget_of()
    linear, trial = budget.fold_cost(template("GLM")), Trial(template("GBM"), "evolved")
    for _ in range(30):
        budget.observe(trial, 0, 7.0)
    assert trial.cost == pytest.approx(7)
    assert budget.fold_cost(template("GBM")) == pytest.approx(7, rel=1e-3)
    assert budget.fold_cost(template("GLM")) == linear


def test_without_a_time_limit_no_timing_counts():
    budget, _ = budget_of(math.inf)
    modelled, trial = budget.fold_cost(template("GBM")), trial_after_one_fold(1.0)
    budget.observe(trial, 0, 1000.0)
    assert (trial.cost, budget.fold_cost(trial.template)) == (1.0, modelled)
    assert (budget.affords_survey([]), budget.is_late, budget.is_expensive(trial)) == (False, False, False)


@pytest.mark.parametrize(
    ("pruner", "capped", "has_model", "starts"),
    [
        (SEARCHED, True, True, False),
        (PortfolioPruner(), True, True, True),
        (SEARCHED, False, True, True),
        (SEARCHED, True, False, True),
    ],
    ids=["searched", "portfolio", "the user's choice", "no model yet"],
)
def test_the_cap_refuses_a_searched_trial_of_a_quarter_of_the_run(pruner, capped, has_model, starts):
    budget, _ = budget_of(capped=capped)
    for _ in range(30):
        budget.observe(Trial(template("GBM"), "evolved"), 0, 5.0)
    assert budget.affords_start(template("GBM"), pruner, has_model) == starts


@pytest.mark.parametrize(("members", "starts"), [(10, True), (14, True), (16, False)])
def test_a_child_over_the_cap_may_cost_half_as_much_again_as_its_parent(members, starts):
    budget, _ = budget_of()
    parent, child = trial_after_one_fold(5.0, "Bagging{10x GBM}"), template(f"Bagging{{{members}x GBM}}")
    assert budget.affords_start(child, SEARCHED, True, parent) == starts


def test_no_child_starts_that_cannot_finish():
    budget, backend = budget_of()
    parent = trial_after_one_fold(5.0)
    backend.now = 80
    assert not budget.affords_start(parent.template, SEARCHED, True, parent)


@pytest.mark.parametrize(("now", "reserved", "goes_on"), [(50, 0, True), (80, 0, False), (50, 30, False)])
def test_a_trial_goes_on_only_if_its_other_folds_fit_beside_the_reserved_time(now, reserved, goes_on):
    budget, backend = budget_of()
    backend.now = now
    budget.reserve(lambda cores, seconds: reserved)
    assert budget.affords_next_stage(trial_after_one_fold(10.0)) == goes_on


def test_a_trial_loses_the_benefit_of_the_doubt_as_time_runs_out():
    budget, backend = budget_of()
    trial = trial_after_one_fold(5.0)  # Its other four folds take 20 s.
    assert (budget.benefit_of_doubt(trial), budget.is_expensive(trial)) == (pytest.approx(0.5), False)
    backend.now = 60
    assert (budget.benefit_of_doubt(trial), budget.is_expensive(trial)) == (0, True)


@pytest.mark.parametrize(
    ("now", "fold_seconds", "goes_on"), [(15, 20, True), (25, 1, True), (25, 20, False), (35, 1, False)]
)
def test_an_expensive_trial_shortens_the_survey_but_does_not_prevent_it(now, fold_seconds, goes_on):
    budget, backend = budget_of()
    backend.now = now
    assert budget.affords_survey([trial_after_one_fold(fold_seconds)]) == goes_on


@pytest.mark.parametrize("is_optional", [True, False])
def test_a_first_fold_leaves_time_for_the_other_four(is_optional):
    budget, _ = budget_of()
    assert budget.allowance(Trial(template("GBM"), "user", cost=50), 0, is_optional) == pytest.approx(20)
