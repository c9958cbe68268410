"""What a long time limit changes: larger members, a guard against luck, and the time of the last real gain."""

import math

import numpy as np
import pytest
from generated import numeric
from simulated import Simulated

from automl.cli.summary import show_model
from automl.ensemble.choice import Chooser
from automl.ensemble.ensemble import least_needed
from automl.ensemble.pricing import PRICE, price_for
from automl.ensemble.searched_trials import SearchedTrials
from automl.ensemble.selection import Selection
from automl.fitting.fit import fit
from automl.interrupts import Stop
from automl.model.fit_history import FitHistory
from automl.report.page import notebook_html
from automl.search.plan import SearchPlan
from automl.search.run import Runtime, search
from automl.search.sizing import fold_count
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from automl.validation.scorer import Scorer
from evolution.gain import replacement_gain
from evolution.proposers import Listed
from evolution.pruners import NoPruning
from evolution.scaling_up import ScalingUp, scaled_up
from evolution.schedule import Ladder, Schedule
from evolution.sources import Source
from evolution.trial import RunState, Trial, TrialResult
from game.metrics import metric_named
from game.templates.concrete import concrete
from game.templates.notation import parse

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 2))
Y = X[:, 0] + X[:, 0] * X[:, 1] + 0.1 * RNG.normal(size=300)
DATA = numeric(X, Y)
RMSE = metric_named(None, "regression")


def template(text):
    return concrete(parse(text), DATA.shape, RNG)


@pytest.mark.parametrize(
    ("text", "larger"),
    [
        ("NN", "NN(networks=4, patience=2, epochs=300)"),
        ("Residual{GLM, GBM(rate=0.1)}", "Residual{GLM, GBM(rate=0.025, rounds=12000)}"),
        ("Features(a / b){SVM(landmarks=600)}", "Features(a / b){SVM(landmarks=1200)}"),
        ("NN(networks=4)", "NN(networks=4)"),
        ("GBM(rate=0.001)", "GBM(rate=0.001)"),
    ],
)
def test_scaling_up_changes_only_how_hard_the_learners_work(text, larger):
    assert scaled_up(template(text), 4) == template(larger)


def parents_scaled_up(weights, time_spent=0.5, share=0.01):
    members = {Trial(template(text), "portfolio"): weight for text, weight in weights.items()}
    run = RunState(lambda *_: True, members, time_spent, share_of=lambda trial: share)
    proposer = ScalingUp(DATA.shape)
    return [trial.parent.template.name for trial in iter(lambda: proposer.ask(run), None)]


def test_each_heavy_member_that_can_grow_is_scaled_up_once_and_the_heaviest_first():
    assert parents_scaled_up({"GBM(rate=0.1)": 0.2, "NN": 0.3, "GLM": 0.48, "ExtraTrees": 0.02}) == [
        "NN",
        "GBM",
    ]


@pytest.mark.parametrize("circumstances", [{"time_spent": 0.1}, {"share": 0.2}])
def test_nothing_is_scaled_up_early_or_at_too_high_a_cost(circumstances):
    assert parents_scaled_up({"NN": 1.0}, **circumstances) == []


def test_a_long_table_gets_five_folds_however_long_the_time():
    counts = [fold_count(numeric(np.zeros((rows, 2)), np.arange(rows)), 3600, 2) for rows in (2000, 20_000)]
    assert counts == [10, 5]


def test_the_price_of_latency_falls_only_under_a_long_time_limit():
    prices = [price_for(seconds) / PRICE for seconds in (10, 60, 120, 3600, math.inf)]
    assert prices == pytest.approx([1, 1, 0.5, 0.2, 1])


def weight_of_searched_models(noise_of_searched, searched, size=30):
    """Select among one model of a portfolio and five searched ones, which differ from the truth by noise."""
    rng = np.random.default_rng(1)
    truth = rng.normal(size=300)
    target = truth + rng.normal(size=300)
    bias = rng.normal(size=300)
    library = [truth + 0.7 * bias, *(truth + noise_of_searched * bias + rng.normal(0, 0.3, (5, 300)))]
    chooser = Chooser(Selection(size), 0, searched=searched)
    scorer = Scorer.on(numeric(truth[:, None], target), RMSE)
    return chooser.chosen(scorer, [each[:, None] for each in library], lambda: False).weights[1:].sum()


SEARCHED = SearchedTrials(np.arange(6) > 0, trials=500)


def test_searched_models_that_gain_only_by_luck_lose_weight():
    assert weight_of_searched_models(0.7, SEARCHED) < 0.8 * weight_of_searched_models(0.7, None)


def test_searched_models_that_truly_gain_keep_their_weight():
    assert weight_of_searched_models(0, SEARCHED) == weight_of_searched_models(0, None) > 0.9


def test_the_guard_against_luck_makes_no_mixture_of_a_single_model():
    assert weight_of_searched_models(0.6, SEARCHED, size=1) in (0, 1)


def test_an_exact_model_keeps_its_weight_though_one_row_makes_most_of_the_portfolios_loss():
    rng = np.random.default_rng(0)
    target, errors = rng.normal(size=300), np.append(100, rng.normal(size=299))
    library = [(target + errors)[:, None], (target + rng.normal(0, 0.01, 300))[:, None]]
    chooser = Chooser(Selection(), 0, searched=SearchedTrials(np.array([False, True]), trials=500))
    scorer = Scorer.on(numeric(target[:, None], target), RMSE)
    assert chooser.chosen(scorer, library, lambda: False).weights[1] == 1


def test_the_error_of_a_replacements_gain_is_its_spread_over_samples():
    rng, gains = np.random.default_rng(0), []
    for old, noise in rng.normal(size=(400, 2, 500)):
        gains.append(
            replacement_gain(RMSE.surrogate, np.zeros(500), np.ones(500), old, 0.5 * old + 0.3 * noise)
        )
    spread = np.std([gain.mean for gain in gains])
    assert np.mean([gain.error for gain in gains]) == pytest.approx(spread, rel=0.1)


@pytest.mark.parametrize(("common", "rare"), [("portfolio", "evolved"), ("evolved", "portfolio")])
def test_a_full_library_drops_the_worst_unused_trial_of_the_commoner_kind(common, rare):
    origins, glm = [common, common, common, rare], template("GLM")
    trials = [
        Trial(glm, origin, result=TrialResult(stage_losses=(loss,))) for loss, origin in enumerate(origins)
    ]
    assert least_needed(trials, members=[trials[2]]) is trials[1]


def test_a_larger_version_of_a_portfolio_template_does_not_count_as_searched():
    run = RunState(lambda *_: True, {Trial(template("NN"), "portfolio"): 1.0}, time_spent=0.5)
    assert ScalingUp(DATA.shape).ask(run).origin == "portfolio"


def last_gain_of(texts, backend, folds=3, smallest_sample=1500):
    plan = SearchPlan(
        DATA,
        Schedule.over(
            DATA.folds(3, np.random.default_rng(0))[:folds], DATA, 0, Ladder(smallest=smallest_sample)
        ),
        RMSE,
        [Source([Listed(map(template, texts), "portfolio", NoPruning())])],
        Chooser(Selection(), 0),
        seed=0,
        deadline=100,
        keep_rows=True,
    )
    return search(plan, Runtime(backend, Stop())).last_gain


@pytest.mark.parametrize(("place", "seconds"), [(0, 3), (2, 9)])
def test_the_last_real_gain_is_when_the_one_good_trial_has_finished(place, seconds):
    texts = ["GLM", "GLM(alpha=3)", "GLM(alpha=10)"]
    texts.insert(place, "KNN(k=5)")
    assert last_gain_of(texts, Simulated()) == pytest.approx(seconds)


def test_a_model_of_a_subsample_counts_as_a_gain_if_there_is_no_time_for_more_rows():
    backend = Simulated(fate=lambda task: "hangs" if task.split else 1.0)
    assert last_gain_of(["KNN(k=5)"], backend, folds=1, smallest_sample=40) is not None


@pytest.mark.parametrize(
    ("last_gain", "sentence"),
    [
        (12.3, "The last real gain came after 12 s of 300 s; later gains cannot be told from chance."),
        (250, "The last real gain came after 250 s of 300 s, so more time may help."),
        (None, ""),
    ],
)
def test_the_sentence_on_the_last_gain(last_gain, sentence):
    assert FitHistory(seconds=299.8, last_gain=last_gain).last_gain_sentence == sentence


def test_the_summaries_say_when_the_last_gain_came(tmp_path, capsys):
    settings = Settings(time_budget=15, nodes=["GLM"], cv=2, knowledge=None, random_state=0)
    model = fit(FitInputs(X, Y), settings, backend=Simulated(now=1000))
    (path := tmp_path / "model.automl").touch()
    show_model(model, path)
    for text in (capsys.readouterr().out, notebook_html(model)):
        assert "The last real gain came after 2 s of " in text
