"""The candidate terms that an edit can put into a formula, with their values as one matrix."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from evolution.formulas.algebra import applied, power, product, total
from evolution.formulas.intervals import bounds
from evolution.formulas.nodes import COLUMN, EXTREMES, FILL, SUM, TESTS, Node, number
from evolution.formulas.sample import Sample
from evolution.formulas.shapes import Shape, curves, hinges, plain_shapes, thresholds

_MOST_LEAVES = 160
"""A leaf is a numeric column or a test. The constants here say how many of each kind a library draws."""
_SURVEYED_LEAVES = 800
_SCREENED_LEAVES, _MOST_SCREENED_CELLS = 40, 4_000_000
"""A table with more leaves than are surveyed gets so many more by a screen of all its numbers, on some rows."""
_SHAPED_COLUMNS = 10
_COMBINATIONS = 70
_THRESHOLDS = 240
_BORROWED = 24
_LARGEST_BORROWED = 14
_LEAST_EFFECTIVE_ROWS = 2.5
"""A candidate is dropped if its variance comes from fewer rows than this, as its kurtosis tells."""


class Entry(NamedTuple):
    """A candidate term. Few are ever used, so its tree is built only on demand."""

    values: np.ndarray
    size: int
    price: float
    build: Callable[[], Node]


def entry_of(node: Node, sample: Sample) -> Entry:
    # An inverse mostly ends up as a divisor, which needs no `1 /`.
    is_inverse = not node.is_weighted and all(each.base_and_exponent[1] < 0 for each in node.factors)
    return Entry(
        sample.values(node), node.size - 2 * is_inverse, sample.price(node.columns, node.bends), lambda: node
    )


def shaped(node: Node, values: np.ndarray, shapes: Sequence[Shape], sample: Sample) -> list[Entry]:
    return [
        Entry(
            shape.values(values),
            node.size + shape.added_size(node),
            sample.price(node.columns, node.bends + shape.bends),
            partial(shape.of, node),
        )
        for shape in shapes
    ]


class Library:
    """Candidate terms by rising size. Each is `spread * (standardised + offset)`, in single precision."""

    def __init__(self, entries: Sequence[Entry], rows: int) -> None:
        entries = sorted(entries, key=lambda entry: entry.size)
        matrix = np.empty((len(entries), rows), np.float32)
        means, spreads = np.empty((2, len(entries)))
        for place, entry in enumerate(entries):
            means[place] = entry.values.sum() / rows
            centred = entry.values - means[place]
            spreads[place] = np.sqrt(centred @ centred / rows)
            np.multiply(centred, 1 / spreads[place], out=matrix[place], casting="same_kind")
        squares = np.square(matrix)
        effective_rows = rows**2 / np.einsum("ij,ij->i", squares, squares)
        is_plain = np.array([entry.size == 1 for entry in entries], dtype=bool)
        is_usable = (spreads > 1e-9 * np.abs(means)) & (
            effective_rows > np.where(is_plain, 0, _LEAST_EFFECTIVE_ROWS)
        )
        kept = np.flatnonzero(is_usable)
        self.builders = [entries[place].build for place in kept]
        self.sizes = np.array([entries[place].size for place in kept], dtype=int)
        self.prices = np.array([entries[place].price for place in kept])
        self.standardised, self.squares = (
            (matrix, squares) if is_usable.all() else (matrix[kept], squares[kept])
        )
        self.spreads, self.offsets = spreads[kept], means[kept] / spreads[kept]


class Grammar:
    """Draws each generation's library: columns, their functions and combinations, and borrowed parts."""

    def __init__(self, sample: Sample, rng: np.random.Generator) -> None:
        self._sample, self._rng = sample, rng
        self._ranges = sample.inputs.ranges

    def library(self, parents: Sequence[Node], residuals: np.ndarray) -> Library:
        """Return a library that favours the columns of `parents`, and holds some of their subtrees."""
        sample, rng = self._sample, self._rng
        used = {place for parent in parents for place in parent.places}
        leaves = self._leaves(used, residuals)
        if sample.inputs.only_tests:
            return self._tests_of(leaves)
        entries = [entry_of(each, sample) for each in leaves]
        favour = np.array([4.0 if each.places <= used else 1.0 for each in leaves])
        is_number = np.array([each.op in (COLUMN, FILL) for each in leaves], dtype=bool)
        order = np.argsort(rng.exponential(size=len(leaves)) / favour)
        numbers = [leaves[place] for place in order if is_number[place]][:_SHAPED_COLUMNS]
        tests = [leaves[place] for place in order if not is_number[place]][:_SHAPED_COLUMNS]
        for leaf in numbers:
            entries += self._functions_of(leaf, max(2, 24 // len(numbers)))
        drawn = sample.inputs.opposites(tests)
        if len(numbers) + len(tests) > 1:
            drawn += [self._combination(numbers, tests) for _ in range(_COMBINATIONS)]
        drawn += self._borrowed(parents)
        for node in {each.key: each for each in drawn if each.columns}.values():
            reach = bounds(node, self._ranges)
            if reach:
                entries.append(entry_of(node, sample))
                values, shapes = entries[-1].values, plain_shapes(reach)
                count = 3 if node.size <= 3 else 1
                picked = [shapes[each] for each in rng.permutation(len(shapes))[:count]]
                if node.size <= 5 and rng.random() < 0.1:
                    picked += curves(values, reach, 8, rng)
                entries += shaped(node, values, picked, sample)
        return Library(entries, len(sample))

    def plain_library(self) -> Library:
        """Return the terms of a linear formula: the columns as they are, or for a scorecard their tests."""
        sample = self._sample
        leaves = self._leaves(set(), sample.working(sample.scores(sample.constant))[1])
        if sample.inputs.only_tests:
            return self._tests_of(leaves)
        return Library([entry_of(each, sample) for each in leaves], len(sample))

    def _tests_of(self, leaves: list[Node]) -> Library:
        """Return the leaves that are tests, with their opposites, and random thresholds of all the others."""
        sample = self._sample
        tests = [each for each in leaves if each.op in TESTS]
        tests += sample.inputs.opposites(tests)
        entries = [entry_of(each, sample) for each in tests]
        columns = [each.children[0] if each.op == FILL else each for each in leaves if each.op not in TESTS]
        for column in columns:
            values, count = sample.values(column), max(3, _THRESHOLDS // len(columns))
            entries += shaped(
                column, values, thresholds(values, count, sample.least_support, self._rng), sample
            )
        return Library(entries, len(sample))

    def _leaves(self, used: set[int], residuals: np.ndarray) -> list[Node]:
        """Return all leaves, or in a wide table those in use and those most correlated with the residuals."""
        sample = self._sample
        leaves = sample.inputs.leaves
        if len(leaves) <= _MOST_LEAVES:
            return leaves
        surveyed = [leaves[each] for each in self._rng.permutation(len(leaves))[:_SURVEYED_LEAVES]]
        centred = residuals - residuals.mean(axis=1, keepdims=True)
        if len(sample.inputs.numbers) > _SURVEYED_LEAVES:
            surveyed += self._screened(centred)
        strengths = [
            np.abs(centred @ values).max() / (values.std() + 1e-300) for values in map(sample.values, surveyed)
        ]
        strongest = [surveyed[each] for each in np.argsort(strengths)[::-1][: _MOST_LEAVES * 3 // 4]]
        in_use = [each for each in sample.inputs.numbers if each.places <= used]
        return list({each.key: each for each in [*in_use, *strongest, *surveyed[: _MOST_LEAVES // 4]]}.values())

    def _screened(self, residuals: np.ndarray) -> list[Node]:
        """Return the numbers that are most correlated with the residuals. A random survey would miss most."""
        rows, standardised = self._standardised_numbers
        strengths = np.abs(residuals[:, rows].astype(np.float32) @ standardised).max(axis=0)
        return [self._sample.inputs.numbers[each] for each in np.argsort(-strengths)[:_SCREENED_LEAVES]]

    @cached_property
    def _standardised_numbers(self) -> tuple[slice, np.ndarray]:
        """Some of the sample's rows, and a column of theirs for each number, with zeros where it is missing."""
        places = list(self._ranges)  # They are in the order of the numbers.
        rows = slice(None, None, math.ceil(len(self._sample) * len(places) / _MOST_SCREENED_CELLS))
        cells = self._sample.cells[rows][:, places].astype(float)
        is_missing = np.isnan(cells)
        cells[is_missing] = 0
        cells -= cells.sum(axis=0) / np.maximum((~is_missing).sum(axis=0), 1)
        cells[is_missing] = 0
        return rows, (cells / np.maximum(np.linalg.norm(cells, axis=0), 1e-300)).astype(np.float32)

    def _functions_of(self, leaf: Node, count: int) -> list[Entry]:
        sample, rng, least = self._sample, self._rng, self._sample.least_support
        values, reach = sample.values(leaf), bounds(leaf, self._ranges)
        bare = leaf.children[0] if leaf.op == FILL else leaf
        if reach is None or not ((values > values.min()) & (values < values.max())).any():
            # Any function of two values is a straight line, but a product may need the other one to be zero.
            return shaped(bare, sample.values(bare), thresholds(sample.values(bare), 1, least, rng), sample)
        shapes = plain_shapes(reach) + hinges(values, count, least, rng) + curves(values, reach, count, rng)
        tests = thresholds(sample.values(bare), count + 1, least, rng)
        return shaped(leaf, values, shapes, sample) + shaped(bare, sample.values(bare), tests, sample)

    def _combination(self, numbers: list[Node], tests: list[Node]) -> Node:
        """Return a random product, ratio, sum, difference or comparison of a few columns."""
        rng = self._rng
        kind = rng.random()
        if len(numbers) < 2 or kind < 0.02 * len(tests):
            both = numbers + tests
            return product([tests[rng.integers(len(tests))], both[rng.integers(len(both))]])
        first, second, *others = (numbers[each] for each in rng.permutation(len(numbers))[:4])
        kind = rng.random()
        if kind < 0.2:
            return total([first, product([number(-1 if kind < 0.14 else 1), second])])
        if kind < 0.26:
            return applied(EXTREMES[kind < 0.23], [first, second])
        if kind < 0.29 and first.op == second.op == COLUMN:
            return Node("greater", [first, second])
        factors = [first, second, *others[: (kind > 0.7) + (kind > 0.88)]]
        exponents = [(1, 1, 1, -1, -1, -1, 2, -2)[each] for each in rng.integers(8, size=len(factors))]
        if rng.random() < 0.15:
            exponents = [2 if each > 0 else -2 for each in exponents]
        return product(
            [power(each, number(exponent)) for each, exponent in zip(factors, exponents, strict=True)]
        )

    def _borrowed(self, parents: Sequence[Node]) -> list[Node]:
        """Return random subtrees of the parents. Putting one into another formula is subtree crossover."""
        parts = {
            node.key: node
            for parent in parents
            for score in parent.children
            for node in score.walk()
            if node.children and 2 < node.size <= _LARGEST_BORROWED
        }
        listed = list(parts.values())
        drawn = [listed[each] for each in self._rng.permutation(len(listed))[:_BORROWED]]
        return [each if each.op == SUM else product(each.factors) for each in drawn]
