"""Whatever holds a table in memory, as a pandas frame with text for names."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from game.errors import InputError, advice


def as_frame(table: Any) -> tuple[pd.DataFrame, bool]:
    """The frame, and whether its columns came with names. Those of an array are x0, x1 and so on."""
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if isinstance(table, pd.DataFrame):
        names = [str(name) for name in table.columns]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"Several columns are called {repeated[0]!r}; give each its own name.")
        return table.set_axis(names, axis=1), True
    if sparse.issparse(table):
        table = table.toarray()
    array = np.array(table, dtype=object) if isinstance(table, list | tuple) else np.asarray(table)
    if array.ndim != 2:
        raise InputError(
            f"Expected a 2D table, got {array.ndim}D instead. Reshape your data to a row per example."
        )
    return pd.DataFrame(array, columns=[f"x{position}" for position in range(array.shape[1])]), False


def as_series(column: Any, rows: int, what: str) -> pd.Series:
    """One value per row, taken by position and never by index."""
    if hasattr(column, "to_pandas"):
        column = column.to_pandas()
    if isinstance(column, list | tuple):
        # NumPy would turn a missing value among text into the text "nan".
        column = np.array(column, dtype=object)
    if not isinstance(column, pd.Series):
        array = np.asarray(column)
        if array.ndim == 0 or array.size != len(array):
            raise InputError(f"The {what} has the shape {array.shape}; give one value per row.")
        column = pd.Series(array.ravel())
    if len(column) != rows:
        raise InputError(f"The table has {rows:,} rows but the {what} has {len(column):,}; give one per row.")
    return column.reset_index(drop=True).infer_objects()


def named_column(frame: pd.DataFrame, name: str, source: str) -> pd.Series:
    if name not in frame.columns:
        raise InputError(f"{source} has no column {name!r}; {advice(name, frame.columns)}")
    return frame[name]
