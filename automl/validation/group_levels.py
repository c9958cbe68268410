"""Removes the categories' values that occur in only one of the user's groups.

Such a value identifies its group. It says nothing of new groups, and for privacy it is not stored.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from automl.notes import warn
from automl.tables.examples import Prepared
from automl.tables.lone_levels import without_lone_levels
from automl.validation.checks import listed
from automl.validation.table_checks import without


def without_group_levels(
    prepared: Prepared, groups: np.ndarray | None, series: Collection[str] = ()
) -> Prepared:
    """Return the table with category values that only one group has merged into the code for rare values.

    A column with no other values is dropped. The columns in `series` keep theirs, since a forecast needs them.
    """
    if groups is None:
        return prepared
    schema, data = without_lone_levels(prepared.schema, prepared.data, None, groups, series)
    emptied = [
        after.name
        for before, after in zip(prepared.schema.fields, schema.fields, strict=True)
        if before.kind == "category" and before.levels and not after.levels
    ]
    if emptied:
        warn(f"{listed(emptied)} is left out, since each of its values belongs to one group.")
    schema, data = without(schema, data, emptied)
    return replace(prepared, schema=schema, data=data)
