"""A stand-in for a matrix of rows. NumPy code that is run on it builds a graph in place of computing."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from game.program.graph import CELLWISE, Graph, Node, UnsupportedError

_TESTS = ("greater", "less_equal", "equal", "isnan")
_MIRRORED = {"less": "greater", "greater_equal": "less_equal"}
_BOOL, _SINGLE, _DOUBLE = np.dtype(bool), np.dtype(np.float32), np.dtype(float)


class Traced(NDArrayOperatorsMixin):
    """A symbolic matrix: NumPy operations on it add nodes to a graph instead of computing.

    It tracks the dtype that NumPy would give it. A result that would be one-dimensional has one column.

    Nodes hold doubles. Where NumPy would compute in float32, the result is rounded by a `single` node, which
    gives the same bits for arithmetic and square roots. That matters, because a tree's threshold may lie
    within the rounding.

    >>> (np.exp(Traced.input(Graph(), "rows", 3)[:, :2]) + 1).node.operation
    'add'
    """

    def __init__(self, graph: Graph, node: Node, dtype: np.dtype = _DOUBLE) -> None:
        self.graph, self.node, self.dtype = graph, node, dtype

    @staticmethod
    def input(graph: Graph, name: str, width: int) -> "Traced":
        return Traced(graph, graph.node("input", (), (name,), width))

    @property
    def width(self) -> int:
        return self.node.width

    @property
    def shape(self) -> tuple[None, int]:
        return None, self.width

    def then(self, operation: str, *details: Any, width: int) -> "Traced":
        """Return the result of an operation that has this matrix as its one operand."""
        return Traced(self.graph, self.graph.node(operation, (self.node,), details, width))

    def constant(self, row: Any) -> "Traced":
        return Traced(self.graph, self.graph.constant(row))

    def astype(self, dtype: Any, copy: bool = True) -> "Traced":
        dtype, node = np.dtype(dtype), self.node
        if dtype not in (_SINGLE, _DOUBLE):
            raise UnsupportedError(f"a cast to {dtype}")
        if dtype == _SINGLE and self.dtype == _DOUBLE and not self.graph.exact:
            node = self.then("single", width=self.width).node
        return Traced(self.graph, node, dtype)

    def cellwise(self, operation: str, *operands: Any) -> "Traced":
        """Apply an operation cell by cell. Each operand is traced, a number, or a row of numbers."""
        values = operands[1:] if operation == "where" else operands
        dtype = np.result_type(*(each.dtype if isinstance(each, Traced) else each for each in values))
        dtype = _SINGLE if dtype == _SINGLE and not self.graph.exact else _DOUBLE
        nodes = [
            each.node if isinstance(each, Traced) else self.graph.constant(np.asarray(each, dtype))
            for each in operands
        ]
        [width] = np.broadcast_shapes(*(node.width for node in nodes))
        node = self.graph.node(operation, nodes, (), width)
        if operation in _TESTS:
            return Traced(self.graph, node, _BOOL)
        if operation in ("minimum", "maximum", "where", "fill"):  # These only choose, and so do not round.
            return Traced(self.graph, node, dtype)
        return Traced(self.graph, node).astype(dtype)

    def times(self, matrix: np.ndarray) -> "Traced":
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        if len(matrix) != self.width:
            raise ValueError(f"{self.width} columns cannot be multiplied by {len(matrix)} rows.")
        if not self.width:
            return self.constant(np.zeros(matrix.shape[1]))
        product = self.then("matmul", matrix, width=matrix.shape[1])
        return product.astype(_SINGLE) if np.result_type(self.dtype, matrix) == _SINGLE else product

    def sum(self, axis: int = 1, keepdims: bool = True) -> "Traced":
        return self.times(np.ones(self.width))

    def mean(self, axis: int = 1, keepdims: bool = True) -> "Traced":
        return self.sum() / self.width

    def max(self, axis: int = 1, keepdims: bool = True) -> "Traced":
        """Return each row's maximum, by repeatedly taking the elementwise maximum of two halves of
        the columns.
        """
        largest: Any = self
        while largest.width > 1:
            half = (largest.width + 1) // 2
            largest = np.maximum(largest[:, :half], largest[:, -half:])
        return largest

    def argmax(self, axis: int = 1, keepdims: bool = True) -> "Traced":
        """Return the index of each row's largest column, or of the first one in a tie."""
        from_end: Any = (self == self.max()) * np.arange(self.width, 0, -1.0)
        return self.width - from_end.max()

    def sorted(self) -> "Traced":
        """Sort each row by odd-even transposition, which needs no more than minima and maxima."""
        rows: Any = self
        for turn in range(self.width):
            lefts = np.arange(turn % 2, self.width - 1, 2)
            places = np.arange(self.width)
            places[lefts] = self.width + np.arange(len(lefts))
            places[lefts + 1] = places[lefts] + len(lefts)
            pairs = rows[:, lefts], rows[:, lefts + 1]
            rows = np.hstack([rows, np.minimum(*pairs), np.maximum(*pairs)])[:, places]
        return rows

    def __getitem__(self, index: tuple[slice, Any]) -> "Traced":
        if index[1] is None:
            return self
        columns = np.atleast_1d(np.arange(self.width)[index[1]])
        return Traced(self.graph, self.graph.pick(self.node, columns), self.dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **in_place: Any) -> Any:
        """Record a NumPy ufunc in the graph. `out` is ignored, so traced code must use the returned value."""
        name = ufunc.__name__
        if name == "matmul":
            return self.times(operands[1])
        if name == "negative":
            return self * -1.0
        if name == "square":
            return self * self
        if name in _MIRRORED:
            return self.cellwise(_MIRRORED[name], *reversed(operands))
        if name not in CELLWISE or method != "__call__":
            raise UnsupportedError(name)
        return self.cellwise(name, *operands)

    def __array_function__(self, function: Any, types: Any, given: Sequence[Any], named: Any) -> Any:
        if function is np.hstack:
            dtype = reduce(np.promote_types, [part.dtype for part in given[0]])
            return Traced(self.graph, self.graph.join([part.node for part in given[0]]), dtype)
        if function is np.clip:
            return np.minimum(np.maximum(given[0], given[1]), given[2])
        if function is np.where:
            return self.cellwise("where", *given)
        if function is np.sort:
            return self.sorted()
        if function is np.ones_like:
            return self.constant(np.ones(self.width))
        if function is np.einsum and given[0] == "ij,ij->i":
            return (given[1] * given[2]).sum()
        return NotImplemented
