"""The permutation importance of the columns that were added to a table, such as features or aggregates."""

import numpy as np

from game.dataset import Dataset
from game.fitted.base import Fitted, unstopped

_FEWEST_ROWS = 16
_MOST_ROWS = 200
"""The most rows on which the importance is measured, so that it costs little beside the fit."""


def importances_of_last(model: Fitted, data: Dataset, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the permutation importance of the last `count` columns, on held-out rows if there are any.

    It is the mean change in the prediction when the column is shuffled, as a share of the change when whole
    rows are shuffled.
    """
    size = int(np.clip(len(data) // (3 * count), _FEWEST_ROWS, _MOST_ROWS))
    source = (data.eval_set or data).values
    rows = source[rng.permutation(len(source))[:size]]
    varied = np.tile(rows, (count + 1, 1, 1))
    for turn, place in enumerate(range(-count, 0)):
        varied[turn, :, place] = np.roll(rows[:, place], 1)
    outputs = unstopped(model).predict(varied.reshape(-1, rows.shape[1])).reshape(count + 1, len(rows), -1)
    spread = np.abs(np.roll(outputs[-1], 1, axis=0) - outputs[-1]).mean()
    return np.minimum(np.abs(outputs[:-1] - outputs[-1]).mean(axis=(1, 2)) / (spread or 1), 1).astype(float)
