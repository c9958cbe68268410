"""Limits a fit to part of the rows when the table's texts would take too long to process."""

from dataclasses import replace

import pandas as pd

from automl.notes import warn
from automl.tables.examples import Examples, TargetFor
from automl.tables.text.detection import has_several_words
from automl.tables.thinning import rows_of_a_share
from automl.tables.width import SAMPLE_ROWS, strings_in

_SECONDS_A_CHARACTER = 3e-7
_ROW_CHARACTERS = 20
"""The fixed cost of one text, as the number of characters that take as long to process."""
_LEAST_CHARACTERS = 6_000_000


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


def readable_in(seconds: float, examples: Examples, target_for: TargetFor | None) -> Examples:
    """Return the examples with enough rows marked as left out that their texts can be read in `seconds`.

    With a time column the oldest rows are left out, and otherwise random groups or rows. The time is computed
    from the number of characters and not measured, so that a run is reproducible.
    """
    rows = len(examples.frame)
    characters = max(_LEAST_CHARACTERS, seconds / _SECONDS_A_CHARACTER)
    share = characters / (rows * _row_characters(examples.frame) or 1)
    if share >= 1:
        return examples
    is_read = rows_of_a_share(share, examples, target_for)
    if not is_read.all():
        warn(f"The texts of only {is_read.sum():,} of {rows:,} rows can be read in time; give more for all.")
    return replace(
        examples, passed_over=~is_read if examples.passed_over is None else ~is_read | examples.passed_over
    )
