import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from ensemble_selection.second_layer import fit_layer

SHARES, OFFERED = np.array([1.0, 0, 0]), np.ones(3, dtype=bool)


def shrunk(classes, seed, rows=4000):
    """A model that misses a third of one effect, one that misses all of it, and noise."""
    rng = np.random.default_rng(seed)
    seen, missed, noise = rng.normal(size=(3, rows, classes or 1))
    scores = [seen + missed, seen + missed * 2 / 3, seen, noise]
    if not classes:
        return (scores[0] + rng.normal(0, 0.3, (rows, 1)))[:, 0], scores[1:], scores[0]
    truth, *library = softmax(1.5 * np.array(scores), axis=2)
    return (truth.cumsum(axis=1) > rng.random((rows, 1))).argmax(axis=1), library, truth


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_it_goes_beyond_the_best_model_towards_the_truth(classes):
    target, library, _ = shrunk(classes, 0)
    layer = fit_layer(library, SHARES, OFFERED, target, np.ones(len(target)))
    assert -0.6 < layer.coefficients[1] < -0.15 and abs(layer.coefficients[2]) < 0.05
    target, library, truth = shrunk(classes, 1)
    best, before, after = (
        log_loss(target, each) if classes else np.mean((each[:, 0] - target) ** 2)
        for each in (truth, library[0], layer.applied(library[0], library))
    )
    assert after - best < 0.35 * (before - best)


def test_it_does_next_to_no_harm_where_the_mean_is_right():
    def added_error(seed):
        rng = np.random.default_rng(seed)
        library = list(rng.normal(size=(3, 500, 1)))
        layer = fit_layer(library, SHARES, OFFERED, library[0][:, 0] + rng.normal(size=500), np.ones(500))
        return np.mean((layer.applied(library[0], library) - library[0]) ** 2) if layer else 0

    harms = np.array(list(map(added_error, range(40))))
    assert np.mean(harms == 0) > 0.5 and harms.mean() < 0.004


def test_it_keeps_to_the_offered_models_and_ignores_a_wild_guess():
    target, library, _ = shrunk(0, 0)
    barred = fit_layer(library, SHARES, np.array([True, False, True]), target, np.ones(len(target)))
    assert barred is None or barred.coefficients[1] == 0
    layer = fit_layer(library, SHARES, OFFERED, target, np.ones(len(target)))
    zero = np.zeros((1, 1))
    assert abs(layer.applied(zero, [zero, zero + 1e9, zero])) < 2


def test_rows_of_no_weight_have_no_say():
    target, library, _ = shrunk(0, 0)
    counted = np.arange(len(target)) % 2 == 0
    layer = fit_layer(library, SHARES, OFFERED, np.where(counted, target, library[1][:, 0]), counted * 1.0)
    assert layer.coefficients[1] == pytest.approx(-0.5, abs=0.06)
