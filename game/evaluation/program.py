"""Compiles feature expressions into the fitted step, `Computed`, that computes them for new rows."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from game.dataset import Column, Dataset
from game.evaluation.evaluator import PAST, Evaluator, window_of
from game.expressions.expression import COLUMN, CONSTANT, Expression
from game.expressions.primitives import PRIMITIVES
from game.fitted.base import Step
from game.fitted.computed import Applied, Computed, Constants
from game.fitted.steps import Lookup
from game.program.graph import Graph, Node, in_order

_LOOKUP = "lookup"


def widened(evaluator: Evaluator, expressions: Sequence[Expression]) -> tuple[Computed, Dataset]:
    """Return the step that appends the features, and the evaluator's dataset with the features appended."""
    for expression in expressions:
        evaluator.columns.check(expression)
    data, step = evaluator.data, fitted_step(evaluator, expressions)
    directions = {each.text: evaluator.columns.direction(each) or 0 for each in expressions}
    columns = data.columns + tuple(Column(text, direction=directions[text]) for text in step.expressions)
    return step, data.through(step, columns, training_values(evaluator, expressions))


def _outputs(evaluator: Evaluator, expressions: Sequence[Expression]) -> list[tuple[str, int, Expression]]:
    """Return for each feature column its text, its class code (or -1), and the expression that computes it."""
    # Unrounded, 0.1 + 0.2 and 0.3 would differ, and a tree would split between them. A series' past is not
    # rounded, since its changes may be tiny beside its level.
    return [
        (each.text, about, output if reads_the_past(output) else Expression("single", output))
        for each in expressions
        for about, output in evaluator.outputs(each)
    ]


def reads_the_past(expression: Expression) -> bool:
    names = {part.name for part in expression.walk()}
    return PAST in names or any(PRIMITIVES[name].needs_time for name in names & PRIMITIVES.keys())


def training_values(evaluator: Evaluator, expressions: Sequence[Expression]) -> np.ndarray:
    """Return the training matrix with the features appended.

    It differs from the fitted step's output on the same rows, since a training row's statistics must not leak
    its own target.
    """
    outputs, width = _outputs(evaluator, expressions), len(evaluator.data.columns)
    values = np.empty((len(evaluator.data), width + len(outputs)))
    values[:, :width] = evaluator.data.values
    with np.errstate(all="ignore"):
        for place, (_, _, output) in enumerate(outputs, width):
            values[:, place] = evaluator.values(output)
    return values


def fitted_step(evaluator: Evaluator, expressions: Sequence[Expression]) -> Computed:
    """Return the step that computes the expressions, with the statistics of the evaluator's rows.

    A node's layer is one more than that of its deepest operand. All nodes of one kind in a layer form one step.
    """
    texts, classes, outputs = zip(*_outputs(evaluator, expressions), strict=True)
    with np.errstate(all="ignore"):
        last = _nodes_of(outputs, evaluator)
        depths: dict[Node, int] = {}
        batches: dict[tuple[int, str, int], list[Node]] = defaultdict(list)
        for node in in_order(*last):
            below = max((depths[operand] for operand in node.operands), default=0)
            depths[node] = 0 if node.operation == COLUMN else below + 1
            batches[depths[node], node.operation, len(node.operands)].append(node)
        read = batches.pop((0, COLUMN, 0), [])
        # A step that reads no column still needs one, to know the number of rows.
        inputs = [evaluator.columns.places[str(node.details[0].value)] for node in read] or [0]
        places, width = {node: place for place, node in enumerate(read)}, len(inputs)
        layers: dict[int, list[Step]] = defaultdict(list)
        for (depth, kind, _), batch in sorted(batches.items()):
            operands = np.array([[places[operand] for operand in node.operands] for node in batch], dtype=int)
            own = [expression for node in batch for expression in node.details]
            layers[depth].append(_step(kind, own, operands.T, evaluator))
            places |= {node: place for place, node in enumerate(batch, width)}
            width += len(batch)
    steps = tuple(map(tuple, layers.values()))
    return Computed(
        np.array(inputs), steps, np.array([places[node] for node in last]), texts, np.array(classes)
    )


def _nodes_of(expressions: Sequence[Expression], evaluator: Evaluator) -> list[Node]:
    """Return the expressions in one graph of columns, constants, lookups, and primitives that compute."""
    graph, expansion_of = Graph(), cache(evaluator.expanded)

    def node_of(expression: Expression) -> Node:
        name, operands = expression.name, expression.operands
        if expansion := expansion_of(expression):
            return node_of(expansion)
        if not operands:
            return graph.node(name, (), (expression,), 1)
        if name == PAST:
            series = evaluator.series if evaluator.data.series_places else ()
            return graph.node(PAST, [node_of(each) for each in (evaluator.time, *series)], (expression,), 1)
        if name in PRIMITIVES and PRIMITIVES[name].compute:
            return graph.node(name, [node_of(operand) for operand in operands], (), 1)
        return graph.node(_LOOKUP, [node_of(evaluator.key_source(operands[-1]))], (expression,), 1)

    return [node_of(expression) for expression in expressions]


def _step(kind: str, expressions: list[Expression], operands: np.ndarray, evaluator: Evaluator) -> Step:
    if kind == CONSTANT:
        return Constants(np.array([each.value for each in expressions], dtype=float))
    if kind == PAST:
        return evaluator.history.step([window_of(each) for each in expressions], operands[:, 0].tolist())
    if kind != _LOOKUP:
        return Applied(kind, operands)
    keys = [evaluator.key(each.operands[-1]) for each in expressions]
    tables = [evaluator.table(each)[:, None] for each in expressions]
    stored = [Lookup.known(key.levels, table, key.is_stored) for key, table in zip(keys, tables, strict=True)]
    return Lookup(np.zeros(0, dtype=int), operands[0], *zip(*stored, strict=True))
