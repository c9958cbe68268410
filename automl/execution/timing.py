"""How long a model takes to predict a row on this machine."""

import time
from collections.abc import Callable

import numpy as np

from game.fitted.base import Fitted
from game.fitted.lowering import Program
from game.program.native.backend import FEW_ROWS

Timer = Callable[[Fitted, np.ndarray, float], float]
_BATCHES = (32, 512, 512, 512)
_CALL_US = 2000
"""An upper bound on the fixed overhead of one call to predict, in microseconds."""


def row_microseconds(model: Fitted, values: np.ndarray, enough: float = np.inf) -> float:
    """Return the measured microseconds per row that a model takes to predict a batch on one core.

    Timing stops early once the model is clearly far slower than `enough` microseconds per row.
    """
    rows, least = values[np.arange(max(_BATCHES)) % len(values)], np.inf
    program = Program(model)
    with np.errstate(over="ignore", under="ignore"):
        program.predict(rows[: FEW_ROWS + 1])  # The first batch also compiles the program.
        for size in _BATCHES:
            start = time.thread_time()
            program.predict(rows[:size])
            least = min(least, 1e6 * (time.thread_time() - start) / size)
            if least > 2 * enough + _CALL_US / size:
                break
    return least
