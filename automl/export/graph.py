"""An ONNX graph that grows as NumPy's operators are applied to its tensors."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from automl.model.tracing import Traced
from automl.version import __version__

ML = "ai.onnx.ml"
_OPSETS, _IR_VERSION = {"": 21, ML: 5}, 10
_OPERATORS = {
    **{name.lower(): name for name in ("Add", "Exp", "Floor", "Log", "Sin", "Sqrt", "Tanh")},
    "absolute": "Abs",
    **{
        name: name[:3].title()
        for name in ("subtract", "multiply", "divide", "power", "negative", "minimum", "maximum")
    },
}
_TESTS = {"greater": "Greater", "less": "Less", "less_equal": "LessOrEqual", "equal": "Equal", "isnan": "IsNaN"}


class Graph:
    """A graph writes equal constants and equal nodes once, so members share their preprocessing."""

    def __init__(self, taken: Collection[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names: dict[bytes, str] = {}
        self._prefix = "_"
        while any(name.startswith(self._prefix) for name in taken):
            self._prefix += "_"

    def _named(self, content: bytes) -> tuple[str, bool]:
        """Return the name of this content in the graph, and whether it is new."""
        is_new = (key := hashlib.sha256(content).digest()) not in self._names
        return self._names.setdefault(key, f"{self._prefix}{len(self._names)}"), is_new

    def constant(self, array: np.ndarray) -> str:
        tensor = numpy_helper.from_array(array)
        tensor.name, is_new = self._named(tensor.SerializeToString())
        if is_new:
            self.constants.append(tensor)
        return tensor.name

    def node(self, operator: str, *inputs: Any, outputs: int = 1, domain: str = "", **attributes: Any) -> str:
        """Add a node whose inputs are names, tensors or arrays; return its name. Further outputs add a +."""
        names = [
            each
            if isinstance(each, str)
            else each.name
            if isinstance(each, Tensor)
            else self.constant(np.asarray(each))
            for each in inputs
        ]
        stated = {
            key: numpy_helper.from_array(each) if isinstance(each, np.ndarray) else each
            for key, each in attributes.items()
        }
        node = helper.make_node(operator, names, [], domain=domain, **stated)
        name, is_new = self._named(node.SerializeToString())
        if is_new:
            # onnxruntime 1.21 names a fused node after those that it replaces, and refuses two of one name.
            node.name = name
            node.output.extend(name + "+" * more for more in range(outputs))
            self.nodes.append(node)
        return name

    def as_model(self, inputs: Sequence[ValueInfoProto], outputs: Sequence[ValueInfoProto]) -> ModelProto:
        return helper.make_model(
            helper.make_graph(self.nodes, "automl", inputs, outputs, self.constants),
            opset_imports=[helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="game-automl",
            producer_version=__version__,
        )


@dataclass(eq=False)
class Tensor(Traced):
    """A tensor is a matrix in the graph. A comparison gives ones and zeros in its operands' type."""

    graph: Graph
    name: str
    width: int
    dtype: Any = np.float64

    def made(self, operator: str, *inputs: Any, width: int | None = None, **attributes: Any) -> "Tensor":
        """Return a new tensor of this one's type."""
        return Tensor(
            self.graph, self.graph.node(operator, *inputs, **attributes), width or self.width, self.dtype
        )

    def astype(self, dtype: Any, copy: bool = True) -> "Tensor":
        return self if np.dtype(dtype) == self.dtype else self._cast(self.name, self.width, dtype)

    def _cast(self, name: str, width: int, dtype: Any) -> "Tensor":
        cast = self.graph.node("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
        return Tensor(self.graph, cast, width, np.dtype(dtype))

    def applied(self, ufunc: str, *operands: Any) -> "Tensor":
        if ufunc == "constant":
            return np.isnan(self).astype(float) * 0 + operands[0]
        if ufunc == "square":
            return self * self
        if ufunc == "where":
            test, *choices = operands
            return self.made("Where", test.astype(bool), *choices)
        if ufunc not in _OPERATORS | _TESTS:
            raise TypeError(f"ONNX is not given {ufunc}")
        dtype = np.result_type(*(getattr(each, "dtype", each) for each in operands))
        width = max(each.width if isinstance(each, Tensor) else np.size(each) for each in operands)
        inputs = [
            each.astype(dtype) if isinstance(each, Tensor) else np.asarray(each, dtype) for each in operands
        ]
        name = self.graph.node((_OPERATORS | _TESTS)[ufunc], *inputs)
        return self._cast(name, width, dtype) if ufunc in _TESTS else Tensor(self.graph, name, width, dtype)

    def filled(self, value: float) -> "Tensor":
        """Return the tensor with `value` in place of NaN."""
        return self.made("Where", self.graph.node("IsNaN", self), np.array(value, self.dtype), self)

    def times(self, matrix: np.ndarray) -> "Tensor":
        own = self.astype(dtype := np.result_type(self.dtype, matrix))
        stored = self._cast(self.graph.constant(matrix), 0, dtype) if matrix.dtype != dtype else matrix
        return own.made("MatMul", own, stored, width=matrix.shape[1])

    def picked(self, columns: np.ndarray) -> "Tensor":
        if np.array_equal(columns, np.arange(self.width)):
            return self
        name = self.graph.node("Gather", self, columns.astype(np.int64), axis=1)
        return Tensor(self.graph, name, len(columns), self.dtype)

    def joined(self, parts: Sequence["Tensor"]) -> "Tensor":
        dtype = np.result_type(*(part.dtype for part in parts))
        kept = [part.astype(dtype) for part in parts if part.width]
        return kept[0].made("Concat", *kept, axis=1, width=sum(part.width for part in kept))

    def sum(self, axis: int = 1, keepdims: bool = True) -> "Tensor":
        return self.made("ReduceSum", self, np.array([1]), width=1)

    def max(self, axis: int = 1, keepdims: bool = True) -> "Tensor":
        return self.made("ReduceMax", self, np.array([1]), width=1)

    def argmax(self, axis: int = 1) -> "Tensor":
        return self._cast(self.graph.node("ArgMax", self, axis=1), 1, float)

    def least(self, count: int) -> tuple["Tensor", "Tensor"]:
        """Return each row's smallest values in order, and their places."""
        name = self.graph.node("TopK", self, np.array([count]), outputs=2, axis=1, largest=0)
        return Tensor(self.graph, name, count, self.dtype), Tensor(
            self.graph, f"{name}+", count, np.dtype(np.int64)
        )

    def looked_up(self, table: np.ndarray) -> "Tensor":
        """Return the sum of the table's rows at this tensor's places."""
        rows = self._cast(
            self.graph.node("Gather", table, self.astype(np.int64), axis=0), table.shape[1], float
        )
        return rows.made("ReduceSum", rows, np.array([1]), keepdims=0)
