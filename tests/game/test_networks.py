"""Networks with periodic inputs, and several that are trained together."""

from dataclasses import replace

import numpy as np
import pytest
from generated import fitted, numeric

from game.dataset import Column, Dataset
from game.fitted.base import parts_within, unstopped
from game.fitted.network import Network, centred_phases, wave

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, size=(900, 2))
RIPPLE = np.sin(25 * X[:, 0])


def test_a_wave_is_close_to_a_sine():
    cycles = np.linspace(-3, 3, 1000)
    np.testing.assert_allclose(wave(centred_phases(cycles)), -np.sin(2 * np.pi * cycles), atol=0.06)


@pytest.mark.parametrize(("waves", "learns"), [(0, False), (8, True)])
def test_waves_let_a_small_network_follow_a_ripple(waves, learns):
    model = fitted(
        f"NN(width=8, waves={waves}, frequency=2, rate=0.01, epochs=20)", numeric(X[:600], RIPPLE[:600])
    )
    error = np.mean(np.square(model.predict(X[600:])[:, 0] - RIPPLE[600:]))
    assert (error < 0.1) == learns


def test_the_networks_of_one_model_differ():
    model = fitted("NN(width=8, networks=3, epochs=2)", numeric(X, X[:, 0]))
    firsts = {part.weights[0].tobytes() for part in parts_within(model) if isinstance(part, Network)}
    assert len(firsts) == 3


@pytest.mark.parametrize("offset", [None, X[:, [1]]])
def test_networks_are_scored_on_the_predictions_of_the_model_that_is_kept(offset):
    data = replace(numeric(X, (X[:, 0] > 0).astype(int), 2), offset=offset)
    data = replace(data.take(np.arange(600)), eval_set=data.take(np.arange(600, 900)))
    # The loss falls at each of so few steps, so every part of the eval set chooses the last.
    model = fitted("NN(width=8, networks=3, waves=2, epochs=2, rate=0.01)", data)
    held_out = data.eval_set.values
    np.testing.assert_allclose(model.predict(held_out), unstopped(model).predict(held_out), atol=1e-4)


def test_with_many_rows_a_network_tells_all_of_a_hundred_levels_apart():
    rng = np.random.default_rng(0)
    effects, shops = rng.normal(size=100), rng.integers(100, size=60_000)
    data = Dataset(shops[:, None].astype(float), (Column("shop", 101),), effects[shops])
    model = fitted("NN(width=8, layers=1, rate=0.02, epochs=3, dropout=0)", data)
    np.testing.assert_allclose(model.predict(np.arange(100.0)[:, None])[:, 0], effects, atol=0.2)
