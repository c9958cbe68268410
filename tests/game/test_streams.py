"""Boosters and networks learn from a stream of rows as they would from the same rows in memory."""

from dataclasses import replace

import numpy as np
import pytest

from game.context import FitContext
from game.dataset import Column, Dataset
from game.streams import RowStream
from game.templates.concrete import concrete
from game.templates.notation import parse

COLUMNS = (Column("x"), Column("z"), Column("shop", 6))


def table(rows, seed, slope=0.0):
    """Return rows whose target is x, plus `slope` times z."""
    rng = np.random.default_rng(seed)
    values = np.column_stack([rng.integers(-8, 9, (rows, 2)) / 4, rng.integers(5, size=rows)])
    return Dataset(values, COLUMNS, values[:, 0] + slope * values[:, 1] + rng.normal(0, 0.1, rows))


def streamed(data, blocks, spare=0):
    return data.with_stream(RowStream(blocks.__getitem__, len(blocks), sum(map(len, blocks)) + spare))


def fitted(text, data, **context):
    template = concrete(parse(text), data.shape, np.random.default_rng(0))
    return FitContext(**context).fit_child(template, data)


@pytest.mark.parametrize("spare", [0, 700])
def test_a_booster_grows_the_same_trees_from_a_stream_as_from_memory(spare):
    parts = [table(2000, seed, slope=seed) for seed in range(3)]
    parts = [part.reweighted(np.full(2000, 1.0 + seed)) for seed, part in enumerate(parts)]
    new, text = table(300, 9, slope=4 / 3), "GBM(rounds=60, rate=0.3, rows=1, columns=1, leaves=6, l2=0.01)"
    of_stream = fitted(text, streamed(replace(parts[0], eval_set=new), parts[1:], spare))
    of_memory = fitted(text, replace(Dataset.joined(parts), eval_set=new))
    grid = table(300, 10).values
    np.testing.assert_allclose(of_stream.predict(grid), of_memory.predict(grid), atol=0.01)


def test_a_stream_with_more_rows_than_expected_is_cut_short():
    data = streamed(replace(table(500, 0), eval_set=table(200, 1)), [table(500, 2)], spare=-100)
    new = table(200, 3)
    assert np.std(fitted("GBM(rate=0.3)", data).predict(new.values)[:, 0] - new.target) < 0.15


@pytest.mark.parametrize(
    "text",
    [
        "NN(width=16, epochs=10, rate=0.02, dropout=0)",
        "Features(x + z){TargetEncode{GBM(rate=0.3, leaves=8)}}",
        "Residual{GLM, GBM(rate=0.3, leaves=8)}",
    ],
)
def test_what_only_the_stream_shows_is_learned_through_any_steps(text):
    first, new = table(300, 0), table(300, 9, slope=1)
    data = streamed(replace(first, eval_set=table(300, 8, slope=1)), [table(3000, 1, 1), table(3000, 2, 1)])
    errors = fitted(text, data).predict(new.values)[:, 0] - new.target
    assert np.std(errors) < 0.3  # Without the stream it is 1.2.
    assert data.stream.rows_read == 6000


def test_a_booster_that_is_out_of_time_reads_no_block():
    data = streamed(replace(table(500, 0), eval_set=table(200, 1)), [table(500, 2)])
    fitted("GBM", data, deadline=0)
    assert data.stream.rows_read == 0


def test_other_rows_or_weights_have_no_stream():
    data = streamed(table(10, 0), [table(10, 1)])
    assert data.take(np.arange(5)).stream is None
    assert data.reweighted(np.ones(10)).stream is None
