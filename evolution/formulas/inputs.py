"""The table's columns as the leaves of formulas, with the ranges over which a formula has to be defined."""

import math

import numpy as np

from evolution.formulas.nodes import FILL, Node, column, number, weight
from game.anonymity import LEAST_ROWS
from game.dataset import Dataset
from game.formulas.writing import column_size

Range = tuple[float, float]
_MARGIN = 0.05
"""New rows reach a little beyond the training rows, so a range is widened by this share on each side."""
_MOST_LEVELS = 40
_SURVEYED_ROWS = 20_000
_ROWS_PER_SUPPORT = 200


def least_support(rows: int) -> int:
    """Return the fewest of so many rows that a part of a formula may rest on."""
    return max(LEAST_ROWS, rows // _ROWS_PER_SUPPORT)


class Inputs:
    """What a formula may read of a table. It does not depend on the target.

    Attributes
    ----------
    numbers : list of Node
        Each numeric column, inside `fill` if it has missing values.
    tests : list of Node
        The tests for a category's common levels, and for missing values.
    ranges : dict
        The widened range of each column, by its position.
    fillings : dict
        The range of the number that may stand for a missing value, for each column that has any.
    directions : dict
        The monotone constraint of each column that has one, by its name.
    only_tests : bool
        Whether columns may be read only in tests, as in a scorecard.
    """

    def __init__(self, data: Dataset, only_tests: bool = False) -> None:
        self.only_tests = only_tests
        self.names = [each.name for each in data.columns]
        self.directions = {each.name: each.direction for each in data.columns if each.direction}
        self.numbers: list[Node] = []
        self.tests: list[Node] = []
        self.ranges: dict[int, Range] = {}
        self.fillings: dict[int, Range] = {}
        self._two_valued: set[int] = set()
        surveyed = data.values[:: 1 + len(data) // _SURVEYED_ROWS]
        least = least_support(len(surveyed))
        lows, highs = np.fmin.reduce(data.values, axis=0), np.fmax.reduce(data.values, axis=0)
        has_missing = np.isnan(data.values.min(axis=0))
        for place, described in enumerate(data.columns):
            cells = surveyed[:, place]
            known = cells[~np.isnan(cells)].astype(float)
            size = column_size(described)
            if size is None or len(known) < least:
                continue
            leaf = column(place, size)
            low, high, missing = float(lows[place]), float(highs[place]), len(cells) - len(known)
            if missing >= least and size == 1:
                self.tests.append(Node("gaps", [leaf]))
            if described.levels:
                self.tests += _level_tests(
                    leaf, known[(known >= 0) & (known < len(described.labels))], len(cells), least
                )
                if not has_missing[place] and len(np.unique(known)) == 2:
                    self._two_valued.add(place)
            elif 0 < high - low < math.inf:
                self.ranges[place] = _widened(low, high)
                if has_missing[place]:
                    tenth = (high - low) / 10
                    ends = shortest_between(low, low + tenth), shortest_between(high - tenth, high)
                    self.fillings[place] = min(ends[0], _typical(known)), max(ends[1], _typical(known))
                    # A filler that was fitted to a few rows would only learn their targets.
                    filler = weight(np.median(known)) if missing >= 3 * least else number(_typical(known))
                    leaf = Node(FILL, [leaf, filler])
                self.numbers.append(leaf)

    @property
    def leaves(self) -> list[Node]:
        return self.numbers + self.tests

    def opposites(self, tests: list[Node]) -> list[Node]:
        """Return the `!=` of each `==` test. A column of two values needs none: `== 'yes'` is plainer."""
        return [
            Node("unequal", each.children)
            for each in tests
            if each.op == "equal" and not each.places <= self._two_valued
        ]


def _level_tests(leaf: Node, codes: np.ndarray, rows: int, least: int) -> list[Node]:
    counts = np.bincount(codes.astype(int))
    commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    common = [code for code in commonest if least <= counts[code] <= rows - least]
    return [Node("equal", [leaf, number(code)]) for code in common]


def _widened(low: float, high: float) -> Range:
    """Return a wider range, in which a column that never changes its sign still does not."""
    # A column such as a year, whose range is narrow for its magnitude, will soon be far outside that range.
    margin = max(_MARGIN * (high - low), min(0.01 * abs(high), 10 * (high - low)))
    return (
        max(low - margin, low / 2) if low >= 0 else low - margin,
        min(high + margin, high / 2) if high <= 0 else high + margin,
    )


def _typical(values: np.ndarray) -> float:
    """Return a short number near the median."""
    return shortest_between(*np.quantile(values, [0.4, 0.6]).tolist())


def shortest_between(low: float, high: float) -> float:
    """Return a number with the fewest digits that is at least `low`, and below `high` if that is greater."""
    if low <= 0 < high:
        return 0.0
    middle = (low + high) / 2
    for digits in range(12):
        for each in (middle, low):
            short = float(f"{each:.{digits}e}")
            if low <= short < high or (low == high and math.isclose(short, low, rel_tol=1e-6)):
                return short
    return middle
