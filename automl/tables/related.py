"""The columns that a model computes from related tables: what it stores of them, and how given rows get them.

An aggregate is an ordinary column of the model, named by its expression. Rows that are given to the model get
these columns as they are read, so nothing after that point needs to know of the database.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import pandas as pd

from automl.printing import counted, listed
from automl.tables.names import found_as
from automl.tables.reading import Expected, Reading
from game.errors import InputError
from game.related.planning import plans_of
from game.related.plans import Plan
from game.related.reading import needed_columns
from game.related.schema import EXAMPLES
from game.related.schema import Schema as DatabaseSchema

NUMBERS = "numbers"
"""The format of cut-offs that are numbers, as the times of their database are."""


@dataclass(frozen=True)
class RelatedInputs:
    """A model's aggregates, and the schema of the tables that they read. It holds no row of those tables."""

    schema: DatabaseSchema
    aggregates: tuple[str, ...]
    """The expressions of the aggregates, which are also the names of their columns."""
    label_window: float = 0.0
    """How many days after its cut-off an example's target is known."""
    cutoff_format: str = ""
    """How the training table wrote its cut-offs: a format hint such as `dmy`, or `NUMBERS`, or nothing."""
    question: dict[str, Any] | None = None
    """The `table`, `target` and `where` of `Database.examples`, if that made the training table."""
    importances: dict[str, float] = field(default_factory=dict)
    """How far shuffling each aggregate moves the predictions, as a share of how far shuffling rows does."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        parsed = {
            "schema": DatabaseSchema.from_json(stored["schema"]),
            "aggregates": tuple(stored["aggregates"]),
        }
        return cls(**{**stored, **parsed})

    @property
    def keys(self) -> dict[str, str]:
        """For each column of the given rows that holds keys, the table whose keys they are."""
        return self.schema.examples.links

    @property
    def cutoff(self) -> str | None:
        """The column of the given rows that holds their cut-offs, if they have one."""
        return self.schema.examples.time

    @cached_property
    def plans(self) -> list[Plan]:
        """The aggregates with their names resolved. A name that the schema lacks is an error."""
        return plans_of(self.aggregates, self.schema)

    @property
    def description(self) -> str:
        parts = [counted(len(self.aggregates), "aggregate")]
        parts += [f"{name!r} is a key of {table!r}" for name, table in self.keys.items()]
        if self.cutoff:
            parts.append(f"the cut-off is {self.cutoff!r}")
        if self.label_window:
            parts.append(f"a target looks {self.label_window:.4g} days ahead (--horizon)")
        return "; ".join(parts)

    @property
    def supplied(self) -> set[str]:
        """The model's columns that given rows may lack, since the database can supply them."""
        return {*self.aggregates, *filter(None, [self.cutoff])}

    @property
    def expected(self) -> dict[str, Expected]:
        """How to read the columns of the given rows from which the aggregates are computed."""
        expected = {name: Expected(kind) for name, kind in self.schema.examples.columns.items()}
        if self.cutoff and self.cutoff_format == NUMBERS:
            expected[self.cutoff] = Expected("category")  # The database reads them as they are written.
        elif self.cutoff:
            expected[self.cutoff] = Expected("date", self.cutoff_format)
        return expected

    def added(self, frame: pd.DataFrame, reading: Reading, source: str) -> pd.DataFrame:
        """Return the columns that the parsed rows in `frame` need beside their own, with the same index.

        They come from the database in `reading`. Without one, the rows have to hold the aggregates already.
        """
        if reading.join:
            return reading.join(frame, source)
        self.require_aggregates(frame.columns, source)
        return frame[[]]

    def require_aggregates(self, columns: Iterable[str], source: str) -> None:
        """Raise an error that asks for the database, unless the columns include every aggregate."""
        found = found_as(self.aggregates, columns)
        missing = [name for name in self.aggregates if name not in found]
        if not missing:
            return
        if len(found) > len(missing):
            raise InputError(
                f"{source} has the model's other aggregates, but lacks {listed(missing)}; add every one, "
                "or give the database as related= (--related)."
            )
        tables = sorted(needed_columns(self.plans, self.schema).keys() - {EXAMPLES})
        raise InputError(
            f"The model computes its inputs from related tables ({listed(tables)}), such as "
            f"{missing[0]}; give the database as related= (--related), or give {source} a column for each "
            "aggregate."
        )


def with_columns(frame: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    """Return the frame followed by the `added` columns, which replace any of the same name."""
    if added.columns.empty:
        return frame
    replaced = found_as(set(added.columns), frame.columns).values()
    return pd.concat([frame.drop(columns=list(replaced)), added.set_axis(frame.index)], axis=1)
