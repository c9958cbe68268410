"""From expressions to the step that computes them on new rows, with one call for all alike in a layer."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from game.dataset import Column, Dataset
from game.evaluation.evaluator import Evaluator
from game.expressions.expression import COLUMN, CONSTANT, Expression
from game.expressions.primitives import PRIMITIVES
from game.fitted.base import Step
from game.fitted.computed import Applied, Computed, Constants
from game.fitted.steps import Lookup

_LOOKUP = "lookup"


@dataclass(frozen=True, eq=False)
class _Operation:
    expression: Expression
    kind: str
    operands: tuple["_Operation", ...]
    layer: int


def widened(evaluator: Evaluator, expressions: Sequence[Expression]) -> tuple[Computed, Dataset]:
    """Return the step that adds the expressions, and the evaluator's rows and eval set with them added."""
    for expression in expressions:
        evaluator.columns.check(expression)
    data, step = evaluator.data, fitted_step(evaluator, expressions)
    directions = {each.text: evaluator.columns.direction(each) or 0 for each in expressions}
    columns = data.columns + tuple(Column(text, direction=directions[text]) for text in step.expressions)
    return step, data.through(step, columns, training_values(evaluator, expressions))


def _outputs(evaluator: Evaluator, expressions: Sequence[Expression]) -> list[tuple[str, int, Expression]]:
    """Return each new column's text, its class, and what computes it."""
    # Unrounded, 0.1 + 0.2 and 0.3 would differ, and a tree would split between them.
    return [
        (each.text, about, Expression("single", output))
        for each in expressions
        for about, output in evaluator.outputs(each)
    ]


def training_values(evaluator: Evaluator, expressions: Sequence[Expression]) -> np.ndarray:
    """Return what stands in for the step's output on the training rows."""
    outputs, width = _outputs(evaluator, expressions), len(evaluator.data.columns)
    values = np.empty((len(evaluator.data), width + len(outputs)))
    values[:, :width] = evaluator.data.values
    with np.errstate(all="ignore"):
        for place, (_, _, output) in enumerate(outputs, width):
            values[:, place] = evaluator.values(output)
    return values


def fitted_step(evaluator: Evaluator, expressions: Sequence[Expression]) -> Computed:
    texts, classes, outputs = zip(*_outputs(evaluator, expressions), strict=True)
    with np.errstate(all="ignore"):
        known: dict[str, _Operation] = {}
        last = [_operation(each, evaluator, known) for each in outputs]
        batches: dict[tuple[int, str, int], list[_Operation]] = defaultdict(list)
        for each in dict.fromkeys(known.values()):
            batches[each.layer, each.kind, len(each.operands)].append(each)
        read = batches.pop((0, COLUMN, 0), [])
        inputs = [evaluator.columns.places[str(each.expression.value)] for each in read] or [0]
        places, width = {each: place for place, each in enumerate(read)}, len(inputs)
        layers: dict[int, list[Step]] = defaultdict(list)
        for (layer, kind, _), batch in sorted(batches.items()):
            operands = np.array([[places[operand] for operand in each.operands] for each in batch], dtype=int)
            layers[layer].append(_step(kind, [each.expression for each in batch], operands.T, evaluator))
            places, width = (
                places | {each: place for place, each in enumerate(batch, width)},
                width + len(batch),
            )
    program = np.array(inputs), tuple(map(tuple, layers.values())), np.array([places[each] for each in last])
    return Computed(*program, texts, np.array(classes))


def _operation(expression: Expression, evaluator: Evaluator, known: dict[str, _Operation]) -> _Operation:
    if expression.text in known:
        return known[expression.text]
    kind, operands = expression.name, expression.operands
    if expanded := evaluator.expanded(expression):
        return known.setdefault(expression.text, _operation(expanded, evaluator, known))
    if operands and not (kind in PRIMITIVES and PRIMITIVES[kind].compute):
        kind, operands = _LOOKUP, (evaluator.key_source(operands[-1]),)
    below = tuple(_operation(each, evaluator, known) for each in operands)
    layer = 0 if kind == COLUMN else 1 + max((each.layer for each in below), default=0)
    return known.setdefault(expression.text, _Operation(expression, kind, below, layer))


def _step(kind: str, expressions: list[Expression], operands: np.ndarray, evaluator: Evaluator) -> Step:
    if kind == CONSTANT:
        return Constants(np.array([each.value for each in expressions], dtype=float))
    if kind != _LOOKUP:
        return Applied(kind, operands)
    keys = [evaluator.key(each.operands[-1]) for each in expressions]
    tables = [evaluator.table(each)[:, None] for each in expressions]
    stored = [Lookup.known(key.levels, table, key.is_stored) for key, table in zip(keys, tables, strict=True)]
    return Lookup(np.zeros(0, dtype=int), operands[0], *zip(*stored, strict=True))
