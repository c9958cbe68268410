"""Matches column names: exactly, or else ignoring letter case and spacing."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from game.errors import InputError, advice

MOST_COLUMNS = 100_000


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def found_as(wanted: Collection[str], names: Iterable[str]) -> dict[str, str]:
    """Map each wanted name to the matching one in `names`, ignoring case and spacing if none is exact.

    Wanted names without a unique match are left out.
    """
    names = list(names)
    found = {name: name for name in names if name in wanted}
    if len(found) < len(wanted):
        unmatched = _unique_by_folded(name for name in names if name not in found)
        lacking = _unique_by_folded(name for name in wanted if name not in found)
        found |= {name: unmatched[key] for key, name in lacking.items() if key in unmatched}
    return found


def _unique_by_folded(names: Iterable[str]) -> dict[str, str]:
    pairs = [(folded(name), name) for name in names]
    counts = Counter(key for key, _ in pairs)
    return {key: name for key, name in pairs if counts[key] == 1}


def own_name(name: str, names: Iterable[str], source: str) -> str:
    """Return the column name in `names` that matches `name`, or raise an error if none does."""
    found = found_as([name], names)
    if not found:
        raise InputError(f"{source} has no column {name!r}; {advice(name, names)}")
    return found[name]


def named_column(frame: pd.DataFrame, name: str, source: str) -> pd.Series:
    return frame[own_name(name, frame.columns, source)]


def check_width(columns: int, source: object) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"{source} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}; keep fewer.")


def check_names(names: list[str], source: object) -> None:
    check_width(len(names), source)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Several columns of {source} are called {repeated[0]!r}; give each its own name.")


def name_or_position(given: str, names: Sequence[str]) -> str:
    """Return the name of the input column that the user has named, or given by its position."""
    if given not in names and given.isdecimal() and int(given) < len(names):
        return names[int(given)]
    return own_name(given, list(names), "The table of inputs")


def time_name(given: str | int | None, names: Sequence[str]) -> str | None:
    """Return the time column's name, or None without one. An integer that names no column is a position."""
    if given is None:
        return None
    found = found_as([str(given)], names)
    if not found and isinstance(given, int) and -len(names) <= given < len(names):
        return names[given]
    return found.get(str(given))
