"""Tables with a known rule, and a target called y."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import parquet

from automl.saving import replacing

WIDE_COLUMNS = 28
_ROWS_AT_ONCE = 100_000


def spirals(rows: int, seed: int) -> pd.DataFrame:
    """Return the two-spirals classification table: arms of two turns, one unit apart, with noise of 0.1."""
    rng = np.random.default_rng(seed)
    arm = np.arange(rows) % 2
    angle = rng.uniform(0, 4 * np.pi, rows)
    radius = (0.5 + angle / np.pi) * (1 - 2 * arm)
    points = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.1, (rows, 2))
    return pd.DataFrame({"a": points[:, 0], "b": points[:, 1], "y": arm})


def wide(rows: int, seed: int) -> pd.DataFrame:
    """Return a noisy binary table whose log odds have linear, product, sine and absolute-value terms."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, WIDE_COLUMNS), dtype=np.float32)
    slope = x[:, :20] @ np.linspace(-0.6, 0.6, 20)
    log_odds = slope + x[:, 20] * x[:, 21] + np.sin(2 * x[:, 22]) + np.abs(x[:, 23]) - 0.8
    frame = pd.DataFrame(x, columns=[f"x{column}" for column in range(WIDE_COLUMNS)])
    return frame.assign(y=(rng.logistic(size=rows) < log_odds).astype(np.int8))


def write_wide(path: Path, rows: int) -> None:
    """Write the table of `wide` to a Parquet file in parts, to bound memory. The parts have seeds from 1 on."""
    parts = (
        pyarrow.Table.from_pandas(wide(min(_ROWS_AT_ONCE, rows - first), seed))
        for seed, first in enumerate(range(0, rows, _ROWS_AT_ONCE), 1)
    )
    with replacing(path) as temporary:
        head = next(parts)
        with parquet.ParquetWriter(temporary, head.schema, use_dictionary=False) as writer:
            writer.write_table(head)
            for part in parts:
                writer.write_table(part)
