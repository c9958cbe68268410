"""Validation of the settings `monotone`, `costs` and `quantiles`, and their conversion to JSON types.

This module imports nothing slow, so that the command line can use it at start-up.
"""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

MOST_QUANTILES = 99


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def plain_monotone(given: Any) -> dict[str, int] | None:
    """Return the monotonic constraints as a dict from column name to 1, 0 or -1, or None if invalid."""
    if not (
        isinstance(given, Mapping) and all(_is_number(each) and each in (1, 0, -1) for each in given.values())
    ):
        return None
    return {str(name): int(direction) for name, direction in given.items()}


def plain_costs(given: Any) -> list[list[Any]] | None:
    """Return the misclassification costs as [true label, predicted label, cost] lists, or None if invalid.

    `given` is a dict from (true, predicted) pairs to costs, or already a list of triples.
    """
    if isinstance(given, Mapping):
        given = [(*pair, cost) if isinstance(pair, tuple) else () for pair, cost in given.items()]
    if not (
        isinstance(given, list) and all(isinstance(each, tuple | list) and len(each) == 3 for each in given)
    ):
        return None
    if not all(_is_number(cost) for _, _, cost in given):
        return None
    return [[str(true), str(predicted), float(cost)] for true, predicted, cost in given]


def plain_quantiles(given: Any) -> list[float] | None:
    """Return the quantile levels as a list of floats in the order given, or None if they are invalid.

    Valid quantile levels are distinct, lie strictly between 0 and 1, and number at most `MOST_QUANTILES`.
    """
    levels = list(given) if isinstance(given, Iterable) else [given]
    if not all(_is_number(each) and 0 < each < 1 for each in levels):
        return None
    return list(map(float, levels)) if len(set(levels)) == len(levels) <= MOST_QUANTILES else None
