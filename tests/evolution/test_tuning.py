from collections import Counter
from itertools import islice, product

import numpy as np
import pytest
from generated import dataset
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from benchmarks.functions import FUNCTIONS, branin, hartmann
from benchmarks.studies.tuners import least_found
from evolution.space import ANYTHING, Space, chosen_nodes
from evolution.trial import Prospect, RunState, Trial
from evolution.tuning.acquisition import ACQUISITIONS, expected_improvement
from evolution.tuning.axes import Axis, Box, History
from evolution.tuning.domain import Domain
from evolution.tuning.hyperband import Hyperband, brackets
from evolution.tuning.named import SAMPLERS, sampler_named
from evolution.tuning.tuner import Tuner
from evolution.tuning.winners import WinnerTuning
from game.errors import InputError
from game.templates.concrete import concrete
from game.templates.notation import parse

SHAPE = dataset("binary").shape
BRANCHING = Box((Axis(2), Axis(0, (0, 0)), Axis(3, (0, 1)), Axis(0, (2, 2))))
RUN = RunState(lambda template, pruner, parent=None: True)
PATTERNS = ["?", "GBM(leaves=?, extra_trees=?)", "Boosting{?x ?}", "?{3x KNN(k=?)}", "Inputs(mask=?){GLM}"]


def space_of(text):
    return Space(SHAPE, chosen_nodes(None, SHAPE), parse(text))


def promotes(trial):
    return trial.pruner.promotes(trial, Prospect())


def test_the_functions_have_their_published_least_values():
    assert branin(np.array([np.pi + 5, 2.275]) / 15) == pytest.approx(FUNCTIONS["Branin"][2], abs=1e-5)
    best = np.array([0.20169, 0.150011, 0.476874, 0.275332, 0.311652, 0.6573])
    assert hartmann(best) == pytest.approx(FUNCTIONS["Hartmann-6"][2], abs=1e-5)


@pytest.mark.parametrize(
    ("tuner", "acquisition"),
    [
        ("tpe", "expected_improvement"),
        ("smac", "expected_improvement"),
        *product(["gaussian_process"], ACQUISITIONS),
    ],
)
def test_a_model_beats_random_search_in_a_bowl(tuner, acquisition):
    def median(name):
        return np.median(
            [
                least_found(lambda point: np.sum((point - 0.3) ** 2), 3, name, 30, seed, acquisition)
                for seed in range(3)
            ]
        )

    assert median(tuner) < median("roar")


def test_expected_improvement_is_the_integral():
    integral, _ = integrate.quad(lambda gain: gain * stats.norm.pdf(gain, -0.3, 0.7), 0, np.inf)
    assert expected_improvement(np.array(-0.3), np.array(0.7)) == pytest.approx(integral)


@pytest.mark.parametrize("name", ["tpe", "gaussian_process", "smac"])
def test_weighing_time_prefers_the_cheaper_of_equal_points(name):
    def suggested_cost(seed, per_second):
        rng = np.random.default_rng(seed)
        points = rng.random((30, 2))
        history = History(points, (points[:, 0] - 0.5) ** 2, 100 ** points[:, 1])
        return next(sampler_named(name, Box((Axis(), Axis())), rng, per_second=per_second)(history))[1]

    def mean_cost(per_second):
        return np.mean([suggested_cost(seed, per_second) for seed in range(12)])

    assert mean_cost(True) < mean_cost(False) - 0.05


@pytest.mark.parametrize("name", SAMPLERS)
def test_an_axis_has_a_value_just_when_it_applies(name):
    rng = np.random.default_rng(0)
    history = History(BRANCHING.drawn(20, rng), rng.random(20), np.ones(20))
    for first, *others in islice(sampler_named(name, BRANCHING, rng)(history), 12):
        assert (~np.isnan(others)).tolist() == [first == 0, first == 1, others[1] == 2]


def test_a_grid_has_each_point_once_and_the_coarse_first():
    points = sampler_named("grid", Box((Axis(), Axis(2), Axis())), None)(None)
    found = [tuple(point) for point in islice(points, 50)]
    assert set(found[:18]) == set(product([0, 0.5, 1], [0, 1], [0, 0.5, 1]))
    assert set(found) == set(product(np.linspace(0, 1, 5), [0, 1], np.linspace(0, 1, 5)))


@given(st.sampled_from(PATTERNS), st.integers(0, 10**6))
def test_a_template_is_found_at_the_point_that_gave_it(text, seed):
    domain, rng = Domain(space_of(text)), np.random.default_rng(seed)
    try:
        template = domain.template_at(domain.box.drawn(1, rng)[0], rng)
    except InputError:
        return
    assert domain.template_at(domain.point_of(template), rng) == template


def test_a_challenger_goes_on_only_while_it_keeps_up():
    domain, rng = Domain(space_of("KNN(k=?)")), np.random.default_rng(0)
    tuner = Tuner(domain, sampler_named("roar", domain.box, rng), rng, intensifies=True)
    incumbent, challenger = tuner.ask(RUN), tuner.ask(RUN)
    incumbent.record(stage_losses=(0.5, 0.3, 0.4))
    tuner.tell(incumbent)
    challenger.close_stage(0.45, 0.45)
    assert promotes(challenger)
    challenger.close_stage(0.35, 0.35)
    assert not promotes(challenger)


def test_hyperband_runs_the_published_brackets_and_keeps_the_best():
    published = [[81, 27, 9, 3, 1], [27, 9, 3, 1], [9, 3, 1], [6, 2], [5]]
    assert brackets(5) == published
    rng = np.random.default_rng(0)
    hyperband = Hyperband(Domain(space_of("SVM(C=?, gamma=?)")), 5, rng)
    for sizes in published:
        losses = {hyperband.ask(RUN): rng.random() for _ in range(sizes[0])}
        living = list(losses)
        for rung, size in enumerate(sizes, 5 - len(sizes)):
            assert set(living) == set(sorted(losses, key=losses.get)[:size])
            assert {trial.next_stage for trial in living} == {rung}
            for trial in living:
                trial.record(stage_losses=(losses[trial],) * (rung + 1))
                if trial is not living[-1] and rung < 4:
                    assert not trial.pruner.can_decide(trial)
            assert all(trial.pruner.can_decide(trial) for trial in living)
            living = [trial for trial in living if promotes(trial)]


def test_winners_are_tuned_in_the_last_part_and_keep_their_structure():
    tuning = WinnerTuning(space_of(str(ANYTHING)), rng := np.random.default_rng(0))
    winner, loser = (Trial(concrete(parse(text), SHAPE, rng), "evolved") for text in ("Bagging{5x KNN}", "GLM"))
    for trial in (winner, loser):
        trial.close_stage(0.5, 0.5)
        tuning.tell(trial)
    assert tuning.ask(RunState(RUN.admits, {winner: 1}, time_spent=0.5)) is None
    templates = [tuning.ask(RunState(RUN.admits, {winner: 1}, time_spent=0.95)).template for _ in range(20)]
    assert Counter(part.name for each in templates for part in each.walk()) == {"Bagging": 20, "KNN": 20}
    assert len({each.count for each in templates}) > 1 < len({each.children[0]["k"] for each in templates})
