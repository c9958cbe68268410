"""Interval arithmetic, which proves that a formula has no pole in the range of the data.

The proof is cautious: a sound formula may be refused, but an unsound one is never passed.
"""

import math
from collections.abc import Mapping

import numpy as np

from evolution.formulas.inputs import Inputs, Range
from evolution.formulas.nodes import COLUMN, EXTREMES, FILL, NUMBER, POWER, PRODUCT, SUM, TESTS, Node

LONGEST_WAVE = 20 * math.pi
"""A sine with more than ten periods in the data's range is more likely to fit noise than a law."""
_EXPONENTS = (0.05, 8.0)
"""A smaller exponent imitates a logarithm with weights that cancel, and a larger one rests on a few rows."""


def bounds(node: Node, ranges: Mapping[int, Range]) -> Range | None:
    """Return bounds on a tree's value while each column is in its range, or None if it may be undefined."""
    if node.is_constant:
        return node.value, node.value
    if node.op == COLUMN:
        return ranges[int(node.value)]
    if node.op in TESTS:
        is_defined = all(bounds(each, ranges) for each in node.children if each.children)
        return (0.0, 1.0) if is_defined else None
    parts = []
    for child in node.children:
        part = bounds(child, ranges)
        if part is None:
            return None
        parts.append(part)
    lows, highs = zip(*parts, strict=True)
    if node.op == SUM:
        return sum(lows), sum(highs)
    if node.op == PRODUCT:
        return _product_bounds(parts)
    if node.op == FILL:
        return min(lows), max(highs)
    if node.op in EXTREMES:
        return (min(lows), min(highs)) if node.op == "min" else (max(lows), max(highs))
    if node.op == POWER:
        return _power_bounds(parts[0], node.children[1])
    return _function_bounds(node.op, *parts[0])


def _product_bounds(parts: list[Range]) -> Range:
    low, high = parts[0]
    for part in parts[1:]:
        corners = [a * b if a and b else 0.0 for a in (low, high) for b in part]
        low, high = min(corners), max(corners)
    return low, high


def _power_bounds(base: Range, exponent: Node) -> Range | None:
    (low, high), value = base, exponent.value
    is_whole = exponent.op == NUMBER and value.is_integer()
    has_zero = low <= 0 <= high
    if (
        (low < 0 and not is_whole)
        or (value < 0 and has_zero)
        or not _EXPONENTS[0] <= abs(value) <= _EXPONENTS[1]
    ):
        return None
    ends = [*np.power(base, value).tolist(), *([0.0] if has_zero else [])]
    return min(ends), max(ends)


def _function_bounds(op: str, low: float, high: float) -> Range | None:
    if op == "abs":
        return max(low, -high, 0.0), max(-low, high)
    if op == "log":
        return (math.log(low), math.log(high)) if low > 0 else None
    if op == "exp":
        return float(np.exp(low)), float(np.exp(high))
    if op == "tanh":
        return math.tanh(low), math.tanh(high)
    if not high - low <= LONGEST_WAVE:
        return None
    # In half turns from a peak, the wave is 1 at each even number and -1 at each odd one.
    first, last = (each / math.pi - (0.5 if op == "sin" else 0) for each in (low, high))
    turns = [first, last, *range(math.ceil(first), math.floor(last) + 1)[:2]]
    heights = [math.cos(math.pi * each) for each in turns]
    return min(heights), max(heights)


def is_defined(formula: Node, inputs: Inputs) -> bool:
    """Return whether all raw scores are finite for every combination of values in the columns' ranges."""
    found = [bounds(each, inputs.ranges) for each in formula.children]
    return all(each is not None and math.isfinite(each[1] - each[0]) for each in found)
