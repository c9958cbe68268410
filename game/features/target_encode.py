"""Categories as the mean target of their rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from game.anonymity import shared_levels
from game.context import FitContext
from game.dataset import Dataset, number_columns
from game.evaluation.evaluator import is_worth_rounding
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.steps import Lookup, Rounded
from game.node import Node
from game.parameters import Choice, Integer, Real
from game.template import Template

_FOLDS = 5
_MOST_CLASSES = 8
_LEAST_REPEATS = 8
"""A number can be read as a category if its values repeat this often, on average."""


def discrete_columns(data: Dataset, least_values: int = 2) -> list[int]:
    """Return the categories, and the numbers that repeat."""
    return [
        column
        for column, levels in enumerate(data.levels)
        if levels or least_values <= len(np.unique(data.values[:, column])) <= len(data) / _LEAST_REPEATS
    ]


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    offered = discrete_columns(data, 3) if template["numbers"] else np.flatnonzero(data.levels).tolist()
    encoded = [
        column
        for column in offered
        if not (0 < data.levels[column] <= template["above"] or data.columns[column].direction)
    ]
    kept = [c for c, levels in enumerate(data.levels) if template["keep"] or not levels or c not in encoded]
    if not encoded:
        return context.fit_child(template.children[0], data)
    if rounded := [c for c in encoded if not data.levels[c] and is_worth_rounding(data.values[:, c])]:
        step = Rounded(np.array(rounded))
        return Piped(step, _fit_encoded(template, data.through(step, data.columns), encoded, kept, context))
    return _fit_encoded(template, data, encoded, kept, context)


def _fit_encoded(
    template: Template, data: Dataset, keyed: Sequence[int], passed: Sequence[int], context: FitContext
) -> Fitted:
    """Fit the template's child on the `passed` columns and the mean targets of the `keyed` ones."""
    keys, codes, kept = {}, {}, np.array(passed, dtype=int)
    for column in keyed:
        filled = np.nan_to_num(data.values[:, column], nan=np.inf)
        keys[column], codes[column] = np.unique(filled, return_inverse=True)
    commonest = np.sort(np.argsort(-data.prior, kind="stable")[:_MOST_CLASSES])
    encoded = [1] if data.classes == 2 else commonest
    target = data.target_matrix[:, encoded]

    weights = context.stored_weights(data)

    def tables(rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each column's mean targets, the last for unknown values, and which keys were seen enough."""
        own, is_distinct = weights[rows], data.distinct_weights[rows] > 0
        groups = None if context.keep_rows or data.groups is None else data.groups[rows]
        weighted = target[rows] * own[:, None]
        prior = weighted.sum(axis=0) / (own.sum() or 1)
        for column in keys:
            code, size = codes[column][rows], len(keys[column]) + 1
            sums = np.column_stack([np.bincount(code, each, size) for each in weighted.T])
            mass = np.bincount(code, own, size)[:, None]
            # The mean of a key that was seen once, or in one group, would tell of that row or group.
            is_known = shared_levels(code, size, is_distinct, groups)
            means = (sums + template["smoothing"] * prior) / (mass + template["smoothing"])
            yield np.where(is_known[:, None], means, prior), is_known[:-1]

    stored = [
        Lookup.known(own, *table)
        for own, table in zip(keys.values(), tables(np.arange(len(data))), strict=True)
    ]
    step = Lookup(kept, np.array(list(keys)), *zip(*stored, strict=True))
    # A training row is encoded by other rows only, or the child would read its target back.
    values = data.values.take(np.append(kept, np.zeros(len(keys) * len(encoded), int)), axis=1).astype(
        float, copy=False
    )
    values[:, len(kept) :] = np.tile(data.prior[encoded], len(keys))
    for others, rows in data.folds(_FOLDS, context.rng):
        pairs = zip(codes.values(), tables(others), strict=True)
        values[rows, len(kept) :] = np.hstack([table[code[rows]] for code, (table, _) in pairs])
    columns = tuple(data.columns[c] for c in kept) + number_columns("mean target", values.shape[1] - len(kept))
    return Piped(step, context.fit_child(template.children[0], data.through(step, columns, values)))


TARGET_ENCODE = Node(
    "TargetEncode",
    "Categories of over `above` levels, and with `numbers` repeated numbers, as out-of-fold mean targets.",
    _fit,
    kind="feature",
    flexible=True,
    parameters=(
        Real("smoothing", 10, 1, 100, log=True, limits=(1e-6, 1e9)),
        Choice("keep", (False, True)),
        Choice("numbers", (False, True)),
        Integer("above", 0, 0, 1000, limits=(0, 1e9), searched=False),
    ),
    cost=lambda template, shape, costs: (
        0.003 + (1 + 0.3 * min(shape.scores, _MOST_CLASSES)) * (costs[0] + 1e-7 * shape.rows * shape.columns)
    ),
    keeps_monotone=True,
)
