"""Censored measurements, such as <5 and >100, which give a limit in place of a value."""

import re
from decimal import Decimal
from typing import NamedTuple

_BELOW = r"<=?|=<|[≤≦⩽]|(?:less than|under|below|up to|at most) "
_ABOVE = r">=?|=>|[≥≧⩾]|(?:more than|greater than|over|above|at least) "
_LIMIT = re.compile(rf"(?:(?P<below>{_BELOW})|{_ABOVE}) *(?P<value>.+)", re.IGNORECASE)
_OPEN_ENDED = re.compile(r"(?P<number>[^+]*[0-9][a-z%]{0,2})\+(?P<unit> [^+]+)?", re.IGNORECASE)


class Limit(NamedTuple):
    """A cell such as `<5`, split into the direction of its censoring and the value at the limit."""

    side: int
    """-1 if the true value lies below the written one, 1 if it lies above, and 0 if the cell is no limit."""
    value: str
    """The cell's text without the marker of censoring, so `5` for `<5`."""


def limit_in(key: str) -> Limit:
    """Split a censored value such as `<5`, `≥ 100 mg`, `under 18` or `90+` into its direction and its value."""
    if found := _LIMIT.fullmatch(key):
        return Limit(-1 if found["below"] else 1, found["value"])
    found = _OPEN_ENDED.fullmatch(key) if "+" in key else None
    if found:
        return Limit(1, found["number"] + (found["unit"] or ""))
    return Limit(0, key)


def just_beyond(limit: Decimal, side: int) -> Decimal:
    """Return the number that stands for a censored value: <5 is 4.5, and <0.05 is 0.045.

    It lies half a unit of the limit's last digit beyond the limit. Half the limit, which laboratories use,
    would make an outlier of <1990 and fails for a limit of zero or less.
    """
    last_digit = min(0, int(limit.normalize().as_tuple().exponent))
    return limit + side * Decimal("0.5").scaleb(last_digit)
