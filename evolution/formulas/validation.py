"""The rows that judge formulas, and the held-out predictions that stand for a formula bred on all rows.

A large table has one holdout, which no formula sees until it has been scored. A small table cannot spare those
rows. There the whole search is cross-validated, as the pruning of a CART tree is: a formula bred on all rows
gets the held-out predictions of the formulas of its size that were bred on the folds.
"""

import math
from dataclasses import replace

import numpy as np

from game.dataset import Dataset, without_values
from game.splitting import Split

_HOLDOUT_SHARE = 0.2
_MOST_HELD_OUT = 30_000
_CROSS_VALIDATED_ROWS = (200, 1500)
"""Tables below the first number of rows are always cross-validated, and below the second if there is time."""
_FOLDS = 4
_ROWS_PER_EVENT = 5
BySize = dict[int, np.ndarray]
"""The held-out predictions of each formula of a front, by the formula's size."""


def informative_rows(data: Dataset) -> int:
    """Return about how many rows a balanced table would need to tell as much as this one.

    Where most rows are of one class or have no claim, the others say nearly all that there is to learn.
    """
    usual = np.bincount(data.target).max() if data.classes else np.count_nonzero(data.target == 0)
    return int(min(len(data), _ROWS_PER_EVENT * (len(data) - usual)))


def formula_splits(data: Dataset, seed: int, is_brief: bool = False) -> list[Split]:
    """Return the splits to judge formulas on. A brief search cross-validates only the smallest tables."""
    rng = np.random.default_rng(seed)
    rows = without_values(data)
    always, with_time = _CROSS_VALIDATED_ROWS
    is_small = informative_rows(data) < (always if is_brief else with_time) and len(data) < _MOST_HELD_OUT
    holdout = None if is_small else rows.holdout(_HOLDOUT_SHARE, rng)
    if holdout and _is_usable(data, holdout):
        train, scored = holdout
        if len(scored) > _MOST_HELD_OUT:
            scored = np.sort(rng.choice(scored, _MOST_HELD_OUT, replace=False))
        return [(train, scored)]
    folds = rows.folds(_FOLDS, rng) or replace(rows, groups=None, times=None).folds(_FOLDS, rng)
    return [each for each in folds if _is_usable(data, each)]


def _is_usable(data: Dataset, split: Split) -> bool:
    return all(data.row_weights[rows].any() for rows in split)


def out_of_fold(
    folds: list[BySize | None], constants: list[np.ndarray], size: int, next_size: int
) -> np.ndarray:
    """Return the held-out predictions that stand for a formula. They are NaN in a fold that was lost (None).

    The formula is the search's answer for every size limit from its own `size` to below `next_size`. As in
    CART, each fold gives its own answer for the geometric middle of that range, so no held-out row has a say.
    """
    limit = math.sqrt(size * next_size)
    parts = []
    for by_size, constant in zip(folds, constants, strict=True):
        if by_size is None:
            parts.append(np.full(constant.shape, np.nan))
            continue
        sizes = [each for each in by_size if each <= limit]
        parts.append(by_size[max(sizes)] if sizes else constant)
    return np.concatenate(parts)
