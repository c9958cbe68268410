"""Joins a database to the rows that are given to a fitted model."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from automl.cores import cores_for
from automl.notes import AutoMLWarning
from automl.printing import listed
from automl.related.aggregating import aggregate_values
from automl.related.coverage import FEWEST_ROWS, warn_if_uncovered
from automl.related.database import Database, database_like
from automl.related.matching import is_cutoff_name
from automl.tables.names import found_as
from automl.tables.reading import Reading
from automl.tables.related import RelatedInputs, with_columns
from automl.tables.schema import Schema
from game.errors import InputError


def as_database(related: Any) -> Database:
    """Return the user's `related` argument as a database. It may be one already, or what one is made from."""
    return related if isinstance(related, Database) else Database(related)


@dataclass(frozen=True, eq=False)
class Join:
    """Computes a model's aggregates for parsed rows."""

    database: Database
    related: RelatedInputs
    may_be_now: bool = False
    """Whether rows without a cut-off column are meant as of now. Rows with known targets never are."""
    threads: int = 1
    warns: bool = True
    """Whether to check that the database covers the rows. A server gives no warnings, and saves that time."""

    @staticmethod
    def of(related: RelatedInputs, source: Any, may_be_now: bool = False, threads: int = 1) -> "Join":
        """Open the user's tables under the keys, times and links with which the model was fitted."""
        return Join(database_like(source, related.schema.tables), related, may_be_now, threads)

    def __call__(self, frame: pd.DataFrame, source: str) -> pd.DataFrame:
        related = self.related
        examples = related.schema.examples
        found = found_as(examples.columns, frame.columns)
        added = pd.DataFrame(index=frame.index)
        if related.cutoff and related.cutoff not in found and self.may_be_now:
            # Rows with a cut-off under another name are not meant as of now, when their future would be known.
            if others := [name for name in frame.columns if is_cutoff_name(str(name))]:
                raise InputError(
                    f"{source} has {others[0]!r}, but the model's cut-off is called {related.cutoff!r}; "
                    "rename it, or leave it out to predict as of now."
                )
            added[related.cutoff] = self.database.now
        if missing := [name for name in examples.columns if name not in found and name not in added]:
            raise self._lacking(missing, source)
        renamed = {own: name for name, own in found.items() if own != name}
        rows = with_columns(frame.rename(columns=renamed) if renamed else frame, added)
        if related.cutoff and rows[related.cutoff].isna().any():
            raise InputError(f"The cut-off {related.cutoff!r} is empty in {source}; give every row one.")
        if not related.aggregates:
            return added
        values = aggregate_values(self.database, related.schema, related.aggregates, rows, self.threads)
        if self.warns and len(rows) >= FEWEST_ROWS:
            warn_if_uncovered(self.database, related, rows, source)
        return values if added.columns.empty else with_columns(added, values)

    def _lacking(self, missing: list[str], source: str) -> InputError:
        related = self.related
        name = missing[0]
        if name in related.keys:
            return InputError(f"{source} lacks {name!r}, the key of {related.keys[name]!r}; add that column.")
        if name == related.cutoff:
            return InputError(
                f"{source} lacks {name!r}, the cut-off before which a row's history is read; add that column. "
                f"As of now, it would be {self.database.now}."
            )
        return InputError(f"{source} lacks {listed(missing)}, which the model's aggregates read; add that.")


def current_entities(related: RelatedInputs, source: Any) -> pd.DataFrame:
    """Return a row as of now for each entity that the model's question was about.

    A report shows these. The question's labelled examples would not do, since the model has learned from them.
    """
    if related.question is None:
        raise InputError(
            "The model was fitted on a table and not on a question, so the related tables alone give it no "
            "rows; give those too, as X (--data), or leave out related (--related)."
        )
    database = database_like(source, related.schema.tables)
    return database.current(related.question["table"], related.question["where"])


def reading_for(
    schema: Schema, reading: Reading, related: Any, predicts: bool = False, n_jobs: int | None = -1
) -> Reading:
    """Return the options for reading a model's rows, with the user's `related` tables joined to them.

    `predicts` says that the rows have no targets. If the model has learned from a question, such rows need no
    cut-off, and are meant as of now.
    """
    if related is None:
        return reading
    if schema.related is None:
        warnings.warn("The model was fitted without related tables, so it reads none.", AutoMLWarning, 2)
        return reading
    may_be_now = predicts and schema.related.question is not None
    return replace(reading, join=Join.of(schema.related, related, may_be_now, cores_for(n_jobs)))
