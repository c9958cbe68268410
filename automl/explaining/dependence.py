"""Partial dependence: the mean prediction as one column is set to each of a grid of values."""

import numpy as np
import pandas as pd

from automl.model.model import Model
from automl.tables.fields import Field
from automl.tables.names import own_name
from game.errors import InputError

ROWS = 200
POINTS = 16
_LEVELS = 10
_SECONDS_A_DAY = 86_400


def partial_dependence(model: Model, column: str | int, values: np.ndarray, rows: int = ROWS) -> pd.DataFrame:
    """Return the mean output over the first `rows` rows, with `column` set to each value of a grid in turn.

    `column` is a name or a position, and `values` are encoded rows.
    """
    schema = model.schema
    is_position = (
        isinstance(column, int) and str(column) not in schema.names and 0 <= column < len(schema.names)
    )
    name = schema.names[int(column)] if is_position else own_name(str(column), schema.names, "The model")
    field = next((each for each in schema.fields if each.name == name), None)
    if field is None or not has_dependence(field):
        why = "is not used by the model" if field is None else "is free text, which has no scale"
        raise InputError(f"The column {name!r} {why}; choose another.")
    grid = _grid(field, values[:, schema.places[name].start])
    place = schema.places[name]
    values = values[:rows]
    varied = np.tile(values, (len(grid), 1))
    varied[:, place] = np.column_stack(field.encode(grid)).repeat(len(values), axis=0)
    means = model.predicted(varied).reshape(len(grid), len(values), model.target.loss.width).mean(axis=1)
    return pd.DataFrame(means, pd.Index(grid, name=name), model.target.output_columns)


def has_dependence(field: Field) -> bool:
    return field.kind != "text"


def _grid(field: Field, seen: np.ndarray) -> pd.Series:
    """Return the values at which to evaluate a column: its commonest categories, or evenly spaced quantiles."""
    if field.kind == "category":
        return pd.Series(field.levels[:_LEVELS], dtype=object)
    if np.isnan(seen).all():
        return pd.Series([np.nan])
    points = pd.Series(np.unique(np.nanquantile(seen, np.linspace(0.02, 0.98, POINTS), method="nearest")))
    if field.kind == "date":
        return pd.Series((points * _SECONDS_A_DAY).round().to_numpy(np.int64).astype("datetime64[s]"))
    return pd.to_timedelta(points, unit="s") if field.kind == "duration" else points
