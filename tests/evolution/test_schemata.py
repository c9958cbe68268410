import numpy as np
import pytest
from generated import dataset

from evolution.evolve import Evolution
from evolution.schemata import Schemata
from evolution.space import Space, chosen_nodes
from evolution.trial import RunState, Trial, TrialResult
from game.templates.notation import parse

SHAPE = dataset("regression").shape


def space(pattern):
    return Space(SHAPE, chosen_nodes(None, SHAPE), parse(pattern))


def searched(pattern, loss, seed=0):
    proposer, seen = Evolution(space(pattern), np.random.default_rng(seed), survey=True), set()
    while len(seen) < 300 and (trial := proposer.ask(RunState(lambda template, *others: template not in seen))):
        seen.add(trial.template)
        trial.close_stage(loss(trial.template), loss(trial.template))
        proposer.tell(trial)
    return proposer.schemata


@pytest.mark.parametrize(("rule", "fitness"), [("mean", 3), ("best", 1)])
def test_a_schema_is_as_fit_as_its_draws(rule, fitness):
    family = space("KNN(k=?)")
    schemata = Schemata(family, rule, np.random.default_rng(0))
    for k, loss in enumerate([2, 1, 6], 1):
        schemata.record(
            Trial(parse(f"KNN(k={k})"), "random", result=TrialResult(first_loss=loss)), family, (k,)
        )
    assert schemata.best().fitness(rule) == fitness


def test_evolution_narrows_the_wildcard_that_matters():
    best = searched(
        "GBM(extra_trees=?, leaves=?, rate=?)", lambda template: 2.0 - template["extra_trees"]
    ).best()
    assert best.template["extra_trees"] is True and best.template.has_wildcards


def test_evolution_makes_wildcards_from_good_templates():
    runs = [searched("?", lambda template: 1.0 if template.name == "NN" else 2.0, seed) for seed in range(5)]
    best = [run.best().template for run in runs]
    assert all(each.has_wildcards for each in best) and sum(each.name == "NN" for each in best) >= 3


def test_with_no_bred_schema_the_best_family_of_trials_is_the_general_template():
    schemata = Schemata(space("?"), "mean", np.random.default_rng(0))
    losses = {f"KNN(k={k}, weights=distance)": loss for k, loss in ((3, 1), (5, 2), (9, 6))}
    losses |= {f"GLM(alpha={alpha})": 4 for alpha in (1, 2, 3)} | {"GBM(leaves=4)": 0, "GBM(leaves=8)": 0}
    for text, loss in losses.items():
        trial = Trial(parse(text), "portfolio")
        trial.close_stage(loss, loss)
        schemata.observe(trial)
    on_more_rows = Trial(parse("GBM(leaves=16)"), "evolved", first_stage=1)
    on_more_rows.close_stage(0, 0)
    schemata.observe(on_more_rows)
    assert schemata.best().template == parse("KNN(k=?, weights=distance)")
    assert schemata.best().fitness("mean") == 3
