import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.special import softmax

from ensemble_selection import caruana_weights, fit_temperature, temper


def squared_loss(target):
    return lambda candidates: ((candidates - target) ** 2).mean(axis=1)


def test_a_worked_example_takes_a_model_twice():
    # 1 is best alone; (1 - 2) / 2 = -0.5 is better; (1 - 2 + 1) / 3 = 0 is exact.
    weights = caruana_weights(np.array([[1.0], [-2.0], [9.0]]), squared_loss(0), size=3)
    assert weights == pytest.approx([2 / 3, 1 / 3, 0])


def test_the_sorted_start_holds_the_best_models():
    weights = caruana_weights(np.array([[5.0], [1.0], [-9.0], [2.0]]), squared_loss(0), size=2, initial=2)
    assert weights == pytest.approx([0, 0.5, 0, 0.5])


def test_a_large_ensemble_approaches_the_best_convex_weights():
    rng = np.random.default_rng(0)
    library = rng.normal(size=(5, 400))
    target = np.array([0.5, 0.3, 0.2, 0, 0]) @ library
    assert caruana_weights(library, squared_loss(target), size=100) == pytest.approx(
        nnls(library.T, target)[0], abs=0.02
    )


def test_bags_give_weight_to_models_that_a_better_one_would_hide():
    library = np.array([[1.0], [-1.01], [-1.1], [-1.2]])
    assert caruana_weights(library, squared_loss(0), size=2)[1] == 0.5
    bagged = caruana_weights(library, squared_loss(0), size=2, bags=20, inclusion=0.5)
    assert bagged[1] == pytest.approx(0.25, abs=0.05) and bagged[2] > 0


def test_bags_do_not_water_down_a_model_that_is_far_ahead():
    library = np.array([[0.0], [1.0], [1.1], [1.2]])
    assert caruana_weights(library, squared_loss(0), bags=20, inclusion=0.5)[0] == 1


def test_a_model_without_a_loss_is_never_chosen():
    assert caruana_weights(np.array([[np.nan], [1.0]]), squared_loss(0)).tolist() == [0, 1]


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 3))
    target = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    overconfident = softmax(2 * scores, axis=1)
    assert fit_temperature(overconfident, target, np.ones(len(target))) == pytest.approx(2, rel=0.05)
    assert temper(overconfident, 2) == pytest.approx(softmax(scores, axis=1))
