"""The graph of a prediction. Equal nodes are made only once, so that equal work is done only once."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar

import numpy as np

CELLWISE = (
    *("add", "subtract", "multiply", "divide", "power", "minimum", "maximum"),
    *("absolute", "floor", "sqrt", "exp", "log", "sin", "tanh"),
    *("greater", "less_equal", "equal", "isnan", "where"),
)
"""The names of the elementwise operations, which work as NumPy's functions of the same names do.

A comparison gives 1 or 0, and an operand with a single column is broadcast.
"""
OPERATIONS = {
    "input": "columns that the caller gives; the detail is their name",
    "constant": "the same numbers in every row",
    "pick": "some columns of the operand",
    "join": "the operands side by side",
    "named": "the operand itself, with the expression that each of its columns was written as",
    **dict.fromkeys(CELLWISE, "cell by cell"),
    "single": "each cell rounded to float32",
    "fill": "the first operand, or the second where that is missing",
    "matmul": "the product with a matrix",
    "find": "see `operations.find`",
    "take": "see `operations.take`",
    "interpolate": "see `operations.interpolate`",
    "tree_sums": "see `operations.tree_sums`",
    "nearest_sums": "see `operations.nearest_sums`",
    "opaque": "a call of a Python function, such as the `predict` of a user's own model",
}
LEAST_SQUARED_DISTANCE = 1e-8
"""The floor on squared distances when neighbours are weighted by inverse distance, to avoid dividing by zero.
"""


class UnsupportedError(TypeError):
    """Raised when a computation uses an operation that tracing or a back end does not support."""


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One operation in a computation graph.

    Its result is a matrix of doubles with `width` columns, and one row for each row that is predicted.
    """

    operation: str
    operands: tuple["Node", ...]
    details: tuple[Any, ...]
    """What the operation needs that does not depend on the rows, such as weights or trees."""
    width: int


class Graph:
    """Builds the nodes of a computation graph, and reuses an existing node for an equal one (hash consing).

    Fold models thereby share an equal encoder, and ensemble members share equal features.

    An `exact` graph describes the mathematics, as a printed formula does. Tracing leaves out the steps that
    only deal with rounding or overflow in floating point.

    >>> graph = Graph()
    >>> rows = graph.node("input", (), ("rows",), 3)
    >>> graph.pick(graph.join([rows, graph.constant([1.0])]), np.array([2])) is graph.pick(rows, np.array([2]))
    True
    """

    def __init__(self, exact: bool = False) -> None:
        self.exact = exact
        self._known: dict[Hashable, Node] = {}

    def node(self, operation: str, operands: Sequence[Node], details: tuple[Any, ...], width: int) -> Node:
        if width == 0:
            operation, operands, details = "join", (), ()
        key = operation, tuple(operands), _key(details), width
        if key not in self._known:
            self._known[key] = Node(operation, tuple(operands), details, width)
        return self._known[key]

    def constant(self, row: Any) -> Node:
        numbers = np.array(row, dtype=float).ravel()
        return self.node("constant", (), (numbers,), len(numbers))

    def join(self, parts: Sequence[Node]) -> Node:
        flat: list[Node] = []
        for part in parts:
            flat += part.operands if part.operation == "join" else [part]
        if len(flat) == 1:
            return flat[0]
        return self.node("join", flat, (), sum(part.width for part in flat))

    def pick(self, source: Node, columns: np.ndarray) -> Node:
        """Return some columns of a node.

        The result refers only to the nodes that these columns come from. So it is the same node for two fold
        models that have put different columns beside them.
        """
        if not len(columns):
            return self.join([])
        if source.operation == "pick":
            return self.pick(source.operands[0], source.details[0][columns])
        if source.operation == "join":
            widths = np.array([part.width for part in source.operands])
            is_read = np.zeros(len(widths), dtype=bool)
            is_read[np.repeat(np.arange(len(widths)), widths)[columns]] = True
            if not is_read.all():
                parts = [source.operands[place] for place in np.flatnonzero(is_read)]
                renumbered = np.cumsum(np.repeat(is_read, widths)) - 1
                return self.pick(self.join(parts), renumbered[columns])
        if len(columns) == source.width and (columns == np.arange(source.width)).all():
            return source
        return self.node("pick", (source,), (columns,), len(columns))


def _key(detail: Any) -> Hashable:
    """Return a hashable key for a node's detail.

    Arrays are keyed by their contents, and other objects by themselves.
    """
    if isinstance(detail, np.ndarray):
        return detail.dtype.str, detail.shape, detail.tobytes()
    if isinstance(detail, tuple):
        return tuple(map(_key, detail))
    return detail


class _HasOperands(Protocol):
    @property
    def operands(self) -> Sequence[Self]: ...


_Vertex = TypeVar("_Vertex", bound=_HasOperands)


def in_order(*outputs: _Vertex) -> list[_Vertex]:
    """Return the nodes that the outputs need, each after its operands.

    The order is depth first, so that a result is used soon after it is made.
    """
    done: dict[_Vertex, None] = {}
    waiting = list(reversed(outputs))
    while waiting:
        missing = [operand for operand in waiting[-1].operands if operand not in done]
        if missing:
            waiting += reversed(missing)
        else:
            done[waiting.pop()] = None
    return list(done)


def entry_for(node: Node, table: Mapping[str, Callable[..., Any]]) -> Callable[..., Any]:
    """Return the function that implements a node's operation in a back end's table, or raise an error."""
    if node.operation not in table:
        raise UnsupportedError(node.operation)
    return table[node.operation]
