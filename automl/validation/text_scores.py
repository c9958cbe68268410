"""The scores of a table's texts, learned so that they tell no fold of the rows that it holds out."""

from dataclasses import replace

import numpy as np
import pandas as pd

from automl.tables.examples import Examples
from automl.tables.scoring import characters_in, learned_scores, scorable
from automl.validation.folds import Divided


def with_text_scores(table: Divided, examples: Examples, held_out: Examples | None, seconds: float) -> Divided:
    """Return the table with a score for each text, which takes about `seconds` to learn."""
    prepared, data = table.prepared, table.prepared.data
    if not (names := [field.name for field in scorable(prepared.schema)]):
        return table
    frames = [examples.frame.loc[prepared.kept, names]]
    frames += [] if held_out is None else [held_out.frame.loc[held_out.usable(prepared.target), names]]
    frame, units = (
        pd.concat([each.astype(object) for each in frames]),
        score_units(table, examples.groups is not None),
    )
    # A single split of the user's is validation data, from which nothing is learned.
    rows = table.folds[0][0] if table.folds and len(table.folds) == 1 else None
    learning = (data, frame, units)
    if rows is not None:
        learning = data.take(rows), frame.iloc[rows], None if units is None else units[rows]
    if not (scores := learned_scores(prepared.schema, *learning, characters_in(seconds, data.classes))):
        return table
    scored = replace(prepared, schema=scores.schema, data=scores.added(data, frame, units, rows))
    return replace(table, prepared=scored)


def score_units(table: Divided, has_groups: bool) -> np.ndarray | None:
    """Return the user's own folds, or else the groups. With None, the rows of a text are held out together."""
    data = table.prepared.data
    if table.folds and len(table.folds) > 1 and data.times is None:
        units = np.full(len(data), len(table.folds))
        for number, (_, scored) in enumerate(table.folds):
            units[scored] = number
        return units
    if data.groups is None or not (has_groups or data.times is not None):
        return None
    return np.unique(data.groups, return_inverse=True)[1]
