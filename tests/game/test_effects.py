"""The sparse linear model of levels and their crosses."""

import numpy as np
import pytest
from generated import fitted
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder

from game.dataset import Column, Dataset

RNG = np.random.default_rng(0)
CODES = RNG.integers([300, 200, 12], size=(6000, 3))
NOISE = RNG.normal(size=len(CODES))


def errors(text, truth, levels):
    columns = tuple(map(Column, ("user", "item", "shop"), levels))
    data = Dataset(CODES[:4500].astype(float), columns, (truth + NOISE)[:4500])
    return np.std(fitted(text, data).predict(CODES[4500:].astype(float))[:, 0] - truth[4500:])


@pytest.mark.parametrize("levels", [(300, 200, 12), (0, 0, 0)], ids=["categories", "whole numbers"])
def test_effects_are_shrunk_nearly_as_well_as_by_a_ridge_that_knows_their_variances(levels):
    spreads = np.array([0.2, 1.0, 0.5])
    truth = sum(RNG.normal(0, spread, 300)[own] for spread, own in zip(spreads, CODES.T, strict=True))
    design = OneHotEncoder().fit_transform(CODES).multiply(spreads.repeat([300, 200, 12])).tocsr()
    best = Ridge(1).fit(design[:4500], (truth + NOISE)[:4500]).predict(design[4500:])
    assert errors("Effects(order=1)", truth, levels) < 1.08 * np.std(best - truth[4500:])


def test_a_cross_finds_what_no_single_column_says():
    codes, effects = RNG.integers(25, size=(6000, 3)), RNG.normal(size=(25, 25))
    data = Dataset(codes.astype(float), tuple(Column(name, 25) for name in "abc"), effects[*codes.T[1:]])
    train, test = data.take(np.arange(4500)), data.take(np.arange(4500, 6000))
    crossed, alone = (
        fitted(text, train).predict(test.values)[:, 0] for text in ("Effects", "Effects(order=1)")
    )
    assert np.std(crossed - test.target) < 0.4 and np.std(alone - test.target) > 0.9


def test_a_new_level_is_read_as_the_levels_of_one_row_are():
    users = np.append(np.arange(400) % 20, 20 + np.arange(100)).astype(float)
    data = Dataset(users[:, None], (Column("user", 200),), (users >= 20) + 0.1 * NOISE[:500])
    once, never, often = fitted("Effects", data).predict(np.array([[25.0], [150], [3]]))[:, 0]
    assert once == never == pytest.approx(1, abs=0.1) and abs(often) < 0.15
