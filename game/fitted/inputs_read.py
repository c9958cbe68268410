"""Finds the input columns that a fitted model reads, and adapts the model to rows without the others."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np

from game.fitted.base import Fitted
from game.fitted.composite import Average, Layered, Piped, Tempered
from game.fitted.linear import Constant
from game.fitted.lowering import Program
from game.fitted.steps import Padded
from game.program.graph import CELLWISE, Graph, Node, UnsupportedError, in_order
from game.program.tracing import Traced

_COLUMN_BY_COLUMN = {*CELLWISE, "named", "single", "fill", "find", "interpolate"}


def inputs_read(fitted: Fitted, width: int) -> np.ndarray:
    """Return a mask of the `width` input columns that can change a prediction.

    This is a liveness analysis of the model's graph, from its output back to its input. A model that cannot be
    traced, such as a wrapped estimator, is taken to read every column.
    """
    rows = Traced.input(Graph(), "rows", width)
    try:
        output = Program(fitted).predict(rows).node
    except (UnsupportedError, TypeError, AttributeError, ValueError, IndexError):
        return np.ones(width, dtype=bool)
    live: dict[Node, set[int]] = defaultdict(set)
    live[output] = set(range(output.width))
    for node in reversed(in_order(output)):
        if columns := sorted(live[node]):
            for operand, read in zip(node.operands, _operand_columns(node, np.array(columns)), strict=True):
                live[operand].update(read.tolist())
    return np.isin(np.arange(width), list(live[rows.node]))


def _operand_columns(node: Node, columns: np.ndarray) -> list[np.ndarray]:
    """Return for each operand the columns from which these columns of the node are computed."""
    if node.operation == "pick":
        return [node.details[0][columns]]
    if node.operation == "join":
        ends = np.cumsum([0, *(each.width for each in node.operands)])
        return [columns[(columns >= first) & (columns < end)] - first for first, end in pairwise(ends)]
    if node.operation == "matmul":
        return [np.flatnonzero(node.details[0][:, columns].any(axis=1))]
    if node.operation == "tree_sums":
        return [np.unique(node.details[0].columns)]
    if node.operation in _COLUMN_BY_COLUMN:
        return [columns if each.width == node.width else np.arange(each.width) for each in node.operands]
    return [np.arange(each.width) for each in node.operands]


def on_fewer_columns(fitted: Fitted, is_kept: np.ndarray) -> Fitted:
    """Return the model for rows that have only the kept columns. It must read none of the others."""
    if isinstance(fitted, Constant):
        return fitted
    # The ensemble stays outermost, where its weights and its fold models are looked for.
    if isinstance(fitted, Tempered):
        return replace(fitted, model=on_fewer_columns(fitted.model, is_kept))
    if isinstance(fitted, Average | Layered):
        return replace(fitted, members=tuple(on_fewer_columns(each, is_kept) for each in fitted.members))
    return Piped(Padded(np.where(is_kept, is_kept.cumsum() - 1, is_kept.sum())), fitted)
