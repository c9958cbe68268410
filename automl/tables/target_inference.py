"""Infers the task, and the classes if there are any, from the values of the target column."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.tables.cells import Cells, holds_numbers, numbers_in
from automl.tables.levels import twins_among
from automl.tables.target import (
    LEAST_IDENTIFIERS,
    MOST_CLASSES,
    NumericTarget,
    Target,
    are_numbers,
    blanks_as_missing,
    finite_target,
)
from game.errors import InputError, advice
from game.metrics import all_metrics
from game.tasks import CLASSIFICATION, REGRESSION, Task

TASKS = dict.fromkeys(("binary", "multiclass", "classification"), CLASSIFICATION) | {"regression": REGRESSION}
_MOST_INFERRED_CLASSES = 20
_NO_IDENTIFIER = "it looks like an identifier, so choose another target, or regression for a quantity"


def inferred_task(column: pd.Series, is_forecast: bool = False) -> Task:
    """Infer the task from the target: classification for text, two values, or a few integers that repeat.

    Any other target means regression. So do a few integers in a forecast, since they are counts there.
    """
    if not holds_numbers(column):
        if isinstance(column.dtype, pd.CategoricalDtype):
            return CLASSIFICATION
        cells = Cells.of(column)
        if not are_numbers(cells):
            return CLASSIFICATION
        if twins := twins_among(cells.present, LEAST_IDENTIFIERS):
            raise InputError(
                f"The target {column.name!r} has {twins[0]} and {twins[1]}, which may be two labels or one "
                "number; give --task classification or --task regression."
            )
    numbers = finite_target(numbers_in(column), column)
    numbers = numbers[~np.isnan(numbers)]
    distinct = np.unique(numbers)
    few = len(distinct) <= min(_MOST_INFERRED_CLASSES, len(numbers) / 2) and not (distinct % 1).any()
    return CLASSIFICATION if (few and not is_forecast) or len(distinct) <= 2 else REGRESSION


def infer_target(column: pd.Series, task: Task) -> Target:
    """Return the column's `Target` for the task, or raise an error if its values cannot serve as classes."""
    name = str(column.name)
    if task == REGRESSION:
        return NumericTarget(name)
    present = blanks_as_missing(column).dropna()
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
    is_identifier = len(labels) > max(LEAST_IDENTIFIERS, 0.9 * len(present))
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
    return Target.of(name, labels)


def target_for(
    task: str | None, metric: str | None = None, is_forecast: bool = False
) -> Callable[[pd.Series], Target]:
    """Return a function that makes a `Target` of a target column.

    The task is the one that the user named. Without one, it follows from the metric if the target is numeric,
    and is otherwise inferred from the values.
    """
    if task is not None and task not in TASKS:
        raise InputError(f"There is no task {task!r}; {advice(task, TASKS)}")

    def target_of(answers: pd.Series) -> Target:
        if task is None:
            named = all_metrics().get(metric or "")
            # A metric settles what a few whole numbers are, but cannot make numbers of text.
            return infer_target(
                answers,
                named.task if named and answers.dtype.kind in "iuf" else inferred_task(answers, is_forecast),
            )
        target = infer_target(answers, TASKS[task])
        if task == "binary" and target.classes > 2:
            found = f"{target.name!r} has {target.classes} classes"
            raise InputError(f"The target {found}, so it is not binary; use --task multiclass.")
        return target

    return target_of
