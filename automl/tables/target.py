"""The column to predict: its task, its labels, and its codes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.tables.cells import NO_ANSWER, Cells, holds_numbers, key_of, numbers_in
from automl.tables.frames import require_single_values
from automl.tables.levels import Levels, twins_among
from game.errors import InputError, advice
from game.metrics import all_metrics
from game.shape import CLASSIFICATION, REGRESSION, Task

MOST_CLASSES = 1000
TASKS = dict.fromkeys(("binary", "multiclass", "classification"), CLASSIFICATION) | {"regression": REGRESSION}
_MOST_INFERRED_CLASSES = 20
_LEAST_IDENTIFIERS = 50
_EXACT_DIGITS = 15
_NO_IDENTIFIER = "it looks like an identifier, so choose another target, or regression for a quantity"


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    labels: np.ndarray | None = None
    """The classes in order, in the user's own type; None for regression."""

    @property
    def classes(self) -> int:
        return 0 if self.labels is None else len(self.labels)

    @property
    def task(self) -> Task:
        return CLASSIFICATION if self.classes else REGRESSION

    @property
    def description(self) -> str:
        if self.classes > 2:
            return f"multiclass classification, {self.classes} classes"
        return "binary classification" if self.classes else "regression"

    def stored_labels(self) -> dict[str, Any] | None:
        """A label of a type that neither JSON nor NumPy has, such as a Decimal, is kept as its text."""
        if (labels := self.labels) is None:
            return None
        listed = labels.astype(np.int64).tolist() if labels.dtype.kind in "mM" else labels.tolist()
        plain = [each if isinstance(each, str | int | float) else str(each) for each in listed]
        return {"labels": plain, "type": "object" if labels.dtype.kind in "OSU" else labels.dtype.name}

    @staticmethod
    def from_json(name: str, classes: Mapping[str, Any] | None) -> "Target":
        return Target(name, np.array(classes["labels"], dtype=classes["type"]) if classes else None)

    @cached_property
    def _spellings(self) -> tuple[dict[str, int], Levels]:
        labels = pd.Index(self.labels).tolist()
        return {str(label): code for code, label in enumerate(labels)}, Levels(list(map(key_of, labels)))

    def _code_of(self, value: object) -> float:
        """Return the class as it is written, or else the only one in another spelling; -1 if there is none."""
        exact, levels = self._spellings
        if (code := exact.get(str(value))) is not None:
            return code
        if (key := key_of(value)).lower() in NO_ANSWER and key not in exact:
            return np.nan
        return -1 if (code := levels.code_of(key)) is None else code

    def encode(self, column: pd.Series) -> np.ndarray:
        """Return numbers or class codes, with NaN where the target is missing and -1 for an unknown class."""
        require_single_values(column)
        if self.labels is None:
            return finite_target(numbers_in(column), column)
        places, values = pd.factorize(_blanks_as_missing(column))
        return np.append(np.array(list(map(self._code_of, values.tolist())), dtype=float), np.nan)[places]

    def positive_code(self, label: object) -> int:
        if label is None:
            return 1
        if self.labels is None or self.classes != 2:
            raise InputError(
                f"A positive class needs two classes, but this is {self.description}; leave it out."
            )
        return self.code_of(label)

    def code_of(self, label: object) -> int:
        if self.labels is None or not (code := self._code_of(label)) >= 0:
            known = () if self.labels is None else self.labels
            raise InputError(f"The target {self.name!r} has no class {label!r}; {advice(label, known)}")
        return int(code)


def as_written(column: pd.Series, are_labels: bool = False) -> pd.Series:
    """Return a file's target as numbers, unless that would merge or change what may be labels."""
    held = pd.api.types.infer_dtype(column)
    if held == "decimal":
        column = column.map(str, na_action="ignore")
    elif held != "string":
        return column
    cells = Cells.of(column)
    if not _are_numbers(cells):
        return column.str.strip()
    if not all(key.lstrip("-").isdecimal() for key in cells.present):
        return (
            column.str.strip()
            if are_labels or twins_among(cells.present, _LEAST_IDENTIFIERS)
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


def _are_numbers(cells: Cells) -> bool:
    return cells.are_numbers() and len(cells.present) > 1 and not {"true", "false"} & set(cells.keys)


def inferred_task(column: pd.Series) -> Task:
    """Return classification for text, for two values, and for a few whole numbers that repeat."""
    if not holds_numbers(column):
        if isinstance(column.dtype, pd.CategoricalDtype) or not _are_numbers(cells := Cells.of(column)):
            return CLASSIFICATION
        if twins := twins_among(cells.present, _LEAST_IDENTIFIERS):
            raise InputError(
                f"The target {column.name!r} has {twins[0]} and {twins[1]}, which may be two labels or one "
                "number; give --task classification or --task regression."
            )
    numbers = finite_target(numbers_in(column), column)
    numbers = numbers[~np.isnan(numbers)]
    distinct = np.unique(numbers)
    few = len(distinct) <= min(_MOST_INFERRED_CLASSES, len(numbers) / 2) and not (distinct % 1).any()
    return CLASSIFICATION if few or len(distinct) <= 2 else REGRESSION


def infer_target(column: pd.Series, task: Task) -> Target:
    name = str(column.name)
    if task == REGRESSION:
        return Target(name)
    present = _blanks_as_missing(column).dropna()
    places, distinct = present.factorize()
    distinct = pd.Series(distinct, dtype=object if present.dtype.kind == "O" else None)
    values = np.asarray(distinct.infer_objects())
    if holds_numbers(pd.Series(values[:1], name=name)):
        finite_target(numbers_in(column), column)
    try:
        labels, codes = np.unique(values, return_inverse=True)
    except TypeError:
        raise InputError(
            f"The target {name!r} mixes text with other types; give its labels one type."
        ) from None
    are_labels = isinstance(column.dtype, pd.CategoricalDtype)
    if labels.dtype.kind == "f" and len(labels) > 2 and (labels % 1).any() and not are_labels:
        raise InputError(
            f"Unknown label type: the target {name!r} is continuous, so it needs regression; "
            f"if its numbers are labels, give --type {f'{name}=category'!r}."
        )
    if len(labels) == 1:
        only = labels.tolist()[0]
        raise InputError(
            f"The target {name!r} has only one class, {only!r}; give rows of at least two classes."
        )
    is_identifier = len(labels) > max(_LEAST_IDENTIFIERS, 0.9 * len(present))
    if len(labels) > MOST_CLASSES:
        found = f"{len(labels):,} classes, such as {labels.tolist()[-1]!r}, and the limit is {MOST_CLASSES:,}"
        cure = "merge classes, or give plain numbers and --task regression"
        raise InputError(f"The target {name!r} has {found}; {_NO_IDENTIFIER if is_identifier else cure}.")
    if is_identifier:
        raise InputError(
            f"The target {name!r} has {len(labels):,} classes in {len(present):,} rows; {_NO_IDENTIFIER}."
        )
    if single := labels[np.bincount(codes[places]) == 1].tolist():
        others = f" (as do {len(single) - 1} more)" if len(single) > 1 else ""
        warn(f"The class {single[0]!r} has a single row{others}, too few to learn from.")
    return Target(name, labels)


def is_missing(column: pd.Series) -> np.ndarray:
    return _blanks_as_missing(column).isna().to_numpy()


def _blanks_as_missing(column: pd.Series) -> pd.Series:
    return column.mask(Cells.of(column).places < 0) if column.dtype.kind == "O" else column


def finite_target(numbers: np.ndarray, column: pd.Series) -> np.ndarray:
    if len(rows := column.index[np.isinf(numbers)] + 1):
        listed = f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:5]))}{' and others' * (len(rows) > 5)}"
        raise InputError(
            f"The target {column.name!r} is infinite in {listed} (counted from 1); correct or remove them."
        )
    return numbers


def target_for(task: str | None, metric: str | None = None) -> Callable[[pd.Series], Target]:
    """Return the function that reads answers under the task that the user named, if any."""
    if task is not None and task not in TASKS:
        raise InputError(f"There is no task {task!r}; {advice(task, TASKS)}")

    def target_of(answers: pd.Series) -> Target:
        if task is None:
            named = all_metrics().get(metric or "")
            # A metric settles what a few whole numbers are, but cannot make numbers of text.
            return infer_target(
                answers, named.task if named and answers.dtype.kind in "iuf" else inferred_task(answers)
            )
        target = infer_target(answers, TASKS[task])
        if task == "binary" and target.classes > 2:
            found = f"{target.name!r} has {target.classes} classes"
            raise InputError(f"The target {found}, so it is not binary; use --task multiclass.")
        return target

    return target_of
