"""The columns that a model computes from related tables: what it stores of them, and how given rows get them.

An aggregate is an ordinary column of the model, named by its expression. Rows that are given to the model get
these columns as they are read, so nothing after that point needs to know of the database.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd

from automl.tables.names import found_as
from automl.tables.reading import Expected, Reading
from game.errors import InputError
from game.related.schema import Schema as DatabaseSchema

_MOST_NAMED = 3


@dataclass(frozen=True)
class RelatedInputs:
    """A model's aggregates, and the schema of the tables that they read. It holds no row of those tables."""

    schema: DatabaseSchema
    aggregates: tuple[str, ...]
    """The expressions of the aggregates, which are also the names of their columns."""
    label_window: float = 0.0
    """How many days after its cut-off an example's target is known."""
    date_order: str = ""
    """`dmy` or `mdy`, if the training table wrote its cut-offs in such an order."""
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

    @property
    def supplied(self) -> set[str]:
        """The model's columns that given rows may lack, since the database can supply them."""
        return {*self.aggregates, *filter(None, [self.cutoff])}

    @property
    def expected(self) -> dict[str, Expected]:
        """How to read the columns of the given rows from which the aggregates are computed."""
        expected = {name: Expected(kind) for name, kind in self.schema.examples.columns.items()}
        if self.cutoff:
            expected[self.cutoff] = Expected("date", self.date_order)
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
        raise InputError(
            f"The model computes its inputs from related tables ({listed(self.schema.tables)}), such as "
            f"{missing[0]}; give the database as related= (--related), or give {source} a column for each "
            "aggregate."
        )


def with_columns(frame: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    """Return the frame followed by the `added` columns, which replace any of the same name."""
    if added.columns.empty:
        return frame
    replaced = found_as(set(added.columns), frame.columns).values()
    return pd.concat([frame.drop(columns=list(replaced)), added.set_axis(frame.index)], axis=1)


def listed(names: Collection[str]) -> str:
    """Return the first few names in quotes, and say how many more there are."""
    text = ", ".join(map(repr, list(names)[:_MOST_NAMED]))
    return f"{text} and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else text
