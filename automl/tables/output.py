"""Predictions as CSV."""

import re
import warnings
from typing import Any, TextIO

import pandas as pd

# A signed number or word, such as -1 or a telephone number, is left as it is.
_FORMULA = re.compile(r"\s*(=.|@.*[(|!]|[-+].*[(|!+*/=^&])", re.DOTALL)
_SIGNED_NUMBER = re.compile(r"\s*[-+][\d.]+[eE][-+]\d+\s*")


def write_csv(frame: pd.DataFrame, file: TextIO, header: bool) -> None:
    text = [position for position, dtype in enumerate(frame.dtypes) if dtype.kind == "O"]
    safe = frame.set_axis([_as_text(name) for name in frame.columns], axis=1)
    for position in text:
        safe.isetitem(position, frame.iloc[:, position].map(_as_text))
    safe.to_csv(file, header=header, index=False, lineterminator="\n")


def _as_text(value: Any) -> Any:
    if not isinstance(value, str) or not _FORMULA.match(value) or _SIGNED_NUMBER.fullmatch(value):
        return value
    warnings.warn("Text that a spreadsheet would run as a formula is written with ' before it.", stacklevel=1)
    return f"'{value}"
