"""Infers the schema and the target of a table that is read one batch at a time.

For each column it keeps only a summary: the few values and counts that lead to the same decisions as the whole
column would.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from automl.tables.cells import Cells, holds_numbers, numbers_in, seconds_in
from automl.tables.examples import Examples, TargetFor, require_rows, warn_of_unanswered
from automl.tables.fields import MOST_LEVELS, Field, field_of
from automl.tables.kinds import KINDS_OF_DTYPES, has_long_integers
from automl.tables.reading import Expected
from automl.tables.schema import Schema, schema_of
from automl.tables.target import MOST_CLASSES, Target, finite_target, is_missing
from automl.tables.zones import zone_name

_MOST_KEYS = MOST_LEVELS
"""The number of a column's commonest values that are kept when its count of distinct values is trimmed.

The trimming happens whenever the column has more than twice this many.
"""


class _ColumnSurvey:
    """A running summary of one column over batches: its value counts, its extremes, and what is missing."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.only_groups: dict[str, int | None] = {}
        """For each distinct value, the id of the only group that has it, or None if several groups do."""
        self._witnesses: list[pd.Series] = []
        self._extremes = np.empty(0)
        self._categorical = False

    def add(self, column: pd.Series, as_written: bool, groups: np.ndarray | None) -> pd.Series | np.ndarray:
        """Add a batch of the column to the summary, and return that batch in a dtype that Parquet can store."""
        # Parquet would lose an offset from UTC, and the last digits of a duration.
        has_offset = isinstance(column.dtype, pd.DatetimeTZDtype) and not zone_name(column)
        if column.dtype.kind != "O" and not (as_written or has_offset or has_long_integers(column)):
            if holds_numbers(column):
                self._add_numbers(numbers_in(column))
                return column
            field = field_of(column, None, Expected(KINDS_OF_DTYPES[column.dtype.kind]))
            extremes = {row for part in field.encode(column) for row in _extreme_rows(part)}
            self._witnesses.append(column.iloc[sorted(extremes)])
            return seconds_in(column) if column.dtype.kind == "m" else column
        cells = Cells.of(column)
        self.counts.update(dict(zip(cells.keys, cells.counts.tolist(), strict=True)))
        if groups is not None:
            self._add_groups(cells, groups)
        if len(self.counts) > 2 * _MOST_KEYS:
            misfits = Cells(list(self.counts), np.zeros(0)).oddities()
            self.counts = Counter(
                dict(self.counts.most_common(_MOST_KEYS)) | {key: self.counts[key] for key in misfits}
            )
            self.only_groups = {key: own for key, own in self.only_groups.items() if key in self.counts}
        if (cells.places < 0).any():
            self._witnesses.append(pd.Series([None], dtype=object))
        self._categorical = isinstance(column.dtype, pd.CategoricalDtype)
        if column.dtype.kind in "iu" and not as_written:  # Other batches of it may have gone as numbers.
            return column
        return np.array([*cells.keys, None], dtype=object)[cells.places]

    def _add_groups(self, cells: Cells, groups: np.ndarray) -> None:
        ends = pd.Series(groups).groupby(cells.places).agg(["min", "max"]).drop(index=-1, errors="ignore")
        for place, least, greatest in ends.itertuples():
            key = cells.keys[place]
            if self.only_groups.setdefault(key, least) != least or least != greatest:
                self.only_groups[key] = None

    def _add_numbers(self, numbers: np.ndarray) -> None:
        numbers = np.append(self._extremes, np.where(np.isinf(numbers), np.nan, numbers))
        self._extremes = numbers[_extreme_rows(numbers)]

    def stand_in(self, name: str) -> pd.Series:
        """Return a short column from which the same type is inferred as from the whole column."""
        keys = [pd.Series(list(self.counts), dtype=object)] if self.counts else []
        numbers = [pd.Series(self._extremes)] if len(self._extremes) else []
        column = pd.concat([*numbers, *self._witnesses, *keys], ignore_index=True).rename(name)
        return column.astype("category") if self._categorical else column


def _extreme_rows(values: np.ndarray) -> list[int]:
    """Return the positions of the smallest value, of the largest, and of the first NaN (or else 0)."""
    missing = np.isnan(values)
    return (
        [0] if missing.all() else [int(np.nanargmin(values)), int(np.nanargmax(values)), int(missing.argmax())]
    )


class Survey:
    """A running summary of a table's batches, from which its schema and its target are inferred at the end."""

    def __init__(self) -> None:
        self.rows = 0
        self._unanswered = 0
        self._any_weighed = False
        self._columns: dict[str, _ColumnSurvey] = defaultdict(_ColumnSurvey)
        self._answers: Counter[object] = Counter()
        self._words: Counter[object] = Counter()
        """For each word in the target that means missing, such as N/A, its number of rows."""

    def add(self, examples: Examples) -> tuple[np.ndarray, dict[str, pd.Series | np.ndarray]]:
        """Add a batch to the summary, and return a mask of its usable rows, and those rows of each column.

        A row is usable if it has a target and a positive weight.
        """
        self._last = examples
        answers = examples.answers[examples.weighed]
        words = examples.rules.words_for_missing(answers)
        self._words.update({word: int((answers == word).sum()) for word in words})
        missing = is_missing(examples.answers) | examples.answers.isin(words).to_numpy()
        kept = examples.weighed & ~missing
        self.rows += int(kept.sum())
        self._unanswered += examples.count_of(missing)
        self._any_weighed |= bool(examples.weighed.any())
        if not kept.any():
            return kept, {}
        self._add_answers(examples.answers[kept])
        frame = examples.frame if kept.all() else examples.frame[kept]
        written = {name for name, each in examples.expected.items() if each.kind in ("category", "text")}
        has_groups = examples.groups is not None and not examples.rules.earlier_rules
        groups = examples.keys[kept] if has_groups else None
        return kept, {
            str(name): self._columns[str(name)].add(column, name in written, groups)
            for name, column in frame.items()
        }

    def _add_answers(self, answers: pd.Series) -> None:
        """Count the target's values in a batch.

        Once there are too many to be classes, only a few more are kept: those that would be an error in a
        regression, and the batch's extremes.
        """
        if holds_numbers(answers):
            answers = answers.iloc[np.argsort(finite_target(numbers_in(answers), answers))]
        counts = answers.value_counts(sort=False)
        counts = counts[counts > 0]  # A categorical type may list other values.
        if len(self._answers) > 2 * MOST_CLASSES or len(counts) > 2 * MOST_CLASSES:
            notable = [] if holds_numbers(answers) else Cells.of(answers).oddities()
            notable += counts.index[-1:].tolist()  # The greatest, if they are numbers.
            head = counts.iloc[: 1 if len(self._answers) > 2 * MOST_CLASSES else 2 * MOST_CLASSES + 1]
            counts = pd.concat([head, counts[counts.index.isin(notable) & ~counts.index.isin(head.index)]])
        self._answers.update(dict(zip(counts.index.tolist(), counts.tolist(), strict=True)))

    def _field_of(self, column: pd.Series, counts: Mapping[str, int] | None, said: Expected) -> Field:
        """Infer how to encode a column, leaving out the category levels that occur in only one group."""
        field = self._last.rules.field_of(column, counts, said)
        only_groups = self._columns[field.name].only_groups
        return replace(field, levels=tuple(key for key in field.levels if only_groups.get(key) is None))

    def conclude(self, target_for: TargetFor) -> tuple[Schema, Target, tuple[float, float]]:
        """Return the schema and the target inferred from all batches, and the range of the encoded target."""
        require_rows(self._any_weighed, self.rows, self._last)
        counts = np.array(list(self._answers.values()))
        last = self._last
        answers = pd.Series(list(self._answers), name=last.answers.name)
        if isinstance(last.answers.dtype, pd.CategoricalDtype):
            answers = answers.astype("category")
        typed = last.rules.typed(answers, last.from_file)
        rows = Counter(self._words)
        for value, count in zip(typed.tolist(), counts.tolist(), strict=True):
            rows[value] += count
        sample = typed.repeat(np.minimum(counts, 50)).reset_index(drop=True)
        target = target_for(last.rules.tidied(sample, rows))
        codes = target.encode(answers)
        unusable = int(counts[~target.loss.is_known(codes)].sum())
        self.rows -= unusable
        require_rows(True, self.rows, self._last)
        warn_of_unanswered(self._unanswered + unusable, target)
        columns = [(survey.stand_in(name), survey.counts) for name, survey in self._columns.items()]
        schema, _ = schema_of(
            columns, last.named, last.expected, last.spelling, last.left_out_kinds, self._field_of
        )
        return schema, target, (float(np.nanmin(codes)), float(np.nanmax(codes)))
