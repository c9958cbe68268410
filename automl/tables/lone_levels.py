"""Levels that only the copies of one row have. They are rare, as they would be without the copies."""

from dataclasses import replace
from itertools import compress

import numpy as np

from automl.tables.schema import Schema
from game.dataset import Dataset


def without_lone_levels(schema: Schema, data: Dataset, originals: np.ndarray) -> tuple[Schema, Dataset]:
    """Return the schema and the rows without such levels, given the position of each row's first copy."""
    values, fields, firsts = data.values.copy(), [], np.unique(originals)
    for field in schema.fields:
        if field.levels:
            column, rare = values[:, schema.places[field.name].start], len(field.levels)
            codes = np.nan_to_num(column, nan=rare).astype(int)
            shared = np.append(np.bincount(codes[firsts], minlength=rare)[:rare] > 1, False)
            np.copyto(column, np.where(shared, shared.cumsum() - 1, shared.sum())[codes], where=column == codes)
            field = replace(field, levels=tuple(compress(field.levels, shared)))
        fields.append(field)
    schema = replace(schema, fields=tuple(fields))
    return schema, replace(data, values=values, columns=schema.columns)
