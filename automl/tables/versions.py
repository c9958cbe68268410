"""How each release read a training table.

A resumed run must see exactly the table that its fold models were trained on, so it keeps the rules that it
began with. This is the one place that says what those were. The rest of the code asks for a single rule, and
never for a version.
"""

from collections.abc import Callable
from dataclasses import dataclass

from automl.tables.examples import Rules
from automl.tables.intake import Intake
from automl.tables.reading import Reading
from automl.tables.version_1 import Version1Intake, Version1Rules

LineOf = Callable[[int], int | None]


@dataclass(frozen=True)
class TableVersion:
    """The rules by which a training table is read. The defaults are today's."""

    checks_and_scores: bool = True
    """Whether identifiers and duplicate rows are looked for, texts get learned scores, and series are found."""
    keeps_sparse: bool = True
    """Whether a sparse matrix is streamed or condensed, and not simply made dense."""
    raw_times: bool = False
    """Whether Parquet's durations and periods are read as the integers that store them."""
    earlier_cells_and_checks: bool = False
    """Whether cells such as `<5` are no numbers, and identifiers and duplicates are judged as before 0.3."""
    always_scores_sparse: bool = False
    """Whether a wide sparse matrix gets learned scores even if its fullest columns hold all of its entries."""
    always_has_topics: bool = False
    """Whether such a matrix gets topics."""
    exportable_drops_columns: bool = False
    """Whether an exportable search leaves out dates and texts."""
    thins_numbers_as_classes: bool = False
    """Whether a numeric target of few values keeps some rows of each if texts leave no time for all rows."""
    reads_series: bool = True
    """Whether the timeline shapes the table, as it does since 0.4.

    Periods and digits are then dates, stray times are left out, the time column has the parts that its calendar
    allows, keys keep all their values, series have no duplicates, and a forecast's whole numbers are counts.
    """

    def intake(self, reading: Reading, numeric_target: bool, line_of: LineOf, from_file: bool) -> Intake:
        """Return what parses and cleans the table's cells."""
        return Intake(reading, numeric_target, line_of)

    def rules(self, are_labels: bool, na: str) -> Rules:
        """Return what turns parsed cells into fields and classes."""
        return Rules(are_labels, na, self.earlier_cells_and_checks)


class _FirstRelease(TableVersion):
    def intake(self, reading: Reading, numeric_target: bool, line_of: LineOf, from_file: bool) -> Intake:
        return Version1Intake(reading, numeric_target, from_file=from_file)

    def rules(self, are_labels: bool, na: str) -> Rules:
        return Version1Rules()


TABLE_VERSIONS = {
    1: _FirstRelease(
        checks_and_scores=False,
        reads_series=False,
        keeps_sparse=False,
        raw_times=True,
        earlier_cells_and_checks=True,
        exportable_drops_columns=True,
    ),
    2: TableVersion(
        earlier_cells_and_checks=True,
        always_scores_sparse=True,
        always_has_topics=True,
        exportable_drops_columns=True,
        thins_numbers_as_classes=True,
        reads_series=False,
    ),
    3: TableVersion(always_has_topics=True, thins_numbers_as_classes=True, reads_series=False),
    4: TableVersion(),
}
"""The rules for each `table_version` that a run's journal can record."""
