"""A training table that has been read already, and has got its aggregates of related tables."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from automl.tables.examples import Examples
from automl.tables.related import RelatedInputs


@dataclass(frozen=True, eq=False)
class JoinedTable:
    examples: Examples
    """The training rows, whose last input columns are the aggregates."""
    related: RelatedInputs
    extend: Callable[[Examples], Examples]
    """A function that gives the aggregates to other rows, such as the validation rows."""
    is_taken: np.ndarray
    """A mask of the user's rows that are in `examples`. Of a very long table, only a sample is."""
    is_seen: np.ndarray | None = None
    """A mask of the `examples` whose targets took part in choosing the aggregates, if those were searched."""
