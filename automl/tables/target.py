"""The column to predict: its task, its class labels, and how its values are encoded as numbers."""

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
"""The number of distinct target values above which they may be identifiers or quantities, and not classes."""
_EXACT_DIGITS = 15


@dataclass(frozen=True, eq=False)
class Target(ABC):
    """The column to predict, which converts between the user's values and the numbers that models use.

    Its subclasses hold what differs between regression and classification for the user. What differs for
    learning and scoring is in its `loss`.
    """

    name: str
    labels: np.ndarray | None = None
    """The class labels in the order of their codes, in the user's own type; None for regression."""

    output_noun: ClassVar[str]
    """The noun that messages use for one of the model's outputs: "prediction" or "probability"."""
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
        """The default loss for this target: log loss for classes, and squared error for numbers."""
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
        """The column names for a pandas frame of the model's output: the class labels, or "prediction"."""

    @property
    @abstractmethod
    def output_names(self) -> list[str]:
        """The column names for a file of the model's output: `p_<label>` for each class, or "prediction"."""

    @property
    @abstractmethod
    def region_names(self) -> list[str]:
        """A file's column names for a conformal interval (`low`, `high`) or prediction set (`in_<label>`)."""

    @abstractmethod
    def output_phrase(self, column: object) -> str:
        """Return a phrase that describes one of the `output_columns`, such as "probability of class yes"."""

    @abstractmethod
    def stored_labels(self) -> dict[str, Any] | None: ...

    @abstractmethod
    def encode(self, column: pd.Series) -> np.ndarray:
        """Return numbers or class codes, with NaN where the target is missing and -1 for an unknown class."""

    @abstractmethod
    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """Return each row's prediction in the user's terms: its number, or the label of its likeliest class."""

    @abstractmethod
    def for_user(self, outputs: np.ndarray) -> np.ndarray:
        """Return outputs in scikit-learn's shape: a vector of numbers, or a matrix of probabilities."""

    @abstractmethod
    def code_of(self, label: object) -> int: ...

    @abstractmethod
    def main_output(self, positive: int) -> int | None:
        """Return the index of the output that explanations describe, or None for each row's predicted class."""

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
        """Return the labels and their dtype in a form that JSON can store.

        A label of a type that neither JSON nor NumPy has, such as a Decimal, is stored as its text.
        """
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
        """Return a value's class code, matching its exact text first, and then allowing for other spellings.

        The code is NaN for a word that means missing, and -1 for an unknown class.
        """
        exact, levels = self._spellings
        code = exact.get(str(value))
        if code is not None:
            return code
        key = key_of(value)
        if key.lower() in NO_ANSWER and key not in exact:
            return np.nan
        code = levels.code_of(key)
        return -1 if code is None else code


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
    """Convert a file's target from text to numbers, unless that would merge or alter possible labels."""
    held = pd.api.types.infer_dtype(column)
    if held == "decimal":
        column = column.map(str, na_action="ignore")
    elif held != "string":
        return column
    cells = Cells.of(column)
    if not are_numbers(cells):
        return column.str.strip()
    if not all(key.lstrip("-").isdecimal() for key in cells.present):
        if are_labels or twins_among(cells.present, LEAST_IDENTIFIERS):
            return column.str.strip()
        return as_numbers(column)
    if max(map(len, cells.present)) <= _EXACT_DIGITS:
        return as_numbers(column)
    wholes = [int(key) if key.lstrip("-").isdecimal() else None for key in cells.keys]
    if not all(abs(each or 0) < 2**63 for each in wholes):
        return column.str.strip()
    return pd.Series(pd.array([*wholes, None], dtype="Int64")[cells.places], column.index, name=column.name)


def as_numbers(column: pd.Series) -> pd.Series:
    """Convert a column of text to numbers.

    They are floats if the text has decimal points and no words for missing, and otherwise get the nullable
    dtype that fits them, such as integers.
    """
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
    """Return the target's numbers, or raise an error that names the rows in which they are infinite."""
    rows = column.index[np.isinf(numbers)] + 1
    if len(rows):
        noun = "rows" if len(rows) > 1 else "row"
        listed = f"{noun} {', '.join(map(str, rows[:5]))}"
        if len(rows) > 5:
            listed += " and others"
        raise InputError(
            f"The target {column.name!r} is infinite in {listed} (counted from 1); correct or remove them."
        )
    return numbers
