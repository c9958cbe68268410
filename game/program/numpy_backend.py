"""Runs graph operations with NumPy.

It is used during training, and for graphs that call Python code which cannot be traced (opaque nodes).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from game.program.graph import CELLWISE, LEAST_SQUARED_DISTANCE, Graph, Node, entry_for, in_order
from game.program.native.backend import NativeProgram
from game.program.trees import Trees

_PATHS_AT_ONCE = 40_000
_PATHS_WORTH_COMPILING = 500_000
"""The number of tree traversals (rows times trees) in a process after which trees are run as machine code.

NumPy needs about as long for them as it takes to load LLVM and compile.
"""


def _fill(x: np.ndarray, value: Any) -> np.ndarray:
    return np.where(np.isnan(x), value, x)


def _find(x: np.ndarray, keys: tuple[np.ndarray, ...]) -> np.ndarray:
    places = np.empty(x.shape)
    for column, own in enumerate(keys):
        found = np.minimum(own.searchsorted(x[:, column]), len(own) - 1)
        places[:, column] = np.where(own[found] == x[:, column], found, len(own))
    return places


def _take(places: np.ndarray, table: np.ndarray) -> np.ndarray:
    rows = table.take(places.astype(np.intp), axis=0, mode="clip")
    return rows.reshape(len(places), places.shape[1] * table.shape[1])


def _interpolate(x: np.ndarray, knots: tuple[np.ndarray, ...]) -> np.ndarray:
    return np.column_stack([np.interp(x[:, column], *own) for column, own in enumerate(knots)])


def _nearest_sums(
    distances: np.ndarray, k: int, table: np.ndarray, by_distance: bool, slack: float
) -> np.ndarray:
    kth = np.partition(distances, k - 1, axis=1)[:, k - 1 : k]
    rows, points = np.divmod(np.flatnonzero(distances <= np.abs(kth) * (1 + slack) + slack), len(table))
    terms = table[points]
    if by_distance:
        terms = terms / np.sqrt(np.maximum(distances[rows, points], LEAST_SQUARED_DISTANCE))[:, None]
    return np.column_stack([np.bincount(rows, column, len(distances)) for column in terms.T])


def leaves_reached(x: np.ndarray, trees: Trees, roots: np.ndarray) -> np.ndarray:
    """Return the index of the leaf that each row of `x` reaches in each tree, with the shape (roots, rows)."""
    cells, links = np.ascontiguousarray(x).ravel(), trees.links.ravel()
    row_starts = np.tile(np.arange(len(x)) * x.shape[1], len(roots))
    reached = np.repeat(roots, len(x)).astype(np.intp)
    moving = np.flatnonzero(reached >= 0)
    if trees.sets:
        set_goes_right, set_starts, set_lengths = trees.set_table()
    while len(moving):
        at = reached.take(moving)
        values = cells.take(row_starts.take(moving) + trees.columns.take(at))
        goes_right = values > trees.thresholds.take(at)
        if trees.sets:
            codes = np.clip(values, 0, set_lengths.take(at)).astype(np.intp)
            goes_right |= set_goes_right.take(set_starts.take(at) + codes)
        reached[moving] = at = links.take(2 * at + goes_right)
        moving = moving[at >= 0]
    return ~reached.reshape(len(roots), len(x))


def descended_sums(x: np.ndarray, trees: Trees) -> np.ndarray:
    turns = trees.outputs // trees.leaves.shape[1]
    # A few trees at a time, so that their splits stay in the processor's cache.
    step = turns * max(1, _PATHS_AT_ONCE // max(1, turns * len(x)))
    sums = np.zeros((len(x), trees.outputs))
    for first in range(0, len(trees.roots), step):
        roots = trees.roots[first : first + step]
        by_round = leaves_reached(x, trees, roots).reshape(len(roots) // turns, turns, len(x))
        # One round after another, since `sum` would add in another order than machine code does.
        for leaves in trees.leaves[by_round.swapaxes(1, 2)]:
            sums += leaves.reshape(sums.shape)
    return sums


class _TreeSums:
    """Sums the predictions of trees, in NumPy at first and in machine code once the process has done enough
    work.

    A short fit therefore never pays for loading LLVM. Both ways give bit-identical results.
    """

    def __init__(self) -> None:
        self._paths = 0

    def __call__(self, x: np.ndarray, trees: Trees) -> np.ndarray:
        self._paths += len(x) * len(trees.roots)
        if self._paths < _PATHS_WORTH_COMPILING:
            return descended_sums(x, trees)
        graph = Graph()
        rows = graph.node("input", (), ("rows",), x.shape[1])
        return NativeProgram(graph.node("tree_sums", (rows,), (trees,), trees.outputs), x.shape[1]).predict(x)


KERNELS: dict[str, Callable[..., np.ndarray]] = {
    **{name: getattr(np, name) for name in CELLWISE},
    "pick": lambda x, columns: x[:, columns],
    "named": lambda x, expressions: x,
    "single": lambda x: x.astype(np.float32),
    "fill": _fill,
    "matmul": np.matmul,
    "find": _find,
    "take": _take,
    "interpolate": _interpolate,
    "tree_sums": _TreeSums(),
    "nearest_sums": _nearest_sums,
    "opaque": lambda x, function, dtype: function(np.array(x, dtype=dtype)),
}
"""The NumPy function for each graph operation. It takes the values of a node's operands, then its details."""


class NumpyProgram:
    """Runs a graph with one call of NumPy for each node."""

    def __init__(self, output: Node) -> None:
        self._nodes = in_order(output)
        self._last_reader = {operand: node for node in self._nodes for operand in node.operands}

    def predict(self, values: np.ndarray) -> np.ndarray:
        table: dict[str, Callable[..., Any]] = KERNELS | {
            "input": lambda name: values,
            "constant": lambda row: np.broadcast_to(row, (len(values), len(row))),
            "join": lambda *parts: np.hstack(parts) if parts else values[:, :0],
        }
        results: dict[Node, np.ndarray] = {}
        with np.errstate(all="ignore"):
            for node in self._nodes:
                result = entry_for(node, table)(*[results[each] for each in node.operands], *node.details)
                results[node] = np.asarray(result, dtype=float)
                for operand in node.operands:
                    if self._last_reader[operand] is node:
                        results.pop(operand, None)
        return results[self._nodes[-1]]
