"""Reductions down the columns of a table that is stored row by row."""

import numpy as np

_CELLS_A_LINE = 1024


def reduced_columns(operation: np.ufunc, values: np.ndarray) -> np.ndarray:
    """Return `operation.reduce(values, axis=0)`, for an operation whose result does not depend on the order.

    NumPy would take one row at a time, which is slow if rows are short. So many rows are taken as one line.
    """
    width = values.shape[1]
    rows_a_line = _CELLS_A_LINE // max(1, width)
    if rows_a_line > 1 and values.size > _CELLS_A_LINE and values.flags.c_contiguous:
        end = len(values) - len(values) % rows_a_line
        line = operation.reduce(values[:end].reshape(-1, rows_a_line * width), axis=0)
        values = np.vstack([line.reshape(-1, width), values[end:]])
    return operation.reduce(values, axis=0)


def column_extremes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's least and greatest value, or NaN if all its values are missing."""
    return reduced_columns(np.fmin, values), reduced_columns(np.fmax, values)
