"""Runs a graph as machine code."""

import threading
from typing import Any

import numpy as np

from game.program.graph import Node, in_order

FEW_ROWS = 4
"""The largest batch that is run row by row, which is faster than running a mostly empty block."""


class NativeProgram:
    """Runs a graph as machine code. A row's result is bit-identical whether it comes alone or in a batch.

    >>> from game.program.graph import Graph
    >>> from game.program.tracing import Traced
    >>> rows = Traced.input(Graph(), "rows", 2)
    >>> NativeProgram((rows[:, 0] * rows[:, 1] + 1).node, 2).predict(np.array([[2.0, 3.0]]))
    array([[7.]])
    """

    def __init__(self, output: Node, inputs: int) -> None:
        self.inputs, self._nodes = inputs, in_order(output)
        self._assemblies: dict[bool, Any] = {}
        self._assembling = threading.Lock()

    def predict(self, values: np.ndarray) -> np.ndarray:
        if values.shape[1:] != (self.inputs,):
            raise ValueError(
                f"The program reads {self.inputs} columns, and was given the shape {values.shape}."
            )
        return self._assembly(len(values) > FEW_ROWS).run(np.ascontiguousarray(values, dtype=float))

    def _assembly(self, is_batch: bool) -> Any:
        with self._assembling:
            if is_batch not in self._assemblies:
                # LLVM is slow to import, and a worker may never need it.
                from game.program.native.assembly import Assembly
                from game.program.native.compiler import batch_lanes

                self._assemblies[is_batch] = Assembly(
                    self._nodes, self.inputs, batch_lanes() if is_batch else 1
                )
            return self._assemblies[is_batch]
