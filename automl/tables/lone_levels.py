"""Levels that tell of one individual: only the copies of one row have them, or only one group."""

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
    """Return the schema and the rows with such levels made rare, except in the `spared` columns.

    `originals` has the position of each row's first copy.
    """
    is_first = np.ones(len(data), dtype=bool) if originals is None else originals == np.arange(len(data))
    values, fields = data.values.copy(), []
    for field in schema.fields:
        if field.levels and field.name not in spared:
            column, rare = values[:, schema.places[field.name].start], len(field.levels)
            codes = np.nan_to_num(column, nan=rare).astype(int)
            is_shared = shared_levels(codes, rare + 1, is_first, groups)
            is_shared[rare] = False
            new_codes = np.where(is_shared, is_shared.cumsum() - 1, is_shared.sum())
            np.copyto(column, new_codes[codes], where=~np.isnan(column))
            field = replace(field, levels=tuple(compress(field.levels, is_shared)))
        fields.append(field)
    schema = replace(schema, fields=tuple(fields))
    return schema, replace(data, values=values, columns=schema.columns)
