"""The checks of a table before it is split into folds, which find identifier columns and duplicate rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from automl.notes import warn
from automl.tables.examples import Examples, Prepared
from automl.tables.lone_levels import without_lone_levels
from automl.tables.schema import Schema
from automl.validation import identifiers, version_2
from automl.validation.checks import listed
from automl.validation.copies import LEAST_ROWS, merged_groups, originals_in, warn_of_copies
from game.dataset import Dataset


@dataclass(frozen=True)
class TableChecks:
    """Finds a table's identifiers and duplicates, respecting what the user or a refitted model has decided."""

    inputs: Collection[str] = ()
    """The columns that are never dropped as identifiers, because the user or the refitted model needs them."""
    unused: Collection[str] = ()
    """The columns of a refitted model's table. Any that is not in `inputs` is dropped if it hardly repeats."""
    as_version_2: bool = False
    """Whether to apply the older checks, as a resumed run of table version 2 needs."""
    are_series: bool = False
    """Whether the rows are series. Equal rows are then the same value at other times, and no duplicates."""
    will_be_split: bool = True
    """Whether any rows may be held out."""

    @staticmethod
    def of(examples: Examples, like: Schema | None, as_version_2: bool = False) -> "TableChecks":
        inputs = {name for name, expected in examples.expected.items() if expected.insists}
        if examples.times is not None:
            inputs.add(str(examples.times.name))
        are_series = False
        if timeline := examples.timeline:
            inputs.update(timeline.series)
            are_series = bool(timeline.series) or (timeline.is_series and examples.is_forecast)
        if like is None:
            return TableChecks(inputs, (), as_version_2, are_series)
        inputs.update(field.name for field in like.fields)
        return TableChecks(inputs, set(like.names), as_version_2, are_series)

    def findings(self, schema: Schema, data: Dataset, table_rows: int) -> tuple[list[str], np.ndarray | None]:
        """Return the identifier columns' names, and each row's first duplicate (None without duplicates)."""
        names = self.identifiers(schema, data, table_rows)
        schema, data = without(schema, data, names)
        originals = originals_in(data, schema, self.as_version_2) if self._copies_matter(schema, data) else None
        if originals is not None:
            # Copies may repeat an identifier.
            names += self.identifiers(schema, data.take(np.unique(originals)), table_rows)
        return names, originals

    def _copies_matter(self, schema: Schema, data: Dataset) -> bool:
        """Return whether duplicate rows could change the fit. Finding them takes longer than a simple fit.

        They have to stay in one fold, and the scores of a text always need folds. Duplicates can also make one
        person's level, or an identifier, seem to repeat.
        """
        if self.are_series:
            return False
        has_folds = self.will_be_split or any(field.kind == "text" for field in schema.fields)
        return has_folds or bool(data.levels.any()) or identifiers.may_be_copied(data)

    def identifiers(self, schema: Schema, data: Dataset, table_rows: int) -> list[str]:
        """Return the names of the identifier columns, or none if every column is one."""
        rules = version_2 if self.as_version_2 else identifiers
        is_suspect = rules.suspects(data)
        names = []
        for field, place in zip(schema.fields, (each.start for each in schema.places.values()), strict=True):
            if field.parts or field.kind not in ("number", "category") or field.name in self.inputs:
                continue
            if (field.name in self.unused and identifiers.hardly_repeats(field, data.values[:, place])) or (
                is_suspect[place] and rules.is_identifier(field, place, data, table_rows)
            ):
                names.append(field.name)
        return names if len(names) < len(schema.fields) else []


def checked_table(
    examples: Examples,
    prepared: Prepared,
    like: Schema | None,
    as_version_2: bool = False,
    will_be_split: bool = True,
) -> tuple[Prepared, np.ndarray | None]:
    """Drop a table's identifier columns and put its duplicate rows in shared groups, with warnings.

    Return the new table, and each row's first duplicate (None without duplicates).
    """
    checks = replace(TableChecks.of(examples, like, as_version_2), will_be_split=will_be_split)
    table = (prepared.schema, prepared.data, len(prepared.data))
    names, originals = checks.findings(*table)
    if as_version_2:
        names_now, originals_now = replace(checks, as_version_2=False).findings(*table)
        if names_now != names or _copy_count(originals_now) != _copy_count(originals):
            warn(
                "The run began in a release that judged this table's identifiers or copies otherwise, and goes "
                "on so; for today's checks, begin again in a new run folder."
            )
    warn_of_identifiers(names, examples, prepared.schema)
    schema, data = without(prepared.schema, prepared.data, names)
    if originals is not None:
        warn_of_copies(originals)
        schema, data = without_lone_levels(schema, data, originals)
        data = replace(data, groups=merged_groups(data.groups, originals))
    return replace(prepared, schema=schema, data=data), originals


def _copy_count(originals: np.ndarray | None) -> int:
    return 0 if originals is None else len(originals) - len(np.unique(originals))


def without(schema: Schema, data: Dataset, names: Collection[str]) -> tuple[Schema, Dataset]:
    """Return the schema and the dataset without the columns in `names`."""
    if not names:
        return schema, data
    kept = np.array([field.name not in names for field in schema.fields for _ in (field.parts or [field])])
    schema = replace(schema, fields=tuple(field for field in schema.fields if field.name not in names))
    return schema, replace(data, values=data.values.compress(kept, axis=1), columns=schema.columns)


def warn_of_identifiers(names: list[str], examples: Examples, schema: Schema) -> None:
    """Warn that these columns are left out as identifiers, together with text columns that never repeat."""
    # Dates and texts that are left out for an export have no field either, and are no identifiers.
    if len(examples.frame) >= LEAST_ROWS and not examples.left_out_kinds:
        names = names + examples.never_repeating(schema)
    if names:
        warn(
            f"{listed(names)} looks like an identifier, which says nothing of new rows, and is left out; "
            f"if it is an input, give its --type, such as {f'{names[0]}=number'!r}."
        )
