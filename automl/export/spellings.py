"""Strings that an exported model reads as a category's codes."""

import numpy as np
import pandas as pd

from automl.tables.fields import Field

_NEW_LEVEL = "a level that training never saw"


def stored_spellings(field: Field, codes: np.ndarray) -> np.ndarray:
    """Return for each category code a string that the ONNX graph reads as that code.

    It is the stored level, a placeholder for an unknown level, or an empty string for a missing value.
    """
    new = _NEW_LEVEL
    while field.encode(pd.Series([new], dtype=object))[0][0] != len(field.levels):
        new += "+"
    strings = np.array([*map(in_utf8, field.levels), new, ""], dtype=object)
    return strings[np.nan_to_num(codes, nan=-1).astype(int)]


def in_utf8(text: str) -> str:
    """Return the text with any half of a surrogate pair escaped, since ONNX's strings are UTF-8."""
    return text.encode(errors="backslashreplace").decode()
