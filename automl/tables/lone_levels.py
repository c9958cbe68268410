"""Removes the category levels that identify one individual: one row with its duplicates, or one group."""

from collections.abc import Collection
from dataclasses import replace
from itertools import compress

import numpy as np

from automl.tables.schema import Schema
from game.anonymity import shared_levels
from game.dataset import Dataset


def without_lone_levels(
    schema: Schema,
    data: Dataset,
    originals: np.ndarray | None,
    groups: np.ndarray | None = None,
    spared: Collection[str] = (),
) -> tuple[Schema, Dataset]:
    """Return the schema and the data with levels that identify one individual merged into the rare level.

    Those are the levels that only one row and its duplicates have, or only one of the `groups`. `originals`
    gives each row the position of its first duplicate. Columns named in `spared` are not changed.
    """
    is_first = np.ones(len(data), dtype=bool) if originals is None else originals == np.arange(len(data))
    values = data.values.copy()
    fields = []
    for field in schema.fields:
        if field.levels and field.name not in spared:
            column = values[:, schema.places[field.name].start]
            rare = len(field.levels)
            codes = np.nan_to_num(column, nan=rare).astype(int)
            is_shared = shared_levels(codes, rare + 1, is_first, groups)
            is_shared[rare] = False
            new_codes = np.where(is_shared, is_shared.cumsum() - 1, is_shared.sum())
            np.copyto(column, new_codes[codes], where=~np.isnan(column))
            field = replace(field, levels=tuple(compress(field.levels, is_shared)))
        fields.append(field)
    schema = replace(schema, fields=tuple(fields))
    return schema, replace(data, values=values, columns=schema.columns)
