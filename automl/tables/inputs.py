"""The arguments of `fit` as the user gave them, which can be read whole or a batch at a time."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from automl.settings import Settings
from automl.tables.condenser import Condenser, is_wide_and_sparse, kept_count
from automl.tables.examples import Examples, Rules, TargetFor
from automl.tables.exposure import expected_of_exposure
from automl.tables.files.reader import TableFile, estimated_cells, estimated_rows, opened_table, source_of
from automl.tables.files.sampling import WHOLE, Sample
from automl.tables.frames import as_frame, as_series, require_single_values, with_index_columns
from automl.tables.intake import Intake, marking_last
from automl.tables.joined import JoinedTable
from automl.tables.names import found_as, own_name, time_name
from automl.tables.reading import NA_IS_LABEL, NA_IS_MISSING, Expected, Reading
from automl.tables.schema import Schema
from automl.tables.spelling.evidence import spelling_of
from automl.tables.spelling.styles import Spelling
from automl.tables.target_inference import target_for
from automl.tables.text.topics import MOST_TOPICS
from automl.tables.versions import TableVersion
from automl.tables.width import SAMPLE_ROWS, encoded_width
from game.errors import InputError


def is_path(table: Any) -> bool:
    return isinstance(table, str | Path)


def _settles_na(said: Expected) -> bool:
    """Return whether the user's column type says if the word NA is a label or a missing value."""
    return said.format_hint in (NA_IS_LABEL, NA_IS_MISSING)


@dataclass(frozen=True, eq=False)
class FitInputs:
    """The data arguments of `fit` as the user gave them, which can be read whole or a batch at a time.

    `table` is a path or a table in memory. `answers` (the y), `weights` and `groups` are each either values or
    the name of a column.
    """

    table: Any
    answers: Any = None
    target: str | None = None
    weights: Any = None
    groups: Any = None
    ignore: Collection[str] = ()
    time_column: str | int | None = None
    series: Sequence[str] | None = None
    horizon: float | str | None = None
    """The settings `series` and `horizon` once they are checked, which reading a table in time order needs."""
    reading: Reading = field(default_factory=Reading)
    validation: Any = None
    """The user's validation data: a table like the training one, or (X, y), or (X, y, sample_weight)."""
    like: Schema | None = None
    """The schema of an earlier fit, if this table must be read with the same columns and column kinds."""
    numeric_target: bool = False
    target_for: TargetFor = field(default_factory=lambda: target_for(None))
    forecast_target_for: TargetFor | None = None
    """What replaces `target_for` if the user asks for a forecast, in which whole numbers are counts."""
    name: str = "X"
    export: str = ""
    """The export that the model has to suit, if any. It rules out condensing a wide sparse matrix."""
    is_for_formula: bool = False
    """Whether the model is to be one formula, which can read neither a text's words nor a series' past."""
    version: TableVersion = field(default_factory=TableVersion)
    """The rules to read the table by: today's, or those of the release that began a resumed run."""
    may_condense: bool = False
    """Whether a wide sparse matrix may be reduced to a few dense columns, which a full search allows."""
    will_be_split: bool = True
    """Whether any rows may be held out, in which case duplicate rows have to be found and kept together."""
    condenser: Condenser | None = None
    related: Any = None
    """The user's related tables: a `Database`, or whatever one is made from."""
    join_columns: Collection[str] = ()
    """The columns that may be keys or cut-offs. They stay among the inputs even if they have another role."""
    joined: JoinedTable | None = None
    """The table with its aggregates of related tables, once those have been chosen and computed."""
    exposure: str | int | None = None

    threads: int = 1
    """The threads with which the table is written and sorted, if it is copied to disk."""
    sample: Examples | None = None
    """Rows in memory that stand for the table: some series of a large panel, or a sample of a long table."""

    def __post_init__(self) -> None:
        if self.answers is None and self.target is None:
            raise InputError("Fitting requires y to be passed, but the target y is None; give y or target=.")
        if self.answers is not None and self.target is not None:
            raise InputError("Both y and target= are given; keep one.")

    @staticmethod
    def of(settings: Settings, table: Any, answers: Any = None, **others: Any) -> "FitInputs":
        """Return the inputs of a fit, with the read options, column types and time column from `settings`."""
        reading = Reading.of(settings.read_options, settings.column_types)
        said: dict[str, Any] = {"time_column": settings.time_column, "export": settings.export}
        return FitInputs(table, answers, reading=reading, exposure=settings.exposure, **said, **others)

    @property
    def source(self) -> str:
        return source_of(Path(self.table)) if is_path(self.table) else self.name

    @property
    def is_forecast(self) -> bool:
        """Whether the user asks for a forecast. With related tables, a horizon alone is the label window."""
        return bool(self.series or (self.horizon and not self.joined))

    @property
    def may_have_series(self) -> bool:
        """Whether the rows may be series. Examples of a database are none, unless the user names series."""
        if self.is_for_formula:
            return False
        return self.time_column is not None and not (self.joined and self.series is None)

    @property
    def streams(self) -> bool:
        """Whether the table can be read in batches to save memory, as files and sparse matrices can.

        A file qualifies only if its target, weights and groups are its own columns.
        """
        return (sparse.issparse(self.table) and self.version.keeps_sparse) or (
            is_path(self.table)
            and all(isinstance(each, str | None) for each in (self.answers, self.weights, self.groups))
        )

    @property
    def condenses(self) -> bool:
        """Whether the table is a wide sparse matrix that will be reduced to a few dense columns."""
        roles = self.answers, self.weights, self.groups, self.target
        names_columns = any(isinstance(each, str) for each in roles) or self.time_column is not None
        has_types = any(not _settles_na(each) for each in self.reading.types.values())
        is_bound = names_columns or self.exposure is not None or self.ignore or has_types or self.export
        is_free = self.may_condense and self.version.keeps_sparse and not is_bound
        return bool(self.condenser or (is_free and is_wide_and_sparse(self.table)))

    @cached_property
    def cells(self) -> float:
        """About how many cells the table has once it is encoded."""
        if self.condenses and not is_path(self.table):
            rows = np.shape(self.table)[0]
            return rows * (kept_count(rows) + MOST_TOPICS)
        if is_path(self.table):
            return estimated_cells(Path(self.table), self._reading)
        if isinstance(self.table, pd.DataFrame) and len(self.table):
            rows = len(self.table)
            sample, _ = as_frame(self.table.iloc[:: rows // SAMPLE_ROWS + 1])
            return rows * encoded_width(sample, rows, self._reading)
        return float(np.prod(getattr(self.table, "shape", 0)))

    @property
    def rows(self) -> float:
        """About how many rows the table has, or 0 if only reading all of it could tell."""
        if is_path(self.table):
            return estimated_rows(Path(self.table), self._reading)
        return getattr(self.table, "shape", (0,))[0]

    def held_out(self, schema: Schema, condenser: Condenser | None = None) -> Examples | None:
        """Return the user's validation rows, if there are any."""
        if self.validation is None:
            return None
        if self.joined:
            rows = replace(self, joined=None).held_out(schema)
            return self.joined.extend(rows) if rows else None
        weights, groups = (each if isinstance(each, str) else None for each in (self.weights, self.groups))
        held = replace(self, weights=weights, groups=groups, ignore=(), like=schema, name="validation_data")
        held = replace(held, may_condense=False, condenser=condenser, sample=None)
        if isinstance(self.validation, tuple | list) and len(self.validation) in (2, 3):
            table, answers, *own = self.validation
            return replace(
                held, table=table, answers=answers, target=None, weights=own[0] if own else weights
            ).whole()
        if self.target is None and not isinstance(self.answers, str):
            raise InputError("validation_data has no answers; give (X, y) or (X, y, sample_weight).")
        return replace(held, table=self.validation).whole()

    @cached_property
    def _reading(self) -> Reading:
        """The user's read options, plus the column kinds implied by an earlier fit or a role like weight."""
        target = self.answers if self.target is None else str(self.target)
        roles = [
            *((name, Expected("category")) for name in self.ignore if name != self.time_column),
            (self.groups, Expected("category")),
            (self.weights, Expected("number")),
            (self.exposure, Expected("number")),
            (target, Expected("number" if self.numeric_target else None)),
        ]
        reading = (
            replace(self.like.reading(self.reading), positions=self.like.given_names)
            if self.like
            else self.reading
        )
        has_y = not isinstance(target, str)  # Each of its values needs a row, even an empty one.
        reading = replace(reading, empty_rows=has_y, raw_times=reading.raw_times or self.version.raw_times)
        # A refit is a new model, so its table is read by this run's rules and not by the earlier model's.
        known = {name: replace(each, earlier_rules=False) for name, each in reading.known.items()}
        reading = replace(reading, known=known, for_earlier_run=self.version.earlier_cells_and_checks)
        if self.version.reads_series:
            reading = replace(reading, time_column=self.time_column)
        return reading.knowing({name: expected for name, expected in roles if isinstance(name, str)})

    def whole(self, of_file: Sample = WHOLE) -> Examples:
        """Read and parse the whole table, and split it into inputs, target, weights, groups and times.

        Of a table that `streams`, only the sample `of_file` need be read.
        """
        if self.joined:
            return self.joined.examples
        if self.sample:
            return self.sample
        if self.condenses:
            condenser = self.condenser or Condenser.of(self.table, self.version.always_has_topics)
            matrix = condenser.checked(self.table, self.source)
            frame = condenser.frame(matrix)
            examples = self._examples(frame, False, Spelling(), self._intake())
            examples = replace(examples, condensed=(condenser, matrix))
        elif not is_path(self.table):
            examples = self._in_memory()
        else:
            with self.opened() as file:
                frame, spelling = file.whole(of_file)
                examples = self._examples(frame, True, spelling, self._intake(file.line_of), of_file.is_whole)
        return replace(examples, answers=examples.rules.typed(examples.answers, examples.from_file))

    def _in_memory(self) -> Examples:
        table = with_index_columns(self.table, self.join_columns)
        if isinstance(self.time_column, str):
            table = with_index_columns(table, [self.time_column, *(self.series or ())], self.time_column)
        frame, named = as_frame(table)
        frame = frame.reset_index(drop=True)
        examples = self._examples(frame, named, spelling_of([frame], self._reading), self._intake())
        if examples.time_cells and isinstance(table, pd.DataFrame):  # `as_frame` has turned periods into dates.
            _, parsed = examples.time_cells
            written = table.iloc[parsed.index, frame.columns.get_loc(parsed.name)]
            examples = replace(examples, time_cells=(written, parsed))
        return examples

    def in_batches(self) -> Iterator[Examples]:
        """Yield the table's rows in batches.

        The target is left in the dtype that it was read in, since one batch cannot show whether it holds
        numbers or labels.
        """
        if sparse.issparse(self.table):
            yield from self._in_slices()
            return
        with self.opened() as file:
            yield from self.sampled(file, WHOLE, math.inf)

    def opened(self, may_sample: bool = False) -> AbstractContextManager[TableFile]:
        return opened_table(Path(self.table), replace(self._reading, may_sample=may_sample))

    def sampled(self, file: TableFile, sample: Sample, until: float) -> Iterator[Examples]:
        """Yield a sample of the opened file's rows in batches.

        Raises `TooSlowError` if that would not be done by `until`, a time on the monotonic clock.
        """
        intake = self._intake(file.line_of)
        for frame, spelling, is_last in marking_last(file.sampled(sample, until)):
            examples = self._examples(frame, True, spelling, intake, is_last and sample.is_whole)
            if examples.passed_over is None or not examples.passed_over.all():
                yield examples

    def _in_slices(self) -> Iterator[Examples]:
        """Yield the rows of a sparse matrix in batches, each of which is made dense."""
        matrix = self.table.tocsr()
        intake = self._intake()
        rows = matrix.shape[0]
        step = max(1, self.reading.batch_cells // max(1, matrix.shape[1]))
        values = {}
        for role, what in {"answers": "y", "weights": "sample_weight", "groups": "groups"}.items():
            given = getattr(self, role)
            if not isinstance(given, str | None):
                values[role] = as_series(given, rows, what)
        for first in range(0, max(rows, 1), step):
            part: dict[str, Any] = {role: each.iloc[first : first + step] for role, each in values.items()}
            frame, named = as_frame(matrix[first : first + step])
            frame.index += first
            yield replace(self, **part)._examples(frame, named, Spelling(), intake, first + step >= rows)

    def _intake(self, line_of: Callable[[int], int | None] = lambda row: None) -> Intake:
        return self.version.intake(self._reading, self.numeric_target, line_of, is_path(self.table))

    def _examples(
        self, frame: pd.DataFrame, named: bool, spelling: Spelling, intake: Intake, is_last: bool = True
    ) -> Examples:
        """Parse a frame, and split it into inputs, target, weights, groups and times.

        The frame may be one batch; its index must hold the rows' positions in the whole table.
        """
        rows = frame.index
        if not len(rows):
            empty = " below its header" if is_path(self.table) else ": it has 0 sample(s)"
            raise InputError(f"{self.source} is empty{empty}; give a table with rows.")
        names = list(frame.columns)
        taken = [own_name(name, names, self.source) for name in self.ignore]
        target = self.answers if self.target is None else str(self.target)
        of_y = self._types_of_y(names)
        if not self.like:
            for name in self.reading.types:
                if name not in of_y:
                    own_name(name, names, self.source)  # It raises an error if there is no such column.

        def column(given: Any, what: str) -> pd.Series:
            if isinstance(given, str):
                taken.append(own_name(given, names, self.source))
                return frame[taken[-1]]
            series = as_series(given, len(frame), what)
            return series.rename(what if series.name is None else str(series.name)).set_axis(rows)

        answers = column(target, "y")
        written = frame
        spelling = intake.spelling(spelling, frame)
        require_single_values(answers)
        frame, answers, passed = intake.plain(
            frame, spelling, taken[-1] if isinstance(target, str) else answers, is_last
        )
        weights = None if self.weights is None else column(self.weights, "sample_weight")
        groups = None if self.groups is None else column(self.groups, "groups")
        times = None if self.time_column is None else frame[self._time_name(names)]
        time_cells = None
        if times is not None:
            some = np.flatnonzero(~passed)[:: len(frame) // SAMPLE_ROWS + 1]
            time_cells = written[times.name].iloc[some], times.iloc[some]
        # Headers and totals get the cells of a data row, so that they affect no dtype and fail no check.
        if passed.any():
            stand_ins = np.where(passed, passed.argmin(), np.arange(len(frame)))
            frame, answers, weights, groups, times = (
                each if each is None else each.iloc[stand_ins].set_axis(rows)
                for each in (frame, answers, weights, groups, times)
            )
        needed = found_as(self.join_columns, names).values()
        inputs = frame.drop(columns=[name for name in taken if name not in needed])
        if not inputs.shape[1]:
            found = f"0 feature(s) (shape={inputs.shape}) while a minimum of 1 is required"
            raise InputError(f"{self.source} has {found}; add a column to learn from.")
        if self.like:
            inputs = self.like.matched(inputs, named, self.source)
            inputs = inputs[[name for name in self.like.names if name in inputs.columns]]
            named = self.like.named
        expected = self._reading.expected(inputs.columns)
        if self.exposure is not None:
            expected |= expected_of_exposure(self.exposure, list(inputs.columns), taken, times, expected)
        said = self.reading.expected([str(answers.name)] if isinstance(target, str) else []) or of_y
        return Examples(
            inputs,
            named,
            answers,
            weights,
            groups,
            times,
            self.source,
            expected,
            spelling,
            self._left_out_kinds,
            self._rules(said.values()),
            is_path(self.table),
            passed if passed.any() else None,
            time_cells=time_cells,
        )

    @property
    def _left_out_kinds(self) -> tuple[str, ...]:
        """The kinds of column that the model may not read, since its export has no form for them."""
        if self.export and self.version.exportable_drops_columns:
            return "date", "text"
        return ("text",) if self.export == "sql" or self.is_for_formula else ()

    def _types_of_y(self, names: list[str]) -> dict[str, Expected]:
        """Return the `na-label` and `na-missing` column types that refer to a y given apart from the table.

        They are those whose name matches no column of the table. In a refit they apply even if the new table
        has the target among its columns.
        """
        if not self.like and (self.target is not None or isinstance(self.answers, str)):
            return {}
        in_table = found_as(self.reading.types, {*names, *(self.like.names if self.like else ())})
        return {
            name: each
            for name, each in self.reading.types.items()
            if _settles_na(each) and name not in in_table
        }

    def _rules(self, said_of_target: Collection[Expected]) -> Rules:
        are_labels = not self.numeric_target and any(each.kind == "category" for each in said_of_target)
        na = next((each.format_hint for each in said_of_target if _settles_na(each)), "")
        return self.version.rules(are_labels, na)

    def _time_name(self, names: list[str]) -> str:
        """Return the name of the time column, or raise an error if there is no such column."""
        return time_name(self.time_column, names) or own_name(str(self.time_column), names, self.source)
