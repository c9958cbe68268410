"""A search for SQL cuts a template down to its budget before trying it."""

import numpy as np
from generated import fitted

from automl.ensemble.latency import Latency
from automl.ensemble.sql_budget import SqlLatency
from game import parse
from game.dataset import Column, Dataset
from game.fitted.sql_size import sql_bytes
from game.templates.concrete import concrete


def test_the_largest_features_go_and_the_trees_leave_room_for_the_others():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.integers(400, size=4000), rng.normal(size=(4000, 2))])
    target = np.sin(3 * values[:, 1]) * values[:, 2] + rng.normal(size=400)[values[:, 0].astype(int)]
    data = Dataset(values, (Column("shop", levels=400), Column("x"), Column("z")), target)
    text = "Features(x * z, target(shop), rank(x | shop), rank(z | shop)){GBM(leaves=30, rate=0.05)}"
    template = concrete(parse(text), data.shape, rng)
    budget = 60_000

    cut = SqlLatency(None, data, budget, Latency(None)).cut_down(template)

    assert sorted(map(str, cut.features)) == ["target(shop)", "x * z"]
    assert sql_bytes(fitted(str(cut), data), 3) < budget / 1.3
