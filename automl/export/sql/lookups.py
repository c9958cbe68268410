"""Tables of the model as SQL expressions. They need no join, so the query keeps its rows and their order."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from automl.export.sql.arithmetic import applied
from automl.export.sql.terms import Range, Term, Writer
from game.fitted.sql_size import repeats_much

_KEYS_IN_A_SCAN = 48
"""The most keys that a value is compared with one after another. More are first halved by a binary search."""


def binary_search(
    x: Term, starts: Sequence[str], branch: Callable[[int], list[str | Term]], first: int, end: int
) -> list[str | Term]:
    """Return a CASE expression that takes the branch of the last start that is not above `x`.

    `starts` has a literal for each branch, in ascending order. Only the branches `first` to `end - 1` are
    searched, and the first of them also takes all that is below its start.
    """
    if end - first == 1:
        return branch(first)
    parts: list[str | Term] = ["CASE"]
    while end - first > 1:
        middle = (first + end) // 2
        parts += [" WHEN ", x, f"<{starts[middle]} THEN ", *binary_search(x, starts, branch, first, middle)]
        first = middle
    return [*parts, " ELSE ", *branch(first), " END"]


def place_of(writer: Writer, x: Term, keys: Sequence[Any]) -> Term:
    """Return the place of `x` among the sorted numbers or texts `keys`, or `len(keys)` if it is none."""
    dialect = writer.dialect
    firsts = range(0, len(keys), _KEYS_IN_A_SCAN)

    def scan(block: int) -> list[str | Term]:
        first, *others = dialect.place_among(keys[firsts[block] : firsts[block] + _KEYS_IN_A_SCAN])
        return [first, *(part for piece in others for part in (x, piece)), f"{firsts[block] - 1:+}"]

    search = binary_search(x, [dialect.literal(keys[first]) for first in firsts], scan, 0, len(firsts))
    parts = ["CAST(COALESCE(", *search, f",{len(keys)}) AS DOUBLE PRECISION)"]
    return writer.joined(parts, 6 + len(firsts).bit_length(), Range(0, len(keys), False, 1))


def entry_at(writer: Writer, place: Term, table: np.ndarray) -> Term:
    """Return the entry of a vector at `place`, which is first clipped to the vector's ends."""
    place = applied(writer, "fill", place, writer.number(0))
    place = applied(writer, "maximum", place, writer.number(0))
    place = applied(writer, "minimum", place, writer.number(len(table) - 1))
    # The tables of several columns come as one, of which this place reaches only a part.
    first, last = int(place.range.low), int(place.range.high)
    entries = table[first : last + 1].astype(float).tolist()
    if len(entries) == 1:
        return writer.number(entries[0])
    place = applied(writer, "subtract", place, writer.number(first))
    distinct, numbers = np.unique(entries, return_inverse=True)
    if repeats_much(distinct, len(entries)):
        # Each entry becomes a short index into a list of the distinct ones.
        place = writer.term(writer.dialect.element(numbers.astype(float).tolist()), place)
        entries = distinct.tolist()
    return writer.term(writer.dialect.element(entries), place, range=Range.of(entries))


def looked_up(writer: Writer, x: Term, values: Mapping[Any, float]) -> Term:
    """Return the value that `values` has for the number or text `x`, or NULL if it has none."""
    dialect = writer.dialect
    if len(values) <= _KEYS_IN_A_SCAN // 4:
        cases = (f" WHEN {dialect.literal(key)} THEN {dialect.double(float(values[key]))}" for key in values)
        return writer.joined(["CASE ", x, *cases, " END"], 1)
    keys = sorted(values)  # The order of code points is that of their bytes in UTF-8.
    return entry_at(writer, place_of(writer, x, keys), np.array([*(values[key] for key in keys), math.nan]))


def is_among(writer: Writer, text: Term, words: Sequence[str]) -> Term:
    """Return the condition that a text is one of a few words. DuckDB would turn a long IN into a join."""
    listed = writer.dialect.string(f"|{'|'.join(sorted(words))}|")
    return writer.term(f"({writer.dialect.position}>0)", listed, writer.term("('|'||{0}||'|')", text))


def interpolated(writer: Writer, x: Term, knots: np.ndarray) -> Term:
    """Return the piecewise-linear function through the knots at `x`, as `np.interp` computes it."""
    dialect = writer.dialect
    places, heights = knots.astype(float).tolist()
    parts: list[str | Term] = [
        "CASE WHEN ",
        x,
        f"<={dialect.double(places[0])} THEN {dialect.double(heights[0])}",
    ]
    for start, end, low, high in zip(places, places[1:], heights, heights[1:], strict=False):
        if end > start:
            slope = dialect.weight((high - low) / (end - start), is_single=False)
            parts += [" WHEN ", x, f"<{dialect.threshold(end)} THEN (", x]
            parts.append(f" - {dialect.threshold(start)})*{slope}+{dialect.threshold(low)}")
    parts += [" WHEN ", x, f" IS NOT NULL THEN {dialect.double(heights[-1])} END"]
    return writer.joined(
        parts, 2, Range(min(heights), max(heights), x.range.may_be_null, x.range.tiniest / 1e9)
    )
