"""The microseconds that a fitted model takes for a row of a batch on one core, worked out without a clock.

The factors come from timings of the machine code of the members of eight searched models. A whole model that
is too large for the processor's cache takes longer than the sum of its members.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from game.fitted.base import Fitted, parts_within
from game.fitted.booster import Booster
from game.fitted.booster_text import numbers_in

_ANY_PART = 0.005
"""The fixed cost of each part of a model, in microseconds per row."""
_MOST_SWEPT_SPLITS = 384
"""The most splits of a tree that is predicted by sweeping: testing every split instead of descending."""
_MOST_SWEPT_WORDS = 2
"""The most 32-bit words that a split's set of categories may take in a tree that is predicted by sweeping."""


def _trees(trees: int, splits: int, has_large_sets: bool = False) -> float:
    """Return the microseconds per row for `trees` trees with `splits` splits in total.

    A small tree is swept, which tests every split. In any other, each row descends from the root.
    """
    splits_each = splits / trees
    if has_large_sets or splits_each > _MOST_SWEPT_SPLITS:
        return trees * 0.005 * math.log2(1 + splits_each)
    return trees * (0.0005 + 7e-5 * splits_each)


def _booster(booster: Booster) -> float:
    text = booster.written
    leaves = numbers_in(text, "num_leaves")
    has_large_sets = bool((np.diff(numbers_in(text, "cat_boundaries")) > _MOST_SWEPT_WORDS).any())
    return _trees(len(leaves), int(leaves.sum()) - len(leaves), has_large_sets)


def _network(network: Any) -> float:
    weights = sum(each.size for each in network.weights)
    units = sum(len(each) for each in network.biases)
    waves = 0 if network.wave_columns is None else len(network.wave_columns)
    return 2.5e-5 * weights + 0.0005 * waves + units * (0.0003 if network.activation == "relu" else 0.001)


def _kernel(model: Any) -> float:
    each_landmark = 0.0011 if model.kernel == "laplace" else 0.0008
    return 2e-5 * model.landmarks.size + each_landmark * len(model.landmarks)


_COSTS: dict[str, Callable[[Any], float]] = {
    "booster": _booster,
    "network": _network,
    "kernel": _kernel,
    "neighbours": lambda model: 2e-5 * model.rows.size + 0.001 * len(model.rows),
    "forest": lambda forest: _trees(len(forest.roots), len(forest.links)),
    "encoder": lambda encoder: 0.0004 * encoder.width,
    "lookup": lambda lookup: sum(0.03 if len(keys) > 1000 else 0.015 for keys in lookup.keys),
    "factorised": lambda terms: 0.002 * len(terms.effects) * terms.outputs,
    "factor_pair": lambda pair: 0.004 * pair.rank,
    "bayes": lambda model: 0.001 * model.means.size,
}
"""For each kind of fitted part, by its stored name, a function for its size-dependent microseconds per row."""


def row_cost(model: Fitted) -> float:
    """Return the estimated microseconds that a model takes per row of a batch, from the sizes of its parts."""
    total = 0.0
    for part in parts_within(model):
        total += _ANY_PART
        if part.form_name in _COSTS:
            total += _COSTS[part.form_name](part)
    return float(total)
