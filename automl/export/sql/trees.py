"""Writes decision trees (the graph operation `tree_sums`) as sums of CASE expressions."""

from collections.abc import Sequence

import numpy as np

from automl.export.sql.arithmetic import applied
from automl.export.sql.terms import Range, Term, Writer, separated
from game.program.trees import Trees

_LEAF_SCALE = 1e8
"""A booster's leaves have eight decimals, so times this they are integers, which are short and quick."""
_CODES_IN_A_WORD = 62
"""The category codes that one 64-bit integer has a bit for."""


def tree_sums(writer: Writer, inputs: Sequence[Term], trees: Trees) -> list[Term]:
    """Return a term for each of the sums that the trees add their leaves to."""
    splits = _Splits(writer, inputs, trees)
    sums = []
    for output in range(trees.outputs):
        is_shared = trees.leaves.shape[1] > 1
        roots = trees.roots if is_shared else trees.roots[trees.first_outputs == output]
        leaves = trees.leaves[:, output if is_shared else 0].astype(float)
        sums.append(_sum_of_trees(writer, splits, roots.tolist(), leaves))
    return sums


def _sum_of_trees(writer: Writer, splits: "_Splits", roots: list[int], leaves: np.ndarray) -> Term:
    if not roots:
        return writer.number(0)
    scaled = np.round(leaves * _LEAF_SCALE)
    is_whole = (scaled / _LEAF_SCALE == leaves) & (np.abs(scaled) < 2**53)
    if is_whole.mean() > 0.5:
        scale = _LEAF_SCALE
        literals = [
            str(int(whole)) if is_exact else writer.dialect.double(leaf * scale)
            for leaf, whole, is_exact in zip(leaves.tolist(), scaled.tolist(), is_whole.tolist(), strict=True)
        ]
    else:
        scale = 1.0
        literals = list(map(writer.dialect.double, leaves.tolist()))
    # Integers of 32 bits would overflow in a sum, so each tree's leaf is made a double.
    trees = [["CAST(", *splits.case(root, literals), " AS float8)"] for root in roots]
    largest = float(np.abs(leaves).max()) * scale * len(roots) * 1.001
    result = Range(0 if leaves.min() >= 0 else -largest, largest, False, 1e-30)
    total = writer.total(trees, 2 + splits.nesting, result)
    return applied(writer, "divide", total, writer.number(scale))


class _Splits:
    """Writes the CASE expression of a tree.

    The smaller side of a split is nested, and the larger side goes on as a further WHEN of the same CASE. So
    the nesting grows only with the logarithm of a tree's size, however deep the tree is.
    """

    def __init__(self, writer: Writer, inputs: Sequence[Term], trees: Trees) -> None:
        self._writer = writer
        self._links = trees.links.tolist()
        self._inputs = [inputs[column] for column in trees.columns.tolist()]
        self._thresholds = trees.thresholds.astype(float).tolist()
        numbers = [-1] * len(self._links) if trees.set_numbers is None else trees.set_numbers.tolist()
        masks = [_masks(members) for members in trees.sets]
        self._masks = [masks[number] if number >= 0 else None for number in numbers]
        self._bits: dict[tuple[Term, int], Term] = {}
        self._sizes = [0] * len(self._links)
        for split in reversed(range(len(self._links))):  # A split's children come after it.
            self._sizes[split] = sum(map(self._size, self._links[split]))
        self.nesting = max(self._sizes, default=1).bit_length()

    def _size(self, node: int) -> int:
        return self._sizes[node] if node >= 0 else 1

    def case(self, node: int, leaves: list[str]) -> list[str | Term]:
        if node < 0:
            return [leaves[~node]]
        parts: list[str | Term] = ["CASE"]
        while node >= 0:
            left, right = self._links[node]
            nests_left = self._size(left) <= self._size(right)
            nested, following = (left, right) if nests_left else (right, left)
            parts += [" WHEN ", *self._test(node, nests_left), " THEN ", *self.case(nested, leaves)]
            node = following
        return [*parts, f" ELSE {leaves[~node]} END"]

    def _test(self, split: int, goes_left: bool) -> list[str | Term]:
        """Return the condition under which a row goes to one side of a split."""
        x, masks = self._inputs[split], self._masks[split]
        if masks is None:
            return [x, ("<=" if goes_left else ">") + self._writer.dialect.threshold(self._thresholds[split])]
        if not masks:
            return ["1=0" if goes_left else "1=1"]
        outcome = ">0" if goes_left else "=0"
        tests = [(self._bit(x, word), f"&{mask}{outcome}") for word, mask in masks.items()]
        return separated(tests, " OR " if goes_left else " AND ")

    def _bit(self, code: Term, word: int) -> Term:
        """Return an integer that has only the code's bit set, or zero if the code belongs to another word."""
        if (code, word) not in self._bits:
            writer, first = self._writer, word * _CODES_IN_A_WORD
            clipped = applied(writer, "maximum", code, writer.number(0))
            place = applied(writer, "floor", applied(writer, "subtract", clipped, writer.number(first)))
            template = f"CASE WHEN {{0}}>=0 AND {{0}}<{_CODES_IN_A_WORD} THEN {writer.dialect.bit} ELSE 0 END"
            self._bits[code, word] = writer.term(template, place)
        return self._bits[code, word]


def _masks(members: np.ndarray) -> dict[int, int]:
    """Return a set of category codes as bit masks, by the number of their word. Empty words are left out."""
    masks: dict[int, int] = {}
    for code in np.flatnonzero(members).tolist():
        word, place = divmod(code, _CODES_IN_A_WORD)
        masks[word] = masks.get(word, 0) | 1 << place
    return masks
