"""The formula back end: for each operation of a program, how it is written.

A column is kept as a sum of terms for as long as possible. So a chain of scalings and linear layers comes out
as one coefficient for each of the user's columns.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from automl.printing import printable
from game.program.graph import Node, UnsupportedError, entry_for, in_order

Sum = dict[str, float]
"""A linear combination, as a map from each term's text to its coefficient. The key "" is the constant term."""
_LONGEST_INLINE = 50
"""The length in characters above which a subexpression gets a name and a line of its own."""
_MOST_LINES = 60


class TooLongError(Exception):
    pass


def name_of(column: str) -> str:
    return column if column.isidentifier() else f"`{printable(column)}`"


def quoted(label: object) -> str:
    return printable(json.dumps(str(label), ensure_ascii=False))


def written(total: Sum) -> str:
    """Return a sum as text, with its constant last."""
    pieces = []
    for term, factor in sorted(total.items(), key=lambda pair: not pair[0]):
        if not term:
            product = f"{abs(factor):.6g}"
        elif abs(factor) == 1:
            product = term
        else:
            product = f"{abs(factor):.6g}*{term}"
        if abs(factor) > 1e-300:
            pieces.append(f"{'-' if factor < 0 else '+'} {product}")
    text = " ".join(pieces).removeprefix("+ ") or "0"
    return f"-{text[2:]}" if text.startswith("- ") else text


class Formula:
    """Converts the nodes of a prediction graph into formulas, with one sum of terms for each column.

    Long subexpressions get names, such as `u1`, that no input column has. `inputs` are the input columns'
    names, and `levels` maps the name of each categorical one to its levels.
    """

    def __init__(self, levels: Mapping[str, Sequence[str]], inputs: Sequence[str]) -> None:
        self.parts: dict[str, str] = {}
        """The name given to each long subexpression, by its text, in the order of definition."""
        self.fillings: dict[str, float] = {}
        """The number that is read in place of a missing one, by the name of the column or feature."""
        self.tested_for_missing: set[str] = set()
        self.levels, self._inputs = levels, inputs
        self._sums: dict[Node, list[Sum]] = {}
        self._letter = "u"
        while any(name.startswith(self._letter) and name[len(self._letter) :].isdigit() for name in inputs):
            self._letter += "_"

    def sums(self, node: Node) -> list[Sum]:
        if node not in self._sums:
            if node.operation == "input":
                self._sums[node] = [{name: 1.0} for name in self._inputs]
            elif node.operation == "named":
                self._sums[node] = _named(node)
            else:
                write = entry_for(node, _TABLE)
                self._sums[node] = write(self, *map(self.sums, node.operands), *node.details)
        return self._sums[node]

    def argument(self, total: Sum) -> str:
        """Return a sum as text, or a name for it if it is long."""
        text = written(total)
        if len(text) <= _LONGEST_INLINE:
            return text
        if len(self.parts) > _MOST_LINES:
            raise TooLongError
        return self.parts.setdefault(text, f"{self._letter}{len(self.parts) + 1}")

    def operand(self, total: Sum) -> str:
        """Return a sum as text that can be multiplied or divided: in brackets, unless it is a name or an
        integer.
        """
        text = self.argument(total)
        return text if text.isidentifier() or text.isdigit() else f"({text})"


def _named(node: Node) -> list[Sum]:
    """Return engineered features as terms that show their expressions.

    A feature that needs a lookup table of statistics cannot be written, and raises an error.
    """
    if any(each.operation == "find" for each in in_order(node)):
        raise UnsupportedError("find")
    return [{f"({text})": 1.0} for text in node.details[0]]


def _blend(sums: Sequence[Sum], factors: Sequence[float]) -> Sum:
    total: Sum = {}
    for each, factor in zip(sums, factors, strict=True):
        for term, own in each.items():
            total[term] = total.get(term, 0) + factor * own
    return {term: factor for term, factor in total.items() if factor}


def _number(total: Sum) -> float | None:
    """Return the value of a sum that is only a number."""
    return total.get("", 0.0) if set(total) <= {""} else None


def _multiply(formula: Formula, a: Sum, b: Sum) -> Sum:
    for one, other in ((a, b), (b, a)):
        factor = _number(one)
        if factor is not None:
            return _blend([other], [factor])
    if a == b:
        return {f"{formula.operand(a)}**2": 1}
    return {f"{formula.operand(a)}*{formula.operand(b)}": 1}


def _divide(formula: Formula, a: Sum, b: Sum) -> Sum:
    divisor = _number(b)
    if divisor:
        return _blend([a], [1 / divisor])
    return {f"{formula.operand(a)}/({formula.argument(b)})": 1}


def _function(name: str, formula: Formula, *arguments: Sum) -> Sum:
    return {f"{name}({', '.join(map(formula.argument, arguments))})": 1}


def _limited(name: str, no_limit: float, formula: Formula, a: Sum, limit: Sum) -> Sum:
    return a if _number(limit) == no_limit else _function(name, formula, a, limit)


def _greater(formula: Formula, a: Sum, b: Sum) -> Sum:
    """Return the term for `a > b`. A constant threshold is not rounded, since values may lie close to it."""
    if _number(b) is not None:
        return {f"({formula.argument(a)} > {_number(b)!r})": 1}
    if _number(a) is not None:
        return {f"({formula.argument(b)} < {_number(a)!r})": 1}
    return {f"({formula.argument(a)} > {formula.argument(b)})": 1}


def _is_missing(formula: Formula, a: Sum) -> Sum:
    formula.tested_for_missing.add(written(a))
    return {f"missing({written(a)})": 1}


def _is_level(formula: Formula, a: Sum, b: Sum) -> Sum:
    """Return the term that tests whether the category `a` has the code `b`, where -1 means missing."""
    name, code = written(a), _number(b)
    if name not in formula.levels or code is None:
        raise UnsupportedError("equal")
    if code < 0:
        return {f"missing({name})": 1}
    if code < len(formula.levels[name]):
        return {f"({name} == {quoted(formula.levels[name][int(code)])})": 1}
    return {f"rare({name})": 1}


def _fill(formula: Formula, a: Sum, value: Sum) -> Sum:
    """Return `a` unchanged, and record which raw value is imputed when it is missing.

    The formula itself is written for complete rows, and the imputed values are listed in a note below it.
    """
    terms, filling = [term for term in a if term], _number(value)
    if len(terms) == 1 and filling is not None:
        formula.fillings.setdefault(terms[0], (filling - a.get("", 0)) / a[terms[0]] + 0.0)
    return a


def _by_cells(write: Callable[..., Sum], formula: Formula, *operands: list[Sum]) -> list[Sum]:
    width = max(map(len, operands))
    return [write(formula, *(each[column % len(each)] for each in operands)) for column in range(width)]


_CELLWISE: dict[str, Callable[..., Sum]] = {
    "add": lambda formula, a, b: _blend([a, b], [1, 1]),
    "subtract": lambda formula, a, b: _blend([a, b], [1, -1]),
    "multiply": _multiply,
    "divide": _divide,
    "minimum": partial(_limited, "min", math.inf),
    "maximum": partial(_limited, "max", -math.inf),
    **{name: partial(_function, name) for name in ("sqrt", "exp", "log", "sin", "tanh")},
    "greater": _greater,
    "equal": _is_level,
    "isnan": _is_missing,
    "fill": _fill,
}
_TABLE: dict[str, Callable[..., list[Sum]]] = {
    "constant": lambda formula, row: [{"": number} for number in row.tolist()],
    "pick": lambda formula, x, columns: [x[column] for column in columns],
    "join": lambda formula, *parts: [total for part in parts for total in part],
    "matmul": lambda formula, x, matrix: [_blend(x, factors) for factors in np.transpose(matrix).tolist()],
    **{name: partial(_by_cells, write) for name, write in _CELLWISE.items()},
}
"""The function that writes each graph operation as sums of terms, by the operation's name.

It is called with the `Formula`, the sums of the node's operands, and the node's details.
"""
