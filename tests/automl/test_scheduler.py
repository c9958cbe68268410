"""Searches, refits and chunks, driven by a simulated clock and executor. The learners are real."""

import shutil
import signal
from collections import Counter

import numpy as np
import pytest
from generated import numeric
from simulated import Killed, Simulated

from automl import AutoMLWarning
from automl.ensemble.choice import Chooser
from automl.ensemble.ensemble import Ensemble
from automl.ensemble.selection import Selection
from automl.fitting.fit import fit
from automl.interrupts import Stop
from automl.runs.journal import opened_journal
from automl.search.budget import Budget
from automl.search.plan import SearchPlan
from automl.search.run import Runtime, search
from automl.search.sizing import fold_count
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from automl.validation.folds import extra_splits
from evolution.evolve import Evolution
from evolution.proposers import Listed
from evolution.pruners import NoPruning, PortfolioPruner, Prescribed
from evolution.schedule import Ladder, Schedule
from evolution.sources import Source
from evolution.space import Space, chosen_nodes
from evolution.trial import RunState, Trial
from evolution.tuning.winners import WinnerTuning
from game.fitted.base import parts_within
from game.fitted.linear import Linear
from game.metrics import metric_named
from game.templates.concrete import concrete
from game.templates.notation import parse

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 2))
Y = X[:, 0] + X[:, 0] * X[:, 1] + 0.1 * RNG.normal(size=300)
DATA = numeric(X, Y)
FOLDS = DATA.folds(3, RNG)
GOOD, LINEAR, USELESS = "KNN(k=5)", "GLM", "GLM(alpha=1000)"


def templates(*texts):
    return [concrete(parse(text), DATA.shape, RNG) for text in texts]


def searched(backend, *texts, pruner=None, folds=FOLDS, journal=None, deadline=100, ladder=None, **options):
    """The search's result, and its leaderboard by the given texts."""
    plan = SearchPlan(
        DATA,
        Schedule.over(folds, DATA, 0, ladder or Ladder()),
        metric_named(None, "regression"),
        [Source([Listed(templates(*texts), "portfolio", pruner)])],
        Chooser(Selection(), 0),
        seed=0,
        deadline=deadline,
        keep_rows=True,
        **options,
    )
    result = search(plan, Runtime(backend, Stop(), journal=journal))
    entries = {entry.template: entry for entry in result.leaderboard}
    return result, {text: entries.get(str(each)) for text, each in zip(texts, templates(*texts), strict=True)}


def order(backend):
    return [(task.trial, task.split) for task in backend.started]


def linear_models(fitted):
    return sum(isinstance(each, Linear) for each in parts_within(fitted))


def test_a_trial_is_promoted_for_what_it_adds_and_pruned_if_it_adds_nothing():
    _, board = searched(backend := Simulated(), LINEAR, GOOD, USELESS)
    assert order(backend) == [(1, 0), (1, 1), (1, 2), (2, 0), (2, 1), (2, 2), (3, 0)]
    assert [board[each].rows for each in (GOOD, USELESS)] == [300, 200] and board[GOOD].weight > 0.5


def test_a_portfolio_gets_its_first_folds_and_then_its_best_entry_is_finished_first():
    searched(backend := Simulated(), LINEAR, USELESS, GOOD, pruner=PortfolioPruner())
    assert order(backend)[:5] == [(1, 0), (2, 0), (3, 0), (3, 1), (3, 2)]


def test_every_entry_gets_its_subsample_before_the_best_gets_a_fold():
    ladder = Ladder(growth=2, smallest=60)
    searched(backend := Simulated(), LINEAR, USELESS, GOOD, pruner=PortfolioPruner(), ladder=ladder)
    assert order(backend)[:4] == [(1, 0), (2, 0), (3, 0), (3, 1)]


def test_the_survey_ends_in_time_to_finish_its_best_entry():
    texts = [LINEAR, GOOD, *(f"GLM(alpha={alpha})" for alpha in range(100, 140))]
    _, board = searched(backend := Simulated(), *texts, pruner=PortfolioPruner(), deadline=20)
    assert order(backend)[:8] == [(1, 0), (2, 0), (3, 0), (4, 0), (5, 0), (6, 0), (2, 1), (2, 2)]
    assert board[GOOD].weight > 0.5


def test_a_trial_that_has_got_further_is_finished_before_the_next_is_begun():
    folds = DATA.folds(5, np.random.default_rng(0))
    searched(backend := Simulated(), LINEAR, "KNN(k=6)", GOOD, pruner=PortfolioPruner(), folds=folds)
    assert len({trial for trial, _ in order(backend)[3:7]}) == 1


@pytest.mark.parametrize("proposer", [Evolution, WinnerTuning])
def test_the_budget_is_told_the_parent_of_each_child(proposer):
    def admits(template, pruner, parent=None):
        asked[template] = parent
        return True

    asked, space, rng = {}, Space(DATA.shape, chosen_nodes(None, DATA.shape)), np.random.default_rng(0)
    search = proposer(space, rng, survey=False) if proposer is Evolution else proposer(space, rng)
    members = [Trial(each, "portfolio") for each in templates(GOOD, LINEAR, USELESS, "GBM")]
    for trial in members:
        trial.close_stage(1, 1)
        search.tell(trial)
    child = search.ask(RunState(admits, dict.fromkeys(members, 0.25), trials_spent=0.95))
    assert child.parent in members
    assert asked[child.template] is child.parent


def test_a_cheap_portfolio_entry_gets_every_fold_however_weak():
    _, board = searched(Simulated(fate=lambda task: 0.001), GOOD, USELESS, pruner=PortfolioPruner())
    assert board[USELESS].rows == 300


def test_a_prescribed_template_starts_all_its_folds_at_once():
    searched(backend := Simulated(3), LINEAR, pruner=Prescribed())
    assert backend.now == pytest.approx(1)


@pytest.mark.parametrize("deadline", [4, 10, 25])
@pytest.mark.parametrize("cores", [1, 3])
def test_the_deadline_is_kept_and_the_time_is_used(deadline, cores):
    texts = [f"KNN(k={k})" for k in range(2, 60)]
    result, _ = searched(backend := Simulated(cores), *texts, pruner=NoPruning(), deadline=deadline)
    assert 0.6 * deadline < backend.now < deadline and "Constant" not in result.members


@pytest.mark.parametrize(("cores", "deadline", "folds_at_once"), [(2, 100, 1), (16, 100, 3), (16, np.inf, 1)])
def test_a_short_trial_gets_all_folds_at_once_only_if_many_workers_wait(cores, deadline, folds_at_once):
    moments = []
    backend = Simulated(cores, lambda task: moments.append(backend.now) or 1.0)
    searched(backend, LINEAR, deadline=deadline, max_trials=1)
    assert moments.count(0) == folds_at_once


def test_a_trial_that_got_all_folds_at_once_still_has_to_pass_its_pruner(monkeypatch):
    admitted, admit = [], Ensemble.admit
    monkeypatch.setattr(
        Ensemble, "admit", lambda own, trial: admitted.append(trial.number) or admit(own, trial)
    )
    _, board = searched(Simulated(16, lambda task: task.trial), GOOD, USELESS)
    assert board[USELESS].rows == 300
    assert admitted == [1]


@pytest.mark.parametrize(("cores", "left"), [(2, 88), (4, 88), (16, 97), (64, 99.25)])
def test_on_many_cores_trials_go_on_beside_the_refits(cores, left):
    budget = Budget(
        DATA.shape, Schedule.over(FOLDS, DATA, 0, Ladder()), cores, lambda: 0, 100, True, 100 * cores
    )
    budget.reserve(lambda cores, run_seconds: 12, beside_trials=True)
    assert budget.left == left


def test_a_trial_that_cannot_finish_its_folds_gets_no_more():
    backend = Simulated(fate=lambda task: 1.9 if task.trial == 2 else 0.1)
    _, board = searched(backend, LINEAR, GOOD, deadline=4.5, capped=False, pruner=NoPruning())
    assert board[GOOD].cause == "no time for more rows" and (2, 1) not in order(backend)


@pytest.mark.parametrize(("fate", "status", "attempts"), [("dies", "failed", 2), ("hangs", "timeout", 1)])
def test_a_worker_that_dies_or_hangs_costs_one_trial(fate, status, attempts):
    backend = Simulated(fate=lambda task: fate if task.trial == 1 else 1.0)
    _, board = searched(backend, LINEAR, GOOD)
    assert (board[LINEAR].status, Counter(order(backend))[1, 0], board[GOOD].weight) == (status, attempts, 1)


def test_a_member_gets_further_models_on_rows_that_its_holdout_passed_over():
    result, _ = searched(Simulated(), LINEAR, folds=FOLDS[:1], extra_splits=FOLDS[1:])
    assert (result.finish, linear_models(result.fitted)) == ("holdout", 3)


@pytest.mark.parametrize(
    ("fate", "finish", "rows"), [(1.0, "refit", np.arange(300)), ("hangs", "holdout", FOLDS[0][0])]
)
def test_a_refit_on_all_rows_takes_the_place_of_the_holdouts_model(fate, finish, rows):
    backend = Simulated(fate=lambda task: fate if task.split else 1.0)
    extra = extra_splits(DATA, FOLDS[0], len(DATA), 0)
    result, _ = searched(backend, "GLM(alpha=1e-8)", folds=FOLDS[:1], extra_splits=extra)
    inputs = np.column_stack([X, np.ones(300)])
    expected = inputs @ np.linalg.lstsq(inputs[rows], Y[rows])[0]
    np.testing.assert_allclose(result.fitted.predict(X)[:, 0], expected, atol=2e-3)
    assert result.finish == finish and backend.now < 100


def test_trials_leave_time_for_the_refits():
    texts, extra = [f"KNN(k={k})" for k in range(2, 60)], extra_splits(DATA, FOLDS[0], len(DATA), 0)
    result, _ = searched(backend := Simulated(), *texts, pruner=NoPruning(), deadline=30, extra_splits=extra)
    assert result.finish == "refit" and backend.now < 30


@pytest.mark.parametrize(
    ("fate", "rows"), [(1.0, np.arange(300)), ("hangs", FOLDS[0][0])], ids=["done", "late"]
)
def test_a_refit_that_runs_out_of_time_leaves_the_latest_folds_model(fate, rows):
    backend = Simulated(fate=lambda task: fate if task.split == 3 else 1.0)
    result, _ = searched(backend, "GLM(alpha=1e-8)", refitted=np.arange(len(DATA)))
    inputs = np.column_stack([X, np.ones(300)])
    expected = inputs @ np.linalg.lstsq(inputs[rows], Y[rows])[0]
    np.testing.assert_allclose(result.fitted.predict(X)[:, 0], expected, atol=2e-3)
    assert result.finish == "refit" and backend.now < 100


@pytest.mark.parametrize("pruner", [PortfolioPruner, NoPruning, Prescribed])
@pytest.mark.parametrize("finished", [1, 2, 3, 4])
def test_after_a_kill_no_finished_fold_is_fitted_again(tmp_path, pruner, finished):
    texts = LINEAR, "KNN(k=30)", GOOD
    expected, _ = searched(whole := Simulated(), *texts, pruner=pruner())
    killed = Simulated(fate=lambda task: "kills" if len(killed.started) > finished else 1.0)
    with opened_journal(tmp_path) as journal, pytest.raises(Killed):
        searched(killed, *texts, pruner=pruner(), journal=journal)
    with opened_journal(tmp_path) as journal:
        result, _ = searched(resumed := Simulated(), *texts, pruner=pruner(), journal=journal)
    assert sorted(order(killed)[:finished] + order(resumed)) == sorted(order(whole))
    assert result.members == pytest.approx(expected.members)


def test_a_live_trial_whose_fold_models_are_gone_starts_again(tmp_path):
    with opened_journal(tmp_path) as journal, pytest.raises(Killed):
        searched(Simulated(fate=lambda task: "kills" if task.split == 2 else 1.0), GOOD, journal=journal)
    shutil.rmtree(tmp_path / "fold-models")
    with opened_journal(tmp_path) as journal:
        _, board = searched(resumed := Simulated(), GOOD, journal=journal)
    assert order(resumed) == [(1, 0), (1, 1), (1, 2)] and board[GOOD].weight == 1


def fitted(backend, report=lambda progress: None, **settings):
    return fit(FitInputs(X, Y), Settings(random_state=0, **settings), report=report, backend=backend)


def test_chunks_that_are_not_done_in_time_are_left_out():
    with pytest.warns(AutoMLWarning, match="Only 3 of 8 chunks"):
        model = fitted(backend := Simulated(fate=lambda task: 2.5), template="GLM", chunks=8, time_budget=10)
    assert linear_models(model.fitted) == len(backend.started) == 3 and backend.now < 10


def test_the_speed_and_number_of_workers_change_nothing_without_a_time_limit():
    speeds = np.random.default_rng(0)
    one, many = (
        fitted(backend, max_trials=16, cv=3, nodes=["GLM", "KNN", "DecisionTree", "Bagging"])
        for backend in (Simulated(), Simulated(5, lambda task: speeds.random()))
    )
    assert [each.template for each in one.leaderboard] == [each.template for each in many.leaderboard]
    np.testing.assert_array_equal(one.predicted(X), many.predicted(X))


def test_an_interrupt_leaves_the_best_model_so_far():
    def interrupt(progress):
        if not np.isnan(progress.loss) and not raised:
            raised.append(signal.raise_signal(signal.SIGINT))

    raised = []
    with pytest.warns(AutoMLWarning, match="interrupted"):
        model = fitted(backend := Simulated(), interrupt, time_budget=300, cv=2, nodes=["KNN"])
    assert backend.now < 100 and np.corrcoef(model.predicted(X)[:, 0], Y)[0, 1] > 0.8
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_rare_class_gets_folds_in_time_that_gives_a_common_one_a_holdout():
    values = np.zeros((6000, 20))
    rare, common = (numeric(values, (np.arange(6000) % every == 0).astype(int), 2) for every in (100, 2))
    counts = [
        (fold_count(rare, seconds, 2), fold_count(common, seconds, 2)) for seconds in 1.3 ** np.arange(20)
    ]
    assert (3, 1) in counts
    assert all(first >= second for first, second in counts)
