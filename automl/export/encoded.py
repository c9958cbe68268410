"""The encoding of numbers, durations and dates as a part of the program, which every export shares."""

from typing import Any

import numpy as np

from automl.tables.cells import LARGEST
from automl.tables.fields import Field
from game.expressions.primitives import capped
from game.program.tracing import Traced


def encoded_numbers(field: Field, column: Any) -> list[Traced]:
    """Return a field's encoded columns, from a traced column of its numbers, or of its seconds since 1970."""
    # A number that is too large to square is missing, unless the model is monotone in the column.
    if field.keeps_order:
        column = capped(column, LARGEST)
    else:
        column = np.where(np.absolute(column) <= LARGEST, column, np.nan)
    if field.kind == "date":
        return field.date_parts(column)
    return [column]
