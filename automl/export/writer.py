"""Collects the nodes and constants of an ONNX file."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from automl.version import __version__
from game.program.graph import Graph
from game.program.tracing import Traced

ML = "ai.onnx.ml"
_OPSETS, _IR_VERSION = {"": 21, ML: 5}, 10


class Writer:
    """Collects the nodes and constants of an ONNX graph.

    It names tensors so that they cannot clash with the inputs, and stores equal constants once.
    """

    def __init__(self, inputs: Sequence[str]) -> None:
        self.first_input = inputs[0]
        self.nodes: list[NodeProto] = []
        self._constants: dict[bytes, TensorProto] = {}
        self._program = Graph()
        self._prefix = "_"
        while any(name.startswith(self._prefix) for name in inputs):
            self._prefix += "_"

    def _new_name(self) -> str:
        return f"{self._prefix}{len(self.nodes) + len(self._constants)}"

    def constant(self, array: np.ndarray) -> str:
        tensor = numpy_helper.from_array(array)
        digest = hashlib.sha256(tensor.SerializeToString()).digest()
        tensor.name = self._new_name()
        return self._constants.setdefault(digest, tensor).name

    def node(self, operator: str, *inputs: Any, outputs: int = 1, domain: str = "", **attributes: Any) -> str:
        """Add an ONNX node, and return the name of its first output.

        Inputs are tensor names or constant arrays. Further outputs have the same name followed by `+`, `++` and
        so on.
        """
        names = [each if isinstance(each, str) else self.constant(np.asarray(each)) for each in inputs]
        stated = {
            key: numpy_helper.from_array(each) if isinstance(each, np.ndarray) else each
            for key, each in attributes.items()
        }
        # onnxruntime 1.21 names a fused node after those that it replaces, and refuses two of one name.
        name = self._new_name()
        results = [name + "+" * more for more in range(outputs)]
        self.nodes.append(helper.make_node(operator, names, results, name, domain=domain, **stated))
        return name

    def cast(self, name: str, dtype: Any) -> str:
        return self.node("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def traced(self, name: str, width: int = 1) -> Traced:
        """Return a tensor of doubles as an input of the model's program."""
        return Traced.input(self._program, name, width)

    def as_model(self, inputs: Sequence[ValueInfoProto], outputs: Sequence[ValueInfoProto]) -> ModelProto:
        return helper.make_model(
            helper.make_graph(self.nodes, "automl", inputs, outputs, list(self._constants.values())),
            opset_imports=[helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="game-automl",
            producer_version=__version__,
        )
