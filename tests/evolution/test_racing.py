import numpy as np
import pytest
from generated import dataset

from evolution.gain import Gain, blend_gain
from evolution.pruners import PortfolioPruner, SuccessiveHalving
from evolution.schedule import Ladder, Schedule
from evolution.trial import Prospect, Trial
from game import parse
from game.losses import BinaryLogLoss, SquaredError


def promotes(pruner, gain, benefit_of_doubt=1):
    return pruner.promotes(Trial(parse("GLM"), "evolved"), Prospect(gain, gain, False, benefit_of_doubt))


def test_stages_grow_from_nested_samples_to_all_folds():
    data = dataset("binary", 40_000)
    schedule = Schedule.over(data.folds(5, np.random.default_rng(0)), data, 0, Ladder())
    assert [schedule.training_size(split) for split in range(3)] == [2000, 8000, 32_000]
    small, large, whole = (set(schedule.splits[split][0]) for split in range(3))
    assert small < large < whole and not whole & set(schedule.splits[0][1])
    assert [len(stage) for stage in schedule.stages] == [1, 1, 1, 2, 5]


def test_a_worse_model_that_errs_the_other_way_gains_more_than_a_twin():
    def gain(newcomer):
        return blend_gain(SquaredError(), np.zeros(2), np.ones(2), np.ones(2), np.full(2, newcomer)).mean

    assert gain(-3.0) == pytest.approx(1)
    assert gain(1.0) == 0


def test_only_the_promising_go_on():
    race, gains = SuccessiveHalving(), np.random.default_rng(0).normal(size=300)
    promoted = np.array([promotes(race, Gain(gain, 0.1)) for gain in gains])
    assert 0.2 < promoted.mean() < 0.5 and gains[promoted].min() > 0


def test_an_expensive_portfolio_entry_gets_no_benefit_of_the_doubt():
    doubtful = Gain(-0.01, 0.02)
    assert promotes(PortfolioPruner(), doubtful)
    assert not promotes(PortfolioPruner(), doubtful, benefit_of_doubt=0)


@pytest.mark.parametrize(("rows", "goes_on"), [(100, True), (100_000, False)])
def test_a_few_rows_that_are_all_right_do_not_condemn_a_portfolio_entry(rows, goes_on):
    gain = blend_gain(BinaryLogLoss(), np.ones(rows), np.ones(rows), np.full(rows, 0.998), np.full(rows, 0.996))
    assert promotes(PortfolioPruner(), gain) == goes_on


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("newcomer", [1.0, 1 - 1e-7, 0.5, 0.0])
def test_beside_a_perfect_classifier_a_gain_is_still_a_share(newcomer, dtype):
    ones = np.ones(200)
    gain = blend_gain(BinaryLogLoss(), ones, ones, ones.astype(dtype), np.full(200, newcomer, dtype))
    assert -1 <= gain.mean <= 0
    assert 0 < gain.error <= 2
    assert -1 <= gain.credible <= 0


@pytest.mark.parametrize("unit", [1e-100, 1.0, 1e100])
@pytest.mark.parametrize(
    ("ensemble_error", "newcomer_error", "expected"), [(0, 0, 0), (0, 1, -1), (1e-15, 1, -1), (1, 0, 1)]
)
def test_beside_a_perfect_regressor_a_gain_is_still_a_share(ensemble_error, newcomer_error, expected, unit):
    target = unit * np.linspace(1, 2, 200)
    ensemble, newcomer = target + unit * ensemble_error, target + unit * newcomer_error
    gain = blend_gain(SquaredError(), target, np.ones(200), ensemble, newcomer)
    assert gain.credible == pytest.approx(expected)
