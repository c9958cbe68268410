"""The tape of one of the search's trees, which fits and differentiates it."""

import numpy as np

from evolution.formulas.nodes import FILL, SCORES, TESTS, WEIGHT, Node, weight
from evolution.formulas.operations import computed
from evolution.formulas.sample import Sample
from evolution.formulas.soundness import is_allowed
from game.formulas.tape import Tape


class TreeTape(Tape):
    """A tape that knows the node in each slot. The last slot holds the whole formula.

    A subtree without weights takes one slot, unless `is_complete` asks for the values and derivatives of all
    nodes. The weights of a subtree are consecutive, and end at `weights_so_far` of its slot.
    """

    _computed = staticmethod(computed)

    def __init__(self, formula: Node, sample: Sample, is_complete: bool = False) -> None:
        super().__init__(sample)
        self.sample = sample
        self.nodes: list[Node] = []
        self.weights_so_far: list[int] = []
        self._is_complete = is_complete
        self._close(self.operands[self._record(formula)])

    def _record(self, node: Node) -> int:
        is_opened = node.weights or node.op == SCORES or (self._is_complete and node.op not in TESTS)
        operands = [self._record(each) for each in node.children] if is_opened else []
        if node.op == WEIGHT:
            self.weight_slots.append(len(self.nodes))
        if node.op == FILL and node.weights:
            self.limits[len(self.weight_slots) - 1] = self.sample.inputs.fillings[int(node.children[0].value)]
        self.nodes.append(node)
        self.weights_so_far.append(len(self.weight_slots))
        needs_adjoint = node.weights > 0 or (self._is_complete and node.columns > 0)
        return self._append(node.op, operands, None if operands else self.sample.values(node), needs_adjoint)

    def allows(self, weights: np.ndarray) -> bool:
        return is_allowed(self.nodes_with(weights)[-1], self.sample.inputs)

    @property
    def formula(self) -> Node:
        """The formula with its present weights."""
        return self.nodes_with(self.weights)[-1]

    def nodes_with(self, weights: np.ndarray) -> list[Node]:
        """Return the node of each slot with other weights."""
        nodes = list(self.nodes)
        for slot, value in zip(self.weight_slots, weights.tolist(), strict=True):
            nodes[slot] = weight(value)
        for slot in [*self._operations, len(nodes) - 1]:
            if nodes[slot].weights:
                nodes[slot] = nodes[slot].with_children([nodes[each] for each in self.operands[slot]])
        return nodes
