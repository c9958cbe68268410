"""What is found in a table before any split: the columns that number its rows, and the copies among them."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from automl.notes import warn
from automl.tables.examples import Examples, Prepared
from automl.tables.lone_levels import without_lone_levels
from automl.tables.schema import Schema
from automl.validation.checks import listed
from automl.validation.copies import LEAST_ROWS, merged_groups, originals_in, warn_of_copies
from automl.validation.identifiers import hardly_repeats, is_identifier
from game.dataset import Dataset

_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Screen:
    """What the user, or the model that is refitted, has settled about a table's columns."""

    inputs: Collection[str] = ()
    """These are never left out."""
    unused: Collection[str] = ()
    """The model that is refitted did without these."""

    @staticmethod
    def of(examples: Examples, like: Schema | None) -> "Screen":
        inputs = {name for name, expected in examples.expected.items() if expected.insists}
        inputs |= set() if examples.times is None else {str(examples.times.name)}
        if like is None:
            return Screen(inputs)
        return Screen(inputs | {field.name for field in like.fields}, set(like.names))

    def findings(self, schema: Schema, data: Dataset, table_rows: int) -> tuple[list[str], np.ndarray | None]:
        """Return the identifiers, and the position of each row's first copy if there are copies."""
        names = self.identifiers(schema, data, table_rows)
        schema, data = without(schema, data, names)
        if (originals := originals_in(data, schema)) is not None:
            # Copies may repeat an identifier.
            names += self.identifiers(schema, data.take(np.unique(originals)), table_rows)
        return names, originals

    def identifiers(self, schema: Schema, data: Dataset, table_rows: int) -> list[str]:
        """Return the columns that number the rows, unless no other would be left."""
        # Only whole or rising numbers that hardly repeat in a small sample are worth sorting whole.
        sample = np.sort(data.values[:: len(data) // _SAMPLE_ROWS + 1], axis=0)
        repeats = (sample[1:] == sample[:-1]) & (sample[1:] != data.levels - 1)  # That code is for rare values.
        is_whole = (sample[:20] == sample[:20].round()).all(axis=0)
        is_rising = (np.diff(data.values[:20], axis=0) > 0).all(axis=0)
        is_suspect = (is_whole | is_rising) & (repeats.sum(axis=0) < len(sample) / 10)
        names = []
        for field, place in zip(schema.fields, (each.start for each in schema.places.values()), strict=True):
            if field.parts or field.kind not in ("number", "category") or field.name in self.inputs:
                continue
            if (field.name in self.unused and hardly_repeats(field, data.values[:, place])) or (
                is_suspect[place] and is_identifier(field, data.values[:, place], data.target, table_rows)
            ):
                names.append(field.name)
        return names if len(names) < len(schema.fields) else []


def screened(examples: Examples, prepared: Prepared, like: Schema | None) -> tuple[Prepared, np.ndarray | None]:
    """Return the table without identifiers and with its copies in groups, and each row's first copy."""
    names, originals = Screen.of(examples, like).findings(prepared.schema, prepared.data, len(prepared.data))
    warn_of_identifiers(names, examples, prepared.schema)
    schema, data = without(prepared.schema, prepared.data, names)
    if originals is not None:
        warn_of_copies(originals)
        schema, data = without_lone_levels(schema, data, originals)
        data = replace(data, groups=merged_groups(data.groups, originals))
    return replace(prepared, schema=schema, data=data), originals


def without(schema: Schema, data: Dataset, names: Collection[str]) -> tuple[Schema, Dataset]:
    """Return the schema and the rows without these inputs."""
    if not names:
        return schema, data
    kept = np.array([field.name not in names for field in schema.fields for _ in (field.parts or [field])])
    schema = replace(schema, fields=tuple(field for field in schema.fields if field.name not in names))
    return schema, replace(data, values=data.values.compress(kept, axis=1), columns=schema.columns)


def warn_of_identifiers(names: list[str], examples: Examples, schema: Schema) -> None:
    """Name these columns, and the text that never repeats, for which the schema has no field."""
    # Dates and texts that an earlier release's run leaves out have no field either, and are no identifiers.
    if len(examples.frame) >= LEAST_ROWS and not examples.drops_dates_and_texts:
        names = names + examples.never_repeating(schema)
    if names:
        warn(
            f"{listed(names)} looks like an identifier, which says nothing of new rows, and is left out; "
            f"if it is an input, give its --type, such as {f'{names[0]}=number'!r}."
        )
