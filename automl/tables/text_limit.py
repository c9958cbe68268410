"""A table whose texts would take too long to read is learned from in part."""

from dataclasses import replace

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.tables.examples import Examples
from automl.tables.target import MOST_CLASSES
from automl.tables.text.detection import has_several_words
from automl.tables.width import SAMPLE_ROWS, strings_in

_SECONDS_A_CHARACTER, _ROW_CHARACTERS = 3e-7, 20
_LEAST_CHARACTERS = 6_000_000
_ROWS_OF_ANY_CLASS = 5


def _row_characters(frame: pd.DataFrame) -> float:
    """Return about how much text a further row brings. One that repeats another's is not read again."""
    sample, total = frame.iloc[:: len(frame) // SAMPLE_ROWS + 1], 0
    for _, column in sample.select_dtypes(["object", "string", "category"]).items():
        counts = pd.Series(strings_in(column), dtype=object).value_counts()
        if len(new := counts.index[counts == 1].tolist()) and has_several_words(new):
            total += sum(map(len, new)) + _ROW_CHARACTERS * len(new)
    return total / len(sample)


def readable_in(seconds: float, examples: Examples) -> Examples:
    """Return the examples, less any that leave too much text: the oldest, or else drawn groups or rows.

    The time is reckoned and not measured, so that a run can be repeated.
    """
    rows, characters = len(examples.frame), max(_LEAST_CHARACTERS, seconds / _SECONDS_A_CHARACTER)
    if (share := characters / (rows * _row_characters(examples.frame) or 1)) >= 1:
        return examples
    turns = pd.util.hash_array(examples.keys) if examples.moments is None else -examples.moments
    is_read, answers = turns <= np.sort(turns)[int(share * rows)], pd.Series(pd.factorize(examples.answers)[0])
    if answers.max() < MOST_CLASSES:
        is_read |= answers.groupby(answers).cumcount().to_numpy() < _ROWS_OF_ANY_CLASS
    if not is_read.all():
        warn(f"The texts of only {is_read.sum():,} of {rows:,} rows can be read in time; give more for all.")
    return replace(
        examples, passed_over=~is_read if examples.passed_over is None else ~is_read | examples.passed_over
    )
