"""Limits a fit to part of the rows when the table's texts would take too long to process."""

from dataclasses import replace

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.tables.examples import Examples
from automl.tables.target import MOST_CLASSES
from automl.tables.text.detection import has_several_words
from automl.tables.width import SAMPLE_ROWS, strings_in

_SECONDS_A_CHARACTER = 3e-7
_ROW_CHARACTERS = 20
"""The fixed cost of one text, as the number of characters that take as long to process."""
_LEAST_CHARACTERS = 6_000_000
_ROWS_OF_ANY_CLASS = 5
"""The first rows of each class, up to this many, are always kept when rows are dropped to limit the text."""


def _row_characters(frame: pd.DataFrame) -> float:
    """Estimate the characters of text to process per row.

    Repeated texts cost nothing, as they are read once.
    """
    sample = frame.iloc[:: len(frame) // SAMPLE_ROWS + 1]
    total = 0
    for _, column in sample.select_dtypes(["object", "string", "category"]).items():
        counts = pd.Series(strings_in(column), dtype=object).value_counts()
        new = counts.index[counts == 1].tolist()
        if new and has_several_words(new):
            total += sum(map(len, new)) + _ROW_CHARACTERS * len(new)
    return total / len(sample)


def rows_of_a_share(share: float, examples: Examples) -> np.ndarray:
    """Return a mask of the latest rows, or else of random groups or rows, with some of each class."""
    turns = pd.util.hash_array(examples.keys) if examples.moments is None else -examples.moments
    last = int(share * len(turns))
    is_read = turns <= np.partition(turns, last)[last]
    answers = pd.Series(pd.factorize(examples.answers)[0])
    if answers.max() < MOST_CLASSES:
        is_read |= answers.groupby(answers).cumcount().to_numpy() < _ROWS_OF_ANY_CLASS
    return is_read


def readable_in(seconds: float, examples: Examples) -> Examples:
    """Return the examples with enough rows marked as left out that their texts can be read in `seconds`.

    With a time column the oldest rows are left out, and otherwise random groups or rows. The time is computed
    from the number of characters and not measured, so that a run is reproducible.
    """
    rows = len(examples.frame)
    characters = max(_LEAST_CHARACTERS, seconds / _SECONDS_A_CHARACTER)
    share = characters / (rows * _row_characters(examples.frame) or 1)
    if share >= 1:
        return examples
    is_read = rows_of_a_share(share, examples)
    if not is_read.all():
        warn(f"The texts of only {is_read.sum():,} of {rows:,} rows can be read in time; give more for all.")
    return replace(
        examples, passed_over=~is_read if examples.passed_over is None else ~is_read | examples.passed_over
    )
