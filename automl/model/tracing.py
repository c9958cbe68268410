"""A stand-in for a matrix of rows. A fitted model's `predict`, run on it, spells out what it computes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin


class Traced(NDArrayOperatorsMixin, ABC):
    """A traced matrix always has two axes: what NumPy would reduce to one is a single column here."""

    width: int

    @abstractmethod
    def applied(self, ufunc: str, *operands: Any) -> Any:
        """Apply a ufunc by element. An operand is a number, a row of numbers, or traced."""

    @abstractmethod
    def times(self, matrix: np.ndarray) -> Any: ...

    @abstractmethod
    def picked(self, columns: np.ndarray) -> Any: ...

    @abstractmethod
    def joined(self, parts: Sequence[Any]) -> Any: ...

    @property
    def shape(self) -> tuple[None, int]:
        return None, self.width

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return self

    def sum(self, axis: int = 1, keepdims: bool = True) -> Any:
        return self.times(np.ones((self.width, 1)))

    def mean(self, axis: int = 1, keepdims: bool = True) -> Any:
        return self.sum() / self.width

    def constant(self, row: np.ndarray) -> Any:
        """Return a matrix that has these numbers in every row."""
        return self.picked(np.zeros(len(row), dtype=int)).applied("constant", row)

    def __getitem__(self, index: tuple[slice, Any]) -> Any:
        return self if index[1] is None else self.picked(np.atleast_1d(np.arange(self.width)[index[1]]))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **in_place: Any) -> Any:
        if ufunc is np.matmul:
            return self.times(operands[1].reshape(self.width, -1))
        return self.applied(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, types: Any, given: Sequence[Any], named: Any) -> Any:
        if function is np.hstack:
            return self.joined(given[0])
        if function is np.clip:
            return np.minimum(np.maximum(given[0], given[1]), given[2])
        if function is np.where:
            return self.applied("where", *given)
        if function is np.ones_like:
            return self.constant(np.ones(self.width))
        if function is np.einsum and given[0] == "ij,ij->i":
            return (given[1] * given[2]).sum()
        return NotImplemented
