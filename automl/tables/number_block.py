"""Reads a frame's plain columns of numbers all at once.

pandas takes about as long to hand out one column as to convert 50,000 cells. On a table of thousands of
columns, going through them one by one would take seconds.
"""

import numpy as np
import pandas as pd

from automl.tables.cells import LARGEST


def plain_number_names(frame: pd.DataFrame) -> list[str]:
    """Return the names of the columns that hold NumPy's floats, integers or booleans."""
    return [
        name
        for name, dtype in zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf"
    ]


def number_block(frame: pd.DataFrame, names: list[str]) -> np.ndarray:
    """Return these columns as `Field.encode` gives a number, in an array with a line for each column."""
    chosen = frame if names == frame.columns.tolist() else frame[names]
    with np.errstate(over="ignore"):
        block = chosen.to_numpy(dtype=float, copy=True).T
    block[(block > LARGEST) | (block < -LARGEST)] = np.nan
    return block
