"""The column to predict: its task, its labels, and its codes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from automl.combinations import Trait
from automl.tables.cells import NO_ANSWER, Cells, key_of, numbers_in
from automl.tables.frames import require_single_values
from automl.tables.levels import Levels, twins_among
from game.errors import InputError, advice
from game.losses import Loss, plain_loss
from game.tasks import Task

MOST_CLASSES = 1000
LEAST_IDENTIFIERS = 50
_EXACT_DIGITS = 15


@dataclass(frozen=True, eq=False)
class Target(ABC):
    """The column to predict. Its subclasses hold all that differs between numbers and classes for a user.

    What differs for learning and scoring is in its `loss`.
    """

    name: str
    labels: np.ndarray | None = None
    """The classes in order, in the user's own type; None for regression."""

    output_noun: ClassVar[str]
    """What a column of the model's output is, as in "the mean probability"."""
    traits: ClassVar[frozenset[Trait]]

    @staticmethod
    def of(name: str, labels: np.ndarray | None) -> "Target":
        if labels is None:
            return NumericTarget(name)
        return BinaryTarget(name, labels) if len(labels) == 2 else ClassTarget(name, labels)

    @staticmethod
    def from_json(name: str, stored: Mapping[str, Any] | None) -> "Target":
        return Target.of(name, np.array(stored["labels"], dtype=stored["type"]) if stored else None)

    @property
    def classes(self) -> int:
        return len(self.label_list)

    @property
    def loss(self) -> Loss:
        """Log loss or squared error, whichever suits this target."""
        return plain_loss(self.classes)

    @property
    def task(self) -> Task:
        return self.loss.task

    @property
    @abstractmethod
    def description(self) -> str: ...

    @property
    @abstractmethod
    def label_list(self) -> list[Any]:
        """The labels as Python objects. A numeric target has none."""

    @property
    @abstractmethod
    def has_text_labels(self) -> bool: ...

    @property
    @abstractmethod
    def output_columns(self) -> pd.Index:
        """A frame's name for each column of the model's output."""

    @property
    @abstractmethod
    def output_names(self) -> list[str]:
        """A file's name for each column of the model's output."""

    @property
    @abstractmethod
    def region_names(self) -> list[str]:
        """A file's name for each column of a conformal interval or set."""

    @abstractmethod
    def output_phrase(self, column: object) -> str:
        """Return the words for one of the `output_columns`."""

    @abstractmethod
    def stored_labels(self) -> dict[str, Any] | None: ...

    @abstractmethod
    def encode(self, column: pd.Series) -> np.ndarray:
        """Return numbers or class codes, with NaN where the target is missing and -1 for an unknown class."""

    @abstractmethod
    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """Return each row's number, or the label whose column is largest."""

    @abstractmethod
    def for_user(self, outputs: np.ndarray) -> np.ndarray:
        """Return outputs in scikit-learn's shape: a vector of numbers, or a matrix of probabilities."""

    @abstractmethod
    def code_of(self, label: object) -> int: ...

    @abstractmethod
    def main_output(self, positive: int) -> int | None:
        """Return the one column that explanations are about; None if that is each row's predicted class."""

    def positive_code(self, label: object) -> int:
        if label is not None:
            raise InputError(
                f"A positive class needs two classes, but this is {self.description}; leave it out."
            )
        return 1

    def positive_label(self, positive: int) -> Any:
        """Return the label of the positive class. Only a binary target has one."""
        return None

    def threshold(self, decision: np.ndarray | None, positive: int) -> float | None:
        """Return the probability above which the positive class is predicted. Only a binary target has one."""
        return None


class NumericTarget(Target):
    description = "regression"
    output_noun = "prediction"
    traits = frozenset({Trait.NUMERIC_TARGET})

    @property
    def label_list(self) -> list[Any]:
        return []

    @property
    def has_text_labels(self) -> bool:
        return False

    @property
    def output_columns(self) -> pd.Index:
        return pd.Index(self.output_names)

    @property
    def output_names(self) -> list[str]:
        return ["prediction"]

    @property
    def region_names(self) -> list[str]:
        return ["low", "high"]

    def output_phrase(self, column: object) -> str:
        return f"predicted {self.name}"

    def stored_labels(self) -> None:
        return None

    def encode(self, column: pd.Series) -> np.ndarray:
        require_single_values(column)
        return finite_target(numbers_in(column), column)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0]

    def for_user(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0]

    def code_of(self, label: object) -> int:
        raise InputError(f"The target {self.name!r} has no class {label!r}; it is a number.")

    def main_output(self, positive: int) -> int | None:
        return 0


class ClassTarget(Target):
    labels: np.ndarray
    output_noun = "probability"
    traits = frozenset({Trait.CLASSES, Trait.OVER_TWO_CLASSES})

    @property
    def description(self) -> str:
        return f"multiclass classification, {self.classes} classes"

    @cached_property
    def label_list(self) -> list[Any]:
        return pd.Index(self.labels).tolist()

    @property
    def has_text_labels(self) -> bool:
        return self.labels.dtype.kind in "OU"

    @property
    def output_columns(self) -> pd.Index:
        return pd.Index(self.labels)

    @property
    def output_names(self) -> list[str]:
        return [f"p_{label}" for label in self.label_list]

    @property
    def region_names(self) -> list[str]:
        return [f"in_{label}" for label in self.label_list]

    def output_phrase(self, column: object) -> str:
        return f"probability of class {column}"

    def stored_labels(self) -> dict[str, Any]:
        """A label of a type that neither JSON nor NumPy has, such as a Decimal, is kept as its text."""
        labels = self.labels
        listed = labels.astype(np.int64).tolist() if labels.dtype.kind in "mM" else labels.tolist()
        plain = [each if isinstance(each, str | int | float) else str(each) for each in listed]
        return {"labels": plain, "type": "object" if labels.dtype.kind in "OSU" else labels.dtype.name}

    def encode(self, column: pd.Series) -> np.ndarray:
        require_single_values(column)
        places, values = pd.factorize(blanks_as_missing(column))
        return np.append(np.array(list(map(self._code_of, values.tolist())), dtype=float), np.nan)[places]

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return self.labels[outputs.argmax(axis=1)]

    def for_user(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def code_of(self, label: object) -> int:
        code = self._code_of(label)
        if not code >= 0:
            raise InputError(f"The target {self.name!r} has no class {label!r}; {advice(label, self.labels)}")
        return int(code)

    def main_output(self, positive: int) -> int | None:
        return None

    @cached_property
    def _spellings(self) -> tuple[dict[str, int], Levels]:
        labels = self.label_list
        return {str(label): code for code, label in enumerate(labels)}, Levels(list(map(key_of, labels)))

    def _code_of(self, value: object) -> float:
        """Return the class as it is written, or else the only one in another spelling; -1 if there is none."""
        exact, levels = self._spellings
        if (code := exact.get(str(value))) is not None:
            return code
        if (key := key_of(value)).lower() in NO_ANSWER and key not in exact:
            return np.nan
        return -1 if (code := levels.code_of(key)) is None else code


class BinaryTarget(ClassTarget):
    description = "binary classification"
    traits = frozenset({Trait.CLASSES})

    def main_output(self, positive: int) -> int | None:
        return positive

    def positive_code(self, label: object) -> int:
        return 1 if label is None else self.code_of(label)

    def positive_label(self, positive: int) -> Any:
        return self.labels[positive]

    def threshold(self, decision: np.ndarray | None, positive: int) -> float | None:
        return 0.5 if decision is None else float(decision[1 - positive] / decision.sum())


def as_written(column: pd.Series, are_labels: bool = False) -> pd.Series:
    """Return a file's target as numbers, unless that would merge or change what may be labels."""
    held = pd.api.types.infer_dtype(column)
    if held == "decimal":
        column = column.map(str, na_action="ignore")
    elif held != "string":
        return column
    cells = Cells.of(column)
    if not are_numbers(cells):
        return column.str.strip()
    if not all(key.lstrip("-").isdecimal() for key in cells.present):
        return (
            column.str.strip()
            if are_labels or twins_among(cells.present, LEAST_IDENTIFIERS)
            else as_numbers(column)
        )
    if max(map(len, cells.present)) <= _EXACT_DIGITS:
        return as_numbers(column)
    wholes = [int(key) if key.lstrip("-").isdecimal() else None for key in cells.keys]
    if not all(abs(each or 0) < 2**63 for each in wholes):
        return column.str.strip()
    return pd.Series(pd.array([*wholes, None], dtype="Int64")[cells.places], column.index, name=column.name)


def as_numbers(column: pd.Series) -> pd.Series:
    """Return text as numbers: floats if it has decimal points and no words, and else the narrowest type."""
    numbers = pd.Series(numbers_in(column), column.index, name=column.name)
    has_words = numbers.count() < column.count()
    return (
        numbers if not has_words and column.str.contains(".", regex=False).any() else numbers.convert_dtypes()
    )


def are_numbers(cells: Cells) -> bool:
    return cells.are_numbers() and len(cells.present) > 1 and not {"true", "false"} & set(cells.keys)


def is_missing(column: pd.Series) -> np.ndarray:
    return blanks_as_missing(column).isna().to_numpy()


def blanks_as_missing(column: pd.Series) -> pd.Series:
    return column.mask(Cells.of(column).places < 0) if column.dtype.kind == "O" else column


def finite_target(numbers: np.ndarray, column: pd.Series) -> np.ndarray:
    if len(rows := column.index[np.isinf(numbers)] + 1):
        listed = f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:5]))}{' and others' * (len(rows) > 5)}"
        raise InputError(
            f"The target {column.name!r} is infinite in {listed} (counted from 1); correct or remove them."
        )
    return numbers
