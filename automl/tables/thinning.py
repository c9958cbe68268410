"""Chooses the rows that are learned from when there is no time for all."""

import numpy as np
import pandas as pd

from automl.notes import silently
from automl.tables.examples import Examples, TargetFor
from automl.tables.target import MOST_CLASSES
from game.errors import InputError

_ROWS_OF_ANY_CLASS = 5
"""The first rows of each class, up to this many, are always kept."""


def rows_of_a_share(share: float, examples: Examples, target_for: TargetFor | None) -> np.ndarray:
    """Return a mask of the latest rows, or else of random groups or rows, with some of each class.

    A numeric target gets no such extra rows. Its rare values are its largest, so they would raise its mean.
    Without `target_for`, any target of few distinct values counts as classes.
    """
    turns = pd.util.hash_array(examples.keys) if examples.moments is None else -examples.moments
    last = int(share * len(turns))
    is_drawn = turns <= np.partition(turns, last)[last]
    answers = pd.Series(pd.factorize(examples.answers)[0])
    if answers.max() >= MOST_CLASSES:
        return is_drawn
    with_every_value = is_drawn | (answers.groupby(answers).cumcount().to_numpy() < _ROWS_OF_ANY_CLASS)
    # The task is inferred later from the chosen rows, so they must not look like classes where all do not.
    if target_for and all(_are_numbers(examples, rows, target_for) for rows in (with_every_value, is_drawn)):
        return is_drawn
    return with_every_value


def _are_numbers(examples: Examples, rows: np.ndarray, target_for: TargetFor) -> bool:
    """Return whether the targets of the masked rows call for regression."""
    try:
        with silently():
            return not target_for(examples.rules.tidied(examples.answers[rows & examples.weighed])).classes
    except InputError:  # If the table is at fault, and not just these rows, its proper reading says so.
        return False
