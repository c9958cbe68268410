"""The ONNX back end: for each operation of a program, the ONNX nodes that compute it on doubles."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from automl.export.trees import tree_sums
from automl.export.writer import ML, Writer
from game.program.graph import LEAST_SQUARED_DISTANCE, Node, entry_for, in_order
from game.program.tracing import Traced

_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "minimum": "Min",
    "maximum": "Max",
    "absolute": "Abs",
    "floor": "Floor",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "sin": "Sin",
    "tanh": "Tanh",
}
_TESTS = {"greater": "Greater", "less_equal": "LessOrEqual", "equal": "Equal", "isnan": "IsNaN"}


def written(writer: Writer, *outputs: Traced) -> list[str]:
    """Write the nodes that these outputs need, and return the name of each output's tensor.

    A tensor that depends on no input has one row. It is repeated only where ONNX does not broadcast.
    """
    nodes = in_order(*(each.node for each in outputs))
    names: dict[Node, str] = {}
    one_row: set[Node] = set()
    rows = writer.node("Shape", writer.first_input, end=1)
    column_shape = writer.node("Concat", rows, [1], axis=0)

    def with_all_rows(node: Node) -> str:
        return writer.node("Expand", names[node], column_shape) if node in one_row else names[node]

    for node in nodes:
        if node.operation != "input" and one_row.issuperset(node.operands):
            one_row.add(node)
        if node.operation == "join" and node not in one_row:
            operands = [with_all_rows(operand) for operand in node.operands]
        else:
            operands = [names[operand] for operand in node.operands]
        names[node] = entry_for(node, _TABLE)(writer, *operands, *node.details)
    return [with_all_rows(each.node) for each in outputs]


def _operator(name: str, writer: Writer, *operands: str) -> str:
    return writer.node(name, *operands)


def _test(name: str, writer: Writer, *operands: str) -> str:
    return writer.cast(writer.node(name, *operands), float)


def _join(writer: Writer, *parts: str) -> str:
    return writer.node("Concat", *parts, axis=1) if parts else writer.constant(np.empty((1, 0)))


def _pick(writer: Writer, x: str, columns: Any) -> str:
    return writer.node("Gather", x, np.array(columns, dtype=np.int64), axis=1)


def _stored(writer: Writer, matrix: np.ndarray) -> str:
    """Store a matrix as a constant, and return the name of a tensor that holds it as doubles.

    To make the file smaller, the leading rows are stored as float32 as long as that is exact.
    """
    with np.errstate(over="ignore"):
        single = matrix.astype(np.float32)
    exact_rows = int(np.cumprod((single == matrix).all(axis=1)).sum())
    parts = []
    if exact_rows:
        parts.append(writer.cast(writer.constant(single[:exact_rows]), float))
    if exact_rows < len(matrix):
        parts.append(writer.constant(matrix[exact_rows:].astype(float)))
    return parts[0] if len(parts) == 1 else writer.node("Concat", *parts, axis=0)


def _find(writer: Writer, x: str, keys: tuple[np.ndarray, ...]) -> str:
    def places(column: int, own: np.ndarray) -> str:
        table: dict[str, Any] = {
            "keys_tensor": own.astype(float),
            "values_tensor": np.arange(len(own)),
            "default_tensor": np.array([len(own)]),
        }
        return writer.node("LabelEncoder", _pick(writer, x, [column]), domain=ML, **table)

    return writer.cast(_join(writer, *(places(column, own) for column, own in enumerate(keys))), float)


def _take(writer: Writer, places: str, table: np.ndarray) -> str:
    return writer.node("Flatten", writer.node("Gather", _stored(writer, table), writer.cast(places, np.int64)))


def _interpolate(writer: Writer, x: str, knots: tuple[np.ndarray, ...]) -> str:
    """Write piecewise-linear interpolation of each column, as a sum of one clipped ramp per segment."""
    most = max(own.shape[1] for own in knots)
    padded = [np.pad(own.astype(float), ((0, 0), (0, most - own.shape[1])), "edge") for own in knots]
    places, heights = np.stack(padded, axis=2)
    total: Any = heights[0]
    for start, run, rise in zip(places, np.diff(places, axis=0), np.diff(heights, axis=0), strict=False):
        share = writer.node("Div", writer.node("Sub", x, start), np.where(run > 0, run, 1))
        ramp = writer.node("Min", writer.node("Max", share, 0.0), 1.0)
        total = writer.node("Add", total, writer.node("Mul", ramp, rise))
    return total


def _nearest_sums(
    writer: Writer, distances: str, k: int, table: np.ndarray, by_distance: bool, slack: float
) -> str:
    """Write the sum of the rows of `table` over each row's k nearest points, including any that tie."""
    least = writer.node("TopK", distances, [k], outputs=2, axis=1, largest=0)
    reach = kth = writer.node("Abs", _pick(writer, least, [k - 1]))
    if slack:  # onnxruntime would leave out a factor of 1 + slack, which is 1 in single precision.
        reach = writer.node("Add", kth, writer.node("Mul", writer.node("Add", kth, 1.0), slack))
    votes = _test("LessOrEqual", writer, distances, reach)
    if by_distance:
        divisors = writer.node("Sqrt", writer.node("Max", distances, LEAST_SQUARED_DISTANCE))
        votes = writer.node("Div", votes, divisors)
    return writer.node("MatMul", votes, _stored(writer, table))


_TABLE: dict[str, Callable[..., str]] = {
    "input": lambda writer, name: name,
    "constant": lambda writer, row: writer.constant(row[None]),
    "pick": _pick,
    "join": _join,
    "named": lambda writer, x, expressions: x,
    **{operation: partial(_operator, name) for operation, name in _OPERATORS.items()},
    **{operation: partial(_test, name) for operation, name in _TESTS.items()},
    "where": lambda writer, test, a, b: writer.node("Where", writer.cast(test, bool), a, b),
    "single": lambda writer, x: writer.cast(writer.cast(x, np.float32), float),
    "fill": lambda writer, x, value: writer.node("Where", writer.node("IsNaN", x), value, x),
    "matmul": lambda writer, x, matrix: writer.node("MatMul", x, _stored(writer, matrix)),
    "find": _find,
    "take": _take,
    "interpolate": _interpolate,
    "tree_sums": tree_sums,
    "nearest_sums": _nearest_sums,
}
"""The function that writes each graph operation as ONNX nodes, by the operation's name.

It is called with the writer, the tensor names of the node's operands, and the node's details.
"""
