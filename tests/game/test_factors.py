"""The latent factor model for crossed keys."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from generated import fitted
from scipy.special import expit, softmax
from scipy.stats import norm

from benchmarks.ratings import plain_factors
from game.dataset import Column, Dataset
from game.factors.posterior import Posterior
from game.factors.training import Trainer
from game.fitted.base import parts_within, unstopped
from game.fitted.factorised import FactorPair
from game.fitted.lowering import Program
from game.losses import AbsoluteError, Pinball, TweedieDeviance
from game.losses.numbers import SquaredLogError
from game.stopping import Stops

RNG = np.random.default_rng(0)
USERS, ITEMS, ROWS, TRAIN = 100, 60, 6000, np.arange(5000)
CODES = RNG.integers([USERS, ITEMS], size=(ROWS, 2))
PRODUCTS = 0.5 * (RNG.normal(size=(USERS, 2))[CODES[:, 0]] * RNG.normal(size=(ITEMS, 2))[CODES[:, 1]]).sum(1)
TRUTH = PRODUCTS + RNG.normal(0, 0.4, USERS)[CODES[:, 0]] + RNG.normal(0, 0.4, ITEMS)[CODES[:, 1]]
NOISE = RNG.normal(0, 0.5, ROWS)
COLUMNS = Column("user", USERS + 5), Column("item", ITEMS + 5)
RATINGS = Dataset(CODES.astype(float), COLUMNS, TRUTH + NOISE)
TEST = slice(len(TRAIN), None)


def predicted(text, data, **context):
    return fitted(text, data.take(TRAIN), **context).predict(data.values[TEST])


def error(predictions):
    return np.sqrt(np.mean(np.square(predictions - TRUTH[TEST])))


def pairs_of(model):
    return [each for each in parts_within(model) if isinstance(each, FactorPair)]


def test_a_levels_posterior_is_that_of_a_ridge_regression():
    rng = np.random.default_rng(0)
    inputs, target = rng.normal(size=(4, 20, 3)), rng.normal(size=(4, 20))
    grams, moments = inputs.swapaxes(1, 2) @ inputs, np.einsum("lri,lr->li", inputs, target)
    posterior = Posterior(np.ones((4, 1)), 3, variance=0.5)
    packed = grams[:, *np.triu_indices(3)]
    posterior.update(packed, moments)
    covariances = np.linalg.inv(grams + 2 * np.eye(3))
    means = np.einsum("lij,lj->li", covariances, moments)
    np.testing.assert_allclose(posterior.means, means, atol=1e-4)
    squares = np.square(np.einsum("lri,li->lr", inputs, means)).sum() + (grams * covariances).sum()
    assert posterior.expected_square(packed) == pytest.approx(squares, rel=1e-3)


@pytest.mark.parametrize("columns", [COLUMNS, (Column("user"), Column("item"))], ids=["categories", "numbers"])
def test_it_beats_alternating_least_squares_with_a_tuned_penalty(columns):
    frame = pd.DataFrame({"user": CODES[:, 0], "item": CODES[:, 1], "y": RATINGS.target})
    plain = plain_factors(frame[: len(TRAIN)], frame[TEST], ["user", "item"], "y")
    assert error(predicted("Factors", replace(RATINGS, columns=columns))[:, 0]) < error(plain)


def test_it_stores_few_more_dimensions_than_the_data_have():
    [pair] = pairs_of(fitted("Factors(rank=12)", RATINGS))
    assert 2 <= pair.rank <= 4


def test_factors_that_the_data_lack_do_no_harm():
    data = replace(RATINGS, target=RATINGS.target - PRODUCTS)
    with_factors, without = (
        np.std(predicted(text, data)[:, 0] - data.target[TEST]) for text in ("Factors", "Factors(pairs=0)")
    )
    assert with_factors < 1.01 * without


def cases():
    rng, shares = np.random.default_rng(1), softmax(np.outer(TRUTH, [-2, 0, 2]), axis=1)
    classes = (rng.random((ROWS, 1)) > shares.cumsum(axis=1)).sum(axis=1)
    clicks, skewed = expit(2 * TRUTH - 1), rng.exponential(size=ROWS)
    levels = (0.1, 0.9)
    return {
        "binary": ((rng.random(ROWS) < clicks).astype(int), 2, None, np.c_[1 - clicks, clicks]),
        "multiclass": (classes, 3, None, shares),
        "poisson": (rng.poisson(np.exp(TRUTH)).astype(float), 0, TweedieDeviance(1), np.exp(TRUTH)[:, None]),
        "gamma": (skewed * np.exp(TRUTH), 0, TweedieDeviance(2), np.exp(TRUTH)[:, None]),
        "absolute": (TRUTH + skewed, 0, AbsoluteError(), TRUTH[:, None] + np.log(2)),
        "pinball": (TRUTH + NOISE, 0, Pinball(levels), TRUTH[:, None] + 0.5 * norm.ppf(levels)),
        "squared log": (np.expm1(8 + TRUTH + NOISE), 0, SquaredLogError(), np.expm1(8 + TRUTH)[:, None]),
    }


@pytest.mark.parametrize("name", cases())
def test_under_every_loss_it_removes_most_of_what_effects_alone_leave(name):
    target, classes, objective, best = cases()[name]
    data = replace(RATINGS, target=target, classes=classes, objective=objective)
    least, with_factors, without = (
        data.loss.per_row(target[TEST], each).mean()
        for each in (best[TEST], predicted("Factors(rank=4)", data), predicted("Factors(pairs=0)", data))
    )
    assert with_factors - least < 0.5 * (without - least)


@pytest.mark.parametrize("options", [{"classes": 2}, {"objective": TweedieDeviance(1)}], ids=["odds", "counts"])
def test_one_level_with_nearly_all_events_does_not_make_it_diverge(options):
    rates = np.where(CODES[:, 1] == 0, 0.5, 0.001)
    events = (np.random.default_rng(1).random(ROWS) < rates).astype(int if "classes" in options else float)
    predictions = predicted("Factors", replace(RATINGS, target=events, **options))[:, -1]
    assert predictions[CODES[TEST, 1] == 0].mean() == pytest.approx(0.5, abs=0.15)


def test_it_learns_the_factors_of_the_rows_that_have_weight():
    misleading = np.arange(ROWS) % 2 > 0
    target = np.where(misleading, -1, 1) * RATINGS.target
    data = replace(RATINGS, target=target, weights=np.where(misleading, 1e-3, 1))
    assert error(predicted("Factors", data)[:, 0]) < 0.35


def test_it_starts_from_an_offset():
    rng = np.random.default_rng(1)
    offset = rng.normal(0, 2, (ROWS, 1))
    clicks = (rng.random(ROWS) < expit(offset[:, 0] + 2 * TRUTH)).astype(int)
    shares = predicted("Factors(rank=4)", replace(RATINGS, target=clicks, classes=2, offset=offset))
    slope = np.polyfit(np.log(shares[:, 1] / shares[:, 0]), 2 * TRUTH[TEST], 1)[0]
    assert slope == pytest.approx(1, abs=0.25)


def test_a_new_or_missing_key_leaves_the_other_keys_effect():
    model = fitted("Factors", RATINGS)
    items = np.arange(ITEMS)
    new, missing = (model.predict(np.c_[np.full(ITEMS, user), items])[:, 0] for user in (USERS + 1, np.nan))
    np.testing.assert_array_equal(new, missing)
    means = pd.Series(TRUTH).groupby(CODES[:, 1]).mean()
    assert np.std(new - means) < 0.15


def test_nested_and_repeated_keys_get_no_factors_of_their_own():
    values = np.c_[CODES, ITEMS - 1 - CODES[:, 1], CODES[:, 0] % 4].astype(float)
    data = replace(RATINGS, values=values, columns=(*COLUMNS, Column("title", ITEMS + 1), Column("town", 5)))
    assert [pair.columns.tolist() for pair in pairs_of(fitted("Factors", data))] == [[0, 1]]


@pytest.mark.parametrize(("copies", "groups"), [(1, None), (3, None), (1, "by user")])
def test_only_levels_of_five_distinct_rows_in_two_groups_have_a_vector(copies, groups):
    values = RATINGS.values.copy()
    values[:4, 0], values[4:9, 0] = USERS, USERS + 1
    rows = np.append(np.arange(9).repeat(copies), np.arange(9, ROWS))
    data = replace(RATINGS, values=values).take(rows)
    if groups:
        data = replace(data, groups=np.where(rows < 9, -1, rows))
    [pair] = pairs_of(fitted("Factors", data, keep_rows=False))
    assert len(pair.tables[0]) == USERS + (1 if groups else 2)


def test_it_stops_early_and_a_refit_makes_as_many_sweeps(monkeypatch):
    trainers, sweep = [], Trainer.sweep
    monkeypatch.setattr(Trainer, "sweep", lambda self, context: trainers.append(self) or sweep(self, context))
    stops, train = Stops(), RATINGS.take(TRAIN)
    text = "Factors(shrinkage=0.3)"
    fitted(text, replace(train, eval_set=RATINGS.take(np.arange(ROWS)[TEST])), stops=stops)
    stopped = trainers[-1].sweeps
    assert stopped < 15
    fitted(text, train, stops=Stops(stops.noted))
    assert stopped - 4 <= trainers[-1].sweeps < stopped


def test_machine_code_gives_the_same_predictions():
    model = unstopped(fitted("Factors(rank=3)", replace(RATINGS, target=cases()["multiclass"][0], classes=3)))
    values = np.vstack([RATINGS.values[:50], [[np.nan, 1], [1, 1e9]]])
    np.testing.assert_allclose(Program(model).predict(values), model.predict(values), rtol=1e-9)
