"""Arithmetic that is written down in place of being done."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from automl.model.tracing import Traced
from automl.printing import printable

Sum = dict[str, float]
"""A sum maps each atom to its factor. The atom "" is the number one."""
_LONGEST_INLINE, _MOST_LINES = 50, 60
_FUNCTIONS = {"minimum": "min", "maximum": "max"}


class TooLongError(Exception):
    pass


def name_of(column: str) -> str:
    return column if column.isidentifier() else f"`{printable(column)}`"


def quoted(label: object) -> str:
    return printable(json.dumps(str(label), ensure_ascii=False))


def written(total: Sum) -> str:
    pieces = [
        f"{'-' if factor < 0 else '+'} "
        + (atom if atom and abs(factor) == 1 else f"{abs(factor):.6g}{'*' * bool(atom)}{atom}")
        for atom, factor in sorted(total.items(), key=lambda pair: not pair[0])
        if abs(factor) > 1e-300
    ]
    text = " ".join(pieces).removeprefix("+ ") or "0"
    return f"-{text[2:]}" if text.startswith("- ") else text


class Sheet:
    """A sheet holds the long parts of a formula, each under a name that no column has."""

    def __init__(self, taken: Collection[str]) -> None:
        self.names: dict[str, str] = {}
        self._letter = "u"
        while any(name.startswith(self._letter) and name[len(self._letter) :].isdigit() for name in taken):
            self._letter += "_"

    def short(self, total: Sum, alone: bool = False) -> str:
        """Return a sum as one operand, or a name for a long one. With `alone`, it needs no brackets."""
        if len(text := written(total)) <= _LONGEST_INLINE:
            return text if alone or text.isidentifier() or text.isdigit() else f"({text})"
        if len(self.names) > _MOST_LINES:
            raise TooLongError
        return self.names.setdefault(text, f"{self._letter}{len(self.names) + 1}")


@dataclass(eq=False)
class Terms(Traced):
    sums: list[Sum]
    sheet: Sheet

    def __post_init__(self) -> None:
        self.width = len(self.sums)

    def applied(self, ufunc: str, *operands: Any) -> "Terms":
        lists = [
            each.sums if isinstance(each, Terms) else [{"": float(one)} for one in np.ravel(each)]
            for each in operands
        ]
        width = max(map(len, lists))
        return Terms(
            [self._one(ufunc, *(each[at % len(each)] for each in lists)) for at in range(width)], self.sheet
        )

    def _one(self, ufunc: str, first: Sum, second: Sum | None = None) -> Sum:
        short = self.sheet.short
        if ufunc == "constant":
            return first
        if ufunc == "negative":
            return _blend([first], [-1])
        if second is None:
            return {f"{short(first)}**2" if ufunc == "square" else f"{ufunc}({short(first, True)})": 1}
        if ufunc in ("add", "subtract"):
            return _blend([first, second], [1, 1 if ufunc == "add" else -1])
        if ufunc == "multiply":
            for one, other in ((first, second), (second, first)):
                if set(one) <= {""}:
                    return _blend([other], [one.get("", 0)])
            return {f"{short(first)}*{short(second)}": 1}
        if ufunc == "divide":
            if set(second) <= {""}:
                return _blend([first], [1 / second[""]])
            return {f"{short(first)}/({short(second, True)})": 1}
        if ufunc not in _FUNCTIONS:
            raise TypeError(ufunc)
        return {f"{_FUNCTIONS[ufunc]}({short(first, True)}, {short(second, True)})": 1}

    def times(self, matrix: np.ndarray) -> "Terms":
        return Terms([_blend(self.sums, factors) for factors in matrix.T.tolist()], self.sheet)

    def picked(self, columns: np.ndarray) -> "Terms":
        return Terms([self.sums[column] for column in columns], self.sheet)

    def joined(self, parts: Sequence["Terms"]) -> "Terms":
        return Terms([total for part in parts for total in part.sums], self.sheet)


def _blend(sums: Sequence[Sum], factors: Sequence[float]) -> Sum:
    total: Sum = {}
    for each, factor in zip(sums, factors, strict=True):
        for atom, own in each.items():
            total[atom] = total.get(atom, 0) + factor * own
    return {atom: factor for atom, factor in total.items() if factor}
