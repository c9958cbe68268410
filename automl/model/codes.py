"""Tells codes, such as a zone from 1 to 7, from quantities. A report draws no code on a number line."""

import numpy as np

from automl.validation.identifiers import words_of

_MOST_CODES = 16
"""Whole numbers with no more values than this are shown one by one, whatever their column is called."""
_CODE_WORDS = {
    *("branch", "brand", "category", "city", "class", "cluster", "code", "country", "county"),
    *("department", "dept", "district", "fips", "group", "id", "key", "kind", "make", "postcode", "product"),
    *("region", "sector", "segment", "shop", "site", "sku", "state", "station", "store", "territory", "type"),
    *("zip", "zipcode", "zone"),
}


def is_code(name: str, values: np.ndarray) -> bool:
    """Return whether a column of numbers holds codes: whole numbers that are few, or that its name calls so."""
    present = values[np.isfinite(values)]
    if (present % 1).any():
        return False
    return len(np.unique(present)) <= _MOST_CODES or words_of(name)[-1] in _CODE_WORDS
