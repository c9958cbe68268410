import math
import random
import re

import numpy as np
import pytest
from generated import dataset
from hypothesis import given
from hypothesis import strategies as st

from evolution import genetics
from evolution.evolve import Evolution
from evolution.proposers import RandomSearch
from evolution.space import ANYTHING, MAX_DEPTH, Space, chosen_nodes, depth
from evolution.standings import Standings
from evolution.trial import RunState, Trial, TrialResult
from game.errors import InputError
from game.templates.concrete import brief, concrete
from game.templates.notation import parse

SHAPES = [dataset(task).shape for task in ("regression", "binary", "multiclass")]


def searched(kind, loss, trials, seed=0, shape=SHAPES[0], nodes=None, pattern=ANYTHING):
    """The trials of a search in which `loss` stands in for fitting, and the best trial for the ensemble."""
    proposer = kind(Space(shape, chosen_nodes(nodes, shape), pattern), np.random.default_rng(seed), survey=True)
    done, weights = {}, {}
    while len(done) < trials and (
        trial := proposer.ask(RunState(lambda template, *others: template not in done, weights))
    ):
        trial.close_stage(loss(trial.template), np.nan)
        done[trial.template] = trial
        weights = {min([*weights, trial], key=lambda each: each.result.stage_losses): 1}
        proposer.tell(trial)
    return list(done.values())


def distance_from_a_goal(template):
    if template.name != "GBM":
        return 10.0
    goal = {"leaves": 8, "rate": 0.03, "min_leaf": 50, "l2": 10}
    return sum(math.log(template[name] / value) ** 2 for name, value in goal.items())


def test_evolution_gets_nearer_a_goal_than_random_search():
    def best(kind):
        runs = (searched(kind, distance_from_a_goal, 200, seed) for seed in range(9))
        return np.median([min(trial.result.stage_losses[0] for trial in run) for run in runs])

    assert best(Evolution) < 0.3 * best(RandomSearch)


def test_the_depth_limit_grows_and_holds():
    depths = [depth(trial.template) for trial in searched(Evolution, lambda template: 1 / depth(template), 300)]
    assert max(depths[:8]) == 1
    assert max(depths) == MAX_DEPTH


def test_a_search_stays_inside_its_pattern():
    pattern = parse("Bagging{?x KNN(k=?, weights=uniform)}")
    texts = [
        str(brief(trial.template)) for trial in searched(Evolution, lambda t: t.count, 40, pattern=pattern)
    ]
    assert len(texts) == 40
    assert all(re.fullmatch(r"Bagging\{\d+x KNN\((k=\d+, )?weights=uniform\)\}", text) for text in texts)


def test_a_search_ends_when_its_space_is_used_up():
    assert len(searched(Evolution, lambda template: 1.0, 50, pattern=parse("KNN(weights=?)"))) == 2


@pytest.mark.parametrize("shape", SHAPES)
def test_a_search_uses_only_the_chosen_nodes(shape):
    trials = searched(Evolution, lambda template: 1.0, 80, shape=shape, nodes=["GLM", "KNN", "Bagging"])
    assert {part.name for trial in trials for part in trial.template.walk()} == {"GLM", "KNN", "Bagging"}
    assert "KNN" not in {node.name for node in chosen_nodes(["-KNN"], shape)}
    with pytest.raises(InputError, match="no learner"):
        chosen_nodes(["Bagging"], shape)


@given(st.integers(0, 10**6))
def test_crossover_keeps_types_and_takes_only_the_parents_nodes(seed):
    shape, rng = SHAPES[2], np.random.default_rng(seed)
    texts = (
        "Bagging{NaiveBayes, ClassifierModel{Boosting{GLM, KNN}}}",
        "StackingProb{NaiveBayes, SigmoidNorm, SVM}",
    )
    mother, father = (concrete(parse(text), shape, rng) for text in texts)
    child = genetics.crossed(mother, father, shape, rng)
    assert {part.head for part in child.walk()} <= {
        part.head for each in (mother, father) for part in each.walk()
    }
    for adapter in (part for part in child.walk() if part.name == "ClassifierModel"):
        assert not {"NaiveBayes", "ClassifierModel"} & {part.name for part in adapter.children[0].walk()}


def test_selection_keeps_the_front_of_loss_and_cost():
    assert sorted(genetics.survivors([(1, 9), (2, 10), (5, 5), (9, 1), (6, 6)], 3)) == [0, 2, 3]


def test_the_callers_random_state_is_left_alone():
    state = random.getstate()
    searched(Evolution, lambda template: 1 / depth(template), 100)
    assert random.getstate() == state


def test_trials_that_skipped_their_subsamples_compare_with_those_that_ended_there():
    stages = {"first": (4.0, 2.0), "pruned": (6.0,), "child": (np.nan, 1.0)}
    trials = {
        name: Trial(parse("GLM"), "evolved", result=TrialResult(stage_losses=own))
        for name, own in stages.items()
    }
    standings = Standings()
    for trial in trials.values():
        standings.add(trial)
    assert [standings.relative_loss(trial) for trial in trials.values()] == [2, 1.5, 1]
