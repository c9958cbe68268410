"""Infers a column's kind (number, category, date, duration or text) when the user has not given it."""

import re
from collections.abc import Collection, Mapping
from itertools import islice

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.tables.cells import Cells, holds_numbers
from automl.tables.levels import twins_among
from automl.tables.reading import Kind
from automl.tables.spelling.dates import moments_in
from automl.tables.spelling.numbers import amount_in, measure_in
from automl.tables.text.detection import is_free_text
from game.errors import InputError

KINDS_OF_DTYPES: dict[str, Kind] = {"m": "duration", "M": "date"}
LONG_INTEGER = 10**15
_LONG_DIGITS = re.compile(r"-?\d{16,}")
_TAGS = re.compile(r"\[\s*(['\"].*['\"])?\s*\]", re.DOTALL)
_NESTED = re.compile(r"\[.*\]|\{(['\"].*)?\}", re.DOTALL)
_LEAST_KEYS = 20
MOST_VERSIONS = 20


def has_long_integers(column: pd.Series) -> bool:
    return (
        column.dtype.kind in "iu" and np.abs(column.to_numpy(float, na_value=0)).max(initial=0) >= LONG_INTEGER
    )


def kind_of_dtype(column: pd.Series) -> Kind | None:
    """Return the column kind that the dtype implies, or None if the values have to be examined."""
    if holds_numbers(column):
        return None if has_long_integers(column) else "number"
    return KINDS_OF_DTYPES.get(column.dtype.kind)


def kind_of_cells(name: str, cells: Cells, counts: Mapping[str, int], is_categorical: bool) -> Kind:
    """Infer a column's kind from its distinct values, and from `counts`, the number of rows of each."""
    present = cells.present
    rows = sum(counts.values())
    if is_categorical:  # Free text often has that dtype too, to save memory.
        return "text" if is_free_text(present, counts) else "category"
    if cells.are_numbers():
        return "category" if _are_long_codes(present, rows) or are_versions(present) else "number"
    if cells.are_dates():
        return "date"
    if len(present) >= _LEAST_KEYS and all(map(_TAGS.fullmatch, present)):
        return "text"
    if is_free_text(present, counts):
        return "text"
    if len(present) >= max(_LEAST_KEYS, rows / 4) and all(map(_NESTED.fullmatch, present)):
        raise InputError(
            f"The column {name!r} holds lists or the like, such as {present[0][:40]!r}; "
            "give each item a column of its own, or --ignore it."
        )
    _warn_of_lookalikes(name, present)
    return "category"


def are_versions(keys: Collection[str]) -> bool:
    """Return whether a column's few numbers are labels such as versions, as 1.10 together with 1.1 shows."""
    twins = twins_among(keys, MOST_VERSIONS)
    return bool(twins) and "." in twins[0] and twins[1] == f"{twins[0]}0"


def _are_long_codes(keys: list[str], rows: int) -> bool:
    """Return whether a column of integers, mostly of 16 digits or more, holds codes and not quantities.

    They are codes if they repeat, or if floats cannot tell them apart.
    """
    long = [key for key in keys if len(key) > 15 and _LONG_DIGITS.fullmatch(key)]
    if len(long) <= len(keys) / 2:
        return False
    if all(key.endswith("000") for key in long):  # These are timestamps in nanoseconds.
        return False
    return len(keys) <= rows / 2 or len(set(map(float, long))) < 0.9 * len(long)


def _warn_of_lookalikes(name: str, keys: list[str]) -> None:
    """Warn if a column that is read as categories looks almost entirely like numbers or dates."""
    if len(keys) < _LEAST_KEYS:
        return
    sample = sorted(keys)[:: len(keys) // 200 + 1]
    for kind, read in (("number", lambda key: amount_in(key) or measure_in(key)), ("date", moments_in)):
        misfits = (key for key in sample if not read(key))
        if next(islice(misfits, len(sample) // 20, None), None) is None:  # At most one in twenty.
            odd = next((key for key in keys if not read(key)), None)
            if odd is None or not odd.isdigit():  # A leading zero marks a code.
                warn(
                    f"The column {name!r} mixes units, spellings or words, so it is read as categories, "
                    f"not as {kind}s; correct that, or confirm it with --type {f'{name}=category'!r}."
                )
            return
