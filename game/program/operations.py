"""The operations that NumPy has no function for. Each computes on an array, and adds a node to a traced matrix.

A fitted class writes its prediction in these and in NumPy's own functions, and so states it only once.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from game.program.numpy_backend import KERNELS
from game.program.tracing import Traced
from game.program.trees import Trees

_CELLS_AT_ONCE = 120_000
"""The default size of a block of rows, in cells, chosen so that a block fits in the processor's cache."""
_FEWEST_ROWS = 16
LARGE_BLOCK = 4_000_000
"""The size of a block of rows, in cells, for work with a costly set-up, where blocks only limit memory."""


def _applied(operation: str, x: Any, *details: Any, width: int) -> Any:
    if isinstance(x, Traced):
        return x.then(operation, *details, width=width)
    return KERNELS[operation](x, *details)


def constant(like: Any, row: np.ndarray) -> Any:
    """Return a matrix with as many rows as `like`, each of them equal to `row`."""
    return like.constant(row) if isinstance(like, Traced) else np.tile(row, (len(like), 1))


def joined(parts: list[Any], dtype: type) -> Any:
    """Return the parts side by side in this type. An array is laid out row by row, as learners want it."""
    if isinstance(parts[0], Traced):
        return np.hstack([part.astype(dtype) for part in parts])
    matrix = np.empty((len(parts[0]), sum(part.shape[1] for part in parts)), dtype=dtype)
    return np.concatenate(parts, axis=1, out=matrix)


def fill(x: Any, value: Any) -> Any:
    """Return `x` with missing values replaced by `value`, which is one number or one for each column."""
    return x.cellwise("fill", x, value) if isinstance(x, Traced) else KERNELS["fill"](x, value)


def named(x: Any, expressions: tuple[str, ...]) -> Any:
    """Return `x` unchanged, but label its columns with these expressions for use in a printed formula."""
    return _applied("named", x, expressions, width=x.shape[1])


def find(x: Any, keys: tuple[np.ndarray, ...]) -> Any:
    """Return each cell's index in its column's sorted keys, or the number of keys if it is not among them."""
    return _applied("find", x, keys, width=len(keys))


def take(places: Any, table: np.ndarray) -> Any:
    """Look up the table row for each index in `places`, and concatenate the results within each row."""
    return _applied("take", places, table, width=places.shape[1] * table.shape[1])


def interpolate(x: Any, knots: tuple[np.ndarray, ...]) -> Any:
    """Return the piecewise-linear interpolation of each column, as `np.interp` does.

    A column's knots are an array of two rows: ascending x values, and their y values.
    """
    return _applied("interpolate", x, knots, width=len(knots))


def tree_sums(x: Any, trees: Trees) -> Any:
    """Return for each row the sum of the leaf values that it reaches. `x` must have no missing values."""
    return _applied("tree_sums", x, trees, width=trees.outputs)


def nearest_sums(distances: Any, k: int, table: np.ndarray, by_distance: bool, slack: float) -> Any:
    """Return the sum of the table's rows for the k nearest points, given the squared distance to each point.

    A point that is within `slack` of the k-th, absolutely and relatively, counts too. With `by_distance`, each
    row of the table is divided by its point's distance.
    """
    return _applied("nearest_sums", distances, k, table, by_distance, slack, width=table.shape[1])


def is_exact(x: Any) -> bool:
    """Return whether `x` is traced for a formula, in which nothing rounds or overflows."""
    return isinstance(x, Traced) and x.graph.exact


def guarded(x: Any, low: float, high: float) -> Any:
    """Clip `x` only to keep floating point from overflowing. A formula leaves this out."""
    if isinstance(x, np.ndarray):
        return np.clip(x, low, high)  # One pass, and several times as fast as two.
    return x if is_exact(x) else np.minimum(np.maximum(x, low), high)


def in_blocks(answer: Callable[[Any], Any], values: Any, width: int, cells: int = _CELLS_AT_ONCE) -> Any:
    """Return `answer(values)`, computed in blocks of rows to limit memory.

    `width` is the number of columns that the work needs per row, and a block has about `cells` cells of that
    width.
    """
    step = max(_FEWEST_ROWS, cells // max(1, width))
    if isinstance(values, Traced) or len(values) <= step:
        return answer(values)
    first_block = answer(values[:step])
    answers = np.empty((len(values), *first_block.shape[1:]), dtype=first_block.dtype)
    answers[:step] = first_block
    for first in range(step, len(values), step):
        answers[first : first + step] = answer(values[first : first + step])
    return answers
