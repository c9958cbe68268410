"""The SQL back end: for each operation of a program, a term for each column of its result."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from automl.export.sql import arithmetic
from automl.export.sql.dialects import DuckDB
from automl.export.sql.lookups import entry_at, interpolated, place_of
from automl.export.sql.terms import MINUS, Range, Term, Writer, separated
from automl.export.sql.trees import tree_sums
from game.program.graph import Node, entry_for, in_order
from game.program.tracing import Traced

_LEAST_LIST_SHAPE = 8, 3
"""The fewest rows and columns of a matrix for which DuckDB's inner product of lists is worth making a list."""


def written(writer: Writer, inputs: Mapping[str, Term], *outputs: Traced) -> list[list[Term]]:
    """Return the terms of each output's columns. `inputs` has the term of each input of the graph, by name."""
    table = TABLE | {"input": lambda writer, name: [inputs[name]]}
    terms: dict[Node, list[Term]] = {}
    for node in in_order(*(each.node for each in outputs)):
        terms[node] = entry_for(node, table)(writer, *(terms[each] for each in node.operands), *node.details)
    return [terms[each.node] for each in outputs]


def _cellwise(operation: str, writer: Writer, *operands: list[Term]) -> list[Term]:
    width = max(map(len, operands))
    broadcast = [columns * width if len(columns) == 1 else columns for columns in operands]
    return [arithmetic.applied(writer, operation, *cells) for cells in zip(*broadcast, strict=True)]


def _matmul(writer: Writer, x: list[Term], matrix: np.ndarray) -> list[Term]:
    if writer.dialect.raises_on_overflow:
        x = [_without_underflow(writer, term, weights) for term, weights in zip(x, matrix, strict=True)]
    ranges = _product_ranges(x, matrix.astype(float))
    is_large = all(size >= least for size, least in zip(matrix.shape, _LEAST_LIST_SHAPE, strict=True))
    is_complete = not any(each.may_be_null or each.may_be_infinite for each in ranges)
    dialect = writer.dialect
    if isinstance(dialect, DuckDB) and dialect.has_inner_product and is_large and is_complete:
        row = writer.joined(["[", *separated([[term] for term in x], ","), "]"], 1)
        return [
            writer.term("list_inner_product({0},{1})", row, dialect.weights(column), range=result)
            for column, result in zip(matrix.T, ranges, strict=True)
        ]
    return [_weighted_sum(writer, x, column, result) for column, result in zip(matrix.T, ranges, strict=True)]


def _without_underflow(writer: Writer, x: Term, weights: np.ndarray) -> Term:
    """Return `x`, or zero where it is so small that its product with one of the weights would underflow."""
    least = arithmetic.SAFELY_TINY / float(np.abs(weights[weights != 0]).min(initial=1))
    if x.range.tiniest >= least:
        return x
    result = x.range.union(Range.of([0]))
    return writer.term("CASE WHEN abs({0})<{1} THEN 0 ELSE {0} END", x, writer.number(least), range=result)


def _product_ranges(x: Sequence[Term], matrix: np.ndarray) -> list[Range]:
    """Return the range of each column of the product of a row of terms with a matrix."""
    may_be_null = any(term.range.may_be_null for term in x)
    if any(term.range.may_be_infinite for term in x):
        return [Range()] * matrix.shape[1]
    ends = np.array([[term.range.low, term.range.high] for term in x]).T
    with np.errstate(all="ignore"):
        products = ends[:, :, None] * matrix
        lows, highs = products.min(axis=0).sum(axis=0), products.max(axis=0).sum(axis=0)
    tiniest = min(term.range.tiniest for term in x) * 1e-16
    # The margin is for rounding, since an engine adds in another order.
    return [
        Range(low - 1e-9 * abs(low), high + 1e-9 * abs(high), may_be_null, tiniest)
        if np.isfinite([low, high]).all()
        else Range()
        for low, high in zip(lows.tolist(), highs.tolist(), strict=True)
    ]


def _weighted_sum(writer: Writer, x: Sequence[Term], weights: np.ndarray, result: Range) -> Term:
    is_single = weights.dtype == np.float32
    summands: list[list[str | Term]] = []
    for term, weight in zip(x, weights.astype(float).tolist(), strict=True):
        if weight == 1:
            summands.append([term])
        elif weight or term.range.may_be_null or term.range.may_be_infinite:
            sign = [MINUS] if weight < 0 and term.value is None else []
            summands.append([*sign, term, f"*{writer.dialect.weight(-weight if sign else weight, is_single)}"])
    if not summands:
        return writer.number(0)
    total = writer.total(summands, 0, result)
    return arithmetic.without_nan(writer, total) if result.may_be_infinite else total


def _find(writer: Writer, x: list[Term], keys: tuple[np.ndarray, ...]) -> list[Term]:
    return [place_of(writer, term, own.astype(float).tolist()) for term, own in zip(x, keys, strict=True)]


def _take(writer: Writer, places: list[Term], table: np.ndarray) -> list[Term]:
    return [entry_at(writer, place, column) for place in places for column in table.T]


def _interpolate(writer: Writer, x: list[Term], knots: tuple[np.ndarray, ...]) -> list[Term]:
    return [interpolated(writer, term, own) for term, own in zip(x, knots, strict=True)]


TABLE: dict[str, Callable[..., list[Term]]] = {
    "constant": lambda writer, row: list(map(writer.number, row)),
    "pick": lambda writer, x, columns: [x[column] for column in columns],
    "join": lambda writer, *parts: [term for part in parts for term in part],
    "named": lambda writer, x, expressions: x,
    **{operation: partial(_cellwise, operation) for operation in arithmetic.OPERATIONS},
    "matmul": _matmul,
    "find": _find,
    "take": _take,
    "interpolate": _interpolate,
    "tree_sums": tree_sums,
}
"""The function that writes each graph operation, by the operation's name.

It is called with the writer, the terms of each of the node's operands, and the node's details.
"""
