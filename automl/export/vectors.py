"""Arrays of any shape in an ONNX graph, for what has no fixed number of columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper

from automl.export.writer import ML, Writer


def _operator(name: str) -> Callable[["Vector", Any], "Vector"]:
    return lambda self, other: self.made(name, self, other)


@dataclass(frozen=True)
class Vector:
    """A tensor in an ONNX graph, whose methods and operators add nodes to that graph.

    Both operands of an operator must have the same type: int64, double or bool.
    """

    writer: Writer
    name: str

    __add__, __sub__, __mul__, __truediv__, __mod__ = map(_operator, ("Add", "Sub", "Mul", "Div", "Mod"))
    __and__, __or__, __gt__, equals = map(_operator, ("And", "Or", "Greater", "Equal"))

    def made(self, operator: str, *inputs: Any, **attributes: Any) -> "Vector":
        """Add an ONNX node with this operator and these inputs, and return its output."""
        names = [each.name if isinstance(each, Vector) else each for each in inputs]
        return Vector(self.writer, self.writer.node(operator, *names, **attributes))

    def __invert__(self) -> "Vector":
        return self.made("Not", self)

    def __getitem__(self, span: slice) -> "Vector":
        return self.made("Slice", self, [span.start or 0], [span.stop or np.iinfo(np.int64).max])

    def astype(self, dtype: type) -> "Vector":
        return self.made("Cast", self, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshaped(self, *shape: int) -> "Vector":
        return self.made("Reshape", self, list(shape))

    def followed_by(self, *others: Any, axis: int = 0) -> "Vector":
        return self.made("Concat", self, *others, axis=axis)

    def where(self, mask: "Vector") -> "Vector":
        """Return the entries that the mask marks."""
        return self.made("Compress", self, mask, axis=0)

    def in_table(self, table: Any) -> "Vector":
        """Return `table[self]`: the entries of the table at the indices that this vector holds."""
        return self.made("Gather", table, self)

    @property
    def length(self) -> "Vector":
        return self.made("Shape", self, end=1)

    def counting(self) -> "Vector":
        """Return 0, 1, ..., n - 1, where n is the single number that this vector holds."""
        return self.made("Range", 0, self.made("Squeeze", self), 1)

    def running_count(self) -> "Vector":
        return self.made("CumSum", self.astype(np.int64), 0)

    def before(self) -> "Vector":
        """Return this boolean vector shifted right by one place, with False as the first entry."""
        return self.made("Concat", [False], self[:-1], axis=0)

    def after(self, last: bool = False) -> "Vector":
        """Return this boolean vector shifted left by one place, with `last` as the last entry."""
        return self[1:].followed_by([last])

    def occurrences(self) -> "Vector":
        """Return how often each entry's value occurs."""
        name = self.made("Unique", self, outputs=4).name
        return Vector(self.writer, f"{name}++").in_table(f"{name}+++").astype(float)

    def places_among(self, keys: np.ndarray) -> "Vector":
        """Return each entry's index in `keys`, or `len(keys)` for an entry that is not among them."""
        if not len(keys):
            return self * 0
        known = {"keys_tensor": keys.astype(np.int64), "values_tensor": np.arange(len(keys))}
        return self.made("LabelEncoder", self, domain=ML, default_tensor=np.array([len(keys)]), **known)

    def summed_by(self, owners: "Vector", count: "Vector", dtype: type = float) -> "Vector":
        """Return group sums along the first axis. `owners` gives each entry's group, from 0 to `count` - 1."""
        shape = count.followed_by(self.made("Shape", self, start=1))
        zeros = self.made("ConstantOfShape", shape, value=np.zeros(1, dtype))
        # onnxruntime's ScatterND adds in several threads without a lock, and so loses terms.
        column = self.made("Concat", [-1], self.made("Shape", self, start=1) * 0 + 1, axis=0)
        places = self.made("Expand", self.made("Reshape", owners, column), self.made("Shape", self))
        return self.made("ScatterElements", zeros, places, self, reduction="add")
