"""Warns if a database does not cover the rows that are looked up in it.

Such rows get the aggregates of an entity without history, which look like any others.
"""

from typing import cast

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.related.aggregating import example_table
from automl.related.database import Database
from automl.related.periods import periods_of
from automl.tables.related import RelatedInputs
from game.related.reading import needed_columns
from game.related.schema import EXAMPLES
from game.related.tables import DAY, Categories

FEWEST_ROWS = 10
"""Fewer rows than this are not checked: a few may well be new, and single rows have to be quick."""
_SAMPLE_ROWS = 1000
_LEAST_DAYS_LATE = 2.0
_LATE_SHARE = 0.25
"""A cut-off is too late if it lies after the tables' end by this share of the label window, and some days."""


def warn_if_uncovered(database: Database, related: RelatedInputs, rows: pd.DataFrame, source: str) -> None:
    """Warn if none of the rows' keys is known, or if their cut-offs lie well after the last event.

    The aggregates must have been computed already, so that their tables have been read.
    """
    schema = related.schema
    sample = rows.iloc[:: len(rows) // _SAMPLE_ROWS + 1]
    examples = example_table(database, schema, sample, [*related.keys, *filter(None, [related.cutoff])])
    needed = needed_columns(related.plans, schema)
    for column in related.keys.keys() & needed[EXAMPLES]:
        table = related.keys[column]
        levels = cast(Categories, examples.columns[column]).levels
        known = database.store.dictionary(table, schema[table].key)
        if len(levels) >= FEWEST_ROWS and len(known) and (known.find(levels) < 0).all():
            warn(
                f"The keys in {column!r} of {source} do not occur in the related tables, so its rows have no "
                "history; check that the tables are the right ones, and that the keys are written alike."
            )
    dated = [name for name, columns in needed.items() if name != EXAMPLES and schema[name].time in columns]
    if related.cutoff and (periods := periods_of(database.store, dated)):
        latest = np.nanmax(np.asarray(examples.columns[related.cutoff]))
        days = (latest - max(period.end for period in periods)) / DAY
        if days > max(_LEAST_DAYS_LATE, _LATE_SHARE * related.label_window):
            warn(
                f"Cut-offs of {source} lie up to {days:,.0f} days after the last row of the related tables, so "
                "that time looks idle; give newer tables, unless nothing has happened since."
            )
