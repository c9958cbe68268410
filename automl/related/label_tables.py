"""Finds the tables of a database that hold the examples' labels, such as a train.csv in the same folder.

A label is dated at its cut-off but tells what came after it. Read as an event, it would show the future to
every example whose cut-off lies inside its window. Such a table is recognised by its rows: they have the keys
and the cut-offs of the examples, and a column that determines their target.

The log from which the examples were taken, such as one of ratings or of daily sales, has such rows too. Its
earlier rows are proper history, so it is told apart and kept.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import product
from typing import cast

import numpy as np
import pandas as pd

from automl.related.aggregating import SEARCH_ROWS, size_of
from automl.related.database import Database
from automl.related.keys import Dictionary
from automl.related.matching import is_cutoff_name
from automl.related.periods import periods_of
from automl.tables.names import folded
from game.related.reading import TableColumn
from game.related.schema import Schema
from game.related.tables import DAY, Categories, Column, Table

_MOST_ENTITIES = 500
_MOST_ROWS_FOR_AN_EXAMPLE = 10
"""A long table with more rows than this for each example is a log, and is not read to make sure."""
_FEWEST_MATCHES = 12
_MOST_EXAMPLES = 0.9
_GAP_TOLERANCE = 0.15
"""Gaps between an entity's rows count as equal within this share, as those of months do."""
_TIME, _ROW, _EXAMPLE = "time", "row", "example"


@dataclass
class Labels:
    """Where a database holds labels."""

    tables: set[str] = field(default_factory=set)
    """The tables of examples, of which nothing may be read."""
    columns: set[TableColumn] = field(default_factory=set)
    """The columns of other tables that hold the target, and may not be read."""


def labels_in_database(
    database: Database,
    schema: Schema,
    examples: Table,
    target: pd.Series,
    looks_ahead: bool,
    logs: Collection[str],
) -> Labels:
    """Return the tables and the columns that hold the labels of these examples, or of others like them.

    `looks_ahead` says that the target is known only some time after the cut-off. The tables in `logs` are
    known to be no tables of examples.
    """
    found = Labels()
    most_rows = max(SEARCH_ROWS, _MOST_ROWS_FOR_AN_EXAMPLE * examples.size)
    keyed = set(schema.examples.links.values())
    candidates = [
        name
        for name, table in schema.tables.items()
        if name not in logs and keyed & set(table.links.values()) and size_of(database, name) <= most_rows
    ]
    for name in candidates:
        for comparison in _comparisons(database, schema, name, examples, target):
            if comparison.is_table_of_examples():
                found.tables.add(name)
            elif looks_ahead or not comparison.time or comparison.may_be_cases:
                found.columns |= {(name, column) for column in comparison.label_columns}

    # The files for validation and for testing have other rows, but the same columns, or all but the label.
    layouts = [set(schema[name].columns) for name in found.tables]
    for name in candidates:
        columns = set(schema[name].columns)
        has_layout = any(columns <= own and len(own - columns) <= 1 for own in layouts)
        if has_layout and schema[name].time and not _starts_earlier(database, name, schema, examples):
            found.tables.add(name)
    return found


def _comparisons(
    database: Database, schema: Schema, name: str, examples: Table, target: pd.Series
) -> list["_Comparison"]:
    """Return a comparison for each way in which the table's links and dates may stand for the examples'."""
    own = schema[name]
    columns = [column for column, kind in own.columns.items() if kind != "text" or own.has_role(column)]
    with database.store.lock:
        database.store.load({name: columns})
        rows = database.store.take(name, columns)
    choices = {}
    for key, parent in schema.examples.links.items():
        links = [link for link, linked in own.links.items() if linked == parent]
        if links:
            choices[key] = [link for link in links if folded(link) == folded(key)] or links
    times: list[str | None] = [None]
    if schema.examples.time:
        dates = [column for column, kind in own.columns.items() if kind == "date"]
        times = [own.time] if own.time else [None, *dates]
    return [
        _Comparison(
            database, schema, name, rows, dict(zip(choices, links, strict=True)), time, examples, target
        )
        for links in product(*choices.values())
        for time in times
    ]


class _Comparison:
    """The rows of one table, matched with the examples that have the same keys and time."""

    def __init__(
        self,
        database: Database,
        schema: Schema,
        name: str,
        rows: Table,
        links: dict[str, str],
        time: str | None,
        examples: Table,
        target: pd.Series,
    ) -> None:
        """`links` maps the examples' keys to the table's links, and `time` stands for their cut-off."""
        self._database = database
        self._schema = schema
        self._name = name
        self._examples = examples
        self.time = time

        ours = pd.DataFrame({_EXAMPLE: np.arange(examples.size)})
        theirs = pd.DataFrame({_ROW: np.arange(rows.size)})
        for key, link in links.items():
            ours[f"key {key}"], theirs[f"key {key}"] = _common_codes(examples.columns[key], rows.columns[link])
        self._keys = [f"key {key}" for key in links]
        first = self._keys[0]
        entities = np.random.default_rng(0).permutation(ours[first].unique())[:_MOST_ENTITIES]
        ours, theirs = (each[each[first].isin(entities)] for each in (ours, theirs))
        if time:
            ours = ours.assign(time=examples.columns[str(schema.examples.time)][ours[_EXAMPLE].to_numpy()])
            theirs = theirs.assign(time=rows.columns[time][theirs[_ROW].to_numpy()])
            ours, theirs = (each.dropna().sort_values(_TIME) for each in (ours, theirs))
            matches = _matched_in_time(ours, theirs, self._keys)
        else:
            matches = self._matched_by_values(ours, theirs, rows)
        self._theirs = theirs
        self._matched_share = len(matches) / max(1, len(ours))
        answers = target.iloc[matches[_EXAMPLE].to_numpy()]
        self.label_columns = [
            column
            for column, values in rows.columns.items()
            if not schema[name].has_role(column) and column != time and column not in examples.columns
            if _determines(values[matches[_ROW].to_numpy(int)], answers, matches[first].to_numpy())
        ]

    def _matched_by_values(self, ours: pd.DataFrame, theirs: pd.DataFrame, rows: Table) -> pd.DataFrame:
        """Match undated rows by their keys and by the other columns that they share with the examples."""
        shared = list(self._keys)
        if not theirs.duplicated(shared).any():  # The search itself tests an entity's only row.
            return ours[:0].merge(theirs[:0])
        for column, kind in self._schema.examples.columns.items():
            if (
                not self._schema.examples.has_role(column)
                and self._schema[self._name].columns.get(column) == kind
            ):
                own, other = _common_codes(self._examples.columns[column], rows.columns[column])
                shared.append(f"value {column}")
                ours = ours.assign(**{shared[-1]: own[ours[_EXAMPLE]]})
                theirs = theirs.assign(**{shared[-1]: other[theirs[_ROW]]})
        return ours.merge(theirs.drop_duplicates(shared, keep=False), on=shared)

    def is_table_of_examples(self) -> bool:
        """Return whether the table lists examples, and is no log of events."""
        if not self.time:
            return False
        cutoff = str(self._schema.examples.time)
        is_named_alike = is_cutoff_name(self.time) or folded(self.time) == folded(cutoff)
        if self.label_columns and (is_cutoff_name(self.time) or self.time != self._schema[self._name].time):
            return True
        spacing = self._spacing()
        if spacing is None:
            return self.may_be_cases and not self._says_more()
        if not (self.label_columns or is_named_alike or self._matched_share >= _MOST_EXAMPLES):
            return False
        # Labels begin when there is some history, and end a label window before the events do.
        has_history = _starts_earlier(self._database, self._name, self._schema, self._examples)
        if self.label_columns:
            return self._ends_early(spacing) or (not has_history and self._has_other_events(spacing))
        return not has_history and self._ends_early(spacing)

    @property
    def may_be_cases(self) -> bool:
        """Whether the table may list labelled cases with cut-offs of their own, beside a longer log."""
        if not (self.label_columns and self._spacing() is None):
            return False
        return any(self._size(name) >= self._size(self._name) for name in self._others)

    def _says_more(self) -> bool:
        """Return whether the table has a further column than the examples' own and the labels, as a log has."""
        own = self._schema[self._name]
        plain = {name for name in own.columns if not own.has_role(name)}
        return bool(plain - {*self.label_columns, *self._examples.columns})

    def _has_other_events(self, spacing: float) -> bool:
        """Return whether another log starts before the examples, or goes on after this table.

        Without one, this table is the history from which all of the examples were taken.
        """
        for name in self._others:
            if self._schema[name].links:
                periods = periods_of(self._database.store, [self._name, name])
                ends_later = (
                    len(periods) == 2 and periods[1].end > periods[0].end + (1 + _GAP_TOLERANCE) * spacing
                )
                if ends_later or _starts_earlier(self._database, name, self._schema, self._examples):
                    return True
        return False

    def _spacing(self) -> float | None:
        """Return the seconds between an entity's rows, if they are evenly spaced as cut-offs are."""
        gaps = self._theirs.groupby(self._keys)[_TIME].diff().dropna()
        usual = float(gaps.median()) if len(gaps) else 0.0
        is_even = usual > 0 and (abs(gaps - usual) <= _GAP_TOLERANCE * usual).mean() > 0.5
        return usual if is_even else None

    def _size(self, name: str) -> int:
        return size_of(self._database, name)

    @property
    def _others(self) -> list[str]:
        return [name for name, table in self._schema.tables.items() if table.time and name != self._name]

    def _ends_early(self, spacing: float) -> bool:
        """Return whether the longest log with history goes on for more than one spacing after this table."""
        for name in sorted(self._others, key=self._size, reverse=True):
            if _starts_earlier(self._database, name, self._schema, self._examples):
                own, log = periods_of(self._database.store, [self._name, name])
                return log.end - own.end > (1 + _GAP_TOLERANCE) * spacing
        return False


def _starts_earlier(database: Database, name: str, schema: Schema, examples: Table) -> bool:
    """Return whether a dated table has rows from more than a day before the examples' first cut-off."""
    if not schema.examples.time:
        return True
    first = np.nanmin(np.asarray(examples.columns[schema.examples.time]))
    return any(period.start < first - DAY for period in periods_of(database.store, [name]))


def _common_codes(ours: Column, theirs: Column) -> tuple[np.ndarray, np.ndarray]:
    """Return numbers for the values of two columns of one kind, which are equal where the values are."""
    if not isinstance(ours, Categories):
        return ours, np.asarray(theirs)
    theirs = cast(Categories, theirs)
    places = Dictionary(theirs.levels).find(ours.levels)
    # Our values that they lack get a code that not even their missing values have.
    return np.append(np.where(places < 0, -2, places), -2)[ours.codes].astype(int), theirs.codes.astype(int)


def _matched_in_time(ours: pd.DataFrame, theirs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Match each example with its entity's row at the cut-off, or up to a day before, as a whole day's is."""
    theirs = theirs.drop_duplicates([*keys, _TIME], keep=False)
    return pd.merge_asof(ours, theirs, on=_TIME, by=keys, tolerance=DAY).dropna()


def _determines(values: Column, target: pd.Series, entities: np.ndarray) -> bool:
    """Return whether the target is a function of the values: a monotone one, or any if they repeat a lot."""
    numbers = np.where(values.codes < 0, np.nan, values.codes) if isinstance(values, Categories) else values
    ranks = pd.factorize(target, sort=target.dtype.kind in "biuf")[0]
    is_known = (ranks >= 0) & ~np.isnan(numbers)
    # Whatever is constant for an entity would seem to determine a target that is, so its repeats count once.
    is_known &= ~pd.DataFrame({"entity": entities, "number": numbers, "rank": ranks}).duplicated().to_numpy()
    numbers, ranks = numbers[is_known], ranks[is_known]
    # With a target that hardly varies, some column would fit by chance.
    if len(ranks) < _FEWEST_MATCHES or len(ranks) - np.bincount(ranks).max() < _FEWEST_MATCHES / 3:
        return False
    order = np.argsort(numbers, kind="stable")
    is_tied, steps = np.diff(numbers[order]) == 0, np.diff(ranks[order])
    if steps[is_tied].any():
        return False
    return bool(is_tied.mean() > 0.75 or (steps >= 0).all() or (steps <= 0).all())
