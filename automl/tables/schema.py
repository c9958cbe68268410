"""How a table becomes numbers. It is fixed by the training table and stored in the model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import accumulate, compress, pairwise
from typing import Any

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.printing import listed
from automl.tables.condenser import Condenser
from automl.tables.exposure import is_valid, require_valid
from automl.tables.fields import Field, FieldFor, field_of
from automl.tables.frames import as_frame, with_index_columns
from automl.tables.kinds import LONG_INTEGER
from automl.tables.names import found_as
from automl.tables.number_block import number_block, plain_number_names
from automl.tables.reading import Expected, Reading
from automl.tables.related import RelatedInputs
from automl.tables.spelling.styles import Spelling
from automl.tables.text.parts import VALUE
from automl.tables.timeline import Timeline
from game.dataset import Column
from game.errors import InputError
from game.fitted.packing import pack, unpack

_PACKED = ("topics", "scores", "periods")
_FIELD_NAMES = tuple(Field.__dataclass_fields__)
_NOTHING_KNOWN = Expected(None)
_LARGEST_FRACTION = 2
"""The largest magnitude in a training column of fractions, where a later cell "5%" is read as 0.05.

In a column with larger numbers, it is read as 5.
"""


@dataclass(frozen=True)
class Schema:
    """The columns of the training table, and how each is encoded as numbers."""

    names: tuple[str, ...]
    """All columns of the training table, in order."""
    named: bool
    """Whether the columns had names. If not, later tables are matched by position."""
    fields: tuple[Field, ...]
    """The encodings of the columns that the model reads. Columns with nothing to learn from are left out."""
    decimal: str = ""
    """The training table's decimal mark, or an empty string if its cells did not need one to be chosen."""
    timeline: Timeline | None = None
    condenser: Condenser | None = None
    """For a wide sparse matrix, the dimensionality reduction that makes the columns listed in `names`."""
    related: RelatedInputs | None = None
    """The aggregates of related tables, which are the last of `names`, if the model was given a database."""
    exposure: str = ""
    """The name of the column to which predictions are proportional, or an empty string if there is none."""

    @staticmethod
    def from_json(stored: Mapping[str, Any], array_named: Callable[[str], np.ndarray]) -> "Schema":
        fields = (
            Field(
                **{"earlier_rules": True}  # Only the files of earlier releases lack the entry.
                | each
                | {key: tuple(each.get(key, ())) for key in ("levels", "parts", "idle_parts")}
                | {key: unpack(each.get(key), array_named, trust=False) for key in _PACKED}
            )
            for each in stored["fields"]
        )
        timeline = Timeline.from_json(stored["timeline"], array_named) if stored["timeline"] else None
        condenser = unpack(stored["condenser"], array_named, trust=False)
        related = RelatedInputs.from_json(stored["related"]) if stored.get("related") else None
        names = tuple(stored["names"])
        schema = Schema(names, stored["named"], tuple(fields), stored["decimal"], timeline, condenser, related)
        return replace(schema, exposure=stored.get("exposure", ""))

    def to_json(self, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
        """Return the schema as JSON, and put its large arrays into `arrays`."""
        fields = [
            {name: getattr(each, name) for name in _FIELD_NAMES}
            | {key: pack(getattr(each, key), arrays) for key in _PACKED}
            for each in self.fields
        ]
        return asdict(replace(self, fields=(), timeline=None, condenser=None)) | {
            "fields": fields,
            "timeline": self.timeline.to_json(arrays) if self.timeline else None,
            "condenser": pack(self.condenser, arrays),
        }

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        places = {name: (place, len(self.names)) for place, name in enumerate(self.names)}
        columns = [replace(each, place=places[field.name]) for field in self.fields for each in field.columns]
        if timeline := self.timeline:
            time = self.places[timeline.column].start
            columns[time] = replace(columns[time], calendar=timeline.calendar)
            for place in (self.places[name].start for name in timeline.series):
                columns[place] = replace(columns[place], names_series=True)
        if self.exposure_place is not None:
            columns[self.exposure_place] = replace(columns[self.exposure_place], is_exposure=True)
        return tuple(columns)

    @property
    def exposure_place(self) -> int | None:
        """The position of the exposure among the encoded columns, or None if there is none."""
        return self.places[self.exposure].start if self.exposure else None

    @cached_property
    def places(self) -> dict[str, slice]:
        """The slice of the encoded matrix's columns that each field fills, by the field's name."""
        ends = pairwise(accumulate((len(field.parts) or 1 for field in self.fields), initial=0))
        return {field.name: slice(*pair) for field, pair in zip(self.fields, ends, strict=True)}

    def places_of(self, names: Iterable[str]) -> np.ndarray:
        """Return the positions of the encoded columns of these fields, in the order of the names."""
        positions = range(len(self.columns))
        return np.array([place for name in names for place in positions[self.places[name]]], dtype=int)

    def reading(self, given: Reading) -> Reading:
        """Return the options for reading a table to predict: the `given` ones, plus what training learned.

        The user may override a format hint, such as the order of day and month, but not the kind of a column.
        """
        known = self.related.expected if self.related else {}
        known |= {field.name: field.learned for field in self.fields}
        said = {name: each for name, each in given.types.items() if each.format_hint}
        types = said | {
            name: replace(known[own], kind=said[name].kind, format_hint=said[name].format_hint, insists=True)
            for name, own in found_as(said, known).items()
        }
        given = replace(given, known={**known, **given.known}, usual_decimal=self.decimal, known_only=True)
        return replace(given, types=types, raw_times=any(field.raw_times for field in self.fields))

    @property
    def aggregates(self) -> tuple[str, ...]:
        """The names of the columns that are computed from related tables."""
        return self.related.aggregates if self.related else ()

    @property
    def given_names(self) -> tuple[str, ...]:
        """The columns that the user's table had, which are all but the aggregates."""
        return self.names[: len(self.names) - len(self.aggregates)]

    @property
    def width(self) -> int:
        """How many columns the user's table had."""
        return self.condenser.width if self.condenser else len(self.given_names)

    def framed(self, table: Any, reader: str = "the model") -> pd.DataFrame:
        """Return an in-memory table as a data frame that has the training table's column names."""
        if self.condenser:
            return self.condenser.frame(self.condenser.checked(table, "X", reader))
        return self.matched(*as_frame(self.with_index_columns(table)), "X", reader)

    def with_index_columns(self, table: Any) -> Any:
        """Return a frame with its time and its keys as columns, if they are in its index."""
        if self.related:
            table = with_index_columns(table, self.related.schema.examples.columns)
        if not self.timeline:
            return table
        return with_index_columns(table, [self.timeline.column, *self.timeline.series], self.timeline.column)

    def matched(self, frame: pd.DataFrame, named: bool, source: str, reader: str = "the model") -> pd.DataFrame:
        """Return the frame with its columns renamed to those of the training table.

        Columns are matched by name, or by position if either table has no names. An error is raised if a needed
        column is absent, unless it is one that `RelatedInputs.added` is yet to supply.
        """
        found = found_as(set(self.names), frame.columns.tolist()) if named else {}
        if not (named and self.named) and len(found) < len(self.names):
            names = self.names if frame.shape[1] == len(self.names) else self.given_names
            if frame.shape[1] != len(names):
                expected = f"{reader} is expecting {len(names)} features as input"
                raise InputError(
                    f"{source} has {frame.shape[1]} features, but {expected}; give the same columns."
                )
            return frame.set_axis(names, axis=1)
        present = found.keys() | (self.related.supplied if self.related else set())
        if missing := [field.name for field in self.fields if field.name not in present]:
            raise InputError(
                f"{source} lacks {listed(missing, most=5)}, which the model needs; "
                "add every column it learned from."
            )
        renamed = {own: name for name, own in found.items() if own != name}
        return frame.rename(columns=renamed) if renamed else frame

    def encoded_row(self, cells: Mapping[Any, Any], given: Reading) -> list[float] | None:
        """Encode one row, given as cells by column name, without building a data frame.

        The result equals that of `encode`, or is None if a name or a cell is unusual and needs the general
        path.
        """
        said = {name: each.format_hint for name, each in given.types.items() if each.format_hint}
        orders = {own: said[name] for name, own in found_as(said, self.places).items()} if said else {}
        row: list[float] = []
        for field in self.fields:
            if field.name not in cells:
                return None
            own = field.encoded_cell(cells[field.name], orders.get(field.name, field.habit))
            if own is None or (field.name == self.exposure and not is_valid(own[0])):
                return None
            row += own
        return row if self.fields and not self.condenser else None

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        plain = set(plain_number_names(frame))
        names = [
            field.name
            for field in self.fields
            if field.name in plain and field.kind == "number" and not field.keeps_order
        ]
        numbers = dict(zip(names, number_block(frame, names), strict=True))
        parts: list[np.ndarray] = []
        for field in self.fields:
            parts += [numbers[field.name]] if field.name in numbers else field.encode(frame[field.name])
        values = _matrix(parts, len(frame))
        if self.exposure:
            require_valid(self.exposure, values[:, self.exposure_place])
        return values


def infer_schema(
    frame: pd.DataFrame,
    named: bool,
    expected: Mapping[str, Expected],
    spelling: Spelling,
    left_out_kinds: tuple[str, ...] = (),
    field_for: FieldFor = field_of,
) -> tuple[Schema, np.ndarray]:
    """Return the frame's schema, and the frame as that schema encodes it."""
    names = tuple(frame.columns.tolist())
    numbers = _plain_numbers(frame, expected, spelling, field_for)
    others = [(frame[name], None) for name in names if name not in numbers]
    schema, encoded = schema_of(others, named, expected, spelling, left_out_kinds, field_for)
    found = {field.name: (field, encoded[schema.places[field.name]]) for field in schema.fields} | numbers
    varying = [found[name] for name in names if name in found]
    schema = replace(schema, names=names, fields=tuple(field for field, _ in varying))
    return schema, _matrix([part for _, parts in varying for part in parts], len(frame))


def _plain_numbers(
    frame: pd.DataFrame, expected: Mapping[str, Expected], spelling: Spelling, field_for: FieldFor
) -> dict[str, tuple[Field, list[np.ndarray]]]:
    """Return the field and the values of each varying column of numbers that needs no look of its own.

    They are what `schema_of` would give, but are found for all such columns at once.
    """
    said = {name: expected.get(name, _NOTHING_KNOWN) for name in plain_number_names(frame)}
    names = [
        name
        for name, own in said.items()
        if own.kind in (None, "number") and not own.is_exposure and name not in spelling.styles
    ]
    block = number_block(frame, names)
    lowest, highest = np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)
    magnitudes = np.maximum(-lowest, highest)
    # Very large numbers may be codes.
    is_plain = ((lowest < highest) & (magnitudes < LONG_INTEGER)).tolist()
    examples: dict[Expected, Field] = {}
    found = {}
    for name, values, magnitude in compress(zip(names, block, magnitudes.tolist(), strict=True), is_plain):
        own = said[name]
        if own not in examples:
            examples[own] = field_for(frame[name], None, own)
        format_hint = own.format_hint or _percent_hint(magnitude)
        found[name] = replace(examples[own], name=name, habit=format_hint), [values]
    return found


def schema_of(
    columns: Sequence[tuple[pd.Series, Mapping[str, int] | None]],
    named: bool,
    expected: Mapping[str, Expected],
    spelling: Spelling,
    left_out_kinds: tuple[str, ...],
    field_for: FieldFor,
) -> tuple[Schema, list[np.ndarray]]:
    """Infer the schema of the training columns, and return it with the encoded columns that vary.

    Each column comes with None or, if it is only a part of a streamed table, with the frequencies of the values
    in the longer column.
    """
    fields, encoded = [], []
    for column, counts in columns:
        said, style = expected.get(str(column.name), _NOTHING_KNOWN), spelling.styles.get(str(column.name))
        field = field_for(column, counts, said)
        if field.kind in left_out_kinds:
            _warn_of_kind(field, left_out_kinds)
            if not field.levels:
                continue
            field = field_for(column, counts, Expected("category"))
        if counts and field.kind == "text":  # Its parts vary, and all its keys would take much memory.
            fields.append(field)
            continue
        parts = field.encode(column)
        if varying := [position for position, part in enumerate(parts) if said.is_exposure or _varies(part)]:
            kept = tuple(field.parts[each] for each in varying if field.parts)
            if style and style.format_hint:
                format_hint = style.format_hint
            elif said.format_hint or field.kind != "number":
                format_hint = said.format_hint
            else:
                format_hint = _percent_hint(np.nanmax(np.abs(parts[0])))
            if style and style.kind == field.kind:
                field = replace(field, unit=style.unit, strays=style.tolerance in ("usual", "any"))
                field = replace(field, scale_letters=style.scale_letters, dash_is_zero=style.dash_is_zero)
            levels = field.levels if VALUE in kept or not kept else ()
            fields.append(replace(field, levels=levels, parts=kept, habit=format_hint))
            encoded += [parts[each] for each in varying]
    names = tuple(str(column.name) for column, _ in columns)
    has_amounts = any(style.kind == "number" for style in spelling.styles.values())
    decimal = spelling.decimal if has_amounts or spelling.decimal == "," else ""
    exposure = next((name for name, said in expected.items() if said.is_exposure), "")
    return Schema(names, named, tuple(fields), decimal, exposure=exposure), encoded


def _warn_of_kind(field: Field, left_out_kinds: tuple[str, ...]) -> None:
    """Warn that a column is left out for an export, or is read as categories if its texts repeat."""
    if "date" not in left_out_kinds:
        outcome = "read as categories" if field.levels else "left out"
        warn(
            f"A formula or SQL cannot read the words of the text {field.name!r}, so it is {outcome}; "
            'to learn from them, fit an ensemble, with exportable="onnx" or without exportable.'
        )
    elif not field.levels:
        warn(
            f"The column {field.name!r} is left out, as it was when this run began in an earlier release; "
            "to learn from it, begin again in a new run folder."
        )


def _percent_hint(largest_magnitude: float) -> str:
    """Return how a number column reads a later "5%": `fraction` (as 0.05) or `points` (as 5)."""
    return "fraction" if largest_magnitude <= _LARGEST_FRACTION else "points"


def _matrix(parts: list[np.ndarray], rows: int) -> np.ndarray:
    return np.stack(parts, axis=1, dtype=float) if parts else np.empty((rows, 0))


def _varies(values: np.ndarray) -> bool:
    missing = np.isnan(values)
    return not missing.all() and bool(missing.any() or np.ptp(values))
