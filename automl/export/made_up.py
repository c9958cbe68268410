"""Synthetic rows on which an export is compared with its model."""

import numpy as np
import pandas as pd

from automl.export.spellings import stored_spellings
from automl.model.model import Model
from automl.tables.fields import Field

_MADE_UP_ROWS = 1000
_ODD_SHARE = 0.02
"""The share of synthetic test cells that are made missing, and likewise that get an unknown level."""
_WILD_SHARE = 0.005
"""The share of synthetic test cells that are put beyond each of their column's bounds."""
MOST_DAYS = 100_000
TEXTS = (
    None,
    "N/A",
    "It's not what we ordered, but it works well!",
    "the the THE end 42",
    "Gr\u00f6\u00dfe \u597d\u8bc4",
    " \uff80\uff9e\uff92 \uff27\uff2f\uff2f\uff24 \u22125 \U0001f3f4\U000e0067\U000e007f",
)
"""Sample texts for testing text columns. A model stores only hashes of words, so it cannot supply any."""


def made_up_rows(model: Model) -> pd.DataFrame:
    """Return synthetic test rows that include missing values, unknown levels and values beyond the bounds."""
    values = model.made_up(_MADE_UP_ROWS)
    rng = np.random.default_rng(0)
    levels = np.array([column.levels for column in model.schema.columns])
    values = np.where((rng.random(values.shape) < _ODD_SHARE) & (levels > 0), levels - 1, values)
    if bounds := model.bounds:
        for limit, other in ((bounds.low, bounds.above), (bounds.high, bounds.below)):
            is_wild = (rng.random(values.shape) < _WILD_SHARE) & np.isfinite(limit)
            values = np.where(is_wild, 2 * limit - other, values)
    values = np.where(rng.random(values.shape) < _ODD_SHARE, np.nan, values)
    if model.schema.exposure:  # `predict` refuses an exposure that is missing.
        values[:, model.schema.exposure_place] = np.nan_to_num(values[:, model.schema.exposure_place])
    places = model.schema.places
    return pd.DataFrame(
        {field.name: _cells(field, values[:, places[field.name].start]) for field in model.schema.fields}
    )


def _cells(field: Field, values: np.ndarray) -> np.ndarray | pd.Index:
    """Return a column as a user would give it, made from the values of the field's first encoded column."""
    if field.kind == "category":
        return stored_spellings(field, values)
    if field.kind == "text":
        return np.resize(np.array([*TEXTS, *field.levels], dtype=object), len(values))
    if field.kind == "date":
        return dates_at(values if field.parts[0] == "time" else np.arange(len(values)))
    return pd.to_timedelta(values, unit="s") if field.kind == "duration" else values


def dates_at(days: np.ndarray) -> pd.Index:
    return pd.to_datetime(np.clip(days, -MOST_DAYS, MOST_DAYS) * 86_400 // 1, unit="s")
