from dataclasses import replace

import numpy as np
import pytest
from generated import numeric
from scipy.stats import rankdata

from game import FitContext, parse
from game.fitted.base import parts_within
from game.fitted.booster import Booster
from game.ranks import mean_ranks
from game.stopping import Stops
from game.templates.concrete import concrete


def fitted(text, data, planned=()):
    context = FitContext(stops=Stops(dict(planned)))
    return context.fit_child(concrete(parse(text), data.shape, context.rng), data), context.stops.noted


def wave():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(-3, 3, (400, 1)), axis=0)
    data = numeric(x, np.sin(2 * x[:, 0]) + 0.1 * rng.normal(size=400))
    train, scored = data.folds(4, rng)[0]
    return data, replace(data.take(train), eval_set=data.take(scored))


def trees_in(model):
    return sum(part.written.count("\nTree=") for part in parts_within(model) if isinstance(part, Booster))


def test_a_refit_grows_more_trees_than_its_fold_as_it_has_more_rows():
    data, fold = wave()
    model, stops = fitted("GBM(rate=0.2)", fold)
    again, _ = fitted("GBM(rate=0.2)", data, stops)
    assert trees_in(again) == np.ceil(trees_in(model.model) * (400 / 300) ** 0.75)


@pytest.mark.parametrize("text", ["GBM(rate=0.2)", "NN(width=16, rate=0.02)", "Residual{GLM, GBM(rate=0.2)}"])
def test_a_refit_follows_its_plan_and_an_eval_set_overrules_it(text):
    data, fold = wave()
    _, stops = fitted(text, fold)
    tiny = {learner: steps / 1000 for learner, steps in stops.items()}

    def error(rows, planned):
        return np.std(fitted(text, rows, planned)[0].predict(data.values)[:, 0] - data.target)

    assert error(data, stops) < 0.2 < 0.4 < error(data, tiny) and error(fold, tiny) < 0.2


def test_ranks_are_scipys():
    values = np.random.default_rng(0).integers(20, size=100).astype(float)
    np.testing.assert_array_equal(mean_ranks(values), rankdata(values))
