"""Reverse-mode differentiation of a formula, and the quadratic model of the deviance that follows from it."""

from functools import cache
from typing import Any

import numpy as np
from scipy.linalg.lapack import dposv

from evolution.formulas.inputs import Range
from evolution.formulas.nodes import FILL, SCORES, TESTS, WEIGHT, Node, weight
from evolution.formulas.operations import chained, computed
from evolution.formulas.sample import Sample

_RIDGE = 1e-11


class Tape:
    """A formula's nodes in the order in which they are computed. A node's position is its *slot*.

    A subtree without weights takes one slot, unless `is_complete` asks for the values and derivatives of all
    nodes. Weights are numbered from left to right, so those of a subtree are consecutive.
    """

    def __init__(self, formula: Node, sample: Sample, is_complete: bool = False) -> None:
        self.sample = sample
        self.nodes: list[Node] = []
        self.operands: list[list[int]] = []
        self.values: list[Any] = []
        self.weight_slots: list[int] = []
        self.weights_so_far: list[int] = []
        self.limits: dict[int, Range] = {}
        """The range of each weight that stands for a missing value, by the weight's number."""
        self._is_complete = is_complete
        self._record(formula)
        self._computed = [slot for slot, operands in enumerate(self.operands[:-1]) if operands]
        self.owners = [score for score, each in enumerate(formula.children) for _ in range(each.weights)]
        """The raw score that each weight belongs to."""
        self.set_weights(np.array([self.nodes[slot].value for slot in self.weight_slots]))

    def _record(self, node: Node) -> int:
        is_opened = node.weights or node.op == SCORES or (self._is_complete and node.op not in TESTS)
        operands = [self._record(each) for each in node.children] if is_opened else []
        if node.op == WEIGHT:
            self.weight_slots.append(len(self.nodes))
        if node.op == FILL and node.weights:
            self.limits[len(self.weight_slots) - 1] = self.sample.inputs.fillings[int(node.children[0].value)]
        self.nodes.append(node)
        self.operands.append(operands)
        self.values.append(None if operands else self.sample.values(node))
        self.weights_so_far.append(len(self.weight_slots))
        return len(self.nodes) - 1

    def set_weights(self, weights: np.ndarray) -> None:
        """Compute all values, the raw `scores` and their `deviance` with these weights."""
        values = self.values
        for place, (low, high) in self.limits.items():
            weights[place] = min(max(weights[place], low), high)
        for slot, value in zip(self.weight_slots, weights.tolist(), strict=True):
            values[slot] = value
        for slot in self._computed:
            values[slot] = computed(self.nodes[slot].op, [values[each] for each in self.operands[slot]])
        self.weights = weights
        self.scores = self.sample.matrix([values[each] for each in self.operands[-1]])
        self.deviance = self.sample.deviance(self.scores)

    def adjoints(self) -> list[Any]:
        """Return for each slot the derivative of its raw score by its value, or None where none is needed."""
        adjoints: list[Any] = [None] * len(self.nodes)
        for slot in self.operands[-1]:
            adjoints[slot] = 1.0
        for slot in reversed(self._computed):
            op, operands = self.nodes[slot].op, [self.values[each] for each in self.operands[slot]]
            for place, operand in enumerate(self.operands[slot]):
                if self.nodes[operand].weights or (self._is_complete and self.nodes[operand].columns):
                    adjoints[operand] = chained(op, place, operands, self.values[slot], adjoints[slot])
        return adjoints

    def nodes_with(self, weights: np.ndarray) -> list[Node]:
        """Return the node of each slot with other weights. The last is the whole formula."""
        nodes = list(self.nodes)
        for slot, value in zip(self.weight_slots, weights.tolist(), strict=True):
            nodes[slot] = weight(value)
        for slot in [*self._computed, len(nodes) - 1]:
            if nodes[slot].weights:
                nodes[slot] = nodes[slot].with_children([nodes[each] for each in self.operands[slot]])
        return nodes


class Quadratic:
    """The Gauss-Newton model of the deviance around a tape's present weights.

    The Jacobian has a row for each weight, which is scaled to unit length by dividing it by `lengths`. A step
    `s` in those units lowers the deviance by about `2 * s @ pull - s @ gram @ s`.
    """

    def __init__(self, tape: Tape) -> None:
        sample = tape.sample
        self.adjoints = tape.adjoints()
        self.scales, self.residuals = sample.working(tape.scores)
        owners = tape.owners if len(self.scales) > 1 else 0
        jacobian = np.empty((len(tape.weight_slots), len(sample)))
        for place, slot in enumerate(tape.weight_slots):
            jacobian[place] = self.adjoints[slot]
        jacobian *= self.scales[owners]
        for place, (low, high) in tape.limits.items():
            rises = jacobian[place] @ self.residuals[tape.owners[place]] > 0
            if tape.weights[place] == (high if rises else low):  # It is held at its limit.
                jacobian[place] = 0
        squares = np.einsum("ij,ij->i", jacobian, jacobian)
        if not np.isfinite(squares.sum()):  # A root or a power has no finite derivative at zero.
            jacobian[~(np.abs(jacobian) < 1e150)] = 0
            squares = np.einsum("ij,ij->i", jacobian, jacobian)
        self.lengths = np.sqrt(squares) + 1e-150
        jacobian *= 1 / self.lengths[:, None]
        self.jacobian = jacobian
        self.gram = jacobian @ jacobian.T
        if len(self.scales) == 1:
            self.pull = jacobian @ self.residuals[0]
            return
        self.pull = np.einsum("ij,ij->i", jacobian, self.residuals[owners])
        across = np.zeros_like(self.gram)
        if sample.is_softmax:
            shares = sample.loss.to_predictions(tape.scores).T
            coupled = jacobian * (shares * np.sqrt(sample.weights) / self.scales)[owners]
            across = -coupled @ coupled.T
        self.gram = np.where(np.equal.outer(owners, owners), self.gram, across)


def solved(gram: np.ndarray, right_side: np.ndarray, damping: float = 0.0) -> np.ndarray:
    """Solve a system with a Gram matrix of unit vectors. A ridge allows the vectors to be dependent."""
    if not len(gram):
        return right_side
    # NumPy's own solver spends most of its time on checks, when the matrices are as small as these.
    _, solution, has_failed = dposv(gram + (_RIDGE + damping) * _identity(len(gram)), right_side)
    return np.zeros_like(right_side) if has_failed else solution


def inverted(gram: np.ndarray) -> np.ndarray:
    return solved(gram, _identity(len(gram)))


_identity = cache(np.eye)
