"""How many folds and how many rows a search has time for. Both are decided before its first trial."""

import math

from evolution.portfolio import core_cost
from game.dataset import Dataset
from game.shape import Shape

DEFAULT_FOLDS = 5
_CORE_SHARE = 0.3
"""One learner of each main kind should get all its folds in this share of all the cores' time."""
_FOLDS_WHEN_AFFORDABLE = {10: 14, 5: 4.5}
"""Maps a number of cross-validation folds to how many folds the time must allow before that number is used.

Members are refitted on all rows, so more folds only make the selection surer, and leave time for fewer trials.
"""
_MOST_ROWS_FOR_TEN_FOLDS = 5000
"""On more rows, five folds select as well, and the time that they save goes to larger models."""
_FEWEST_FOLDS = 3
_MOST_ORIGINS = 4
"""Earlier forecast origins than these say little about the present, and take time from the trials."""
_SMALL_TABLE = 1000
"""A table with fewer rows than this is always cross-validated, and never scored on a single holdout."""
_LONG_SERIES = 100_000
"""Time series with fewer rows than this are always cross-validated, and never scored on a single holdout."""
_ROWS_FOR_A_HOLDOUT = 6000
"""The further a table is below this many rows, the noisier a holdout is, and the more three folds may cost."""
_EVENTS_FOR_A_HOLDOUT = 20_000
_LEAST_AFFORDABLE = 0.1
"""A table with fewer rare claims than that is cross-validated, if the time allows this share of a fold."""
_ROWS_PER_RARE_ROW = 4
"""A table's effective size is at most this many times the rows outside its commonest class."""

_ROWS_IN_ANY_TIME = 200_000
"""One model may learn from at least this many rows, however short the time limit."""
_CELLS_IN_ANY_TIME = 7_000_000
"""One model may learn from at least this many cells (rows times columns), however short the time limit."""
_CELLS_A_SECOND = 115_000
"""One model may learn from at least this many cells (rows times columns) per second of the time limit."""
_WORTH_DIVIDING = 1.5
"""A table is subsampled only if it has over this many times the rows that one model may learn from."""


def fold_count(data: Dataset, seconds: float, cores: int) -> int:
    """Return as many folds as there is time for; 1 stands for a holdout."""
    if seconds == math.inf:
        return _MOST_ORIGINS if data.shape.has_series else DEFAULT_FOLDS
    shape = data.shape
    affordable = _CORE_SHARE * seconds * cores / core_cost(shape)
    effective_share = min(1, _ROWS_PER_RARE_ROW * (1 - data.prior.max())) if data.classes else 1
    effective_rows = max(effective_share * shape.rows, _SMALL_TABLE)
    most = DEFAULT_FOLDS if effective_rows > _MOST_ROWS_FOR_TEN_FOLDS else math.inf
    for count, needed in _FOLDS_WHEN_AFFORDABLE.items():
        if affordable >= needed and count <= most:
            return min(count, _MOST_ORIGINS) if shape.has_series else count
    # However many rows one period of a series has, it is a single draw of what the future may do.
    if shape.rows < (_LONG_SERIES if shape.has_series else _SMALL_TABLE):
        return _FEWEST_FOLDS
    # A holdout would have too few claims to select on, and the learners that suit them are cheap.
    is_rare = (
        data.rows_per_event > _ROWS_PER_RARE_ROW and shape.rows < _EVENTS_FOR_A_HOLDOUT * data.rows_per_event
    )
    if is_rare and affordable >= _LEAST_AFFORDABLE:
        return _FEWEST_FOLDS
    return _FEWEST_FOLDS if affordable >= _FEWEST_FOLDS * min(1, effective_rows / _ROWS_FOR_A_HOLDOUT) else 1


def most_rows(shape: Shape, seconds: float) -> int:
    """Return how many rows one model may learn from. On more, a booster would be cut short, and be worse."""
    most = max(_ROWS_IN_ANY_TIME, max(_CELLS_IN_ANY_TIME, _CELLS_A_SECOND * seconds) / (shape.columns or 1))
    return int(most) if shape.rows > _WORTH_DIVIDING * most else shape.rows
