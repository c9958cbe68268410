"""Writes a frame as a Markdown table, escaping any markup in its cells."""

from typing import Any

import numpy as np
import pandas as pd

from automl.printing import printable


def markdown(frame: pd.DataFrame, digits: int = 5) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, float):
            return "failed" if np.isnan(value) else f"{value:.{digits}g}"
        text = printable(" ".join(str(value).split()))
        return "".join(f"\\{mark}" if mark in "\\|<[*`" else mark for mark in text)

    rows = [list(frame.columns), ["---"] * frame.shape[1], *frame.itertuples(index=False)]
    return "".join(f"| {' | '.join(map(cell, row))} |\n" for row in rows)
