"""About how many bytes a fitted model takes as SQL, worked out from its program without writing the query.

The figures are for the dialect that needs the most, and are checked against real queries by the tests.
"""

import math
from collections.abc import Callable

import numpy as np

from game.fitted.base import Fitted
from game.fitted.lowering import Program
from game.program.graph import CELLWISE, Graph, Node, UnsupportedError, in_order
from game.program.tracing import Traced

BYTES_OF_A_SPLIT = 46
"""A split of a boosted tree, with one leaf."""
_MOST_SHARED_COLUMNS = 1200
"""The most values that several sums may all read, since a step of a query has a limit on its columns."""
_CODES_IN_A_MASK = 62


def _tree_sums(node: Node) -> float:
    [trees] = node.details
    splits = len(trees.links) + len(trees.roots)
    if trees.leaves.dtype == np.float32:  # A forest's leaves need all their digits, and a tree for each class.
        return 75 * splits * trees.leaves.shape[1]
    size = BYTES_OF_A_SPLIT * splits
    if trees.sets:
        masks = np.array([len(np.unique(np.flatnonzero(each) // _CODES_IN_A_MASK)) for each in trees.sets])
        size += 26 * np.maximum(masks[trees.set_numbers[trees.set_numbers >= 0]] - 1, 0).sum()
    return size


def _are_whole(values: np.ndarray) -> bool:
    finite = values[np.isfinite(values)]
    return bool((finite == np.floor(finite)).all() and np.abs(finite).max(initial=0) < 2**53)


def _digits(values: np.ndarray) -> int:
    """Return the bytes of each number in a list of these."""
    return 1 + len(str(int(np.abs(values[np.isfinite(values)]).max(initial=0)))) if _are_whole(values) else 24


def repeats_much(distinct: np.ndarray, entries: int) -> bool:
    """Return whether a table is shorter as a list of its distinct values, with an index for each entry."""
    return _digits(distinct) * (entries - len(distinct)) > entries * (1 + len(str(len(distinct)))) + 100


def _keys(keys: np.ndarray) -> float:
    return 600 + len(keys) * (_digits(keys) + (4 if _are_whole(keys) else 14))


def _entries(column: np.ndarray) -> float:
    distinct = np.unique(column)
    if repeats_much(distinct, len(column)):
        return len(column) * (1 + len(str(len(distinct)))) + len(distinct) * _digits(distinct)
    return len(column) * _digits(distinct)


def _matmul(node: Node) -> float:
    [matrix] = node.details
    if len(matrix) > _MOST_SHARED_COLUMNS and node.width > 1:
        return math.inf
    return (20.5 if matrix.dtype == np.float32 else 27) * int(np.count_nonzero(matrix))


_BYTES: dict[str, Callable[[Node], float]] = {
    **dict.fromkeys(("input", "constant", "pick", "join", "named"), lambda node: 0),
    **dict.fromkeys((*CELLWISE, "fill"), lambda node: 45 * node.width),
    "single": lambda node: 110 * node.width,
    "matmul": _matmul,
    "find": lambda node: sum(map(_keys, node.details[0])),
    "take": lambda node: sum(map(_entries, node.details[0].T)),
    "interpolate": lambda node: 105 * sum(knots.shape[1] for knots in node.details[0]),
    "tree_sums": _tree_sums,
}
"""The bytes of each operation that SQL has, by its name."""


def bytes_of(*outputs: Node) -> float:
    """Return the estimated bytes of SQL for a graph, or infinity if it has an operation that SQL lacks."""
    nodes = in_order(*outputs)
    if any(node.operation not in _BYTES for node in nodes):
        return math.inf
    return float(sum(_BYTES[node.operation](node) for node in nodes))


def sql_bytes(model: Fitted, columns: int) -> float:
    """Return the estimated bytes of SQL for a model of so many columns, or infinity if it has no SQL."""
    try:
        return bytes_of(Program(model).predict(Traced.input(Graph(), "rows", columns)).node)
    except UnsupportedError:
        return math.inf
