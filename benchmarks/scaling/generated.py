"""Tables with a known rule, and a target called y."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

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
    write_in_parts(path, wide, rows, _ROWS_AT_ONCE)


def write_in_parts(path: Path, table: Callable[[int, int], pd.DataFrame], rows: int, part_rows: int) -> None:
    """Write a generated table to a Parquet file in parts, to bound memory. The parts have seeds from 1 on."""
    parts = (
        pyarrow.Table.from_pandas(table(min(part_rows, rows - first), seed))
        for seed, first in enumerate(range(0, rows, part_rows), 1)
    )
    with replacing(path) as temporary:
        head = next(parts)
        texts = [each.name for each in head.schema if "string" in str(each.type)]
        with parquet.ParquetWriter(temporary, head.schema, use_dictionary=texts or False) as writer:
            writer.write_table(head)
            for part in parts:
                writer.write_table(part)


def with_categories(rows: int, seed: int) -> pd.DataFrame:
    """Return a binary table of twenty numbers and four categories, with main effects and interactions.

    The rule is the same for every seed and every number of rows.
    """
    rule, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    x = rng.standard_normal((20, rows))
    sizes = (4, 12, 60, 800)
    codes = [rng.integers(size, size=rows) for size in sizes]
    log_odds = x[0] * x[1] + np.sin(2 * x[2]) + x[3] / (1 + x[4] ** 2) + (x[5] > x[6]) * x[7]
    log_odds += rule.normal(0, 0.7, sizes[:2])[codes[0], codes[1]]
    log_odds += rule.normal(0, 0.7, sizes[2])[codes[2]] * x[8]
    log_odds += rule.normal(0, 0.5, sizes[3])[codes[3]]
    columns: dict[str, Any] = {f"x{place}": own for place, own in enumerate(x)}
    for place, (size, own) in enumerate(zip(sizes, codes, strict=True)):
        columns[f"c{place}"] = pd.Series([f"v{level}" for level in range(size)]).array.take(own)
    return pd.DataFrame(columns).assign(y=(log_odds + rng.logistic(size=rows) > 0).astype(int))
