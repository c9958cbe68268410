"""Adds the predictions of a linear model of each text column as features, cross-fitted so that none leaks."""

from dataclasses import replace

import numpy as np
import pandas as pd

from automl.tables.examples import Examples
from automl.tables.scoring import characters_in, learned_scores, scorable
from automl.validation.folds import SplitTable


def with_text_scores(
    table: SplitTable, examples: Examples, held_out: Examples | None, seconds: float
) -> SplitTable:
    """Return the table with added columns of cross-fitted linear-model predictions from each text column.

    The linear models learn from as much text as takes about `seconds`.
    """
    prepared = table.prepared
    data = table.prepared.data
    names = [field.name for field in scorable(prepared.schema)]
    if not names:
        return table
    frames = [examples.frame.loc[prepared.kept, names]]
    if held_out is not None:
        frames.append(held_out.frame.loc[held_out.usable(prepared.target), names])
    frame = pd.concat([each.astype(object) for each in frames])
    units = score_units(table, examples.groups is not None)
    # A single split of the user's is validation data, from which nothing is learned.
    rows = table.folds[0][0] if table.folds and len(table.folds) == 1 else None
    learning = (data, frame, units)
    if rows is not None:
        learning = data.take(rows), frame.iloc[rows], None if units is None else units[rows]
    scores = learned_scores(prepared.schema, *learning, characters_in(seconds, data.classes))
    if not scores:
        return table
    scored = replace(prepared, schema=scores.schema, data=scores.added(data, frame, units, rows))
    return replace(table, prepared=scored)


def score_units(table: SplitTable, has_groups: bool) -> np.ndarray | None:
    """Return for each row the unit that cross-fitting must hold out whole: the user's fold, or else its group.

    Return None if there are neither. Rows with the same text are then held out together.
    """
    data = table.prepared.data
    if table.folds and len(table.folds) > 1 and data.times is None:
        units = np.full(len(data), len(table.folds))
        for number, (_, scored) in enumerate(table.folds):
            units[scored] = number
        return units
    if data.groups is None or not (has_groups or data.times is not None):
        return None
    return np.unique(data.groups, return_inverse=True)[1]
