"""Turns a graph into a list of calls to compiled kernels, which process a block of rows at a time."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from game.program.graph import Node, entry_for
from game.program.native import kernels
from game.program.native.compiler import addresses_of
from game.program.native.instructions import INSTRUCTIONS, Call, Slots

_VIEWS = ("input", "pick", "join", "named")
"""The operations that need no instruction, since they only select or regroup columns already in memory."""
_KERNEL_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
"""The ctypes signature of a compiled kernel. ctypes releases the GIL while one runs."""
_CACHE_LINE = 64


class _Workspace:
    """Allocates slots of working memory, each of which holds one column of a block of rows.

    The most recently freed slots are reused first, since they are still in the cache.
    """

    def __init__(self, inputs: int) -> None:
        self.size = inputs
        self._free: list[int] = []

    def reserve(self, count: int) -> np.ndarray:
        reused = self._free[max(0, len(self._free) - count) :]
        del self._free[len(self._free) - len(reused) :]
        first_new, self.size = self.size, self.size + count - len(reused)
        return np.array([*reused, *range(first_new, self.size)], dtype=np.int32)

    def release(self, slots: np.ndarray) -> None:
        self._free += slots.tolist()

    def scratch(self, count: int) -> np.ndarray:
        """Return slots that are free again after the next instruction."""
        slots = self.reserve(count)
        self.release(slots)
        return slots


def _dying_after(nodes: Sequence[Node]) -> dict[Node, list[Node]]:
    """Return for each node the results whose memory can be freed once it has run (liveness analysis)."""
    last_read = {nodes[-1]: len(nodes)}
    for place, node in reversed(list(enumerate(nodes))):
        needed_until = last_read[node] if node.operation in _VIEWS else place
        for operand in node.operands:
            last_read[operand] = max(needed_until, last_read.get(operand, 0))
    dying: dict[Node, list[Node]] = {}
    for node, place in last_read.items():
        if node.operation not in _VIEWS and place < len(nodes):
            dying.setdefault(nodes[place], []).append(node)
    return dying


def _word(argument: Any) -> int:
    return argument.ctypes.data if isinstance(argument, np.ndarray) else int(argument)


class Assembly:
    """A graph compiled into a list of kernel calls, with the arrays that those calls point to.

    `nodes` must be in topological order, and `lanes` is the number of rows in a block.
    """

    def __init__(self, nodes: Sequence[Node], inputs: int, lanes: int) -> None:
        workspace, dying = _Workspace(inputs), _dying_after(nodes)
        slots: dict[Node, np.ndarray] = {}
        self._calls: list[Call] = []
        for node in nodes:
            operands = [slots[operand] for operand in node.operands]
            if node.operation == "input":
                slots[node] = np.arange(inputs, dtype=np.int32)
            elif node.operation == "pick":
                slots[node] = operands[0][node.details[0]]
            elif node.operation in _VIEWS:
                slots[node] = np.concatenate([np.empty(0, dtype=np.int32), *operands])
            else:
                slots[node] = workspace.reserve(node.width)
                own = Slots(slots[node], workspace.scratch, lanes)
                self._calls.append(entry_for(node, INSTRUCTIONS)(own, *operands, *node.details))
            for dead in dying.get(node, ()):
                workspace.release(slots[dead])
        addresses = addresses_of([kernels.run, *(call.kernel for call in self._calls)], lanes)
        words: list[int] = []
        for kernel, arguments in self._calls:
            words += [2 + len(arguments), addresses[kernel], *map(_word, arguments)]
        self._instructions, self._result = np.array(words, dtype=np.int64), slots[nodes[-1]]
        self._run, self._bytes = _KERNEL_TYPE(addresses[kernels.run]), 8 * lanes * workspace.size

    def run(self, values: np.ndarray) -> np.ndarray:
        """Return the graph's output for `values`, a C-contiguous matrix of doubles.

        Each call has its own working memory, so it is thread-safe.
        """
        results = np.empty((len(values), len(self._result)))
        memory = np.empty(self._bytes + _CACHE_LINE, dtype=np.uint8)
        program, outputs = (self._instructions, len(self._instructions)), (self._result, len(self._result))
        arguments = (*program, values, values.shape[1], results, *outputs, len(values))
        words = np.array([_word(each) for each in arguments], dtype=np.int64)
        start = _word(memory)
        self._run(start + -start % _CACHE_LINE, _word(words))
        return results
