"""A slice with larger errors is named however heavy their tails are, and other slices seldom are."""

import numpy as np
import pytest

from automl.model.slices import worst_slices
from automl.tables.fields import Field
from automl.tables.schema import Schema
from game.dataset import Dataset

NAMES = tuple("abcdefgh")
SCHEMA = Schema(names=NAMES, named=True, fields=tuple(Field(name, "number") for name in NAMES))
KINDS = ["Student", "lognormal", "weights", "groups", "classes"]


def named_columns(kind, is_worse, seed, rows=1600):
    """Return the columns with a named slice. If `is_worse`, errors are larger where the first column is 1."""
    rng = np.random.default_rng(seed)
    values, groups = rng.normal(size=(rows, len(NAMES))), None
    errors = rng.lognormal(size=rows) - np.exp(0.5) if kind == "lognormal" else rng.standard_t(3, rows)
    if kind == "groups":
        groups = np.arange(rows) // 4
        values[:, :4] = values[groups, :4]
        errors = errors[4 * groups] + 0.5 * rng.normal(size=rows)
    values[:, 0] = values[:, 0] > 1.1
    is_in_slice = (values[:, 0] == 1) & is_worse
    weights = rng.lognormal(0, 0.7, rows) if kind == "weights" else None
    if kind == "classes":
        chances = 1 / (1 + np.exp(rng.normal(0, 4, rows)))
        target = (rng.random(rows) < chances) ^ (is_in_slice & (rng.random(rows) < 0.17))
        data, outputs = Dataset(values, SCHEMA.columns, target.astype(int), 2), np.c_[1 - chances, chances]
    else:
        data = Dataset(values, SCHEMA.columns, np.where(is_in_slice, 2, 1) * errors, 0, weights, groups)
        outputs = np.zeros((rows, 1))
    return [each.place for each in worst_slices(SCHEMA, data, outputs, 1)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_slice_with_heavy_tailed_errors_of_twice_the_size_is_named(kind):
    assert sum(0 in named_columns(kind, True, seed) for seed in range(20)) >= 16


@pytest.mark.parametrize("kind", KINDS)
def test_about_one_table_in_a_hundred_has_a_false_alarm(kind):
    assert sum(bool(named_columns(kind, False, seed)) for seed in range(100)) <= 3
